"""Deciding, while a run goes on, that a variant's comparison with the first is settled."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from evalbench.analysis.anytime import EValue, launch_order
from evalbench.analysis.intervals import ALPHA
from evalbench.analysis.units import cluster_codes
from evalbench.types.results import Results
from evalbench.types.trial import Trial

Bounds = tuple[float, float]
"""The least and the most that a value can be, as a share of the score's range. They differ where it is a gap."""


class EarlyStop:
    """Reads the evidence in launch order, since the trials that finish first are not a random few."""

    def __init__(self, results: Results, notice: Callable[[str], None]) -> None:
        self._results, self._notice, self._scorer = results, notice, results.scorers[0]
        self._baseline, *others = results.variant_names
        clusters = cluster_codes(results.cases)
        order = launch_order(results.cases.ids, clusters).tolist()
        self._units = [
            list(cases) for _, cases in groupby(order, lambda case: case if clusters is None else clusters[case])
        ]
        self._largest = max(map(len, self._units))
        self._open = {variant: _SequentialTest() for variant in others}
        self._needed = math.log(len(others) / ALPHA)
        self._done: set[int] = set()
        self._key: str | None = None
        self._can_stop = True

    def trials(self) -> Iterator[Trial]:
        """The unfinished trials in launch order, leaving out a variant's from when it is settled."""
        results, size = self._results, len(self._results.variants) * self._results.repeats
        for case in (case for unit in self._units for case in unit):
            for trial in results.trials[case * size : (case + 1) * size]:
                if (
                    self._open
                    and not trial.finished
                    and (trial.variant == self._baseline or trial.variant in self._open)
                ):
                    yield trial

    def count(self, trial: Trial) -> None:
        """Once for each trial that is through with its task and its scorers."""
        self._done.add(self._results.position(trial.case, trial.variant, trial.repeat))
        for variant, test in list(self._open.items()):
            while (
                self._can_stop and test.read < len(self._units) and self._is_complete(self._units[test.read], variant)
            ):
                if test.add(self._difference(self._units[test.read], variant)) > self._needed and self._can_stop:
                    del self._open[variant]
                    break

    def _is_complete(self, cases: list[int], variant: str) -> bool:
        return all(
            position in self._done
            for case in cases
            for name in (variant, self._baseline)
            for position in self._repeats(case, name)
        )

    def _repeats(self, case: int, variant: str) -> range:
        return range(first := self._results.position(case, variant), first + self._results.repeats)

    def _difference(self, cases: list[int], variant: str) -> Bounds:
        least = most = 0.0
        for case in cases:
            if (ours := self._mean(case, variant)) and (theirs := self._mean(case, self._baseline)):
                least, most = least + ours[0] - theirs[1], most + ours[1] - theirs[0]
        return least / self._largest, most / self._largest

    def _mean(self, case: int, variant: str) -> Bounds | None:
        spans = [
            span for position in self._repeats(case, variant) if (span := self._bounds(self._results.trials[position]))
        ]
        return (
            (sum(low for low, _ in spans) / len(spans), sum(high for _, high in spans) / len(spans)) if spans else None
        )

    def _bounds(self, trial: Trial) -> Bounds | None:
        grading = trial.scored.get(self._scorer.name)
        if self._key is None and grading is not None:
            self._key = next(
                (key for key, score in grading.scores.items() if isinstance(score.value, bool | float)), None
            )
        scale = self._scorer.scales.get(self._key or "", self._scorer.scale)
        if trial.status == "failed":
            return (0.0, 0.0) if scale.higher_is_better else (1.0, 1.0)
        score = None if grading is None else grading.scores.get(self._key or "")
        if grading is None or grading.error or (score is not None and score.error):
            return 0.0, 1.0
        if score is None or score.value is None:
            return None
        lowest, highest = scale.range or (0.0, 1.0)
        if isinstance(score.value, str) or not lowest <= score.value <= highest:
            self._give_up()
            return None
        return (share := (score.value - lowest) / (highest - lowest)), share

    def _give_up(self) -> None:
        if self._can_stop:
            self._can_stop = self._results.stops_early = False
            self._notice(f"{self._scorer.name} is no number from 0 to 1 and declares no range, so every case will run.")


class _SequentialTest:
    """An e-value for each direction, which takes every gap as the worst for that direction."""

    def __init__(self) -> None:
        self.read = 0
        self._e_values, self._totals = (EValue(), EValue()), [0.0, 0.0]

    def add(self, difference: Bounds) -> float:
        """The log of the evidence for a lead that no gap could explain."""
        self.read += 1
        evidence = 0.0
        for side, value in enumerate((difference[0], -difference[1])):
            self._totals[side] += value
            [log_e] = self._e_values[side].add(np.array([value]))
            evidence = max(evidence, log_e if self._totals[side] > 0 else 0.0)
        return evidence
