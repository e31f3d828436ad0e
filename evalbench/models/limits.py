"""One adaptive limit on the calls in flight to a model."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from evalbench.errors import Throttled

LONGEST_WAIT = 120.0
_LEAST_GROWTH = 0.1


class Limiter:
    """It is `most` until the server throttles. It then falls to what the server did accept, and creeps back up.

    While `Retry-After` runs, a new call starts only in place of one that was answered, and none starts at
    all if the server accepted nothing. A limiter lives on one event loop.
    """

    def __init__(self, most: float = math.inf) -> None:
        self.answers = 0
        self._most = self._limit = most
        self._in_flight = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._no_growth_until = self._closed_until = self._next_paced_start = 0.0
        self._pacing = asyncio.Lock()
        self._last_refusal = ""

    @property
    def closed_because(self) -> str:
        """What the server said, for as long as no call may start."""
        return self._last_refusal if monotonic() < self._closed_until else ""

    @asynccontextmanager
    async def slot(self, per_minute: float | None = None) -> AsyncIterator[None]:
        await self._enter()
        try:
            while (wait := self._closed_until - monotonic()) > 0:
                await asyncio.sleep(wait)
            if per_minute:
                await self._pace(60 / per_minute)
            yield
        except Throttled as error:
            self._last_refusal = str(error)
            self._shrink(error.retry_after or 0)
            raise
        else:
            self._grow()
        finally:
            self._leave()

    @property
    def _has_room(self) -> bool:
        return self._in_flight + 1 <= self._limit

    async def _enter(self) -> None:
        if not self._queue and self._has_room:
            self._in_flight += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._leave()
            raise

    def _leave(self) -> None:
        self._in_flight -= 1
        while self._queue and self._has_room:
            if not (turn := self._queue.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)

    async def _pace(self, interval: float) -> None:
        async with self._pacing:
            await asyncio.sleep(self._next_paced_start - monotonic())
            self._next_paced_start = monotonic() + interval

    def _shrink(self, retry_after: float) -> None:
        accepted = self._in_flight - 1
        self._limit = max(1, min(self._limit, accepted))
        if retry_after <= LONGEST_WAIT:
            self._no_growth_until = monotonic() + retry_after
            if accepted == 0:
                self._closed_until = self._no_growth_until

    def _grow(self) -> None:
        self.answers += 1
        if monotonic() >= self._no_growth_until:
            self._limit = min(self._most, self._limit + max(1 / self._limit, _LEAST_GROWTH))
