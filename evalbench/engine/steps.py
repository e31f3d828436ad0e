"""The two steps of a trial: run its task, and have the scorers grade it."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial

from evalbench._util.values import Unsaved, plain
from evalbench.data.identity import digests, occurrences
from evalbench.engine.binding import Bound
from evalbench.engine.calling import Caller, Outcome
from evalbench.engine.cluster import Cluster
from evalbench.engine.failures import describe, format_traceback
from evalbench.engine.scorers import BoundScorer
from evalbench.engine.variants import Variant
from evalbench.errors import ClusterError, SetupError, Stopped, StoreError
from evalbench.models.faults import provider_fault
from evalbench.scorers.returned import read_scores
from evalbench.tasks.agents.logs import absorb
from evalbench.tracing.budget import Budget
from evalbench.tracing.scope import RunScope, Scope
from evalbench.types.results import Cases
from evalbench.types.trial import FAILED, PASSED, ScorerResult, Trial, spent

_ONLY_A_REPR = "The output was an object that cannot be saved, so only its repr is left."


@dataclass
class Steps:
    cases: Cases
    caller: Caller
    run: RunScope
    cluster: Cluster | None = None

    async def run_task(self, variant: Variant, planned: Trial) -> tuple[Trial, BaseException | None]:
        """The trial as it turned out, and what the task raised."""
        trial = Trial(planned.case, planned.variant, planned.repeat, started=time.time())
        scope = Scope(self.run, "task", lambda: (trial.repeat, variant.occurrence(trial.case)))
        output, error = await self._call(variant.name, variant.bound, trial, scope, blocks=True)
        if error is None:
            try:
                trial.output = plain(absorb(scope.output if output is None else output, scope))
            except Exception as unusable:
                error = unusable
        collect(scope, trial)
        if _was_denied(scope, error):
            trial.output = None
            return trial, error
        trial.status, trial.latency = "ok", scope.clock.elapsed() if variant.is_timed else None
        if error is not None:
            mark_failed(trial, error)
        return trial, error

    async def grade(
        self, grader: BoundScorer, trial: Trial, sent: list[str]
    ) -> tuple[ScorerResult | None, BaseException | None]:
        """No grading means that the run is stopping, and the scorer did not get its chance.

        A trial's scorers share `sent`, so that two identical judges give two opinions.
        """
        if isinstance(trial.output, Unsaved) and "output" in grader.bound.sources:
            return ScorerResult({}, _ONLY_A_REPR), None
        scope = Scope(self.run, "scorer", lambda: (trial.repeat, self._case_occurrences[trial.case]), sent)
        outcome = await self._call(grader.name, grader.bound, trial, scope, blocks=grader.scorer.blocks)
        if _was_denied(scope, outcome.error):
            return None, outcome.error
        return _grading(outcome, grader, scope), None

    def _call(self, name: str, bound: Bound, trial: Trial, scope: Scope, *, blocks: bool) -> Awaitable[Outcome]:
        job = bound.for_trial(self.cases.rows[trial.case], trial)
        if self.cluster is not None and self.cluster.runs(bound.function):
            start = partial(
                self.caller.untimed, partial(self.cluster.call, job, bound.function, scope, self.caller.timeout)
            )
        else:
            start = partial(self.caller.call, job, scope, is_async=bound.is_async, blocks=blocks)
        return start() if self.run.budget is None else self._within(self.run.budget, name, start, scope)

    async def _within(
        self, budget: Budget, name: str, start: Callable[[], Awaitable[Outcome]], scope: Scope
    ) -> Outcome:
        """Model calls in this process hold to the budget one by one. This is for those that are only reported."""
        try:
            async with budget.reserved(kind := (scope.role, name), is_call=False):
                outcome = await start()
                if scope.role == "task" and outcome.error is None:
                    outcome = Outcome(absorb(outcome.value, scope))
                if (paid := spent(scope.calls)) is None:
                    self.run.stop(
                        SetupError(f"The cost of a call in {name!r} is unknown, so the budget cannot be kept.")
                    )
                elif not _was_denied(scope, outcome.error):
                    budget.pay(kind, max(0.0, round(paid - scope.metered, 12)))
                return outcome
        except Stopped as stopped:
            return Outcome(error=stopped)

    @cached_property
    def _case_occurrences(self) -> list[int]:
        return occurrences(digests(self.cases.rows, self.cases.inputs))


def collect(scope: Scope, trial: Trial) -> None:
    """As copies, because a task that timed out may still be adding to its scope."""
    trial.calls, trial.tool_calls = tuple(scope.calls), tuple(scope.tool_calls)
    trial.logged_outputs = dict(scope.logged_outputs) or None
    trial.logged_scores = dict(scope.logged_scores) or None


def stops_run(error: BaseException | None) -> BaseException | None:
    """The error to end the run with, if this is no fault of one case."""
    if error is None or isinstance(error, KeyboardInterrupt | StoreError | ClusterError):
        return error
    return fault if isinstance(fault := provider_fault(error), SetupError) else None


def mark_failed(trial: Trial, error: BaseException) -> None:
    trial.output, trial.error, trial.traceback = None, describe(error), format_traceback(error)
    if provider_fault(error) is None:
        trial.status = "failed"
    else:
        trial.status, trial.latency = "unavailable", None


def _was_denied(scope: Scope, error: BaseException | None) -> bool:
    return scope.cut_short or (error is not None and (isinstance(error, Stopped) or stops_run(error) is not None))


def _grading(outcome: Outcome, grader: BoundScorer, scope: Scope) -> ScorerResult:
    returned, error = outcome
    if type(returned) is bool and not (scope.calls or scope.logged_scores):
        return PASSED if returned else FAILED
    if error is None:
        try:
            scores = read_scores(returned, grader.info, is_named=grader.is_named) | scope.logged_scores
            return ScorerResult(scores, None, tuple(scope.calls))
        except (TypeError, ValueError, OverflowError) as unreadable:
            error = unreadable
    return ScorerResult({}, describe(error), tuple(scope.calls))
