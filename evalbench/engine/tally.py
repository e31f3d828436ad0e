"""Running counts and means, for progress reports."""

import math
import threading
from array import array
from bisect import bisect
from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass, field
from time import monotonic

from evalbench.core.messages import Usage
from evalbench.core.progress import FailedTrial, Progress
from evalbench.core.results import Results
from evalbench.core.scores import Scale, bounds_of, worst_value
from evalbench.core.trial import Trial

_SHORTEST_WINDOW = 1.5
_FAILURES_KEPT = 5


@dataclass
class _RunningScore:
    scale: Scale
    sums: dict[str, float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    lowest: float = 0.0
    highest: float = 0.0

    def add(self, variant: str, value: float) -> None:
        self.sums[variant] = self.sums.get(variant, 0.0) + value
        self.counts[variant] += 1
        if not self.lowest <= value <= self.highest:
            self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)

    def is_poor(self, value: float) -> bool:
        """Whether it is in the worse half of the range. Without a range, nothing says so."""
        bounds = bounds_of(self.scale, self.lowest, self.highest)
        if bounds is None or not all(map(math.isfinite, bounds)):
            return False
        middle = sum(bounds) / 2
        return value < middle if self.scale.higher_is_better else value > middle

    def mean(self, variant: str, failed: int) -> float | None:
        amount = self.sums.get(variant, 0.0) + failed * worst_value(self.scale, self.lowest, self.highest)
        number = self.counts[variant] + failed
        return amount / number if number else None


class Tally:
    def __init__(self, results: Results, scorers: Collection[str]) -> None:
        self.total = 0
        self.scorers = {info.name: info for info in results.scorers if info.name in scorers}
        self._results = results
        self._began = monotonic()
        self._errors = self._cached_calls = 0
        self._done_at = array("d")
        self._has_usage: dict[str, bool] = {}
        self._last_error: str | None = None
        self._failed = Counter[str]()
        self._scores: dict[tuple[str, str], _RunningScore] = {}
        self._failures = deque[Trial](maxlen=_FAILURES_KEPT)
        self._paid = Usage(0, 0, 0.0, calls=0)
        self._lock = threading.Lock()

    @property
    def done(self) -> int:
        return len(self._done_at)

    @property
    def without_usage(self) -> list[str]:
        """The variants that gave outputs, and made no model call that is known."""
        return [variant for variant, has_usage in self._has_usage.items() if not has_usage]

    def count_payment(self, usage: Usage) -> None:
        with self._lock:
            self._paid += usage

    def count_cached(self, usage: Usage | None) -> None:
        self._cached_calls += usage.cached_calls if usage else 0

    def count_trial(self, trial: Trial, *, is_new: bool) -> None:
        """Once for each trial that is through with both its task and its scorers. Earlier runs' count in the means."""
        if is_new:
            self._done_at.append(monotonic())
        if trial.status == "ok" and not self._has_usage.get(trial.variant):
            self._has_usage[trial.variant] = trial.usage is not None
        if trial.status == "failed":
            self._failed[trial.variant] += 1
        error = trial.error
        is_poor = False
        for scorer, info in self.scorers.items():
            result = trial.scored.get(scorer)
            if result is None:
                continue
            error = error or result.error
            for key, score in result.scores.items():
                error = error or score.error
                if not isinstance(score.value, bool | float):
                    continue
                if (scorer, key) not in self._scores:
                    self._scores[scorer, key] = _RunningScore(info.scales.get(key, info.scale))
                running = self._scores[scorer, key]
                running.add(trial.variant, score.value)
                if running is next(iter(self._scores.values())):
                    is_poor = running.is_poor(score.value)
        if is_new and (error or is_poor):
            self._failures.appendleft(trial)
        if is_new and error:
            self._errors += 1
            self._last_error = error

    def snapshot(self) -> Progress:
        return Progress(
            name=self._results.name,
            state="running",
            done=self.done,
            total=self.total,
            errors=self._errors,
            last_error=self._last_error,
            failures=[FailedTrial(trial, self._results.cases) for trial in self._failures],
            seconds=monotonic() - self._began,
            new_calls=self._paid.calls,
            cached_calls=self._cached_calls,
            spent=self._paid.cost,
            means={variant: self._means(variant) for variant in self._results.variant_names},
            pace=self._pace(),
        )

    def _means(self, variant: str) -> dict[str, float]:
        means = {}
        for (scorer, key), score in self._scores.items():
            mean = score.mean(variant, self._failed[variant])
            if mean is not None:
                means[key or scorer] = mean
        return means

    def _pace(self) -> float:
        """Over the last two thirds of the run. A resume starts with a burst of replies that the cache still had."""
        window = (monotonic() - self._began) * 2 / 3
        if window < _SHORTEST_WINDOW:
            return 0.0
        return (len(self._done_at) - bisect(self._done_at, monotonic() - window)) / window
