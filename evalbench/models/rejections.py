"""Telling a request that a provider rejects for its case from one that it would reject for every case."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from evalbench.errors import Rejected, ServerError, SetupError
from evalbench.models.backend import Call
from evalbench.tracing.run import RunContext

_POLL_SECONDS = 0.01
_PATIENCE_SECONDS = 0.5  # A fast server can reject the first requests before the other workers have sent theirs.
_CASE_FIELDS = ("messages", "input", "state", "system")


class Rejections:
    """What one run knows about one model with one set of parameters, for rejections whose text does not tell."""

    def __init__(self) -> None:
        self.was_accepted = False
        self._under_way = 0
        self._rejected: dict[str, set[str]] = defaultdict(set)

    @classmethod
    def of(cls, call: Call, run: RunContext) -> "Rejections":
        key = cls, call.backend.identity, repr([item for item in call.body.items() if item[0] not in _CASE_FIELDS])
        found: Rejections = run.shared.get(key) or run.shared.setdefault(key, cls())
        return found

    @asynccontextmanager
    async def watching(self, call: Call) -> AsyncIterator[None]:
        """Different requests that are all rejected in the same words, with none accepted, stop the run."""
        self._under_way += 1
        try:
            try:
                yield
                self.was_accepted = True
            finally:
                self._under_way -= 1
        except (Rejected, ServerError) as error:
            alike, patience = self._rejected[str(error)], monotonic() + _PATIENCE_SECONDS
            alike.add(repr([call.body.get(name) for name in _CASE_FIELDS]))
            while not self.was_accepted and (self._under_way or (len(alike) > 1 and monotonic() < patience)):
                await asyncio.sleep(_POLL_SECONDS)
            if not self.was_accepted and len(alike) > 1:
                raise SetupError(f"{error} (It has said so of every request.)") from None
            raise
