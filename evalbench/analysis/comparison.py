"""Variants against their baselines, overall and in slices: differences, corrected p-values and verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from evalbench.analysis.groups import Group
from evalbench.analysis.intervals import ALPHA
from evalbench.analysis.paired import TIE, Anytime, PairedTest, holm, paired_test
from evalbench.analysis.scores import Analysis, NumericScore
from evalbench.analysis.units import Codes, Floats, Units, average_repeats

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
    """Cases that the two sides graded against different labels, or with different scorers."""
    worst_case: PairedTest
    """The test if every one of those had gone against the variant."""
    is_picked: bool
    """Whether the cases were picked by one side's results, so that chance alone makes a difference."""
    p_adjusted: float = math.nan
    verdict: Verdict = "unclear"

    @property
    def difference(self) -> float:
        return self.test.units.mean

    @property
    def is_undone_by_gaps(self) -> bool:
        return self.verdict == "unclear" and self.p_adjusted < ALPHA and not self.is_picked

    @property
    def may_hide_a_regression(self) -> bool:
        worst = self.worst_case
        return self.left_out > 0 and worst.p_value < ALPHA and worst.units.mean * self.score.sign < 0


def against(analysis: Analysis, baseline: int) -> Baselines:
    return {variant: baseline for variant in range(len(analysis.results.variants)) if variant != baseline}


def compare(analysis: Analysis, baselines: Baselines) -> list[Difference]:
    """The primary score is corrected across variants; the others across variants and scores."""
    found = [
        difference(analysis, score, variant, baseline)
        for variant, baseline in baselines.items()
        for score in analysis.directed
    ]
    decide([one for one in found if one.score is analysis.primary])
    decide([one for one in found if one.score is not analysis.primary])
    return found


def difference(
    analysis: Analysis, score: NumericScore, variant: int, baseline: int, cases: Codes | slice = slice(None)
) -> Difference:
    clusters = None if analysis.clusters is None else analysis.clusters[cases]
    lowest, highest = score.extremes
    span, is_bounded = highest - lowest, score.bounds == score.extremes

    def test_of(differences: Floats) -> PairedTest:
        if analysis.results.stops_early and len(units := analysis.in_launch_order(differences, cases)):
            return Anytime(units, span or 1.0)
        return paired_test(differences, clusters, span, is_pass_fail=score.is_pass_fail, is_bounded=is_bounded)

    def filled(column: int, value: float) -> Floats:
        return average_repeats(np.where(gaps[cases, column], value, score.numbers[cases, column]))

    before, after = score.per_case[cases, baseline], score.per_case[cases, variant]
    changes = after - before
    test = cautious = test_of(changes)
    gaps, went_up = analysis.error_gaps(score), test.units.mean > 0
    if gap_count := int(gaps[cases, variant].sum() + gaps[cases, baseline].sum()):
        ours, theirs = (lowest, highest) if went_up else (highest, lowest)
        cautious = test_of(filled(variant, ours) - filled(baseline, theirs))
    tests, worst_case, stale = [cautious], test, analysis.out_of_date(score)[cases]
    if left_out := int((stale[:, variant] | stale[:, baseline]).sum()):
        worst, best = score.extremes[:: score.sign]
        worst_case = test_of(np.where(stale[:, variant], worst, after) - np.where(stale[:, baseline], best, before))
        tests += [worst_case] if test.units.mean * score.sign > 0 else []
    paired = ~np.isnan(changes)
    return Difference(
        score,
        variant,
        baseline,
        test,
        baseline_mean=Units.of(before[paired]).mean,
        improved=int((changes * score.sign > TIE).sum()),
        regressed=int((changes * score.sign < -TIE).sum()),
        cases=int(paired.sum()),
        gaps=gap_count,
        p_if_gaps_go_against=max(one.p_value if (one.units.mean > 0) == went_up else 1.0 for one in tests),
        left_out=left_out,
        worst_case=worst_case,
        is_picked=bool(analysis.picked & {variant, baseline}),
    )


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
    ]
    rows = [
        (
            *(names[one.variant], one.score.name, one.difference, *one.test.interval, one.test.p_value),
            *(one.p_adjusted, one.verdict, one.improved, one.regressed, one.cases, names[one.baseline]),
            *(one.baseline_mean, one.baseline_mean + one.difference, one.test.detectable, one.gaps, one.left_out),
        )
        for one in differences
    ]
    return pd.DataFrame(rows, columns=columns)


def usage_change(analysis: Analysis, name: str, variant: int, baseline: int) -> tuple[float, float]:
    """The baseline's and the variant's mean per trial, over the cases where both are known."""
    per_case = average_repeats(analysis.per_trial(name))
    paired = ~np.isnan(per_case[:, [baseline, variant]]).any(axis=1)
    return Units.of(per_case[paired, baseline]).mean, Units.of(per_case[paired, variant]).mean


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
    slices = [
        Slice(group, difference(analysis, score, variant, baseline, group.cases))
        for variant, baseline in baselines.items()
        for group in groups
    ]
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
