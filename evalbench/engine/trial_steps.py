"""The two steps of a trial: run its task, and have the scorers score it."""

import time
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from evalbench._util.reasoning import split_reasoning
from evalbench._util.tracebacks import describe, format_traceback
from evalbench._util.values import Unsaved, plain
from evalbench.core.cases import Case, Cases
from evalbench.core.messages import total_usage
from evalbench.core.scores import FAILED, PASSED, Score, ScorerResult
from evalbench.core.trial import Details, Trial
from evalbench.engine.binding import Bound
from evalbench.engine.caller import Caller, CallOutcome
from evalbench.engine.cluster import Cluster
from evalbench.engine.scorers import BoundScorer
from evalbench.engine.variants import Variant
from evalbench.errors import ClusterError, ModelError, SetupError, Stopped, StoreError
from evalbench.models.faults import provider_fault
from evalbench.scorers.returned import read_scores
from evalbench.tasks.agents.frameworks import output_of
from evalbench.tracing.context import RunContext
from evalbench.tracing.trace import Origin, Trace

_BARE = {value: Score(value) for value in (True, False)}
_SHORT_TEXT = 4000
_ONLY_A_REPR = "The output was an object that cannot be saved, so only its repr is left."


@dataclass
class TrialSteps:
    """Each step also returns what the user's code raised, and what it paid."""

    cases: Cases
    caller: Caller
    run: RunContext
    timeout: float | None = None
    cluster: Cluster | None = None

    async def run_task(self, variant: Variant, planned: Trial) -> tuple[Trial, BaseException | None, float]:
        started = time.time()
        trace = Trace(
            self.run, Origin("task", variant.name, self.cases.ids[planned.case], planned.repeat), self.timeout
        )
        trial, error = ended_trial(planned, started, trace, await self._call(variant.bound, planned, trace))
        return trial if variant.is_timed else trial._replace(latency=None), error, trace.paid

    async def score(
        self, scorer: BoundScorer, trial: Trial, sent: list[str]
    ) -> tuple[ScorerResult | None, BaseException | None, float]:
        """No result means that the run is stopping, and the scorer did not get its chance.

        A trial's scorers share `sent`, so that two identical judges give two opinions.
        """
        output = trial.output
        if isinstance(output, Unsaved) and "output" in scorer.bound.sources:
            return ScorerResult({}, _ONLY_A_REPR), None, 0.0
        if scorer.only_computes and _is_short(output):
            return _score_at_once(scorer, self.cases.rows[trial.case], trial), None, 0.0
        origin = Origin("scorer", scorer.name, self.cases.ids[trial.case], trial.repeat, sent)
        trace = Trace(self.run, origin, self.timeout)
        outcome = await self._call(scorer.bound, trial, trace)
        result = None if _was_denied(trace, outcome.error) else _result(outcome, scorer, trace)
        return result, outcome.error, trace.paid

    def _call(self, bound: Bound, trial: Trial, trace: Trace) -> Awaitable[CallOutcome]:
        job = bound.for_trial(self.cases.rows[trial.case], trial)
        if self.cluster is not None and self.cluster.runs(bound.function):
            return self.caller.untimed(partial(self.cluster.call, job, bound.function, trace), trace)
        return self.caller.call(job, trace, is_async=bound.is_async)


def ended_trial(
    planned: Trial, started: float, trace: Trace, outcome: CallOutcome
) -> tuple[Trial, BaseException | None]:
    """The trial that a task's call makes, and the error that it ended with."""
    returned, error = outcome
    ended = time.time()
    output = reasoning = None
    if error is None:
        try:
            reasoning, output = read_output(returned, trace)
            require_more_than(reasoning, output)
        except Exception as unusable:
            error = unusable
    has_run = not _was_denied(trace, error)
    spans = trace.finished_spans()
    details = Details(output, spans, None, reasoning) if has_run else Details(None, spans)
    trial = Trial(
        planned.case,
        planned.variant,
        planned.repeat,
        status="ok" if has_run else "not_run",
        started=started,
        ended=ended,
        latency=trace.clock.elapsed() if has_run and trace.is_timed else None,
        user_usage=trace.user_usage,
        logged_scores=dict(trace.scores) or None,
        earlier_errors=planned.earlier_errors,
        source=details,
    )
    if spans:
        trial = trial.with_details(details)
    return failed(trial, error) if has_run and error is not None else trial, error


def read_output(returned: Any, trace: Trace) -> tuple[str | None, Any]:
    """The reasoning and the output in what a task returned."""
    output = plain(output_of(trace.output if returned is None else returned, trace))
    return split_reasoning(output) if type(output) is str else (None, output)


def require_more_than(reasoning: str | None, output: Any) -> None:
    if reasoning is not None and not output:
        raise ModelError("There is no answer: the output is all reasoning.")


def failed(trial: Trial, error: BaseException) -> Trial:
    details = Details(None, trial.spans, format_traceback(error), trial.details.reasoning)
    trial = trial._replace(status="failed", error=describe(error), source=details)
    return trial if provider_fault(error) is None else trial._replace(status="unavailable", latency=None)


def unsavable(trial: Trial, cause: Exception) -> tuple[Trial, ValueError]:
    """The trial as a failure that keeps only what it cost, and its error."""
    spans = [replace(span, input=None, output=None, logprobs=None) for span in trial.spans if span.usage]
    error = ValueError(f"the output cannot be saved: {cause if type(cause) is ValueError else describe(cause)}")
    return failed(trial.with_details(Details(None, spans)), error), error


def stops_run(error: BaseException | None) -> BaseException | None:
    """The error to end the run with, if this is no fault of one case."""
    if error is None or isinstance(error, KeyboardInterrupt | StoreError | ClusterError):
        return error
    fault = provider_fault(error)
    return fault if isinstance(fault, SetupError) else None


def _was_denied(trace: Trace, error: BaseException | None) -> bool:
    return trace.was_denied or (error is not None and (isinstance(error, Stopped) or stops_run(error) is not None))


def _is_short(output: Any) -> bool:
    """Scoring a long output on the event loop would hold up the other trials, and count as their time."""
    return len(output) <= _SHORT_TEXT if type(output) is str else isinstance(output, bool | int | float | None)


def _score_at_once(scorer: BoundScorer, row: Case, trial: Trial) -> ScorerResult:
    """A scorer that does not block only computes, so it needs no thread, trace or time limit."""
    try:
        return _read(scorer.bound.for_trial(row, trial)(), scorer)
    except Exception as error:
        return ScorerResult({}, describe(error))


def _result(outcome: CallOutcome, scorer: BoundScorer, trace: Trace) -> ScorerResult:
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
    if type(returned) is Score and type(returned.value) is bool and returned == _BARE[returned.value]:
        returned = returned.value
    if type(returned) is bool:
        return PASSED if returned else FAILED
    return ScorerResult(read_scores(returned, scorer.info, is_named=scorer.is_named))
