"""Several experiments as one, on the cases and scores that they share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalbench._util.git import short_commit
from evalbench._util.names import count, listing, require_column, unique
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Baselines
from evalbench.analysis.draws import DrawnSample
from evalbench.analysis.grades import recorded_scales
from evalbench.analysis.picked_cases import picked_variants
from evalbench.analysis.rescoring import Rescoring, Side
from evalbench.core.cases import Cases
from evalbench.core.column import Column
from evalbench.core.identity import digests, key_columns, match_cases
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.scores import OWN_NAME, Score, ScorerResult
from evalbench.core.table import TrialTable
from evalbench.errors import UsageError
from evalbench.metrics.custom import with_estimates_of


@dataclass
class Paired:
    """`notes` says what was left out or differs. `rows` has each experiment's positions of the shared cases."""

    analysis: Analysis
    baselines: Baselines
    notes: list[str]
    rows: Sequence[Sequence[int]]
    """For each experiment, its position for each shared case."""


def pair(experiments: Sequence[Analysis], on: str | Sequence[str] | None) -> Paired:
    """The first is the baseline. A variant is compared with its predecessor there, or else with the first one."""
    labels = _labels([one.results for one in experiments])
    key = _key_columns([one.results.cases for one in experiments], on)
    first = experiments[0].results.cases
    matches = [match_cases(first, one.results.cases, key) for one in experiments]
    shared = [partners for partners in zip(*matches, strict=True) if None not in partners]
    if not shared:
        raise UsageError(
            f"The experiments have no case in common, going by {listing(key)}. Name the columns that identify "
            "a case with on=."
        )
    sides = list(map(Side, experiments, map(list, zip(*shared, strict=True)), labels))
    scores = [name for name in experiments[0].scores if all(name in one.scores for one in experiments)]
    if not scores and any(one.scores for one in experiments):
        have = "; ".join(f"{side.label} has {listing(side.analysis.scores) or 'none'}" for side in sides)
        raise UsageError(f"The experiments have no score in common: {have}. Add one with .score().")
    newest = max(reversed(sides), key=lambda side: side.analysis.results.created)
    rescorings = [Rescoring(side, newest) for side in sides]
    analysis = _merge(rescorings, scores)
    _carry_over_design(analysis, sides)
    analysis.paired_from = [one.results for one in experiments], on if on is None or isinstance(on, str) else list(on)
    notes = list(dict.fromkeys(_notes(rescorings, scores, analysis)))
    baselines = _baselines(experiments)
    own = experiments[0].results.variant_names
    if unused := [name for position, name in enumerate(own) if position not in baselines.values()]:
        notes.append(f"Nothing was compared with {listing(unused)} of {labels[0]}.")
    return Paired(analysis, baselines, notes, [side.rows for side in sides])


def matching_cases(ours: Cases, theirs: Cases) -> dict[int, int]:
    """For each of our cases that they have too, its position there."""
    matches = match_cases(ours, theirs, _key_columns([ours, theirs], None))
    return {at: match for at, match in enumerate(matches) if match is not None}


def _labels(experiments: Sequence[Results]) -> list[str]:
    """Namesakes are told apart by their commits, in the form that `load_experiment` takes, or else by their ids."""
    labels: list[str] = []
    for one in experiments:
        commits = [other.commit for other in experiments if other.name == one.name]
        if len(commits) == 1:
            label = one.name
        elif one.commit and commits.count(one.commit) == 1:
            label = f"{one.name}@{short_commit(one.commit)}"
        else:
            label = f"{one.name} {one.id[:6]}"
        labels.append(unique(label, labels))
    return labels


def _key_columns(all_cases: Sequence[Cases], on: str | Sequence[str] | None) -> list[str]:
    if on is not None:
        return [on] if isinstance(on, str) else list(on)
    shared = key_columns(all_cases)
    if not shared:
        raise UsageError("The experiments have no input column in common. Name the columns to pair by with on=.")
    is_id = any(shared == [one.id_column] for one in all_cases)
    if not is_id and all(
        len(shared) < len(one.inputs) and _distinct(one, shared) < _distinct(one, one.inputs) for one in all_cases
    ):
        raise UsageError(
            f"The experiments share only {listing(shared)}, which does not tell their cases apart. If a column was "
            "renamed, give it one name in both. Or name the columns to pair by with on=."
        )
    return shared


def _distinct(cases: Cases, columns: Sequence[str]) -> int:
    return len(set(digests(cases.rows, [require_column(name, cases.columns, "on=") for name in columns])))


def _notes(rescorings: Sequence[Rescoring], scores: list[str], merged: Analysis) -> Iterator[str]:
    for side in (one.old for one in rescorings):
        if unpaired := len(side.analysis.results.cases) - len(side.rows):
            yield f"{count(unpaired, 'case')} of {side.label} had no partner, and stayed out."
        if side.analysis.results.is_partial_log:
            yield f"{side.label} did not finish, and its log lacks the samples that did not run."
    for one in rescorings:
        for name, changed in one.changed_columns.items():
            what = "The expected answer" if name == one.new.analysis.results.cases.expected else f"The input {name!r}"
            yield f"{what} is different in {count(int(changed.sum()), 'case')} of {one.new.label}."
    for one in rescorings:
        if own := [name for name in one.old.analysis.scores if name not in scores]:
            yield f"Left out, as not every experiment has it: {listing(own)} of {one.old.label}."
        for name in filter(one.scorer_changed, scores):
            yield f"The scorer behind {name!r} is not the same in all the experiments."
    for name in merged.label_samples:
        if len(recorded_scales(merged.scores[name].scores.distinct())) > 1:
            yield f"People's labels in {name!r} are on different scales in these experiments, so they give no verdict."
    for name, flags in merged.left_out.items():
        yield (
            f"{count(int(flags.any(axis=1).sum()), 'case')} stayed out of {name!r}: the labels or the scorer changed, "
            "and the older outputs have no newer score."
        )


