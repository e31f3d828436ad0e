"""One press of a button in the playground, which may take several runs."""

from collections.abc import Callable
from dataclasses import replace

from evalbench._util.formats import duration, one_line
from evalbench.core.progress import Progress
from evalbench.display.progress import status_line
from evalbench.engine.trial_runner import TrialRunner
from evalbench.errors import Stopped, UsageError

_REPORT_SECONDS = 0.25
_SILENT_SECONDS = 3


class Press:
    """`report` gets a line of progress, and whether the model has gone silent. `dollars` is the budget that is left."""

    def __init__(self, dollars: float | None, report: Callable[[str, bool], None]) -> None:
        self.dollars = dollars
        self.report = report
        self._runner: TrialRunner | None = None
        self._is_stopped = self._drops_calls = False

    def complete(self, runner: TrialRunner, title: str) -> None:
        """Raises unless the run went to its end."""
        self._runner = runner
        self._title = title
        self._due = 0.0
        self._latest = self._last_reply = Progress(title, "running", 0, 0, 0.0)
        if self._is_stopped:
            self.stop(drop_calls=self._drops_calls)
        runner.complete()
        if runner.state == "out of budget":
            raise UsageError("The budget for one press is used up.")
        self.spend(self._latest.spent or 0.0)

    def spend(self, dollars: float) -> None:
        if self.dollars is not None:
            self.dollars = max(self.dollars - dollars, 0.0)

    def stop(self, *, drop_calls: bool = False) -> None:
        """From any thread."""
        self._is_stopped = True
        self._drops_calls = drop_calls
        self._due = 0.0
        if (runner := self._runner) is not None:
            runner.drops_calls = drop_calls
            runner.stop(Stopped())

    def update(self, progress: Progress) -> None:
        self._latest = progress
        is_running = progress.state == "running"
        if not is_running or _counts(progress) != _counts(self._last_reply):
            self._last_reply = progress
        if is_running and progress.seconds < self._due:
            return
        self._due = progress.seconds + _REPORT_SECONDS
        silence = progress.seconds - self._last_reply.seconds
        is_silent = is_running and silence > _SILENT_SECONDS and not progress.retrying
        # The estimate is as of the last reply, so that it does not grow while nothing happens.
        line = status_line(replace(self._last_reply, name=self._title, retrying=progress.retrying))
        if is_running and self._is_stopped:
            line = f"Stopping {self._title}…"
        elif is_silent:
            line += f" · the model has not replied for {duration(silence)}"
        if is_running and progress.last_error:
            line += f" · latest error: {one_line(progress.last_error)}"
        self.report(line, is_silent)

    def notice(self, message: str) -> None:
        """Its advice is for `run`. Here, pressing the button again goes on."""


def _counts(progress: Progress) -> tuple[int, ...]:
    return progress.done, progress.total, progress.new_calls
