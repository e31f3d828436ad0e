"""Tests on paired differences. In each, the interval excludes zero exactly when p is under 0.05."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from evalbench._util.arrays import Codes, Floats
from evalbench.stats.anytime import EValue, confidence_interval
from evalbench.stats.bootstrap import Bootstrapped
from evalbench.stats.intervals import ALPHA, UNKNOWN, Interval, Z, bootstrap_interval, t_interval
from evalbench.stats.units import Units

TIE = 1e-12
_CHANGES_FOR_T = 10
_UNSEEN_WITH_REPEATS = 0.75  # Intervals still cover 95% at the worst. A whole case costs about 5 points of power.
Z_FOR_POWER = 0.8416  # 80%
_GAINS_FOR_POWER = 7.9  # Six gains and no loss are significant, and expecting 7.9 gives six 80% of the time.


class PairedTest(ABC):
    @property
    @abstractmethod
    def difference(self) -> float: ...

    @property
    @abstractmethod
    def p_value(self) -> float: ...

    @property
    @abstractmethod
    def interval(self) -> Interval: ...

    @property
    def detectable(self) -> float:
        """About the smallest true difference that this many cases would show four times in five."""
        low, high = self.interval
        return (high - low) / 2 * (1 + Z_FOR_POWER / Z)


@dataclass
class MeanTest(PairedTest):
    """A test on each unit's difference."""

    units: Units

    @property
    def difference(self) -> float:
        return self.units.mean


class Untestable(MeanTest):
    p_value = math.nan
    interval = UNKNOWN


class TTest(MeanTest):
    @cached_property
    def p_value(self) -> float:
        from scipy.special import stdtr

        return float(2 * stdtr(self.units.effective_size - 1, -abs(self.units.mean) / self.units.stderr))

    @cached_property
    def interval(self) -> Interval:
        return t_interval(self.units)


@dataclass
class Dirichlet(MeanTest):
    """A Bayesian bootstrap with one unseen unit, at −`step` for the lower bound and +`step` for the upper.

    Where every difference is 0 or ±`step`, this is exact McNemar. Repeats make the differences smaller and steadier,
    and so add power.
    """

    step: float
    unseen: float = 1.0
    """The unseen unit's Dirichlet parameter. Each seen one has 1."""

    @cached_property
    def p_value(self) -> float:
        return min(1.0, 2 * self.cdf(1 if self.units.mean > 0 else -1)(0.0))

    @cached_property
    def interval(self) -> Interval:
        return self.lower_bound(1), -self.lower_bound(-1)

    @property
    def detectable(self) -> float:
        is_mcnemar = np.isin(np.abs(self.units.values), (0, self.step)).all()
        return max(super().detectable, is_mcnemar * _GAINS_FOR_POWER * self.step / self.units.effective_size)

    def cdf(self, sign: int) -> Callable[[float], float]:
        """The distribution of the mean of `sign` × difference. The unseen unit is as large as the typical one."""
        units = self.units
        values = np.append(sign * units.values, -self.step)
        excess = np.append(units.weights, units.average(units.weights)) - 1
        # Pairs sort far faster as complex numbers, and faster still as real ones where every weight is 1.
        distinct, kinds = np.unique(np.real_if_close(values + 1j * excess), return_inverse=True)
        counts = np.bincount(kinds, np.append(np.ones(len(units)), self.unseen)).astype(float)
        return lambda mean: _chance_not_positive((distinct.real - mean) * (distinct.imag + 1), counts)

    def lower_bound(self, sign: int, tail: float = ALPHA / 2) -> float:
        from scipy.optimize import brentq
        from scipy.special import ndtri

        cdf = cache(self.cdf(sign))
        # Searching on one side of zero makes the sign agree with the p-value.
        low, high = (0.0, self.step) if cdf(0.0) < tail else (-self.step, 0.0)
        if cdf(low) >= tail:
            return low
        reach = float(ndtri(tail)) * self.units.stderr
        for factor in (0.95, 1.2):  # The normal approximation saves most of the search.
            if low < (guess := sign * self.units.mean + factor * reach) < high:
                low, high = (guess, high) if cdf(guess) < tail else (low, guess)
        return float(brentq(lambda mean: cdf(mean) - tail, low, high, xtol=self.step * 1e-10))


@dataclass
class Widened(MeanTest):
    """A test that finds small steady changes, with an interval that allows for a rare large one that no case showed.

    Where the test is significant, the end nearer to zero stays as it is.
    """

    test: PairedTest
    span: float

    @property
    def p_value(self) -> float:
        return self.test.p_value

    @cached_property
    def interval(self) -> Interval:
        (low, high) = self.test.interval
        (lowest, highest) = Dirichlet(self.units, self.span).interval
        return low if low > 0 else min(low, lowest), high if high < 0 else max(high, highest)

    @property
    def detectable(self) -> float:
        return self.test.detectable


