"""Carrying out a plan: workers that run tasks, feeding workers that score their outputs."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np

from evalbench._util.arrays import Flags
from evalbench._util.digests import digest, without_dict_keys
from evalbench._util.names import listing
from evalbench.core.messages import Usage
from evalbench.core.progress import Progress, ProgressListener
from evalbench.core.results import Payer, Results, State, VariantInfo
from evalbench.core.scores import ScorerResult
from evalbench.core.trial import Trial
from evalbench.engine.caller import Caller
from evalbench.engine.cluster import Cluster
from evalbench.engine.edits import EditWatch
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.plan import Plan
from evalbench.engine.recorder import Recorder
from evalbench.engine.repeat_guard import RepeatGuard
from evalbench.engine.runner import Runner
from evalbench.engine.scorers import BoundScorer
from evalbench.engine.tally import Tally
from evalbench.engine.trial_steps import TrialSteps, stops_run, unsavable
from evalbench.errors import Deferred, NotFound, Stopped, StoreError
from evalbench.stats.anytime import launch_order
from evalbench.stats.units import cluster_codes
from evalbench.store.opening import own_connection
from evalbench.store.replies import Replies
from evalbench.tracing.budget import Budget
from evalbench.tracing.context import RunContext


class TrialRunner(Runner):
    """Runs the plan's unfinished trials, and scores every output that lacks a score.

    Attributes:
        before: The results as it found them. `snapshot` gives later ones.
        store: The file that it saves to.
    """

    def __init__(self, plan: Plan, listener: ProgressListener, store: Path | None = None) -> None:
        plan.check()
        database = own_connection(store)
        self._cluster = None if plan.settings.executor is None else Cluster(plan)
        self._edits = EditWatch(_users_code(plan) if plan.settings.is_job else {})
        self._recorder = Recorder(plan, database, listener.notice)
        self.plan = plan = self._recorder.plan
        self.before = results = self._recorder.before
        self.store = database.path
        self._variants = {variant.name: variant for variant in plan.variants}
        self._tally = Tally(results, [scorer.name for scorer in plan.scorers])
        self._early_stop = plan.stop_rule(results, listener.notice) if plan.stop_rule and results.stops_early else None
        context = RunContext(
            cache=Replies(database, results.cases.ids) if plan.settings.cache else None,
            fresh_tasks=plan.settings.fresh_tasks,
            experiment=results.id,
            on_payment=partial(_pay, self._tally, self._recorder),
            transaction=database.transaction,
            budget=None if plan.settings.budget is None else Budget(plan.settings.budget),
            is_awaited=not plan.settings.is_job,
        )
        super().__init__(context, listener)

        self._to_run = plan.to_run(results)
        self._deferred: list[Trial] = []  # Those that wait for a batch.
        self._to_score: list[int] = []
        for position in np.flatnonzero(results.table.finished & ~self._to_run).tolist():
            trial = results.trials[position]
            if trial.status == "ok" and self._scorers_for(trial):
                self._to_score.append(position)
            else:
                self._count(trial, is_new=False)
        self._tally.total = int(self._to_run.sum()) + len(self._to_score)
        # Failures that a user has chosen to resume past are not a reason to stop again.
        has_record = results.table.finished.reshape(results.shape).any(axis=(0, 2), keepdims=True)
        is_guarded = self._to_run.reshape(results.shape) & ~has_record
        self._guard = RepeatGuard(map(results.place, self._in_launch_order(is_guarded.ravel())))
        self.progress = self._progress()

    @cached_property
    def results(self) -> Results:
        """Once it has ended. If the store is what ended it, they may be only those that it began with."""
        try:
            return self.snapshot()
        except (StoreError, NotFound):
            if self.reason_to_stop is None:
                raise
            return self.before

    def snapshot(self) -> Results:
        """The results so far. Any thread may ask."""
        return self._recorder.snapshot()

    def advice(self) -> str:
        results = self.results
        way_on = "run it again with resume=True" if self.plan.tasks else "call score() again"
        if self._edits.find() is not None:
            way_on = f"undo the change or give the new version another name, and {way_on}"
        opener = f"eb.load_experiment({results.id!r})" if self.plan.settings.is_job else "eb.last()"
        return (
            f"{results.table.finished.sum():,} of {len(results.table):,} trials of {results.name!r} are saved. "
            f"{opener} opens them. To go on, {way_on}."
        )

    def raise_if_stopped(self) -> None:
        super().raise_if_stopped()
        if self.state == "out of budget":
            self.listener.notice(f"The budget is used up. {self.advice()}")

    def _tick(self) -> None:
        self._recorder.flush()
        self._stop_if_edited()

    def _progress(self) -> Progress:
        return self._tally.snapshot()

    def _finish(self) -> State:
        if self._cluster is not None:
            self._cluster.close()
        state = super()._finish()
        if state == "finished" and self._early_stop is not None and self._tally.done < self._tally.total:
            state = "settled"
        has_given_up = self._early_stop is not None and not self._early_stop.can_stop
        variants = [self._as_it_ended(info) for info in self.before.variants]
        try:
            self._recorder.finish(
                state=state,
                notes=[*self.before.notes, *self._new_notes(), *_unexplained_changes(variants)],
                variants=variants,
                stops_early=False if has_given_up else self.before.stops_early,
            )
        except StoreError as error:
            self.stop(error)
            return super()._finish()
        return state

    def _as_it_ended(self, info: VariantInfo) -> VariantInfo:
        """A global that the run itself changed, such as a counter, is no reason to refuse a resume."""
        if info.name not in self._variants or self._edits.find() is not None:
            return info
        parts = fingerprint(self._variants[info.name].task)
        now = without_dict_keys(parts)
        kept = {name: part for name, part in info.fingerprint.items() if now.get(name) == part}
        changed = list(info.changed_in_a_job)
        if self.plan.settings.is_job:
            # A dict's keys may be data, so only its own name is given.
            dicts = {digest(name): name.partition("[")[0] for name in parts}
            changed += [dicts.get(name, name) for name in info.fingerprint if name not in kept]
        return replace(info, fingerprint=kept, changed_in_a_job=list(dict.fromkeys(changed)))

    def _new_notes(self) -> list[str]:
        unseen = [
            name for name in self._tally.without_usage if name in self._variants and self._variants[name].is_timed
        ]
        if self.context.budget is None or not unseen:
            return []
        note = (
            f"The budget saw nothing of what {listing(unseen)} cost, so it could not limit that. It sees calls "
            "through eb.chat and eb.wrap, a framework's result that the task returns, and log_usage."
        )
        self.listener.notice(note)
        return [note]

    def _in_launch_order(self, chosen: Flags) -> Iterator[int]:
        """A job takes the cases in a random order, so that what it has at any moment is a fair sample."""
        if self._early_stop is not None:
            return (position for position in self._early_stop.positions() if chosen[position])
        if not self.plan.settings.is_job:
            return map(int, np.flatnonzero(chosen))
        cases = self.before.cases
        positions = self.before.positions[launch_order(cases.ids, cluster_codes(cases))].ravel()
        return map(int, positions[chosen[positions]])

    def _planned(self, position: int) -> Trial:
        table = self.before.table
        errors: tuple[str, ...] = ()
        if table.status[position] == "failed":
            errors = (*table.earlier_errors[position], table.error[position] or "")
        return Trial(*self.before.place(position), earlier_errors=errors)

    def _saved_outputs(self) -> Iterator[Trial]:
        """Those that lack a score."""
        results = self.before
        for position, details in zip(self._to_score, results.table.details(np.array(self._to_score, int)), strict=True):
            yield results.trials[position]._replace(source=details)

    async def _work(self, caller: Caller) -> None:
        self._steps = TrialSteps(self.plan.cases, caller, self.context, self.plan.settings.timeout, self._cluster)
        if self._cluster is not None:
            self._cluster.open(self.context)
        await self._pass(map(self._planned, self._in_launch_order(self._to_run)), self._saved_outputs())

    async def _pass(self, to_run: Iterator[Trial], to_score: Iterator[Trial]) -> None:
        workers = range(min(self.plan.settings.concurrency, self._tally.total))
        budget = self.context.budget
        outputs: asyncio.Queue[Trial | None] = asyncio.Queue(len(workers))
        try:
            async with asyncio.TaskGroup() as group:
                if budget is not None and not self.plan.settings.batch:
                    trials = chain(to_score, to_run)
                    turn = asyncio.Lock()
                    for _ in workers:
                        group.create_task(self._work_within(budget, trials, turn))
                    return
                for _ in workers:
                    group.create_task(self._score_outputs(outputs))
                feeders = [group.create_task(self._run_tasks(to_run, outputs)) for _ in workers]
                for trial in to_score:
                    if self.reason_to_stop is None:
                        await outputs.put(trial)
                await asyncio.gather(*feeders)
                for _ in workers:
                    await outputs.put(None)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_tasks(self, to_run: Iterator[Trial], outputs: asyncio.Queue[Trial | None]) -> None:
        """Judges have workers of their own, so that tasks go on meanwhile. A quick score is not worth handing over."""
        pass_on = self._score if all(scorer.only_computes for scorer in self.plan.scorers) else outputs.put
        while not self.context.stopping:
            planned = next(to_run, None)
            if planned is None:
                return
            trial, _ = await self._run_task(planned)
            if trial.status == "ok":
                await pass_on(trial)

    async def _score_outputs(self, outputs: asyncio.Queue[Trial | None]) -> None:
        while (trial := await outputs.get()) is not None:
            await self._score(trial)

    async def _work_within(self, budget: Budget, trials: Iterator[Trial], turn: asyncio.Lock) -> None:
        """One worker sees a trial through to its scores, since the budget reserves money for all of it."""
        while True:
            async with AsyncExitStack() as reservation:
                async with turn:  # So that trials start in their order.
                    trial = None if self.context.stopping else next(trials, None)
                    if trial is None:
                        return
                    kind = "" if trial.finished else trial.variant
                    with suppress(Stopped):
                        await reservation.enter_async_context(budget.reserve(kind, is_call=False))
                if self.context.stopping:
                    return
                usages: list[Usage | None] = []
                paid = 0.0
                if not trial.finished:
                    trial, paid = await self._run_task(trial)
                    usages += [trial.usage, trial.user_usage]
                if trial.status == "ok":
                    trial, paid_for_scores = await self._score(trial)
                    paid += paid_for_scores
                    usages += [result.usage for name, result in trial.scored.items() if name in self._tally.scorers]
                if trial.status == "ok" or paid:
                    budget.observe_trial(kind, sum(usage.cost or 0.0 for usage in usages if usage), paid)

    async def _run_task(self, planned: Trial) -> tuple[Trial, float]:
        trial, error, paid = await self._steps.run_task(self._variants[planned.variant], planned)
        if self._stop_if_edited():
            return planned, paid
        if isinstance(error, Deferred):
            self._deferred.append(planned)
            return planned, paid
        try:
            await self._recorder.add_trial(trial)
        except StoreError:
            raise
        except Exception as cause:
            trial, error = unsavable(trial, cause)
            await self._recorder.add_trial(trial)
        self._tally.count_cached(trial.usage)
        self._tally.count_cached(trial.user_usage)
        if trial.status == "not_run":
            self._stop_if_fatal(error)
            return trial, paid
        if (repeated := self._guard.check(trial, error)) is not None:
            self.stop(repeated)
        if trial.status != "ok":
            self._count(trial)
        return trial, paid

    async def _score(self, trial: Trial) -> tuple[Trial, float]:
        """Returns the trial with its scores, and what it paid. An error never replaces a score."""
        sent: list[str] = []
        paid = 0.0
        new: dict[str, ScorerResult] = {}
        deferred: set[str] = set()
        for scorer in self._scorers_for(trial):
            if deferred and not deferred.isdisjoint(scorer.info.scorers):
                deferred.add(scorer.name)
                continue
            given = trial._replace(scored={**trial.scored, **new}) if scorer.info.scorers else trial
            result, error, cost = await self._steps.score(scorer, given, sent)
            paid += cost
            if self._stop_if_edited():
                break
            if isinstance(error, Deferred):
                deferred.add(scorer.name)
            if result is None:
                self._stop_if_fatal(error)
                continue
            self._tally.count_cached(result.usage)
            earlier = trial.scored.get(scorer.name)
            if earlier is None or not earlier.is_complete:
                new[scorer.name] = result
            elif result.is_complete:
                new[scorer.name] = earlier if result.scores == earlier.scores else result
        trial = trial._replace(scored={**trial.scored, **new})
        self._recorder.add_results(trial, new)
        if deferred:
            self._deferred.append(trial)
        else:
            self._count(trial)
        return trial, paid

    def _scorers_for(self, trial: Trial) -> list[BoundScorer]:
        """A resume leaves alone what is scored. `score` asks afresh, since a scorer may read what nobody can see."""
        if not trial.scored or not self.plan.tasks:
            return self.plan.scorers
        chosen: dict[str, BoundScorer] = {}
        for scorer in self.plan.scorers:
            result = trial.scored.get(scorer.name)
            if result is None or not result.is_complete or chosen.keys() & scorer.info.scorers:
                chosen[scorer.name] = scorer
        return list(chosen.values())

    def _count(self, trial: Trial, *, is_new: bool = True) -> None:
        self._tally.count_trial(trial, is_new=is_new)
        if self._early_stop is not None:
            self._early_stop.count(trial)

    def _stop_if_edited(self) -> bool:
        """From then on no result counts, since any call under way may have used the new version."""
        edit = self._edits.find()
        if edit is not None:
            self.stop(edit)
        return edit is not None

    def _stop_if_fatal(self, error: BaseException | None) -> None:
        if (reason := stops_run(error)) is not None:
            self.stop(reason)


def _unexplained_changes(variants: list[VariantInfo]) -> list[str]:
    return [
        f"While {one.name!r} ran, {listing(one.changed_in_a_job)} changed. Unless the task did that itself, its "
        "results mix two versions."
        for one in variants
        if one.changed_in_a_job
    ]


def _users_code(plan: Plan) -> dict[str, object]:
    return {**plan.tasks, **{f"the scorer {one.name}": one.scorer.unwrapped for one in plan.scorers}}


def _pay(tally: Tally, recorder: Recorder, payer: Payer, usage: Usage) -> None:
    tally.count_payment(usage)
    recorder.add_payment(payer, usage)