def _merge(rescorings: Sequence[Rescoring], scores: list[str]) -> Analysis:
    """The cases are the baseline's, with the newest expected answers."""
    sides = [one.old for one in rescorings]
    newest = rescorings[0].new
    first = sides[0].analysis.results
    latest = newest.analysis.results.cases
    variants = [
        replace(
            variant,
            name=side.label + (f": {variant.name}" if side.analysis.results.variants[1:] else ""),
            repeats=side.analysis.results.repeats,
            sample_size=variant.sample_size if len(side.rows) == len(side.analysis.results.cases) else None,
        )
        for side in sides
        for variant in side.analysis.results.variants
    ]
    cases = first.cases.take(sides[0].rows)
    if cases.expected is not None and latest.expected in rescorings[0].changed_columns:
        answers = latest.take(newest.rows).column(latest.expected)
        cases = replace(cases, values={**cases.values, cases.expected: answers})
    latest_scores = [newest.analysis.scores[name] for name in scores]
    scorers = [
        ScorerInfo(one.name, scale=one.scale, is_labels=one.scorer.is_labels, columns=one.scorer.columns)
        for one in latest_scores
    ]
    for scorer in scorers:
        scorer.metric = with_estimates_of(
            newest.analysis.scores[scorer.name].scorer, [side.analysis.scores[scorer.name].scorer for side in sides]
        )
    repeats = max(side.analysis.results.repeats for side in sides)
    title = " vs ".join(side.label for side in sides)
    updated = [{score: one.scores(score) for score in scores} for one in rescorings]
    tables: list[TrialTable] = []
    positions = []
    for side, columns in zip(sides, updated, strict=True):
        own = side.analysis.results
        scored = {name: column.map(_as_result) for name, (column, _) in columns.items()}
        chosen = np.full((len(side.rows), len(own.variants), repeats), -1)
        chosen[:, :, : own.repeats] = own.positions[side.rows] + sum(map(len, tables))
        positions.append(chosen)
        tables.append(replace(own.table, scored=scored, logged_scores=Column.filled(None, len(own.table))))
    table = TrialTable.joined(tables).take(np.concatenate(positions, axis=1).ravel())
    stops_early = any(side.analysis.stopping for side in sides)
    merged = Results(
        "", title, first.created, cases, variants, scorers, repeats, "finished", table=table, stops_early=stops_early
    )
    pair_draws = dict.fromkeys(draw for side in sides for draw in side.analysis.results.pair_draws)
    analysis = Analysis(replace(merged, pair_draws=list(pair_draws)))
    left_out = {score: np.hstack([columns[score][1] for columns in updated]) for score in scores}
    analysis.left_out = {score: flags for score, flags in left_out.items() if flags.any()}
    return analysis


def _as_result(score: Score) -> ScorerResult | None:
    return ScorerResult({OWN_NAME: score})


def _carry_over_design(merged: Analysis, sides: Sequence[Side]) -> None:
    """What the tests must know about how the cases were chosen and run: clusters, early stops and picked subsets."""
    for side in reversed(sides):
        if (clusters := side.analysis.clusters) is not None:
            merged.clusters = np.unique(clusters[side.rows], return_inverse=True)[1]
    labels = [name for name, column in merged.scores.items() if column.scorer.is_labels]
    merged.label_samples = {name: _joined_sample(merged, sides, name) for name in labels}
    merged.is_interim = any(side.analysis.is_interim for side in sides)
    if stopping := [side for side in sides if side.analysis.stopping]:
        soonest = max(stopping, key=lambda side: side.analysis.has_status("not_run")[side.rows].mean())
        merged.launch_positions = soonest.analysis.launch_positions[soonest.rows]
    offset = 0
    latest = max(side.analysis.results.created for side in sides)
    for side in sides:
        results = side.analysis.results
        if side is sides[0] or results.created < latest:  # A later run that adds hard cases picked nothing.
            subset = np.isin(np.arange(len(results.cases)), side.rows)
            merged.picked |= {offset + variant for variant in picked_variants(side.analysis, subset)}
        offset += len(results.variants)


def _joined_sample(merged: Analysis, sides: Sequence[Side], name: str) -> DrawnSample:
    chances = np.zeros(merged.results.shape)
    unexplained = np.zeros(merged.results.shape, dtype=bool)
    first = 0
    for side in sides:
        _, variants, repeats = side.analysis.results.shape
        own = np.s_[:, first : first + variants, :repeats]
        sample = side.analysis.label_samples.get(name)
        if sample is None:  # There, a scorer gave this score.
            chances[own] = side.analysis.has_status("ok")[side.rows]
        else:
            chances[own] = sample.chances[side.rows]
            unexplained[own] = sample.unexplained[side.rows]
        first += variants
    return DrawnSample(chances, unexplained)


def predecessors(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """For a new variant, its namesake among the old ones. New names replace those that are gone, in order."""
    renamed = zip((name for name in new if name not in old), (name for name in old if name not in new), strict=False)
    return {name: name for name in new if name in old} | dict(renamed)


def _baselines(experiments: Sequence[Analysis]) -> Baselines:
    own = experiments[0].results.variant_names
    partners = []
    for names in (one.results.variant_names for one in experiments[1:]):
        earlier = predecessors(own, names)
        partners += [own.index(earlier.get(name, own[0])) for name in names]
    return dict(enumerate(partners, len(own)))
