"""What widgets remember, so that running a cell again carries on where its user was."""

from typing import Any

from evalbench._util.codec import decode, encode
from evalbench._util.secrets import seal, unseal
from evalbench.store.database import Database


class WidgetStates:
    """The states of one kind of widget, by name. A key that was typed into one is saved only as its digest."""

    def __init__(self, database: Database, kind: str) -> None:
        self._database = database
        self._kind = kind

    def names(self) -> list[str]:
        """The one that was saved last comes first."""
        rows = self._database.execute("SELECT name FROM widgets WHERE kind = ? ORDER BY rowid DESC", [self._kind])
        return [name for (name,) in rows]

    def get(self, name: str) -> Any:
        rows = self._database.execute("SELECT state FROM widgets WHERE kind = ? AND name = ?", [self._kind, name])
        return next((decode(unseal(state) or state) for (state,) in rows), None)

    def put(self, name: str, state: Any) -> None:
        self._database.write("INSERT OR REPLACE INTO widgets VALUES (?, ?, ?)", [self._kind, name, seal(encode(state))])
