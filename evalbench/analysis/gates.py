"""Limits that an experiment must meet, each checked into a line that reads well."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import NamedTuple

import numpy as np

from evalbench._util.formats import dollars, duration, number, signed
from evalbench._util.names import count
from evalbench.analysis.comparison import Baselines, compare
from evalbench.analysis.paired import TIE
from evalbench.analysis.scores import Measure, Measured
from evalbench.analysis.slices import damaged, scan
from evalbench.analysis.units import Units, average_repeats
from evalbench.errors import UsageError


class Check(NamedTuple):
    passed: bool
    text: str


@dataclass
class Limits:
    min_scores: Mapping[str, float] = field(default_factory=dict)
    max_scores: Mapping[str, float] = field(default_factory=dict)
    max_cost: float | None = None
    max_latency: float | None = None

    def __post_init__(self) -> None:
        for name, limit in (*self.min_scores.items(), *self.max_scores.items()):
            if not isinstance(limit, Real):
                raise UsageError(f"The limit for {name!r} must be a number, not {limit!r}.")


def check_limits(measured: Measured, variant: int, limits: Limits) -> Iterator[Check]:
    name = measured.results.variant_names[variant]
    for bounds, sign in ((limits.min_scores, 1), (limits.max_scores, -1)):
        for score, limit in bounds.items():
            measure = measured.measure(score)
            mean = _cautious_mean(measured, measure, variant, sign)
            shown, bound = (number(value, is_rate=measure.is_rate) for value in (mean, limit))
            passed = (mean - limit) * sign >= -TIE
            yield Check(passed, f"{name}: {score} is {shown}; the {'minimum' if sign > 0 else 'maximum'} is {bound}")
    if limits.max_cost is not None:
        trials = measured.results.trials_of(name)
        costs = [trial.cost for trial in trials if trial.status == "ok" or trial.calls]
        cost = math.nan if None in costs or not costs else sum(filter(None, costs))
        text = f"{name}: the cost is {dollars(cost)}; the maximum is {dollars(limits.max_cost)}"
        yield Check(cost <= limits.max_cost + TIE, text)
    if limits.max_latency is not None:
        latencies = Units.of(measured.per_trial("latency")[:, variant].ravel()).values
        slow = float(np.percentile(latencies, 95)) if len(latencies) else math.nan
        shown = "unknown" if math.isnan(slow) else duration(slow)
        text = f"{name}: the 95th percentile of latency is {shown}; the maximum is {duration(limits.max_latency)}"
        yield Check(slow <= limits.max_latency, text)


def check_gaps(measured: Measured, variant: int, measures: Sequence[Measure]) -> Iterator[Check]:
    """Yields a failure for each kind of gap that the gate would have to look past."""
    name, status = measured.results.variant_names[variant], measured.status[:, variant]
    for kind, what in (("not_run", "did not run"), ("unavailable", "met a provider's outage")):
        if trials := sum(trial.status == kind for trial in measured.results.trials_of(name)):
            yield Check(False, f"{name}: {count(trials, 'trial')} {what}")
    for measure in measures:
        if trials := int((measured.error_gaps(measure)[:, variant] & (status != "unavailable")).sum()):
            yield Check(False, f"{name}: errors left {count(trials, 'trial')} without a value for {measure.name}")


def check_regressions(measured: Measured, baselines: Baselines, max_drop: float | None) -> Iterator[Check]:
    names, primary = measured.results.variant_names, measured.measure(None)
    for one in compare(measured, baselines):
        measure, who = one.measure, f"{names[one.variant]}: {one.measure.name}"
        change, low, high = (signed(value, is_rate=measure.is_rate) for value in (one.difference, *one.test.interval))
        evidence = f"{change} against {names[one.baseline]} (95% interval {low} to {high}, {one.regressed} regressed)"
        looks_worse = one.is_undone_by_gaps and one.difference * measure.sign < 0
        if one.verdict == "worse" or looks_worse:
            yield Check(False, f"{who} got worse: {evidence}")
        elif one.cases == 0:
            yield Check(measure is not primary, f"{who} has no case to compare")
        elif max_drop is not None and measure is primary:
            possible_drop = max(-bound * measure.sign for bound in one.test.interval)
            verb = "dropped by at most" if possible_drop <= max_drop else "may have dropped by more than"
            yield Check(
                possible_drop <= max_drop, f"{who} {verb} {number(max_drop, is_rate=measure.is_rate)}: {evidence}"
            )
        else:
            yield Check(True, f"{who} shows no clear regression: {evidence}")
    for group, one in damaged(scan(measured, primary, baselines, measured.groups)):
        change = signed(one.difference, is_rate=primary.is_rate)
        where = f"{group.column} = {group.value} ({count(one.cases, 'case')})"
        yield Check(False, f"{names[one.variant]}: {primary.name} got worse on {where}: {change}")


def _cautious_mean(measured: Measured, measure: Measure, variant: int, sign: int) -> float:
    """The mean if every trial with an error, or that did not run, had gone against the limit."""
    gaps = (measured.errors(measure) | (measured.status == "not_run"))[:, variant]
    numbers = np.where(gaps, measure.extremes[sign < 0], measure.numbers[:, variant])
    return Units.of(average_repeats(numbers)).mean
