"""A metric over one experiment's trials: which of them count, and its estimate on any variant and cases."""

from collections import OrderedDict
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.analysis.groups import find_groups
from evalbench.core.column import Column
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.scores import Score
from evalbench.metrics.base import ANSWER, Metric, Recorded
from evalbench.metrics.classification import Classification
from evalbench.stats.bootstrap import ANSWERED, HIGHEST, LOWEST, UNDEFINED, Bootstrapped, Sample

_MOST_KEPT = 1024


class MetricTrials:
    """Flags are cases × variants × repeats. A failed trial is `counted`, as the worst answer possible."""

    def __init__(self, results: Results, scorer: ScorerInfo, scores: Column[Score]) -> None:
        table, shape = results.table, results.shape
        failed = table.has_status("failed")
        has_output = table.has_status("ok") & scores.flags(lambda score: score.error is None)
        answers = [(score.metadata or {}).get(ANSWER) for score in scores]
        self.scorer = scorer
        self.metric = Metric.restore(scorer)
        self._recorded = Recorded(results.cases, answers, has_output, table.numbers)
        self.estimator = self.metric.estimator(self._recorded)
        self._applies = self.estimator.applies.reshape(shape)
        self.counted = self._applies & (has_output | failed).reshape(shape)
        worst = LOWEST if scorer.scale.higher_is_better else HIGHEST
        self._fill = np.where(failed, worst, ANSWERED).reshape(shape)
        self._kept = OrderedDict[int, Bootstrapped]()

    def per_trial(self) -> Floats:
        """How well each trial did, with NaN for those that do not count."""
        values = np.full(self.counted.size, np.nan)
        cases = np.arange(len(self.counted))
        for variant in range(self.counted.shape[1]):
            if len((sample := self.sample(variant, cases, cases)).trials):
                values[sample.trials] = self.estimator.per_trial(sample)
        return values

    def class_of(self, cases: Codes) -> str | None:
        """For a metric of classes: the expected label that just these cases have, if there is one."""
        return self._classes.get(cases.tobytes())

    @cached_property
    def _classes(self) -> dict[bytes, str]:
        cases = self._recorded.cases
        if not isinstance(self.metric, Classification) or cases.expected is None:
            return {}
        return {group.cases.tobytes(): group.value for group in find_groups(cases, [cases.expected])}

    def for_class(self, label: str) -> "MetricTrials":
        """The figure of that class alone. Raises `UsageError` if the label is no class."""
        assert isinstance(self.metric, Classification)
        other = copy(self)
        other.metric = replace(self.metric, positive=label, labels=None)
        other.estimator = other.metric.estimator(self._recorded)
        other._kept = OrderedDict()
        return other

    def can_count(self, unknown: Flags | None = None) -> Flags:
        return self.counted if unknown is None else np.asarray(self.counted | (unknown & self._applies))

    def sample(self, variant: int, cases: Codes, ranks: Codes, unknown: Flags | None = None, fill: int = 0) -> Sample:
        """`ranks` orders these cases' units. The `unknown` trials count too, with that `fill`."""
        counted = self.can_count(unknown)[cases, variant]
        fills = self._fill[cases, variant]
        if unknown is not None:
            fills = np.where(unknown[cases, variant] & (fills == ANSWERED), fill, fills)
        row, repeat = np.nonzero(counted)
        trials = np.ravel_multi_index((cases[row], np.full_like(row, variant), repeat), self.counted.shape)
        units = np.unique(ranks[row], return_inverse=True)[1]
        return Sample(np.asarray(trials), 1 / counted.sum(axis=1)[row], units, fills[row, repeat])

    def estimate(self, sample: Sample) -> Bootstrapped:
        """A display asks for the same one under every baseline, so the latest are kept."""
        if not len(sample.trials):
            return UNDEFINED
        key = hash((sample.trials.tobytes(), sample.fill.tobytes()))
        found = self._kept[key] = self._kept.pop(key) if key in self._kept else self.estimator.estimate(sample)
        if len(self._kept) > _MOST_KEPT:
            self._kept.popitem(last=False)
        return found
