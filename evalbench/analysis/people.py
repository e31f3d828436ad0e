"""The difference between two variants as people would score it, from their labels on drawn pairs of outputs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.arrays import Flags, Floats
from evalbench._util.booleans import as_boolean
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.labels import judge_score, label_as_number, saved_labels
from evalbench.analysis.output_pairs import ABSENT, FAILED, UNAVAILABLE, Output, OutputPairs
from evalbench.core.draws import DrawnPair, PairDraw
from evalbench.errors import UsageError
from evalbench.stats.corrected import Corrected, Pairs, level_of_look
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import holm
from evalbench.stats.units import Units, average_repeats

_FEWEST_PAIRS = 3
_MOST_PAIRS = 0.85
_LEVEL_AT_ANY_TIME = 0.002
"""For a batch that is not finished, or a run that stopped on what it saw. Nothing records how often those were read."""


@dataclass
class PeopleDifference:
    """One variant minus its baseline. `labels` were used, and `skipped` outputs were drawn and have none."""

    variant: int
    baseline: int
    test: Corrected
    judge: str | None
    judged: float
    """The judge's own difference, on the same scale."""
    is_rate: bool
    labels: int
    skipped: int
    waiting: int
    """The outputs of the latest batch that nobody has come to."""
    differing: int
    look: int
    p_adjusted: float = math.nan
    verdict: Literal["better", "worse", "unclear"] = "unclear"
    labels_needed: int | None = None


class _Sample(NamedTuple):
    """`weights` is as in `Corrected`."""

    weights: Floats
    level: float


class PeopleLabels:
    """Labels by the positions of their trials. `name` is the score that they are saved as, if they are."""

    def __init__(self, analysis: Analysis, labels: Mapping[int, Any], name: str | None, judge: str | None) -> None:
        self.analysis = analysis
        self.name = name
        self.judge = judge
        self.outputs = OutputPairs(analysis, labels)
        score = None if judge is None else judge_score(analysis, judge)
        extremes = _scale_of(labels) if score is None or np.ptp(score.extremes) == 0 else score.extremes
        lowest, highest = extremes
        numbers = np.full(analysis.results.shape, np.nan)
        numbers.flat[list(labels)] = [label_as_number(label, extremes) for label in labels.values()]
        is_at_an_end = np.isin(numbers.flat[list(labels)], extremes).all()
        self.is_rate = bool(is_at_an_end) and all(
            as_boolean(label) is not None or label in (0, 1) for label in labels.values()
        )
        self.extremes = (0.0, 1.0) if self.is_rate else extremes
        self.people = self.outputs.means((numbers - lowest) / (highest - lowest))
        self.scores = np.full(numbers.shape, np.nan) if score is None else (score.numbers - lowest) / (highest - lowest)
        self.judged = self.outputs.means(self.scores)

    def differences(self, baselines: Mapping[int, int]) -> list[PeopleDifference]:
        """For each variant that has enough labels. The verdicts are corrected for how many were compared."""
        compared = [_TwoVariants(self, variant, baseline) for variant, baseline in baselines.items()]
        found = [(two, two.difference) for two in compared if two.difference is not None]
        involved = sorted({*baselines, *baselines.values()})
        for (two, one), p_adjusted in zip(found, holm([one.test.p_value for _, one in found]), strict=True):
            one.p_adjusted = p_adjusted
            if not self.analysis.picked.isdisjoint([one.variant, one.baseline]):
                continue
            if p_adjusted < ALPHA:
                one.verdict = "better" if one.test.difference > 0 else "worse"
            one.labels_needed = 0 if p_adjusted < ALPHA else two.labels_needed(one, involved, len(found))
        return [one for _, one in found]

    def bounds(self, output: Output) -> tuple[float, float]:
        """The lowest and the highest that its label can be."""
        value = 0.0 if output[1] == FAILED else self.people.get(output)
        return (0.0, 1.0) if value is None else (value, value)


def _scale_of(labels: Mapping[int, Any]) -> tuple[float, float]:
    """Where no judge gives one: from 0 to 1, or as far as the grades go."""
    grades = pd.to_numeric(pd.Series([0, 1, *map(str, labels.values())], dtype=object), errors="coerce")
    return float(grades.min()), float(grades.max())


