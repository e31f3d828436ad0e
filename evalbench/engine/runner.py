"""The pipeline of one run: workers that run tasks, feeding workers that score their outputs."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic

from evalbench.core.errors import UsageError
from evalbench.core.progress import Watcher
from evalbench.core.results import State
from evalbench.core.scope import RunScope
from evalbench.core.trial import Trial
from evalbench.engine.calling import Caller
from evalbench.engine.failures import RepeatGuard
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.graders import Grader
from evalbench.engine.recorder import Recorder
from evalbench.engine.steps import Steps, mark_failed, stops_run
from evalbench.engine.tally import Tally
from evalbench.engine.variants import Variant
from evalbench.store.database import Database
from evalbench.store.replies import Replies

GRACE_SECONDS = 2.0
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Settings:
    concurrency: int = 16
    timeout: float | None = 600.0
    cache: bool = True
    fresh_tasks: bool = False

    def __post_init__(self) -> None:
        require_count("concurrency", self.concurrency)
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError(f"timeout is a number of seconds above 0, or None, not {self.timeout!r}.")


def require_count(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 1:
        raise UsageError(f"{name} must be a whole number above 0, not {value!r}.")


class Runner:
    """Runs whichever trials of `variants` are unfinished, and has `graders` score every output.

    Once it is told to stop, nothing new starts, and what is under way has a moment to finish and be saved.
    """

    def __init__(
        self,
        recorder: Recorder,
        variants: Sequence[Variant],
        graders: Sequence[Grader],
        settings: Settings,
        database: Database,
        watcher: Watcher,
    ) -> None:
        self.results = results = recorder.results
        self.reason_to_stop: BaseException | None = None
        self.watcher, self.store = watcher, database.path
        self.only_scores = not variants
        self._recorder, self._graders, self._settings = recorder, graders, settings
        self._variants = {variant.name: variant for variant in variants}
        self._to_run = [trial for trial in results.trials if variants and not trial.finished]
        self._to_rescore = [trial for trial in results.trials if graders and trial.status == "ok"]
        self._scope = RunScope(Replies(database) if settings.cache else None, settings.fresh_tasks)
        # Failures that a user has chosen to resume past are not a reason to stop again.
        has_record = {trial.variant for trial in results.trials if trial.finished}
        self._guard = RepeatGuard(trial for trial in self._to_run if trial.variant not in has_record)
        self._tally = Tally(results, len(self._to_run) + len(self._to_rescore), [g.name for g in graders])
        self._give_up_at = float("inf")

    def stop(self, reason: BaseException) -> None:
        """Safe to call from any thread."""
        if self.reason_to_stop is None:
            self.reason_to_stop = reason
            self._scope.stopping = True
            self._give_up_at = monotonic() + GRACE_SECONDS

    async def run(self) -> None:
        """Returns normally even when stopped: see `reason_to_stop`."""
        caller = Caller(self._settings.timeout)
        pipeline = asyncio.create_task(self._pipeline(Steps(self.results.cases, caller, self._scope)))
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

    async def _supervise(self, pipeline: asyncio.Task[None], caller: Caller) -> None:
        while not pipeline.done() and monotonic() < self._give_up_at:
            caller.enforce_timeout()
            self._recorder.flush()
            self.watcher.update(self._tally.snapshot())
            await asyncio.wait([pipeline], timeout=_TICK_SECONDS)
        if pipeline.done():
            pipeline.result()

    def _finish(self) -> None:
        reason = self.reason_to_stop
        state: State = "finished" if reason is None else "stopped" if isinstance(reason, Exception) else "interrupted"
        if not self.only_scores:
            self.results.state = state
        try:
            self._forget_changing_state()
            self._recorder.finish()
        finally:
            self.watcher.update(self._tally.snapshot(state))

    def _forget_changing_state(self) -> None:
        """A global that the run itself changed, such as a counter, is no reason to refuse a resume."""
        for info in self.results.variants:
            if (variant := self._variants.get(info.name)) is not None:
                now = fingerprint(variant.task)
                info.fingerprint = {name: part for name, part in info.fingerprint.items() if now.get(name) == part}

    async def _pipeline(self, steps: Steps) -> None:
        workers = range(min(self._settings.concurrency, len(self._to_run) + len(self._to_rescore)))
        outputs: asyncio.Queue[Trial | None] = asyncio.Queue(len(workers))
        planned = iter(self._to_run)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in workers:
                    group.create_task(self._score_outputs(steps, outputs))
                feeders = [group.create_task(self._run_tasks(steps, planned, outputs)) for _ in workers]
                for trial in self._until_stopped(iter(self._to_rescore)):
                    await outputs.put(trial)
                await asyncio.gather(*feeders)
                for _ in workers:
                    await outputs.put(None)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_tasks(self, steps: Steps, planned: Iterator[Trial], outputs: asyncio.Queue[Trial | None]) -> None:
        for plan in self._until_stopped(planned):
            trial, error = await steps.run_task(self._variants[plan.variant], plan)
            try:
                self._recorder.record_trial(trial)
            except ValueError as unsavable:
                mark_failed(trial, error := ValueError(f"the output cannot be saved: {unsavable}"))
                self._recorder.record_trial(trial)
            self._tally.count_calls(trial.calls)
            if trial.status == "not_run":
                self._stop_if_fatal(error)
                continue
            if (repeated := self._guard.check(trial, error)) is not None:
                self.stop(repeated)
            if trial.status == "ok" and self._graders:
                await outputs.put(trial)
            else:
                self._tally.count_trial(trial)

    async def _score_outputs(self, steps: Steps, outputs: asyncio.Queue[Trial | None]) -> None:
        while (trial := await outputs.get()) is not None:
            await self._score(steps, trial)
            self._tally.count_trial(trial)

    async def _score(self, steps: Steps, trial: Trial) -> None:
        sent: list[str] = []
        for grader in self._graders:
            grading, error = await steps.grade(grader, trial, sent)
            if grading is None:
                self._stop_if_fatal(error)
            else:
                self._tally.count_calls(grading.calls)
                self._recorder.record_grading(trial, grader.name, grading)

    def _stop_if_fatal(self, error: BaseException | None) -> None:
        if (reason := stops_run(error)) is not None:
            self.stop(reason)

    def _until_stopped(self, trials: Iterator[Trial]) -> Iterator[Trial]:
        while self.reason_to_stop is None and (trial := next(trials, None)) is not None:
            yield trial
