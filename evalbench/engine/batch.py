"""Model calls that belong to no trial, made as a run makes them: cached, budgeted, counted and safe to interrupt."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from evalbench._util.tracebacks import describe
from evalbench.engine.calling import Caller, Outcome
from evalbench.engine.driving import require_sync_context, run_until_interrupted
from evalbench.engine.plan import Settings
from evalbench.engine.trials import stops_run
from evalbench.errors import Stopped, without_traceback
from evalbench.store.database import Database
from evalbench.store.replies import Replies
from evalbench.tracing.budget import Budget
from evalbench.tracing.run import RunContext
from evalbench.tracing.trace import Origin, Trace
from evalbench.types.messages import Usage, total_usage
from evalbench.types.progress import Progress, ProgressListener
from evalbench.types.results import Payer, State

_TICK_SECONDS = 0.05


class Batches:
    """One after another, under one budget. Their calls are paid for by a scorer called `name`."""

    def __init__(
        self, name: str, database: Database, settings: Settings, on_payment: Callable[[Payer, Usage], None]
    ) -> None:
        require_sync_context()
        self.paid: list[Usage] = []
        self.cached_calls = 0
        self._name, self._settings, self._on_payment = name, settings, on_payment
        self._reason_to_stop: BaseException | None = None
        self._run = RunContext(
            cache=Replies(database, [name]),
            on_payment=self._pay,
            stop=self._stop,
            budget=None if settings.budget is None else Budget(settings.budget, lambda: self._stop(None)),
        )

    @property
    def state(self) -> State:
        if self._reason_to_stop is not None:
            return "stopped" if isinstance(self._reason_to_stop, Exception) else "interrupted"
        return "out of budget" if self._run.stopping else "finished"

    def run(self, title: str, jobs: Sequence[Callable[[], Any]], listener: ProgressListener) -> dict[int, Outcome]:
        """The outcomes by position. Jobs that the budget left undone have none. A fault that stops a run is raised."""
        outcomes: dict[int, Outcome] = {}
        began, earlier_payments, earlier_hits = monotonic(), len(self.paid), self.cached_calls

        def progress() -> Progress:
            errors = [error for _, error in list(outcomes.values()) if error]
            paid = total_usage(self.paid[earlier_payments:]) or Usage(cost=0.0, calls=0)
            counts = len(errors), describe(errors[-1]) if errors else None, paid.calls, self.cached_calls - earlier_hits
            seconds = monotonic() - began
            return Progress(title, "unfinished", len(outcomes), len(jobs), seconds, *counts, paid.cost, unit="done")

        run_until_interrupted(
            lambda: self._work(enumerate(jobs), outcomes),
            lambda interrupt: self._stop(without_traceback(interrupt)),
            lambda: listener.update(progress()),
        )
        if self.state == "interrupted":
            listener.notice(
                "Interrupted. The replies so far are in the cache, so going on does not pay for them again."
            )
        listener.update(replace(progress(), state=self.state))
        if self._reason_to_stop is not None:
            raise self._reason_to_stop
        return outcomes

    async def _work(self, jobs: Iterator[tuple[int, Callable[[], Any]]], outcomes: dict[int, Outcome]) -> None:
        async def worker() -> None:
            while not self._run.stopping and (job := next(jobs, None)):
                trace = Trace(self._run, Origin("scorer", self._name, self._name), self._settings.timeout)
                outcome = await caller.call(job[1], trace, is_async=False)
                self.cached_calls += sum(span.usage.cached_calls for span in trace.spans if span.usage)
                if fault := stops_run(outcome.error):
                    self._stop(fault)
                elif not (trace.was_denied or isinstance(outcome.error, Stopped)):
                    outcomes[job[0]] = outcome

        caller = Caller()
        workers = asyncio.gather(*(worker() for _ in range(self._settings.concurrency)))
        try:
            while not (await asyncio.wait([workers], timeout=_TICK_SECONDS))[0]:
                caller.enforce_timeouts()
            workers.result()
        finally:
            workers.cancel()
            caller.close()

    def _pay(self, payer: Payer, usage: Usage) -> None:
        self.paid.append(usage)
        self._on_payment(payer, usage)

    def _stop(self, reason: BaseException | None) -> None:
        self._reason_to_stop = self._reason_to_stop or reason
        self._run.stopping = True
