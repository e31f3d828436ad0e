"""A variant's mean from a random sample of labels, as draws that can be set against another variant's.

Outputs are drawn one by one, so a test on pairs would use few of the labels. A case has the same random weight for
every variant, so the cases that do have a label on both sides still count as pairs.
"""

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.stats.bootstrap import ANSWERED, UNDEFINED, Bootstrapped, Sample, unseen
from evalbench.stats.intervals import widening


def estimate_from_labels(
    analysis: Analysis, score: NumericScore, variant: int, cases: Codes, unknown: Flags | None, fill: int
) -> tuple[Bootstrapped, int]:
    """As `Analysis.estimate` is for a metric."""
    values, weights = analysis.case_means(score, variant, cases, unknown, fill)
    assert score.sample is not None
    assert weights is not None
    labelled = np.flatnonzero(weights)
    if not len(labelled):
        return UNDEFINED, 0
    ranks = analysis.launch_ranks[cases[labelled]]
    sample = Sample(labelled, weights[labelled], ranks, np.full(len(labelled), ANSWERED))
    sums = sample.sums(np.column_stack([values[labelled], np.ones(len(labelled))]))
    lowest, highest = score.extremes
    unseen_weight = unseen() * sample.unit_size
    drawn = sample.bootstrap(sums, _mean, unseen_weight * [lowest, 1], unseen_weight * [highest, 1])
    units = len(set(ranks.tolist()))
    mean, lows, highs = drawn.widened(widening(units, is_anytime=bool(analysis.stopping)))
    return Bootstrapped(mean, *score.sample.widened((lows, highs), variant, score.extremes)), units


def _mean(totals: Floats) -> Floats:
    return totals[..., 0] / totals[..., 1]
