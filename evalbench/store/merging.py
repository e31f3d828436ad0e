"""Taking an experiment from a file into a store that may hold another copy of it."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

from evalbench._util.codec import encode_redacted
from evalbench.store.draws import save_draws
from evalbench.store.experiments import Experiments, SavedExperiment
from evalbench.store.writer import Writer, encode_trial
from evalbench.types.results import Case, Results, ScorerInfo
from evalbench.types.scores import ScorerResult
from evalbench.types.trial import Trial

_IMPORTED = " (imported)"
_CONFLICT = "This came from a file that conflicts with the store's own copy, so it was saved beside that."


def take_in(experiments: Experiments, results: Results) -> SavedExperiment:
    """Save results from a file. If they and the store's experiment of that id went separate ways, both are kept."""
    with experiments.database.transaction():
        while experiments.find(results.id) == results.id:
            if _merge(saved := experiments.open(results.id), results):
                return saved
            # Under another name, so that it never takes the place of the store's own as the latest.
            results = replace(
                results,
                id=hashlib.sha256(results.id.encode()).hexdigest()[:12],
                name=f"{results.name.removesuffix(_IMPORTED)}{_IMPORTED}",
                notes=[*dict.fromkeys([*results.notes, _CONFLICT])],
            )
        return experiments.add(results)


def _merge(saved: SavedExperiment, other: Results) -> bool:
    """Add the trials, scores and labels that another copy has and the store lacks, unless the two conflict."""
    if not _fits_into(other, ours := saved.load()):
        return False
    known = {one.name for one in ours.scorers}
    with saved.writing() as writer:
        twins = _add_trials(writer, ours, other)
        writer.save_scorers([scorer for scorer in other.scorers if scorer.name not in known])
        for scorer in other.scorers:
            given = [(own, theirs.scored[scorer.name]) for own, theirs in twins if scorer.name in theirs.scored]
            _add_scores(writer, ours, scorer, given)
        save_draws(saved.database, saved.key, other.draws)
    return True


def _add_trials(writer: Writer, ours: Results, other: Results) -> list[tuple[Trial, Trial]]:
    """Returns each trial that both copies now have, as ours and as theirs."""
    cases, twins = {id: at for at, id in enumerate(ours.cases.ids)}, []
    for theirs in other.trials:
        case = cases[id := other.cases.ids[theirs.case]]
        own = ours.trials[ours.position(case, theirs.variant, theirs.repeat)]
        if theirs.finished and (not own.finished or _is_retry_of(theirs, own)):
            writer.add_trials([encode_trial(own := replace(theirs, case=case, scored={}), id)])
        if own.started == theirs.started:
            twins.append((own, theirs))
    return twins


def _add_scores(writer: Writer, ours: Results, scorer: ScorerInfo, given: list[tuple[Trial, ScorerResult]]) -> None:
    """Nothing says which of two labels is the later, so one that differs from ours is kept under another name."""

    def save(name: str, results: Iterable[tuple[Trial, ScorerResult]]) -> None:
        trials = [replace(trial, scored={name: result}) for trial, result in results]
        writer.import_scores(ours, replace(scorer, name=name), trials)

    save(scorer.name, ((trial, result) for trial, result in given if scorer.name not in trial.scored))
    if scorer.is_labels:
        save(
            scorer.name + _IMPORTED, ((trial, label) for trial, label in given if _disputes(label, trial, scorer.name))
        )


def _disputes(label: ScorerResult, trial: Trial, name: str) -> bool:
    """Whether the trial has another label under that name, and has not taken this one in before."""
    held = [trial.scored[one].scores for one in (name, name + _IMPORTED) if one in trial.scored]
    return name in trial.scored and label.scores not in held


def _fits_into(other: Results, ours: Results) -> bool:
    """Whether `ours` has a place for all of `other`, and nothing else in that place."""
    cases, variants = {id: at for at, id in enumerate(ours.cases.ids)}, {one.name: one for one in ours.variants}
    versions = {one.name: one.version for one in ours.scorers}

    def has_case(id: str, row: Case) -> bool:
        own = ours.cases.rows[cases[id]] if id in cases else None
        return own is not None and encode_redacted({name: own.get(name) for name in row}) == encode_redacted(row)

    def has_place_for(theirs: Trial) -> bool:
        own = ours.trials[ours.position(cases[other.cases.ids[theirs.case]], theirs.variant, theirs.repeat)]
        return (
            not (own.finished and theirs.finished)
            or own.started == theirs.started
            or _is_retry_of(own, theirs)
            or _is_retry_of(theirs, own)
        )

    return (
        other.repeats <= ours.repeats
        and all(
            one.name in variants and variants[one.name].folded_fingerprint == one.folded_fingerprint
            for one in other.variants
        )
        and all(versions.get(one.name, one.version) == one.version for one in other.scorers)
        and all(map(has_case, other.cases.ids, other.cases.rows))
        and all(map(has_place_for, other.trials))
    )


def _is_retry_of(later: Trial, earlier: Trial) -> bool:
    return earlier.status == "failed" and len(later.earlier_errors) > len(earlier.earlier_errors)
