"""Tracing and scoring one trial that no runner schedules: a marked test, or a call of `expect`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from evalbench._util.background import BackgroundLoop
from evalbench._util.values import plain
from evalbench.core.cases import Cases
from evalbench.core.scores import OWN_NAME, Score
from evalbench.core.trial import Details, Trial
from evalbench.data.cases import make_cases
from evalbench.engine.caller import Caller
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.scorers import name_scorers
from evalbench.engine.trial_steps import TrialSteps
from evalbench.errors import Stopped, UsageError, stopped_here
from evalbench.tracing.threads import trace_threads
from evalbench.tracing.trace import Place, Trace, active_runs, current, paying_trace

# Not the runs' loop, which an async task that calls `expect` would be blocking.
_loop = BackgroundLoop("evalbench-checks")


def plan_one_case(id: str, row: Mapping[str, Any], scorers: Any) -> Plan:
    cases = make_cases(pd.DataFrame([row], dtype=object)) if row else Cases([], {}, [], [])
    plan = Plan(replace(cases, ids=[id]), {}, name_scorers(scorers), Settings())
    for metric in (one.name for one in plan.scorers if one.info.metric):
        raise UsageError(f"{metric} is a figure of a whole data set, so it cannot check one output. Use run and gate.")
    plan.check()
    return plan


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    """Runs the block as a trial's task, on the caller's own thread or loop."""
    trace_threads()
    active_runs.append(trace.run)
    token = current.set(Place(trace))
    trace.clock.start()
    try:
        yield
    finally:
        trace.clock.stop()
        trace.state = "ended"
        current.reset(token)
        active_runs.remove(trace.run)


async def score_trial(trial: Trial, plan: Plan, trace: Trace) -> tuple[Trial, BaseException | None]:
    """The trial with its scores, given on behalf of `trace`: a request that it has made before gets a new sample.

    After a fault that would stop a run, it gives the scores so far and that fault.
    """
    steps = TrialSteps(plan.cases, Caller(), trace.run)
    try:
        for scorer in plan.scorers:
            result, error, paid = await steps.score(scorer, trial, trace.origin.sent)
            trace.paid += paid
            if result is None:
                return trial, error or Stopped()
            trial = trial.with_result(scorer.name, result)
        return trial, None
    finally:
        steps.caller.close()


def scores_by_name(trial: Trial, plan: Plan) -> dict[str, Score]:
    """Each with its direction."""
    scores = {}
    for scorer in plan.scorers:
        result = trial.scored[scorer.name]
        for key, score in (result.scores or {OWN_NAME: Score(None, error=result.error)}).items():
            scale = scorer.info.scales.get(key, scorer.info.scale)
            scores[key or scorer.name] = replace(score, higher_is_better=scale.higher_is_better)
    return scores


def score_once(scorer: Any, output: Any, values: Mapping[str, Any]) -> dict[str, Score]:
    """Inside a trial, the scorer's time and its calls are kept apart from the task's."""
    trace = paying_trace()
    if trace.state == "abandoned":
        raise stopped_here()
    trial = Trial(0, "test", trace.origin.repeat, "ok", source=Details(plain(output), trace.finished_spans()))
    with trace.clock.waiting_for():
        plan = plan_one_case(trace.origin.case or "", values, [scorer])
        trial, fault = _loop.submit(score_trial(trial, plan, trace)).result()
    if isinstance(fault, Stopped):
        trace.was_denied = True
        raise stopped_here()
    if fault is not None:
        raise fault
    return scores_by_name(trial, plan)
