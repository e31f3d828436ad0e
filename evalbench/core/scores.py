"""A score, its scale, and all that one scorer made of one trial."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from evalbench._util.values import plain, printable, shorten
from evalbench.core.messages import Usage

ScoreValue = bool | float | str | None

OWN_NAME = ""
"""The key in `ScorerResult.scores` of a lone score, which takes its scorer's name."""

GRADES = "grades"
"""In a label's metadata: the lowest and the highest grade that there was to choose from."""
CORRECTION = "correction"
"""The key in a label's metadata of the answer that its case should expect."""

TAUGHT = "taught"
"""The key in a judge's metadata which says that people's label for this very output taught the judge."""

# Cosine similarities and sums of weights overshoot their range by a rounding error.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Scale:
    """How to read a score's numbers."""

    higher_is_better: bool = True
    range: tuple[float, float] | None = None


@dataclass(slots=True)
class Score:
    """A score with the reason for it. Return one from a scorer: `Score(False, "names the wrong city")`.

    Args:
        value: A bool, a number, a label, or `None` for "does not apply".
        reason: Shown beside the score, and in the column `<name>.reason`.
        metadata: Anything else worth keeping, such as a judge's probabilities.
        error: Why there is no value. The score is then missing, as when the scorer raises.
        higher_is_better: The direction of a score that a task logs. A scorer declares it with `@scorer`.
        no_answer: `"absent"` if the output lacks what the scorer reads, such as JSON or a field. `"unread"` if it may
            hold an answer that the scorer could not make out. A verdict says when unread outputs could change it.
    """

    value: ScoreValue
    reason: str | None = None
    metadata: dict[str, Any] | None = None
    error: str | None = None
    higher_is_better: bool | None = None
    no_answer: Literal["absent", "unread"] | None = None


@dataclass(frozen=True, slots=True)
class ScorerResult:
    """What one scorer made of one trial. `is_unavailable` says that the error was a provider's outage."""

    scores: dict[str, Score]
    error: str | None = None
    usage: Usage | None = None
    is_unavailable: bool = False
    is_random: bool | None = None
    """For a person's label: whether its output came from the random sample. Those of format 1 do not say."""

    @property
    def is_complete(self) -> bool:
        return self.error is None and not any(score.error for score in self.scores.values())

    @property
    def first_error(self) -> str | None:
        return self.error or next((score.error for score in self.scores.values() if score.error), None)


PASSED, FAILED = (ScorerResult({OWN_NAME: Score(value)}) for value in (True, False))
"""Most results are a bare pass or fail, so those two are shared."""


OUTDATED = ScorerResult(
    {}, "Out of date: the data, a score or a trial that it was given has changed since. Pass the scorer again."
)


def read_score(given: Any, scale: Scale) -> Score:
    if not isinstance(given, Score):
        return Score(_value(given, scale))
    reason = None if given.reason is None else str(given.reason)
    value = None if given.error else _value(given.value, scale)
    return Score(value, reason, plain(given.metadata), given.error, given.higher_is_better, given.no_answer)


def _value(given: Any, scale: Scale) -> ScoreValue:
    value = plain(given)
    if value is None or isinstance(value, bool):
        return value
    if type(value) is str:
        return printable(value)
    if not isinstance(value, int | float | Decimal | Fraction):
        raise TypeError(f"a score is a bool, a number, a label, a Score or None, not {shorten(repr(given), 80)}")
    number = float(value)
    if math.isnan(number):
        return None
    if math.isinf(number):
        raise ValueError(f"a score must be finite, not {number}")
    if scale.range is None:
        return number
    low, high = scale.range
    if not low - _ROUNDING <= number <= high + _ROUNDING:
        raise ValueError(f"{number:g} is outside the declared range, {low:g} to {high:g}")
    return float(min(max(number, low), high))


def bounds_of(scale: Scale, lowest: float, highest: float) -> tuple[float, float] | None:
    """The declared range, or else 0..1 if every value seen lies there."""
    return scale.range or ((0.0, 1.0) if lowest >= 0 and highest <= 1 else None)


def worst_value(scale: Scale, lowest: float, highest: float) -> float:
    """What a failed trial gets: the worse end of the range or, where there is none, the worst of 0 and all seen."""
    low, high = bounds_of(scale, lowest, highest) or (-math.inf, math.inf)
    if scale.higher_is_better:
        return low if math.isfinite(low) else min(lowest, 0.0)
    return high if math.isfinite(high) else max(highest, 0.0)
