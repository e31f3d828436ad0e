"""The difference between two variants as people would score it, from their labels on drawn pairs of outputs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench._util.booleans import as_boolean
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.grades import label_as_number, scale_of, without_undecided
from evalbench.analysis.labels import judge_score, saved_labels
from evalbench.analysis.output_pairs import ABSENT, FAILED, MOST_PAIRS, UNAVAILABLE, Output, OutputPairs
from evalbench.core.draws import DrawnPair, PairDraw
from evalbench.errors import UsageError
from evalbench.stats.corrected import LAST_LEVEL, Corrected, Pairs, level_of_look
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import holm
from evalbench.stats.units import Units, average_repeats

_FEWEST_PAIRS = 3
_MOST_LOST = 0.05
_LEVEL_AT_ANY_TIME = 0.002
"""For a batch that is not finished, or a run that stopped on what it saw. Nothing records how often those were read."""


@dataclass
class PeopleDifference:
    """One variant minus its baseline. `labels` were used, and `skipped` outputs are drawn or new, with none."""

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
    """`weights` is as in `Corrected`. `lost` has the cluster, share and weight of each drawn pair that is gone."""

    weights: Floats
    level: float
    lost: Sequence[tuple[int, float, float]] = ()


class _Batch(NamedTuple):
    """People have come past the first `end` of its pairs."""

    draw: PairDraw
    end: int
    look: int

    @property
    def is_finished(self) -> bool:
        return self.end == len(self.draw.pairs)


class PeopleLabels:
    """Labels by the positions of their trials. `name` is the score that they are saved as, if they are."""

    def __init__(self, analysis: Analysis, labels: Mapping[int, Any], name: str | None, judge: str | None) -> None:
        self.analysis = analysis
        self.name = name
        self.judge = judge
        self.outputs = OutputPairs(analysis, labels)
        labels = without_undecided(labels)
        score = None if judge is None else judge_score(analysis, judge)
        judge_scale = score.extremes if score is not None and np.ptp(score.extremes) else None
        column = analysis.whole.scores.get(name or "")
        extremes = scale_of(labels, column.scores.distinct() if column else (), judge_scale)
        lowest, highest = extremes
        numbers = np.full(analysis.results.shape, np.nan)
        numbers.flat[list(labels)] = [label_as_number(label, extremes) for label in labels.values()]
        is_at_an_end = np.isin(numbers.flat[list(labels)], extremes).all()
        self.is_rate = bool(is_at_an_end) and all(
            as_boolean(label) is not None or label in (0, 1) for label in labels.values()
        )
        self.extremes = (0.0, 1.0) if self.is_rate else extremes
        self.people = self.outputs.means((numbers - lowest) / (highest - lowest))
        self.scores = np.full(numbers.shape, np.nan)
        if score is not None:
            worst, best = judge_scale or extremes
            self.scores = (score.numbers - worst) / (best - worst)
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


def _begun(outputs: OutputPairs, draws: Sequence[PairDraw]) -> list[_Batch]:
    """A later draw for the same look takes the place of an earlier one. If people go past it, that is one more look."""
    last = {one.look: one for one in draws}
    by_size = {}
    for draw in draws:
        end = outputs.reached(draw)
        if end > (0 if draw is last[draw.look] else len(last[draw.look].pairs)):
            by_size[len(draw.pairs)] = draw, end
    in_order = enumerate((by_size[size] for size in sorted(by_size)), 1)
    return [_Batch(draw, end, max(draw.look, look)) for look, (draw, end) in in_order]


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
        self._clusters = clusters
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
        self._begun = _begun(outputs, outputs.draws_for(self._variants, labels.name))
        self._latest = max(self._begun, key=lambda one: one.draw.number, default=None)
        looked = (one for one in self._begun if one.is_finished or one is self._latest)
        self._look = max((one.look for one in looked), default=0)

    @cached_property
    def difference(self) -> PeopleDifference | None:
        """By the narrowest of the intervals that hold together."""
        labels = self._labels
        tests = [self._test(sample) for sample in self._samples()] if self._is_paired.any() else []
        if not tests:
            return None
        test = min(tests, key=lambda one: one.interval[1] - one.interval[0])
        used = self._outputs_of(test.weights[: len(self._pairs)] > 0)
        skipped = used - labels.people.keys()
        latest = self._latest
        waiting = set() if latest is None else labels.outputs.lacking(latest.draw.pairs[latest.end :]) - skipped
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
        if found.skipped and test.pairs_to_settle(test.level / tested, test.level / tested) == 0:
            return found.skipped
        levels = (level_of_look(self._look + 1), LAST_LEVEL)
        pairs = test.pairs_to_settle(*(self._allowed(level) / tested for level in levels))
        if pairs is None:
            return None
        outputs = self._labels.outputs
        lacking = outputs.lacking(outputs.differing(involved))
        share = pairs / max(int((test.weights == 0).sum()), 1)
        return min(max(unfinished, found.skipped + math.ceil(share * len(lacking))), len(lacking)) or None

    def _samples(self) -> Iterator[_Sample]:
        finished = []
        for batch in self._begun:
            draw, end, look = batch
            last_level = ALPHA if look == 1 else LAST_LEVEL
            level = last_level if draw.threshold is None else level_of_look(look)
            whole = self._drawn(draw, draw.pairs, draw.threshold, level)
            if batch.is_finished:
                finished += whole
            else:
                yield from whole
                yield from self._drawn(draw, draw.pairs[:end], draw.pairs[end].priority, _LEVEL_AT_ANY_TIME)
        if finished:
            yield max(finished, key=lambda sample: np.count_nonzero(sample.weights))
        can_be_labelled = self._is_labelled[~self._has_outage]
        if can_be_labelled.sum() >= MOST_PAIRS * len(can_be_labelled):
            yield _Sample(np.ones(len(self._pairs)), LAST_LEVEL if self._look else ALPHA)
        elif not self._begun and self._labels.name in self._labels.analysis.label_samples:
            yield from self._of_single_outputs(str(self._labels.name))

    def _drawn(
        self, draw: PairDraw, pairs: Sequence[DrawnPair], threshold: float | None, level: float
    ) -> list[_Sample]:
        """A pair that is new since the draw stands only for itself.

        A drawn pair that is gone still stands for others, with any label. It may have been mended for the label it got.
        """
        outputs = self._labels.outputs
        ids = outputs.analysis.whole.results.cases.ids
        now = {(ids[pair.case], pair.outputs): pair.share for pair in self._pairs}
        before = self._totals(draw, draw.population)
        kept = {key for key, share in now.items() if math.isclose(before.get(key, 0), share)}
        is_new = np.array([key not in kept for key in now], dtype=bool) & ~self._has_outage
        if is_new.sum() > (1 - MOST_PAIRS) * len(now):
            return []
        drawn = self._totals(draw, ((one.case, one.outputs, one.share / one.chance(threshold)) for one in pairs))
        weights = {key: round(total / before[key], 9) for key, total in drawn.items()}
        lost = [
            (self._clusters[outputs.case_of.get(key[0], 0)], before[key], weight)
            for key, weight in weights.items()
            if key not in kept and weight != 1
        ]
        if len(lost) > max(1, _MOST_LOST * len(weights)):  # The others would no longer be a fair sample.
            return []
        found = self._if_enough(np.where(is_new, 1.0, [weights.get(key, 0.0) for key in now]), level)
        return [sample._replace(lost=lost) for sample in found]

    def _totals(
        self, draw: PairDraw, amounts: Iterable[tuple[str, tuple[str, ...], float]]
    ) -> dict[tuple[str, tuple[str, ...]], float]:
        """By case and our two outputs, where those differ. Another variant's repeats may split a pair into several."""
        places = [self._labels.outputs.place_in(draw, variant) for variant in self._variants]
        totals: dict[tuple[str, tuple[str, ...]], float] = defaultdict(float)
        for case, outputs, amount in amounts:
            own = tuple(outputs[place] for place in places if place is not None)
            if len(set(own) - {ABSENT, UNAVAILABLE}) > 1:
                totals[case, own] += amount
        return totals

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
        clusters, shares, weights = np.reshape(sample.lost, (-1, 3)).T
        ones = np.ones(len(shares))
        lost = Pairs(clusters.astype(np.intp), shares, judged=0 * ones, lowest=-ones, highest=ones)
        pairs = Pairs._make(map(np.append, self._arrays, lost))
        weights = np.append(sample.weights, weights)
        return Corrected(pairs, weights, self._sizes, self._allowed(sample.level), highest - lowest)

    def _allowed(self, level: float) -> float:
        return min(level, _LEVEL_AT_ANY_TIME) if self._labels.analysis.stopping else level

    def _outputs_of(self, chosen: Flags) -> set[Output]:
        pairs = compress(self._pairs, chosen & ~self._has_outage)
        return {output for pair in pairs for output in self._labels.outputs.to_label(pair)}


def has_drawn_pairs(analysis: Analysis, name: str) -> bool:
    """Whether these labels were ever asked for on a comparison, whatever its outputs are now."""
    return any(draw.labels == name for draw in analysis.results.pair_draws)


def drawn_differences(analysis: Analysis, name: str, baselines: Mapping[int, int]) -> list[PeopleDifference]:
    """By the saved labels of that name, if pairs were drawn for them, with the judge of the latest draw."""
    if not has_drawn_pairs(analysis, name):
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
