"""Cases as the JSON that the interactive table shows."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalbench._util.formats import dollars, duration
from evalbench._util.values import as_text, jsonable, printable
from evalbench.analysis.scores import Analysis
from evalbench.types.messages import Message
from evalbench.types.trial import Trial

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
            "traceback": self._text(trial.details.traceback),
            "usage": " · ".join(_usage(trial)),
            "reasons": {name: self._text(score.reason) for name, score in scores.items() if score.reason},
            "faults": {name: self._text(score.error) for name, score in scores.items() if score.error},
            "messages": list(self._messages(trial)),
            "tools": [
                [call["name"], *(self._text(call[part]) for part in ("arguments", "result", "error"))]
                for call in trial.tool_calls
            ],
            "logged": [[name, self._text(value)] for name, value in trial.logged.items()],
        }
        always = {"status": trial.status, "scores": [column.values[position] for column in columns]}
        return always | {name: part for name, part in optional.items() if part}

    def _messages(self, trial: Trial) -> Iterator[list[str]]:
        """The conversation with the model. Turns that an earlier call already sent are not repeated."""
        earlier: list[Message] = []
        for span in (span for span in trial.spans if span.kind == "model"):
            turns = [*(span.input or ()), *filter(None, [span.output])]
            for turn in turns[len(earlier) :] if turns[: len(earlier)] == earlier else turns:
                if turn.text and (turn is not span.output or turn.text != trial.output):
                    yield [turn.role, self._text(turn.text)]
            earlier = turns

    def _text(self, value: Any) -> str:
        text = as_text(value)
        if isinstance(value, dict | list) and len(text) > 60:
            text = json.dumps(jsonable(value), ensure_ascii=False, indent=2)
        if (excess := len(text) - self._longest) > 0:
            half = self._longest // 2
            text = f"{text[:half]}\n[… {excess:,} characters left out …]\n{text[-half:]}"
        return printable(text)


def _usage(trial: Trial) -> Iterator[str]:
    if trial.latency is not None:
        yield duration(trial.latency)
    if trial.tokens is not None:
        yield f"{trial.tokens:,.0f} tokens"
    if trial.cost:
        yield dollars(trial.cost)
    if trial.cached:
        yield "cached"
