"""What the text scorers share: picking the answer out of an output, and reading `expected`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from evalbench._util.values import as_text, shorten
from evalbench.errors import UsageError
from evalbench.scorers.base import UNIT, Scorer
from evalbench.types.trial import Score

Extract = str | re.Pattern[str] | Callable[[Any], Any]


@dataclass(repr=False)
class TextScorer(Scorer, ABC):
    """Grades the output, or the part that `extract` picks, against each accepted answer."""

    extract: Extract | None = field(default=None, kw_only=True)
    scale = UNIT

    def __post_init__(self) -> None:
        self.blocks = callable(self.extract)
        self._pattern = None if self.extract is None or callable(self.extract) else compiled(self.extract)

    @property
    def fields(self) -> Collection[str]:
        return ["output", "expected"] if self.own_target is None else ["output"]

    @property
    def own_target(self) -> Any:
        """What the scorer was given to look for, in place of the expected column."""
        return None

    @abstractmethod
    def grade(self, answer: Any, accepted: list[Any]) -> Score | None: ...

    def no_answer(self, accepted: list[Any]) -> bool | float:
        """The grade of an output in which `extract` finds nothing."""
        return False

    def __call__(self, output: Any, expected: Any = None) -> Score | None:
        accepted = alternatives(expected if self.own_target is None else self.own_target)
        if not accepted:
            return None
        answer = self._answer(output)
        if answer is None and self.extract is not None:
            return Score(self.no_answer(accepted), "extract= found no answer in the output")
        return self.grade(answer, accepted)

    def _answer(self, output: Any) -> Any:
        if callable(self.extract):
            return self.extract(output)
        if self._pattern is None:
            return output
        # The last match, since a model that thinks aloud gives its answer at the end.
        *_, last = None, *self._pattern.finditer(as_text(output))
        return last and next((group for group in last.groups() if group is not None), last[0])


def alternatives(expected: Any) -> list[Any]:
    """A blank cell is no answer, whether it was read as a gap or as text. `[""]` expects an empty output."""
    if isinstance(expected, str) and not expected.strip():
        return []
    options = expected if isinstance(expected, list | tuple | set) else [expected]
    return [option for option in options if option is not None]


def quoted(*values: Any) -> str:
    return shorten(" or ".join(repr(shorten(as_text(value), 80)) for value in values), 240)


def compiled(pattern: str | re.Pattern[str], flags: int = 0) -> re.Pattern[str]:
    try:
        if isinstance(pattern, re.Pattern):
            return re.compile(pattern.pattern, pattern.flags | flags)
        return re.compile(pattern, flags)
    except (re.error, TypeError) as error:
        raise UsageError(f"{pattern!r} is not a valid regular expression: {error}.") from None
