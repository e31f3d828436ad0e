"""Calling user code, sync or async, inside its trace and under a time limit."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from evalbench._util.background import Threads
from evalbench.engine.exiting import discard_if_cut_off
from evalbench.errors import Unavailable
from evalbench.tasks.agents.streams import is_async_stream, is_stream, read_whole, resolve
from evalbench.tracing.threads import trace_threads
from evalbench.tracing.trace import Place, Trace, current

_CHECK_SECONDS = 0.05
_FINAL = frozenset({str, bool, float, int, dict, list, type(None)})


class CallOutcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class Caller:
    """Sync code runs on threads. Code that overruns is left behind, since it cannot be made to stop."""

    def __init__(self) -> None:
        trace_threads()
        self._loop = asyncio.get_running_loop()
        self._threads = Threads()
        self._pending: dict[Trace, asyncio.Future[CallOutcome]] = {}
        self._next_check = self._loop.call_later(_CHECK_SECONDS, self._enforce_timeouts)

    async def call(self, job: Callable[[], Any], trace: Trace, *, is_async: bool) -> CallOutcome:
        context = copy_context()
        context.run(current.set, Place(trace))
        try:
            if not is_async:
                self._pending[trace] = self._threads.submit(partial(context.run, _run, job, trace))
                outcome = await self._pending[trace]
                started = outcome.value
                is_async = type(started) not in _FINAL and (isinstance(started, Awaitable) or is_async_stream(started))
                if is_async:
                    job = lambda: started  # noqa: E731  A lambda may return a coroutine.
            if is_async:
                pending = self._pending[trace] = self._loop.create_future()
                task = self._loop.create_task(_await(job, trace, pending), context=context)
                try:
                    outcome = await pending
                finally:
                    task.cancel()
        finally:
            del self._pending[trace]
        if trace.state == "running":
            trace.state = "ended"
        discard_if_cut_off(trace, outcome.error)
        # A cache hit takes no time, but counts as long as the call that it replays.
        return CallOutcome(error=_timeout(trace)) if outcome.error is None and trace.clock.is_overdue else outcome

    async def untimed(self, job: Callable[[], CallOutcome], trace: Trace) -> CallOutcome:
        outcome = await self._threads.submit(job)
        discard_if_cut_off(trace, outcome.error)
        return outcome

    def _enforce_timeouts(self) -> None:
        """A clock stands still while its call waits for a rate limit, so no deadline can be set ahead."""
        self._next_check = self._loop.call_later(_CHECK_SECONDS, self._enforce_timeouts)
        for trace, pending in self._pending.items():
            if not pending.done() and trace.clock.is_overdue:
                trace.state = "abandoned"
                pending.set_result(CallOutcome(error=_timeout(trace)))
                for call in trace.clock.pending:
                    call.abort()

    def close(self, *, drop_calls: bool = False) -> None:
        self._next_check.cancel()
        for trace in self._pending:
            trace.state = "abandoned"
            for call in trace.clock.pending:
                if drop_calls or call.is_local:
                    call.abort()
        self._threads.close()


def _timeout(trace: Trace) -> Exception:
    """The provider's fault if one unanswered call took most of the time, and not a task that never stops calling."""
    limit = trace.clock.limit or 0
    for call in trace.clock.pending:
        if call.model is not None and call.seconds() > limit / 2:
            return Unavailable(f"{call.model} had not answered when the trial timed out, after {limit:g} seconds.")
    return TimeoutError(f"timed out after {limit:g} seconds")


def _run(job: Callable[[], Any], trace: Trace) -> CallOutcome:
    trace.clock.start()
    try:
        value = job()
        if type(value) not in _FINAL and is_stream(value):
            value = read_whole(value, trace)
        return CallOutcome(value)
    except BaseException as error:
        return CallOutcome(error=error)
    finally:
        trace.clock.stop()


async def _await(job: Callable[[], Any], trace: Trace, pending: asyncio.Future[CallOutcome]) -> None:
    trace.clock.start()
    try:
        outcome = CallOutcome(await resolve(job(), trace))
    except BaseException as error:
        outcome = CallOutcome(error=error)
    trace.clock.stop()
    if not pending.done():
        pending.set_result(outcome)
