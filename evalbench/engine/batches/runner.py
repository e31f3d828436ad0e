"""A run in passes. Each pass finishes the trials whose replies are in the cache, and a round of batches follows it."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from evalbench._util.formats import dollars
from evalbench.core.progress import ProgressListener
from evalbench.core.trial import Trial
from evalbench.engine.batches.queue import CallQueue
from evalbench.engine.batches.rounds import Rounds, batches_of
from evalbench.engine.forecast import Forecaster
from evalbench.engine.plan import Plan
from evalbench.engine.trial_runner import TrialRunner
from evalbench.errors import StopRequested
from evalbench.models.requests import model_loop
from evalbench.store.batches import SavedBatch, SavedBatches
from evalbench.store.opening import open_store

CANCEL_SECONDS = 60.0
_NOTE = "Its model calls went through a batch API, so their costs are at half price and they have no latency."


class BatchRunner(TrialRunner):
    """Without `batch=True` it submits nothing, but waits for the calls that are in an open batch, to not pay twice."""

    def __init__(self, plan: Plan, listener: ProgressListener, store: Path | None = None) -> None:
        super().__init__(plan, listener, store)
        self._saved = SavedBatches(self._recorder.saved.database)
        settings = plan.settings
        self._is_batch_run = settings.batch or self.has_open_batches
        only_keys = None if settings.batch else self._saved.keys()
        self._queue = CallQueue(self.context, self.plan.batchable, only_keys, is_half_price=self._is_batch_run)
        self._rounds = Rounds(self.context, self._queue, self._saved)
        self._estimate = 0.0
        if settings.batch or (only_keys and not settings.stop_early):
            self.context.batches = self._queue
        if settings.batch:
            for name in self.plan.unbatchable_judges:
                listener.notice(f"The model of {name!r} has no batch API here, so it is called in the usual way.")
        if settings.batch and settings.budget is not None:
            self._estimate = sum(one.cost for one in Forecaster(self.plan, open_store(store)).forecast())
            if self._estimate > settings.budget:
                self._rounds.may_submit = False

    def stop(self, reason: BaseException) -> None:
        """Only a user's request cancels the batches. After an interrupt or an error, they go on."""
        if type(reason) is StopRequested and self._is_batch_run and self._rounds.open and self.reason_to_stop is None:
            self._rounds.is_cancelled = True
            self.grace_seconds = CANCEL_SECONDS
        super().stop(reason)

    @property
    def has_open_batches(self) -> bool:
        return bool(self._open_batches())

    def advice(self) -> str:
        advice = super().advice()
        if self.state == "out of budget" and not self._rounds.may_submit:
            advice = f"It would cost roughly {dollars(self._estimate)}, so nothing was submitted. {advice}"
        batches = self._open_batches()
        if not batches:
            return advice
        left = batches_of(len(batches), sum(len(batch.requests) for batch in batches))
        if self._rounds.is_cancelled and not self._rounds.left_running:
            return f"{advice} The provider has not finished cancelling {left}. A resume collects what was billed."
        return f"{advice} The provider still has {left}. A resume collects the replies."

    def _new_notes(self) -> list[str]:
        is_new = self._is_batch_run and _NOTE not in self.before.notes
        return [*super()._new_notes(), *([_NOTE] if is_new else [])]

    async def _pass(self, to_run: Iterator[Trial], to_score: Iterator[Trial]) -> None:
        await super()._pass(to_run, to_score)
        if self._deferred and not self._is_batch_run:
            self.listener.notice(
                "Some of these calls are in a batch, so this waits for it. cache=False makes them now."
            )
        while self._deferred and not self.context.stopping:
            await asyncio.wrap_future(model_loop.submit(self._rounds.next()))
            trials = self._deferred
            self._deferred = []
            if self._queue.only_keys is not None:
                self._queue.only_keys = self._saved.keys()
            if self._rounds.is_cancelled:
                await self._keep_what_was_billed(trials)
            else:
                unrun = (trial for trial in trials if not trial.finished)
                await super()._pass(unrun, (trial for trial in trials if trial.finished))

    async def _keep_what_was_billed(self, trials: list[Trial]) -> None:
        """The run is stopping, so these get only what the cache has."""
        for trial in trials:
            if not trial.finished:
                trial, _ = await self._run_task(trial)
            if trial.status == "ok":
                await self._score(trial)

    def _open_batches(self) -> list[SavedBatch]:
        return [batch for batch in self._saved.all() if self.before.id in batch.experiments]
