"""Reading trials' outputs and spans on demand, so that memory does not depend on how large they are."""

import json
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from evalbench._util.codec import decode
from evalbench.core.trial import Details
from evalbench.errors import NotFound, StoreError
from evalbench.store import documents
from evalbench.store.database import DAMAGE, Database

BYTES_REMEMBERED = 2**25
"""Of each experiment's details, as they are encoded. Most experiments fit, and so are read only once."""
_BYTES_OF_AN_ENTRY = 200
_BYTES_READ_TOGETHER = 2**20
_ANSWERS = """
SELECT output, (
    SELECT iif(count(*) > 1, 'several', max(json_extract(value, iif(is_logged, '$.output', '$.confidence'))))
    FROM (SELECT value, json_extract(value, '$.is_logged') AS is_logged FROM json_each(details, '$.spans'))
    WHERE instr(value, '"confidence"')
    AND iif(is_logged, json_extract(value, '$.name') = 'confidence', json_extract(value, '$.confidence') NOT NULL)
)
FROM json_each(?) AS wanted CROSS JOIN trials ON trials.id = wanted.value
"""

_readers: "weakref.WeakSet[DetailsReader]" = weakref.WeakSet()


class DetailsReader:
    """For one experiment. It remembers what it has read of late, and threads may share it."""

    def __init__(self, database: Database, id: str, key: int) -> None:
        self.database = database
        self.id = id
        self.key = key
        self._recent: dict[int | str, Any] = {}
        self._size = 0
        _readers.add(self)

    def __call__(self, rows: Sequence[int]) -> Iterator[Details]:
        encoded: dict[int, tuple[str, str | None]] = {}
        for at, row in enumerate(rows):
            details = self._recent.get(row)
            if details is None:
                if row not in encoded:
                    encoded = self._fetch(rows[at:])
                details = self._decode(row, *encoded[row])
            yield details

    def answers(self, rows: Sequence[int]) -> Iterator[tuple[Any, Any]]:
        """`Details.answer` for each row, several times as fast. Only where that is not plain are the spans decoded."""
        outputs: dict[str, Any] = {}
        try:
            found = list(self.database.execute(_ANSWERS, [json.dumps(rows)]))
            outputs = {text: decode(text, self.content) for text in {text for text, _ in found}}
        except (*DAMAGE, StoreError):  # Reading the details says what is wrong.
            found = []
        if len(found) < len(rows):
            yield from (details.answer for details in self(rows))
            return
        for row, (text, confidence) in zip(rows, found, strict=True):
            is_plain = outputs[text] is not None and not isinstance(confidence, str)
            yield (outputs[text], confidence) if is_plain else next(self([row])).answer

    def content(self, reference: str) -> Any:
        if (value := self._recent.get(reference)) is None:
            [(encoded,)] = self.database.execute("SELECT value FROM contents WHERE hash = ?", [reference])
            value = documents.load_content(encoded, self.content)
            self._remember(reference, value, len(encoded))
        return value

    def _fetch(self, rows: Sequence[int]) -> dict[int, tuple[str, str | None]]:
        """The first of the rows, and as many more as are small enough to hold together."""
        sql = "SELECT trials.id, output, details FROM json_each(?) CROSS JOIN trials ON trials.id = value"
        if len(rows) == 1:  # A cursor's transaction would take longer than the read.
            one = self.database.execute("SELECT id, output, details FROM trials WHERE id = ?", rows)
            found = _as_many_as_fit(one)
        else:
            with self.database.cursor(sql, [json.dumps(rows)]) as cursor:
                found = _as_many_as_fit(cursor)
        if rows[0] not in found:
            raise NotFound(f"Experiment {self.id} has been deleted from {self.database.path.parent}.")
        return found

    def _decode(self, row: int, output: str, rest: str | None) -> Details:
        try:
            value = decode(output, self.content)
            details = documents.load_details(value, decode(rest, self.content)) if rest else Details(value)
        except DAMAGE as error:
            raise self.database.damaged(self.id, error) from error
        self._remember(row, details, len(output) + len(rest or ""))
        return details

    def _remember(self, key: int | str, value: Any, size: int) -> None:
        self._size += size + _BYTES_OF_AN_ENTRY
        if self._size > BYTES_REMEMBERED:
            self._recent = {}
            self._size = 0
        self._recent[key] = value


def _as_many_as_fit(rows: Iterable[tuple[int, str, str | None]]) -> dict[int, tuple[str, str | None]]:
    found = {}
    size = 0
    for row, output, rest in rows:
        found[row] = output, rest
        size += len(output) + len(rest or "")
        if size > _BYTES_READ_TOGETHER:
            break
    return found


def keep_readable(database: Database, id: str) -> None:
    """Before an experiment is deleted. Objects that this process has of it go on working, from a temporary copy."""
    readers = [one for one in _readers if one.id == id and one.database.path == database.path]
    if not readers:
        return
    copy = Database.temporary()
    queries = {
        "trials": "SELECT * FROM trials WHERE experiment = (SELECT key FROM experiments WHERE id = ?)",
        "contents": "SELECT hash, value FROM experiments JOIN content_uses ON experiment = key "
        "JOIN contents USING (hash) WHERE id = ?",
    }
    for table, query in queries.items():
        with database.cursor(query, [id]) as rows:
            copy.write_many(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
    for reader in readers:
        reader.database = copy
