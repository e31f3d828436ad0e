"""Several experiments as one, on the cases and scores that they share."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from evalbench._util.names import count, find_column, listing, require_column, unique
from evalbench.analysis.comparison import Baselines
from evalbench.analysis.draws import DrawnSample
from evalbench.analysis.rescoring import Rescoring, Side, comparable
from evalbench.analysis.scores import Analysis
from evalbench.analysis.selection import picked_variants
from evalbench.data.identity import digests, identities
from evalbench.errors import UsageError
from evalbench.metrics.custom import with_estimates_of
from evalbench.types.results import Cases, Results, ScorerInfo
from evalbench.types.scores import OWN_NAME, ScorerResult


@dataclass
class Paired:
    """`notes` says what was left out or differs."""

    analysis: Analysis
    baselines: Baselines
    notes: list[str]


def pair(experiments: Sequence[Analysis], on: str | Sequence[str] | None) -> Paired:
    """The first is the baseline. A variant is compared with its namesake there, or else with the first one."""
    labels = _labels([one.results for one in experiments])
    key = _key_columns([one.results.cases for one in experiments], on)
    positions = [_positions(one.results.cases, key) for one in experiments]
    shared = [identity for identity in positions[0] if all(identity in other for other in positions)]
    if not shared:
        raise UsageError(
            f"The experiments have no case in common, going by {listing(key)}. Name the columns that identify "
            "a case with on=."
        )
    sides = [
        Side(one, [own[identity] for identity in shared], label)
        for one, own, label in zip(experiments, positions, labels, strict=True)
    ]
    scores = [name for name in experiments[0].scores if all(name in one.scores for one in experiments)]
    if not scores and any(one.scores for one in experiments):
        have = "; ".join(f"{side.label} has {listing(side.analysis.scores) or 'none'}" for side in sides)
        raise UsageError(f"The experiments have no score in common: {have}. Add one with .score().")
    newest = max(reversed(sides), key=lambda side: side.analysis.results.created)
    rescorings = [Rescoring(side, newest) for side in sides]
    analysis = _merge(rescorings, scores)
    _carry_over_design(analysis, sides)
    analysis.paired_from = [one.results for one in experiments], on if on is None or isinstance(on, str) else list(on)
    return Paired(analysis, _baselines(experiments), list(dict.fromkeys(_notes(rescorings, scores, analysis))))


def matching_cases(ours: Cases, theirs: Cases) -> dict[int, int]:
    """For each of our cases that they have too, its position there."""
    key = _key_columns([ours, theirs], None)
    there = _positions(theirs, key)
    return {at: there[identity] for identity, at in _positions(ours, key).items() if identity in there}


def _labels(experiments: Sequence[Results]) -> list[str]:
    names = [one.name for one in experiments]
    labels: list[str] = []
    for one in experiments:
        labels.append(unique(one.name if names.count(one.name) == 1 else f"{one.name} {one.id[:6]}", labels))
    return labels


def _key_columns(all_cases: Sequence[Cases], on: str | Sequence[str] | None) -> list[str]:
    if on is not None:
        return [on] if isinstance(on, str) else list(on)
    for id_column in filter(None, (cases.id_column for cases in all_cases)):
        if all(find_column(id_column, cases.columns) for cases in all_cases):
            return [id_column]
    shared = [name for name in all_cases[0].inputs if all(find_column(name, cases.inputs) for cases in all_cases)]
    if not shared:
        raise UsageError("The experiments have no input column in common. Name the columns to pair by with on=.")
    if all(len(shared) < len(one.inputs) and _distinct(one, shared) < _distinct(one, one.inputs) for one in all_cases):
        raise UsageError(
            f"The experiments share only {listing(shared)}, which does not tell their cases apart. If a column was "
            "renamed, give it one name in both. Or name the columns to pair by with on=."
        )
    return shared


def _distinct(cases: Cases, columns: Sequence[str]) -> int:
    return len(set(digests(cases.rows, [require_column(name, cases.columns, "on=") for name in columns])))


def _positions(cases: Cases, key: Sequence[str]) -> dict[str, int]:
    columns = {name: require_column(name, cases.columns, "on=") for name in key}
    rows = [{name: comparable(row[column]) for name, column in columns.items()} for row in cases.rows]
    return {identity: position for position, identity in enumerate(identities(rows, key))}


def _notes(rescorings: Sequence[Rescoring], scores: list[str], merged: Analysis) -> Iterator[str]:
    for side in (one.old for one in rescorings):
        if unpaired := len(side.analysis.results.cases) - len(side.rows):
            yield f"{count(unpaired, 'case')} of {side.label} had no partner, and stayed out."
    for one in rescorings:
        for name, changed in one.changed_columns.items():
            what = "The expected answer" if name == one.new.analysis.results.cases.expected else f"The input {name!r}"
            yield f"{what} is different in {count(int(changed.sum()), 'case')} of {one.new.label}."
    for one in rescorings:
        if own := [name for name in one.old.analysis.scores if name not in scores]:
            yield f"Left out, as not every experiment has it: {listing(own)} of {one.old.label}."
        for name in filter(one.scorer_changed, scores):
            yield f"The scorer behind {name!r} is not the same in all the experiments."
    for name, flags in merged.left_out.items():
        yield (
            f"{count(int(flags.any(axis=1).sum()), 'case')} stayed out of {name!r}: the labels or the scorer changed, "
            "and the older outputs have no newer score."
        )


def _merge(rescorings: Sequence[Rescoring], scores: list[str]) -> Analysis:
    """The cases are the baseline's, with the newest expected answers."""
    sides, newest = [one.old for one in rescorings], rescorings[0].new
    first, latest = sides[0].analysis.results, newest.analysis.results.cases
    variants = [
        replace(
            variant,
            name=side.label + (f": {variant.name}" if own.variants[1:] else ""),
            repeats=own.repeats,
            sample_size=variant.sample_size if len(side.rows) == len(own.cases) else None,
        )
        for side in sides
        for own in [side.analysis.results]
        for variant in own.variants
    ]
    cases = first.cases.take(sides[0].rows)
    if cases.expected is not None and latest.expected in rescorings[0].changed_columns:
        answers = latest.take(newest.rows).column(latest.expected)
        cases.rows = [row | {cases.expected: answer} for row, answer in zip(cases.rows, answers, strict=True)]
    scorers = [
        ScorerInfo(name, scale=column.scale, is_labels=column.scorer.is_labels, columns=column.scorer.columns)
        for name in scores
        for column in [newest.analysis.scores[name]]
    ]
    for scorer in scorers:
        scorer.metric = with_estimates_of(
            newest.analysis.scores[scorer.name].scorer, [side.analysis.scores[scorer.name].scorer for side in sides]
        )
    repeats, title = max(side.analysis.results.repeats for side in sides), " vs ".join(side.label for side in sides)
    merged = Results("", title, first.created, cases, variants, scorers, repeats, "finished")
    updated = [{score: one.scores(score) for score in scores} for one in rescorings]
    names = iter(merged.variant_names)
    shared: dict[tuple[int, ...], dict[str, ScorerResult]] = {}  # Trials that share their scores go on doing so.
    for side, columns in zip(sides, updated, strict=True):
        own = side.analysis.results
        for old_name, name in zip(own.variant_names, names, strict=False):
            for case, row in enumerate(side.rows):
                for repeat in range(own.repeats):
                    position = own.position(row, old_name, repeat)
                    trial = merged.trials[merged.position(case, name, repeat)] = copy(own.trials[position])
                    trial.case, trial.variant, trial.logged_scores = case, name, None
                    given = [columns[score][0][position] for score in scores]
                    if (key := tuple(map(id, given))) not in shared:
                        shared[key] = {
                            name: ScorerResult({OWN_NAME: one}) for name, one in zip(scores, given, strict=True)
                        }
                    trial.scored = shared[key]
    analysis = Analysis(merged)
    left_out = {score: np.hstack([columns[score][1] for columns in updated]) for score in scores}
    analysis.left_out = {score: flags for score, flags in left_out.items() if flags.any()}
    return analysis


