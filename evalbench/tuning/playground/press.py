"""One press of a button in the playground, which may take several runs."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from evalbench._util.formats import duration, one_line
from evalbench.core.progress import Progress
from evalbench.display.progress import status_line
from evalbench.engine.trial_runner import TrialRunner
from evalbench.errors import Stopped, UsageError

_REPORT_SECONDS = 0.25
_SILENT_SECONDS = 3

Calls = Literal["await", "leave", "drop"]
"""What a stop does with the calls under way. Those that it leaves go on, and their replies are cached."""


class Press:
    """`report` gets a line of progress, and whether to offer to give up. `dollars` is the budget that is left."""

    def __init__(self, dollars: float | None, report: Callable[[str, bool], None]) -> None:
        self.dollars = dollars
        self.report = report
        self._runner: TrialRunner | None = None
        self._stop: Calls | None = None

    def complete(self, runner: TrialRunner, title: str) -> None:
        """Raises unless the run went to its end."""
        self._title = title
        self._due = 0.0
        self._latest = self._last_reply = Progress(title, "running", 0, 0, 0.0)
        self._runner = runner
        if self._stop:
            self.stop(self._stop)
        runner.complete()
        if runner.state == "out of budget":
            raise UsageError("The budget for one press is used up.")
        self.spend(self._latest.spent or 0.0)

    def spend(self, dollars: float) -> None:
        if self.dollars is not None:
            self.dollars = max(self.dollars - dollars, 0.0)

    def stop(self, calls: Calls) -> None:
        """From any thread. To await the replies keeps the counts and the cost true, but a retry has no reply coming."""
        self._stop = calls
        self._due = 0.0
        if (runner := self._runner) is not None:
            runner.drops_calls = calls == "drop"
            runner.grace_seconds = math.inf if calls == "await" and not self._latest.retrying else 0.0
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
        if is_running and self._stop:
            line = f"Stopping {self._title}, once the replies that are on their way have come…"
        elif is_silent:
            line += f" · the model has not replied for {duration(silence)}"
        if is_running and progress.last_error:
            line += f" · latest error: {one_line(progress.last_error)}"
        self.report(line, is_silent or (is_running and bool(self._stop)))

    def notice(self, message: str) -> None:
        """Its advice is for `run`. Here, pressing the button again goes on."""


def _counts(progress: Progress) -> tuple[int, ...]:
    return progress.done, progress.total, progress.new_calls
