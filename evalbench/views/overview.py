"""The top of an experiment's display, worded once for both HTML and plain text."""

import math
from dataclasses import dataclass

from evalbench.analysis.measures import Measure, Measured
from evalbench.analysis.summary import Mean, mean_of
from evalbench.analysis.usage import Usage, usages
from evalbench.core.names import count
from evalbench.views import notes
from evalbench.views.formats import MISSING, aligned, dollars, duration, number, one_line


@dataclass
class Cell:
    value: str
    interval: str
    counts: str


@dataclass
class Row:
    variant: str
    cells: list[Cell]
    usage: dict[str, str]


@dataclass
class Overview:
    title: str
    size: str
    scores: list[str]
    rows: list[Row]
    warnings: list[str]
    spending: str | None


def overview(measured: Measured) -> Overview:
    results, used = measured.results, usages(measured.results)
    cases, variants, repeats = results.shape
    size = [
        count(cases, "case"),
        count(variants, "variant"),
        *([count(repeats, "repeat")] if repeats > 1 else []),
    ]
    rows = [
        Row(
            name,
            [_cell(mean_of(measured, measure, variant), measure) for measure in measured.measures.values()],
            _usage(used[variant], any(usage.calls for usage in used[:variants])),
        )
        for variant, name in enumerate(results.variant_names)
    ]
    return Overview(
        results.name,
        " × ".join(size),
        list(measured.measures),
        rows,
        list(notes.warnings(measured)),
        notes.spending(results, used),
    )


def as_plain_text(view: Overview) -> str:
    table = [["variant", *view.scores, *view.rows[0].usage]]
    for row in view.rows:
        cells = (f"{cell.value} [{cell.interval}] {cell.counts}" for cell in row.cells)
        table.append([row.variant, *cells, *row.usage.values()])
    lines = aligned([[one_line(cell) for cell in row] for row in table])
    remarks = [one_line(remark, 500) for remark in (*view.warnings, view.spending) if remark]
    return "\n".join([f"{one_line(view.title)}: {view.size}", lines, *remarks])


def _cell(mean: Mean, measure: Measure) -> Cell:
    value, low, high = (number(part, is_rate=measure.is_rate) for part in (mean.mean, mean.low, mean.high))
    counts = f"n={mean.cases:,}" if mean.scored == mean.cases else f"n={mean.scored:,} of {mean.cases:,}"
    errors = f", {count(mean.errors, 'error')}" if mean.errors else ""
    return Cell(value, MISSING if math.isnan(mean.low) else f"{low}, {high}", counts + errors)


def _usage(usage: Usage, with_calls: bool) -> dict[str, str]:
    tokens = usage.input_tokens + usage.output_tokens
    calls = {"tokens": MISSING if math.isnan(tokens) else f"{tokens:,.0f}", "cost": dollars(usage.cost)}
    return {"latency": duration(usage.latency)} | (calls if with_calls else {})
