"""The area under the ROC curve."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evalbench._util.arrays import Floats
from evalbench._util.names import suggest
from evalbench.errors import UsageError
from evalbench.metrics.base import Estimator, OutputMetric, Recorded, read_number
from evalbench.metrics.labels import label_key, positive_class
from evalbench.stats.bootstrap import ANSWERED, LOWEST, UNDEFINED, Bootstrapped, Sample, ratio, unseen

_BINS = 256
_INFINITE = {"inf": sys.float_info.max, "-inf": -sys.float_info.max}  # The log of a probability of 0 is one.


@dataclass(repr=False)
class auc(OutputMetric):
    """The area under the ROC curve: the chance that a positive case gets a higher number than a negative one.

    Each output is a number, such as a probability, that is higher for the positive class. `30%` is 0.3. An output
    with no number counts as a failed trial does: it is ranked on the wrong side of all the others.

    Args:
        positive: The expected label of the positive class, against all others. By default `True`, 1 or `yes`.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the number out of the output.
    """

    positive: Any = field(default=None, kw_only=True)
    per_trial_name = "ranked_right"
    version = 2

    def read(self, answer: Any, expected: Any) -> float:
        return _INFINITE.get(label_key(answer)) or read_number(answer, percent=0.01)

    def estimator(self, recorded: Recorded) -> Estimator:
        labels = [label_key(value) for value in self.expected_in(recorded.cases)]
        classes = set(labels) - {""}
        if len(classes) < 2:
            raise UsageError("auc needs both positive and negative cases, and the expected answers are all the same.")
        if (positive := positive_class(self.positive, classes, "auc")) not in classes:
            raise UsageError(f"auc: no case has the expected label {positive!r}. {suggest(positive, classes)}")
        return _Ranking(recorded.per_trial(np.array(labels, dtype=object)), positive, recorded.answers)


class _Ranking(Estimator):
    def __init__(self, labels: Any, positive: str, answers: list[float | None]) -> None:
        self.applies = labels != ""
        self._is_positive = labels == positive
        self._numbers = np.array(answers, float)

    def estimate(self, sample: Sample) -> Bootstrapped:
        is_positive, ranks, counts = self._ranked(sample)
        if not counts.any(axis=1).all():
            return UNDEFINED
        # The draws need only the bins, whose first and last are for the unseen cases.
        bins = np.arange(counts.shape[1])
        if len(bins) > _BINS:
            bins = (ratio(counts, counts.sum(axis=1, keepdims=True)).mean(axis=0).cumsum() * _BINS).astype(int)
        size = int(bins[-1]) + 3
        sums = sample.histogram(is_positive * size + bins[ranks] + 1, 2 * size)
        cases = unseen(2, 0.3) * sample.unit_size
        ends = np.eye(2 * size)
        low = cases @ ends[[size - 1, size]]
        high = cases @ ends[[0, -1]]
        binned = sample.bootstrap(sums, _area, low, high)
        shift = (value := float(_area(counts.ravel()))) - binned.value
        return Bootstrapped(value, binned.lows + shift, binned.highs + shift)

    def per_trial(self, sample: Sample) -> Floats:
        """The share of the other class that is on the right side of each trial."""
        is_positive, ranks, counts = self._ranked(sample)
        below = ratio(counts.cumsum(axis=1) - counts / 2, counts.sum(axis=1, keepdims=True))
        return np.asarray(np.where(is_positive, below[0, ranks], 1 - below[1, ranks]).clip(0, 1))

    def _ranked(self, sample: Sample) -> tuple[Any, Any, Floats]:
        """Each trial's class and rank, and the weight of (negatives, positives) × ranks."""
        is_positive = self._is_positive[sample.trials]
        numbers = self._numbers[sample.trials]
        fill = np.where((sample.fill == ANSWERED) & np.isnan(numbers), LOWEST, sample.fill)
        numbers = np.where(fill == ANSWERED, numbers, np.where((fill > 0) == is_positive, np.inf, -np.inf))
        distinct, ranks = np.unique(numbers, return_inverse=True)
        counts = np.bincount(is_positive * len(distinct) + ranks, sample.weights, 2 * len(distinct))
        return is_positive, ranks, counts.reshape(2, -1).astype(float)


def _area(counts: Floats) -> Floats:
    negatives, positives = np.split(counts, 2, axis=-1)
    pairs = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=-1)
    return ratio(pairs, positives.sum(axis=-1) * negatives.sum(axis=-1))
