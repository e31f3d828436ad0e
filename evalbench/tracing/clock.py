"""How long the system under test has taken, leaving out the time that evalbench made it wait."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple

_lock = threading.Lock()


class PendingCall(NamedTuple):
    """`seconds` gives how long the other side has been answering. `abort` gives the call up.

    `model` is set if the other side is a provider, and not the system under test. A call that `is_local` costs
    nothing and occupies this machine, so it is not worth finishing once its run has stopped.
    """

    seconds: Callable[[], float] = float
    abort: Callable[[], None] = lambda: None
    model: str | None = None
    is_local: bool = False


class Clock:
    """Adds up a task's own time and the time that models spent answering it.

    Own time stands still while any model call is pending. Each call then adds only the time of the attempt
    that answered, so queueing and back-off drop out and a cache hit counts like the call that it replays.
    Calls made side by side overlap, as they would on a wall clock.
    """

    __slots__ = ("_answering", "_own", "_pending", "_since", "_stopped", "limit")

    def __init__(self, limit: float | None = None) -> None:
        self.limit = limit
        self._own = self._answering = 0.0
        self._since: float | None = None
        self._stopped = False
        self._pending: list[tuple[float, PendingCall]] = []

    @property
    def pending(self) -> list[PendingCall]:
        return [call for _, call in self._pending]

    @property
    def is_overdue(self) -> bool:
        return self.limit is not None and self.elapsed() > self.limit

    def start(self) -> None:
        self._since = perf_counter()
        self._stopped = False

    def stop(self) -> None:
        with _lock:
            self._hold()
            self._stopped = True

    def elapsed(self) -> float:
        if self._stopped and not self._pending:
            return self._own + self._answering
        with _lock:
            own = self._own if self._since is None else self._own + perf_counter() - self._since
            return own + max([self._answering, *(began + call.seconds() for began, call in self._pending)])

    @contextmanager
    def waiting_for(self, call: PendingCall = PendingCall()) -> Iterator[None]:  # noqa: B008
        """Count the block as `call.seconds()`, however long it really takes. By default that is no time at all."""
        with _lock:
            entry = self._answering, call
            self._hold()
            self._pending.append(entry)
        try:
            yield
        finally:
            with _lock:
                self._pending.remove(entry)
                self._answering = max(self._answering, entry[0] + call.seconds())
                if not self._pending and not self._stopped:
                    self.start()

    def _hold(self) -> None:
        if self._since is not None:
            self._own += perf_counter() - self._since
            self._since = None
