"""A percentile of latency, cost or tokens."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from evalbench._util.arrays import Floats
from evalbench._util.names import require
from evalbench.core.cases import Cases
from evalbench.core.scores import Scale, Score
from evalbench.errors import UsageError
from evalbench.metrics.base import USAGE_COLUMNS, Estimator, Metric, Recorded
from evalbench.scorers.base import ScorerDescription
from evalbench.stats.bootstrap import ANSWERED, LOWEST, Bootstrapped, Sample, unseen

_BINS = 400


@dataclass(repr=False)
class percentile(Metric):
    """A percentile of the trials' latency, cost or tokens, where lower is better: `percentile("latency", 95)`.

    A failed trial counts as the highest value of any trial, or crashing would look fast and cheap. A high percentile
    needs many cases: with fewer than 72, the interval of the 95th has no upper end.

    Args:
        column: `"latency"`, `"cost"`, `"tokens"`, `"input_tokens"` or `"output_tokens"`.
        q: From 0 to 100. A number between 0 and 1 is read as a share, so 0.95 is the 95th too.
    """

    column: str
    q: float
    scale = Scale(higher_is_better=False, range=(0.0, np.inf))

    def __post_init__(self) -> None:
        require(str(self.column), USAGE_COLUMNS, "column for percentile")
        if not (isinstance(self.q, Real) and 0 < float(self.q) < 100):
            raise UsageError(f"q lies between 0 and 100, as in percentile({self.column!r}, 95), not {self.q!r}.")

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), checks=str(self.column))

    def __call__(self) -> Score:
        """There is nothing to record, as every trial has its usage."""
        return Score(None)

    def estimator(self, recorded: Recorded) -> Estimator:
        return _Quantile(recorded, self.column, self.q if self.q < 1 else self.q / 100)


class _Quantile(Estimator):
    def __init__(self, recorded: Recorded, column: str, share: float) -> None:
        self._values = np.array(recorded.usage(column), float)
        self._share = share
        is_known = ~np.isnan(self._values)
        self.applies = is_known | (~recorded.has_output & is_known.any())
        if recorded.has_output.any() and not is_known.any():
            self.problem = f"the {column} of no trial is known"

    def estimate(self, sample: Sample) -> Bootstrapped:
        values = self.per_trial(sample)
        share = self._share
        edges = np.unique(values)
        if len(edges) > _BINS:  # Most edges go where the draws will fall.
            reach = 5 * np.sqrt(share * (1 - share) / (sample.units.max() + 1))
            near = np.linspace(share - reach, share + reach, _BINS).clip(0, 1)
            edges = np.unique(np.quantile(values, [*near, *np.linspace(0, 1, 101)], method="nearest"))
        edges = np.array([0, *edges, np.inf])

        def quantile(counts: Floats) -> Floats:
            so_far = counts.cumsum(axis=-1)
            return np.asarray(edges[(so_far < share * so_far[..., -1:]).sum(axis=-1)])

        sums = sample.histogram(np.searchsorted(edges, values), len(edges))
        low, high = (unseen() * sample.unit_size * end for end in np.eye(len(edges))[[0, -1]])
        return sample.bootstrap(sums, quantile, low, high)._replace(value=float(np.quantile(values, share)))

    def per_trial(self, sample: Sample) -> Floats:
        extremes = [np.nanmin(self._values), np.nanmax(self._values)]
        return np.where(
            sample.fill == ANSWERED, self._values[sample.trials], np.where(sample.fill == LOWEST, *extremes)
        )
