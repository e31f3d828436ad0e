"""Taking an experiment from a file into a store that may hold another copy of it."""

import hashlib
from dataclasses import replace

from evalbench._util.codec import encode
from evalbench._util.secrets import without_keys
from evalbench.store.experiments import Experiments, SavedExperiment
from evalbench.store.writer import encode_trial
from evalbench.types.results import Case, Results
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
    cases, known = {id: at for at, id in enumerate(ours.cases.ids)}, {one.name: one for one in ours.scorers}
    matched: list[tuple[Trial, Trial]] = []
    with saved.writing() as writer:
        for theirs in other.trials:
            case = cases[id := other.cases.ids[theirs.case]]
            trial = ours.trials[ours.position(case, theirs.variant, theirs.repeat)]
            if theirs.finished and (not trial.finished or _is_retry_of(theirs, trial)):
                writer.add_trials([encode_trial(trial := replace(theirs, case=case, scored={}), id)])
            if trial.started == theirs.started:
                matched.append((trial, theirs))
        writer.save_scorers([scorer for scorer in other.scorers if scorer.name not in known])
        given = {trial.row: theirs.scored for trial, theirs in matched}
        for scorer in other.scorers:
            lacking = (
                trial for trial, theirs in matched if scorer.name in theirs.scored and scorer.name not in trial.scored
            )
            writer.import_scores(ours, scorer, [replace(trial, scored=given[trial.row]) for trial in lacking])
            if scorer.is_labels:  # Nothing says which of two labels is the later, so both are kept.
                name = scorer.name + _IMPORTED
                disputed = [
                    replace(trial, scored={name: label})
                    for trial, theirs in matched
                    if (label := theirs.scored.get(scorer.name)) and scorer.name in trial.scored
                    if all(
                        label.scores != trial.scored[own].scores for own in {scorer.name, name} & trial.scored.keys()
                    )
                ]
                writer.import_scores(ours, replace(scorer, name=name), disputed)
    return True


def _fits_into(other: Results, ours: Results) -> bool:
    """Whether `ours` has a place for all of `other`, and nothing else in that place."""
    cases, variants = {id: at for at, id in enumerate(ours.cases.ids)}, {one.name: one for one in ours.variants}
    versions = {one.name: one.version for one in ours.scorers}

    def has_case(id: str, row: Case) -> bool:
        own = ours.cases.rows[cases[id]] if id in cases else None
        return own is not None and encode(without_keys({name: own.get(name) for name in row})) == encode(row)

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
