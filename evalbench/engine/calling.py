"""Calling user code, sync or async, inside its scope and under a time limit."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import copy_context
from functools import partial
from math import inf
from typing import Any, NamedTuple

from evalbench._util.background import Threads
from evalbench.tracing.scope import Scope, current

_FINAL = frozenset({str, bool, float, int, dict, list, type(None)})


class Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class Caller:
    """Sync code runs on threads. Code that overruns is left behind, since it cannot be made to stop."""

    def __init__(self, timeout: float | None) -> None:
        self.timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._threads = Threads()
        self._pending: dict[Scope, asyncio.Future[Outcome]] = {}

    async def call(self, job: Callable[[], Any], scope: Scope, *, is_async: bool, blocks: bool = True) -> Outcome:
        context = copy_context()
        context.run(current.set, scope)
        if not is_async and not blocks:
            return context.run(_run, job, scope)
        try:
            if not is_async:
                self._pending[scope] = self._threads.submit(partial(context.run, _run, job, scope))
                outcome = await self._pending[scope]
                # A lambda may return a coroutine.
                if is_async := type(started := outcome.value) not in _FINAL and isinstance(
                    started, Awaitable | AsyncGenerator
                ):
                    job = lambda: started  # noqa: E731
            if is_async:
                pending = self._pending[scope] = self._loop.create_future()
                task = self._loop.create_task(_await(job, scope, pending), context=context)
                try:
                    outcome = await pending
                finally:
                    task.cancel()
        finally:
            del self._pending[scope]
        # A cache hit takes no time, but counts as long as the call that it replays.
        return self._timed_out(scope) if outcome.error is None and self._is_overdue(scope) else outcome

    async def untimed(self, job: Callable[[], Outcome]) -> Outcome:
        return await self._threads.submit(job)

    def enforce_timeout(self) -> None:
        for scope, pending in self._pending.items():
            if not pending.done() and self._is_overdue(scope):
                scope.timed_out = True
                pending.set_result(self._timed_out(scope))
                for abort in list(scope.on_timeout):
                    abort()

    def close(self) -> None:
        self._threads.close()

    def _is_overdue(self, scope: Scope) -> bool:
        return scope.clock.elapsed() > self._limit(scope)

    def _limit(self, scope: Scope) -> float:
        return min(self.timeout or inf, scope.own_timeout or inf)

    def _timed_out(self, scope: Scope) -> Outcome:
        return Outcome(error=TimeoutError(f"timed out after {self._limit(scope):g} seconds"))


def _run(job: Callable[[], Any], scope: Scope) -> Outcome:
    scope.clock.start()
    try:
        value = job()
        return Outcome(_joined(list(value)) if isinstance(value, Generator) else value)
    except BaseException as error:
        return Outcome(error=error)
    finally:
        scope.clock.stop()


async def _await(job: Callable[[], Any], scope: Scope, pending: asyncio.Future[Outcome]) -> None:
    scope.clock.start()
    try:
        value = job()
        while isinstance(value, Awaitable):  # The second round mends a forgotten `await`.
            value = await value
        if isinstance(value, AsyncGenerator):
            value = _joined([piece async for piece in value])
        outcome = Outcome(value)
    except BaseException as error:
        outcome = Outcome(error=error)
    scope.clock.stop()
    if not pending.done():
        pending.set_result(outcome)


def _joined(pieces: list[Any]) -> Any:
    """A task that streams text has that text as its output."""
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces
