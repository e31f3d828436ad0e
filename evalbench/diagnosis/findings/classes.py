"""Which trials count against a recall, or against a metric of some classes only."""

from dataclasses import replace

import numpy as np

from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.metrics.classification import ClassCounts


def narrowed(analysis: Analysis, score: NumericScore) -> NumericScore:
    """The score with 0 for the trials that lower it, 1 for those that could have, and no value for the rest."""
    counts = None if score.metric is None else score.metric.estimator
    mistakes = counts.mistakes() if isinstance(counts, ClassCounts) else None
    if mistakes is None:
        return score
    could_lower, lowers = (flags.reshape(score.numbers.shape) for flags in mistakes)
    passes = ~lowers & ~analysis.has_status("failed")
    return replace(score, numbers=np.where(could_lower & ~np.isnan(score.numbers), passes, np.nan))
