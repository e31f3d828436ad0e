"""Tests on paired differences. In each, the interval excludes zero exactly when p is under 0.05."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalbench.analysis.anytime import EValue, confidence_interval
from evalbench.analysis.intervals import ALPHA, UNKNOWN, Interval, Z, t_interval
from evalbench.analysis.units import Codes, Floats, Units

TIE = 1e-12
_CHANGES_FOR_T = 10
_Z_FOR_POWER = 0.8416  # 80%
_GAINS_FOR_POWER = 7.9  # Six unanswered gains are significant, and expecting 7.9 gives six 80% of the time.
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass
class PairedTest(ABC):
    units: Units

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
        return (high - low) / 2 * (1 + _Z_FOR_POWER / Z)


class Untestable(PairedTest):
    p_value = math.nan
    interval = UNKNOWN


class TTest(PairedTest):
    @cached_property
    def p_value(self) -> float:
        from scipy.special import stdtr

        return float(2 * stdtr(self.units.effective_size - 1, -abs(self.units.mean) / self.units.stderr))

    @cached_property
    def interval(self) -> Interval:
        return t_interval(self.units)


@dataclass
class GainsAndLosses(PairedTest):
    """Exact McNemar, where a difference of less than a whole `step` counts as part of a gain or a loss."""

    step: float

    def __post_init__(self) -> None:
        units, size = self.units, self.units.effective_size
        self._gains = size * units.average(np.maximum(units.values, 0)) / self.step
        self._losses = size * units.average(np.maximum(-units.values, 0)) / self.step
        self._ties = max(size - self._gains - self._losses, 0)

    @cached_property
    def p_value(self) -> float:
        from scipy.special import betainc

        more, fewer = max(self._gains, self._losses), min(self._gains, self._losses)
        return min(1.0, 2 * float(betainc(more, fewer + 1, 0.5))) if more else 1.0

    @cached_property
    def interval(self) -> Interval:
        low = _least_net_gain(self._gains, self._ties, self._losses)
        high = -_least_net_gain(self._losses, self._ties, self._gains)
        return low * self.step, high * self.step

    @property
    def detectable(self) -> float:
        return max(super().detectable, _GAINS_FOR_POWER * self.step / self.units.effective_size)


@dataclass
class Anytime(PairedTest):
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


def paired_test(differences: Floats, clusters: Codes | None, span: float, *, is_pass_fail: bool) -> PairedTest:
    """The test that suits these per-case differences, in a score whose values are at most `span` apart.

    t has far more power on a small steady gain, but its interval is too narrow when few cases changed.
    """
    units = Units.of(np.where(np.abs(differences) < TIE, 0, differences), clusters)
    if len(units) == 0:
        return Untestable(units)
    if is_pass_fail and (units.weights == 1).all():
        return GainsAndLosses(units, span)
    changed = np.count_nonzero(units.values)
    if changed >= min(_CHANGES_FOR_T, len(units)) and units.stderr > TIE:
        return TTest(units)
    return GainsAndLosses(units, float(np.abs(units.values).max()) or span or 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment. A NaN stays one, and is not counted as a test."""
    adjusted = [math.nan] * len(p_values)
    tested = sorted((p, position) for position, p in enumerate(p_values) if not math.isnan(p))
    running = 0.0
    for rank, (p, position) in enumerate(tested):
        adjusted[position] = running = max(running, min(1.0, p * (len(tested) - rank)))
    return adjusted


def _least_net_gain(gains: float, ties: float, losses: float) -> float:
    """The 2.5% point of gain − loss under Dirichlet(gains, ties, losses + 1).

    That is changed × (2 × won − 1) for two independent Betas, so at zero its CDF is McNemar's p ÷ 2.
    """
    from scipy.special import betainc, betaincinv

    changed = betaincinv(gains + losses + 1, ties, _QUANTILES) if ties > TIE else np.ones(1)
    if gains < TIE:
        return -float(betaincinv(losses + 1, ties, 1 - ALPHA / 2)) if ties > TIE else -1.0
    low, high = -1.0, 1.0
    for _ in range(30):  # The first midpoint is zero, so the sign always agrees with the p-value.
        middle = (low + high) / 2
        share_below = betainc(gains, losses + 1, np.clip((1 + middle / changed) / 2, 0, 1)).mean()
        low, high = (middle, high) if share_below < ALPHA / 2 else (low, middle)
    return (low + high) / 2
