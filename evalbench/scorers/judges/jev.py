"""TypeSafe's Jev as a judge. It gives probabilities and no explanation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evalbench._util.values import as_text, jsonable, require_text, shorten
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.models.backend import Answer, Call
from evalbench.models.content import InlineMedia
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body
from evalbench.models.typesafe import TypeSafe, import_sdk
from evalbench.scorers.judges.base import JudgeModel
from evalbench.scorers.judges.questions import Question, level, yes_no
from evalbench.scorers.judges.teaching import LabelledExample


class JevJudge(JudgeModel):
    def __init__(
        self, model: Model, questions: Mapping[str, Question], parameters: Body, examples: Sequence[LabelledExample]
    ) -> None:
        if parameters:
            raise UsageError(f"Jev takes no parameters such as {next(iter(parameters))!r}.")
        self._model = model
        self._questions = {name: _with_examples(question, examples) for name, question in questions.items()}

    def prepare(self) -> None:
        import_sdk()
        self._model.key()

    def call(self, state: Mapping[str, Any]) -> Call:
        if InlineMedia().marked(given := dict(state)) != given:
            raise UsageError("Jev reads text only, and its state holds media.")
        questions = {name: _on_the_wire(question) for name, question in self._questions.items()}
        body = {
            "model": self._model.id,
            "state": jsonable(require_text(dict(state), "The judge's state")),
            "questions": questions,
        }
        return Call(self._model, TypeSafe(self._model), "systemone", body)

    def read(self, answer: Answer) -> dict[str, Score]:
        reply = answer.reply
        answers = reply.get("answers") or {}
        return {name: _score(question, answers.get(name), reply) for name, question in self._questions.items()}


def _with_examples(question: Question, examples: Sequence[LabelledExample]) -> Question:
    """Jev takes no earlier turns, so they go in the question."""
    if not examples:
        return question
    lines = (as_text({name: part for name, part in example._asdict().items() if part}) for example in examples)
    return replace(question, text="\n".join([question.text, "Examples that people labelled:", *lines]))


def _on_the_wire(question: Question) -> Body:
    if isinstance(question, level):
        return {"type": "score", "instructions": question.text, "criteria": list(question.levels)}
    if isinstance(question, yes_no):
        criteria = {"criteria": {"true": question.yes, "false": question.no}} if question.yes or question.no else {}
        return {"type": "noul", "instructions": question.text} | criteria
    return {"type": "choice", "instructions": question.text, "criteria": question.options}


def _score(question: Question, answer: Body | None, reply: Body) -> Score:
    """The SDK lets missing answers, impossible numbers and labels that were never offered through."""
    if not answer:
        return Score(None, error="Jev left this question unanswered.")
    # Aliases move, so the model that really answered is kept.
    metadata = {"model": reply.get("model")} | {
        key: answer[key] for key in ("probabilities", "confidence") if key in answer
    }
    if isinstance(question, yes_no):
        if _lies_within(answer.get("noul"), 1):
            return Score(float(answer["noul"]), f"probability of yes {answer['noul']:.2f}", metadata)
    elif isinstance(question, level):
        if _lies_within(answer.get("score"), top := len(question.levels) - 1):
            return Score(answer["score"] / top, f"nearest level: {question.levels[round(answer['score'])]}", metadata)
    elif answer.get("choice") in question.options:
        return Score(answer["choice"], f"confidence {answer.get('confidence', 0):.2f}", metadata)
    return Score(None, error=f"Jev's answer does not fit the question: {shorten(repr(answer), 500)}")


def _lies_within(value: Any, highest: float) -> bool:
    return isinstance(value, int | float) and 0 <= value <= highest
