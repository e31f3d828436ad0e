"""What a cascade would have done in each trial, worked out from the trials of the variants that it is made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.subsets import with_trials, with_variants
from evalbench.cascades.cascade import answer_key, as_confidence
from evalbench.core.results import ScorerInfo, VariantInfo
from evalbench.metrics.base import USAGE_COLUMNS

Measure = Literal["cost", "latency"]


@dataclass(frozen=True)
class Rule:
    """The arguments of a `cascade`, as the positions of variants. With no `then`, it is one variant alone."""

    first: tuple[int, ...]
    then: int | None = None
    min_confidence: float | None = None

    @property
    def variants(self) -> list[int]:
        return [*self.first] if self.then is None else [*self.first, self.then]

    def name(self, names: Sequence[str]) -> str:
        first = names[self.first[0]]
        if self.then is None:
            return first
        if self.min_confidence is None:
            return f"{first} if {names[self.first[1]]} agrees, else {names[self.then]}"
        return f"{first} if confidence ≥ {self.min_confidence}, else {names[self.then]}"


class Replay:
    """Each repeat of one variant goes with the same repeat of the others. The methods give cases × repeats.

    `costs` has the dollars that a trial costs, for the variants whose price the user gave.
    """

    def __init__(self, analysis: Analysis, is_late: Flags, costs: Mapping[int, float]) -> None:
        self.analysis = analysis
        results = analysis.results
        self._is_ok = analysis.has_status("ok")
        self._has_run = ~analysis.has_status("not_run") | is_late
        # A timeout would have ended the cascade's trial too, and nobody knows the answer that an outage hid.
        timed_out = results.table.error.flags(lambda error: (error or "").partition(":")[0] == TimeoutError.__name__)
        self._ends_it = analysis.has_status("unavailable") | timed_out.reshape(results.shape) | is_late
        self.amounts_alone = {name: self._amounts_of(name) for name in ("cost", "latency")}
        for variant, cost in costs.items():
            self.amounts_alone["cost"][:, variant] = cost
        self._outputs: dict[int, tuple[Codes, Floats]] = {}

    def is_known(self, measure: Measure, variant: int) -> bool:
        amounts = self.amounts_alone[measure][:, variant][self._has_run[:, variant]]
        return not np.isnan(amounts).any()

    def confidences(self, variant: int) -> Floats:
        return self._read(variant)[1]

    def has_run(self, rule: Rule, baseline: int) -> Flags:
        return np.asarray(self._has_run[:, [*rule.variants, baseline]].all(axis=1))

    def answerers(self, rule: Rule) -> Codes:
        """The variant whose trial stands for the cascade's."""
        first = rule.first[0]
        if rule.then is None:
            return np.full(self._is_ok[:, first].shape, first)
        is_kept = self._is_ok[:, first]
        if rule.min_confidence is not None:
            is_kept = is_kept & (self.confidences(first) >= rule.min_confidence)
        for other in rule.first[1:]:
            is_kept = is_kept & self._is_ok[:, other] & (self._read(first)[0] == self._read(other)[0])
        found = np.where(is_kept, first, rule.then)
        for variant, is_asked in self._asked(rule):
            found[is_asked & self._ends_it[:, variant]] = variant
        return found

    def positions(self, rule: Rule) -> Codes:
        """Of those trials, in the experiment's table."""
        _, variants, repeats = self.analysis.results.shape
        answerers = self.answerers(rule)
        return (np.arange(len(answerers))[:, None] * variants + answerers) * repeats + np.arange(repeats)

    def amounts(self, rule: Rule, measure: Measure) -> Floats:
        """The dollars or seconds of all the tasks that it asks."""
        amounts = self.amounts_alone[measure]
        total = np.zeros(amounts[:, 0].shape)
        for variant, is_asked in self._asked(rule):
            total += np.where(is_asked, amounts[:, variant], 0)
        if rule.then is not None:
            total += np.where(self.answerers(rule) == rule.then, amounts[:, rule.then], 0)
        return total

    def beside(self, rule: Rule, baseline: int) -> Analysis:
        """An experiment with the baseline and then the rule. A cascade gets the right scores, but not its usage."""
        if rule.then is None:
            return with_variants(self.analysis, list(dict.fromkeys([baseline, *rule.first])))
        results = self.analysis.results
        variants = [results.variants[baseline], VariantInfo(rule.name(results.variant_names))]
        own = np.where(self.has_run(rule, baseline), self.positions(rule), -1)
        positions = np.stack([results.positions[:, baseline], own], axis=1)
        return with_trials(self.analysis, variants, positions, [*filter(can_replay, results.scorers)])

    def _asked(self, rule: Rule) -> Iterator[tuple[int, Flags]]:
        """Each first variant, and where it is asked. After an error, the others are skipped."""
        is_asked = np.ones_like(self._is_ok[:, 0])
        for variant in rule.first:
            yield variant, is_asked
            is_asked = is_asked & self._is_ok[:, variant]

    def _amounts_of(self, name: str) -> Floats:
        """A trial with no output counts as at least the usual one, or crashing would look cheap."""
        amounts = self.analysis.results.numbers(name)
        answered = self._is_ok.sum(axis=(0, 2))
        usual = np.where(self._is_ok, amounts, 0).sum(axis=(0, 2)) / np.where(answered, answered, np.nan)
        return np.where(self._is_ok, amounts, np.fmax(amounts, usual[:, None]))

    def _read(self, variant: int) -> tuple[Codes, Floats]:
        """A number that is equal for outputs that agree, and the confidence."""
        if variant not in self._outputs:
            results = self.analysis.results
            keys = []
            confidences = []
            for output, confidence in results.table.answers(results.positions[:, variant].ravel()):
                keys.append(hash(answer_key(output)))
                confidences.append(as_confidence(confidence))
            shape = self._is_ok[:, variant].shape
            self._outputs[variant] = np.reshape(keys, shape), np.reshape(confidences, shape)
        return self._outputs[variant]


def can_replay(scorer: ScorerInfo) -> bool:
    """Whether a cascade would get the score of the task that answered. It takes more time, money and steps."""
    return {*USAGE_COLUMNS, "steps"}.isdisjoint(scorer.checks.values())
