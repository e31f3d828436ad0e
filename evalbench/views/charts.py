"""Altair charts. Each is drawn from an aggregate with fixed column names, so any size or name of variant works."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from evalbench._util.formats import signed
from evalbench._util.names import require_column
from evalbench.analysis.classification import confusion_matrix
from evalbench.analysis.comparison import Baselines, compare, differences_table, scan, slices_table
from evalbench.analysis.groups import find_groups
from evalbench.analysis.scores import Analysis, NumericScore
from evalbench.analysis.summary import mean_of
from evalbench.analysis.units import Units
from evalbench.errors import UsageError

_WIDTH = 380
_BINS = 20
_MOST_POINTS = 2000
_MOST_SLICES = 40
_MOST_CLASSES = 30
_BLUE = "#3b6fd4"
_VERDICTS = ["better", "unclear", "worse"]


def scores(analysis: Analysis, score: str | None = None) -> Any:
    """Each variant's mean with its interval, in a panel for each score."""
    numerics = list(analysis.numeric_scores.values()) if score is None else [analysis.score(score)]

    def panel(numeric: NumericScore) -> Any:
        base = alt.Chart(_means(analysis, numeric)).encode(_variants(analysis))
        scale = alt.Scale(domain=list(numeric.extremes)) if numeric.is_rate else alt.Scale(zero=False)
        span = base.mark_rule(strokeWidth=2, color=_BLUE).encode(_axis(alt.X, "low", numeric).scale(scale), x2="high:Q")
        point = base.mark_point(filled=True, size=80, opacity=1, color=_BLUE).encode(
            x="mean:Q", tooltip=["variant:N", *_numbers("mean", "low", "high"), "scored:Q", "errors:Q"]
        )
        return alt.layer(span, point).properties(width=_WIDTH)

    return _panels([panel(numeric) for numeric in numerics or [analysis.score(None)]], "Means with 95% intervals")


def differences(analysis: Analysis, baselines: Baselines, score: str | None = None) -> Any:
    """Each variant's paired difference from its baseline, with its interval and verdict."""
    table = differences_table(analysis, compare(analysis, _required(baselines)))

    def panel(numeric: NumericScore) -> Any:
        color = alt.Color("verdict:N").scale(domain=_VERDICTS, range=["#15803d", "#6b7280", "#dc2626"]).title(None)
        shape = alt.Shape("verdict:N").scale(domain=_VERDICTS, range=["triangle-up", "circle", "triangle-down"])
        base = alt.Chart(_finite(table[table["score"] == numeric.name])).encode(_variants(analysis), color)
        span = base.mark_rule(strokeWidth=2).encode(_axis(alt.X, "low", numeric, "+"), x2="high:Q")
        point = base.mark_point(filled=True, size=110, opacity=1).encode(
            shape.title(None),
            x="difference:Q",
            tooltip=["variant:N", *_numbers("difference", "low", "high", "p_adjusted")],
        )
        zero = alt.Chart(pd.DataFrame({"zero": [0]})).mark_rule(strokeDash=[3, 3], color="gray").encode(x="zero:Q")
        return alt.layer(span, zero, point).properties(width=_WIDTH)

    compared = [one for one in analysis.directed if one.name in set(table.dropna(subset="difference")["score"])]
    numerics = compared if score is None and compared else [analysis.score(score)]
    against = ", ".join(table["baseline"].unique())
    return _panels([panel(numeric) for numeric in numerics], f"Change against {against}, with 95% intervals")


def distribution(analysis: Analysis, score: str | None = None) -> Any:
    """A histogram for each variant, of a score or of `latency`, `cost` or `tokens`."""
    is_usage = score in ("latency", "cost", "tokens") and score not in analysis.numeric_scores
    name = str(score) if is_usage else analysis.score(score).name
    name = (name in analysis.scores and analysis.scores[name].title) or name
    numbers = analysis.per_trial(name) if is_usage else analysis.score(score).numbers
    seen = Units.of(numbers.ravel()).values
    lowest, highest = (seen.min(), seen.max()) if len(seen) else (0, 1)
    edges = np.linspace(lowest, highest if highest > lowest else lowest + 1, _BINS + 1)
    tables = [
        pd.DataFrame(
            {"variant": variant, "start": edges[:-1], "end": edges[1:], "trials": np.histogram(values, edges)[0]}
        )
        for position, variant in enumerate(analysis.results.variant_names)
        for values in [Units.of(numbers[:, position].ravel()).values]
    ]
    row = alt.Row("variant:N").sort(analysis.results.variant_names).title(None).header(labelAngle=0, labelAlign="left")
    bars = alt.Chart(pd.concat(tables), title=f"Distribution of {name}", width=_WIDTH, height=60).mark_bar(color=_BLUE)
    x = alt.X("start:Q").bin("binned").title(name).axis(tickCount=6, format=".3~r")
    return bars.encode(x, row, x2="end:Q", y="trials:Q", tooltip=[*_numbers("start", "end"), "trials:Q"])


