"""Telling a request that a provider rejects for its case from one that it would reject for every case."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import monotonic
from typing import NamedTuple

from evalbench.errors import Rejected, ServerError, SetupError
from evalbench.models.backend import Call
from evalbench.tracing.context import RunContext

_POLL_SECONDS = 0.01
_PATIENCE_SECONDS = 0.5  # A fast server can reject a request before the other workers have sent their next ones.
_CASE_FIELDS = ("messages", "input", "state", "system")


class _Rejection(NamedTuple):
    message: str
    requests_started: int


class Rejections:
    """What one run knows about one model with one set of parameters, for rejections that no code explains.

    A rejection is about its case if a request that starts after it is accepted. The rejection of different requests
    stops the run, unless the provider still takes a request that it took before.
    """

    def __init__(self) -> None:
        self.accepted: Call | None = None
        self._started = 0
        self._last_accepted = 0
        self._under_way = 0
        self._has_other_workers = False
        self._unexplained: dict[str, _Rejection] = {}
        self._checks: dict[int, asyncio.Future[object]] = {}

    @classmethod
    def of(cls, call: Call, run: RunContext) -> "Rejections":
        key = cls, call.backend.identity, repr([item for item in call.body.items() if item[0] not in _CASE_FIELDS])
        found: Rejections = run.shared.get(key) or run.shared.setdefault(key, cls())
        return found

    @asynccontextmanager
    async def watching(self, call: Call, send: Callable[[Call], Awaitable[object]]) -> AsyncIterator[None]:
        """Around a request. `send` sends another one, unwatched."""
        self._started += 1
        self._under_way += 1
        self._has_other_workers |= self._under_way > 1
        number = self._started
        try:
            try:
                yield
            finally:
                self._under_way -= 1
        except (Rejected, ServerError) as error:
            is_outage = isinstance(error, ServerError) and self.accepted is not None
            if not is_outage and await self._is_repeated(call, str(error)):
                await self._check(str(error), send)
            raise
        self.accepted = call
        self._last_accepted = max(self._last_accepted, number)
        self._unexplained = {
            request: one for request, one in self._unexplained.items() if one.requests_started >= number
        }

    async def _is_repeated(self, call: Call, message: str) -> bool:
        """Whether different requests have been rejected, and none has been accepted since."""
        request = repr([call.body.get(name) for name in _CASE_FIELDS])
        self._unexplained[request] = _Rejection(message, self._started)
        patience = monotonic() + _PATIENCE_SECONDS
        while request in self._unexplained:
            is_alone = self._has_other_workers and len(self._unexplained) == 1
            may_be_early = (self.accepted is None or is_alone) and monotonic() < patience
            if not self._under_way and not may_be_early:
                # A message may differ by a request's id. With an accepted request to try again, any two will do.
                alike = [one for one in self._unexplained.values() if self.accepted or one.message == message]
                return len(alike) > 1
            await asyncio.sleep(_POLL_SECONDS)
        return False

    async def _check(self, rejection: str, send: Callable[[Call], Awaitable[object]]) -> None:
        """Credit can run out in the middle of a run, and some providers give that no code."""
        fault = SetupError(f"{rejection} (It says so of different requests, and accepts none.)")
        if self.accepted is None:
            raise fault from None
        if self._last_accepted not in self._checks:
            self._checks[self._last_accepted] = asyncio.ensure_future(send(self.accepted))
        try:
            await asyncio.shield(self._checks[self._last_accepted])
        except Rejected:
            raise fault from None
