"""The pipeline of one run: workers that run tasks, feeding workers that score their outputs."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from evalbench.engine.calling import Caller
from evalbench.engine.cluster import Cluster
from evalbench.engine.early_stop import EarlyStop
from evalbench.engine.failures import RepeatGuard
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.recorder import Recorder
from evalbench.engine.scorers import BoundScorer
from evalbench.engine.settings import Settings
from evalbench.engine.steps import Steps, mark_failed, stops_run
from evalbench.engine.tally import Tally
from evalbench.engine.variants import Variant
from evalbench.errors import StoreError
from evalbench.store.replies import Replies
from evalbench.tracing.budget import Budget
from evalbench.tracing.scope import RunScope
from evalbench.types.progress import ProgressListener
from evalbench.types.results import State
from evalbench.types.trial import Trial

GRACE_SECONDS = 2.0
_TICK_SECONDS = 0.05


class Runner:
    """Runs whichever trials of `variants` are unfinished, and has `graders` score every output.

    Given `chosen`, it looks at no other trials.

    Once it is told to stop, nothing new starts, and what is under way has a moment to finish and be saved.
    """

    def __init__(
        self,
        recorder: Recorder,
        variants: Sequence[Variant],
        graders: Sequence[BoundScorer],
        settings: Settings,
        listener: ProgressListener,
        cluster: Cluster | None,
        chosen: Sequence[Trial] | None = None,
    ) -> None:
        self.results = results = recorder.results
        self.reason_to_stop: BaseException | None = None
        self.listener, self.store, self.only_scores = listener, recorder.database.path, not variants
        self._recorder, self._graders, self._settings, self._cluster = recorder, graders, settings, cluster
        self._variants = {variant.name: variant for variant in variants}
        self._early_stop = EarlyStop(results, listener) if variants and results.stops_early else None
        chosen = results.trials if chosen is None else chosen
        to_run = [trial for trial in chosen if variants and not trial.finished]
        self._to_run = iter(to_run) if self._early_stop is None else self._early_stop.trials()
        self._to_rescore = [trial for trial in chosen if graders and trial.status == "ok"]
        self._total = len(to_run) + len(self._to_rescore)
        self._scope = RunScope(
            Replies(recorder.database) if settings.cache else None, settings.fresh_tasks, stop=self.stop
        )
        self._scope.budget = None if settings.budget is None else Budget(settings.budget, self._wind_down)
        # Failures that a user has chosen to resume past are not a reason to stop again.
        has_record = {trial.variant for trial in results.trials if trial.finished}
        in_order = to_run if self._early_stop is None else self._early_stop.trials()
        self._guard = RepeatGuard(trial for trial in in_order if trial.variant not in has_record)
        self._tally = Tally(results, self._total, [grader.name for grader in graders])
        self._give_up_at = float("inf")

    @property
    def state(self) -> State:
        """How it ended, once it has."""
        if self.reason_to_stop is not None:
            return "stopped" if isinstance(self.reason_to_stop, Exception) else "interrupted"
        if self._scope.stopping:
            return "out of budget"
        skipped = self._early_stop is not None and any(trial.status == "not_run" for trial in self.results.trials)
        return "settled" if skipped else "finished"

    def stop(self, reason: BaseException) -> None:
        """Safe to call from any thread."""
        if self.reason_to_stop is None:
            self.reason_to_stop = reason
            self._give_up_at = monotonic() + GRACE_SECONDS
            self._wind_down()

    async def run(self) -> None:
        """Returns normally even when stopped: see `reason_to_stop`."""
        caller = Caller(self._settings.timeout)
        pipeline = asyncio.create_task(self._pipeline(Steps(self.results.cases, caller, self._scope, self._cluster)))
        try:
            try:
                await self._supervise(pipeline, caller)
            except asyncio.CancelledError as cancelled:
                self.stop(cancelled)
                await self._supervise(pipeline, caller)
        except Exception as error:
            self.stop(error)
        finally:
            pipeline.cancel()
            caller.close()
            self._finish()

    def _wind_down(self) -> None:
        self._scope.stopping = True

    async def _supervise(self, pipeline: asyncio.Task[None], caller: Caller) -> None:
        while not pipeline.done() and monotonic() < self._give_up_at:
            caller.enforce_timeout()
            self._recorder.flush()
            self.listener.update(self._tally.snapshot())
            await asyncio.wait([pipeline], timeout=_TICK_SECONDS)
        if pipeline.done():
            pipeline.result()

    def _finish(self) -> None:
        if self._cluster is not None:
            self._cluster.close()
        if not self.only_scores:
            self.results.state = self.state
        self._forget_changing_state()
        try:
            self._recorder.finish()
        except StoreError as error:
            self.stop(error)
        self.listener.update(self._tally.snapshot(self.state))

    def _forget_changing_state(self) -> None:
        """A global that the run itself changed, such as a counter, is no reason to refuse a resume."""
        for info in self.results.variants:
            if (variant := self._variants.get(info.name)) is not None:
                now = fingerprint(variant.task)
                info.fingerprint = {name: part for name, part in info.fingerprint.items() if now.get(name) == part}

    async def _pipeline(self, steps: Steps) -> None:
        if self._cluster is not None:
            self._cluster.open(self._scope.cache)
        workers = range(min(self._settings.concurrency, self._total))
        outputs: asyncio.Queue[Trial | None] = asyncio.Queue(len(workers))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in workers:
                    group.create_task(self._score_outputs(steps, outputs))
                feeders = [group.create_task(self._run_tasks(steps, outputs)) for _ in workers]
                for trial in self._to_rescore:
                    if self.reason_to_stop is None:
                        await outputs.put(trial)
                await asyncio.gather(*feeders)
                for _ in workers:
                    await outputs.put(None)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_tasks(self, steps: Steps, outputs: asyncio.Queue[Trial | None]) -> None:
        while not self._scope.stopping and (plan := next(self._to_run, None)) is not None:
            trial, error = await steps.run_task(self._variants[plan.variant], plan)
            try:
                await self._recorder.record_trial(trial)
            except ValueError as unsavable:
                trial.calls = [replace(call, prompt=None, reply=None) for call in trial.calls]
                trial.tool_calls, trial.logged_outputs = (), None
                mark_failed(trial, error := ValueError(f"the output cannot be saved: {unsavable}"))
                await self._recorder.record_trial(trial)
            self._tally.count_calls(trial.calls)
            if trial.status == "not_run":
                self._stop_if_fatal(error)
                continue
            if (repeated := self._guard.check(trial, error)) is not None:
                self.stop(repeated)
            if trial.status == "ok" and self._graders:
                await outputs.put(trial)
            else:
                self._count(trial)

    async def _score_outputs(self, steps: Steps, outputs: asyncio.Queue[Trial | None]) -> None:
        while (trial := await outputs.get()) is not None:
            sent: list[str] = []
            for grader in self._graders:
                if grader.keeps_paid and grader.name in trial.scored:
                    continue
                grading, error = await steps.grade(grader, trial, sent)
                if grading is None:
                    self._stop_if_fatal(error)
                else:
                    self._tally.count_calls(grading.calls)
                    self._recorder.record_grading(trial, grader.name, grading)
            self._count(trial)

    def _count(self, trial: Trial) -> None:
        self._tally.count_trial(trial)
        if self._early_stop is not None:
            self._early_stop.count(trial)

    def _stop_if_fatal(self, error: BaseException | None) -> None:
        if (reason := stops_run(error)) is not None:
            self.stop(reason)
