"""Carrying the current trial into the threads that a task starts.

Python hands context variables on to async tasks, but not to threads. So, like other tracing libraries, this wraps the
two ways to start work on a thread. It passes on evalbench's own variable, and those by which a notebook's kernel knows
the cell that prints belong to.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache, partial, wraps
from typing import Any

from evalbench.tracing.trace import Place, current, here

Variables = dict[ContextVar[Any], Any]

_CELL_VARIABLE = "parent_header"  # In ipykernel.


@cache
def trace_threads() -> None:
    """Takes effect from the first run on, and only for work that is started inside a trial."""
    start: Any = threading.Thread.start
    submit: Any = ThreadPoolExecutor.submit

    @wraps(start)
    def traced_start(thread: Any) -> None:
        place = current.get() and here()
        if place is not None and not thread.name.startswith("evalbench"):
            thread.run = partial(_run_with, _inherited(place), thread.run)
        start(thread)

    @wraps(submit)
    def traced_submit(pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        place = current.get() and here()
        if place is None:
            return submit(pool, function, *args, **kwargs)
        token = current.set(None)  # The pool may start a worker now, which will go on to serve others.
        try:
            return submit(pool, partial(_run_with, _inherited(place), function), *args, **kwargs)
        finally:
            current.reset(token)

    threading.Thread.start, ThreadPoolExecutor.submit = traced_start, traced_submit  # type: ignore[method-assign,assignment]


def _inherited(place: Place) -> Variables:
    cell = {variable: value for variable, value in copy_context().items() if variable.name == _CELL_VARIABLE}
    return {**cell, current: place}


def _run_with(variables: Variables, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tokens = [variable.set(value) for variable, value in variables.items()]
    try:
        return function(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)
