"""Pearson's and Spearman's correlation."""

import re
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from evalbench._util.arrays import Floats
from evalbench._util.names import require
from evalbench.core.scores import Scale
from evalbench.errors import UsageError
from evalbench.metrics.base import Estimator, OutputMetric, Recorded, read_number
from evalbench.scorers.fields import NoAnswer
from evalbench.scorers.text import quoted
from evalbench.stats.bootstrap import ANSWERED, HIGHEST, LOWEST, UNDEFINED, Bootstrapped, Sample, ratio, unseen

Method = Literal["pearson", "spearman"]

_MOST_SPLITS = 32
_OUT_OF = re.compile(r"(?<=\d) ?(?:/|out of) ?(?:5|10|100)\b(?![.,]\d)")


@dataclass(repr=False)
class correlation(OutputMetric):
    """How closely the numbers in the outputs follow the expected numbers, from −1 to 1.

    Outputs that are all the same have a correlation of 0. An output with no number counts as a failed trial does: it
    gets the highest or the lowest number that any trial gave, whichever is worse.

    Args:
        method: `"pearson"` for a straight line, or `"spearman"` for the same order.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the number out of the output.
    """

    method: Method = "pearson"
    scale = Scale(range=(-1.0, 1.0))
    per_trial_name = "agreement"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(str(self.method), get_args(Method), "method")

    def read(self, answer: Any, expected: Any) -> float:
        return read_number(_OUT_OF.sub("", answer) if isinstance(answer, str) else answer)

    def estimator(self, recorded: Recorded) -> Estimator:
        expected = np.array([*map(_expected_number, self.expected_in(recorded.cases))])
        return _Pairs(np.array(recorded.answers, float), recorded.per_trial(expected), self.method == "spearman")


class _Pairs(Estimator):
    def __init__(self, answers: Floats, expected: Floats, by_rank: bool) -> None:
        self.applies = ~np.isnan(expected)
        self._expected = expected
        self._by_rank = by_rank
        self._answers = _ranks(answers) if by_rank else answers
        seen = np.unique(self._answers[~np.isnan(answers)])
        self._extremes = (seen[0], seen[-1]) if len(seen) > 1 else (seen.sum() - 1, seen.sum() + 1)

    def estimate(self, sample: Sample) -> Bootstrapped:
        x, y = self._standardised(sample)
        if not y.any():
            return UNDEFINED
        sums = sample.sums(np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y]))
        # The unseen case agrees perfectly, or disagrees about three times as much as the usual one.
        case = unseen(1, 0.5) * sample.unit_size
        far = np.clip(4.5 * (1 - _correlation(sums.sum(axis=0))), 0.1, 1)
        return sample.bootstrap(sums, _correlation, case * [1, 0, 0, far, far, -far], case * [1, 0, 0, 1, 1, 1])

    def per_trial(self, sample: Sample) -> Floats:
        """1 where the answer and the expected number lie equally far from their means, and less otherwise."""
        x, y = self._standardised(sample)
        return np.maximum(1 - (x - y) ** 2 / 2, -1)

    def _standardised(self, sample: Sample) -> tuple[Floats, Floats]:
        x = self._answers[sample.trials]
        expected = self._expected[sample.trials]
        fill = np.where((sample.fill == ANSWERED) & np.isnan(x), LOWEST, sample.fill)
        y = self._scaled(expected, sample)
        (lowest, highest) = self._extremes
        if (is_ideal := fill == HIGHEST).any():
            x = np.where(is_ideal, np.interp(y, [y.min(), y.max()], self._extremes), x)
        if self._by_rank:  # Past all the others, and among themselves in the wrong order.
            lowest = lowest - 1 - (y - y.min())
            highest = highest + 1 + (y.max() - y)
        if not (is_failed := fill == LOWEST).any():
            return self._scaled(x, sample), y
        # Failed trials below some expected number get the highest answer, and the others the lowest.
        splits = np.unique(np.quantile(y[is_failed], np.linspace(0, 1, _MOST_SPLITS), method="nearest"))
        filled = (np.where(is_failed, np.where(y < split, highest, lowest), x) for split in (*splits, np.inf))
        return min((self._scaled(one, sample) for one in filled), key=lambda one: (one * y * sample.weights).sum()), y

    def _scaled(self, values: Floats, sample: Sample) -> Floats:
        if values.min() == values.max():
            return np.zeros(len(values))
        values = _ranks(values) if self._by_rank else values
        values = values - np.average(values, weights=sample.weights)
        values = values / np.abs(values).max()
        return np.asarray(values / np.sqrt(np.average(values**2, weights=sample.weights)))


def _ranks(values: Floats) -> Floats:
    return np.asarray(pd.Series(values).rank())


def _correlation(sums: Floats) -> Floats:
    size, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
    return ratio(size * xy - x * y, np.sqrt((size * xx - x * x) * (size * yy - y * y))).clip(-1, 1)


def _expected_number(value: Any) -> float:
    try:
        return np.nan if value is None else read_number(value)
    except NoAnswer:
        raise UsageError(f"correlation needs a number as each expected answer, and one is {quoted(value)}.") from None
