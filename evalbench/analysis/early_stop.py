"""Deciding, while a run goes on, which variants need no more trials."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import groupby, permutations

import numpy as np

from evalbench.core.results import Results
from evalbench.core.scores import Scale, ScorerResult
from evalbench.core.trial import Status, Trial
from evalbench.stats.anytime import EValue, launch_order
from evalbench.stats.intervals import ALPHA
from evalbench.stats.units import cluster_codes

Bounds = tuple[float, float]
"""The least and the most that a value can be, as a share of the score's range. They differ where it is a gap."""


class EarlyStop(ABC):
    """Reads the evidence in launch order, since the trials that finish first are not a random few."""

    def __init__(self, results: Results, notice: Callable[[str], None]) -> None:
        self._results = results
        self._notice = notice
        self._scorer = results.scorers[0]
        clusters = cluster_codes(results.cases)
        order = launch_order(results.cases.ids, clusters).tolist()
        self._units = [
            list(cases) for _, cases in groupby(order, lambda case: case if clusters is None else clusters[case])
        ]
        self._largest = max(map(len, self._units))
        self._needed = math.log((len(results.variants) - 1) / ALPHA)
        self._done: dict[int, tuple[Status, ScorerResult | None]] = {}
        self._key: str | None = None
        self.can_stop = True

    def positions(self) -> Iterator[int]:
        """The trials in launch order, leaving out a variant's from when it is settled."""
        for case in (case for unit in self._units for case in unit):
            for variant in self._results.variant_names:
                yield from (position for position in self._repeats(case, variant) if self._runs(variant))

    def count(self, trial: Trial) -> None:
        """Once for each trial that is through with its task and its scorers."""
        position = self._results.position(trial.case, trial.variant, trial.repeat)
        self._done[position] = trial.status, trial.scored.get(self._scorer.name)
        self._read_on()

    @abstractmethod
    def _runs(self, variant: str) -> bool: ...

    @abstractmethod
    def _read_on(self) -> None: ...

    @property
    def _scale(self) -> Scale:
        return self._scorer.scales.get(self._key or "", self._scorer.scale)

    def _is_complete(self, unit: int, variants: list[str]) -> bool:
        return (
            self.can_stop
            and unit < len(self._units)
            and all(
                position in self._done
                for case in self._units[unit]
                for name in variants
                for position in self._repeats(case, name)
            )
        )

    def _repeats(self, case: int, variant: str) -> range:
        first = self._results.position(case, variant)
        return range(first, first + self._results.repeats)

    def _mean(self, case: int, variant: str) -> Bounds | None:
        spans = [span for position in self._repeats(case, variant) if (span := self._bounds(*self._done[position]))]
        return (
            (sum(low for low, _ in spans) / len(spans), sum(high for _, high in spans) / len(spans)) if spans else None
        )

    def _bounds(self, status: Status, result: ScorerResult | None) -> Bounds | None:
        if self._key is None and result is not None:
            self._key = next(
                (key for key, score in result.scores.items() if isinstance(score.value, bool | float)), None
            )
        scale = self._scale
        if status == "failed":
            return (0.0, 0.0) if scale.higher_is_better else (1.0, 1.0)
        score = None if result is None else result.scores.get(self._key or "")
        if result is None or result.error or (score is not None and score.error):
            return 0.0, 1.0
        if score is None or score.value is None:
            return None
        lowest, highest = scale.range or (0.0, 1.0)
        if isinstance(score.value, str) or not lowest <= score.value <= highest:
            self._give_up()
            return None
        share = (score.value - lowest) / (highest - lowest)
        return share, share

    def _give_up(self) -> None:
        if self.can_stop:
            self.can_stop = False
            self._notice(f"{self._scorer.name} is no number from 0 to 1 and declares no range, so every case will run.")


class AgainstBaseline(EarlyStop):
    """Stops each variant once its comparison with the first is settled."""

    def __init__(self, results: Results, notice: Callable[[str], None]) -> None:
        super().__init__(results, notice)
        self._baseline, *others = results.variant_names
        self._open = {variant: _SequentialTest() for variant in others}

    def _runs(self, variant: str) -> bool:
        return variant in self._open or (variant == self._baseline and bool(self._open))

    def _read_on(self) -> None:
        for variant, test in list(self._open.items()):
            while self._is_complete(test.read, [variant, self._baseline]):
                if test.add(self._difference(self._units[test.read], variant)) > self._needed and self.can_stop:
                    del self._open[variant]
                    break

    def _difference(self, cases: list[int], variant: str) -> Bounds:
        least = most = 0.0
        for case in cases:
            ours = self._mean(case, variant)
            theirs = self._mean(case, self._baseline) if ours else None
            if ours and theirs:
                least = least + ours[0] - theirs[1]
                most = most + ours[1] - theirs[0]
        return least / self._largest, most / self._largest


class Race(EarlyStop):
    """Drops each variant once another clearly beats it. The best is dropped at most 5% of the time."""

    def __init__(self, results: Results, notice: Callable[[str], None]) -> None:
        super().__init__(results, notice)
        self._open = results.variant_names
        self._read = 0
        self._e_values = {pair: EValue() for pair in permutations(self._open, 2)}
        self._leads = dict.fromkeys(self._e_values, 0.0)

    def _runs(self, variant: str) -> bool:
        return not self.can_stop or (variant in self._open and len(self._open) > 1)

    def _read_on(self) -> None:
        while len(self._open) > 1 and self._is_complete(self._read, self._open):
            cases = [{name: self._merit(case, name) for name in self._open} for case in self._units[self._read]]
            self._read += 1
            beaten = set()
            for pair in permutations(self._open, 2):
                both = (map(merits.__getitem__, pair) for merits in cases)
                if lead := sum(ours[0] - theirs[1] for ours, theirs in both if ours and theirs) / self._largest:
                    self._leads[pair] += lead
                    if self._e_values[pair].add(np.array([lead]))[0] > self._needed and self._leads[pair] > 0:
                        beaten.add(pair[1])
            self._open = [name for name in self._open if name not in beaten] or self._open

    def _merit(self, case: int, variant: str) -> Bounds | None:
        """As `_mean`, but with 1 as the good end."""
        bounds = self._mean(case, variant)
        if bounds is None or self._scale.higher_is_better:
            return bounds
        return 1 - bounds[1], 1 - bounds[0]


def stop_rule(results: Results, notice: Callable[[str], None]) -> EarlyStop:
    return (Race if results.stops_early == "best" else AgainstBaseline)(results, notice)


class _SequentialTest:
    """An e-value for each direction, which takes every gap as the worst for that direction."""

    def __init__(self) -> None:
        self.read = 0
        self._e_values = (EValue(), EValue())
        self._totals = [0.0, 0.0]

    def add(self, difference: Bounds) -> float:
        """The log of the evidence for a lead that no gap could explain."""
        self.read += 1
        evidence = 0.0
        for side, value in enumerate((difference[0], -difference[1])):
            self._totals[side] += value
            [log_e] = self._e_values[side].add(np.array([value]))
            evidence = max(evidence, log_e if self._totals[side] > 0 else 0.0)
        return evidence
