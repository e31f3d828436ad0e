"""What has been sent to an outside service, so that an export can go on where it stopped."""

from collections.abc import Mapping

from evalbench.store.database import Database


class SentItems:
    """For one remote `target`: each item that it has acknowledged, with a note of what was sent."""

    def __init__(self, database: Database, target: str) -> None:
        self._database = database
        self._target = target
        self.notes: dict[str, str] = dict(database.execute("SELECT item, note FROM exports WHERE target = ?", [target]))

    def add(self, items: Mapping[str, str]) -> None:
        rows = [(self._target, item, note) for item, note in items.items()]
        self._database.write_many("INSERT OR REPLACE INTO exports VALUES (?, ?, ?)", rows)
        self.notes |= items
