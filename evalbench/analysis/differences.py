"""Variants against their baselines, overall and in slices: differences, corrected p-values and verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.analysis.analysis import Analysis, NumericScore, reused
from evalbench.analysis.groups import Group
from evalbench.analysis.label_means import estimate_from_labels
from evalbench.analysis.people import PeopleDifference, drawn_differences, has_drawn_pairs
from evalbench.stats.bootstrap import Bootstrapped
from evalbench.stats.intervals import ALPHA, Z
from evalbench.stats.paired import TIE, Anytime, Bootstrap, PairedTest, holm, paired_test
from evalbench.stats.units import Units, average_repeats

Verdict = Literal["better", "worse", "unclear"]
Baselines = Mapping[int, int]
"""For each variant that is compared, its baseline. Both are positions."""


@dataclass
class Difference:
    """One variant minus its baseline on one score, over the cases where both have a value."""

    score: NumericScore
    variant: int
    baseline: int
    test: PairedTest
    baseline_mean: float
    improved: int
    regressed: int
    cases: int
    gaps: int
    p_if_gaps_go_against: float
    left_out: int
    """Cases that the two sides scored against different labels, or with different scorers."""
    worst_case: PairedTest
    """The test if every one of those, and every one of the `gaps`, had gone against the variant."""
    worst_reading: PairedTest
    """The same, if the baseline had also been right wherever only its answer could not be read."""
    is_picked: bool
    """Whether the cases were picked by one side's results, so that chance alone makes a difference."""
    is_of_fewer_cases: bool
    """Whether a side has cases that the other lacks, so that this is not the difference of their means."""
    is_sampled: bool
    """Whether it is between the means of random samples of labels. Few of their `cases` have a label on both sides."""
    decisive_unread: int = 0
    """The outputs whose answer could not be read, if reading them could change the verdict."""
    unfinished: int = 0
    """In a look at a job: the trials that later ones have overtaken. A verdict must stand however they turn out."""
    p_adjusted: float = math.nan
    verdict: Verdict = "unclear"
    people: PeopleDifference | None = None
    """Where it is estimated from labels on pairs that were drawn for this comparison."""

    @property
    def difference(self) -> float:
        return self.test.difference

    @property
    def is_undone_by_gaps(self) -> bool:
        return self.verdict == "unclear" and self.p_adjusted < ALPHA and not self.is_picked

    @property
    def possible_drop(self) -> float:
        """The most that the variant could lose, by the far end of the worst reading's interval."""
        return float(np.maximum(self._far_end, 0.0))

    def possible_drop_among(self, others: int) -> float:
        """Widened to hold for all the `others` at once, since a reader picks the one that looks best."""
        from scipy.special import ndtri

        seen = -self.worst_reading.difference * self.score.sign
        widening = max(float(ndtri(1 - ALPHA / others)) / Z, 1.0)
        lowest, highest = self.score.bounds or (-math.inf, math.inf)
        return float(np.clip(seen + (self._far_end - seen) * widening, 0, highest - lowest))

    @property
    def _far_end(self) -> float:
        """As a loss, which is negative where even that end is a gain."""
        return float(np.max([-end * self.score.sign for end in self.worst_reading.interval]))

    @property
    def may_hide_a_regression(self) -> bool:
        worst = self.worst_case
        return self.left_out > 0 and worst.p_value < ALPHA and worst.difference * self.score.sign < 0


def against(analysis: Analysis, baseline: int) -> Baselines:
    return {variant: baseline for variant in range(len(analysis.results.variants)) if variant != baseline}


def compared_scores(analysis: Analysis) -> list[NumericScore]:
    """Those with a direction, and other labels on drawn pairs, so that a reader hears that they give no verdict."""
    scores = list(analysis.directed)
    for name, sample in analysis.label_samples.items():
        if name not in analysis.numeric_scores and has_drawn_pairs(analysis, name):
            column = analysis.scores[name]
            numbers = np.full(column.shape, np.nan)
            weights = np.zeros(column.shape)
            scores.append(NumericScore(name, numbers, column.broken, None, True, False, sample=sample, weights=weights))
    return scores


