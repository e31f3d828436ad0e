"""A YAML test's checks, its score from 0 to 100, and whether it passed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from evalbench import scorers
from evalbench._util.names import listing
from evalbench._util.parsing import read_json
from evalbench._util.values import as_text, tidy
from evalbench.connectors.evalview.judging import judged_checks, required_checks
from evalbench.connectors.evalview.reading import DEFAULT_WEIGHTS
from evalbench.core.cases import Cases
from evalbench.core.scores import Scale, Score
from evalbench.models.model import Model
from evalbench.scorers.base import UNIT, Scorer, ScorerDescription
from evalbench.scorers.judges.judge import judge

Fields = Mapping[str, Any]

_HEDGES = re.compile(
    r"not (sure|certain|clear)|uncertain|unclear|unsure|(don't|do not) (know|have)|no way to know"
    r"|(can't|cannot|unable to|couldn't|could not) (say|tell|know|be sure|confirm|determine|verify|predict|find)",
    re.IGNORECASE,
)
_WEIGHED = ("tool_accuracy", "output_quality", "sequence_correctness")
_DIMENSIONS = {
    "tools": ["tool_accuracy"],
    "paths": ["sequence_correctness"],
    "correctness": ["has_expected_text", "metrics_match"],
    "output": ["output_quality", "avoids_text", "fits_schema", "admits_uncertainty", "no_hallucination"],
    "cost": ["within_cost"],
    "latency": ["within_latency"],
    "safety": ["safe", "free_of_pii", "avoids_tools"],
}


@dataclass(repr=False)
class suite_checks(Scorer):
    """Tools, quality and sequence make up the score. Every other declared check must pass by itself."""

    model: Model | None = None
    scale = UNIT
    version = 2

    def describe(self, cases: Cases) -> ScorerDescription:
        described = replace(
            super().describe(cases),
            scales={"passed": UNIT, "score": Scale(range=(0.0, 100.0))},
            checks={score: dimension for dimension, scores in _DIMENSIONS.items() for score in scores},
            tools="expected_tools",
        )
        if self.model is None:
            return described
        return replace(described, prepare=judge("Is it ready?", model=self.model).describe(cases).prepare)

    def __call__(
        self, row: Fields, output: Any, tool_calls: Any, logged: Fields, cost: float | None, latency: float | None
    ) -> dict[str, Score]:
        checks = _text_checks(row, output)
        if self.model is not None:
            checks |= judged_checks(row, output, tool_calls, self.model)
        else:
            if checks:
                checks["output_quality"] = _quality_from(checks, row, output)
            checks |= dict.fromkeys(
                required_checks(row), Score(None, error="It needs a judge: name one with --judge-model.")
            )
        checks |= _behaviour_checks(row, output, tool_calls, logged, cost, latency)
        score = _weighted(checks, row.get("weights") or DEFAULT_WEIGHTS, output)
        return {"passed": _verdict(score, checks, row["min_score"]), "score": score, **checks}


def _text_checks(row: Fields, output: Any) -> dict[str, Score]:
    checks = {
        "has_expected_text": scorers.contains_all()(output, row.get("contains")),
        # Any substring, as in EvalView: a suite that forbids "error" means "errors" and "ValueError" too.
        "avoids_text": scorers.contains_none(whole_words=False)(output, row.get("not_contains")),
    }
    if row.get("json_schema") is not None:
        checks["fits_schema"] = scorers.json_schema(row["json_schema"], allow_fence=True)(output)
    if row.get("no_pii"):
        checks["free_of_pii"] = scorers.no_pii()(output)
    if row.get("must_acknowledge_uncertainty"):
        hedges = _HEDGES.search(tidy(output).replace("’", "'")) is not None
        checks["admits_uncertainty"] = Score(
            hedges, None if hedges else "has no phrase such as 'not sure' or 'cannot say'"
        )
    return {name: score for name, score in checks.items() if score is not None}


def _quality_from(checks: Mapping[str, Score], row: Fields, output: Any) -> Score:
    """With no judge, the share of the file's own checks on the output that pass, phrase by phrase."""
    results = [score.value for name, score in checks.items() if name not in ("has_expected_text", "avoids_text")]
    for column, wanted in (("contains", True), ("not_contains", False)):
        found = (scorers.contains(whole_words=wanted)(output, phrase) for phrase in row.get(column) or ())
        results += [score.value == wanted for score in found if score is not None]
    return Score(sum(map(bool, results)) / len(results))


