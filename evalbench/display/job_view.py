"""A job's output in a notebook, which fills in by itself."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic, thread_time
from typing import Any

import ipywidgets
import traitlets
from IPython.core.getipython import get_ipython

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import one_line
from evalbench._util.reportable import FixedOutput, ReportOptions, text_html
from evalbench._util.secrets import redact
from evalbench._util.tracebacks import describe
from evalbench.core.results import Results
from evalbench.display.assets import render, script
from evalbench.display.causes import Cause
from evalbench.display.display import Display
from evalbench.display.failed_trials import failure_text
from evalbench.display.overview import Alert, VerdictLine
from evalbench.display.panel import Controls
from evalbench.display.plain_view import PlainView
from evalbench.display.progress import mean_rows, status, status_line
from evalbench.engine.trial_runner import TrialRunner
from evalbench.errors import NotFound, StopRequested, StoreError
from evalbench.withholding.shareable import hosts_of
from evalbench.withholding.withheld import QUOTING

_TEMPLATE = "display/templates/job.html"
_SHARE_OF_TIME = 0.05
_FREE_SECONDS = 1.0  # For the imports of the first look.
_MOST_TRIALS_DIAGNOSED = 20_000
_MOST_TRIALS_LOOKED_AT = 200_000
_SAVE_SECONDS = 2.0

_running: list["JobView"] = []


class _JobWidget(Controls):
    _esm = script("display/job.js")
    page = traitlets.Dict().tag(sync=True)


class JobView:
    """Counts and failures cost nothing to draw. A verdict reads the results, so it gets a twentieth of the time."""

    def __init__(self, runner: TrialRunner, display_of: Callable[[Results], Display]) -> None:
        self._runner = runner
        self._display_of = display_of
        self._is_too_large = len(runner.before.table) > _MOST_TRIALS_LOOKED_AT
        self._banners: list[VerdictLine] = []
        self._alerts: list[Alert] = []
        self._why: tuple[str, list[Cause]] = "", []
        self._done_at_look = 0
        self._next_look = monotonic() - _FREE_SECONDS / _SHARE_OF_TIME
        self._next_save = 0.0
        self._cell = _current_cell()
        self._shown_by: int | None = None
        self._widget = _JobWidget()
        self._widget.on_msg(lambda widget, message, buffers: runner.stop(StopRequested()))
        # JupyterLab marks a box whose kernel has gone, but not an anywidget.
        self._plain_view = PlainView(ipywidgets.VBox([self._widget]), "This is the job as it was last seen.")
        _running.append(self)

    def show(self) -> None:
        """Once in a cell. Running a cell again clears its output, so this brings back the jobs that it left running."""
        execution = _shell().execution_count
        others = [view for view in _running if view is not self and view._cell and view._cell == _current_cell()]
        for view in (self, *others):
            if view._shown_by != execution:
                view._shown_by = execution
                view._plain_view.show(view._draw_widget(), redact(status_line(view._runner.progress)))

    def draw(self) -> None:
        done = self._runner.progress.done
        if monotonic() >= self._next_look and done > self._done_at_look:
            self._done_at_look = done
            began = thread_time()
            self._take_a_look()
            earliest = monotonic() - _FREE_SECONDS / _SHARE_OF_TIME
            self._next_look = max(self._next_look, earliest) + (thread_time() - began) / _SHARE_OF_TIME
        saved = self._draw_widget()
        if monotonic() >= self._next_save:
            self._next_save = monotonic() + _SAVE_SECONDS
            self._plain_view.update(saved)

    def finish(self) -> None:
        _running.remove(self)
        self._draw_widget()  # So that a stop shows at once.
        self._take_a_look()
        self._plain_view.update(self._draw_widget())

    def _take_a_look(self) -> None:
        if self._is_too_large:
            return
        with suppress(StoreError, NotFound):  # The job meets that error too, and reports it.
            results = self._runner.snapshot()
            display = self._display_of(results)
            self._banners = display.banners
            self._alerts = display.overview.contrast.alerts
            finished = int(results.table.finished.sum())
            if finished <= _MOST_TRIALS_DIAGNOSED:  # A diagnosis reads every output.
                title, causes = display.why
                so_far = "" if results.state == "finished" else f", among the first {finished:,}"
                self._why = title + so_far, causes

    def _draw_widget(self) -> "_SavedJob":
        """Returns the same for a notebook that has lost its kernel."""
        runner = self._runner
        progress = runner.progress
        values: dict[str, Any] = {
            "progress": progress,
            "status": status(progress),
            "problem": runner.problem and one_line(redact(describe(runner.problem)), 1000),
            "advice": None if progress.state in ("running", "finished", "settled") else runner.advice(),
            "banners": self._banners,
            "alerts": self._alerts,
            "why": self._why,
            "is_too_large": self._is_too_large,
            "means": mean_rows(progress),
            "failures": [failure_text(failure) for failure in progress.failures],
            "id": runner.before.id,
            "is_shared": False,
        }
        self._widget.show(
            page={
                "name": progress.name,
                "status": redact(status(progress)),
                "done": progress.done,
                "total": progress.total,
                "isRunning": progress.state == "running",
                "isStopping": runner.reason_to_stop is not None,
                "summary": render(_TEMPLATE, parts=["summary"], **values),
                "failures": render(_TEMPLATE, parts=["causes", "failures"], **values),
            }
        )
        html = render(_TEMPLATE, parts=["saved", "summary", "causes", "failures"], **values)
        summary = render(_TEMPLATE, parts=["saved", "summary", "causes"], **values | {"is_shared": True})
        return _SavedJob(
            html,
            quotes=[*runner.before.cases.columns, *QUOTING],
            summary=without_addresses(summary, hosts_of(runner.before)),
            line=status_line(replace(progress, retrying=None)),
        )


@dataclass(frozen=True)
class _SavedJob(FixedOutput):
    """A report never gets the failures, which can quote code. If it hides a column, it gets only the line of counts."""

    summary: str = ""
    line: str = ""

    def _report_html(self, options: ReportOptions) -> str:
        return text_html(self.line) if options.hides(self.quotes) else self.summary


def _current_cell() -> str | None:
    """JupyterLab and VS Code say which cell a request comes from."""
    cell: str | None = _shell().parent_header.get("metadata", {}).get("cellId")
    return cell


def _shell() -> Any:
    return get_ipython()
