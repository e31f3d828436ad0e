"""What the text scorers share: picking the answer out of an output, and reading `expected`."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from evalbench._util.literals import as_structure
from evalbench._util.media import Media
from evalbench._util.values import as_text, shorten, tidy
from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.base import ScorerDescription
from evalbench.scorers.fields import NoAnswer, OutputScorer, expected_values, field_of, final_reply, refuse_expected

Extract = str | re.Pattern[str] | Callable[[Any], Any]

_PICK_A_FIELD = (
    "It compares text, and these have fields. Pick one in a column of its own, as in "
    'data["expected"] = [[one["text"] for one in answers] for answers in data["answers"]].'
)
_WRITES_A_LIST = re.compile(r"""\A\s*+\[|\[\s*+['"]""")


@dataclass(repr=False, kw_only=True)
class TextScorer(OutputScorer):
    """Scores the output, or the part that `field` and then `extract` pick, against each accepted answer."""

    extract: Extract | None = None
    reads_media = False
    reads_records = False
    """Whether it can score an output that is a dict, without searching its JSON."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.needs_expected = self.own_target is None
        self._pattern = None if self.extract is None or callable(self.extract) else compiled(self.extract)

    @property
    def own_target(self) -> Any:
        """What the scorer was given to look for, in place of the expected column."""
        return None

    def describe(self, cases: Cases) -> ScorerDescription:
        if self.needs_expected:
            self.check_expected([one for value in expected_values(cases, self.field) for one in alternatives(value)])
        return replace(super().describe(cases), blocks=callable(self.extract))

    def check_expected(self, values: list[Any]) -> None:
        """Raises `UsageError` if some accepted answers cannot be read whole."""
        if not self.reads_records:
            refuse_records(self.name, values)

    @abstractmethod
    def compare(self, answer: Any, accepted: list[Any]) -> Score | None: ...

    def check(self, answer: Any, expected: Any) -> Score | None:
        if self.needs_expected and not self.reads_records and type(expected) is not str:
            self.check_expected(alternatives(expected))  # When called directly, there is no run to stop.
        accepted = _accepted(expected, answer) if self.own_target is None else alternatives(self.own_target)
        score = self.compare(answer, accepted) if accepted else None
        if score and score.value is False and isinstance(expected, str) and _is_item(answer, as_structure(expected)):
            return Score(False, f"{score.reason}. To accept any one item, load the data with dtype={{column: list}}")
        return score

    def answer_in(self, output: Any, logged: Mapping[str, Any] | None) -> Any:
        answer = whole = super().answer_in(output, logged)
        if not callable(self.extract):
            answer = whole = final_reply(whole)
        if self.extract is None and self.field is None and not self.reads_records and holds_records(answer):
            raise UsageError(
                f"{self.name} reads text, and the output has fields. Pick one with field=, or pass extract=str to "
                "search them all."
            )
        if callable(self.extract):
            answer = self.extract(whole)
        elif self._pattern is not None:
            with suppress(NoAnswer):
                field_of(whole, logged, name := self._pattern.pattern)
                raise UsageError(f"extract= takes a regex or a function. To score that field, pass field={name!r}.")
            # The last match, since a model that thinks aloud gives its answer at the end.
            *_, last = None, *self._pattern.finditer(as_text(whole))
            answer = last and next((group for group in last.groups() if group is not None), last[0])
        if answer is None and self.extract is not None:
            raise NoAnswer(f"extract= found nothing in the output{field_hint(whole)}")
        items = answer if isinstance(answer, list | tuple) else [answer]
        if not self.reads_media and items and all(isinstance(item, Media) for item in items):
            raise NoAnswer(f"the output is {items[0].mime_type}, and holds no text")
        return answer


def holds_records(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list | tuple) and any(map(holds_records, value)))


def refuse_records(scorer: str, expected: list[Any]) -> None:
    refuse_expected(scorer, [value for value in expected if holds_records(value)], _PICK_A_FIELD)


def field_hint(output: Any) -> str:
    return ". To score one field of it, pass field=" if isinstance(output, dict) else ""


def _accepted(expected: Any, answer: Any) -> list[Any]:
    """A CSV holds a list of accepted answers as text. If the output writes a list too, that text is the answer."""
    spelt = as_structure(expected)
    if spelt is expected:
        return alternatives(expected)
    if isinstance(answer, dict | list | tuple) or (isinstance(spelt, dict) and expected not in as_text(answer)):
        return [spelt]
    is_answers = spelt and isinstance(spelt, list) and all(isinstance(item, str) for item in spelt)
    return spelt if is_answers and not _WRITES_A_LIST.search(as_text(answer)) else [expected]


def _is_item(answer: Any, items: Any) -> bool:
    return isinstance(items, list) and tidy(answer) in map(as_text, items)


def alternatives(expected: Any) -> list[Any]:
    """A blank cell is no answer, whether it was read as a gap or as text. `[""]` expects an empty output."""
    if isinstance(expected, str):
        return [expected] if expected.strip() else []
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