@reused
def compare(analysis: Analysis, baselines: Baselines) -> list[Difference]:
    """The primary score is corrected across variants; the others across variants and scores."""
    scores = compared_scores(analysis)
    found = [
        difference(analysis, score, variant, baseline) for variant, baseline in baselines.items() for score in scores
    ]
    for name in analysis.label_samples:
        drawn = {one.variant: one for one in drawn_differences(analysis, name, baselines)}
        found = [_by_people(one, drawn.get(one.variant)) if one.score.name == name else one for one in found]
    undecided = [one for one in found if one.people is None]
    decide([one for one in undecided if one.score is analysis.primary])
    decide([one for one in undecided if one.score is not analysis.primary])
    return found


def by_labels(found: Sequence[Difference], besides: NumericScore) -> list[Difference]:
    """What people's labels say, apart from those that are that score."""
    return [one for one in found if one.score.sample is not None and one.score.name != besides.name]


def first_that_people_accept(analysis: Analysis, variants: Sequence[int], besides: NumericScore) -> int:
    """The first of the `variants` to which people do not clearly prefer another of them, or else the very first."""
    for variant in variants if analysis.label_samples and len(variants) > 1 else ():
        labelled = by_labels(compare(analysis, against(analysis, variant)), besides)
        if not any(one.verdict == "better" and one.variant in variants for one in labelled):
            return variant
    return variants[0]


def _by_people(one: Difference, people: PeopleDifference | None) -> Difference:
    """Equal outputs are never drawn, so neither side has a mean. Changed cases are counted among the labelled."""
    if people is None:
        return one
    test = people.test
    return replace(
        one,
        test=test,
        worst_case=test,
        worst_reading=test,
        baseline_mean=math.nan,
        improved=int((test.pairs.lowest > 0).sum()),
        regressed=int((test.pairs.highest < 0).sum()),
        cases=int(test.sizes.sum()),
        is_of_fewer_cases=False,
        p_adjusted=people.p_adjusted,
        verdict=people.verdict,
        people=people,
    )


def difference(
    analysis: Analysis, score: NumericScore, variant: int, baseline: int, cases: Codes | slice = slice(None)
) -> Difference:
    return Sides(analysis, score, [variant], [baseline], cases).difference()


