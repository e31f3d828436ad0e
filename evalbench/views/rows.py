"""Cases as the JSON that the interactive table shows."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalbench._util.formats import dollars, duration
from evalbench._util.values import as_text, jsonable, printable
from evalbench.analysis.scores import Analysis
from evalbench.types.trial import ModelCall, Trial

Json = dict[str, Any]


class Rows:
    """Texts over `longest` characters lose their middle, since an answer is often at the very end."""

    def __init__(self, analysis: Analysis, longest: int) -> None:
        self._analysis, self._longest = analysis, longest
        self._groups_of: dict[int, list[int]] = defaultdict(list)
        for number, group in enumerate(analysis.groups):
            for case in group.cases.tolist():
                self._groups_of[case].append(number)

    def case(self, case: int) -> Json:
        results = self._analysis.results
        starts = (results.position(case, variant) for variant in results.variant_names)
        return {
            "position": case,
            "id": results.cases.ids[case],
            "data": [self._text(results.cases.rows[case][column]) for column in results.cases.columns],
            "groups": self._groups_of.get(case, []),
            "trials": [[self._trial(start + repeat) for repeat in range(results.repeats)] for start in starts],
        }

    def _trial(self, position: int) -> Json:
        trial, columns = self._analysis.results.trials[position], self._analysis.scores.values()
        scores = {column.name: column.scores[position] for column in columns}
        optional = {
            "output": self._text(trial.output),
            "error": self._text(trial.error),
            "traceback": self._text(trial.traceback),
            "usage": " · ".join(_usage(trial)),
            "reasons": {name: self._text(score.reason) for name, score in scores.items() if score.reason},
            "faults": {name: self._text(score.error) for name, score in scores.items() if score.error},
            "messages": list(self._messages(trial)),
            "tools": [
                [call.name, *map(self._text, (call.arguments, call.result, call.error))] for call in trial.tool_calls
            ],
            "logged": [[name, self._text(value)] for name, value in (trial.logged_outputs or {}).items()],
        }
        always = {"status": trial.status, "scores": [column.values[position] for column in columns]}
        return always | {name: part for name, part in optional.items() if part}

    def _messages(self, trial: Trial) -> Iterator[list[str]]:
        """The conversation with the model. Turns that an earlier call already sent are not repeated."""
        earlier: list[Any] = []
        for call in trial.calls:
            turns = _turns(call)
            for turn in turns[len(earlier) :] if turns[: len(earlier)] == earlier else turns:
                if turn.get("role") != "assistant" or not earlier:
                    yield [str(turn.get("role", "input")), self._text(turn.get("content", turn))]
            if call.reply and call.reply != trial.output:
                yield ["assistant", self._text(call.reply)]
            earlier = turns

    def _text(self, value: Any) -> str:
        text = as_text(value)
        if isinstance(value, dict | list) and len(text) > 60:
            text = json.dumps(jsonable(value), ensure_ascii=False, indent=2)
        if (excess := len(text) - self._longest) > 0:
            half = self._longest // 2
            text = f"{text[:half]}\n[… {excess:,} characters left out …]\n{text[-half:]}"
        return printable(text)


def _turns(call: ModelCall) -> list[Json]:
    if isinstance(call.prompt, list):
        return [turn if isinstance(turn, dict) else {"content": turn} for turn in call.prompt]
    return [{"role": "user", "content": call.prompt}] if call.prompt else []


def _usage(trial: Trial) -> Iterator[str]:
    if trial.latency is not None:
        yield duration(trial.latency)
    if trial.tokens is not None:
        yield f"{trial.tokens:,.0f} tokens"
    if trial.cost:
        yield dollars(trial.cost)
    if trial.cached:
        yield "cached"