class _TwoVariants:
    def __init__(self, labels: PeopleLabels, variant: int, baseline: int) -> None:
        self._labels = labels
        self._variants = [baseline, variant]
        outputs = labels.outputs
        analysis = labels.analysis
        self._is_paired = (outputs.hashes[:, self._variants] != ABSENT).any(axis=2).all(axis=1)
        self._pairs = [pair for pair in outputs.differing(self._variants) if self._is_paired[pair.case]]
        cases = np.flatnonzero(self._is_paired)
        clusters = np.zeros(len(self._is_paired), np.intp)
        _, clusters[cases] = np.unique(
            cases if analysis.clusters is None else analysis.clusters[cases], return_inverse=True
        )
        self._sizes = np.bincount(clusters[cases]).astype(float)
        sides = [(pair.case, output) for pair in self._pairs for output in pair.outputs]
        bounds = np.reshape([*map(labels.bounds, sides)], (-1, 2, 2))
        judged = np.reshape([labels.judged.get(side, np.nan) for side in sides], (-1, 2))
        self._arrays = Pairs(
            clusters=clusters[[pair.case for pair in self._pairs]],
            shares=np.array([pair.share for pair in self._pairs]),
            judged=np.nan_to_num(judged[:, 1] - judged[:, 0]),
            lowest=bounds[:, 1, 0] - bounds[:, 0, 1],
            highest=bounds[:, 1, 1] - bounds[:, 0, 0],
        )
        self._is_taught = analysis.taught(labels.judge)[[pair.case for pair in self._pairs]]
        self._is_labelled = self._arrays.lowest == self._arrays.highest
        self._has_outage = np.array([UNAVAILABLE in pair.outputs for pair in self._pairs], dtype=bool)
        # A later draw for the same look took the place of one that nobody began.
        draws = {one.look: one for one in outputs.draws_for(self._variants, labels.name)}
        self._begun = {one: end for one in draws.values() if (end := outputs.reached(one))}
        self._look = max((one.look for one in self._begun), default=0)

    @cached_property
    def difference(self) -> PeopleDifference | None:
        """By the narrowest of the intervals that hold together."""
        labels = self._labels
        tests = [self._test(sample) for sample in self._samples()] if self._is_paired.any() else []
        if not tests:
            return None
        test = min(tests, key=lambda one: one.interval[1] - one.interval[0])
        used = self._outputs_of(test.weights > 0)
        skipped = used - labels.outputs.labelled
        latest = next(reversed(self._begun), None)
        waiting = set() if latest is None else labels.outputs.lacking(latest.pairs[self._begun[latest] :]) - skipped
        baseline, variant = self._variants
        scores = average_repeats(labels.scores[self._is_paired])
        return PeopleDifference(
            variant,
            baseline,
            test,
            labels.judge,
            judged=Units.of(scores[:, variant] - scores[:, baseline]).mean * test.span,
            is_rate=labels.is_rate,
            labels=len(used) - len(skipped),
            skipped=len(skipped),
            waiting=len(waiting),
            differing=len(self._outputs_of(~self._has_outage)),
            look=self._look,
        )

    def labels_needed(self, found: PeopleDifference, involved: Sequence[int], tested: int) -> int | None:
        """If the difference stays as it is. Each drawn pair also needs the labels of the other variants."""
        test = found.test
        unfinished = found.skipped + found.waiting
        level = level_of_look(self._look + 1) / tested
        if self._labels.analysis.stopping:
            level = min(level, _LEVEL_AT_ANY_TIME)
        if found.skipped and test.pairs_to_settle(test.level / tested) == 0:
            return found.skipped
        pairs = test.pairs_to_settle(level)
        if pairs is None:
            return unfinished or None
        outputs = self._labels.outputs
        lacking = outputs.lacking(outputs.differing(involved))
        share = pairs / max(int((test.weights == 0).sum()), 1)
        return max(unfinished, found.skipped + math.ceil(share * len(lacking))) or None

    def _samples(self) -> Iterator[_Sample]:
        finished = []
        for draw, end in self._begun.items():
            whole = self._drawn(draw, draw.pairs, draw.threshold, level_of_look(draw.look))
            if end == len(draw.pairs):
                finished += whole
            else:
                yield from whole
                yield from self._drawn(draw, draw.pairs[:end], draw.pairs[end].priority, _LEVEL_AT_ANY_TIME)
        if finished:
            yield max(finished, key=lambda sample: np.count_nonzero(sample.weights))
        can_be_labelled = self._is_labelled[~self._has_outage]
        if can_be_labelled.sum() >= _MOST_PAIRS * len(can_be_labelled):
            yield _Sample(np.ones(len(self._pairs)), level_of_look(self._look + 1) if self._look else ALPHA)
        elif not self._begun and self._labels.name in self._labels.analysis.label_samples:
            yield from self._of_single_outputs(str(self._labels.name))

    def _drawn(
        self, draw: PairDraw, pairs: Sequence[DrawnPair], threshold: float | None, level: float
    ) -> list[_Sample]:
        """Another variant's repeats may have split one of our pairs into several."""
        outputs = self._labels.outputs
        columns = [draw.variants.index(outputs.fingerprints[variant]) for variant in self._variants]
        stands_for: dict[tuple[int, tuple[str, ...]], float] = defaultdict(float)
        for pair in pairs:
            own = tuple(pair.outputs[column] for column in columns)
            stands_for[outputs.case_of[pair.case], own] += pair.share / pair.chance(threshold)
        weights = np.array([stands_for[pair.case, pair.outputs] / pair.share for pair in self._pairs]).round(9)
        return self._if_enough(weights, ALPHA if threshold is None and draw.look == 1 else level)

    def _of_single_outputs(self, name: str) -> list[_Sample]:
        """The pairs that a random sample of outputs happens to hold."""
        sample = self._labels.analysis.label_samples[name]
        outputs = self._labels.outputs
        chances = outputs.means(np.where(sample.chances > 0, sample.chances, np.nan))
        both = np.array([math.prod(chances.get(one, 0) for one in outputs.to_label(pair)) for pair in self._pairs])
        if not sample.unexplained.any():  # Those that have a label are a random part of it.
            both = both * self._is_labelled
        return self._if_enough(np.divide(1, both, out=np.zeros(len(both)), where=both > 0), ALPHA)

    def _if_enough(self, weights: Floats, level: float) -> list[_Sample]:
        """A pair that taught the judge stands only for itself, since it hides the judge's mistakes on others."""
        weights = np.where(self._has_outage | (self._is_taught & (weights > 0)), 1.0, weights)
        is_enough = weights.all() or ((weights > 0) & (weights != 1)).sum() >= _FEWEST_PAIRS
        return [_Sample(weights, level)] if is_enough else []

    def _test(self, sample: _Sample) -> Corrected:
        lowest, highest = self._labels.extremes
        level = min(sample.level, _LEVEL_AT_ANY_TIME) if self._labels.analysis.stopping else sample.level
        return Corrected(self._arrays, sample.weights, self._sizes, level, highest - lowest)

    def _outputs_of(self, chosen: Flags) -> set[Output]:
        pairs = compress(self._pairs, chosen & ~self._has_outage)
        return {output for pair in pairs for output in self._labels.outputs.to_label(pair)}


def drawn_differences(analysis: Analysis, name: str, baselines: Mapping[int, int]) -> list[PeopleDifference]:
    """By the saved labels of that name, if pairs were drawn for them, with the judge of the latest draw."""
    if not any(draw.labels == name for draw in analysis.results.pair_draws):
        return []
    outputs = OutputPairs(analysis)
    drawn = {variant: outputs.draws_for([variant, baseline], name) for variant, baseline in baselines.items()}
    draws = [draw for own in drawn.values() for draw in own]
    if not draws:
        return []
    judge = max(draws, key=lambda draw: draw.number).judge
    is_known = any(score.name == judge for score in analysis.directed)
    try:
        labels = PeopleLabels(analysis, saved_labels(analysis, name), name, judge if is_known else None)
    except UsageError:  # The labels are words, or do not fit the judge's scale.
        return []
    return labels.differences({variant: baselines[variant] for variant in baselines if drawn[variant]})
