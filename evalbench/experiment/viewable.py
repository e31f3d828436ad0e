"""What experiments and comparisons share: how they are shown, charted and reported."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from evalbench._util.addresses import HIDDEN, URL
from evalbench._util.files import require_replaceable, write_text
from evalbench._util.names import require
from evalbench._util.printing import Printable
from evalbench._util.reportable import Recipe, ReportOptions
from evalbench._util.secrets import redact
from evalbench.analysis.history import SharedHistory
from evalbench.core.results import Results
from evalbench.display.display import Display, TableOutput
from evalbench.display.origins import recipe
from evalbench.display.text import overview_text
from evalbench.experiment.history import history_of
from evalbench.withholding.withheld import require_columns

if TYPE_CHECKING:
    from evalbench.display.explorer import Explorer

ChartKind = Literal["scores", "differences", "distribution", "slices", "cost", "latency", "confusion", "history"]


@dataclass(frozen=True)
class ChartRequest:
    """The arguments of `chart`. For the history, `names` are those of the runs on display."""

    display: Display
    kind: str
    score: str | None
    by: str | None
    field: str | None
    names: Sequence[str] = ()
    store: Path | None = None

    def draw(self, options: ReportOptions | None = None) -> Any:
        """With `options`, from what may leave the machine."""
        from evalbench.display.charts import distributions, heatmaps, intervals

        display = self.display if options is None else self.display.shared(options.columns, code=False)
        analysis, baselines, score = display.analysis, display.baselines, self.score
        drawings = {
            "scores": lambda: intervals.scores(analysis, score),
            "differences": lambda: intervals.differences(analysis, baselines, score),
            "distribution": lambda: distributions.distribution(analysis, score),
            "slices": lambda: heatmaps.slices(analysis, baselines, score, self.by),
            "cost": lambda: intervals.tradeoff(analysis, "cost", score),
            "latency": lambda: intervals.tradeoff(analysis, "latency", score),
            "confusion": lambda: heatmaps.confusion(analysis, score, self.field),
            "history": lambda: intervals.history(self._history(is_shared=options is not None), analysis.score(score)),
        }
        return drawings[self.kind]()

    def recipe(self) -> Recipe:
        arguments = {name: getattr(self, name) for name in ("kind", "score", "by", "field")}
        return recipe("chart", self.display.analysis, self.display.baselines, arguments)

    def _history(self, *, is_shared: bool) -> SharedHistory:
        found = history_of(self.names, self.display.analysis.score(self.score).name, self.store)
        if not is_shared:
            return found
        means = [run._replace(mean=replace(run.mean, variant=URL.sub(HIDDEN, run.mean.variant))) for run in found.means]
        return found._replace(means=means)


class Viewable(Printable, ABC):
    _store: Path | None

    @property
    @abstractmethod
    def _display(self) -> Display: ...

    @property
    def _runs(self) -> Sequence[Results]:
        """The runs that it shows."""
        return [self._display.analysis.results]

    def explore(self) -> "Explorer":
        """The interactive table as a live widget: it reaches every case, and hands the selection back.

            table = exp.explore()
            table                  # filter, search, tick cases
            table.selection        # in a later cell: their trials as a DataFrame

        Its filters and ticks are saved. Unlike the default table, it needs a running kernel and has no size limit.
        """
        from evalbench.display.explorer import Explorer
        from evalbench.display.explorer_state import SavedExplorer

        ids = [run.id for run in self._runs]
        return Explorer(self._display, SavedExplorer(self._display, self._store, ids) if self._store else None)

    def chart(
        self, kind: ChartKind = "scores", *, score: str | None = None, by: str | None = None, field: str | None = None
    ) -> Any:
        """Draw an Altair chart, which works offline and which you can edit.

        Args:
            kind: What to draw.

                - `"scores"`: means with intervals.
                - `"differences"`: paired changes from the baseline.
                - `"distribution"`: histograms, or shares of pass and fail or of labels.
                - `"slices"`: a heatmap of changes by group.
                - `"cost"` or `"latency"`: quality against cost or latency, with the Pareto frontier.
                - `"confusion"`: expected against predicted labels.
                - `"history"`: the saved runs of this name over time, on the cases that they share.
            score: The score to draw; by default all of them, or the primary one where only one fits.
                `"distribution"` also takes `"latency"`, `"cost"` and `"tokens"`.
            by: For `"slices"`, the column to group by.
            field: For `"confusion"`, a dotted path to the label in a structured output.
        """
        from evalbench.display.charts.output import ChartOutput, offline

        names = [run.name for run in self._runs]
        request = ChartRequest(
            self._display, require(kind, get_args(ChartKind), "chart"), score, by, field, names, self._store
        )
        chart = request.draw()
        if kind not in ("slices", "confusion"):
            return offline(chart, ChartOutput(chart, redraw=request.draw))
        columns = self._display.analysis.results.cases.columns
        return offline(chart, ChartOutput(chart, columns, request.draw, request.recipe))

    def to_html(
        self, path: str | os.PathLike[str], *, columns: Sequence[str] | None = None, code: bool = False
    ) -> Path:
        """Write a report: one file with the interactive table and charts, which needs no network.

        Args:
            columns: The data columns to include; by default, all. Outputs and scores always go in. Prompts, reasons,
                errors and traces can quote a hidden column, so they are hidden too, unless you also list `"prompt"`,
                `"reason"`, `"error"`, `"tool_calls"` or `"logged"`.
            code: Include tracebacks, and the source of functions as it is written.
        """
        from evalbench.sharing.report import report_html

        require_replaceable(target := Path(path).expanduser())
        return write_text(target, report_html(self._shared_display(columns, code=code)))

    def _shared_display(self, columns: Sequence[str] | None, *, code: bool = False) -> Display:
        """The display of what may leave the machine."""
        analysis = self._display.analysis
        require_columns(columns, analysis.results.cases.columns, analysis.scores, "columns=")
        return self._display.shared(columns, code=code)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return TableOutput(self._display)._repr_mimebundle_()

    def _repr_html_(self) -> str:
        return self._display.html()

    def __repr__(self) -> str:
        return redact(overview_text(self._display.overview, *self._display.why))
