"""Taking an experiment from a file into a store that may hold another copy of it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from evalbench._util.codec import encode_redacted
from evalbench.core.cases import Case
from evalbench.core.results import Payment, Results, ScorerInfo
from evalbench.core.scores import OUTDATED, ScorerResult
from evalbench.core.trial import Details, Trial
from evalbench.store.draws import save_draws
from evalbench.store.encoding import EncodedTrial, encode_trial
from evalbench.store.experiments import Experiments, SavedExperiment
from evalbench.store.labels import import_labels
from evalbench.store.writer import Writer

_IMPORTED = " (imported)"
_CONFLICT = "This came from a file that conflicts with the store's own copy, so it was saved beside that."
_TRIALS_SAVED_TOGETHER = 1000
_BYTES_SAVED_TOGETHER = 2**22


def add_experiment(experiments: Experiments, header: Results, trials: Iterable[Trial]) -> SavedExperiment:
    """Saves an experiment that the store lacks, with its scores and labels. It holds few of the trials at a time."""
    with experiments.database.transaction():
        saved = experiments.add(header)
        ours = saved.load()
        # A label goes by its output as that was saved, and a pairwise score by other trials. So those come last.
        last = [scorer for scorer in header.scorers if scorer.is_labels or scorer.variants]
        rows = ours.table.row.copy()
        waiting = []
        with saved.writing() as writer:
            for group in _encoded_groups(trial for trial in trials if trial.started is not None):
                added = [encoded.trial for encoded in group]
                rows[[ours.position(one.case, one.variant, one.repeat) for one in added]] = writer.add_trials(
                    ours, group
                )
                for scorer in (scorer for scorer in header.scorers if scorer not in last):
                    writer.add_scores(ours, scorer, [trial for trial in added if scorer.name in trial.scored], rows)
                waiting += [one._replace(source=Details()) for one in added if any(s.name in one.scored for s in last)]
        ours = saved.load(cases=ours.cases) if waiting else ours
        for scorer in last:
            _add_scores(saved, ours, scorer, [trial for trial in waiting if scorer.name in trial.scored])
    return saved


def take_in(experiments: Experiments, results: Results) -> SavedExperiment:
    """Saves results from a file. If they and the store's experiment of that id went separate ways, both are kept."""
    with experiments.database.transaction():
        while experiments.find(results.id) == results.id:
            saved = experiments.open(results.id)
            ours = saved.load()
            versions = {one.name: one.version for one in ours.scorers}
            scorers = [one for one in results.scorers if versions.get(one.name, one.version) == one.version]
            if _fits_into(results, ours):
                _merge(saved, ours, replace(results, scorers=scorers))
                if scorers == results.scorers:
                    return saved
            # Under another name, so that it never takes the place of the store's own as the latest.
            results = replace(
                results,
                id=hashlib.sha256(results.id.encode()).hexdigest()[:12],
                name=f"{results.name.removesuffix(_IMPORTED)}{_IMPORTED}",
                notes=[*dict.fromkeys([*results.notes, _CONFLICT])],
            )
        return add_experiment(experiments, results, results.trials)


def _encoded_groups(trials: Iterable[Trial]) -> Iterator[list[EncodedTrial]]:
    group: list[EncodedTrial] = []
    size = 0
    for trial in trials:
        group.append(encode_trial(trial))
        size += group[-1].size
        if len(group) == _TRIALS_SAVED_TOGETHER or size > _BYTES_SAVED_TOGETHER:
            yield group
            group = []
            size = 0
    yield group


def _add_scores(saved: SavedExperiment, ours: Results, scorer: ScorerInfo, trials: Sequence[Trial]) -> None:
    """Gives our trials the results that these have."""
    if scorer.is_labels:
        own = (ours.trials[ours.position(trial.case, trial.variant, trial.repeat)] for trial in trials)
        labelled = [trial._replace(scored=other.scored) for trial, other in zip(own, trials, strict=True)]
        import_labels(saved.database, saved.key, ours, scorer, labelled)
    else:
        with saved.writing() as writer:
            writer.add_scores(ours, scorer, trials, ours.table.row)


