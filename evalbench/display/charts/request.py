"""Which chart was asked for, so that a report can draw it again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from evalbench._util.addresses import HIDDEN, URL
from evalbench._util.names import require
from evalbench._util.reportable import Recipe, ReportOptions
from evalbench.analysis.history import SharedHistory
from evalbench.analysis.saved_runs import history_of
from evalbench.display.display import Display
from evalbench.display.origins import recipe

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

    def chart(self) -> Any:
        from evalbench.display.charts.output import ChartOutput, offline

        require(self.kind, get_args(ChartKind), "chart")
        chart = self.draw()
        if self.kind not in ("slices", "confusion"):  # Only these quote the data.
            return offline(chart, ChartOutput(chart, redraw=self.draw))
        return offline(chart, ChartOutput(chart, self.display.analysis.results.cases.columns, self.draw, self.recipe))

    def draw(self, options: ReportOptions | None = None) -> Any:
        """With `options`, from what may leave the machine."""
        from evalbench.display.charts import distributions, heatmaps, intervals

        display = self.display if options is None else self.display.shared(options.columns, code=False)
        analysis = display.analysis
        baselines = display.baselines
        score = self.score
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
