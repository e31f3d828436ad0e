"""Where each argument of a task or a scorer can come from."""

import copy
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from evalbench._util.names import find_column
from evalbench._util.reasoning import split_reasoning
from evalbench._util.values import Record
from evalbench.core.cases import Case, Cases
from evalbench.core.results import ScorerInfo
from evalbench.core.scores import OWN_NAME, Scale, Score, bounds_of
from evalbench.core.spans import Spans
from evalbench.core.trial import Trial

Source = Callable[[Case, Trial], Any]

_USUAL_INPUTS = ("question", "query", "prompt", "instruction", "message", "text")


def column(name: str) -> Source:
    return lambda row, trial: row[name]


def columns(names: Collection[str]) -> Source:
    return lambda row, trial: {name: row[name] for name in names}


def about_the_trial(cases: Cases, scorers: Sequence[ScorerInfo]) -> dict[str, Source]:
    """What a scorer may ask for. These win over data columns of the same name."""
    sources: dict[str, Source] = {
        "output": lambda row, trial: _answer(trial),
        "outputs": lambda row, trial: _as_dict("output", _answer(trial)),
        "tool_calls": lambda row, trial: trial.tool_calls,
        "latency": lambda row, trial: trial.latency,
        "cost": lambda row, trial: trial.cost,
        "logged": lambda row, trial: trial.logged,
        "scores": lambda row, trial: _scores_so_far(trial, scorers),
        "case": lambda row, trial: cases.ids[trial.case],
        "variant": lambda row, trial: trial.variant,
        "repeat": lambda row, trial: trial.repeat,
        "row": columns(cases.columns),
    }
    return sources if cases.expected is None else sources | {"expected": column(cases.expected)}


def conventional(cases: Cases) -> dict[str, Source]:
    """Names that scorers use by convention. A data column of the same name wins over these."""
    inputs = columns(cases.inputs)
    expected = cases.expected

    def reference(row: Case, trial: Trial) -> dict[str, Any]:
        return {} if expected is None else _as_dict(expected, row[expected])

    sources: dict[str, Source] = {
        "inputs": inputs,
        "trace": lambda row, trial: Spans(copy.deepcopy(trial.spans)),
        "run": lambda row, trial: Record(
            inputs=inputs(row, trial), outputs=_as_dict("output", _answer(trial)), error=None
        ),
        "example": lambda row, trial: Record(inputs=inputs(row, trial), outputs=reference(row, trial), metadata={}),
    }
    if expected is not None:
        sources |= {"reference_outputs": reference, "expected_tools": column(expected)}
    if (main := main_input(cases)) is not None:
        sources["input"] = column(main)
    return sources


def unwrapped(cases: Cases) -> dict[str, Source]:
    """openevals uses LangSmith's names, but wants the values themselves."""
    sources: dict[str, Source] = {"outputs": lambda row, trial: _answer(trial)}
    return sources if cases.expected is None else sources | {"reference_outputs": column(cases.expected)}


def main_input(cases: Cases) -> str | None:
    """The only input column, or else the only one with a name such as `question`."""
    likely = (
        cases.inputs
        if len(cases.inputs) == 1
        else [found for name in _USUAL_INPUTS if (found := find_column(name, cases.inputs))]
    )
    return likely[0] if len(likely) == 1 else None


def _answer(trial: Trial) -> Any:
    """Outputs that were saved or checked outside a run may still hold reasoning."""
    output = trial.output
    return split_reasoning(output)[1] if type(output) is str else output


def _as_dict(key: str, value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {key: value}


def _scores_so_far(trial: Trial, scorers: Sequence[ScorerInfo]) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for scorer in scorers:
        if (result := trial.scored.get(scorer.name)) is None:
            continue
        unanswered = dict.fromkeys(scorer.scales or [OWN_NAME], Score(None, error=result.error))
        for key, score in (result.scores or unanswered).items():
            found.setdefault(key or scorer.name, _described(score, scorer.scales.get(key, scorer.scale)))
    logged: Mapping[str, Score] = trial.logged_scores or {}
    return {name: _described(score, Scale()) for name, score in logged.items()} | found


def _described(score: Score, scale: Scale) -> Record:
    """`share` is the value on 0..1 with 1 as the good end, where the scale allows that."""
    share = None
    value = score.value
    if isinstance(value, bool | float):
        low, high = bounds_of(scale, value, value) or (-math.inf, math.inf)
        if math.isfinite(high - low):
            share = abs(value - (low if scale.higher_is_better else high)) / (high - low)
    return Record(value=value, reason=score.reason, error=score.error, share=share)
