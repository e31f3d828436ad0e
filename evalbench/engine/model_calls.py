"""Model calls that belong to no trial, made as a run makes them: cached, budgeted, counted and safe to interrupt."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from evalbench._util.tracebacks import describe
from evalbench.core.messages import Usage, total_usage
from evalbench.core.progress import Progress, ProgressListener
from evalbench.core.results import Payer, Payment, Role
from evalbench.engine.caller import Caller, CallOutcome
from evalbench.engine.plan import Settings
from evalbench.engine.runner import Runner, require_sync_context
from evalbench.engine.trial_steps import stops_run
from evalbench.errors import Stopped, StoreError
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.store.replies import Replies
from evalbench.tracing.budget import Budget
from evalbench.tracing.context import RunContext
from evalbench.tracing.trace import Origin, Trace


class ModelCalls:
    """Groups of functions that call models, one group after another under one budget.

    What they pay is added under `name` to the spending of the `experiment` with that id, if the store has it. The
    `role` is part of each reply's key in the cache. Without the cache, replies are reused only within the experiment.
    """

    def __init__(
        self, name: str, database: Database, settings: Settings, experiment: str | None = None, role: Role = "scorer"
    ) -> None:
        require_sync_context()
        self.name = name
        self.settings = settings
        self.paid: list[Usage] = []
        self.cached_calls = 0
        self.origin = partial(Origin, role, name, name if settings.cache else experiment)
        experiments = Experiments(database)
        self._account = experiments.open(experiment) if experiment and experiments.find(experiment) else None
        self._run_id = secrets.token_hex(6)
        self.context = RunContext(
            cache=Replies(database, [name] if settings.cache else None),
            on_payment=self._pay,
            budget=None if settings.budget is None else Budget(settings.budget),
        )

    @property
    def is_out_of_budget(self) -> bool:
        return self.context.stopping

    def run(
        self, title: str, functions: Sequence[Callable[[], Any]], listener: ProgressListener
    ) -> dict[int, CallOutcome]:
        """The outcomes by position. Those that the budget left undone have none. A fault that stops a run is raised."""
        runner = _CallRunner(self, title, functions, listener)
        runner.complete()
        return runner.outcomes

    def _pay(self, payer: Payer, usage: Usage) -> None:
        self.paid.append(usage)
        if self._account is not None:
            # Caching the reply meets the same error, and reports it.
            with suppress(StoreError), self._account.writing() as writer:
                writer.add_payment(Payment(payer, usage, self._run_id))


class _CallRunner(Runner):
    def __init__(
        self, calls: ModelCalls, title: str, functions: Sequence[Callable[[], Any]], listener: ProgressListener
    ) -> None:
        super().__init__(calls.context, listener)
        self.outcomes: dict[int, CallOutcome] = {}
        self._calls = calls
        self._title = title
        self._functions = functions
        self._began = monotonic()
        self._earlier_payments = len(calls.paid)
        self._earlier_hits = calls.cached_calls

    def advice(self) -> str:
        return "The replies so far are in the cache, so going on does not pay for them again."

    async def _work(self, caller: Caller) -> None:
        calls = self._calls
        waiting = enumerate(self._functions)

        async def worker() -> None:
            for position, function in waiting:
                if self.context.stopping:
                    return
                trace = Trace(self.context, calls.origin(), calls.settings.timeout)
                outcome = await caller.call(function, trace, is_async=False)
                calls.cached_calls += sum(span.usage.cached_calls for span in trace.spans if span.usage)
                if fault := stops_run(outcome.error):
                    self.stop(fault)
                elif not (trace.was_denied or isinstance(outcome.error, Stopped)):
                    self.outcomes[position] = outcome

        await asyncio.gather(*(worker() for _ in range(calls.settings.concurrency)))

    def _progress(self) -> Progress:
        errors = [error for _, error in self.outcomes.values() if error]
        paid = total_usage(self._calls.paid[self._earlier_payments :]) or Usage(cost=0.0, calls=0)
        return Progress(
            name=self._title,
            state="running",
            done=len(self.outcomes),
            total=len(self._functions),
            seconds=monotonic() - self._began,
            errors=len(errors),
            last_error=describe(errors[-1]) if errors else None,
            new_calls=paid.calls,
            cached_calls=self._calls.cached_calls - self._earlier_hits,
            spent=paid.cost,
            unit="done",
        )
