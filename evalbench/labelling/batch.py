"""The next outputs to label for a comparison: pairs that differ, more often where the scores are unsure.

This is priority sampling (Duffield, Lund and Thorup, 2007). Each pair's random number follows from the pair itself, so
a later batch goes on in the same order, and every pair's chance is known wherever that order is cut.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalbench._util.arrays import Floats
from evalbench._util.names import count, require_count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.compared import Compared
from evalbench.analysis.labels import judge_score
from evalbench.analysis.output_pairs import ABSENT, UNAVAILABLE, Output, OutputPairs, Pair
from evalbench.core.draws import DrawnPair, PairDraw
from evalbench.core.results import ScorerInfo
from evalbench.errors import UsageError
from evalbench.labelling.questions import label_question
from evalbench.stats.units import average_repeats
from evalbench.store.draws import save_draws

NOTHING_TO_LABEL = "There is nothing to label: the outputs are equal, or all that differ have a label already."
_SIZE = 60


class Batch(NamedTuple):
    """A group has the positions of one case's trials, in a random order. `drawn` includes the earlier batches."""

    question: ScorerInfo
    drawn: list[list[int]]
    unlabelled: list[list[int]]


def next_batch(compared: Compared, name: str, question: str | None, size: int | None, judge: str | None) -> Batch:
    """Its draw is saved in each of the experiments."""
    if size is not None:
        require_count("The number of labels", size)
    for experiment in compared.experiments:
        experiment._reload()
    asked = label_question([one._results for one in compared.experiments], name, question)
    baselines = compared.paired.baselines
    labels = compared.labels(name)
    outputs = OutputPairs(compared.analysis, labels)
    variants = sorted({*baselines, *baselines.values()})
    draw = next_draw(outputs, variants, name, size, judge, seed=compared.experiments[0]._results.name)
    save_pair_draw(compared, draw)
    shown: set[Output] = set()
    groups = []
    for pair in (pair for pair in draw.pairs if pair.priority > 0):
        own = sorted(set(outputs.to_label(pair)) - shown, key=lambda output: _random_number(pair.case, output[1]))
        shown.update(own)
        groups.append([max(outputs.positions(output), key=labels.__contains__) for output in own])
    unlabelled = [[at for at in group if at not in labels] for group in groups]
    return Batch(asked, [*filter(None, groups)], [*filter(None, unlabelled)])


def save_pair_draw(compared: Compared, draw: PairDraw) -> None:
    for experiment in compared.experiments:
        if draw not in experiment._results.pair_draws:
            saved = experiment._saved()
            save_draws(saved.database, saved.key, [], [draw])
            experiment._take(replace(experiment._results, pair_draws=[*experiment._results.pair_draws, draw]))


def next_draw(
    outputs: OutputPairs, variants: Sequence[int], name: str, size: int | None, judge: str | None, seed: str
) -> PairDraw:
    """A batch whose end nobody has come to is taken up again, unless another size or judge is asked for."""
    analysis = outputs.analysis
    fingerprints = tuple(outputs.fingerprints[variant] for variant in variants)
    every_draw = [one for one in analysis.results.pair_draws if one.labels == name]
    latest = next((one for one in reversed(outputs.draws_for(variants, name)) if one.variants == fingerprints), None)
    if latest is not None:
        is_open = outputs.reached(latest) != len(latest.pairs)
        if is_open and size in (None, latest.size) and judge in (None, latest.judge):
            return latest
        if judge is None and latest.judge in analysis.numeric_scores:
            judge = latest.judge

    pairs = [pair for pair in outputs.differing(variants) if len(set(pair.outputs) - {ABSENT, UNAVAILABLE}) > 1]
    # Once they have a draw, whether a pair has labels depends on its random number, so it must keep that number.
    known = {(one.case, one.outputs) for one in latest.pairs if one.priority == 0} if latest else set()
    # Outputs may have been mended on just the labelled cases. So after a change, those count only for themselves.
    first = next((one.number for one in every_draw if one.variants == fingerprints), len(every_draw))
    if first:
        seed = f"{seed} {first}"
    ranked = []
    for pair, weight in zip(pairs, _weights(outputs, pairs, judge), strict=True):
        case = analysis.results.cases.ids[pair.case]
        is_known = (case, pair.outputs) in known if latest else not outputs.lacking([pair])
        priority = 0.0 if is_known else _random_number(seed, case, pair.outputs) / weight
        ranked.append(DrawnPair(case, pair.outputs, pair.share, weight, priority, ()))
    size = size or _SIZE
    ranked.sort(key=lambda pair: pair.priority)
    drawn, threshold = _first(outputs, ranked, size)
    if latest is not None and (threshold, judge) == (latest.threshold, latest.judge):
        return latest  # Only outputs that were skipped are left to ask for, and that is no new look.
    related = (one for one in every_draw if len({outputs.place_in(one, at) for at in variants} - {None}) > 1)
    look = 1 + max((one.look for one in related if outputs.reached(one)), default=0)
    rest = tuple(pair[:3] for pair in ranked[len(drawn) :])
    return PairDraw(name, fingerprints, judge, size, len(every_draw), look, tuple(drawn), threshold, rest)


def _first(outputs: OutputPairs, ranked: Sequence[DrawnPair], size: int) -> tuple[list[DrawnPair], float | None]:
    """The pairs that `size` more labels reach, and the priority of the next."""
    drawn: list[DrawnPair] = []
    asked: set[Output] = set()
    for pair in ranked:
        new = outputs.lacking([pair]) - asked
        if len(asked) + len(new) > size:
            if not asked:
                raise UsageError(f"The next case has {count(len(new), 'output')} to label. Ask for at least that many.")
            return drawn, pair.priority
        asked |= new
        drawn.append(pair._replace(asked=tuple(sorted(output for _, output in new))))
    return drawn, None


def _weights(outputs: OutputPairs, pairs: Sequence[Pair], judge: str | None) -> list[float]:
    """From 1 where the scores surely pass every output, to about 1.8. A wider range would cost coverage."""
    analysis = outputs.analysis
    if judge is not None:
        judge_score(analysis, judge)  # Raises if it cannot be the judge.
    views = _views(analysis, judge)
    opinions = outputs.means(average_repeats(np.stack(views, axis=-1))) if views else {}
    weights = []
    for pair in pairs:
        own = [(pair.case, output) for output in set(pair.outputs) - {ABSENT, UNAVAILABLE}]
        chances = [opinions.get(output, 0.5) for output in own]
        doubt = 4 * sum(chance * (1 - chance) for chance in chances) / len(chances)
        weight = math.sqrt(1 + 2 * doubt + (1 - min(chances)) / 2)
        weights.append(weight * pair.share)
    return weights


def _views(analysis: Analysis, judge: str | None) -> list[Floats]:
    """How good each trial is from 0 to 1: by the judge, and by the other scorers together."""
    scaled = {}
    for score in analysis.directed:
        lowest, highest = score.extremes
        if score.sample is None and highest > lowest:
            share = (score.numbers - lowest) / (highest - lowest)
            scaled[score.name] = share if score.sign > 0 else 1 - share
    views = [scaled.pop(judge)] if judge in scaled else []
    if scaled:
        views.append(average_repeats(np.stack(list(scaled.values()), axis=-1)))
    return views


def _random_number(*seeds: object) -> float:
    """Above 0, and at most 1."""
    return (int.from_bytes(hashlib.sha256(ascii(seeds).encode()).digest()[:6]) + 1) / 2**48
