"""`judge`: a scorer made of state and questions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.core.spans import Spans
from evalbench.errors import UsageError
from evalbench.models.backend import Call
from evalbench.models.model import Model
from evalbench.models.providers import TYPESAFE
from evalbench.scorers.base import Scorer, ScorerDescription
from evalbench.scorers.fields import NoAnswer, field_of
from evalbench.scorers.judges.base import JudgeModel
from evalbench.scorers.judges.chat import ChatJudge
from evalbench.scorers.judges.jev import JevJudge
from evalbench.scorers.judges.questions import Question, yes_no
from evalbench.scorers.judges.teaching import LabelledExample, Teaching, state_key

State = str | Sequence[str] | Mapping[str, str]


def judge_model(
    model: Model,
    questions: Mapping[str, Question],
    parameters: dict[str, Any],
    examples: Sequence[LabelledExample] = (),
) -> JudgeModel:
    return (JevJudge if model.provider is TYPESAFE else ChatJudge)(model, questions, parameters, examples)


def named_state(state: State) -> dict[str, str]:
    names = [state] if isinstance(state, str) else state
    return dict(names) if isinstance(names, Mapping) else {name: name for name in names}


class judge(Scorer):
    """A model that answers typed questions about each trial, in one call. Each answer is a score.

        eb.scorers.judge(
            {
                "resolves": "Does the reply solve the customer's problem?",
                "tone": eb.scorers.choice("What is its tone?", ["warm", "neutral", "rude"]),
                "clarity": eb.scorers.level("How clear is it?", ["confusing", "passable", "clear"]),
            },
            state={"customer": "message", "reply": "output"},
            model="openai/gpt-6-luna",
        )

    A reply with no usable verdict is a scorer error, never a pass or a zero, and is not cached. Check a judge
    against people's labels with `Experiment.calibrate` before you rely on it. `Experiment.align` finds the
    `examples`, `guidelines` and `threshold` with which a judge of one question agrees best with them.

    Args:
        questions: `yes_no`, `choice` or `level` questions by name, or just one. Plain text is a `yes_no`.
        model: Any chat model, or TypeSafe's Jev as `"typesafe/jev-latest"`.
        state: All that the judge sees: `output`, `expected`, `tool_calls`, `trace`, `logged`, data columns, or
            `output.name` for one logged value or field. `context` is what the task logged under that name, or
            else the column. A dict gives each the name that the questions call it by.
        field: Show the judge only this field of the output, in place of all of it.
        examples: Labelled outputs to show it first, each `{"state": {...}, "answer": "no", "reason": "..."}`.
        guidelines: Text that is added to the question.
        threshold: Turns a probability or a level into true, at this value and above, or false.
        taught_by: Hashes of the outputs whose labels `align` used. Calibration leaves those cases out.
        **params: Sent to a chat model, as in `max_tokens=500`. `response_format=None` is for a server that
            refuses structured output. With `logprobs=True`, a yes or no becomes the probability of yes, a level
            becomes the mean of the levels by their probabilities, and a score's metadata has each option's.
    """

    version = 2
    _logged_first = "context"
    """The name for which a logged value wins over a column. Any other could be a reference that the task's own
    answer must not replace."""
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    """What its class was called with."""

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        made = super().__new__(cls)
        made.arguments = positional, named
        return made

    def __init__(
        self,
        questions: str | Question | Mapping[str, str | Question],
        *,
        model: str | Model,
        state: State = "output",
        field: str | None = None,
        examples: Sequence[Mapping[str, Any]] = (),
        guidelines: str = "",
        threshold: float | None = None,
        taught_by: str = "",
        **params: Any,
    ) -> None:
        self._is_single = not isinstance(questions, Mapping)
        given = questions if isinstance(questions, Mapping) else {self.name: questions}
        if not given or not all(isinstance(question, str | Question) for question in given.values()):
            raise UsageError("A judge's questions are text, or made with yes_no, choice or level.")
        self.questions = {name: yes_no(text) if isinstance(text, str) else text for name, text in given.items()}
        self.model = Model.of(model)
        self.state = named_state(state)
        self.field = field
        self.params = params
        self.teaching = Teaching(examples, guidelines, threshold, taught_by)
        self.teaching.check(self.questions)
        first = next(iter(self.questions.values()))
        self.scale = first.scale
        asked = {name: self.teaching.asked(question) for name, question in self.questions.items()}
        self._judge = judge_model(self.model, asked, params, self.teaching.labelled(first))

    def replace(self, **changes: Any) -> Self:
        """A copy with other settings: `judge.replace(model="openai/gpt-6-luna")`."""
        positional, named = self.arguments
        return type(self)(*positional, **named | changes)

    def describe(self, cases: Cases) -> ScorerDescription:
        optional = [name for name in self.state.values() if self._is_optional(name)]
        if optional or self.field:
            optional += ["output", "logged"]
        return replace(
            super().describe(cases),
            scales={} if self._is_single else {name: question.scale for name, question in self.questions.items()},
            required=self._required,
            optional=optional,
            prepare=self._judge.prepare,
        )

    @property
    def _required(self) -> list[str]:
        return list(dict.fromkeys(name for name in self.state.values() if not self._is_optional(name)))

    def _is_optional(self, name: str) -> bool:
        return name == self._logged_first or name.startswith("output.")

    def call(self, /, **values: Any) -> Call | None:
        """The request that these values would make, if any."""
        with suppress(UsageError):  # A dry run may not know yet what the task will log.
            state = self.state_for(**values)
            return None if state is None else self._judge.call(state)
        return None

    def __call__(self, /, **values: Any) -> dict[str, Score] | Score | None:
        if not self._applies(values):
            return None
        try:
            state, note = self._state(values)
        except NoAnswer as reason:
            scores = {name: reason.score(question.worst) for name, question in self.questions.items()}
        else:
            scores = self.ask(state)
            if note:
                for name, score in scores.items():
                    scores[name] = replace(score, reason=f"{note} {score.reason or ''}".strip())
        return scores[self.name] if self._is_single else scores

    def state_for(self, /, **values: Any) -> dict[str, Any] | None:
        """What it would be shown, if there is anything to judge."""
        with suppress(NoAnswer):
            return self._state(values)[0] if self._applies(values) else None
        return None

    def ask(self, state: Mapping[str, Any]) -> dict[str, Score]:
        """Its answers about this state, by the names of the questions."""
        key = state_key(state, self.state) if self.teaching.taught_by else ""
        return {name: self.teaching.applied(score, key) for name, score in self._judge.ask(state).items()}

    def _applies(self, values: Mapping[str, Any]) -> bool:
        """Not to a case that lacks the expected answer that the judge needs."""
        if missing := [name for name in self._required if name not in values]:
            raise UsageError(f"The judge needs a value for {', '.join(missing)}.")
        return "expected" not in self._required or values["expected"] not in (None, "", [])

    def _state(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
        """What the judge sees, and a note on where its context came from."""
        logged = values.get("logged") or {}
        state = {}
        note = ""
        for shown, name in self.state.items():
            if name == "output" and self.field:
                state[shown] = field_of(values[name], logged, self.field)
            elif name == self._logged_first:
                if name not in logged and name not in values:
                    raise UsageError(f"The data has no column {name!r}, and the task logged no {name!r}.")
                state[shown] = logged[name] if name in logged else values[name]
                note = f"Judged against the logged {name}." if name in logged else f"Judged against the data's {name}."
            elif name.startswith("output.") and name not in values:
                state[shown] = field_of(values.get("output"), logged, name)
            else:
                state[shown] = _outline(values[name]) if isinstance(values[name], Spans) else values[name]
        return state, note

    def __repr__(self) -> str:
        settings = {"model": self.model, "state": self.state} | ({"field": self.field} if self.field else {})
        settings |= self.teaching.given | self.params
        listed = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        return f"{self.name}({self.questions!r}, {listed})"


def _outline(spans: Spans) -> list[dict[str, Any]]:
    """What happened, in order. It leaves out times, which would defeat the cache, and each model call's history."""
    steps = []
    for span in spans:
        said = span.output and span.output.text if span.kind == "model" else span.output
        parts = {
            "inside": span.parent,
            "input": None if span.kind == "model" else span.input,
            "output": said,
            "error": span.error,
        }
        steps.append(
            {"id": span.id, span.kind: span.name}
            | {name: part for name, part in parts.items() if part not in (None, "")}
        )
    return steps