def slices(analysis: Analysis, baselines: Baselines, score: str | None = None, by: str | None = None) -> Any:
    """A heatmap of each variant's change in each group of cases. ▲ and ▼ mark the clear ones."""
    numeric, cases = analysis.score(score), analysis.results.cases
    groups = find_groups(cases, [require_column(by, cases.columns, "by=")]) if by else analysis.groups
    if not groups:
        raise UsageError("The data has no category-like column to slice by. Name one with by=.")
    table = slices_table(analysis, scan(analysis, numeric, _required(baselines), groups))
    table["slice"] = table["column"] + ": " + table["value"]
    shown = table["slice"].unique()[:_MOST_SLICES].tolist()
    marks = table["verdict"].map({"better": "▲ ", "worse": "▼ ", "unclear": ""})
    table["label"] = marks + [signed(change, is_rate=numeric.is_rate) for change in table["difference"]]
    reach = float(table["difference"].abs().max()) * numeric.sign or 1.0
    base = alt.Chart(table[table["slice"].isin(shown)]).encode(
        alt.X("variant:N")
        .sort(analysis.results.variant_names)
        .title(None)
        .axis(orient="top", labelAngle=0, labelLimit=90),
        alt.Y("slice:N").sort(shown).title(None),
        tooltip=["variant:N", "slice:N", *_numbers("baseline_mean", "mean", "p_adjusted"), "cases:Q"],
    )
    scale = alt.Scale(domain=[-reach, 0, reach], range=["#f08a80", "#f7f7f7", "#7fb2ec"], interpolate="rgb")
    cells = base.mark_rect(stroke="white").encode(alt.Color("difference:Q", scale=scale, legend=None))
    labels = base.mark_text(color="black").encode(text="label:N")
    return alt.layer(cells, labels, title=f"Change in {numeric.name} by slice, worst first").properties(
        width=alt.Step(96), height=alt.Step(22)
    )


def tradeoff(analysis: Analysis, against: str, score: str | None = None) -> Any:
    """Quality against the mean `cost` or `latency`. The line joins the variants that no other beats on both."""
    numeric, spent = analysis.score(score), analysis.per_trial(against)
    table = _means(analysis, numeric)
    table[against] = [Units.of(spent[:, variant].ravel()).mean for variant in range(len(table))]
    table = table.dropna(subset=[against, "mean"]).assign(quality=table["mean"] * numeric.sign)
    if table.empty:
        raise UsageError(f"No variant has both a score and a known {against}.")
    table = table.sort_values([against, "quality"], ascending=[True, False])
    table["frontier"] = table["quality"] > table["quality"].cummax().shift(fill_value=-np.inf)
    x = alt.X(f"{against}:Q").title(f"{'dollars' if against == 'cost' else 'seconds'} per trial")
    x = x.axis(tickCount=5, format=".3~r")
    base = alt.Chart(table.drop(columns="quality")).encode(x.scale(padding=40, zero=False, nice=False))
    y = _axis(alt.Y, "mean", numeric).scale(zero=False)
    layers = [
        base.mark_rule(color="#b6bdc8").encode(_axis(alt.Y, "low", numeric), y2="high:Q"),
        base.mark_line(color=_BLUE, strokeDash=[4, 3], interpolate="step-after")
        .encode(y)
        .transform_filter("datum.frontier"),
        base.mark_point(size=80, opacity=1, color=_BLUE).encode(
            y,
            fill=alt.condition("datum.frontier", alt.value(_BLUE), alt.value("white")),
            tooltip=["variant:N", *_numbers("mean", against)],
        ),
        base.mark_text(align="left", dx=8, dy=-8, limit=140).encode(y, text="variant:N"),
    ]
    return alt.layer(*layers, title=f"{numeric.name} against {against}, with the frontier", width=_WIDTH, height=240)


