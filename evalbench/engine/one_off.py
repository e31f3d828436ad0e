"""Scoring a single trial outside a run, for `expect` and the pytest plugin."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from evalbench._util.background import BackgroundLoop
from evalbench._util.values import plain
from evalbench.data.cases import make_cases
from evalbench.engine.calling import Caller
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.scorers import name_scorers
from evalbench.engine.trials import TrialRunner
from evalbench.errors import Stopped
from evalbench.tracing.run import RunContext
from evalbench.tracing.trace import paying_trace
from evalbench.types.messages import total_usage
from evalbench.types.scores import OWN_NAME, Score
from evalbench.types.trial import Details, Trial

# Not the runs' loop, which an async task that calls `expect` would be blocking.
_loop = BackgroundLoop("evalbench-checks")


def plan_one_case(row: Mapping[str, Any], scorers: Any) -> Plan:
    """The column `test` has the case's id."""
    plan = Plan(make_cases(pd.DataFrame([row], dtype=object), id_column="test"), {}, name_scorers(scorers), Settings())
    plan.check()
    return plan


def score_trial(trial: Trial, plan: Plan, run: RunContext) -> None:
    """Fills in the trial's scores. A fault that would stop a run is raised."""

    async def score() -> None:
        caller, sent = Caller(), list[str]()
        try:
            for scorer in plan.scorers:
                result, error, _ = await TrialRunner(plan.cases, caller, run).score(scorer, trial, sent)
                if result is None:
                    raise error or Stopped
                trial.scored[scorer.name] = result
        finally:
            caller.close()

    _loop.submit(score()).result()


def score_once(scorer: Any, output: Any, values: Mapping[str, Any]) -> dict[str, Score]:
    """One scorer's scores by name. Inside a trial, its time and its calls are kept apart from the task's."""
    trace = paying_trace()
    trial = Trial(0, "test", trace.origin.repeat, "ok", source=Details(plain(output), trace.finished_spans()))
    with trace.clock.waiting_for():
        plan = plan_one_case({"test": trace.origin.case or "one", **values}, [scorer])
        score_trial(trial, plan, trace.run)
    [(name, result)], info = trial.scored.items(), plan.scorers[0].info
    trace.scorer_usage = total_usage([trace.scorer_usage, result.usage])
    return {
        key or name: replace(score, higher_is_better=info.scales.get(key, info.scale).higher_is_better)
        for key, score in (result.scores or {OWN_NAME: Score(None, error=result.error)}).items()
    }
