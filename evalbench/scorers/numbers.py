"""Answers that are numbers."""

import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from evalbench.core.errors import UsageError
from evalbench.core.trial import Score
from evalbench.core.values import as_text
from evalbench.scorers.text import TextScorer, quoted

_NUMBER = re.compile(
    r"""
    (?: (?<![\w)%]) (?P<minus>[-−–]) )?     # After a word or a number it is a hyphen: COVID-19, 3-5.
    (?: [$€£¥₹] (?P<minus_inside>[-−])? )?
    (?P<digits>
        (?: \d{1,3} (?: (?:,|\{,\}|[\u00a0\u202f\u2009']) \d{3} )+ (?!\d) | \d{1,400} ) (?: \.\d{1,400} )?
      | (?<![\w.]) \.\d{1,400}
    )
    (?P<exponent> [eE][-+]?\d{1,3} \b )?
    (?: / (?P<denominator> [1-9]\d{0,20} ) (?![\d/]|[.,]\d) )?
    """,
    re.VERBOSE,
)
_FLOAT_ERROR = Fraction(1, 10**12)


def last_number(value: Any) -> Fraction | None:
    """Exact, so that two long integers never pass for equal."""
    *_, found = None, *_NUMBER.finditer(as_text(value))
    if found is None:
        return None
    size = Fraction(re.sub(r"[^\d.]", "", found["digits"]) + (found["exponent"] or "")) / int(found["denominator"] or 1)
    return -size if found["minus"] or found["minus_inside"] else size


@dataclass(repr=False, kw_only=True)
class number(TextScorer):
    """Whether the last number in the output equals the last number in the expected answer.

    It reads `(42)`, `$1,250.`, `-$5`, `1e3` and `3/4`. A comma separates thousands, never decimals. Units are
    ignored, so `60%` equals `60` and not `0.6`. An output with no number fails.

    Args:
        tolerance: The largest difference that passes.
        relative_tolerance: The same, as a share of the expected number.
        extract: A regex or a function that picks the part of the output to look in.
    """

    tolerance: float = 0.0
    relative_tolerance: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.tolerance, self.relative_tolerance) < 0:
            raise UsageError("A tolerance cannot be below 0.")

    def grade(self, answer: Any, accepted: list[Any]) -> Score | None:
        wanted = [target for target in map(last_number, accepted) if target is not None]
        if not wanted:
            return (
                Score(None, error=f"The expected answer {quoted(*accepted)} holds no number.")
                if any(accepted)
                else None
            )
        if (given := last_number(answer)) is None:
            return Score(False, "the output holds no number")
        if any(self._is_close(given, target) for target in wanted):
            return Score(True)
        return Score(False, f"got {_plainly(given)}, expected {' or '.join(map(_plainly, wanted))}")

    def _is_close(self, given: Fraction, target: Fraction) -> bool:
        allowed = max(Fraction(str(self.tolerance)), Fraction(str(self.relative_tolerance)) * abs(target))
        if given.denominator > 1 or target.denominator > 1:
            allowed += _FLOAT_ERROR * abs(target)  # 0.1 + 0.2
        return abs(given - target) <= allowed


def _plainly(value: Fraction) -> str:
    return f"{Decimal(value.numerator) / value.denominator:.15g}"
