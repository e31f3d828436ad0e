"""A rule's score against the baseline's, on the same trials."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalbench._util.arrays import Codes, Flags
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.stats.bootstrap import ANSWERED, Bootstrapped, Sample
from evalbench.stats.intervals import widening
from evalbench.stats.margins import AnytimeBound, BootstrapBound, LowerBound, MeanBound
from evalbench.stats.units import Units, average_repeats


class Quality(NamedTuple):
    """`difference` is in the score's own direction. In `bound`, a gain is positive."""

    baseline_mean: float
    difference: float
    bound: LowerBound


class Scoring:
    """Whatever is not known counts against the rule: its own gaps as the worst, and the baseline's as the best.

    For the bound, so does an answer of the baseline's that the scorer could not read.
    """

    def __init__(self, analysis: Analysis, is_late: Flags, score: NumericScore, baseline: int) -> None:
        self._analysis = analysis
        self._score = score
        self._theirs = analysis.results.positions[:, baseline]
        gaps = analysis.error_gaps(score) | is_late
        self._has_gap = gaps.ravel()
        self._is_unread = analysis.unread(score).ravel()
        self._is_answered = (score.known & analysis.has_status("ok")).ravel()
        self.applies: Flags = score.known[:, baseline] | gaps[:, baseline]
        """Cases × repeats: where the baseline has a score, or would have one but for an error."""

    def quality(self, ours: Codes, counted: Flags) -> Quality:
        """`ours` has the position of the rule's trial for each case and repeat."""
        return self._of_mean(ours, counted) if self._score.metric is None else self._of_metric(ours, counted)

    def _of_mean(self, ours: Codes, counted: Flags) -> Quality:
        score = self._score
        worst, best = score.extremes[:: score.sign]
        numbers = score.numbers.ravel()
        before = np.where(self._has_gap[self._theirs], best, numbers[self._theirs])
        after = np.where(ours == self._theirs, before, np.nan_to_num(numbers[ours], nan=worst))
        seen = average_repeats(np.where(counted, after - before, np.nan))
        cautious = seen
        if (only_theirs := self._is_unread[self._theirs] & ~self._is_unread[ours]).any():
            cautious = average_repeats(np.where(counted, after - np.where(only_theirs, best, before), np.nan))
        span = abs(best - worst) or 1.0
        if self._analysis.stopping:
            bound: LowerBound = AnytimeBound(self._analysis.in_launch_order(cautious * score.sign, slice(None)), span)
        else:
            bound = MeanBound(Units.of(cautious * score.sign, self._analysis.clusters), span)
        baseline_mean = Units.of(average_repeats(np.where(counted, before, np.nan))).mean
        return Quality(baseline_mean, Units.of(seen).mean, bound)

    def _of_metric(self, ours: Codes, counted: Flags) -> Quality:
        sign = self._score.sign
        case, _ = np.nonzero(counted)
        theirs = self._theirs[counted]
        units = np.unique(self._analysis.launch_ranks[case], return_inverse=True)[1]
        their_fill = np.where(self._is_answered[theirs], ANSWERED, np.where(self._has_gap[theirs], sign, -sign))
        sample = Sample(theirs, 1 / counted.sum(axis=1)[case], units, their_fill)
        own_fill = np.where(self._is_answered[ours[counted]], ANSWERED, -sign)
        before = self._estimate(sample)
        after = self._estimate(replace(sample, trials=ours[counted], fill=own_fill))
        draws = after.lows - before.highs if sign > 0 else before.lows - after.highs
        difference = after.value - before.value
        return Quality(before.value, difference, BootstrapBound(difference * sign, draws))

    def _estimate(self, sample: Sample) -> Bootstrapped:
        assert self._score.metric is not None
        factor = widening(int(sample.units.max()) + 1, is_anytime=bool(self._analysis.stopping))
        return self._score.metric.estimate(sample).widened(factor)
