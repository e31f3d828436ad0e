"""Scores by commit."""

import math
from typing import Any

import altair as alt
import pandas as pd

from evalbench._util.addresses import HIDDEN, URL
from evalbench._util.names import count
from evalbench.analysis.analysis import NumericScore
from evalbench.analysis.history import History
from evalbench.display.charts.names import short_names
from evalbench.display.charts.style import (
    BLUE,
    GREEN,
    RED,
    WIDTH,
    finite,
    numbers,
    part_of,
    require_data,
    score_axis,
    titled,
)

_MOST_LINES = 8
_MOST_SCORES = 4
_MOST_TICKS = 16
_LINE_COLOURS = [BLUE, "#e08a1e", "#9b6ddf", "#1ba6b8", "#d665a6", "#9a7b4f", "#8a919e", "#b5a514"]


def history_chart(history: History, *, is_shared: bool = False) -> Any:
    """A panel for each score, in which triangles mark the changes that are more than noise."""
    labels = short_names([run.label for run in history.runs], 22)
    table = history.table()[["id", "variant", "score", "mean", "low", "high", "errors", "verdict"]]
    table["position"] = [point.run for point in history.points]
    table["run"] = [labels[history.runs[point.run].label] for point in history.points]
    table["line"] = [point.line for point in history.points]
    if is_shared:
        table[["variant", "line"]] = table[["variant", "line"]].map(lambda name: URL.sub(HIDDEN, name))
    table = require_data(table, "mean", f"no finished run has a mean of {history.score.name}")
    scores = [score for score in history.scores if (table["score"] == score.name).any()]
    first = table[table["score"] == scores[0].name]
    lines = first.sort_values(["position", "mean"], ascending=[False, scores[0].sign < 0])["line"].unique().tolist()
    short = short_names(lines[:_MOST_LINES], 56)
    table = table[table["line"].isin(short)].assign(line=lambda rows: rows["line"].map(short))

    runs = list(labels.values())
    ticks = runs[:: -math.ceil(len(runs) / _MOST_TICKS)]
    x = alt.X("run:O").title(None).scale(domain=runs).axis(values=ticks, labelAngle=-45)
    legend = alt.Legend(direction="vertical", labelLimit=WIDTH - 70) if len(lines) > 1 else None
    colour = alt.Color("line:N", legend=legend).title(None).scale(domain=[*short.values()], range=_LINE_COLOURS)
    panels = [_panel(table[table["score"] == score.name], score, x, colour) for score in scores[:_MOST_SCORES]]
    left_out = history.series.left_out.total()
    title = titled(
        f"{scores[0].name if len(panels) == 1 else 'Scores'} over time",
        f"On the {count(len(history.series.shared), 'case')} that all these runs have",
        f"{count(left_out, 'run is', 'runs are')} left out: unfinished, or not comparable" if left_out else "",
        part_of([*short], lines, "newest and best", "variants"),
        part_of(panels, [score.name for score in scores], "first", "scores"),
    )
    if len(panels) == 1:
        return panels[0].properties(title=title, height=200)
    return alt.vconcat(*panels, title=title)


def _panel(rows: pd.DataFrame, score: NumericScore, x: Any, colour: Any) -> Any:
    base = alt.Chart(finite(rows)).encode(x)
    band = base.mark_area(opacity=0.12).encode(score_axis(alt.Y, "low", score).scale(zero=False), colour, y2="high:Q")
    tooltip = ["run:N", "id:N", "variant:N", *numbers("mean"), "errors:Q"]
    line = base.mark_line(point={"size": 16}).encode(colour, y="mean:Q", tooltip=tooltip)
    marks = [
        base.transform_filter(alt.datum.verdict == verdict)
        .mark_point(shape=shape, size=170, filled=True, opacity=1, color=fill)
        .encode(y="mean:Q", tooltip=tooltip)
        for verdict, shape, fill in (("worse", "triangle-down", RED), ("better", "triangle-up", GREEN))
    ]
    return alt.layer(band, line, *marks, width=WIDTH - 60, height=120)
