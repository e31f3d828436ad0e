"""Charts of means and their intervals."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import Baselines, compare, compared_scores, differences_table
from evalbench.analysis.ranking import pareto_front, standings
from evalbench.analysis.summary import mean_of
from evalbench.display.charts.names import short_names
from evalbench.display.charts.style import (
    BLUE,
    GRAY,
    GREEN,
    RED,
    Variants,
    finite,
    numbers,
    require_data,
    room_beside,
    score_axis,
    titled,
)
from evalbench.errors import UsageError

_VERDICTS = ["better", "unclear", "worse"]
_MOST_POINTS_ALL_LABELLED = 5
_LINE_HEIGHT = 14


def scores(analysis: Analysis, score: str | None = None) -> Any:
    """Each variant's mean with its interval, in a panel for each score."""
    numerics = [*analysis.numeric_scores.values()] if score is None else [*analysis.label_shares(score).values()]
    numerics = numerics or [analysis.score(score)]
    variants = Variants(analysis, numerics[0] if score else analysis.primary)
    means = [mean_of(analysis, one, variant) for one in numerics for variant in range(len(variants.names))]
    table = require_data(pd.DataFrame(map(asdict, means)), "mean", "no trial has a score")

    def panel(numeric: NumericScore, rows: pd.DataFrame) -> Any:
        base = alt.Chart(variants.labelled(finite(rows))).encode(variants.axis())
        scale = alt.Scale(domain=list(numeric.extremes)) if numeric.is_rate else alt.Scale(zero=False)
        x = score_axis(alt.X, "low", numeric).scale(scale)
        point = base.mark_point(filled=True, size=80, opacity=1, color=BLUE).encode(
            x="mean:Q", tooltip=["variant:N", *numbers("mean", "low", "high"), "scored:Q", "errors:Q"]
        )
        bounds = base.mark_rule(strokeWidth=9, color=BLUE, opacity=0.4).encode(x="mean:Q", x2="mean_at_best:Q")
        interval = base.mark_rule(strokeWidth=2, color=BLUE).encode(x, x2="high:Q")
        return alt.layer(interval, bounds, point, width=variants.room)

    panels = [panel(analysis.score(str(name)), rows) for name, rows in table.groupby("score", sort=False)]
    has_bounds = (table["mean"] != table["mean_at_best"]).any()
    remark = "A band spans what unscored trials could make of a mean" if has_bounds else ""
    return _stacked(panels, titled("Means with 95% intervals", remark))


def differences(analysis: Analysis, baselines: Baselines, score: str | None = None) -> Any:
    """Each variant's paired difference from its baseline, with its interval and verdict."""
    table = differences_table(analysis, compare(analysis, require_baselines(baselines)))
    variants = Variants(analysis, first := analysis.directed_score(score))
    table = table if score is None else table[table["score"] == first.name]
    table = require_data(table, "difference", "no case has a score for both a variant and its baseline")

    def panel(numeric: NumericScore, rows: pd.DataFrame) -> Any:
        color = alt.Color("verdict:N").scale(domain=_VERDICTS, range=[GREEN, GRAY, RED]).title(None)
        shape = alt.Shape("verdict:N").scale(domain=_VERDICTS, range=["triangle-up", "circle", "triangle-down"])
        base = alt.Chart(variants.labelled(finite(rows))).encode(variants.axis(), color)
        span = base.mark_rule(strokeWidth=2).encode(score_axis(alt.X, "low", numeric, "+"), x2="high:Q")
        point = base.mark_point(filled=True, size=110, opacity=1).encode(
            shape.title(None),
            x="difference:Q",
            tooltip=["variant:N", *numbers("difference", "low", "high", "p_adjusted")],
        )
        zero = alt.Chart(pd.DataFrame({"zero": [0]})).mark_rule(strokeDash=[3, 3], color=GRAY).encode(x="zero:Q")
        return alt.layer(span, zero, point, width=variants.room)

    first_baseline, *others = table["baseline"].unique()
    against = "each one's baseline" if others else variants.short[first_baseline]
    scores = {one.name: one for one in compared_scores(analysis)}
    panels = [panel(scores[str(name)], rows) for name, rows in table.groupby("score", sort=False)]
    return _stacked(
        panels, titled(f"Change against {against}", "With 95% intervals. Verdicts also allow for the number of tests")
    )


