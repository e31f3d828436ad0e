"""95% intervals for one mean that hold with as few as 20 cases."""

import math

import numpy as np

from evalbench._util.arrays import Floats
from evalbench.stats.units import Units

ALPHA = 0.05
Z = 1.959963984540054
Interval = tuple[float, float]
UNKNOWN: Interval = (math.nan, math.nan)


def mean_interval(units: Units, bounds: tuple[float, float] | None) -> Interval:
    if len(units) == 0:
        return UNKNOWN
    lowest, highest = bounds or (-math.inf, math.inf)
    if not math.isfinite(span := highest - lowest):
        low, high = t_interval(units)
        return float(np.maximum(low, lowest)), float(np.minimum(high, highest))
    shares = Units((units.values - lowest) / span, units.weights)
    if np.isin(shares.values, (0, 1)).all():
        low, high = wilson(shares.mean, shares.effective_size)
    else:
        low = _bounded_low(shares)
        high = 1 - _bounded_low(Units(1 - shares.values, shares.weights))
    return lowest + low * span, lowest + high * span


def wilson(rate: float, size: float) -> Interval:
    centre = rate + Z**2 / (2 * size)
    margin = Z * math.sqrt(rate * (1 - rate) / size + Z**2 / (4 * size**2))
    shrink = 1 + Z**2 / size
    return 0.0 if rate == 0 else (centre - margin) / shrink, 1.0 if rate == 1 else (centre + margin) / shrink


def t_interval(units: Units) -> Interval:
    from scipy.special import stdtrit

    if len(units) < 2:
        return UNKNOWN
    margin = float(stdtrit(units.effective_size - 1, 1 - ALPHA / 2)) * units.stderr
    return units.mean - margin, units.mean + margin


def bootstrap_interval(lows: Floats, highs: Floats) -> Interval:
    """From draws, of which at most a tenth may be undefined. An end passes a value once its p-value is under 5%."""
    lows, highs = (
        np.sort(draws[~np.isnan(draws)]) if np.isnan(draws).mean() <= 0.1 else draws[:0] for draws in (lows, highs)
    )
    if not (len(lows) and len(highs)):
        return UNKNOWN
    low, high = (math.ceil(ALPHA / 2 * (len(draws) + 1) - 1e-9) - 2 for draws in (lows, highs))
    return float(lows[low]), float(highs[-1 - high])


def widening(units: int, *, is_anytime: bool) -> float:
    """How far to spread a bootstrap's draws: as t is wider than z, and more for a run that stopped on what it saw."""
    from scipy.special import stdtrit

    if units < 2:
        return 1.0
    factor = float(stdtrit(units - 1, 1 - ALPHA / 2)) / Z
    return factor * (math.sqrt(math.log(units / ALPHA**2)) / Z if is_anytime else 1)


def _bounded_low(shares: Units) -> float:
    """A Bayesian bootstrap with one unseen case at 0 (Gaffke, 2005), as the Beta with the same two moments.

    A t interval on 20 scores near 1 knows nothing of the rare 0 that they happened to miss.
    """
    from scipy.special import betaincinv

    size = shares.effective_size
    seen = size / (size + 1)
    mean = seen * shares.mean
    variance = (seen * shares.average(shares.values**2) - mean**2) / (size + 2)
    if variance <= 0:
        return mean
    concentration = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * concentration, (1 - mean) * concentration, ALPHA / 2))