@dataclass
class Sides:
    """Two groups of variants on the cases that all of them have. Each group stands for the mean of its members."""

    analysis: Analysis
    score: NumericScore
    ours: Sequence[int]
    theirs: Sequence[int]
    cases: Codes | slice = field(default_factory=lambda: slice(None))

    def difference(self) -> Difference:
        analysis = self.analysis
        score = self.score
        everyone = [*self.ours, *self.theirs]
        test = cautious = worst_case = self._test()
        gaps = analysis.error_gaps(score)
        went_up = test.difference > 0
        gap_count = self._count(gaps, everyone)
        overtaken = analysis.overtaken(score, everyone)
        unfinished = self._count(overtaken, everyone)
        if gap_count or unfinished:
            cautious = self._test(gaps | overtaken, -1 if went_up else 1)
        stale = analysis.out_of_date(score)
        left_out = int(stale[self.cases][:, everyone].any(axis=1).sum()) if stale.any() else 0
        if left_out or gap_count:
            worst_case = self._test(gaps | stale[:, :, None], -score.sign)
        unread = analysis.unread(score)
        worst_reading = worst_case
        if self._count(unread, self.theirs):
            only_theirs = unread & ~unread[:, self.ours].all(axis=1, keepdims=True)
            if self._count(only_theirs, self.theirs):
                worst_reading = self._test(gaps | stale[:, :, None] | only_theirs, -score.sign)
        tests = [cautious, worst_case] if test.difference * score.sign > 0 else [cautious]
        before = self._per_case(self.theirs)
        paired = self._paired(score.counted.known)
        has_value = score.counted.known[self.cases][:, everyone].sum(axis=(1, 2)) > 0
        used = has_value & self._comparable if self._is_sampled else paired
        gains = (self._per_case(self.ours) - before) * score.sign
        return Difference(
            score,
            self.ours[0],
            self.theirs[0],
            test,
            baseline_mean=self._estimate(self.theirs)[0].value if self._is_estimated else Units.of(before[paired]).mean,
            improved=int((gains > TIE).sum()),
            regressed=int((gains < -TIE).sum()),
            cases=int(used.sum()) if not math.isnan(test.difference) else 0,
            gaps=gap_count,
            p_if_gaps_go_against=max(one.p_value if (one.difference > 0) == went_up else 1.0 for one in tests),
            left_out=left_out,
            worst_case=worst_case,
            worst_reading=worst_reading,
            is_picked=not analysis.picked.isdisjoint(everyone),
            is_of_fewer_cases=bool(has_value[~used].any()),
            is_sampled=self._is_sampled,
            decisive_unread=self._decisive_unread(test),
            unfinished=unfinished,
        )

    def _decisive_unread(self, test: PairedTest) -> int:
        def direction(one: PairedTest) -> float:
            return float(np.sign(one.difference)) if one.p_value < ALPHA else 0

        unread = self.analysis.unread(self.score)
        total = self._count(unread, [*self.ours, *self.theirs])
        could_differ = total and any(direction(self._test(unread, fill)) != direction(test) for fill in (-1, 1))
        return total if could_differ else 0

    def _test(self, unknown: Flags | None = None, fill: int = 0) -> PairedTest:
        """Our `unknown` trials take the lowest value for a `fill` of −1 or the highest for 1, and theirs the other."""
        analysis, score = self.analysis, self.score
        if self._is_estimated:
            ours, our_units = self._estimate(self.ours, unknown, fill)
            theirs, their_units = self._estimate(self.theirs, unknown, -fill)
            return Bootstrap(ours, theirs, min(our_units, their_units))
        differences = self._per_case(self.ours, unknown, fill) - self._per_case(self.theirs, unknown, -fill)
        span = score.extremes[1] - score.extremes[0]
        is_bounded = score.bounds == score.extremes
        if analysis.stopping and len(in_order := analysis.in_launch_order(differences, self.cases)):
            return Anytime(in_order, span or 1.0)
        clusters = None if analysis.clusters is None else analysis.clusters[self.cases]
        return paired_test(differences, clusters, span, is_pass_fail=score.is_pass_fail, is_bounded=is_bounded)

    @property
    def _is_estimated(self) -> bool:
        """Whether each side has a figure of its own, and not one for each case."""
        return self.score.metric is not None or self._is_sampled

    @cached_property
    def _is_sampled(self) -> bool:
        if self.score.sample is None:
            return False
        unlabelled = self.analysis.has_status("ok") & ~self.score.counted.known
        return bool(unlabelled[self.cases][self._comparable][:, [*self.ours, *self.theirs]].any())

    @cached_property
    def _comparable(self) -> Flags:
        """The cases that every variant finished, and whose scores are not out of date."""
        is_current = ~self.analysis.out_of_date(self.score)[:, :, None]
        return self._paired(self.analysis.has_status("ok", "failed") & is_current)

    def _per_case(self, variants: Sequence[int], unknown: Flags | None = None, fill: int = 0) -> Floats:
        score = self.score.counted
        cases = self.cases
        if unknown is None:
            return np.asarray(score.per_case[cases][:, variants].mean(axis=1))
        filled = np.where(unknown[cases][:, variants], score.extremes[fill > 0], score.numbers[cases][:, variants])
        return np.asarray(average_repeats(filled).mean(axis=1))

    def _estimate(
        self, variants: Sequence[int], unknown: Flags | None = None, fill: int = 0
    ) -> tuple[Bootstrapped, int]:
        analysis = self.analysis
        metric = self.score.metric
        cases = np.arange(len(analysis.results.cases))[self.cases]
        if metric is None:
            cases = cases[self._comparable] if unknown is None else cases[self._paired(~analysis.has_status("not_run"))]
            found = [estimate_from_labels(analysis, self.score, at, cases, unknown, fill) for at in variants]
        else:
            cases = cases[self._paired(metric.can_count(unknown))]
            found = [analysis.estimate(metric, at, cases, unknown, fill) for at in variants]
        return Bootstrapped.mean_of([estimate for estimate, _ in found]), found[0][1]

    def _paired(self, known: Flags) -> Flags:
        return np.asarray(known[self.cases][:, [*self.ours, *self.theirs]].sum(axis=2).all(axis=1))

    def _count(self, flags: Flags, variants: Sequence[int]) -> int:
        return int(flags[self.cases][:, variants].sum()) if flags.any() else 0


