"""From whatever a scorer returns to named scores."""

import math
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from evalbench.core.foreign import foreign_scores
from evalbench.core.results import Scale, ScorerInfo
from evalbench.core.trial import OWN_NAME, Grade, Score
from evalbench.core.values import plain, printable, shorten

# Cosine similarities and sums of weights overshoot their range by a rounding error.
_ROUNDING = 1e-6


def read_scores(returned: Any, scorer: ScorerInfo, *, is_named: bool) -> dict[str, Score]:
    """Another library's lone record brings a name of its own, which yields to one that the user chose."""
    if returned is None:
        return {}
    if type(returned) in (bool, float, int, str, Score):
        return {OWN_NAME: read_score(returned, scorer.scale)}
    grades: Any = foreign_scores(returned)
    if grades is None:
        grades = returned if isinstance(returned, Mapping) else {OWN_NAME: returned}
    elif is_named and len(grades) == 1:
        grades = {OWN_NAME: grades.popitem()[1]}
    return {
        printable(str(name)): read_score(grade, scorer.scales.get(name, scorer.scale)) for name, grade in grades.items()
    }


def read_score(grade: Any, scale: Scale) -> Score:
    if not isinstance(grade, Score):
        return Score(_value(grade, scale))
    reason = None if grade.reason is None else str(grade.reason)
    value = None if grade.error else _value(grade.value, scale)
    return Score(value, reason, plain(grade.metadata), grade.error, grade.higher_is_better)


def _value(grade: Any, scale: Scale) -> Grade:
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