def _merge(saved: SavedExperiment, ours: Results, other: Results) -> None:
    """Adds all that the other copy has and the store lacks."""
    known = {scorer.name for scorer in ours.scorers}
    with saved.writing() as writer:
        later = (theirs for own, theirs in _pairs(ours, other) if theirs.finished and _replaces(theirs, own))
        for group in _encoded_groups(later):
            writer.add_trials(ours, group)
        writer.save_scorers([scorer for scorer in other.scorers if scorer.name not in known])
        _merge_payments(writer, ours.payments, other.payments)

        ours = saved.load()
        twins = [(own, theirs) for own, theirs in _pairs(ours, other) if own.row and own.started == theirs.started]
        same = {(own.case, own.variant, own.repeat) for own, _ in twins}
        for scorer in other.scorers:
            # With their other scores, which it was given. If ours are not the same, it is out of date here.
            lacking = [theirs for own, theirs in twins if _lacks(own, theirs, scorer)]
            lacking = [
                trial for trial in lacking if all((trial.case, one, trial.repeat) in same for one in scorer.variants)
            ]
            _add_scores(saved, ours, scorer, lacking)
            if scorer.is_labels:
                _keep_disputed_labels(saved, ours, scorer, twins)
        save_draws(saved.database, saved.key, other.draws, other.pair_draws)
        if ours.state == "running":
            return
        ours = replace(ours, metadata=other.metadata | ours.metadata, is_watched=ours.is_watched or other.is_watched)
        if other.state in ("finished", "settled") and other.shape == ours.shape:
            ours = replace(ours, state=other.state, stops_early=ours.stops_early or other.stops_early)
        writer.save_header(ours)


def _pairs(ours: Results, other: Results) -> Iterator[tuple[Trial, Trial]]:
    """Each of their trials, with the position that its case has here, after ours in that place."""
    cases = {id: at for at, id in enumerate(ours.cases.ids)}
    for theirs in other.trials:
        case = cases[other.cases.ids[theirs.case]]
        yield ours.trials[ours.position(case, theirs.variant, theirs.repeat)], theirs._replace(case=case)


def _replaces(later: Trial, earlier: Trial) -> bool:
    is_retry = earlier.status == "failed" and len(later.earlier_errors) > len(earlier.earlier_errors)
    return is_retry or not earlier.finished


def _lacks(own: Trial, theirs: Trial, scorer: ScorerInfo) -> bool:
    """Whether they have a result where we have none, or a score where we have an error."""
    ours = own.scored.get(scorer.name)
    given = theirs.scored.get(scorer.name)
    if given is None or given == OUTDATED:
        return False
    return ours is None or (given.is_complete and not ours.is_complete)


def _keep_disputed_labels(
    saved: SavedExperiment, ours: Results, question: ScorerInfo, twins: Sequence[tuple[Trial, Trial]]
) -> None:
    """Nothing says which of two labels is the later, so one that differs from ours is kept under another name."""
    name = question.name
    second_name = question.name + _IMPORTED

    def is_disputed(own: Trial, label: ScorerResult) -> bool:
        held = [own.scored[one].scores for one in (name, second_name) if one in own.scored]
        return name in own.scored and label.scores not in held

    disputed = [
        own.with_result(second_name, theirs.scored[name])
        for own, theirs in twins
        if name in theirs.scored and is_disputed(own, theirs.scored[name])
    ]
    _add_scores(saved, ours, replace(question, name=second_name), disputed)


def _merge_payments(writer: Writer, ours: Sequence[Payment], theirs: Sequence[Payment]) -> None:
    """Both copies may have a run, if one was written while that went on. The one with more calls is the later."""
    more_calls = Counter[str]()
    for payment in theirs:
        more_calls[payment.run] += payment.usage.calls
    for payment in ours:
        more_calls[payment.run] -= payment.usage.calls
    own_runs = {payment.run for payment in ours}
    for run in (run for run, more in more_calls.items() if more > 0 or run not in own_runs):
        writer.remove_payments(run)
        for payment in (payment for payment in theirs if payment.run == run):
            writer.add_payment(payment)


def _fits_into(other: Results, ours: Results) -> bool:
    """Whether `ours` has a place for all the trials of `other`, and nothing else in that place."""
    cases = {id: at for at, id in enumerate(ours.cases.ids)}
    variants = {one.name: one for one in ours.variants}

    def has_case(id: str, row: Case) -> bool:
        if id not in cases:
            return False
        own = ours.cases.rows[cases[id]]
        return encode_redacted({name: own.get(name) for name in row}) == encode_redacted(row)

    def has_place(own: Trial, theirs: Trial) -> bool:
        return own.started == theirs.started or _replaces(own, theirs) or _replaces(theirs, own)

    return (
        other.repeats <= ours.repeats
        and all(
            one.name in variants and variants[one.name].folded_fingerprint == one.folded_fingerprint
            for one in other.variants
        )
        and all(map(has_case, other.cases.ids, other.cases.rows))
        and all(has_place(own, theirs) for own, theirs in _pairs(ours, other))
    )
