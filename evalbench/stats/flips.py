"""Cases that flip between pass and fail over a series of runs: which flips are changes, and which are noise.

A flip counts for much if it parts a long streak of one result from a long streak of the other, in a case that seldom
flips. A run changed something if its flips in one direction count for more than those of any run do once each case's
results are shuffled. That is a permutation test, which allows for the number of runs.
"""

from typing import NamedTuple

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats

_SHUFFLES = 39  # Noise beats them all once in 40 times.
_WEIGHT_THAT_STANDS_ALONE = 3


class Flips(NamedTuple):
    """For each flip: its case, the run that first had the new result, whether that is a pass, and the streak before."""

    case: Codes
    run: Codes
    passes: Flags
    streak: Codes
    weight: Floats

    @property
    def step(self) -> Codes:
        """Its position in a flattened array of runs × (began to fail, began to pass)."""
        return self.run * 2 + self.passes


def find_flips(results: Floats, units: Codes, changed: Flags) -> tuple[Flips, Flags]:
    """All the flips in order of case and run, and which of them are more than noise.

    Args:
        results: Cases × runs: the share of the repeats that passed, or NaN.
        units: For each case, a number that it shares with those that may flip together by chance.
        changed: Runs × (for the worse, for the better): the changes that another test has already shown.
    """
    is_whole = (results == 0) | (results == 1)
    is_mixed = ((results > 0) & (results < 1)).any(axis=1)
    varies = (results == 0).any(axis=1) & (results == 1).any(axis=1)
    case, run = np.nonzero(is_whole & varies[:, None])
    passed = results[case, run] == 1
    flips = _flips(case, run, passed)
    totals = np.bincount(flips.step, flips.weight, changed.size)
    is_change = changed.ravel().copy()
    while True:
        # A case whose flips are all explained is no source of noise, and would only hide smaller changes.
        unexplained = np.bincount(flips.case[~is_change[flips.step]], minlength=len(results))
        if not is_mixed.any() and np.bincount(flips.case)[np.flatnonzero(unexplained)].max(initial=0) <= 1:
            # Nothing has been seen to be flaky, so any result that had been repeated was a case's usual one.
            return flips, is_change[flips.step] | (flips.streak > 1)
        noisy = unexplained[case] > 0
        found = ~is_change & (totals > _most_by_chance(case[noisy], run[noisy], passed[noisy], units))
        if not found.any():
            break
        is_change |= found
    is_steady = (unexplained == 0) & ~is_mixed
    return flips, is_change[flips.step] & (is_steady[flips.case] | (flips.weight >= _WEIGHT_THAT_STANDS_ALONE))


def _flips(case: Codes, run: Codes, passed: Flags) -> Flips:
    """The weight is the log of the number of orders that the two streaks could have had, over the case's flips."""
    from scipy.special import gammaln

    starts = np.flatnonzero(np.diff(case * 2 + passed, prepend=-1))
    lengths = np.diff(starts, append=len(case))
    is_flip = case[starts[1:]] == case[starts[:-1]]
    at = starts[1:][is_flip]
    before = lengths[:-1][is_flip]
    after = lengths[1:][is_flip]
    log_factorial = gammaln(np.arange(2 * lengths.max(initial=0) + 1) + 1)
    orders = log_factorial[before + after] - log_factorial[before] - log_factorial[after]
    return Flips(case[at], run[at], passed[at], before, orders / np.bincount(case[at])[case[at]])


def _most_by_chance(case: Codes, run: Codes, passed: Flags, units: Codes) -> float:
    """The seed is fixed, so that the same history always gets the same answer."""
    random = np.random.default_rng(0)
    distinct, unit = np.unique(units[case], return_inverse=True)
    most = 0.0
    for _ in range(_SHUFFLES):
        order = np.argsort(case + random.random((len(distinct), run.max(initial=0) + 1))[unit, run])
        shuffled = _flips(case, run, passed[order])
        most = max(most, np.bincount(shuffled.step, shuffled.weight).max(initial=0))
    return most + 1e-9  # A tie is no evidence, however the sums were rounded.