def tradeoff(analysis: Analysis, against: str, score: str | None = None) -> Any:
    """Quality against the mean `cost` or `latency`. The line joins the variants that no other beats on both."""
    numeric = analysis.directed_score(score)
    rows = [
        asdict(one.mean) | {against: getattr(one, against), "rank": one.rank} for one in standings(analysis, numeric)
    ]
    lack = f"no variant has both a score and a known {against}"
    scored = pd.DataFrame(rows).dropna(subset="mean")
    table = finite(require_data(scored, against, lack)).sort_values(against)
    short = short_names(analysis.results.variant_names)
    unknown = [f"#{one['rank']} {short[one['variant']]}" for _, one in scored[scored[against].isna()].iterrows()]
    table["frontier"] = pareto_front([(True, -rank) for rank in table["rank"]], table[against].tolist())
    named = table[table["frontier"] | (len(table) <= _MOST_POINTS_ALL_LABELLED)].sort_values("mean")
    named["label"] = named["variant"].map(short)
    width = room_beside(named["label"].tolist()) - 45
    height = max(240, _LINE_HEIGHT * (len(named) + 1))
    ends = table[["low", "mean", "high"]].to_numpy(float)
    low, high = np.nanmin(ends), np.nanmax(ends)
    low, high = (low, high) if low < high else (low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2)
    named["level"] = _spread(named["mean"].to_numpy(), (high - low) * _LINE_HEIGHT / height, low, high)

    x = _usage_axis(table[against], "dollars" if against == "cost" else "seconds")
    y = score_axis(alt.Y, "mean", numeric).scale(domain=[low, high], nice=False, zero=False)
    base = alt.Chart(table).encode(x)
    labels = alt.Chart(named)
    line = base.mark_line(color=BLUE, strokeDash=[4, 3], interpolate="step-after").encode(y)
    layers = [
        base.mark_rule(color=GRAY, opacity=0.4).encode(score_axis(alt.Y, "low", numeric), y2="high:Q"),
        line.transform_filter("datum.frontier"),
        labels.mark_rule(color=GRAY, strokeDash=[1, 2]).encode(x, y, x2=alt.value(width + 6), y2="level:Q"),
        base.mark_point(filled=True, size=70, opacity=1).encode(
            y,
            color=alt.condition("datum.frontier", alt.value(BLUE), alt.value(GRAY)),
            tooltip=["variant:N", *numbers("mean", against)],
        ),
        labels.mark_text(align="left").encode(
            score_axis(alt.Y, "level", numeric), x=alt.value(width + 9), text="label:N"
        ),
    ]
    title = titled(
        f"{numeric.name} against {against}",
        "No other point has better means than a blue one on both",
        f"{count(len(unknown), 'variant')} left out, with no known {against}: {', '.join(unknown)}" if unknown else "",
    )
    return alt.layer(*layers, title=title, width=width, height=height)


def reliability(table: pd.DataFrame, extremes: tuple[float, float]) -> Any:
    """How often people said yes, against a judge's score. A calibrated judge follows the diagonal."""
    x = alt.X("judge:Q").title("the judge's score").scale(domain=list(extremes), padding=12, nice=False)
    y = alt.Y("people:Q").title("people said yes").scale(domain=[0, 1]).axis(format="%")
    diagonal = alt.Chart(pd.DataFrame({"judge": extremes, "people": [0, 1]})).mark_line(strokeDash=[3, 3], color=GRAY)
    base = alt.Chart(require_data(table, "people", "no trial has both a label and a score")).encode(x)
    spans = base.mark_rule(color=BLUE).encode(alt.Y("low:Q").title("people said yes"), y2="high:Q")
    points = base.mark_circle(color=BLUE, opacity=1).encode(
        y, size="trials:Q", tooltip=[*numbers("judge", "people"), "trials:Q"]
    )
    return alt.layer(
        diagonal.encode(x, y), spans, points, title="Reliability, with 95% intervals", width=280, height=280
    )


def require_baselines(baselines: Baselines) -> Baselines:
    if not baselines:
        raise UsageError("This chart compares variants, and there is only one. Use eb.compare for two experiments.")
    return baselines


def _usage_axis(amounts: "pd.Series[float]", unit: str) -> Any:
    """Logarithmic where they span more than a decade. A free variant then sits on a short linear stretch."""
    x = alt.X(f"{amounts.name}:Q")
    least = amounts[amounts > 0].min()
    if not amounts.max() > 10 * least:
        # An axis that spans nothing would round its only tick to 0.
        scale = alt.Scale(padding=14, zero=bool(amounts.min() == amounts.max()), nice=False)
        return x.title(f"{unit} per trial").scale(scale).axis(tickCount=3, format=",f")
    decades = 10.0 ** np.arange(np.floor(np.log10(least)), np.ceil(np.log10(amounts.max())) + 1)
    is_free = bool(amounts.min() == 0)
    kind = {"type": "symlog", "constant": decades[0] / 2} if is_free else {"type": "log"}
    ticks = [0.0, *decades.tolist()] if is_free else decades.tolist()
    x = x.title(f"{unit} per trial (log scale)").scale(**kind, domain=[ticks[0], ticks[-1]], nice=False)
    return x.axis(values=ticks, labelExpr="format(datum.value, '~r')", labelOverlap=True, labelFlush=False)


def _spread(levels: Any, gap: float, low: float, high: float) -> Any:
    """Ascending levels, moved at least `gap` apart within the limits."""
    steps = gap * np.arange(len(levels))
    pushed_up = np.maximum.accumulate(levels - steps)
    pushed_down = np.minimum.accumulate((levels - steps)[::-1])[::-1]
    return np.clip((pushed_up + pushed_down) / 2, low, high - steps[-1]) + steps


def _stacked(panels: Sequence[Any], title: Any) -> Any:
    return (panels[0] if len(panels) == 1 else alt.vconcat(*panels)).properties(title=title)
