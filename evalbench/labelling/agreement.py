"""How well a judge agrees with people, and what its scores then say about the truth."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.stats.intervals import ALPHA, UNKNOWN, Interval
from evalbench.stats.units import Units

_FOLDS = 5


def kappa(counts: NDArray[np.int_]) -> float:
    """Cohen's, from a square confusion matrix. NaN if everyone only ever gave one label."""
    total = counts.sum()
    by_chance = float(counts.sum(axis=0) @ counts.sum(axis=1) / total**2)
    return float(counts.trace() / total - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan


@dataclass(frozen=True)
class Costs:
    false_positive: float
    false_negative: float

    def mean(self, guessed: Flags, truth: Flags) -> float:
        return float(np.mean(self.false_positive * (guessed & ~truth) + self.false_negative * (~guessed & truth)))


def best_threshold(scores: Floats, truth: Flags, costs: Costs) -> float:
    """The cheapest cut-off, midway between two scores. At or above it means yes."""
    values, places = np.unique(scores, return_inverse=True)
    yes_below, no_below = (np.append(0, np.bincount(places, side).cumsum()) for side in (truth, ~truth))
    cost = costs.false_negative * yes_below + costs.false_positive * (no_below[-1] - no_below)
    cuts = np.concatenate([values[:1], (values[:-1] + values[1:]) / 2, [math.inf]])
    cheapest = np.flatnonzero(np.isclose(cost, cost.min()))
    return float(cuts[cheapest[len(cheapest) // 2]])


def held_out_guesses(scores: Floats, truth: Flags, sources: Codes, costs: Costs) -> Flags:
    """Each trial as judged by a threshold that was chosen without its label. Otherwise it would be overfitted."""
    labels = int(sources.max()) + 1
    folds = np.random.default_rng(0).permutation(labels)[sources] % _FOLDS
    guesses = np.zeros(len(scores), dtype=bool)
    for held_out in (folds == fold for fold in range(min(_FOLDS, labels))):
        guesses[held_out] = scores[held_out] >= best_threshold(scores[~held_out], truth[~held_out], costs)
    return guesses


def corrected_mean(
    judged: Units, scores: Floats, labels: Floats, weights: Floats, size: float, span: float
) -> tuple[float, Interval]:
    """What people's mean over all trials would be, from the judge's and from a random few that have both.

    This is prediction-powered inference with a tuned slope (Angelopoulos et al., 2023, PPI++). The slope
    falls to zero for a useless judge, which leaves the labels' own mean.
    `weights` says how many trials each label stands for, and `size` is how many independent labels these are worth.
    """
    from scipy.special import stdtrit

    if size < 3:
        return math.nan, UNKNOWN
    spread, covariance = np.cov(scores, labels, aweights=weights, bias=True)[0]
    slope = max(0.0, float(covariance / spread)) if np.ptp(scores) else 0.0
    residuals = Units(labels - slope * scores, weights)
    # One pseudo-observation of a disagreement, since a few labels can miss a judge's mistakes altogether.
    residual_variance = (residuals.average((residuals.values - residuals.mean) ** 2) * size + span**2) / (size - 1)
    stderr = math.sqrt(residual_variance / size + (slope * judged.stderr) ** 2)
    mean = residuals.mean + slope * judged.mean
    margin = float(stdtrit(size - 2, 1 - ALPHA / 2)) * stderr
    return mean, (mean - margin, mean + margin)
