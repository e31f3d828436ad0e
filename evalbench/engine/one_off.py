"""Scoring a single trial outside a run, for `expect` and the pytest plugin."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import pandas as pd

from evalbench._util.background import BackgroundLoop
from evalbench._util.values import plain
from evalbench.data.cases import make_cases
from evalbench.engine.calling import Caller
from evalbench.engine.scorers import BoundScorer, make_graders
from evalbench.engine.steps import Steps
from evalbench.errors import Stopped
from evalbench.tracing.scope import RunScope, current
from evalbench.types.results import Cases
from evalbench.types.trial import OWN_NAME, Score, Trial

# Not the runs' loop, which an async task that calls `expect` would be blocking.
_loop = BackgroundLoop("evalbench-checks")


def grade_trial(trial: Trial, cases: Cases, graders: Sequence[BoundScorer], run: RunScope) -> None:
    """Fills in the trial's gradings. A fault that would stop a run is raised."""

    async def grade() -> None:
        caller, sent = Caller(timeout=None), list[str]()
        try:
            for grader in graders:
                grading, error = await Steps(cases, caller, run).grade(grader, trial, sent)
                if grading is None:
                    raise error or Stopped
                trial.scored[grader.name] = grading
        finally:
            caller.close()

    for grader in graders:
        grader.scorer.prepare()
    _loop.submit(grade()).result()


def grade_once(scorer: Any, output: Any, values: Mapping[str, Any]) -> dict[str, Score]:
    """One scorer's scores by name. Inside a trial, its time and its calls are kept apart from the task's."""
    scope = current.get()
    cases = make_cases(pd.DataFrame([{"test": "one", **values}], dtype=object), id_column="test")
    [grader] = make_graders([scorer], {}, cases)
    trial = Trial(0, "test", 0, "ok", plain(output), tool_calls=scope.tool_calls if scope else ())
    with scope.clock.calling(lambda: 0.0) if scope else nullcontext():
        grade_trial(trial, cases, [grader], scope.run if scope else RunScope())
    grading, info = trial.scored[grader.name], grader.info
    if scope is not None:
        scope.judge_calls += grading.calls
    return {
        key or grader.name: replace(score, higher_is_better=info.scales.get(key, info.scale).higher_is_better)
        for key, score in (grading.scores or {OWN_NAME: Score(None, error=grading.error)}).items()
    }
