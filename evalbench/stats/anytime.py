"""E-values and confidence sequences, which stay valid however often they are read (Waudby-Smith and Ramdas, 2024).

The e-value is the product of 1 + λ × value over the units, averaged over all λ from −1 to 1. If the true mean is 0,
the chance that it ever reaches 20 is at most 5%. For g gains and l losses on a pass/fail score, it is
2^(g+l) · B(g+1, l+1).
"""

import hashlib
import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from evalbench._util.arrays import Codes, Floats
from evalbench.stats.units import Units

_NODES = 128
_ROWS_AT_ONCE = 4096


def launch_order(ids: Sequence[str], clusters: Codes | None) -> Codes:
    """A random order that follows from the cases themselves, with each cluster's cases together."""
    draws = np.array([int.from_bytes(hashlib.sha256(f"launch {id}".encode()).digest()[:7]) for id in ids])
    if clusters is not None:
        draws = draws[np.unique(clusters, return_index=True)[1]][clusters]
    return np.argsort(draws, kind="stable")


class EValue:
    def __init__(self) -> None:
        self._logs = np.zeros(_NODES)

    def add(self, values: Floats) -> Floats:
        """The log of the e-value after each of these values, which lie within ±1."""
        lambdas, log_weights = _quadrature()
        history = []
        for start in range(0, len(values), _ROWS_AT_ONCE):
            logs = self._logs + np.log1p(np.outer(values[start : start + _ROWS_AT_ONCE], lambdas)).cumsum(axis=0)
            self._logs = logs[-1]
            peak = logs.max(axis=1)
            history.append(peak + np.log(np.exp(logs - peak[:, None] + log_weights).sum(axis=1)))
        return np.concatenate(history)


def confidence_interval(units: Units, extremes: tuple[float, float], alpha: float) -> tuple[float, float]:
    """The means that an e-value of 1 ÷ alpha does not reject. No weight may be above 1."""
    lambdas, log_weights = _quadrature()
    pairs, counts = np.unique(np.column_stack([units.values, units.weights]).round(12), axis=0, return_counts=True)

    def is_rejected(mean: float) -> bool:
        furthest = max(mean - extremes[0], extremes[1] - mean) or 1.0
        logs = counts @ np.log1p(np.outer((pairs[:, 0] - mean) * pairs[:, 1] / furthest, lambdas))
        return bool(np.logaddexp.reduce(logs + log_weights) > -math.log(alpha))

    def bound(outside: float) -> float:
        inside = units.mean
        if min(inside, outside) < 0 < max(inside, outside):  # So that the side of 0 agrees with the p-value.
            inside, outside = (inside, 0.0) if is_rejected(0.0) else (0.0, outside)
        for _ in range(20):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if is_rejected(middle) else (middle, outside)
        return (inside + outside) / 2

    return bound(extremes[0]), bound(extremes[1])


@cache
def _quadrature() -> tuple[Floats, Floats]:
    lambdas, weights = np.polynomial.legendre.leggauss(_NODES)
    return lambdas, np.log(weights / 2)
