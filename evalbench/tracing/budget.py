"""A limit on the dollars that one run may spend."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from evalbench.errors import Stopped

_POLL_SECONDS = 0.005
_ROUNDING = 1e-12


class _Reservations:
    """Work under way, each piece counted at the highest cost that its kind has had so far."""

    def __init__(self) -> None:
        self.highest: dict[str, float] = {}
        self.under_way: Counter[str] = Counter()

    def observe(self, kind: str, cost: float) -> None:
        self.highest[kind] = max(cost, self.highest.get(kind, 0.0))

    def needed_for(self, kind: str) -> float:
        """What one more of this kind would bring the reservations to."""
        return sum(
            self.highest.get(other, 0.0) * number for other, number in (self.under_way + Counter([kind])).items()
        )


class Budget:
    """Before a trial or a model call starts, the cost of the most expensive one so far is reserved for it.

    If that would exceed the budget, the run stops. Trials are reserved whole, with their scorers, so that the money
    goes to finished ones. The first of each kind runs alone, since nothing is known about its cost.
    """

    def __init__(self, dollars: float) -> None:
        self.dollars = dollars
        self.spent = 0.0
        self.is_exhausted = False
        self._lock = threading.Lock()
        self._calls = _Reservations()
        self._trials = _Reservations()
        self._paid_for_trial: dict[str, float] = {}

    def pay(self, model: str, cost: float) -> None:
        with self._lock:
            self.spent += cost
            self._calls.observe(model, cost)

    def highest_cost(self, model: str) -> float | None:
        return self._calls.highest.get(model)

    def observe_trial(self, kind: str, cost: float, paid: float) -> None:
        """`cost` counts replies from the cache too, since the next trial may not find its own there."""
        with self._lock:
            self._trials.observe(kind, max(cost, paid))
            self._paid_for_trial[kind] = max(paid, self._paid_for_trial.get(kind, 0.0))

    @asynccontextmanager
    async def reserve(self, kind: str, *, is_call: bool) -> AsyncIterator[None]:
        """Raises `Stopped` if it cannot fit. Callers wait here from different event loops, which is why it polls."""
        reservations = self._calls if is_call else self._trials
        while not self._try_to_reserve(reservations, kind):
            await asyncio.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            with self._lock:
                reservations.under_way[kind] -= 1

    def _try_to_reserve(self, reservations: _Reservations, kind: str) -> bool:
        with self._lock:
            left = self.dollars - self.spent + _ROUNDING
            highest = reservations.highest.get(kind)
            if highest == 0:
                fits = True
            elif reservations.under_way.total():
                fits = reservations.needed_for(kind) <= left and not (highest is None and reservations.under_way[kind])
                if not fits:
                    return False
            elif reservations is self._trials:
                # A trial that the cache answers needs no money, and its calls are checked one by one if it does.
                fits = self._paid_for_trial.get(kind, 0.0) <= max(left, 0.0)
            else:
                fits = self.spent < self.dollars if highest is None else highest <= left
            reservations.under_way[kind] += fits
        if not fits:
            self.is_exhausted = True
            raise Stopped
        return True
