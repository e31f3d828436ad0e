"""Each variant's mean on each score, with its interval and counts, and its pass@k."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.arrays import Codes, Flags
from evalbench._util.frames import frame
from evalbench._util.names import require_column
from evalbench._util.values import as_text
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import difference
from evalbench.core.results import ScorerInfo
from evalbench.errors import UsageError
from evalbench.metrics.custom import with_estimates
from evalbench.stats.anytime import confidence_interval
from evalbench.stats.intervals import ALPHA, UNKNOWN, bootstrap_interval, mean_interval
from evalbench.stats.units import Units, average_repeats


@dataclass(frozen=True)
class Mean:
    """`scored` of the `cases` have a value. `errors` counts trials: failed, unavailable or not gradable.

    Where errors left trials without a value, `mean` counts them as the worst and `mean_at_best` as the best.
    """

    variant: str
    score: str
    mean: float
    low: float
    high: float
    cases: int
    scored: int
    errors: int
    stderr: float
    mean_at_best: float


def means(analysis: Analysis) -> list[Mean]:
    return [
        mean_of(analysis, score, variant)
        for variant in range(len(analysis.results.variants))
        for score in analysis.numeric_scores.values()
    ]


def _group_means(analysis: Analysis, members: Codes) -> Iterator[Mean]:
    figures = [analysis.on_group(score, members) for score in analysis.numeric_scores.values()]
    for variant in range(len(analysis.results.variants)):
        for score, cases in figures:
            mean = mean_of(analysis, score, variant, cases)
            yield replace(mean, **_counts(analysis, score, variant, members))


def _counts(analysis: Analysis, score: NumericScore, variant: int, cases: Codes | slice) -> dict[str, Any]:
    known = score.counted.known[cases, variant].sum(axis=1) > 0
    errors = analysis.errors(score)[cases, variant]
    return {"cases": len(known), "scored": int(known.sum()), "errors": int(errors.sum())}


def mean_of(analysis: Analysis, score: NumericScore, variant: int, cases: Codes | slice = slice(None)) -> Mean:
    counts = _counts(analysis, score, variant, cases)
    gaps = analysis.error_gaps(score)
    estimate = _mean if score.metric is None else _figure
    if score.higher_is_better is not None and counts["scored"] and gaps[cases, variant].any():
        worst = estimate(analysis, score, variant, cases, gaps, -score.sign)
        best = estimate(analysis, score, variant, cases, gaps, score.sign)
    else:
        worst = best = estimate(analysis, score, variant, cases, None, 0)
    return Mean(
        analysis.results.variant_names[variant],
        score.name,
        worst.mean,
        low=float(np.minimum(worst.low, best.low)),
        high=float(np.maximum(worst.high, best.high)),
        **counts,
        stderr=worst.stderr,
        mean_at_best=best.mean,
    )


def if_comparable(analysis: Analysis, mean: Mean) -> Mean:
    """The worst value that one run saw may be better than what another run got on the cases that failed here."""
    unknown = analysis.unknown_failures(analysis.score(mean.score))[:, analysis.variant(mean.variant)]
    if not unknown.any():
        return mean
    return replace(mean, mean=np.nan, mean_at_best=np.nan, low=np.nan, high=np.nan, stderr=np.nan)


class _MeanEstimate(NamedTuple):
    mean: float
    low: float
    high: float
    stderr: float


def _mean(
    analysis: Analysis, score: NumericScore, variant: int, cases: Codes | slice, gaps: Flags | None, fill: int
) -> _MeanEstimate:
    """The `gaps` take the lowest value for a `fill` of −1, and the highest for 1."""
    values, weights = analysis.case_means(score, variant, cases, gaps, fill)
    units = Units.of(values, None if analysis.clusters is None else analysis.clusters[cases], weights)
    if score.sample is not None:
        interval = score.sample.widened(mean_interval(units, score.bounds), variant, score.extremes)
    elif analysis.stopping and len(units):
        interval = confidence_interval(analysis.in_launch_order(values, cases), score.extremes, ALPHA)
    else:
        interval = mean_interval(units, score.bounds)
    return _MeanEstimate(units.mean, *interval, units.stderr)


def _figure(
    analysis: Analysis, score: NumericScore, variant: int, cases: Codes | slice, gaps: Flags | None, fill: int
) -> _MeanEstimate:
    assert score.metric is not None
    (value, lows, highs), units = analysis.estimate(score.metric, variant, cases, gaps, fill)
    low, high = bootstrap_interval(lows, highs) if units > 1 else UNKNOWN
    low, high = np.clip([np.minimum(low, value), np.maximum(high, value)], *(score.bounds or (-np.inf, np.inf)))
    draws = np.concatenate([lows, highs])
    stderr = np.nan if np.isnan(low) else float(draws[np.isfinite(draws)].std())
    return _MeanEstimate(value, float(low), float(high), stderr)


def cautious_mean(
    analysis: Analysis, score: NumericScore, variant: int, gaps: Flags, sign: int, cases: Codes | slice = slice(None)
) -> float:
    """The mean if every one of the `gaps` were as low as can be or, for a `sign` of −1, as high."""
    if score.metric is not None:
        return analysis.estimate(score.metric, variant, cases, gaps & ~score.known, -sign)[0].value
    values, weights = analysis.case_means(score, variant, cases, gaps, -sign)
    return Units.of(values, weights=weights).mean


def merits(analysis: Analysis, score: NumericScore) -> dict[int, float]:
    """What variants are ranked by, where higher is better.

    On a case that only others have, a variant is taken to do as badly as the worst of them. In a metric, or after an
    error, it is taken to do as badly as can be.
    """
    has_case = score.known.sum(axis=2) > 0
    was_dropped = analysis.has_status("not_run").all(axis=2) & bool(analysis.stopping)
    anyone_has = has_case.any(axis=1, keepdims=True)
    lacks = anyone_has & ~has_case & ~was_dropped & ~analysis.out_of_date(score)
    errors = analysis.error_gaps(score) & anyone_has[:, :, None]
    worst = np.fmin.reduce(score.per_case * score.sign, axis=1)

    def merit(variant: int) -> float:
        if score.sample is not None:
            return cautious_mean(analysis, score, variant, errors, score.sign) * score.sign
        if score.metric is not None:
            return cautious_mean(analysis, score, variant, errors | lacks[:, :, None], score.sign) * score.sign
        numbers = np.where(errors[:, variant], score.extremes[score.sign < 0], score.numbers[:, variant])
        own = average_repeats(numbers) * score.sign
        return Units.of(np.where(lacks[:, variant] & np.isnan(own), worst, own)).mean

    found = {variant: merit(variant) for variant in np.flatnonzero(has_case.any(axis=0)).tolist()}
    return {variant: round(value, 12) for variant, value in found.items() if not np.isnan(value)}


def summary(analysis: Analysis, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    names = [field.name for field in fields(Mean)]
    if by is None:
        return pd.DataFrame([asdict(mean) for mean in means(analysis)], columns=names)
    cases = analysis.results.cases
    columns = [require_column(name, cases.columns, "by=") for name in ([by] if isinstance(by, str) else by)]
    groups: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position, row in enumerate(cases.rows):
        groups[tuple(as_text(row[column]) for column in columns)].append(position)
    table: dict[str, list[Any]] = {f"data.{name}" if name in names else name: [] for name in columns}
    table |= {name: [] for name in names}
    for members in groups.values():
        for mean in _group_means(analysis, np.array(members)):
            group = [cases.rows[members[0]][column] for column in columns]
            for values, value in zip(table.values(), [*group, *asdict(mean).values()], strict=True):
                values.append(value)
    analysis.require_computed(analysis.directed)
    return frame(table)


def with_saved_estimates(analysis: Analysis) -> list[ScorerInfo]:
    """The users' own metrics, each now holding what a reader without its function needs for the verdicts."""
    scorers = [scorer for scorer in analysis.results.scorers if scorer.is_custom_metric]
    for name, column in analysis.scores.items() if scorers else ():
        if column.metric and column.scorer.is_custom_metric:
            score = analysis.score(name)
            ranked = merits(analysis, score)
            for variant in range(len(analysis.results.variants)):
                mean_of(analysis, score, variant)
                for baseline in {0, max(ranked, key=ranked.__getitem__, default=0)}:
                    difference(analysis, score, variant, baseline)
            column.scorer.metric = with_estimates(column.scorer.metric, column.metric.estimator.estimates)
    return scorers


