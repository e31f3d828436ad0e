"""Keeping trials' outputs and spans out of memory, which then does not depend on how large they are."""

from collections.abc import Callable
from typing import Any

from evalbench._util.codec import decode
from evalbench.store import documents
from evalbench.types.trial import Details

BYTES_IN_MEMORY = 2**25
"""Of each experiment's details, as they are encoded. Most experiments fit, and so never wait for the disk."""
_BYTES_OF_AN_ENTRY = 200


class Allowance:
    """Counts the details that stay in memory, until there is no room for more."""

    def __init__(self) -> None:
        self._left = BYTES_IN_MEMORY

    def admits(self, size: int) -> bool:
        self._left -= size + _BYTES_OF_AN_ENTRY
        return self._left >= 0


class DetailsReader:
    """Decodes what the store has for a trial's row, and remembers the latest. Threads may share it."""

    def __init__(self, row: Callable[[int], tuple[str, str | None]], content: Callable[[str], str | bytes]) -> None:
        self._row, self._content = row, content
        self._recent: dict[int | str, Any] = {}
        self._room = Allowance()

    def read(self, row: int) -> Details:
        if (details := self._recent.get(row)) is None:
            output, rest = self._row(row)
            details = documents.load_details(decode(output, self._look_up), decode(rest, self._look_up) if rest else {})
            self._remember(row, details, len(output) + len(rest or ""))
        return details

    def _look_up(self, reference: str) -> Any:
        if (value := self._recent.get(reference)) is None:
            value = documents.load_content(encoded := self._content(reference), self._look_up)
            self._remember(reference, value, len(encoded))
        return value

    def _remember(self, key: int | str, value: Any, size: int) -> None:
        if not self._room.admits(size):
            self._recent, self._room = {}, Allowance()
        self._recent[key] = value
