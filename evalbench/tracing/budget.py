"""A limit on the dollars that one run may spend."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager

from evalbench.errors import Stopped

_POLL_SECONDS = 0.005
_ROUNDING = 1e-12


class Budget:
    """Work starts only if the dearest of its kind so far would still fit, beside all that is under way.

    So the first of each kind goes alone, and the limit is passed only by work that costs more than any before it.
    Tasks and model calls wait here from different event loops, which is why it polls.
    """

    def __init__(self, dollars: float, on_exhausted: Callable[[], None]) -> None:
        self.dollars, self.spent = dollars, 0.0
        self._on_exhausted = on_exhausted
        self._lock = threading.Lock()
        self._dearest: dict[Hashable, float] = {}
        self._under_way: Counter[Hashable] = Counter()
        self._calls_under_way = 0

    @asynccontextmanager
    async def reserved(self, kind: Hashable, *, is_call: bool) -> AsyncIterator[None]:
        """Raises `Stopped` if it cannot fit. A call waits only for other calls, since its own trial waits for it."""
        while not self._try_to_reserve(kind, is_call):
            await asyncio.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            with self._lock:
                self._under_way[kind] -= 1
                self._calls_under_way -= is_call

    def pay(self, kind: Hashable, cost: float) -> None:
        with self._lock:
            self.spent += cost
            self._dearest[kind] = max(cost, self._dearest.get(kind, 0.0))

    def pay_unseen(self, kind: Hashable, estimate: float | None) -> None:
        """For work that was given up on before it told its cost."""
        self.pay(kind, self._dearest.get(kind, estimate or 0.0))

    def _try_to_reserve(self, kind: Hashable, is_call: bool) -> bool:
        with self._lock:
            if kind not in self._dearest and self._under_way[kind]:
                return False
            held = sum(self._dearest.get(other, 0.0) * number for other, number in self._under_way.items())
            price = self._dearest.get(kind)
            fits = self.spent + held + (price or 0) <= self.dollars + _ROUNDING
            if price == 0 or (fits and (price is not None or not is_call or self.spent < self.dollars)):
                self._under_way[kind] += 1
                self._calls_under_way += is_call
                return True
            if self._calls_under_way if is_call else held:
                return False
        self._on_exhausted()
        raise Stopped
