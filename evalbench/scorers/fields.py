"""`field=`: scoring one part of a structured output, or a value that the task logged."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal

from evalbench._util.literals import as_structure
from evalbench._util.names import listing
from evalbench._util.parsing import read_json
from evalbench.errors import UsageError
from evalbench.scorers.base import UNIT, Scorer
from evalbench.types.scores import Score, ScoreValue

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
    scale, blocks, needs_expected = UNIT, False, False
    subject: ClassVar[tuple[str, ...]] = ("field", "text", "pattern", "schema", "kinds", "only")

    def __post_init__(self) -> None:
        if self.field is not None and not (isinstance(self.field, str) and self.field):
            raise UsageError(f"field is a name or a dotted path, such as 'address.city', not {self.field!r}.")

    @property
    def fields(self) -> Collection[str]:
        return ["output", *["expected"] * self.needs_expected, *["logged"] * (self.field is not None)]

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
