"""The cache of model replies."""

import json
import secrets
import threading
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from evalbench._util.secrets import seal, unseal
from evalbench.store.database import Database


@dataclass(slots=True)
class _Samples:
    """The keys of one request: each case's own, and those of saved replies that no case has. A run holds many."""

    owned: dict[str, str]
    free: list[str]
    saved: Collection[str]
    next_number: int

    def new_key(self, request: str) -> str:
        while (key := f"{request}:{self.next_number}") in self.saved:
            self.next_number += 1
        self.next_number += 1
        return key


class Replies:
    """Cases that send the same request each get a sample of their own, and get the same one again on a rerun.

    A sample whose case is not among `cases` is free for another to take, so a reply still hits after its case's id
    has changed. With no `cases`, all are left to their owners. A dry run writes nothing.

    A key that a reply echoes is not saved, but is put back on a replay, so that a scorer finds the leak again.
    """

    def __init__(self, database: Database, cases: Collection[str] | None = None, *, is_dry_run: bool = False) -> None:
        self.location = str(database.path)
        self._database = database
        self._is_dry_run = is_dry_run
        self._cases = None if cases is None else frozenset(cases)
        self._lock = threading.Lock()
        self._samples: dict[str, _Samples] = {}

    def key_for(self, request: str, case: str) -> str:
        with self._lock:
            samples = self._samples.get(request) or self._samples.setdefault(request, self._find_samples(request))
            if case not in samples.owned:
                samples.owned[case] = key = samples.free.pop() if samples.free else samples.new_key(request)
                if key in samples.saved and not self._is_dry_run:
                    self._database.write("UPDATE replies SET case_id = ? WHERE key = ?", [case, key])
            return samples.owned[case]

    def get(self, key: str) -> Any | None:
        rows = self._database.execute("SELECT entry FROM replies WHERE key = ?", [key])
        entry = unseal(rows[0][0]) if rows else None
        return json.loads(entry) if entry else None

    def put(self, key: str, entry: Any, case: str | None = None) -> None:
        self._database.write("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", [key, seal(json.dumps(entry)), case])

    def clear(self) -> int:
        with self._database.transaction() as connection:
            return connection.execute("DELETE FROM replies").rowcount

    def _find_samples(self, request: str) -> _Samples:
        rows = self._database.execute(
            "SELECT key, case_id FROM replies WHERE key > ? AND key < ?", [f"{request}:", f"{request};"]
        )
        owned = {case: key for key, case in rows if case is not None and (self._cases is None or case in self._cases)}
        saved = dict(rows)
        # With no `cases`, other processes such as xdist's workers may be choosing keys for this request too.
        first = secrets.randbits(62) if self._cases is None else 0
        return _Samples(owned, sorted(saved.keys() - owned.values(), reverse=True), saved, first)