def decide(family: Sequence[Difference]) -> None:
    """Give a verdict only where it would stand however the gaps from errors had turned out."""
    adjusted = holm([one.test.p_value for one in family])
    cautious = holm([float(np.maximum(one.test.p_value, one.p_if_gaps_go_against)) for one in family])
    for one, p_adjusted, p_cautious in zip(family, adjusted, cautious, strict=True):
        one.p_adjusted = p_adjusted
        if p_cautious < ALPHA and not one.is_picked:
            one.verdict = "better" if one.difference * one.score.sign > 0 else "worse"


def differences_table(analysis: Analysis, differences: Sequence[Difference]) -> pd.DataFrame:
    names = analysis.results.variant_names
    columns = [
        *("variant", "score", "difference", "low", "high", "p_value", "p_adjusted", "verdict", "improved"),
        *("regressed", "cases", "baseline", "baseline_mean", "mean", "detectable", "gaps", "left_out"),
        "max_drop",
    ]
    rows = [
        (
            *(names[one.variant], one.score.name, one.difference, *one.test.interval, one.test.p_value),
            *(one.p_adjusted, one.verdict, one.improved, one.regressed, one.cases, names[one.baseline]),
            *(one.baseline_mean, one.baseline_mean + one.difference, one.test.detectable, one.gaps, one.left_out),
            one.possible_drop,
        )
        for one in differences
    ]
    return pd.DataFrame(rows, columns=columns)


def usage_change(analysis: Analysis, name: str, variant: int, baseline: int) -> tuple[float, float]:
    """The baseline's and the variant's mean per trial, over the cases where both are known."""
    before, after = (average_repeats(analysis.per_trial(name)[:, side]) for side in (baseline, variant))
    paired = ~np.isnan(before + after)
    return Units.of(before[paired]).mean, Units.of(after[paired]).mean


def usage_changes_table(analysis: Analysis, baselines: Baselines) -> pd.DataFrame:
    rows = [
        (analysis.results.variant_names[variant], name, *usage_change(analysis, name, variant, baseline))
        for variant, baseline in baselines.items()
        for name in ("cost", "input_tokens", "output_tokens", "latency")
    ]
    table = pd.DataFrame(rows, columns=["variant", "measure", "baseline_mean", "mean"])
    change = table["mean"] - table["baseline_mean"]
    return table.assign(difference=change, relative=change / table["baseline_mean"].replace(0, np.nan))


class Slice(NamedTuple):
    group: Group
    change: Difference


def scan(analysis: Analysis, score: NumericScore, baselines: Baselines, groups: Sequence[Group]) -> list[Slice]:
    """Every group for every variant, the greatest loss first, corrected for how many were tried."""
    slices = []
    for group in groups:
        own_score, cases = analysis.on_group(score, group.cases)
        for variant, baseline in baselines.items():
            change = difference(analysis, own_score, variant, baseline, cases)
            if own_score is not score and change.cases:
                change.cases = len(group.cases)
            slices.append(Slice(group, change))
    slices = [one for one in slices if one.change.cases]
    decide([one.change for one in slices])
    return sorted(slices, key=lambda one: one.change.difference * score.sign)


def damaged(slices: Sequence[Slice]) -> list[Slice]:
    return [one for one in slices if one.change.verdict == "worse"]


def slices_table(analysis: Analysis, slices: Sequence[Slice]) -> pd.DataFrame:
    table = differences_table(analysis, [one.change for one in slices])
    table.insert(0, "column", [one.group.column for one in slices])
    table.insert(1, "value", [one.group.value for one in slices])
    return table
