"""The one way that work is carried out: in the background, with progress, and safe to stop at any moment."""

import asyncio
import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from evalbench._util.background import BackgroundTask, run_loop
from evalbench.core.progress import Progress, ProgressListener
from evalbench.core.results import State
from evalbench.engine.caller import Caller
from evalbench.errors import StopRequested, UsageError, without_traceback
from evalbench.tracing.context import RunContext
from evalbench.tracing.trace import active_runs

GRACE_SECONDS = 2.0
_TICK_SECONDS = 0.05
_POLL_SECONDS = 0.2  # Windows interrupts no endless wait.


def require_sync_context() -> None:
    if run_loop.is_current:
        raise UsageError("An async task or scorer cannot call run(), which would block it. Await arun().")


class Runner(ABC):
    """Once it is told to stop, nothing new starts, and what is under way has a moment to finish and be saved.

    Attributes:
        state: `running` until it has ended, and then how it did.
        progress: The latest report, for other threads to read.
        context: What its model calls have in common.
        drops_calls: Whether a stop also cuts off the model calls under way, whose replies would otherwise be cached.
    """

    progress: Progress

    def __init__(self, context: RunContext, listener: ProgressListener) -> None:
        self.listener = listener
        self.state: State = "running"
        self.reason_to_stop: BaseException | None = None
        self.drops_calls = False
        self.grace_seconds = GRACE_SECONDS
        self.context = context
        self._stopped_at = math.inf
        self._task = BackgroundTask(run_loop)

    @abstractmethod
    async def _work(self, caller: Caller) -> None:
        """It starts nothing more once the context is `stopping`."""

    @abstractmethod
    def _progress(self) -> Progress: ...

    @abstractmethod
    def advice(self) -> str:
        """What is kept after a stop, and how to go on."""

    def _tick(self) -> None:  # noqa: B027
        """Called many times a second."""

    def _finish(self) -> State:
        """Called once, however the work ended."""
        if self.reason_to_stop is not None:
            return "stopped" if isinstance(self.reason_to_stop, Exception) else "interrupted"
        return "out of budget" if self.context.stopping else "finished"

    @property
    def problem(self) -> Exception | None:
        """The error that stopped it."""
        reason = self.reason_to_stop
        return reason if isinstance(reason, Exception) and not isinstance(reason, StopRequested) else None

    def start(self) -> None:
        """Does nothing the second time."""
        self._task.start(self._run)

    def wait(self, timeout: float | None = None) -> bool:
        """Starts it if need be, and says whether it has ended. An interrupt stops it; a second one does not wait."""
        deadline = monotonic() + (math.inf if timeout is None else timeout)
        try:
            self.start()
            while not self._task.wait(max(min(_POLL_SECONDS, deadline - monotonic()), 0)):
                if monotonic() >= deadline:
                    return False
        except KeyboardInterrupt as interrupt:
            if self.state != "running":
                raise
            self.stop(interrupt)
            with suppress(KeyboardInterrupt):
                self.start()  # Even work that never began has locks to give up.
                self._task.wait(GRACE_SECONDS + 2)
            self._task.cancel()
        return True

    def complete(self) -> None:
        """Waits for the end, and raises whatever stopped it."""
        self.wait()
        self.raise_if_stopped()

    async def acomplete(self) -> None:
        """As `complete`, but on the caller's event loop."""
        await self._run()
        self.raise_if_stopped()

    def stop(self, reason: BaseException) -> None:
        """Safe to call from any thread."""
        if self.reason_to_stop is None and self.state == "running":
            self.reason_to_stop = reason
            self._stopped_at = monotonic()
            self.context.is_stopped = True

    def raise_if_stopped(self) -> None:
        reason = self.reason_to_stop
        if isinstance(reason, Exception):
            advice = self.advice()
            if advice not in getattr(reason, "__notes__", ()):  # A job can be waited for twice.
                reason.add_note(advice)
            raise reason
        if reason is not None:
            self.listener.notice(f"Interrupted. {self.advice()}")
            raise without_traceback(reason)

    async def _run(self) -> None:
        caller = Caller()
        context = self.context
        context.on_stop = self.stop
        active_runs.append(context)
        work = asyncio.create_task(self._work(caller))
        try:
            try:
                await self._supervise(work)
            except asyncio.CancelledError as cancelled:
                self.stop(cancelled)
                await self._supervise(work)
        except Exception as error:
            self.stop(error)
        finally:
            work.cancel()
            caller.close(drop_calls=self.drops_calls)
            active_runs.remove(context)
            self.state = self._finish()
            context.on_stop = None  # Late replies keep the context alive, but need not keep this.
            self._report()

    async def _supervise(self, work: asyncio.Task[None]) -> None:
        while not work.done() and monotonic() < self._stopped_at + self.grace_seconds:
            self._tick()
            self._report()
            await asyncio.wait([work], timeout=_TICK_SECONDS)
        if work.done():
            work.result()

    def _report(self) -> None:
        context = self.context
        retrying = next(iter(context.retrying.copy().values()), None) if self.state == "running" else None
        self.progress = replace(
            self._progress(),
            state=self.state,
            retrying=retrying,
            waiting_for=context.waiting_for,
            estimated_calls=context.estimated_calls,
        )
        self.listener.update(self.progress)