def pass_rates(analysis: Analysis, score: NumericScore) -> pd.DataFrame:
    """The unbiased estimators of Chen et al. (2021) and Yao et al. (2024), over cases with at least k tries."""
    if not score.is_pass_fail:
        raise UsageError(f"pass@k needs a pass/fail score, and {score.name!r} has values in between.")
    best = score.extremes[score.sign > 0]
    worst = score.extremes[score.sign < 0]
    rows = []
    for variant, name in enumerate(analysis.results.variant_names):
        gaps = analysis.error_gaps(score)[:, variant]
        numbers = np.where(gaps, worst, score.counted.numbers[:, variant])
        tries = (~np.isnan(numbers)).sum(axis=1)
        passes = (numbers == best).sum(axis=1)
        if analysis.results.repeats == 1 and analysis.clusters is not None:
            tries, passes = (np.bincount(analysis.clusters, counts).astype(int) for counts in (tries, passes))
        records = Counter(zip(tries.tolist(), passes.tolist(), strict=True))
        for k in range(1, int(tries.max()) + 1):
            enough = {record: cases for record, cases in records.items() if record[0] >= k}
            total = sum(enough.values())
            none = sum(cases * comb(n - passed, k) / comb(n, k) for (n, passed), cases in enough.items())
            every = sum(cases * comb(passed, k) / comb(n, k) for (n, passed), cases in enough.items())
            rows.append((name, score.name, k, 1 - none / total, every / total, total, int(gaps.sum())))
    return pd.DataFrame(rows, columns=["variant", "score", "k", "pass@k", "pass^k", "cases", "errors"])
