"""Pass or fail, by whether the output is or holds some text."""

import json
import re
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from evalbench._util.parsing import structure
from evalbench._util.values import as_text, tidy
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.equality import equal
from evalbench.scorers.text import TextScorer, compiled, field_hint, holds_records, quoted
from evalbench.scorers.words import comparable_words, has_words, plainly_typed


def check_normalize(normalize: str | None) -> None:
    if normalize not in (None, "squad"):
        raise UsageError(f"normalize is 'squad' or None, not {normalize!r}.")


@dataclass(repr=False, kw_only=True)
class exact(TextScorer):
    """Whether the output equals the expected answer, or any one of a list of them.

    Spaces at either end do not count; letter case and punctuation do, so `Paris.` is not `Paris`. The text `42` equals
    the number 42, and text equals the dict, date or `Decimal` that it spells. A case with a missing or blank expected
    value gets no score; `[""]` expects an empty output.

    Args:
        ignore_case: Let `paris` equal `Paris`.
        normalize: `"squad"` also drops punctuation and the words a, an and the, unless they are the whole answer.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the answer out of the output. A regex gives the first
            group of its last match. An output with no answer fails.
    """

    ignore_case: bool = False
    normalize: Literal["squad"] | None = None
    version = 3
    reads_media = reads_records = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_normalize(self.normalize)

    def __call__(self, output: Any, expected: Any = None, logged: Any = None, **more: Any) -> Any:
        if holds_records(expected) and self.field is None and self.extract is None:
            return self.check(output, expected)  # An expected conversation is compared whole.
        return super().__call__(output, expected, logged)

    def compare(self, answer: Any, accepted: list[Any]) -> Score:
        if answer == accepted or any(self._equal(answer, option) for option in accepted):
            return Score(True)
        hint = "" if isinstance(accepted[0], dict) else field_hint(answer)
        return Score(False, f"got {quoted(answer)}, expected {quoted(*accepted)}{hint}")

    def _equal(self, answer: Any, option: Any) -> bool:
        if isinstance(answer, bool) or isinstance(option, bool):
            return tidy(answer, ignore_case=True) == tidy(option, ignore_case=True)
        if not (isinstance(answer, str) and isinstance(option, str)):
            left, right = structure([answer, option])
            if equal(left, right, self.ignore_case):
                return True
            with suppress(ValueError, RecursionError):
                left, right = (json.loads(side) if isinstance(side, str) else side for side in (left, right))
                return equal(left, right, self.ignore_case)
        if self.normalize:
            given, wanted = comparable_words(answer, option, self.normalize)
            return given == wanted
        return tidy(answer, self.ignore_case) == tidy(option, self.ignore_case)


@dataclass(repr=False)
class contains(TextScorer):
    """Whether the output holds the expected text, or any one of a list of texts, as whole words.

    `no` is not in `I do not know`, `3` is not in `3.5` or `-3`, and the letter `A` is not the article in `a cat`. A
    unit may follow a number, as in `5kg`. In scripts without spaces, such as Chinese and Thai, any run of characters
    counts. Korean particles and Arabic and Hebrew prefixes may be attached. A case with a blank expected value gets no
    score.

    Args:
        text: What to look for in every case, in place of the expected column.
        ignore_case: Let `paris` match `Paris`.
        whole_words: Pass `False` to match any substring, so that `refund` is in `refunded`.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the part of the output to search.
    """

    text: str | list[str] | None = None
    _: KW_ONLY
    ignore_case: bool = True
    whole_words: bool = True
    version = 3

    @property
    def own_target(self) -> Any:
        return self.text

    def compare(self, answer: Any, accepted: list[Any]) -> Score | None:
        wanted = [text for text in accepted if plainly_typed(text)]
        if not wanted:
            return None
        return self.judge(wanted, [text for text in wanted if self._holds(answer, text)])

    def judge(self, wanted: list[Any], found: list[Any]) -> Score:
        return Score(True) if found else Score(False, f"does not contain {quoted(*wanted)}")

    def _holds(self, answer: Any, text: Any) -> bool:
        if self.whole_words:
            return has_words(answer, text, self.ignore_case)
        return plainly_typed(text, self.ignore_case) in plainly_typed(answer, self.ignore_case)


@dataclass(repr=False)
class regex(TextScorer):
    """Whether a regular expression matches anywhere in the output. Anchor it with `^` and `$` to match all.

    Args:
        pattern: The expression. By default, each case's expected value is one.
        ignore_case: As `re.IGNORECASE`.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the part of the output to search.
    """

    pattern: str | re.Pattern[str] | None = None
    _: KW_ONLY
    ignore_case: bool = False
    version = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pattern is not None:
            compiled(self.pattern)

    @property
    def own_target(self) -> Any:
        return self.pattern

    def compare(self, answer: Any, accepted: list[Any]) -> Score | None:
        flags = re.IGNORECASE if self.ignore_case else 0
        given = (option if isinstance(option, re.Pattern) else as_text(option) for option in accepted)
        patterns = [compiled(pattern, flags) for pattern in given if pattern]
        if not patterns:
            return None
        if any(pattern.search(tidy(answer)) for pattern in patterns):
            return Score(True)
        return Score(False, f"does not match {quoted(*(pattern.pattern for pattern in patterns))}")


class contains_all(contains):
    """Whether the output holds every one of the texts. The arguments are those of `contains`."""

    def judge(self, wanted: list[Any], found: list[Any]) -> Score:
        missing = [text for text in wanted if text not in found]
        return Score(False, f"does not contain {quoted(*missing)}") if missing else Score(True)


class contains_any(contains):
    """Whether the output holds at least one of the texts: `contains`, under a name that says so."""


class contains_none(contains):
    """Whether the output holds none of the texts, as whole words. The arguments are those of `contains`."""

    def judge(self, wanted: list[Any], found: list[Any]) -> Score:
        return Score(False, f"contains {', '.join(map(quoted, found))}") if found else Score(True)
