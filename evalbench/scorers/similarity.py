"""How near the output's characters or words are to the expected ones."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from evalbench._util.literals import as_structure
from evalbench._util.values import tidy
from evalbench.core.scores import Scale, Score
from evalbench.errors import UsageError
from evalbench.scorers.matching import check_normalize
from evalbench.scorers.text import TextScorer, alternatives, quoted
from evalbench.scorers.words import comparable_words

_ROUNDING = 1e-9


def at_least(similarity: float, minimum: float | None, nearest: Any) -> Score:
    """The similarity itself or, given a minimum, whether it reaches that."""
    reason = f"similarity {similarity:.2f} to {quoted(nearest)}"
    if minimum is None:
        return Score(similarity, reason if similarity < 1 else None)
    passed = similarity >= minimum - _ROUNDING
    return Score(passed, None if passed else f"{reason}, below {minimum:g}")


def check_fraction(name: str, value: float | None) -> None:
    if value is not None and not 0 <= value <= 1:
        raise UsageError(f"{name} must be from 0 to 1, not {value!r}.")


@dataclass(repr=False, kw_only=True)
class levenshtein(TextScorer):
    """1 − edits ÷ the longer length: 1 for the same text, 0 for nothing in common.

    `kitten` against `sitting` gives 0.57. With a list of expected texts, the nearest counts.

    Args:
        min_similarity: Makes it pass or fail, at this similarity.
        ignore_case: Do not count a change of letter case as an edit.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the answer out of the output.
    """

    min_similarity: float | None = None
    ignore_case: bool = False
    version = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction("min_similarity", self.min_similarity)

    def compare(self, answer: Any, accepted: list[Any]) -> Score:
        from rapidfuzz.distance.Levenshtein import normalized_similarity

        text = tidy(answer, self.ignore_case)
        options = [tidy(option, self.ignore_case) for option in accepted]
        similarity, nearest = max((normalized_similarity(text, option), option) for option in options)
        return at_least(similarity, self.min_similarity, nearest)


@dataclass(repr=False, kw_only=True)
class edit_distance(TextScorer):
    """The number of characters to insert, delete or replace to reach the expected text. Lower is better.

    Args:
        max_distance: Makes it pass or fail: it passes at this distance or less.
        relative: Divide by the longer length, for a distance from 0 to 1.
        ignore_case: Do not count a change of letter case as an edit.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the answer out of the output.
    """

    max_distance: float | None = None
    relative: bool = False
    ignore_case: bool = False
    version = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.relative:
            check_fraction("max_distance", self.max_distance)
        if self.max_distance is None:
            self.scale = Scale(higher_is_better=False, range=(0.0, 1.0 if self.relative else math.inf))

    def worst(self, like: Any, expected: Any) -> bool | float:
        if self.max_distance is not None:
            return False
        return 1.0 if self.relative else float(max(len(tidy(option)) for option in alternatives(expected)))

    def compare(self, answer: Any, accepted: list[Any]) -> Score:
        from rapidfuzz.distance import Levenshtein

        measure = Levenshtein.normalized_distance if self.relative else Levenshtein.distance
        text = tidy(answer, self.ignore_case)
        options = [tidy(option, self.ignore_case) for option in accepted]
        distance, nearest = min((float(measure(text, option)), option) for option in options)
        reason = f"distance {distance:.3g} from {quoted(nearest)}"
        if self.max_distance is None:
            return Score(distance, reason if distance else None)
        passed = distance <= self.max_distance + _ROUNDING
        return Score(passed, None if passed else f"{reason}, above {self.max_distance:g}")


@dataclass(repr=False, kw_only=True)
class token_f1(TextScorer):
    """How far the output's words overlap with the expected ones, from 0 to 1.

    Case, punctuation, English articles and order do not count. A number is one word, so `2.5` is not `25`. In
    scripts without spaces, such as Chinese, each character is one. With a list of answers, the best counts.

    Args:
        normalize: `"squad"` splits words by SQuAD's own rule, for comparing with published figures.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the answer out of the output.
    """

    normalize: Literal["squad"] | None = None
    version = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_normalize(self.normalize)

    def check_expected(self, values: list[Any]) -> None:
        """The keys of JSON text would count as words."""
        super().check_expected([as_structure(value) for value in values])

    def compare(self, answer: Any, accepted: list[Any]) -> Score:
        overlap, nearest = max((self._f1(answer, option), tidy(option)) for option in accepted)
        return Score(overlap, None if overlap == 1 else f"F1 {overlap:.2f} with {quoted(nearest)}")

    def _f1(self, answer: Any, option: Any) -> float:
        given, wanted = map(Counter, comparable_words(answer, option, self.normalize))
        return 2 * (wanted & given).total() / (given.total() + wanted.total())
