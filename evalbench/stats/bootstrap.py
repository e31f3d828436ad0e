"""A Bayesian bootstrap of any figure that is a function of sums over the trials.

Each unit gets a random weight, the same for every variant, so that draws can be subtracted to compare two. A bootstrap
knows nothing of what the cases happened to miss, so each draw is made twice: with an unseen case that lowers the
figure, and with one that raises it. For a plain rate, that gives the Clopper-Pearson interval and McNemar's test.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalbench._util.arrays import Codes, Floats

DRAWS = 1999
MOST_BLOCKS = 1000
LOWEST = -1
ANSWERED = 0
HIGHEST = 1


class Bootstrapped(NamedTuple):
    """`lows` are the draws with the unseen case that lowers the figure, and `highs` with the one that raises it."""

    value: float
    lows: Floats
    highs: Floats

    @staticmethod
    def mean_of(estimates: Sequence["Bootstrapped"]) -> "Bootstrapped":
        value, lows, highs = (reduce(add, parts) / len(estimates) for parts in zip(*estimates, strict=True))
        return Bootstrapped(value, lows, highs)

    def widened(self, factor: float) -> "Bootstrapped":
        return Bootstrapped(self.value, *(self.value + (draws - self.value) * factor for draws in self[1:]))


UNDEFINED = Bootstrapped(np.nan, np.array([np.nan]), np.array([np.nan]))


@dataclass(frozen=True)
class Sample:
    """The trials of one variant that a figure is computed on. Each array has an item for each of them."""

    trials: Codes
    weights: Floats
    """The repeats of a case weigh 1 together."""
    units: Codes
    """Cases or clusters, numbered from 0 in a random order."""
    fill: Codes
    """`ANSWERED`, or whether the trial counts as the answer that makes the figure `LOWEST` or `HIGHEST`."""

    @cached_property
    def blocks(self) -> Codes:
        """Random blocks of units are as independent as the units, and keep the time the same however many there are."""
        return self.units % MOST_BLOCKS

    @property
    def unit_size(self) -> float:
        """The number of cases in the unit of a typical case."""
        sizes = np.bincount(self.units, self.weights)
        return float((sizes**2).sum() / sizes.sum())

    def sums(self, values: Any, where: Any = True) -> Floats:
        """Blocks × columns: the weighted sums of `values`, a dense or sparse table with a row for each trial."""
        from scipy.sparse import csr_array, issparse

        sums = csr_array((self.weights * where, (self.blocks, np.arange(len(self.trials))))) @ values
        return np.asarray(sums.toarray() if issparse(sums) else sums)

    def histogram(self, bins: Codes, size: int) -> Floats:
        """Blocks × bins: the weight of the trials in each."""
        cells = (self.blocks.max() + 1) * size
        return np.bincount(self.blocks * size + bins, self.weights, cells).reshape(-1, size).astype(float)

    def bootstrap(
        self, sums: Floats, figure: Callable[[Floats], Floats], low: Floats, high: Floats, captured: float | None = None
    ) -> Bootstrapped:
        """`figure` works along the last axis. `low` and `high` are what the unseen case adds in each draw.

        A mean over small classes is biased, and its draws show only the `captured` share of its variance and its bias.
        Where that is given, the draws are spread out, and moved back by their own bias and the figure's.
        """
        value = float(figure(sums.sum(axis=0)))
        totals = (_weights()[:, : len(sums)] @ sums.astype(np.float32)).astype(float)
        shift: Any = 0
        if captured is not None:
            centre = (draws := figure(totals)).mean()
            shift = (captured**-0.5 - 1) * (draws - centre) + (1 + 1 / captured) * (value - centre)
        return Bootstrapped(value, figure(totals + low) + shift, figure(totals + high) + shift)


@lru_cache(maxsize=16)
def unseen(kinds: int = 1, share: float = 1.0) -> Floats:
    """Draws × kinds: the weight of each kind of unseen case, which is `share` of a case on average."""
    return np.random.default_rng(1).gamma(share, size=(DRAWS, kinds))


def ratio(part: Floats, whole: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.inf)


@cache
def _weights() -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_exponential((DRAWS, MOST_BLOCKS), dtype=np.float32)
