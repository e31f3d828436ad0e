"""A paired difference as people would score it, from a judge on every pair of outputs and labels on a few.

This is prediction-powered inference with unequal chances (Zrnic and Candès, 2024). Each pair counts as what the judge
predicts, and each drawn pair adds the error of that prediction for all the pairs that it stands for. The spread of
these values between cases then holds both kinds of doubt: which cases there are, and which were drawn.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.stats.intervals import ALPHA, Interval
from evalbench.stats.paired import PairedTest

# Before any label, a judge is taken to be fairly good: this intercept and slope, with the weight of four pairs.
_PRIOR_FIT = np.array([0.0, 0.8])
_PRIOR_PAIRS = 4
_FEW_PAIRS = 15
_UNSEEN = 0.2  # Enough for 92% coverage with 15 pairs and a judge that is seldom wrong, always in one direction.

LAST_LEVEL = 0.2 * ALPHA
"""For the interval from labels on every pair. There is only one, however many batches led to it."""


def level_of_look(look: int) -> float:
    """The chance of a miss that the interval after this batch may have. All of them add up to under 5%."""
    return 0.8 * ALPHA / look**3


class Pairs(NamedTuple):
    """The pairs of outputs that differ. Differences are on a scale whose ends are 1 apart."""

    clusters: Codes
    shares: Floats
    """How much of its case each pair is, which is less than 1 where repeats differ."""
    judged: Floats
    lowest: Floats
    highest: Floats
    """The least and the most that people's difference can be. They are equal once both outputs have a label."""


class _Fit(NamedTuple):
    """`deviations` has each cluster's pull on the mean. `label_variance` is the part that more labels would remove."""

    mean: float
    deviations: Floats
    label_variance: float


