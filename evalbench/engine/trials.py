"""The two steps of a trial: run its task, and have the scorers score it."""

import time
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from evalbench._util.reasoning import split_reasoning
from evalbench._util.tracebacks import describe, format_traceback
from evalbench._util.values import Unsaved, plain
from evalbench.engine.binding import Bound
from evalbench.engine.calling import Caller, Outcome
from evalbench.engine.cluster import Cluster
from evalbench.engine.scorers import BoundScorer
from evalbench.engine.variants import Variant
from evalbench.errors import ClusterError, ModelError, SetupError, Stopped, StoreError
from evalbench.models.faults import provider_fault
from evalbench.scorers.returned import read_scores
from evalbench.tasks.agents.frameworks import output_of
from evalbench.tracing.run import RunContext
from evalbench.tracing.trace import Origin, Trace
from evalbench.types.messages import total_usage
from evalbench.types.results import Case, Cases
from evalbench.types.scores import FAILED, PASSED, Score, ScorerResult
from evalbench.types.trial import Details, Trial

_ONLY_A_REPR = "The output was an object that cannot be saved, so only its repr is left."


@dataclass
class TrialRunner:
    """Each step also returns what the user's code raised, and what it paid."""

    cases: Cases
    caller: Caller
    run: RunContext
    timeout: float | None = None
    cluster: Cluster | None = None

    async def run_task(self, variant: Variant, planned: Trial) -> tuple[Trial, BaseException | None, float]:
        trial = Trial(planned.case, planned.variant, planned.repeat, started=time.time())
        trial.earlier_errors = planned.earlier_errors
        trace = Trace(self.run, Origin("task", variant.name, self.cases.ids[trial.case], trial.repeat), self.timeout)
        error = finish_trial(trial, trace, await self._call(variant.bound, trial, trace))
        if not variant.is_timed:
            trial.latency = None
        return trial, error, trace.paid

    async def score(
        self, scorer: BoundScorer, trial: Trial, sent: list[str]
    ) -> tuple[ScorerResult | None, BaseException | None, float]:
        """No result means that the run is stopping, and the scorer did not get its chance.

        A trial's scorers share `sent`, so that two identical judges give two opinions.
        """
        if isinstance(trial.output, Unsaved) and "output" in scorer.bound.sources:
            return ScorerResult({}, _ONLY_A_REPR), None, 0.0
        if not scorer.scorer.blocks and not scorer.bound.is_async:
            return _score_at_once(scorer, self.cases.rows[trial.case], trial), None, 0.0
        origin = Origin("scorer", scorer.name, self.cases.ids[trial.case], trial.repeat, sent)
        trace = Trace(self.run, origin, self.timeout)
        outcome = await self._call(scorer.bound, trial, trace)
        result = None if _was_denied(trace, outcome.error) else _result(outcome, scorer, trace)
        return result, outcome.error, trace.paid

    def _call(self, bound: Bound, trial: Trial, trace: Trace) -> Awaitable[Outcome]:
        job = bound.for_trial(self.cases.rows[trial.case], trial)
        if self.cluster is not None and self.cluster.runs(bound.function):
            return self.caller.untimed(partial(self.cluster.call, job, bound.function, trace), trace)
        return self.caller.call(job, trace, is_async=bound.is_async)


def finish_trial(trial: Trial, trace: Trace, outcome: Outcome) -> BaseException | None:
    """Fill in the trial from what its task did. Returns the error, if it ended with one."""
    (returned, error), output, reasoning = outcome, None, None
    trial.ended = time.time()
    if error is None:
        try:
            output = plain(output_of(trace.output if returned is None else returned, trace))
            reasoning, output = _without_reasoning(output)
            if reasoning is not None and not output:
                raise ModelError("There is no answer: the output is all reasoning.")
        except Exception as unusable:
            error = unusable
    trial.logged_scores, trial.user_usage = dict(trace.scores) or None, trace.user_usage
    if _was_denied(trace, error):
        trial.details = Details(None, trace.finished_spans())
        return error
    trial.details = Details(output, trace.finished_spans(), None, reasoning)
    trial.status, trial.latency = "ok", trace.clock.elapsed()
    if error is not None:
        mark_failed(trial, error)
    return error


def mark_failed(trial: Trial, error: BaseException) -> None:
    trial.error, trial.details = (
        describe(error),
        Details(None, trial.spans, format_traceback(error), trial.details.reasoning),
    )
    if provider_fault(error) is None:
        trial.status = "failed"
    else:
        trial.status, trial.latency = "unavailable", None


def mark_unsavable(trial: Trial, cause: Exception) -> ValueError:
    """Fails the trial, and keeps only what it cost. Returns its error."""
    trial.details = Details(None, [replace(span, input=None, output=None) for span in trial.spans if span.usage])
    error = ValueError(f"the output cannot be saved: {cause if type(cause) is ValueError else describe(cause)}")
    mark_failed(trial, error)
    return error


def stops_run(error: BaseException | None) -> BaseException | None:
    """The error to end the run with, if this is no fault of one case."""
    if error is None or isinstance(error, KeyboardInterrupt | StoreError | ClusterError):
        return error
    return fault if isinstance(fault := provider_fault(error), SetupError) else None


def _without_reasoning(output: Any) -> tuple[str | None, Any]:
    return split_reasoning(output) if type(output) is str else (None, output)


def _was_denied(trace: Trace, error: BaseException | None) -> bool:
    return trace.was_denied or (error is not None and (isinstance(error, Stopped) or stops_run(error) is not None))


def _score_at_once(scorer: BoundScorer, row: Case, trial: Trial) -> ScorerResult:
    """A scorer that does not block only computes, so it needs no thread, trace or time limit."""
    try:
        return _read(scorer.bound.for_trial(row, trial)(), scorer)
    except Exception as error:
        return ScorerResult({}, describe(error))


def _result(outcome: Outcome, scorer: BoundScorer, trace: Trace) -> ScorerResult:
    returned, error = outcome
    usage = total_usage(span.usage for span in trace.spans) if trace.spans else None
    if error is None:
        try:
            result = _read(returned, scorer)
            return ScorerResult(result.scores | trace.scores, None, usage) if usage or trace.scores else result
        except Exception as unreadable:
            error = unreadable
    return ScorerResult({}, describe(error), usage, is_unavailable=provider_fault(error) is not None)


def _read(returned: Any, scorer: BoundScorer) -> ScorerResult:
    if type(returned) is Score and type(returned.value) is bool and returned == Score(returned.value):
        returned = returned.value
    if type(returned) is bool:
        return PASSED if returned else FAILED
    return ScorerResult(read_scores(returned, scorer.info, is_named=scorer.is_named))