def _carry_over_design(merged: Analysis, sides: Sequence[Side]) -> None:
    """What the tests must know about how the cases were chosen and run: clusters, early stops and picked subsets."""
    for side in reversed(sides):
        if (clusters := side.analysis.clusters) is not None:
            merged.clusters = np.unique(clusters[side.rows], return_inverse=True)[1]
    labels = [name for name, column in merged.scores.items() if column.scorer.is_labels]
    merged.label_samples = {name: _joined_sample(merged, sides, name) for name in labels}
    if stopping := [side for side in sides if side.analysis.stopping]:
        soonest = max(stopping, key=lambda side: (side.analysis.status[side.rows] == "not_run").mean())
        merged.results.stops_early, merged.launch_positions = True, soonest.analysis.launch_positions[soonest.rows]
    offset, latest = 0, max(side.analysis.results.created for side in sides)
    for side in sides:
        results = side.analysis.results
        if side is sides[0] or results.created < latest:  # A later run that adds hard cases picked nothing.
            subset = np.isin(np.arange(len(results.cases)), side.rows)
            merged.picked |= {offset + variant for variant in picked_variants(side.analysis, subset)}
        offset += len(results.variants)


def _joined_sample(merged: Analysis, sides: Sequence[Side], name: str) -> DrawnSample:
    chances, unexplained, first = np.zeros(merged.results.shape), np.zeros(merged.results.shape, dtype=bool), 0
    for side in sides:
        _, variants, repeats = side.analysis.results.shape
        own, sample = np.s_[:, first : first + variants, :repeats], side.analysis.label_samples.get(name)
        if sample is None:  # There, a scorer gave this score.
            chances[own] = side.analysis.status[side.rows] == "ok"
        else:
            chances[own], unexplained[own] = sample.chances[side.rows], sample.unexplained[side.rows]
        first += variants
    return DrawnSample(chances, unexplained)


def _baselines(experiments: Sequence[Analysis]) -> Baselines:
    own = experiments[0].results.variant_names
    others = [name for one in experiments[1:] for name in one.results.variant_names]
    return {position: own.index(name) if name in own else 0 for position, name in enumerate(others, len(own))}
