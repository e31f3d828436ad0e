"""Checking a score's value, and the ends of its scale."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from evalbench._util.values import plain, printable, shorten
from evalbench.types.results import Scale
from evalbench.types.trial import Score, ScoreValue

# Cosine similarities and sums of weights overshoot their range by a rounding error.
_ROUNDING = 1e-6


def read_score(grade: Any, scale: Scale) -> Score:
    if not isinstance(grade, Score):
        return Score(_value(grade, scale))
    reason = None if grade.reason is None else str(grade.reason)
    value = None if grade.error else _value(grade.value, scale)
    return Score(value, reason, plain(grade.metadata), grade.error, grade.higher_is_better)


def _value(grade: Any, scale: Scale) -> ScoreValue:
    value = plain(grade)
    if value is None or isinstance(value, bool):
        return value
    if type(value) is str:
        return printable(value)
    if not isinstance(value, int | float | Decimal | Fraction):
        raise TypeError(f"a grade is a bool, a number, a label, a Score or None, not {shorten(repr(grade), 80)}")
    number = float(value)
    if math.isnan(number):
        return None
    if math.isinf(number):
        raise ValueError(f"a grade must be finite, not {number}")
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