def confusion(analysis: Analysis, score: str | None = None) -> Any:
    """Expected against predicted labels for each variant, shaded by the share of each expected label."""
    matrix = confusion_matrix(analysis, score)
    if matrix.shape[1] > _MOST_CLASSES:
        raise UsageError(f"There are too many labels to draw; the limit is {_MOST_CLASSES}. Use .confusion().")

    def panel(variant: str) -> Any:
        counts = matrix.xs(variant)
        table = counts.stack().rename("trials").reset_index()  # type: ignore[call-overload]
        table["share"] = table["trials"] / table.groupby("expected")["trials"].transform("sum")
        base = alt.Chart(table).encode(
            alt.X("predicted:N").sort(list(counts.columns)).axis(labelAngle=0, labelLimit=60), alt.Y("expected:N")
        )
        scale = alt.Scale(domain=[0, 1], range=["#f7f7f7", "#6ea4e8"], interpolate="rgb")
        cells = base.mark_rect(stroke="white").encode(alt.Color("share:Q", scale=scale, legend=None))
        layers = alt.layer(cells, base.mark_text(color="black").encode(text="trials:Q"), title=variant)
        return layers.properties(width=alt.Step(64), height=alt.Step(36))

    return alt.concat(*map(panel, analysis.results.variant_names), columns=3)


def history(table: pd.DataFrame, score: NumericScore) -> Any:
    """A score over the saved runs in `table`, which is `history(scores=True)`."""
    table = _finite(table[table["score"] == score.name].head(_MOST_POINTS))
    base = alt.Chart(table).encode(
        alt.X("created:T").title(None).axis(format="%b %d %H:%M", tickCount=4), alt.Color("variant:N").title(None)
    )
    spans = base.mark_rule(opacity=0.4).encode(_axis(alt.Y, "low", score).scale(zero=False), y2="high:Q")
    lines = base.mark_line(point=True).encode(y="mean:Q", tooltip=["name:N", "id:N", "variant:N", *_numbers("mean")])
    return alt.layer(spans, lines, title=f"{score.name} over time", width=_WIDTH + 120, height=220)


def reliability(table: pd.DataFrame, extremes: tuple[float, float]) -> Any:
    """How often people said yes, against a judge's score. A calibrated judge follows the diagonal."""
    x = alt.X("judge:Q").title("the judge's score").scale(domain=list(extremes), padding=12, nice=False)
    y = alt.Y("people:Q").title("people said yes").scale(domain=[0, 1]).axis(format="%")
    diagonal = alt.Chart(pd.DataFrame({"judge": extremes, "people": [0, 1]})).mark_line(strokeDash=[3, 3], color="gray")
    base = alt.Chart(table).encode(x)
    spans = base.mark_rule(color=_BLUE).encode(alt.Y("low:Q").title("people said yes"), y2="high:Q")
    points = base.mark_circle(color=_BLUE, opacity=1).encode(
        y, size="trials:Q", tooltip=[*_numbers("judge", "people"), "trials:Q"]
    )
    return alt.layer(
        diagonal.encode(x, y), spans, points, title="Reliability, with 95% intervals", width=280, height=280
    )


def _means(analysis: Analysis, score: NumericScore) -> pd.DataFrame:
    variants = range(len(analysis.results.variants))
    return _finite(pd.DataFrame([asdict(mean_of(analysis, score, variant)) for variant in variants]))


def _finite(table: pd.DataFrame) -> pd.DataFrame:
    """An interval with no end, as a high percentile of few cases has, runs past all the other numbers."""
    numbers = table[["low", "high", "difference" if "difference" in table else "mean"]].to_numpy(float)
    seen = numbers[np.isfinite(numbers)]
    lowest, highest = (seen.min(), seen.max()) if len(seen) else (0, 0)
    low, high = numbers[:, :2].clip(2 * lowest - highest, 2 * highest - lowest).T
    return table.assign(low=low, high=high)


def _variants(analysis: Analysis) -> Any:
    return alt.Y("variant:N").sort(analysis.results.variant_names).title(None)


def _axis(channel: Callable[[str], Any], field: str, score: NumericScore, sign: str = "") -> Any:
    labels = {"format": sign + (".0%" if score.is_rate else "~r")}
    if sign and score.is_rate:
        labels["labelExpr"] = "replace(datum.label, '%', ' pts')"
    return channel(f"{field}:Q").title(score.name).axis(**labels, tickCount=6)


def _numbers(*fields: str) -> list[Any]:
    return [alt.Tooltip(f"{field}:Q", format=".3~r") for field in fields]


def _panels(panels: Sequence[Any], title: str) -> Any:
    return (panels[0] if len(panels) == 1 else alt.vconcat(*panels)).properties(title=title)


def _required(baselines: Baselines) -> Baselines:
    if not baselines:
        raise UsageError("This chart compares variants, and there is only one. Use eb.compare for two experiments.")
    return baselines
