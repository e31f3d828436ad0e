"""What a judge can be taught from people's labels: examples, guidelines and a threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from evalbench._util.names import listing
from evalbench._util.values import shorten
from evalbench.core.identity import digests, folded
from evalbench.core.scores import TAUGHT, Score
from evalbench.errors import UsageError
from evalbench.scorers.judges.questions import Question, choice

_KEY_LENGTH = 8


class LabelledExample(NamedTuple):
    state: Mapping[str, Any]
    answer: str
    reason: str | None


@dataclass(frozen=True)
class Teaching:
    """The arguments of `judge` that have these names. They are about its one question."""

    examples: Sequence[Mapping[str, Any]] = ()
    guidelines: str = ""
    threshold: float | None = None
    taught_by: str = ""

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, "", (), [])}

    def check(self, questions: Mapping[str, Question]) -> None:
        if self.given and len(questions) > 1:
            raise UsageError(f"{next(iter(self.given))}= is for a judge with one question.")
        if self.threshold is None:
            return
        if any(isinstance(question, choice) for question in questions.values()):
            raise UsageError("A choice gives a label, so it takes no threshold.")
        if not (isinstance(self.threshold, int | float) and 0 <= self.threshold <= 1):
            raise UsageError(f"threshold is a number from 0 to 1, not {self.threshold!r}.")

    def asked(self, question: Question) -> Question:
        if not self.guidelines:
            return question
        return replace(question, text=f"{question.text}\nGuidelines:\n{self.guidelines}")

    def labelled(self, question: Question) -> list[LabelledExample]:
        found = []
        for example in self.examples:
            if not isinstance(example, Mapping) or not isinstance(example.get("state"), Mapping):
                form = "{'state': {'output': ...}, 'answer': ..., 'reason': ...}"
                raise UsageError(f"An example is a dict such as {form}, not {shorten(repr(example), 80)}.")
            answer = question.option_meant(example.get("answer"))
            if answer is None:
                options = listing(question.options)
                raise UsageError(f"An example's answer is one of {options}, not {example.get('answer')!r}.")
            found.append(LabelledExample(example["state"], answer, example.get("reason")))
        return found

    def applied(self, score: Score, key: str) -> Score:
        """With the threshold, and with a mark if the output's own label taught the judge."""
        if self.threshold is not None and isinstance(score.value, float):
            metadata = (score.metadata or {}) | {"value": score.value}
            score = replace(score, value=score.value >= self.threshold, metadata=metadata)
        if key in self.taught_by.split():
            score = replace(score, metadata=(score.metadata or {}) | {TAUGHT: True})
        return score


def state_key(state: Mapping[str, Any], sources: Mapping[str, str]) -> str:
    """Stands for an output as a judge sees it. The expected answer is left out, since it may be corrected later."""
    shown = [name for name in state if sources[name] != "expected"]
    [digest] = digests([{name: folded(state[name]) for name in shown}], shown)
    return digest[:_KEY_LENGTH]
