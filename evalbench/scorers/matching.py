"""Pass or fail, by whether the output is or holds some text."""

import json
import re
import string
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from evalbench._util.values import as_text, jsonable, tidy
from evalbench.errors import UsageError
from evalbench.scorers.text import TextScorer, compiled, quoted
from evalbench.types.trial import Score

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def squad_words(value: Any) -> list[str]:
    """The words left by SQuAD's normalisation (Rajpurkar et al., 2016): no case, punctuation or articles."""
    text = tidy(value).lower().translate(_NO_PUNCTUATION)
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


@dataclass(repr=False, kw_only=True)
class exact(TextScorer):
    """Whether the output equals the expected answer, or any one of a list of them.

    Spaces at either end do not count; letter case and punctuation do, so `Paris.` is not `Paris`. The text
    `42` equals the number 42, and JSON text equals the dict that it spells. A case with a missing or blank
    expected value gets no grade; `[""]` expects an empty output.

    Args:
        ignore_case: Let `paris` equal `Paris`.
        normalize: `"squad"` also drops punctuation and the words a, an and the.
        extract: A regex or a function that picks the answer out of the output. A regex gives the first
            group of its last match. An output with no answer fails.
    """

    ignore_case: bool = False
    normalize: Literal["squad"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize not in (None, "squad"):
            raise UsageError(f"normalize is 'squad' or None, not {self.normalize!r}.")

    def grade(self, answer: Any, accepted: list[Any]) -> Score:
        if answer == accepted or any(self._equal(answer, option) for option in accepted):
            return Score(True)
        return Score(False, f"got {quoted(answer)}, expected {quoted(*accepted)}")

    def _equal(self, answer: Any, option: Any) -> bool:
        if isinstance(answer, bool) or isinstance(option, bool):
            return tidy(answer, ignore_case=True) == tidy(option, ignore_case=True)
        if isinstance(answer, str) != isinstance(option, str):
            with suppress(ValueError, RecursionError):
                left, right = (json.loads(side) if isinstance(side, str) else side for side in (answer, option))
                return bool(jsonable(left) == jsonable(right))
        elif not isinstance(answer, str):
            return bool(jsonable(answer) == jsonable(option))
        # An answer that is all punctuation would be normalised away, and then equal any other such.
        if self.normalize and (words := squad_words(option)):
            return squad_words(answer) == words
        return tidy(answer, self.ignore_case) == tidy(option, self.ignore_case)


@dataclass(repr=False)
class contains(TextScorer):
    """Whether the output holds the expected text, or any one of a list of texts.

    Letter case is ignored by default. Parts of words count, so `42` holds `4`, unless you ask for whole
    words. A blank expected value gets no grade, since every output holds it.

    Args:
        text: What to look for in every case, in place of the expected column.
        ignore_case: Let `paris` match `Paris`.
        whole_words: Match only where no letter or digit touches the text.
        extract: A regex or a function that picks the part of the output to search.
    """

    text: str | list[str] | None = None
    _: KW_ONLY
    ignore_case: bool = True
    whole_words: bool = False

    @property
    def own_target(self) -> Any:
        return self.text

    def grade(self, answer: Any, accepted: list[Any]) -> Score | None:
        wanted = [text for text in accepted if tidy(text)]
        if not wanted:
            return None
        searched = tidy(answer, self.ignore_case)
        return self.judge(wanted, [text for text in wanted if self._holds(searched, tidy(text, self.ignore_case))])

    def judge(self, wanted: list[Any], found: list[Any]) -> Score:
        return Score(True) if found else Score(False, f"does not contain {quoted(*wanted)}")

    def _holds(self, searched: str, text: str) -> bool:
        if self.whole_words:
            return re.search(rf"(?<!\w){re.escape(text)}(?!\w)", searched) is not None
        return text in searched


@dataclass(repr=False)
class regex(TextScorer):
    """Whether a regular expression matches anywhere in the output. Anchor it with `^` and `$` to match all.

    Args:
        pattern: The expression. By default, each case's expected value is one.
        ignore_case: As `re.IGNORECASE`.
        extract: A regex or a function that picks the part of the output to search.
    """

    pattern: str | re.Pattern[str] | None = None
    _: KW_ONLY
    ignore_case: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pattern is not None:
            compiled(self.pattern)

    @property
    def own_target(self) -> Any:
        return self.pattern

    def grade(self, answer: Any, accepted: list[Any]) -> Score | None:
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
    """Whether the output holds none of the texts. The arguments are those of `contains`."""

    def judge(self, wanted: list[Any], found: list[Any]) -> Score:
        return Score(False, f"contains {', '.join(map(quoted, found))}") if found else Score(True)
