"""Keeping Python's cycle collector from dominating work that holds many small objects."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_BETWEEN_PASSES = 100_000
_lock = threading.Lock()
_saved: list[tuple[int, int, int]] = []


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """At the default of 700, calls in flight look long-lived and set off full passes, which count as latency.

    The setting is put back when the last such block ends.
    """
    with _lock:
        _saved.append(thresholds := gc.get_threshold())
        if 0 < thresholds[0] < _ALLOCATIONS_BETWEEN_PASSES:
            gc.set_threshold(_ALLOCATIONS_BETWEEN_PASSES, *thresholds[1:])
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(*_saved.pop())


def make_room_for(objects: int) -> None:
    """Frees what only a cycle still holds, such as the last large experiment, before the next is built beside it."""
    if objects >= _ALLOCATIONS_BETWEEN_PASSES:
        gc.collect()
