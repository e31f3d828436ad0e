"""The two steps of a trial: run its task, and have a scorer grade it."""

import time
from dataclasses import dataclass
from functools import cached_property

from evalbench.core.errors import SetupError, Stopped, StoreError
from evalbench.core.grades import read_scores
from evalbench.core.identity import digests, occurrences
from evalbench.core.results import Cases
from evalbench.core.scope import RunScope, Scope
from evalbench.core.trial import Grading, Trial
from evalbench.core.values import Unsaved, plain
from evalbench.engine.calling import Caller, Outcome
from evalbench.engine.failures import describe, format_traceback
from evalbench.engine.graders import Grader
from evalbench.engine.variants import Variant
from evalbench.models.faults import provider_fault
from evalbench.tasks.agents.logs import absorb


@dataclass
class Steps:
    cases: Cases
    caller: Caller
    run: RunScope

    async def run_task(self, variant: Variant, planned: Trial) -> tuple[Trial, BaseException | None]:
        """The trial as it turned out, and what the task raised."""
        trial = Trial(planned.case, planned.variant, planned.repeat, started=time.time())
        scope = Scope(self.run, "task", lambda: (trial.repeat, variant.occurrence(trial.case)))
        job = variant.bound.for_trial(self.cases.rows[trial.case], trial)
        output, error = await self.caller.call(job, scope, is_async=variant.bound.is_async)
        if error is None:
            try:
                trial.output = plain(absorb(scope.output if output is None else output, scope))
            except Exception as unusable:
                error = unusable
        collect(scope, trial)
        if scope.cut_short or isinstance(error, Stopped) or stops_run(error):
            trial.output = None
            return trial, error
        trial.status, trial.latency = "ok", scope.clock.elapsed() if variant.is_timed else None
        if error is not None:
            mark_failed(trial, error)
        return trial, error

    async def grade(self, grader: Grader, trial: Trial, sent: list[str]) -> tuple[Grading | None, BaseException | None]:
        """No grading means that the run is stopping, and the scorer did not get its chance.

        A trial's scorers share `sent`, so that two identical judges give two opinions.
        """
        if isinstance(trial.output, Unsaved) and "output" in grader.bound.sources:
            return Grading({}, "The output was an object that cannot be saved, so only its repr is left."), None
        scope = Scope(self.run, "scorer", lambda: (trial.repeat, self._case_occurrences[trial.case]), sent)
        job = grader.bound.for_trial(self.cases.rows[trial.case], trial)
        outcome = await self.caller.call(job, scope, is_async=grader.bound.is_async, blocks=grader.scorer.blocks)
        if scope.cut_short or isinstance(outcome.error, Stopped) or stops_run(outcome.error):
            return None, outcome.error
        return _grading(outcome, grader, scope), None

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
    if error is None or isinstance(error, KeyboardInterrupt | StoreError):
        return error
    return fault if isinstance(fault := provider_fault(error), SetupError) else None


def mark_failed(trial: Trial, error: BaseException) -> None:
    trial.output, trial.error, trial.traceback = None, describe(error), format_traceback(error)
    if provider_fault(error) is None:
        trial.status = "failed"
    else:
        trial.status, trial.latency = "unavailable", None


def _grading(outcome: Outcome, grader: Grader, scope: Scope) -> Grading:
    returned, error = outcome
    if error is None:
        try:
            return Grading(
                read_scores(returned, grader.info, is_named=grader.is_named) | scope.logged_scores,
                None,
                tuple(scope.calls),
            )
        except (TypeError, ValueError, OverflowError) as unreadable:
            error = unreadable
    return Grading({}, describe(error), tuple(scope.calls))
