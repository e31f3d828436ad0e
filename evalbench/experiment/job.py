"""`Job`: a run that is under way."""

import atexit
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TYPE_CHECKING

from evalbench._util.background import run_loop
from evalbench._util.notebook import in_notebook
from evalbench._util.secrets import redact
from evalbench._util.tracebacks import describe
from evalbench.core.results import Results, State
from evalbench.display.display import Display
from evalbench.display.progress import progress_listener, status_line
from evalbench.engine.batches.runner import BatchRunner
from evalbench.engine.plan import Plan
from evalbench.engine.runner import require_sync_context
from evalbench.errors import Exiting, StopRequested
from evalbench.experiment.experiment import Experiment

if TYPE_CHECKING:
    from evalbench.display.job_view import JobView

_DRAW_SECONDS = 0.5
# A trial needs Python dozens of times. Beside a busy cell, each would wait 5 ms, and that would count as latency.
_SWITCH_SECONDS = 0.0002
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()

_in_background: set["Job"] = set()


class Job:
    """A run in the background. Get one from `start`, and leave it as the last line of a cell to watch it there."""

    def __init__(self, plan: Plan, on_finish: Callable[[Experiment], None] | None) -> None:
        self._settings = plan.settings
        self._runner = BatchRunner(plan, progress_listener(plan.settings.progress, in_background=plan.settings.is_job))
        self._final = Experiment(self._runner.before, self._runner.store)
        self._final._tasks = plan.tasks
        self._on_finish = on_finish
        self._view: JobView | None = None
        self._follower: threading.Thread | None = None

    @property
    def state(self) -> State:
        """`running`, and then `finished`, `settled` (by `stop_early`), `out of budget`, `stopped` or `interrupted`."""
        return self._runner.state

    @property
    def experiment(self) -> Experiment:
        """The results so far, as an ordinary experiment. It does not grow: ask again for newer ones."""
        snapshot = Experiment(self._runner.snapshot(), self._runner.store)
        snapshot._tasks = self._final._tasks
        return snapshot

    def wait(self, timeout: float | None = None) -> Experiment:
        """Wait for the end, and return the experiment.

        As in `run`, an error that stopped the job is raised, and an interrupt stops it. After `stop`, this returns
        what was done.

        Args:
            timeout: The most seconds to wait. It then raises `TimeoutError`, and the job goes on.
        """
        require_sync_context()
        runner = self._runner
        if self._follower is None:
            with self._concluding():
                runner.complete()
            return self._final
        runner.context.is_awaited = True
        try:
            if not runner.wait(timeout):
                raise TimeoutError(f"The job is still running. {status_line(runner.progress)}")
        finally:
            runner.context.is_awaited = False
        self._follower.join()
        if not isinstance(runner.reason_to_stop, StopRequested):
            runner.raise_if_stopped()
        self._final._take(runner.snapshot())  # Labels may have been added since the end.
        return self._final

    def stop(self) -> None:
        """Stop it, with everything saved. Trials in progress get two seconds to finish. `resume=True` runs the rest.

        Its batches are cancelled, and it waits up to a minute for the replies that they had finished.
        """
        self._runner.stop(StopRequested())
        if not run_loop.is_current:
            self._runner.wait()
            if self._runner.has_open_batches:
                self._runner.listener.notice(self._runner.advice())

    async def _run_here(self) -> Experiment:
        """On the caller's event loop."""
        with self._concluding():
            await self._runner.acomplete()
        return self._final

    def _start_in_background(self) -> None:
        if self._settings.progress and in_notebook():
            from evalbench.display.job_view import JobView

            self._view = JobView(self._runner, self._display_of)
            self._view.show()
        # In the cell's context, so that what it has to say appears under that cell.
        self._follower = threading.Thread(
            target=copy_context().run, args=[self._follow], name="evalbench-job", daemon=True
        )
        _in_background.add(self)
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._runner.start()
        self._follower.start()

    def _follow(self) -> None:
        """Draws the job until it ends. This has a thread of its own, so that trials never wait for a verdict."""
        runner = self._runner
        try:
            while self._view is not None and not runner.wait(_DRAW_SECONDS):
                self._view.draw()
        finally:
            with self._concluding():
                runner.wait()
            _in_background.discard(self)
            if not _in_background:
                sys.setswitchinterval(_USUAL_SWITCH_SECONDS)
        if self._view is not None:
            self._view.finish()
        elif runner.problem is not None and not runner.context.is_awaited:
            runner.listener.notice(redact(f"{describe(runner.problem)} {runner.advice()}"))

    @contextmanager
    def _concluding(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._final._take(self._runner.results)
            if self._on_finish is not None:
                self._on_finish(self._final)
        self._final._save_estimates()

    def _display_of(self, results: Results) -> Display:
        return Experiment(results, self._runner.store)._display

    def _ipython_display_(self) -> None:
        if self._view is None:
            print(repr(self))
        else:
            self._view.show()

    def __repr__(self) -> str:
        return redact(status_line(self._runner.progress))


@atexit.register
def _stop_unfinished_jobs() -> None:
    for job in [job for job in _in_background.copy() if job.state == "running"]:
        job._runner.stop(Exiting())
        job._runner.wait()
        job._runner.listener.notice(f"Python is exiting before job.wait(). {job._runner.advice()}")
