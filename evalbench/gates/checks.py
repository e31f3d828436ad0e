"""Limits that an experiment must meet, each checked into a line that reads well."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from evalbench._util.formats import dollars, duration, number, p_value, signed
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.classification import macro_f1_losses
from evalbench.analysis.differences import Baselines, compare, damaged, scan
from evalbench.analysis.summary import cautious_mean
from evalbench.core.results import Results
from evalbench.core.trial import Status
from evalbench.display import people, verdicts
from evalbench.errors import UsageError
from evalbench.stats.paired import TIE
from evalbench.stats.units import Units


class Check(NamedTuple):
    passed: bool
    text: str


@dataclass
class Limits:
    min_scores: Mapping[str, float] = field(default_factory=dict)
    max_scores: Mapping[str, float] = field(default_factory=dict)
    max_cost: float | None = None
    max_latency: float | None = None

    @classmethod
    def of(
        cls, min_scores: Any, minimums: Mapping[str, float], max_scores: Any, cost: float | None, latency: float | None
    ) -> "Limits":
        """From the arguments of `Experiment.gate`."""
        if not all(isinstance(bounds, Mapping | None) for bounds in (min_scores, max_scores)):
            raise UsageError("A limit needs the name of its score, as in gate(exact=0.9).")
        limits = cls({**(min_scores or {}), **minimums}, max_scores or {}, cost, latency)
        for name, limit in (*limits.min_scores.items(), *limits.max_scores.items()):
            if not isinstance(limit, Real):
                raise UsageError(f"The limit for {name!r} must be a number, not {limit!r}.")
        return limits


def check_limits(analysis: Analysis, variant: int, name: str, limits: Limits) -> Iterator[Check]:
    """`name` is what the lines call the variant."""
    for bounds, sign in ((limits.min_scores, 1), (limits.max_scores, -1)):
        for score, limit in bounds.items():
            numeric = analysis.score(score)
            gaps = analysis.errors(numeric) | analysis.has_status("not_run")
            mean = cautious_mean(analysis, numeric, variant, gaps, sign)
            shown, bound = (number(value, is_rate=numeric.is_rate) for value in (mean, limit))
            if numeric.sample is not None and math.isnan(mean):
                shown = "unknown, since a mean takes a random sample of labels, which eb.label(exp) draws"
            passed = (mean - limit) * sign >= -TIE
            yield Check(passed, f"{name}: {score} is {shown}; the {'minimum' if sign > 0 else 'maximum'} is {bound}")
    if limits.max_cost is not None:
        trials = analysis.results.trials_of(analysis.results.variant_names[variant])
        costs = [trial.cost for trial in trials if trial.status == "ok" or trial.usage]
        cost = math.nan if None in costs or not costs else sum(filter(None, costs))
        text = f"{name}: the cost is {dollars(cost)}; the maximum is {dollars(limits.max_cost)}"
        yield Check(cost <= limits.max_cost + TIE, text)
    if limits.max_latency is not None:
        latencies = Units.of(analysis.per_trial("latency")[:, variant].ravel()).values
        slow = float(np.percentile(latencies, 95)) if len(latencies) else math.nan
        shown = "unknown" if math.isnan(slow) else duration(slow)
        text = f"{name}: the 95th percentile of latency is {shown}; the maximum is {duration(limits.max_latency)}"
        yield Check(slow <= limits.max_latency, text)


def check_finished(results: Results, name: str) -> Iterator[Check]:
    if results.is_partial_log:
        yield Check(False, f"{name} did not finish, and its log lacks the samples that did not run")


def check_gaps(analysis: Analysis, variant: int, name: str, scores: Sequence[NumericScore]) -> Iterator[Check]:
    """Yields a failure for each kind of gap that the gate would have to look past."""
    results = analysis.results
    own = results.positions_of(results.variant_names[variant])
    kinds: dict[Status, str] = {"not_run": "did not run", "unavailable": "met a provider's outage"}
    for kind, what in kinds.items():
        if trials := int(results.table.has_status(kind)[own].sum()):
            yield Check(False, f"{name}: {count(trials, 'trial')} {what}")
    for score in scores:
        gaps = analysis.error_gaps(score) | analysis.unknown_failures(score)
        if trials := int((gaps & ~analysis.has_status("unavailable"))[:, variant].sum()):
            yield Check(False, f"{name}: errors left {count(trials, 'trial')} without a value for {score.name}")


def check_regressions(analysis: Analysis, baselines: Baselines, max_drop: float | None) -> Iterator[Check]:
    names = analysis.results.variant_names
    primary = analysis.score(None)
    for one in compare(analysis, baselines):
        score = one.score
        who = f"{names[one.variant]}: {one.score.name}"
        change, low, high = (signed(value, is_rate=score.is_rate) for value in (one.difference, *one.test.interval))
        regressed = "" if score.is_custom_metric or one.is_sampled else f", {one.regressed} regressed"
        evidence = f"{change} against {names[one.baseline]} (95% interval {low} to {high}{regressed})"
        if one.people is not None:
            evidence = verdicts.evidence(analysis, one).removesuffix(".")
        if one.decisive_unread:
            evidence += (
                f"; {count(one.decisive_unread, 'unread answer')} could change that, so give the scorer a model="
            )
        looks_worse = one.is_undone_by_gaps and one.difference * score.sign < 0
        if one.verdict == "worse" or looks_worse:
            yield Check(False, f"{who} got worse: {evidence}")
        elif score.metric is not None and score.metric.estimator.problem and one.cases == 0:
            yield Check(False, f"{who} cannot be compared: {score.metric.estimator.problem}")
        elif one.cases == 0 and score.sample is not None:
            if score is primary:  # Any other is left to `missing_verdicts`.
                yield Check(False, f"{who} cannot be compared. {verdicts.evidence(analysis, one)}")
        elif one.cases == 0:
            yield Check(score is not primary, f"{who} has no case to compare")
        elif max_drop is not None and score is primary:
            is_within = one.possible_drop <= max_drop
            verb = "dropped by at most" if is_within else "may have dropped by more than"
            gaps = f"; errors left {count(one.gaps, 'trial')} without a score" if one.gaps else ""
            yield Check(is_within, f"{who} {verb} {number(max_drop, is_rate=score.is_rate)}: {evidence}{gaps}")
        else:
            yield Check(True, f"{who} shows no clear regression: {evidence}")
    for group, one in damaged(scan(analysis, primary, baselines, analysis.groups)):
        change = signed(one.difference, is_rate=primary.is_rate)
        where = f"{group.column} = {group.value} ({count(one.cases, 'case')})"
        yield Check(False, f"{names[one.variant]}: {primary.name} got worse on {where}: {change}")
    if analysis.groups and primary.metric is not None and primary.metric.estimator.problem:
        yield Check(False, f"{primary.name} could not be checked in every slice: {primary.metric.estimator.problem}")


def missing_verdicts(analysis: Analysis, baselines: Baselines) -> Iterator[str]:
    """A note wherever people's labels give no verdict, as when only the baseline's experiment has any, or have gaps."""
    for name in sorted({draw.labels for draw in analysis.results.pair_draws} - analysis.scores.keys()):
        yield f"{name} was not checked. {people.how_to_draw(name)}"
    for one in compare(analysis, baselines) if analysis.label_samples else ():
        who = f"{analysis.results.variant_names[one.variant]}: {one.score.name}"
        if one.cases == 0 and one.score.sample is not None and one.score is not analysis.primary:
            yield f"{who} was not checked. {verdicts.evidence(analysis, one)}"
        elif one.cases:
            yield from (f"{who}: {caution}" for caution in people.skipped(one))


def check_blind_spots(analysis: Analysis, baselines: Baselines, *, allow_gaps: bool = False) -> Iterator[Check]:
    """Yields a failure for each way in which a variant can be worse though no verdict says so."""
    names = analysis.results.variant_names
    for variant, baseline in baselines.items():
        for picker in sorted(analysis.picked & {variant, baseline}):
            text = f"{names[variant]}: the cases were picked by the results of {names[picker]}. Run all of them"
            yield Check(False, text)
    for loss in macro_f1_losses(analysis, baselines):
        change = f"from {number(loss.before)} to {number(loss.after)} ({p_value(loss.p_value)})"
        yield Check(False, f"{names[loss.variant]}: macro F1 got worse against {names[loss.baseline]}: {change}")
    if allow_gaps or not analysis.left_out:
        return
    for one in compare(analysis, baselines):
        if one.may_hide_a_regression and one.verdict != "worse":
            yield Check(
                False,
                f"{names[one.variant]}: {one.score.name} may have got worse in {count(one.left_out, 'case')} whose "
                "labels or scorer changed. Run or score the baseline again",
            )