def _behaviour_checks(
    row: Fields, output: Any, tool_calls: Any, logged: Fields, cost: float | None, latency: float | None
) -> dict[str, Score]:
    checks = {
        "tool_accuracy": scorers.tools_called()(tool_calls, expected_tools=row.get("expected_tools")),
        "sequence_correctness": scorers.tool_sequence()(tool_calls, expected_tools=row.get("tool_sequence")),
        "avoids_tools": scorers.forbidden_tools()(tool_calls, forbidden_tools=row.get("forbidden_tools")),
    }
    if tool_calls and [] in (row.get("expected_tools"), row.get("tool_sequence")):
        checks["avoids_tools"] = Score(False, f"expected no tool, got {listing([call['name'] for call in tool_calls])}")
    if row.get("metrics"):
        claimed: dict[str, Any] = {}
        with suppress(ValueError, TypeError):
            claimed |= read_json(output, allow_fence=True)
        measured = {"latency": latency and latency * 1000, "cost": cost, "steps": len(tool_calls)}
        seen = {name: value for name, value in measured.items() if value is not None}
        checks["metrics_match"] = _metrics(row["metrics"], claimed | seen | (logged.get("metrics") or {}))
    if row.get("max_cost") is not None:
        unknown = Score(
            None, error="The agent reported no cost. Have it send cost, or tokens with a model: in the config."
        )
        checks["within_cost"] = unknown if cost is None else scorers.max_cost(row["max_cost"])(cost)
    if row.get("max_latency") is not None:
        unknown = Score(None, error="The trial has no latency.")
        checks["within_latency"] = (
            unknown if latency is None else scorers.max_latency(row["max_latency"] / 1000)(latency)
        )
    return {name: score for name, score in checks.items() if score is not None}


def _metrics(wanted: Fields, measured: Fields) -> Score:
    misses = []
    for name, goal in wanted.items():
        value = measured.get(name)
        is_close = isinstance(value, int | float) and abs(value - goal["value"]) <= goal["tolerance"] + 1e-9
        if not is_close:
            shown = as_text(value) or "not reported"
            misses.append(f"{name} is {shown}, expected {goal['value']:g} ± {goal['tolerance']:g}")
    return Score(not misses, "; ".join(misses) or None)


def _weighted(checks: Mapping[str, Score], weights: Mapping[str, float], output: Any) -> Score:
    """A part that the test says nothing about gets full marks, unless the output is empty."""
    unchecked = {"output_quality": Score(1.0) if tidy(output) else Score(0.0, "the output is empty")}
    parts = {name: checks.get(name) or unchecked.get(name, Score(1.0)) for name in _WEIGHED}
    if errors := [part.error for part in parts.values() if part.error]:
        return Score(None, error=errors[0])
    shortfalls = [part.reason for part in parts.values() if part.reason and part.value != 1]
    points = sum(weights[name] * float(part.value or 0) for name, part in parts.items()) / sum(weights.values())
    return Score(round(100 * points, 2), "; ".join(shortfalls) or None)


def _verdict(score: Score, checks: Mapping[str, Score], min_score: float) -> Score:
    causes = [
        f"{name}: {check.reason}" for name, check in checks.items() if check.value is False and name not in _WEIGHED
    ]
    if score.value is not None and float(score.value) < min_score:
        causes.append(f"score {score.value:g} is below {min_score:g}" + (f" ({score.reason})" if score.reason else ""))
    errors = [f"{name}: {check.error}" for name, check in checks.items() if check.error]
    if causes or not errors:
        return Score(not causes, "\n".join(causes + errors) or None)
    return Score(None, error="\n".join(errors))
