"""`judge`: a scorer made of state and questions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from evalbench.errors import UsageError
from evalbench.models.backend import Call
from evalbench.models.model import Model
from evalbench.models.providers import TYPESAFE
from evalbench.scorers.base import Scorer
from evalbench.scorers.judges.base import JudgeModel
from evalbench.scorers.judges.chat import ChatJudge
from evalbench.scorers.judges.jev import JevJudge
from evalbench.scorers.judges.questions import Question, yes_no
from evalbench.types.results import Scale
from evalbench.types.trial import Score

State = str | Sequence[str] | Mapping[str, str]


def judge_model(model: Model, questions: Mapping[str, Question], parameters: dict[str, Any]) -> JudgeModel:
    return (JevJudge if model.provider is TYPESAFE else ChatJudge)(model, questions, parameters)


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
    against people's labels with `Experiment.calibrate` before you rely on it.

    Args:
        questions: `yes_no`, `choice` or `level` questions by name, or just one. Plain text is a `yes_no`.
        model: Any chat model, or TypeSafe's Jev as `"typesafe/jev-latest"`.
        state: All that the judge sees: `output`, `expected`, `tool_calls`, `logged` or data columns. A dict
            gives each the name that the questions call it by.
        **params: Sent to a chat model, as in `temperature=0`. `response_format=None` is for a server that
            refuses structured output.
    """

    def __init__(
        self,
        questions: str | Question | Mapping[str, str | Question],
        *,
        model: str | Model,
        state: State = "output",
        **params: Any,
    ) -> None:
        self._is_single = not isinstance(questions, Mapping)
        given = questions if isinstance(questions, Mapping) else {self.name: questions}
        if not given or not all(isinstance(question, str | Question) for question in given.values()):
            raise UsageError("A judge's questions are text, or made with yes_no, choice or level.")
        self.questions = {name: yes_no(text) if isinstance(text, str) else text for name, text in given.items()}
        self.model, self.state, self.params = Model.of(model), named_state(state), params
        self.scale = next(iter(self.questions.values())).scale
        self._judge = judge_model(self.model, self.questions, params)

    @property
    def fields(self) -> Collection[str]:
        return list(dict.fromkeys(self.state.values()))

    @property
    def scales(self) -> Mapping[str, Scale]:
        return {} if self._is_single else {name: question.scale for name, question in self.questions.items()}

    def prepare(self) -> None:
        self._judge.prepare()

    def call(self, /, **values: Any) -> Call | None:
        """The request that these values would make, if any."""
        return None if (state := self._state(values)) is None else self._judge.call(state)

    def __call__(self, /, **values: Any) -> dict[str, Score] | Score | None:
        if (state := self._state(values)) is None:
            return None
        scores = self._judge.ask(state)
        return scores[self.name] if self._is_single else scores

    def _state(self, values: Mapping[str, Any]) -> dict[str, Any] | None:
        """`None` for a case that lacks the expected answer that the judge needs."""
        if missing := [name for name in self.fields if name not in values]:
            raise UsageError(f"The judge needs a value for {', '.join(missing)}.")
        if "expected" in self.fields and values["expected"] in (None, "", []):
            return None
        return {shown: values[source] for shown, source in self.state.items()}

    def __repr__(self) -> str:
        settings = {"model": self.model, "state": self.state} | self.params
        return f"{self.name}({self.questions!r}, {', '.join(f'{name}={value!r}' for name, value in settings.items())})"
