"""Charts of how a score's values are spread."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from evalbench._util.arrays import Flags, Floats
from evalbench._util.formats import number_range
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.classification import OTHER
from evalbench.display.charts.names import short_names
from evalbench.display.charts.style import BLUE, GRAY, GREEN, RED, Variants, numbers, require_data, titled
from evalbench.errors import UsageError
from evalbench.stats.units import Units

_BINS = 20
_MOST_TALL_ROWS = 6
_COLOURS = 10
"""In the scheme for labels. The last is grey."""


def distribution(analysis: Analysis, score: str | None = None) -> Any:
    """For each variant, the shares of pass and fail or of labels, or a histogram of a number."""
    if score in ("latency", "cost", "tokens") and score not in analysis.scores:
        return _histograms(analysis, Variants(analysis, analysis.primary), score, analysis.per_trial(score))
    name = score or next(iter(analysis.scores if analysis.primary is None else ()), None)
    if name in analysis.scores and (labels := analysis.label_shares(name)):
        flags = {label: share.numbers == 1 for label, share in labels.items()}
        if len(flags) > _COLOURS:
            commonest = sorted(flags, key=lambda label: (label == OTHER, -flags[label].sum()))
            rest = np.logical_or.reduce([flags[label] for label in commonest[_COLOURS - 1 :]])
            flags = {label: flags[label] for label in commonest[: _COLOURS - 1]} | {OTHER: rest}
        return _shares(analysis, Variants(analysis, analysis.primary), name, flags, alt.Scale(scheme="tableau10"))
    numeric = analysis.score(name)
    variants = Variants(analysis, numeric)
    title = (numeric.name in analysis.scores and analysis.scores[numeric.name].title) or numeric.name
    if not numeric.is_pass_fail or np.isnan(numeric.numbers).all():
        return _histograms(analysis, variants, title, numeric.numbers)
    worst, best = numeric.extremes[:: numeric.sign]
    flags = {"pass": numeric.numbers == best, "fail": numeric.numbers == worst}
    if (gaps := analysis.error_gaps(numeric)).any():
        flags["no score"] = gaps
    return _shares(analysis, variants, title, flags, alt.Scale(domain=[*flags], range=[GREEN, RED, GRAY]))


def _shares(analysis: Analysis, variants: Variants, title: str, flags: dict[str, Flags], colors: Any) -> Any:
    short = short_names([*flags], 20)
    rows = [
        {"variant": variant, "value": short[value], "place": place, "trials": int(has_it[:, position].sum()) or None}
        for place, (value, has_it) in enumerate(flags.items())
        for position, variant in enumerate(analysis.results.variant_names)
    ]
    table = variants.labelled(require_data(pd.DataFrame(rows), "trials", f"no trial has a value of {title}"))
    return (
        alt.Chart(table, title=f"Distribution of {title}", width=variants.room)
        .mark_bar()
        .encode(
            variants.axis(),
            alt.X("trials:Q").stack("normalize").title("share of trials").axis(format="%", tickCount=4),
            alt.Color("value:N", scale=colors).sort([*short.values()]).title(None).legend(columns=2),
            order="place:Q",
            tooltip=["variant:N", "value:N", "trials:Q"],
        )
    )


def _histograms(analysis: Analysis, variants: Variants, title: str, values: Floats) -> Any:
    samples = [Units.of(values[:, position].ravel()).values for position in range(values.shape[1])]
    if not any(map(len, samples)):
        raise UsageError(f"There is nothing to draw: no trial has a value of {title}.")
    seen = np.concatenate([_without_outliers(sample) for sample in samples if len(sample)])
    edges = np.linspace(seen.min(), seen.max() if seen.max() > seen.min() else seen.min() + 1, _BINS + 1)
    outside = np.concatenate([sample[(sample < edges[0]) | (sample > edges[-1])] for sample in samples])
    remark = ""
    if len(outside):
        remark = f"Off the scale: {count(len(outside), 'trial')}, at {number_range(outside.min(), outside.max())}"
    tables = []
    for variant, sample in zip(analysis.results.variant_names, samples, strict=True):
        counts, _ = np.histogram(sample, edges)
        tables.append(pd.DataFrame({"variant": variant, "start": edges[:-1], "end": edges[1:], "trials": counts}))
    is_tall = len(tables) <= _MOST_TALL_ROWS
    size: dict[str, Any] = {"width": variants.room - 45, "height": 60 if is_tall else 20}
    row = alt.Row("label:N", spacing=12 if is_tall else 4).sort(variants.order).title(None)
    return (
        alt.Chart(variants.labelled(pd.concat(tables)), title=titled(f"Distribution of {title}", remark), **size)
        .mark_bar(color=BLUE)
        .encode(
            alt.X("start:Q").title(title).scale(zero=False, nice=False).axis(tickCount=4, format=",f", grid=False),
            alt.Y("trials:Q").axis(alt.Axis(tickCount=2, tickMinStep=1, format=",d") if is_tall else None),
            row.header(labelAngle=0, labelAlign="left"),
            x2="end:Q",
            y2=alt.datum(0),
            tooltip=["variant:N", *numbers("start", "end"), "trials:Q"],
        )
    )


def _without_outliers(sample: Floats) -> Floats:
    """Those would squeeze the middle nine tenths into a few bins."""
    low = np.quantile(sample, 0.05, method="higher")
    high = np.quantile(sample, 0.95, method="lower")
    reach = 2 * (high - low)
    return sample[(sample >= low - reach) & (sample <= high + reach)] if reach > 0 else sample