@dataclass
class Corrected(PairedTest):
    """Each end of the interval takes every missing label to go its way.

    `weights` has one over each pair's chance, and 0 if it was not drawn. `sizes` counts each cluster's cases, with or
    without a pair. The interval misses with the chance `level`, and the p-value is scaled to match.
    """

    pairs: Pairs
    weights: Floats
    sizes: Floats
    level: float
    span: float = 1.0

    @cached_property
    def difference(self) -> float:
        pairs = self.pairs
        possible = [(pairs.shares * ends).sum() / self.sizes.sum() for ends in (pairs.lowest, pairs.highest)]
        return float(np.clip(self._likeliest.mean, *possible)) * self.span

    @cached_property
    def interval(self) -> Interval:
        return max(self._end(-1), -1.0) * self.span, min(self._end(1), 1.0) * self.span

    @cached_property
    def p_value(self) -> float:
        from scipy.special import stdtr

        side = -1 if self.difference > 0 else 1
        fit = self._extremes[side]
        distance = -side * fit.mean
        if distance <= 0:
            return 1.0
        stderr = math.sqrt(self._variance(fit) + distance * self._growth(fit, side))
        return min(1.0, float(2 * stdtr(self._freedom(self._drawn), -distance / stderr)) * ALPHA / self.level)

    def pairs_to_settle(self, level: float, last_level: float) -> int | None:
        """How many more pairs would show this difference at that level, if any would. All take `last_level`."""
        fit = self._likeliest
        growth = self._growth(fit, -1 if fit.mean > 0 else 1)
        rest = int((self.weights == 0).sum())

        def settles(more: int) -> bool:
            # The labels' variance goes as one over the pairs drawn, less one over all the pairs.
            finer = self._drawn / (self._drawn + more) if more else 1.0
            left = finer * (1 - more / rest) if more else 1.0
            variance = max(self._variance(fit) - fit.label_variance * (1 - left), 0)
            own_level = level if more < rest else last_level
            return abs(fit.mean) > _margin(variance, growth * finer, self._freedom(self._drawn + more), own_level)

        more = bisect_left(range(rest + 1), True, key=settles)
        return more if more <= rest else None

    @property
    def lacks_labels(self) -> bool:
        """Whether labels on every pair would remove most of the doubt."""
        fit = self._likeliest
        of_cases = max(self._variance(fit) - fit.label_variance, 0)
        narrowest = 2 * _margin(of_cases, 0, self._freedom(0), self.level)
        return (self._end(1) - self._end(-1)) ** 2 > 2 * narrowest**2

    @cached_property
    def _drawn(self) -> int:
        return int(self._is_sampled.sum())

    @cached_property
    def _is_sampled(self) -> Flags:
        return np.asarray((self.weights > 0) & (self.weights != 1))

    @cached_property
    def _scaled_weights(self) -> Floats:
        """So that the sampled pairs stand for exactly as many as they were drawn from."""
        if not self._is_sampled.any():
            return self.weights
        shares = self.pairs.shares
        scale = shares[self.weights != 1].sum() / (shares * self.weights)[self._is_sampled].sum()
        return np.where(self._is_sampled, self.weights * scale, self.weights)

    @cached_property
    def _likeliest(self) -> _Fit:
        return self._fit(np.clip(_PRIOR_FIT[1] * self.pairs.judged, self.pairs.lowest, self.pairs.highest))

    @cached_property
    def _extremes(self) -> dict[int, _Fit]:
        return {-1: self._fit(self.pairs.lowest), 1: self._fit(self.pairs.highest)}

    def _fit(self, people: Floats) -> _Fit:
        sampled = self._is_sampled
        weights = self._scaled_weights[sampled]
        shares = self.pairs.shares
        values = people.copy()
        label_variance = 0.0
        if sampled.any():
            predicted, errors = _regression(self.pairs.judged, people, sampled, (shares[sampled] * weights) ** 2)
            values = np.where(self.weights > 0, people, predicted)
            values[sampled] += (weights - 1) * errors
            label_variance = float((weights * np.maximum(weights - 1, 0) * (shares[sampled] * errors) ** 2).sum())
        cases = self.sizes.sum()
        totals = np.bincount(self.pairs.clusters, shares * values, len(self.sizes))
        mean = float(totals.sum() / cases)
        return _Fit(mean, (totals - mean * self.sizes) / cases, label_variance / cases**2)

    @cached_property
    def _clusters(self) -> float:
        return float(self.sizes.sum() ** 2 / (self.sizes**2).sum())

    def _freedom(self, drawn: int) -> float:
        # A few pairs show very few mistakes. With more, the skew in `_growth` is allowance enough.
        of_labels = drawn * max(drawn / _FEW_PAIRS, 1) if drawn else math.inf
        return max(min(self._clusters - 1, of_labels), 0.1)

    def _variance(self, fit: _Fit) -> float:
        return float((fit.deviations**2).sum()) * self._clusters / max(self._clusters - 1, 0.1)

    def _growth(self, fit: _Fit, side: int) -> float:
        """How fast the variance would grow with the mean on that side, as it does in Wilson's interval.

        A few labels can miss a judge's mistakes altogether, so one unseen mistake is added there.
        """
        stands_for = (self.pairs.shares * self._scaled_weights)[self._is_sampled]
        unseen = max(float(stands_for.mean()) if len(stands_for) else 0.0, 1.0) / self.sizes.sum()
        skew = side * (fit.deviations**3).sum() + _UNSEEN * unseen**3
        return max(float(skew / ((fit.deviations**2).sum() + _UNSEEN * unseen**2)), 0.0)

    def _end(self, side: int) -> float:
        fit = self._extremes[side]
        freedom = self._freedom(self._drawn)
        return fit.mean + side * _margin(self._variance(fit), self._growth(fit, side), freedom, self.level)


def _margin(variance: float, growth: float, freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    critical = float(stdtrit(freedom, 1 - level / 2))
    shift = critical**2 * growth / 2
    return shift + math.sqrt(shift**2 + critical**2 * variance)


def _regression(judged: Floats, people: Floats, sampled: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """People's difference as the judge's predicts it, and each sampled pair's error, allowing for its pull on the fit.

    The slope falls towards zero for a useless judge.
    """
    if not judged.any():  # As in McNemar's test. Errors about the sample's own mean give too many verdicts.
        return judged, people[sampled]
    features = np.column_stack([np.ones(len(judged)), judged])
    seen = features[sampled]
    weights = weights / weights.mean()
    inverse = np.linalg.inv(seen.T * weights @ seen + _PRIOR_PAIRS * np.eye(2))
    fitted = _PRIOR_FIT + inverse @ (seen.T * weights) @ (people[sampled] - seen @ _PRIOR_FIT)
    leverage = weights * (seen @ inverse * seen).sum(axis=1)
    predicted = (features * fitted).sum(axis=1)
    return predicted, (people - predicted)[sampled] / np.sqrt(1 - leverage)
