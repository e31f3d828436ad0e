"""Opening the experiment that a plan is for, and writing its trials and scores as they come."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from evalbench._util.git import current_commit
from evalbench._util.names import count
from evalbench.core.messages import Usage
from evalbench.core.results import Payer, Payment, Results, ScorerInfo, timestamp
from evalbench.core.scores import ScorerResult
from evalbench.core.trial import Trial
from evalbench.engine.plan import Plan
from evalbench.engine.resume import grow
from evalbench.errors import StoreError
from evalbench.store.database import Database
from evalbench.store.encoding import EncodedTrial, encode_trial
from evalbench.store.experiments import TRIALS, Experiments, SavedExperiment
from evalbench.store.objects import object_key, with_objects
from evalbench.store.opening import open_store


class Recorder:
    """Outputs are committed at once. Scores can wait for the next flush: judges' replies are in the cache by then.

    A new version of a scorer takes over its column only once it has scored all that the old one had. So the column
    never mixes the two, and a rescoring that fails costs no saved score.

    Attributes:
        plan: The plan, with its cases under the ids that they are saved with.
        before: The results as the run found them, with the scores of the plan's versions of the scorers.
    """

    def __init__(self, plan: Plan, database: Database, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._run = secrets.token_hex(6)
        self._uncommitted: list[EncodedTrial] = []
        self._unsaved: dict[str, list[Trial]] = defaultdict(list)
        self._objects = dict(plan.objects)
        self._being_replaced: list[ScorerInfo] = []
        with ExitStack() as self._locks:
            self.plan, self.saved, self.before = self._open(plan, Experiments(database))
            self._rows = self.before.table.row.copy()
            self._locks.enter_context(self.saved.lock(f"the score {one.name!r}" for one in self.plan.scorers))
            self.add_scorers([one.info for one in self.plan.scorers])
            if plan.settings.only_cases is not None:
                self._save_sample_sizes(plan.settings.only_cases)
            self._locks = self._locks.pop_all()

    def snapshot(self) -> Results:
        """All that has been saved so far. Any thread may ask, and the run does not wait for it."""
        saved = SavedExperiment(open_store(self.saved.database.path), self.saved.id, self.saved.key)
        if not self.plan.tasks:
            return with_objects(saved.load(), self._objects)
        results = with_objects(saved.load(cases=self.before.cases), self._objects.copy())
        return replace(results, cases=self.plan.cases)  # Those may hold objects of which only a repr is saved.

    def add_scorers(self, scorers: list[ScorerInfo]) -> None:
        """Those of a run come first, so that its first is the primary score."""
        results = self.before
        old = {scorer.name: scorer for scorer in results.scorers}
        new = {scorer.name: scorer for scorer in scorers}
        edited = [name for name in new if name in old and old[name].version != new[name].version]
        waiting = [name for name in edited if results.table.results_of(name).flags(_is_complete).any()]
        self._being_replaced += [new[name] for name in waiting]
        if edited:
            results = with_objects(self.saved.load(scorers, results.cases), self._objects)
        first = new if self.plan.tasks else {}
        self.before = replace(results, scorers=list((first | old | new).values()))
        with self.saved.writing() as writer:
            writer.save_scorers([scorer for scorer in scorers if scorer.name not in waiting])
            writer.put_scorers_first(list(first))

    async def add_trial(self, trial: Trial) -> None:
        """Returns once it is committed. Raises `ValueError` if it cannot be saved."""
        if trial.earlier_errors and not trial.finished:
            return  # The failure stands. A gap in its place would raise the mean.
        self._uncommitted.append(encode_trial(trial))
        await asyncio.sleep(0)  # Trials that ended at the same moment share one commit.
        self._commit_trials()

    def add_scored_trial(self, trial: Trial, scorers: list[ScorerInfo]) -> None:
        """Commits a trial that was run and scored elsewhere, by scorers of its own. They apply to no other trial."""
        known = {scorer.name for scorer in self.before.scorers}
        with self.saved.writing():
            if new := [scorer for scorer in scorers if scorer.name not in known]:
                self.add_scorers([*self.before.scorers, *new])
                for position in np.flatnonzero(self._rows).tolist():
                    scored = {scorer.name: ScorerResult({}) for scorer in new}
                    self.add_results(self.before.trials[position]._replace(scored=scored), scored)
                self.flush()
            scored = {scorer.name: ScorerResult({}) for scorer in self.before.scorers} | {**trial.scored}
            self._uncommitted.append(encode_trial(trial))
            self.add_results(trial._replace(scored=scored), scored)
            self.flush()

    def add_results(self, trial: Trial, scorers: Collection[str]) -> None:
        """Saves what these scorers made of the trial."""
        for name in scorers:
            self._unsaved[name].append(trial)

    def add_payment(self, payer: Payer, usage: Usage) -> None:
        """From any thread, and also after the run has ended."""
        with suppress(StoreError), self.saved.writing() as writer:  # The next trial meets that error, and reports it.
            writer.add_payment(Payment(payer, usage, self._run))

    def flush(self) -> None:
        self._commit_trials()
        if self._unsaved:
            with self.saved.writing() as writer:
                for scorer in (scorer for scorer in self.before.scorers if scorer.name in self._unsaved):
                    writer.add_scores(self.before, scorer, self._unsaved[scorer.name], self._rows)
            self._unsaved.clear()

    def finish(self, **header: Any) -> None:
        """`header` has the fields of the results that the run has changed, such as their `state`."""
        with self._locks:
            self.flush()
            if self._being_replaced:
                self._replace_scorers()
            if self.plan.tasks:
                with self.saved.writing() as writer:
                    writer.save_header(replace(self.before, **header))
            self.saved.database.sync()

    def _open(self, plan: Plan, experiments: Experiments) -> tuple[Plan, SavedExperiment, Results]:
        settings = plan.settings
        commit = current_commit() if plan.tasks else None
        # In one transaction, so that of two processes that resume the same name only one starts it.
        with experiments.database.transaction():
            found = settings.experiment
            if found is None and settings.resume:
                found = experiments.find(plan.name, settings.resume_since)
            saved = experiments.open(found) if found else experiments.add(_new_results(plan, commit))
            self._locks.enter_context(saved.lock([TRIALS] if plan.tasks else []))
        if not found:
            if settings.resume:
                self._notice(f"No experiment is named {plan.name!r}, so there is nothing to resume. Starting it.")
            return plan, saved, saved.load()

        cases = grow(saved, plan, commit) if plan.tasks else None
        results = with_objects(saved.load(), self._objects)
        earlier = [scorer for scorer in results.scorers if scorer.is_labels or not plan.tasks]
        resumed = [scorer for scorer in results.scorers if scorer not in earlier]
        plan = replace(plan, cases=cases or results.cases, earlier_scorers=earlier, resumed_scorers=resumed)
        if plan.tasks:
            left = plan.to_run(results)
            reused = int((results.table.finished & ~left).sum())
            self._notice(f"Resuming {plan.name!r}: {count(reused, 'output')} reused, {int(left.sum()):,} to run.")
        return plan, saved, results

    def _save_sample_sizes(self, cases: Collection[int]) -> None:
        results = self.before
        is_begun = ~np.asarray(results.table.has_status("not_run").reshape(results.shape).all(axis=2))
        is_begun[list(cases)] = True
        variants = [
            replace(variant, sample_size=int(size)) if variant.name in self.plan.tasks else variant
            for variant, size in zip(results.variants, is_begun.sum(axis=0), strict=True)
        ]
        self.before = replace(results, variants=variants)
        with self.saved.writing() as writer:
            writer.save_header(self.before)

    def _replace_scorers(self) -> None:
        old_table = self.saved.load().table
        new_table = self.saved.load(self._being_replaced).table
        for scorer in self._being_replaced:
            had_a_score = np.flatnonzero(old_table.results_of(scorer.name).flags(_is_complete))
            new = new_table.results_of(scorer.name).take(had_a_score)
            missing = int(new.flags(lambda result: result is None or result.is_unavailable).sum())
            if not missing and (new.flags(_is_complete).any() or not new):
                with self.saved.writing() as writer:
                    writer.save_scorers([scorer])
                continue
            errors = (result.first_error for result in new.distinct() if result and not result.is_complete)
            self._notice(
                f"{scorer.name!r} keeps its earlier scores, because its new version could not score "
                f"{missing or len(new):,} of {count(len(new), 'trial')}. {next(errors, '')}".strip()
            )

    def _commit_trials(self) -> None:
        if not self._uncommitted:
            return
        results = self.before
        with self.saved.writing() as writer:
            rows = writer.add_trials(results, self._uncommitted)
        for encoded, row in zip(self._uncommitted, rows, strict=True):
            trial = encoded.trial
            self._rows[results.position(trial.case, trial.variant, trial.repeat)] = row
            if not encoded.is_lossless:
                self._objects[object_key(trial, results.cases.ids[trial.case])] = trial.details
        self._uncommitted = []


def _new_results(plan: Plan, commit: str | None) -> Results:
    return Results(
        id=secrets.token_hex(6),
        name=plan.name,
        created=timestamp(),
        cases=plan.cases,
        variants=[variant.info for variant in plan.variants],
        repeats=plan.settings.repeats,
        stops_early=plan.settings.stop_early,
        is_watched=plan.settings.is_job,
        notes=list(plan.settings.notes),
        metadata=plan.metadata,
        commit=commit,
    )


def _is_complete(result: ScorerResult | None) -> bool:
    return result is not None and result.is_complete
