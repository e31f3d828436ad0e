"""Which trials count against a recall, or against a metric of some classes only."""

from dataclasses import replace
from typing import Any

import numpy as np

from evalbench.analysis.scores import Analysis, Flags, NumericScore
from evalbench.metrics.classification import Classification


def narrowed(analysis: Analysis, score: NumericScore) -> NumericScore:
    """The score with 0 for the trials that lower it, 1 for those that could have, and no value for the rest."""
    if score.metric is None or not isinstance(metric := score.metric.metric, Classification):
        return score
    has_all_classes = metric.positive is None and metric.labels is None and metric.average != "binary"
    if has_all_classes and metric.recall_weight < 1:
        return score
    counts: Any = score.metric.estimator
    truth, guesses, hits = (table[:, :-1] for table in (counts._truth, counts._guesses, counts._hits))
    expected, given, found = (
        np.asarray(table.sum(axis=1)).reshape(score.numbers.shape) for table in (truth, guesses, hits)
    )
    can_miss: Flags = (expected > 0) & (metric.recall_weight > 0)
    can_add: Flags = (expected < truth.shape[1]) & (metric.recall_weight < 1)
    lowers = (can_miss & (found < expected)) | (can_add & (found < given)) | (analysis.status == "failed")
    return replace(score, numbers=np.where((can_miss | can_add) & ~np.isnan(score.numbers), ~lowers, np.nan))
