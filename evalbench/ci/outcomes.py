"""What became of each test of a run, for the terminal and for CI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from evalbench.core.scores import ScoreValue
from evalbench.experiment.experiment import Experiment

Status = Literal["passed", "flaky", "failed", "error"]


@dataclass
class Outcome:
    """`flaky` failed at first and passed on a retry. `error` could not be run or judged."""

    name: str
    status: Status
    cause: str | None = None
    latency: float | None = None
    cost: float | None = None
    scores: Mapping[str, ScoreValue] = field(default_factory=dict)
    output: Any = None
    tools: Sequence[str] = ()

    @property
    def is_good(self) -> bool:
        return self.status in ("passed", "flaky")


@dataclass
class SuiteResult:
    name: str
    outcomes: list[Outcome]
    experiments: list[Experiment]
    langsmith_project: str | None = None
    baselines: dict[str, Experiment] = field(default_factory=dict)
    """By the id of the experiment that was checked against each."""
    remarks: list[str] = field(default_factory=list)
    """What those checks noticed, though they passed."""


def unfinished(experiment: Experiment) -> str | None:
    """Why it is not a whole result, if it is not. An early stop that settled its comparison is one."""
    state = experiment._results.state
    if experiment._results.is_partial_log:
        return f"{experiment.name!r} is incomplete ({state}), and its log lacks the samples that did not run."
    status = experiment.df["status"]
    waiting = int((status == "not_run").sum())
    if state == "settled" or (state == "finished" and not waiting):
        return None
    return f"{experiment.name!r} is incomplete ({state}): {len(status) - waiting:,} of {len(status):,} trials ran."


def outcomes_of(experiment: Experiment) -> list[Outcome]:
    """For an experiment with a trial for each test, and the score `passed`."""
    results = experiment._results
    scores = experiment._analysis.scores
    outcomes = []
    for position, trial in enumerate(results.trials):
        values = {name: value for name, column in scores.items() if (value := column.values[position]) is not None}
        verdict = (scores.get("passed") or next(iter(scores.values()))).scores[position]
        status: Status = (
            "error" if trial.status != "ok" or verdict.value is None else "passed" if verdict.value else "failed"
        )
        cause = trial.error or verdict.error or verdict.reason
        shown = {name: value for name, value in values.items() if name != "passed"} if trial.status == "ok" else {}
        tools = [call["name"] for call in trial.tool_calls]
        outcomes.append(
            Outcome(results.cases.ids[trial.case], status, cause, trial.latency, trial.cost, shown, trial.output, tools)
        )
    return outcomes