@dataclass
class Anytime(MeanTest):
    """For a run that may stop on what it sees. The units are in launch order, and no weight is above 1.

    The evidence counts at its peak, so trials that were still under way at the stop cannot undo it.
    """

    span: float

    def __post_init__(self) -> None:
        history = EValue().add(self.units.values * self.units.weights / self.span)
        self._peak = float(history.max())
        self._read = int(history.argmax()) + 1 if self.p_value < ALPHA else len(history)

    @property
    def p_value(self) -> float:
        return math.exp(-max(self._peak, 0))

    @cached_property
    def interval(self) -> Interval:
        units = Units(self.units.values[: self._read], self.units.weights[: self._read])
        return confidence_interval(units, (-self.span, self.span), ALPHA)


class Bootstrap(PairedTest):
    """For a metric, from two estimates whose draws weighed the same `units` alike."""

    def __init__(self, ours: Bootstrapped, theirs: Bootstrapped, units: int) -> None:
        self._change = Bootstrapped(ours.value - theirs.value, ours.lows - theirs.highs, ours.highs - theirs.lows)
        self._least_p = 2.0 ** (1 - units)  # The chance that every unit leans the same way.

    @property
    def difference(self) -> float:
        return self._change.value

    @cached_property
    def p_value(self) -> float:
        if math.isnan(self.interval[0]):
            return math.nan
        draws = self._change.lows if self.difference > 0 else -self._change.highs
        return 1.0 if self.difference == 0 else min(1.0, max(2 * _share_not_positive(draws), self._least_p))

    @cached_property
    def interval(self) -> Interval:
        low, high = bootstrap_interval(self._change.lows, self._change.highs)
        reaches = [self.difference, 0.0] if self._least_p >= ALPHA else [self.difference]
        return float(np.min([low, *reaches])), float(np.max([high, *reaches]))


def paired_test(
    differences: Floats, clusters: Codes | None, span: float, *, is_pass_fail: bool, is_bounded: bool = True
) -> PairedTest:
    """The test that suits these per-case differences, in a score whose values are at most `span` apart."""
    units = Units.of(np.where(np.abs(differences) < TIE, 0, differences), clusters)
    if len(units) == 0:
        return Untestable(units)
    changes = np.abs(units.values[units.values != 0])
    is_whole = (changes == span).all()
    if (is_whole or is_pass_fail) and (units.weights == 1).all():
        return Dirichlet(units, span or 1.0, 1.0 if is_whole else _UNSEEN_WITH_REPEATS)
    # t has far more power on a small steady gain, but it cannot be trusted when few units changed.
    suits_t = len(changes) >= min(_CHANGES_FOR_T, len(units)) and units.stderr > TIE
    test = TTest(units) if suits_t else Dirichlet(units, float(changes.max(initial=0)) or span or 1.0)
    return Widened(units, test, span) if is_bounded else test


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment. A NaN stays one, and is not counted as a test."""
    adjusted = [math.nan] * len(p_values)
    tested = sorted((p, position) for position, p in enumerate(p_values) if not math.isnan(p))
    running = 0.0
    for rank, (p, position) in enumerate(tested):
        adjusted[position] = running = max(running, min(1.0, p * (len(tested) - rank)))
    return adjusted


def _share_not_positive(draws: Floats) -> float:
    """Beyond the lowest draw the tail is taken to be exponential, so that a correction for many tests can be met."""
    draws = np.sort(draws[~np.isnan(draws)])
    if draws[0] <= 0:
        return float((draws <= 0).sum() + 1) / (len(draws) + 1)
    tail = draws[: len(draws) // 20]
    return math.exp(-draws[0] / max(tail[-1] - tail.mean(), TIE)) / (len(draws) + 1)


def _chance_not_positive(scales: Floats, counts: Floats) -> float:
    """P(Σ scale × Gamma(count) ≤ 0): exact for two terms, and else by the saddlepoint (Barndorff-Nielsen, 1986)."""
    from scipy.optimize import brentq
    from scipy.special import betainc, ndtr

    matters = np.abs(scales) > TIE
    scales = scales[matters]
    counts = counts[matters]
    if not scales.min(initial=0) < 0 < scales.max(initial=0):
        return float((scales < 0).all())
    least, most = scales.min(), scales.max()
    if len(scales) == 2:
        return float(betainc(counts[scales.argmax()], counts[scales.argmin()], least / (least - most)))
    scales, inside = scales / -least, 1 - 1e-14

    def total(terms: Floats) -> float:
        return float((counts * terms).sum())  # `@` starts threads, which is far slower on a busy machine.

    poles = 1 / scales
    saddle = brentq(lambda point: (counts / (poles - point)).sum(), -inside, inside * -least / most, maxiter=500)
    root = math.copysign(math.sqrt(max(2 * total(np.log1p(-saddle * scales)), 0)), saddle)
    wald = saddle * math.sqrt(total((scales / (1 - saddle * scales)) ** 2))
    return 0.5 if abs(root) < 1e-4 else float(ndtr(root + math.log(wald / root) / root))
