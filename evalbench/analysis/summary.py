"""Each variant's mean on each score, with its interval and counts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.names import require_column
from evalbench._util.values import as_text
from evalbench.analysis.anytime import confidence_interval
from evalbench.analysis.intervals import ALPHA, mean_interval
from evalbench.analysis.scores import Measure, Measured
from evalbench.analysis.units import Codes, Units


@dataclass(frozen=True)
class Mean:
    """`scored` of the `cases` have a value. `errors` counts trials: failed, unavailable or not gradable."""

    variant: str
    score: str
    mean: float
    low: float
    high: float
    cases: int
    scored: int
    errors: int
    stderr: float


def means(measured: Measured, cases: Codes | slice = slice(None)) -> list[Mean]:
    return [
        mean_of(measured, measure, variant, cases)
        for variant in range(len(measured.results.variants))
        for measure in measured.measures.values()
    ]


def mean_of(measured: Measured, measure: Measure, variant: int, cases: Codes | slice = slice(None)) -> Mean:
    values = measure.per_case[cases, variant]
    units = Units.of(values, None if measured.clusters is None else measured.clusters[cases])
    if measured.results.stops_early and len(units):
        interval = confidence_interval(measured.in_launch_order(values, cases), measure.extremes, ALPHA)
    else:
        interval = mean_interval(units, measure.bounds)
    return Mean(
        measured.results.variant_names[variant],
        measure.name,
        units.mean,
        *interval,
        cases=len(values),
        scored=int((~np.isnan(values)).sum()),
        errors=int(measured.errors(measure)[cases, variant].sum()),
        stderr=units.stderr,
    )


def summary(measured: Measured, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    names = [field.name for field in fields(Mean)]
    if by is None:
        return pd.DataFrame([asdict(mean) for mean in means(measured)], columns=names)
    cases = measured.results.cases
    columns = [require_column(name, cases.columns, "by=") for name in ([by] if isinstance(by, str) else by)]
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position, row in enumerate(cases.rows):
        groups[tuple(as_text(row[column]) for column in columns)].append(position)
    table: dict[str, list[Any]] = {f"data.{name}" if name in names else name: [] for name in columns}
    table |= {name: [] for name in names}
    for members in groups.values():
        for mean in means(measured, np.array(members)):
            group = [cases.rows[members[0]][column] for column in columns]
            for values, value in zip(table.values(), [*group, *asdict(mean).values()], strict=True):
                values.append(value)
    return frame(table)
