"""Answers that are numbers."""

import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from evalbench._util.values import as_text
from evalbench.errors import UsageError
from evalbench.scorers.text import TextScorer, quoted
from evalbench.types.trial import Score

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
_PLAINER_SPELLINGS = (
    (re.compile(r"\\(?=[$%])"), ""),
    (re.compile(r"\\[dt]?frac\{(-?[\d.]{1,40})\}\{(\d{1,20})\}"), r"\1/\2"),
    (re.compile(r"(?<=\d) ?(?:[x×*·]|\\times|\\cdot) ?10\^[{(]?([-+]?\d{1,3})\b[})]?"), r"e\1"),
    (re.compile(r"(?<=[a-z}])\^\{?[23]\b\}?"), ""),  # The 2 of m^2 is part of a unit.
)
_FORMULA_BEFORE = re.compile(r"(?:\^|√|sqrt|\}\{)[{(]?$")
_FORMULA_AFTER = re.compile(r" ?(?:π|\\pi\b|√|\\sqrt)")
_FLOAT_ERROR = Fraction(1, 10**12)


def last_number(value: Any) -> Fraction | None:
    """Exact, so that two long integers never pass for equal. The 3 of `2√3` is not its value, so that has none."""
    text = as_text(value)
    for spelling, plainer in _PLAINER_SPELLINGS:
        text = spelling.sub(plainer, text)
    *_, found = None, *_NUMBER.finditer(text)
    if found is None or _FORMULA_BEFORE.search(text, 0, found.start()) or _FORMULA_AFTER.match(text, found.end()):
        return None
    size = Fraction(re.sub(r"[^\d.]", "", found["digits"]) + (found["exponent"] or "")) / int(found["denominator"] or 1)
    return -size if found["minus"] or found["minus_inside"] else size


@dataclass(repr=False, kw_only=True)
class number(TextScorer):
    """Whether the last number in the output equals the last number in the expected answer.

    It reads `(42)`, `$1,250.`, `-$5`, `1e3`, `3 x 10^8`, `3/4` and LaTeX fractions. A comma separates thousands,
    never decimals. Units are ignored, so `60%` equals `60` and not `0.6`. An output with no number fails. Roots,
    powers and multiples of π are not worked out: as an expected answer they are a scorer error.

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
                Score(None, error=f"The expected answer {quoted(*accepted)} holds no plain number.")
                if any(accepted)
                else None
            )
        if (given := last_number(answer)) is None:
            return Score(False, "the output holds no plain number")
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
