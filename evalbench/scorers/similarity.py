"""How near the output's characters or words are to the expected ones."""

from dataclasses import dataclass
from typing import Any

from evalbench.core.errors import UsageError
from evalbench.core.trial import Score
from evalbench.core.values import tidy
from evalbench.scorers.text import TextScorer, quoted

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
        extract: A regex or a function that picks the answer out of the output.
    """

    min_similarity: float | None = None
    ignore_case: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction("min_similarity", self.min_similarity)

    def no_answer(self, accepted: list[Any]) -> bool | float:
        return 0.0 if self.min_similarity is None else False

    def grade(self, answer: Any, accepted: list[Any]) -> Score:
        from rapidfuzz.distance.Levenshtein import normalized_similarity

        text = tidy(answer, self.ignore_case)
        options = [tidy(option, self.ignore_case) for option in accepted]
        similarity, nearest = max((normalized_similarity(text, option), option) for option in options)
        return at_least(similarity, self.min_similarity, nearest)
