"""Opening the experiment that a plan is for, and writing its trials and scores as they come."""

import asyncio
import secrets
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace

from evalbench._util.codec import redacted
from evalbench._util.collector import make_room_for
from evalbench._util.git import current_commit
from evalbench._util.names import count
from evalbench.engine.plan import Plan
from evalbench.engine.resume import grow
from evalbench.errors import StoreError
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.details import Allowance
from evalbench.store.experiments import Experiments, SavedExperiment
from evalbench.store.labels import attach_labels
from evalbench.store.scores import SharedScores, encode_result
from evalbench.store.writer import EncodedTrial, encode_trial
from evalbench.types.messages import Usage
from evalbench.types.results import Payer, Results, ScorerInfo, timestamp
from evalbench.types.scores import ScorerResult
from evalbench.types.trial import Source, Trial


class Recorder:
    """Outputs are committed at once. Scores can wait for the next flush: judges' replies are in the cache by then.

    A new version of a scorer takes over its column only once it has scored all that the old one had. So the column
    never mixes the two, and a rescoring that fails costs no saved score.
    """

    def __init__(self, plan: Plan, database: Database, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._uncommitted: list[EncodedTrial] = []
        self._room, self._saved_sources = Allowance(), dict[int, tuple[Trial, Source]]()
        self._unsaved: list[tuple[Trial, ScorerInfo, str]] = []
        self._shared = SharedScores()
        self._being_replaced: list[tuple[ScorerInfo, list[Trial]]] = []
        self._being_retried: dict[int, Trial] = {}
        with ExitStack() as self._locks:
            self.plan, self.saved, self.results = self._open(plan, Experiments(database))
            self._read_details = self.saved.details
            self._locks.enter_context(self.saved.lock(f"the score {one.name!r}" for one in self.plan.scorers))
            self.add_scorers([one.info for one in self.plan.scorers])
            if plan.settings.only_cases is not None:
                self._save_sample_sizes(plan.settings.only_cases)
            self._locks = self._locks.pop_all()

    def add_scorers(self, scorers: list[ScorerInfo]) -> None:
        """Those of a run come first, so that its first is the primary score."""
        results = self.results
        old, new = ({scorer.name: scorer for scorer in group} for group in (results.scorers, scorers))
        edited = [new[name] for name in new if name in old and old[name].version != new[name].version]
        for scorer in edited:
            results_before = ((trial, trial.scored.get(scorer.name)) for trial in results.trials)
            if scored := [trial for trial, result in results_before if result is not None and result.is_complete]:
                self._being_replaced.append((old[scorer.name], scored))
        if edited:
            self.saved.load_scores(results, edited)
        results.scorers = list(((new if self.plan.tasks else {}) | old | new).values())
        waiting = {scorer.name for scorer, _ in self._being_replaced}
        with self.saved.writing() as writer:
            writer.save_scorers([scorer for scorer in scorers if scorer.name not in waiting])
            writer.put_scorers_first(list(new) if self.plan.tasks else [])

    async def add_trial(self, trial: Trial) -> None:
        """Returns once it is committed. Raises `ValueError` if it cannot be saved."""
        if trial.earlier_errors and not trial.finished:
            return  # The failure stands. A gap in its place would raise the mean.
        self._uncommitted.append(encode_trial(trial, self.results.cases.ids[trial.case]))
        await asyncio.sleep(0)  # Trials that ended at the same moment share one commit.
        self._commit_trials()

    def add_scored_trial(self, trial: Trial, scorers: list[ScorerInfo]) -> None:
        """Commits a trial that was run and scored elsewhere, by scorers of its own. They apply to no other trial."""
        results, known = self.results, {scorer.name for scorer in self.results.scorers}
        with self.saved.writing():
            if new := [scorer for scorer in scorers if scorer.name not in known]:
                self.add_scorers([*results.scorers, *new])
            for scorer in new:
                for earlier in (earlier for earlier in results.trials if earlier.row):
                    self.add_result(earlier, scorer, ScorerResult({}))
            trial.scored = {scorer.name: ScorerResult({}) for scorer in results.scorers} | {**trial.scored}
            self._uncommitted.append(encode_trial(trial, results.cases.ids[trial.case]))
            self._unsaved += [(trial, one, encode_result(trial.scored[one.name])) for one in results.scorers]
            self.flush()

    def add_result(self, trial: Trial, scorer: ScorerInfo, result: ScorerResult) -> None:
        """An error never replaces a score, and the same score is not written again."""
        earlier = trial.scored.get(scorer.name)
        if earlier is None or not earlier.is_complete or (result.is_complete and result.scores != earlier.scores):
            self._shared.add(trial, scorer.name, encoded := encode_result(result), result)
            self._unsaved.append((trial, scorer, encoded))

    def release(self, trial: Trial) -> None:
        """From now on its details are the saved ones. Until then, scorers can see a key that leaked."""
        if found := self._saved_sources.pop(trial.row, None):
            trial.source, trial.source_key = found[1], trial.row

    def add_payment(self, payer: Payer, usage: Usage) -> None:
        """From any thread, and also after the run has ended."""
        with suppress(StoreError), self.saved.writing() as writer:  # The next trial meets that error, and reports it.
            writer.add_payment(payer, usage)

    def flush(self) -> None:
        self._commit_trials()
        if self._unsaved:
            with self.saved.writing() as writer:
                writer.add_scores(self._unsaved)
                writer.mark_changed()
            self._unsaved = []

    def finish(self) -> None:
        with self._locks:
            self.flush()
            for position, failed in self._being_retried.items():
                if not self.results.trials[position].finished:
                    self.results.trials[position] = failed
            for trial, _ in list(self._saved_sources.values()):
                self.release(trial)
            for old, scored in self._being_replaced:
                self._replace_if_complete(old, scored)
            if self.plan.tasks:
                with self.saved.writing() as writer:
                    writer.save_header(self.results)
            self.results.spent = self.saved.payments()
            attach_labels(self.saved.database, self.saved.key, self.results)
            self.saved.database.sync()

    def _open(self, plan: Plan, experiments: Experiments) -> tuple[Plan, SavedExperiment, Results]:
        settings, variants, results = plan.settings, [variant.info for variant in plan.variants], None
        commit = current_commit() if plan.tasks else None
        # In one transaction, so that of two processes that resume the same name only one starts it.
        with experiments.database.transaction():
            if found := settings.experiment or (
                experiments.find(plan.name, settings.resume_since) if settings.resume else None
            ):
                saved = experiments.open(found)
            else:
                make_room_for(len(plan.cases) * len(variants) * settings.repeats)
                created = timestamp()
                results = Results(
                    secrets.token_hex(6), plan.name, created, plan.cases, variants, repeats=settings.repeats
                )
                results.notes, results.stops_early = list(settings.notes), settings.stop_early
                results.metadata, results.commit = plan.metadata, commit
                saved = experiments.add(results)
            self._locks.enter_context(saved.lock(["the trials"] if plan.tasks else []))
        if results is not None:
            if settings.resume:
                self._notice(f"No experiment is named {plan.name!r}, so there is nothing to resume. Starting it.")
            return plan, saved, results

        cases = grow(saved, plan, commit) if plan.tasks else None
        results = saved.load()
        results.cases = cases or results.cases  # Today's rows may hold objects of which only a repr is saved.
        if plan.settings.retry:
            self._plan_retries(results, plan)
        if plan.tasks:
            reused = sum(trial.finished for trial in results.trials)
            left = sum(not trial.finished and trial.variant in plan.tasks for trial in results.trials)
            self._notice(f"Resuming {plan.name!r}: {count(reused, 'output')} reused, {left:,} to run.")
        earlier = [scorer for scorer in results.scorers if scorer.is_labels or not plan.tasks]
        resumed = [scorer for scorer in results.scorers if scorer not in earlier]
        return replace(plan, cases=results.cases, earlier_scorers=earlier, resumed_scorers=resumed), saved, results

    def _save_sample_sizes(self, cases: Collection[int]) -> None:
        results = self.results
        for at, variant in enumerate(results.variants):
            if variant.name in self.plan.tasks:
                begun = {trial.case for trial in results.trials_of(variant.name) if trial.status != "not_run"}
                results.variants[at] = replace(variant, sample_size=len(begun.union(cases)))
        with self.saved.writing() as writer:
            writer.save_header(results)

    def _plan_retries(self, results: Results, plan: Plan) -> None:
        """Only in memory, so that the store keeps each failure until a new attempt has ended."""
        for position, trial in enumerate(results.trials):
            if trial.status == "failed" and trial.variant in plan.tasks:
                self._being_retried[position], errors = trial, (*trial.earlier_errors, trial.error or "")
                results.trials[position] = Trial(trial.case, trial.variant, trial.repeat, earlier_errors=errors)

    def _replace_if_complete(self, old: ScorerInfo, scored: list[Trial]) -> None:
        position = [scorer.name for scorer in self.results.scorers].index(old.name)
        new = [trial.scored.get(old.name) for trial in scored]
        missing = sum(result is None or result.is_unavailable for result in new)
        if not missing and any(result is not None and result.is_complete for result in new):
            with self.saved.writing() as writer:
                return writer.save_scorers([self.results.scorers[position]])
        errors = (
            result.error or next(iter(result.scores.values())).error
            for result in new
            if result and not result.is_complete
        )
        self.results.scorers[position] = old
        self.saved.load_scores(self.results, [old])
        return self._notice(
            f"{old.name!r} keeps its earlier scores, because its new version could not score {missing or len(new):,} "
            f"of {count(len(new), 'trial')}. {next(errors, '')}".strip()
        )

    def _commit_trials(self) -> None:
        if not self._uncommitted:
            return
        with self.saved.writing() as writer:
            writer.add_trials(self._uncommitted)
        for trial, _, _, size, changed, is_lossless in self._uncommitted:
            # An output with an object in it exists only in memory.
            if source := changed if not is_lossless or self._room.admits(size) else self._read_details:
                self._saved_sources[trial.row] = trial, source
            if trial.logged_scores:
                documents.load_summary(trial, redacted(documents.dump_summary(trial)))
            self.results.trials[self.results.position(trial.case, trial.variant, trial.repeat)] = trial
        self._uncommitted = []
