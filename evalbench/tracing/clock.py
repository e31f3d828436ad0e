"""How long the system under test has taken, leaving out the time that evalbench made it wait."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

_lock = threading.Lock()


class Clock:
    """Adds up a task's own time and the time that models spent answering it.

    Own time stands still while any model call is pending. Each call then adds only the time of the attempt
    that answered, so queueing and back-off drop out and a cache hit counts like the call that it replays.
    Calls made side by side overlap, as they would on a wall clock.
    """

    __slots__ = ("_answering", "_own", "_pending", "_since", "_stopped")

    def __init__(self) -> None:
        self._own = self._answering = 0.0
        self._since: float | None = None
        self._stopped = False
        self._pending: list[Callable[[], float]] = []

    def start(self) -> None:
        self._since, self._stopped = perf_counter(), False

    def stop(self) -> None:
        with _lock:
            self._hold()
            self._stopped = True

    def elapsed(self) -> float:
        if self._stopped and not self._pending:
            return self._own + self._answering
        with _lock:
            own = self._own if self._since is None else self._own + perf_counter() - self._since
            if self._pending:
                return own + max(self._answering, *(finish() for finish in self._pending))
            return own + self._answering

    @contextmanager
    def calling(self, answering_time: Callable[[], float]) -> Iterator[None]:
        """Count the block as `answering_time()` seconds, however long it really takes."""

        def finish() -> float:
            return began + answering_time()

        with _lock:
            began = self._answering
            self._hold()
            self._pending.append(finish)
        try:
            yield
        finally:
            with _lock:
                self._pending.remove(finish)
                self._answering = max(self._answering, finish())
                if not self._pending and not self._stopped:
                    self.start()

    def _hold(self) -> None:
        if self._since is not None:
            self._own += perf_counter() - self._since
            self._since = None
