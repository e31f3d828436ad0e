"""Running counts and means, for progress reports."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from time import monotonic

from evalbench.types.progress import Progress
from evalbench.types.results import Results, Scale, State
from evalbench.types.scores import worst_value
from evalbench.types.trial import ModelCall, Trial, total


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

    def mean(self, variant: str, failed: int) -> float | None:
        amount = self.sums.get(variant, 0.0) + failed * worst_value(self.scale, self.lowest, self.highest)
        number = self.counts[variant] + failed
        return amount / number if number else None


class Tally:
    def __init__(self, results: Results, trials_to_do: int, scorers: Collection[str]) -> None:
        self._results, self._total = results, trials_to_do
        self._scorers = [info for info in results.scorers if info.name in scorers]
        self._began = monotonic()
        self._done = self._errors = self._new_calls = self._cached_calls = 0
        self._last_error: str | None = None
        self._failed = Counter(trial.variant for trial in results.trials if trial.status == "failed")
        self._scores: dict[tuple[str, str], _RunningScore] = {}
        self.spent: float | None = 0.0

    def count_calls(self, calls: Iterable[ModelCall]) -> None:
        for call in calls:
            if call.cached:
                self._cached_calls += 1
            else:
                self._new_calls += 1
                self.spent = total([self.spent, call.cost])

    def count_trial(self, trial: Trial) -> None:
        """Once for each trial that is through with both its task and its scorers."""
        self._done += 1
        error = trial.error
        if trial.status == "failed":
            self._failed[trial.variant] += 1
        for info in self._scorers:
            scorer = info.name
            if (grading := trial.scored.get(scorer)) is None:
                continue
            error = error or grading.error
            for key, score in grading.scores.items():
                error = error or score.error
                if isinstance(score.value, bool | float):
                    if (scorer, key) not in self._scores:
                        self._scores[scorer, key] = _RunningScore(info.scales.get(key, info.scale))
                    self._scores[scorer, key].add(trial.variant, score.value)
        if error:
            self._errors += 1
            self._last_error = error

    def snapshot(self, state: State = "unfinished") -> Progress:
        means = {
            variant: {
                key or scorer: mean
                for (scorer, key), score in self._scores.items()
                if (mean := score.mean(variant, self._failed[variant])) is not None
            }
            for variant in self._results.variant_names
        }
        return Progress(
            name=self._results.name,
            state=state,
            done=self._done,
            total=self._total,
            errors=self._errors,
            last_error=self._last_error,
            seconds=monotonic() - self._began,
            new_calls=self._new_calls,
            cached_calls=self._cached_calls,
            spent=self.spent,
            means=means,
        )
