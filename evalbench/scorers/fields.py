"""`field=`: scoring one part of a structured output, or a value that the task logged."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Literal

from evalbench._util.literals import as_structure
from evalbench._util.names import count, listing
from evalbench._util.parsing import read_json
from evalbench._util.reasoning import split_reasoning
from evalbench._util.values import as_text, shorten
from evalbench.core.cases import Cases
from evalbench.core.scores import Score, ScoreValue
from evalbench.errors import UsageError
from evalbench.scorers.base import UNIT, Scorer, ScorerDescription, spelt

_ROLES = ("system", "user", "assistant", "tool")

Scores = Score | dict[str, Score] | None


class NoAnswer(Exception):
    """The output lacks the part that was to be scored."""

    kind: Literal["absent", "unread"] = "absent"

    def score(self, value: ScoreValue, metadata: dict[str, Any] | None = None) -> Score:
        return Score(value, f"no answer: {self}", metadata, no_answer=self.kind)


class Unread(NoAnswer):
    """The output may hold an answer, which the rules could not make out."""

    kind = "unread"


def value_at(value: Any, path: str) -> Any:
    """What a dotted path such as `items.0.name` leads to, in a structure or in JSON text."""
    with suppress(ValueError):
        value = read_json(value, allow_fence=True)
    parts = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
    if not isinstance(parts, dict):
        raise NoAnswer(f"the value is not a dict or JSON, so it has no field {path!r}")
    if path in parts:
        return parts[path]
    for name, part in parts.items():  # A name may itself hold a dot.
        if path.startswith(f"{name}."):
            return value_at(part, path.removeprefix(f"{name}."))
    raise NoAnswer(f"the field {path!r} is not among {listing(parts) or 'none'}")


def field_of(output: Any, logged: Mapping[str, Any] | None, field: str) -> Any:
    """As in `exp.df`, `output.name` is a logged value or else a field of the output."""
    if (path := field.removeprefix("output.")) != field:
        for place in (logged, output):
            with suppress(NoAnswer):
                return value_at(place, path)
    try:
        return value_at(output, field)
    except NoAnswer:
        if path == field:
            raise
        raise NoAnswer(f"the task logged no {path!r}, and its output has no such field") from None


def final_reply(output: Any) -> Any:
    """Of a conversation, the last thing that the assistant said. Of a text, what follows its reasoning."""
    if isinstance(output, str):
        return split_reasoning(output)[1]
    messages = output if isinstance(output, list) else [output]
    if all(isinstance(one, tuple | list) and len(one) == 2 and one[0] in _ROLES for one in messages):
        messages = [{"role": role, "content": content} for role, content in messages]
    if messages and all(isinstance(one, dict) and "role" in one for one in messages) and "content" in messages[0]:
        said = [one["content"] for one in messages if one["role"] == "assistant" and one.get("content")]
        output = said[-1] if said else ""
        if isinstance(output, list):
            output = "".join(part.get("text", "") if isinstance(part, dict) else as_text(part) for part in output)
    return split_reasoning(output)[1] if isinstance(output, str) else output


def expected_values(cases: Cases, field: str | None) -> list[Any]:
    values = [] if cases.expected is None else cases.column(cases.expected)
    return [expected_field(value, field) for value in values]


def refuse_expected(scorer: str, values: Sequence[Any], problem: str) -> None:
    """Stops a run before it starts, if there are any such values."""
    if values:
        examples = ", ".join(repr(shorten(as_text(value), 60)) for value in values[:3])
        raise UsageError(f"{scorer} cannot read {count(len(values), 'expected value')}, such as {examples}. {problem}")


def expected_field(expected: Any, field: str | None) -> Any:
    """The expected value may be a whole record too."""
    if field is not None:
        with suppress(NoAnswer):
            return field_of(as_structure(expected), None, field)
    return expected


@dataclasses.dataclass(repr=False)
class OutputScorer(Scorer, ABC):
    """Scores the output, or the part of it that `field` names."""

    field: str | None = dataclasses.field(default=None, kw_only=True)
    scale = UNIT
    needs_expected = False
    subject: ClassVar[set[str]] = {"field", "text", "pattern", "schema", "kinds", "only"}
    """The settings that say what it checks, where the others only say how."""

    def __post_init__(self) -> None:
        if self.field is not None and not (isinstance(self.field, str) and self.field):
            raise UsageError(f"field is a name or a dotted path, such as 'address.city', not {self.field!r}.")

    def describe(self, cases: Cases) -> ScorerDescription:
        required = ["output"]
        if self.needs_expected:
            required.append("expected")
        if self.field is not None:
            required.append("logged")
        subjects = [spelt(self, only=self.subject)]
        # The expected value is the whole output or a field of it, so choosing the field corrects the scorer.
        if self.needs_expected and not (self.field or "").startswith("output."):
            subjects.append(spelt(self, only=self.subject - {"field"}))
        return replace(super().describe(cases), required=required, blocks=False, subjects=subjects)

    @abstractmethod
    def check(self, answer: Any, expected: Any) -> Scores: ...

    def answer_in(self, output: Any, logged: Mapping[str, Any] | None) -> Any:
        return output if self.field is None else field_of(output, logged, self.field)

    def worst(self, like: Any, expected: Any) -> bool | float:
        """The score of an output with no answer, of the same type as `like`."""
        return False if isinstance(like, bool) else 0.0

    def __call__(self, output: Any, expected: Any = None, logged: Mapping[str, Any] | None = None, **more: Any) -> Any:
        expected = expected_field(expected, self.field)
        try:
            return self.check(self.answer_in(output, logged), expected, **more)
        except NoAnswer as reason:
            return self._failed(self.check(None, expected, **more), expected, reason)

    def _failed(self, scores: Scores, expected: Any, reason: NoAnswer) -> Any:
        """Each score that an empty answer would get, at its worst."""
        if isinstance(scores, dict):
            return {name: self._failed(score, expected, reason) for name, score in scores.items()}
        return scores if scores is None or scores.error else reason.score(self.worst(scores.value, expected))
