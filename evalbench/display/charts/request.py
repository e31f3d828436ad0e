"""Which chart was asked for, so that a report can draw it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from evalbench._util.names import require
from evalbench._util.reportable import Recipe, ReportOptions
from evalbench.analysis.history import History
from evalbench.analysis.run_series import run_series
from evalbench.analysis.saved_runs import saved_loaders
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
        from evalbench.display.charts.history import history_chart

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
            "history": lambda: history_chart(self._history(), is_shared=options is not None),
        }
        return drawings[self.kind]()

    def recipe(self) -> Recipe:
        arguments = {name: getattr(self, name) for name in ("kind", "score", "by", "field")}
        return recipe("chart", self.display.analysis, self.display.baselines, arguments)

    def _history(self) -> History:
        score = self.display.analysis.score(self.score).name
        return History(run_series(saved_loaders(self.names, self.store), score), score)
