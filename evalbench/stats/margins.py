"""One-sided bounds on a paired difference, at any level, for showing that a loss is within a margin."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalbench._util.arrays import Floats
from evalbench.stats.anytime import confidence_interval
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import Z_FOR_POWER, Dirichlet
from evalbench.stats.units import Units


class LowerBound(ABC):
    """On a difference in which a gain is positive."""

    @property
    @abstractmethod
    def difference(self) -> float: ...

    @property
    @abstractmethod
    def stderr(self) -> float: ...

    @abstractmethod
    def low(self, alpha: float) -> float:
        """The true difference is below this with a chance of at most `alpha`."""

    def rules_out(self, drop: float, alpha: float) -> bool:
        return self.low(alpha) > -drop

    def growth_to_rule_out(self, drop: float, alpha: float) -> float:
        """How many times as many units would do so four times in five, if the true difference is the one seen.

        The part of the bound that is noise shrinks with the root of that, and the rest, which is for the losses that no
        unit showed, in proportion.
        """
        from scipy.special import ndtri

        room = self.difference + drop
        if not room > 0:
            return math.inf
        z = float(ndtri(1 - alpha))
        noise = (z + Z_FOR_POWER) * self.stderr
        unseen = max(self.difference - self.low(alpha) - z * self.stderr, 0)
        return ((noise + math.sqrt(noise**2 + 4 * room * unseen)) / (2 * room)) ** 2


@dataclass
class MeanBound(LowerBound):
    """For a mean of differences within ±`span`, with one unseen unit that loses all of it (Gaffke, 2005).

    Where each unit loses either nothing or everything, this is the Clopper-Pearson bound.
    """

    units: Units
    span: float

    @property
    def difference(self) -> float:
        return self.units.mean

    @property
    def stderr(self) -> float:
        return self.units.stderr if len(self.units) > 1 else 0.0

    def low(self, alpha: float) -> float:
        return Dirichlet(self.units, self.span).lower_bound(1, alpha)

    def rules_out(self, drop: float, alpha: float) -> bool:
        """Far faster than finding the bound."""
        return self.difference > -drop and Dirichlet(self.units, self.span).cdf(1)(-drop) < alpha


class AnytimeBound(MeanBound):
    """For a run that may have stopped on what it saw. No unit's weight is above 1."""

    def low(self, alpha: float) -> float:
        return confidence_interval(self.units, (-self.span, self.span), alpha)[0]

    rules_out = LowerBound.rules_out


@dataclass
class BootstrapBound(LowerBound):
    """For a metric, from draws of the difference. Too few lie far out, so the tail is taken to be exponential."""

    value: float
    draws: Floats

    @property
    def difference(self) -> float:
        return self.value

    @property
    def stderr(self) -> float:
        return float(self._sorted.std())

    def low(self, alpha: float) -> float:
        tail = self._sorted[: round(ALPHA * len(self._sorted))]
        return float(np.minimum(self.value, tail[-1] - (tail[-1] - tail.mean()) * math.log(ALPHA / alpha)))

    @cached_property
    def _sorted(self) -> Floats:
        """All NaN if more than a tenth of the draws are undefined."""
        known = self.draws[np.isfinite(self.draws)]
        return np.sort(known) if len(known) > 0.9 * len(self.draws) else np.full(round(1 / ALPHA), np.nan)
