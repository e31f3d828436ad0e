"""Answers that are numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any
from unicodedata import normalize

import regex

from evalbench._util.values import as_text
from evalbench.errors import UsageError
from evalbench.scorers.text import TextScorer, quoted
from evalbench.types.scores import Score

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
"""The scripts in which a letter may touch the next word or number."""

NUMBER = rf"""
    (?: (?<! [\w)%--{UNSPACED}] ) (?P<minus> [-−–－] ) \p{{Sc}}? | \p{{Sc}} (?P<minus> [-−] ) )?  # Not COVID-19 or 3-5.
    (?:
        (?P<whole> \d{{1,20}} ) (?: [ -] | \ and\  ) (?P<top> \d\d? ) / (?P<bottom> [1-9]\d{{0,2}} ) (?! [.,/]?\d )
      | (?:
            (?P<whole> (?!0) \d{{1,3}} (?: (?: ,\d\d ){{0,9}} (?: ,\d{{3}} ){{1,99}}                # 1,200 and 1,20,000
                                     | (?: ['’٬]\d{{3}} | (?<=[０-９])，\d{{3}} ){{1,99}} ) ) (?!\d) {{point}}?
          | (?<!\d\ ) (?P<whole> (?!0) \d{{1,3}} (?: [ \u00a0\u202f\u2009]\d{{3}} ){{1,99}} ) (?!\d)
            (?: {{point}} | {{comma}} )?
          | (?P<whole> (?!0) \d{{1,3}} (?: \.\d{{3}} ){{1,99}} ) {{comma}}                          # 1.200,50
          | (?P<whole> (?!0) \d{{1,3}} (?: \.\d{{3}} ){{2,99}} ) (?! \.?\d )
          | (?<! \d, | [(\[] ) (?P<whole> \d{{1,400}} ) {{comma}}                                  # Not 1,2,3 or (1,2).
          | (?P<whole> \d{{1,400}} ) {{point}}?
          | (?<! [\w.--{UNSPACED}] ) {{point}}
        )
        (?: [eE] (?P<exponent> [-+]?\d{{1,3}} ) \b )?
        (?: (?<! /\d{{1,4}} ) (?: / | \ /\  ) (?P<divisor> (?!0)\d{{1,20}} ) (?! [.,/]?\d ) )?       # Not 12/25/2024.
    )
""".replace("{point}", r"(?: [.٫．] (?P<decimals> \d{1,400} ) )").replace(
    "{comma}", r"(?: , (?P<decimals> \d{1,400} ) (?! [.,]?\d ) )"
)
"""A verbose pattern for one number, which `value_of` reads."""

_MULTIPLIERS = {"thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12} | {
    **dict.fromkeys("万萬만", 4),
    **dict.fromkeys("亿億억", 8),
}
_NUMBER = regex.compile(
    rf"{NUMBER} (?: \ ? (?P<multiplier> (?i: {'|'.join(_MULTIPLIERS)} ) ) (?! [a-rt-z] ) )?", regex.VERBOSE | regex.V1
)


_PLAINER_SPELLINGS: dict[str, str | Callable[[regex.Match[str]], str]] = {
    r"\\(?=[$%])|\\!|(?<=\d,)\\,|\{(?=[,.]\})|(?<=\{[,.])\}": "",
    r"\\[,;: ]|\\thinspace ?|(?<=\d)~(?=\d{3})": " ",
    r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])": " ",
    r"\\[dt]?frac(?|\{(-?[\d.,]{1,40})\}\{(\d{1,20})\}| ?(\d)(\d))": r"\1/\2",
    r"(?<=\d)(?=⁻?[⁰¹²³⁴-⁹])": "^",
    r"[¼-¾⅐-⅞⁄]|(?<=\^)⁻?[⁰¹²³⁴-⁹]+": lambda found: normalize("NFKC", found[0]).replace("−", "-").replace("⁄", "/"),
    r"(?<=\d) ?(?:[x×*·]|\\times|\\cdot) ?10\^[{(]?([-+]?\d{1,3})\b[})]?": r"e\1",
    r"(?<=[a-z}])\^\{?(?:[23]|-[123])\b\}?": "",  # The 2 of m^2 is part of a unit.
}
_FORMULA_BEFORE = regex.compile(r"(?<=(?:\^|√|sqrt|\}\{|\d:|(?:π|\\pi) ?/ ?)[{(]?)")
_FORMULA_AFTER = regex.compile(r" ?(?:π|\\pi\b|√|\\sqrt)")
_FLOAT_ERROR = Fraction(1, 10**12)


def value_of(found: regex.Match[str]) -> Fraction:
    """Exact, so that two long integers never pass for equal."""
    whole = "".join(filter(str.isdigit, found["whole"] or "0"))
    size = Fraction(f"{whole}.{found['decimals'] or 0}e{found['exponent'] or 0}") / (int(found["divisor"] or 1) or 1)
    size += Fraction(int(found["top"] or 0), int(found["bottom"] or 1))
    return -size if found["minus"] else size


def last_number(value: Any) -> tuple[Fraction, int] | None:
    """The number and its multiplier, as in `2 million`. The 3 of `2√3` is not its value, so that has none."""
    text = as_text(value)
    for spelling, plainer in _PLAINER_SPELLINGS.items():
        text = regex.sub(spelling, plainer, text)
    *_, found = None, *_NUMBER.finditer(text)
    if found is None or _FORMULA_BEFORE.match(text, found.start()) or _FORMULA_AFTER.match(text, found.end()):
        return None
    return value_of(found), 10 ** _MULTIPLIERS.get((found["multiplier"] or "").lower(), 0)


@dataclass(repr=False, kw_only=True)
class number(TextScorer):
    """Whether the last number in the output equals the last number in the expected answer.

    It reads `$1,250.`, `-$5`, `1e3`, `3 x 10^8`, `3/4`, `3 1/2`, `3½`, `2 million`, LaTeX, and digits of any
    script. `1,250`, `1 250` and `1,25,000` are grouped; `1,25` and `1.250,5` have a decimal comma. Units are
    ignored, so `60%` equals `60` and not `0.6`. An output with no number in digits fails. Roots, powers, times of
    day and multiples of π are not worked out: as an expected answer they are a scorer error.

    Args:
        tolerance: The largest difference that passes.
        relative_tolerance: The same, as a share of the expected number.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the part of the output to look in.
    """

    tolerance: float = 0.0
    relative_tolerance: float = 0.0
    version = 2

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
        if (found := last_number(answer)) is None:
            return Score(False, "the output holds no plain number")
        given, multiplier = found
        # "5 million" also answers a question that asks how many millions.
        if any(
            self._is_close(given * multiplier, target * times) or (times == 1 and self._is_close(given, target))
            for target, times in wanted
        ):
            return Score(True)
        return Score(False, f"got {_plainly(*found)}, expected {' or '.join(_plainly(*one) for one in wanted)}")

    def _is_close(self, given: Fraction, target: Fraction) -> bool:
        allowed = max(Fraction(str(self.tolerance)), Fraction(str(self.relative_tolerance)) * abs(target))
        if given.denominator > 1 or target.denominator > 1:
            allowed += _FLOAT_ERROR * abs(target)  # 0.1 + 0.2
        return abs(given - target) <= allowed


def _plainly(value: Fraction, multiplier: int) -> str:
    return f"{Decimal(value.numerator * multiplier) / value.denominator:.15g}"
