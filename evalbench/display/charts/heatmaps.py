"""Charts that are tables of shaded cells."""

from collections.abc import Iterator
from typing import Any

import altair as alt
import pandas as pd

from evalbench._util.formats import one_line, signed
from evalbench._util.names import count, require_column
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.classification import confusion_matrix, mistakes
from evalbench.analysis.differences import Baselines, scan, slices_table
from evalbench.analysis.groups import SMALLEST_GROUP, find_groups
from evalbench.display.charts.intervals import require_baselines
from evalbench.display.charts.names import short_names
from evalbench.display.charts.style import BLUE, RED, Variants, numbers, part_of, require_data, room_beside, titled
from evalbench.errors import UsageError

_MOST_SLICES = 40
_MOST_COLUMNS = 3
_MOST_MISTAKES = 12
_SMALLEST_CELL = 22


def slices(analysis: Analysis, baselines: Baselines, score: str | None = None, by: str | None = None) -> Any:
    """A heatmap of each variant's change in each group of cases. ▲ and ▼ mark the clear ones."""
    numeric = analysis.score(score)
    cases = analysis.results.cases
    groups = find_groups(cases, [require_column(by, cases.columns, "by=")]) if by else analysis.groups
    if not groups:
        raise UsageError("The data has no category-like column to slice by. Name one with by=.")
    found = scan(analysis, numeric, require_baselines(baselines), groups)
    known = {analysis.results.variant_names[one.change.variant] for one in found}
    variants = Variants(analysis, numeric)
    compared = [name for name in variants.names if name in known]
    shown = [*map(analysis.variant, compared[:_MOST_COLUMNS])]
    table = slices_table(analysis, [one for one in found if one.change.variant in shown])
    table = require_data(table, "difference", "no slice has a score for both a variant and its baseline")
    table = variants.labelled(table)
    table["slice"] = table["column"] + ": " + table["value"]
    every = table["slice"].unique().tolist()
    short = short_names(every[:_MOST_SLICES], 24)
    table = table[table["slice"].isin(short)].assign(row=lambda rows: rows["slice"].map(short))
    marks = table["verdict"].map({"better": "▲ ", "worse": "▼ ", "unclear": ""})
    table["text"] = marks + [signed(change, is_rate=numeric.is_rate) for change in table["difference"]]
    table["size"] = table["difference"].abs() / (table["difference"].abs().max() or 1)
    longest = max(len(line) for label in table["label"] for line in label.split(", "))
    step = min(max(100, 7 * longest), room_beside([*short.values()]) // table["label"].nunique())
    lines = max(label.count(", ") for label in table["label"]) + 1  # A grid's names get a line for each axis.
    header: dict[str, Any] = {"orient": "top", "labelAngle": 0, "labelLimit": step - 4, "labelPadding": 13 * lines - 11}
    base = alt.Chart(table).encode(
        alt.X("label:N").sort(variants.order).title(None).axis(**header, labelExpr="split(datum.label, ', ')"),
        alt.Y("row:N").sort([*short.values()]).title(None),
        tooltip=["variant:N", "slice:N", *numbers("baseline_mean", "mean", "p_adjusted"), "cases:Q"],
    )
    color = alt.condition(alt.datum.difference * numeric.sign < 0, alt.value(RED), alt.value(BLUE))
    title = titled(
        f"Change in {numeric.name} by slice, worst first",
        part_of([*short], every, "worst", "slices"),
        part_of(compared[:_MOST_COLUMNS], compared, "best", "variants"),
        *([] if by else _small_slices(analysis, numeric, baselines)),
    )
    layers = base.mark_rect().encode(_shade("size"), color=color), base.mark_text().encode(text="text:N")
    return alt.layer(*layers, title=title).properties(width=alt.Step(step), height=alt.Step(22))


def _small_slices(analysis: Analysis, score: NumericScore, baselines: Baselines) -> Iterator[str]:
    """Lines that count those which are too small to test, and name the worst."""
    groups = find_groups(analysis.results.cases, list(dict.fromkeys(group.column for group in analysis.groups)))
    small = [group for group in groups if len(group.cases) < SMALLEST_GROUP]
    for group, change in scan(analysis, score, baselines, small)[:1]:
        yield f"Left out: {count(len(small), 'slice')} with under {SMALLEST_GROUP} cases. The worst:"
        size = f"{signed(change.difference, is_rate=score.is_rate)} on {count(change.cases, 'case')}"
        yield f"{one_line(f'{group.column}: {group.value}', 40)} ({size})"


def confusion(analysis: Analysis, score: str | None = None, field: str | None = None) -> Any:
    """Expected against predicted labels, shaded by each row's shares. Of many labels, the commonest mistakes."""
    matrix = confusion_matrix(analysis, score, field)
    variants = Variants(analysis, analysis.primary)
    table = matrix.stack().rename("trials").reset_index().query("trials > 0")  # type: ignore[call-overload]
    table = require_data(table, "trials", "no finished trial has an expected label")
    short = short_names([*dict.fromkeys(matrix.columns)], 20)
    labels = [*short.values()]
    table["share"] = table["trials"] / table.groupby(["variant", "expected"])["trials"].transform("sum")
    table["row"], table["column"] = table["expected"].map(short), table["predicted"].map(short)
    step = min(64, (room_beside(labels) - 25) // len(labels))
    shown = [name for name in variants.names if name in set(table["variant"])]
    if step < _SMALLEST_CELL:
        wrong = mistakes(matrix)
        return alt.vconcat(*(_mistakes(wrong[wrong["variant"] == name], variants.short[name]) for name in shown))
    expected = [short[label] for label in matrix.index.unique("expected")]

    def panel(variant: str) -> Any:
        base = alt.Chart(table[table["variant"] == variant]).encode(
            alt.X("column:N").title("predicted").scale(domain=labels).axis(labelAngle=_angle(labels, step)),
            alt.Y("row:N").title("expected").scale(domain=expected),
            tooltip=["expected:N", "predicted:N", "trials:Q"],
        )
        layers = base.mark_rect(color=BLUE).encode(_shade("share")), base.mark_text().encode(text="trials:Q")
        size = {"width": alt.Step(step), "height": alt.Step(min(step, 32))}
        return alt.layer(*layers, title=variants.short[variant]).properties(**size)

    return alt.vconcat(*map(panel, shown))


def _mistakes(wrong: pd.DataFrame, variant: str) -> Any:
    top = wrong.head(_MOST_MISTAKES)
    short = short_names([*dict.fromkeys([*top["expected"], *top["predicted"]])], 24)
    pairs = [f"{short[one]} → {short[other]}" for one, other in zip(top["expected"], top["predicted"], strict=True)]
    base = alt.Chart(top.assign(pair=pairs)).encode(
        alt.X("trials:Q").axis(None),
        alt.Y("pair:N").sort(pairs).title(None).axis(labelLimit=0),
        tooltip=["expected:N", "predicted:N", "trials:Q"],
    )
    share = f"Expected → predicted, for {top['trials'].sum():,} of {count(wrong['trials'].sum(), 'mistake')}"
    title = titled(f"{variant}: the commonest mistakes", share) if pairs else f"{variant} makes no mistake"
    counts = base.mark_text(align="left", dx=4).encode(text="trials:Q")
    return alt.layer(base.mark_bar(color=BLUE), counts, title=title, width=room_beside(pairs) - 20)


def _shade(field: str) -> Any:
    """By opacity, so that a faint cell has the page's colour and its text stays readable."""
    return alt.Opacity(f"{field}:Q").scale(domain=[0, 1], range=[0.2, 0.75]).legend(None)


def _angle(labels: Any, step: int) -> int:
    return 0 if max(map(len, labels)) * 6 < step else -45
