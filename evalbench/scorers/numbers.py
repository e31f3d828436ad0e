"""Answers that are numbers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, cast
from unicodedata import normalize

import regex

from evalbench._util.values import as_text
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.answers.reader import AnswerType, PossibleAnswer, read_answer, read_whole
from evalbench.scorers.answers.scorer import StatedAnswerScorer, is_spreadsheet_error
from evalbench.scorers.fields import NoAnswer, Unread, refuse_expected
from evalbench.scorers.text import quoted, refuse_records

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
"""The scripts in which a letter may touch the next word or number."""

NUMBER = rf"""
    (?= [\d.٫．\p{{Sc}}−–－-] )                                                     # Rules out most places at once.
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

_POWERS = {  # Of ten. 千克 is a kilogram, and 百分 a percent.
    2: r"hundreds? | 百(?!分) | 백",
    3: r"thousands? | tausend | mil(?:le|a)? | тыс(?:яч[аи]?)? | 千(?![克米瓦卡焦帕伏赫]) | 천 | (?<=\d) k",
    4: r"[万萬만]",
    5: r"lakhs?",
    6: r"mill?i[oó]n(?:s|e[ns]?|i)? | millón | millones | milh(?:ão|ões) | miljoen | mio | ml?n | млн"
    r"| миллион(?:а|ов)? | (?-i: (?<=\d) M ) | (?<= {money} ) mm? (?![-&])",
    7: r"crores?",
    8: r"[亿億억]",
    9: r"billions? | mill?iard(?:s|en?|[io])? | mrd | bn | млрд | миллиард(?:а|ов)?"
    r"| (?-i: (?<=\d) B ) | (?<= {money} ) b (?![-&])",
    12: r"trillions? | billionen | tr?n | (?<= {money} ) t (?![-&])",
}
_SCALES = {10**power: words.replace("{money}", r"\p{Sc} [\d.,]{1,20} \ ?") for power, words in _POWERS.items()} | {
    12: "dozens?"
}
_SCALE = regex.compile(
    r"[\p{Zs}*$}-]{0,4} (?: \\text\{\ ? )? (?:"
    + "|".join(f"(?P<times{scale}> {words} )" for scale, words in _SCALES.items())
    + rf") (?: (?<={UNSPACED}) | (?! [\w--{UNSPACED}] ) )",
    regex.VERBOSE | regex.V1 | regex.IGNORECASE,
)
_NUMBER = regex.compile(NUMBER, regex.VERBOSE | regex.V1)
_IN_A_WORD = regex.compile(
    rf"""
    (?<= [\p{{L}}--{UNSPACED}] (?: \d[\d.]{{0,20}} | \}}?_\{{? )? | \p{{Lu}}{{2}}- )       # CO2, v1.2.3, x_1, COVID-19
    (?<! \\[a-z]{{1,12}} | \d\ ?x | \b(?: R[sMp]? | USD | EUR | GBP | INR | JPY | CNY | RMB | CHF | AUD | CAD ) )
    """,
    regex.VERBOSE | regex.V1,
)
_CITATION = r"(?:\[\^?\d{1,3}(?:[,–-] ?\d{1,3}){0,20}\]|【\d{1,3}(?:[:†][^】]{0,80})?】)"

_Replacement = str | Callable[[regex.Match[str]], str]
_SPELLINGS: dict[str, _Replacement] = {
    rf"(?<=[\w.。%)*°$] ?)(?<!(?:\b(?:is|are|be|equals|sqrt)|[是为]) ?){_CITATION}(?:,? ?{_CITATION})*": " ",
    r"(?i)(?:(?<![\w-])negative|(?<![\w-]|(?:\d|\bor) )minus|(?<![正胜勝])[负負]|零下|マイナス|마이너스)[ *]{0,3}"
    r"(?=\\?\p{Sc}?\.?\d|\\[dt]?frac)": " -",
    "[‐‑]": "-",
    r"\\(?=[$%])|\\!|(?<=\d,)\\,|\{(?=[,.]\})|(?<=\{[,.])\}": "",
    r"\\[,;: ]|\\thinspace ?|(?<=\d)~(?=\d{3})": " ",
    r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])": " ",
    r"\\[dt]?frac(?|\{(-?[\d.,]{1,40})\}\{(\d{1,20})\}| ?(\d)(\d))": r"\1/\2",
    r"(?<=\d)(?=⁻?[⁰¹²³⁴-⁹])": "^",
    r"[¼-¾⅐-⅞⁄]|(?<=\^)⁻?[⁰¹²³⁴-⁹]+": lambda found: normalize("NFKC", found[0]).replace("−", "-").replace("⁄", "/"),
    r"(?<=\d) ?(?:[x×*·]|\\times|\\cdot) ?10\^[{(]?([-+]?\d{1,3})\b[})]?": r"e\1",
    r"(?<=[a-z}])\^\{?(?:[23]|-[123])\b\}?": "",  # The 2 of m^2 is part of a unit.
}
_PLAINER = [(regex.compile(spelling), plainer) for spelling, plainer in _SPELLINGS.items()]
_SPELT = regex.compile(r"[\[\\{~^]|negative|minus")  # In ASCII, each of those spellings needs one.
_SCALE_OR_UNIT = regex.compile(r"[KMB]\b(?<=\d.)(?<!\p{Sc} ?[\d.,]{1,20}.)")  # 373K may be kelvins, and 0.5M molar.
_FORMULA_BEFORE = regex.compile(r"(?<=(?:\^|√|sqrt|\}\{|\d:|(?:π|\\pi) ?/ ?)[{(]?)")
_FORMULA_AFTER = regex.compile(r" ?\*?(?:π|\\?pi\b|√|\\?sqrt)|i\b")
_OPERATOR_AFTER = regex.compile(r"[ %]*+(?:[=≈]|x |\\(?:times|cdot|div|approx)|(?:[\p{L}/]++ ){0,3}?[-+−×÷*/)])")
_AMBIGUOUS = regex.compile(r"[1-9](?<![\d.,].)\d{0,2}[.,]\d{3}(?![.,]?\d)")
_DECIMAL_COMMA = regex.compile(r"\d,(?:\d{1,2}|\d{4,})(?![.,]?\d)|\d\.\d{3}[.,]\d")
_FLOAT_ERROR = Fraction(1, 10**12)


def value_of(found: regex.Match[str]) -> Fraction | int:
    """Exact, so that two long integers never pass for equal."""
    size: Fraction | int = int("".join(filter(str.isdigit, found["whole"] or "0")))
    if found["decimals"]:
        size += Fraction(int(found["decimals"]), 10 ** len(found["decimals"]))
    if found["exponent"]:
        size *= Fraction(10) ** int(found["exponent"])
    if found["divisor"]:
        size = Fraction(size, int(found["divisor"]) or 1)
    if found["top"]:
        size += Fraction(int(found["top"]), int(found["bottom"]))
    return -size if found["minus"] else size


class Numbers(AnswerType):
    noun = "number"
    is_calculated = True
    description = "The answer is a number. Write it in digits, with a decimal point and no unit."

    def find(self, text: str) -> list[PossibleAnswer]:
        """In `6 × 7 = 42`, only the result."""
        if not any(map(str.isnumeric, text)):
            return []
        return [one for one in numbers_in(text) if not _is_operand(one)]

    def find_in_box(self, content: str, after: str) -> list[PossibleAnswer]:
        return super().find_in_box(content + scale_at(after), "")

    def spell(self, value: Fraction) -> str:
        return f"{Decimal(value.numerator) / value.denominator:.15g}"


NUMBERS = Numbers()


def scale_at(text: str) -> str:
    """The word such as "million" that the text starts with, if any."""
    found = _SCALE.match(text)
    return found[0] if found else ""


def _is_operand(one: PossibleAnswer) -> bool:
    if not any(sign in one.after for sign in ("=", "≈", "\\approx")):
        return False
    before, after = (side.replace("**", "") for side in (one.before, one.after))
    return bool(_OPERATOR_AFTER.match(after)) or before.rstrip(" $").endswith(tuple("+-−×÷*/"))


def numbers_in(text: str) -> list[PossibleAnswer]:
    """With their scales, as in `2 million` and `3万5千`. The 3 of `2√3` is not its value, so that has none."""
    if not text.isascii() or _SPELT.search(text.lower()):
        for spelling, plainer in _PLAINER:
            text = spelling.sub(plainer, text)
    numbers: list[PossibleAnswer] = []
    terms: list[Fraction | int] = []
    start = end = scale = sign = 0
    for found in _NUMBER.finditer(text):
        if _IN_A_WORD.match(text, found.start()):
            continue
        term = value_of(found)
        if 0 < term < scale and text[end : found.start()] in ("", " "):
            numbers.pop()  # It goes on.
        else:
            terms = []
            start = found.start()
            sign = -1 if term < 0 else 1
        term = max(term, -term)
        end = found.end()
        scale = 0
        while word := _SCALE.match(text, end):
            times = int(str(word.lastgroup).removeprefix("times"))
            if times <= scale:
                break
            while terms and terms[-1] < times:
                term += terms.pop()
            term = term * times
            end = word.end()
            scale = times
        terms.append(term)
        is_part = _FORMULA_BEFORE.match(text, start) or _FORMULA_AFTER.match(text, end)
        numbers.append(PossibleAnswer(None if is_part else sign * sum(terms), text[:start], text[end:]))
    return numbers


def _with_the_other_mark(number: regex.Match[str]) -> str:
    return number[0].translate(str.maketrans(".,", ",."))


def expected_number(value: Any) -> Fraction | None:
    """`(4)` may be negative, `4!` may be 24, and `<5` or `5+` is no one number."""
    found = None if is_spreadsheet_error(as_text(value)) else read_whole(value, NUMBERS)
    if found is None or any(mark in found.before for mark in "(<>≤≥±~"):
        return None
    if found.after.startswith(("+", "-", " or ")) or (found.after == "!" and not found.before):
        return None
    return cast("Fraction", found.value)


@dataclass(repr=False, kw_only=True)
class number(StatedAnswerScorer):
    """Whether the number that the output gives as its answer equals the expected one.

    The answer is a marked number, as in `#### 42`, `\\boxed{42}` or `Answer: 42`, or else the only one in the closing
    sentence. An output that states none, or two, fails as unread. The expected value is one number, with any unit,
    or a worked solution that marks its answer.

    It reads `$1,250.`, `-$5`, `1e3`, `3 x 10^8`, `3/4`, `3 1/2`, `3½`, `2 million`, LaTeX, and digits of any
    script. `1,250`, `1 250` and `1,25,000` are grouped; `1,25` and `1.250,5` have a decimal comma. `1.250` is a
    decimal, and is unread where 1250 is expected. Units are ignored, so `60%` equals `60` and not `0.6`. Roots,
    powers, times of day and multiples of π are not worked out: use `math` for those.

    A scale is part of the number, so `5 million`, `$5m` and `500万` equal `5000000` and not `5`. With no currency,
    the letter of `373K` or `5M` may be a scale or a unit, so either reading passes. `negative 5` is `-5`. Digits in a
    word, as in `CO2`, and citation marks such as `[1]` are skipped.

    Args:
        tolerance: The largest difference that passes.
        relative_tolerance: The same, as a share of the expected number.
        model: A chat model that reads the outputs which the rules cannot. It never sees the expected answer.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the part of the output to look in.
    """

    tolerance: float = 0.0
    relative_tolerance: float = 0.0
    version = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.tolerance, self.relative_tolerance) < 0:
            raise UsageError("A tolerance cannot be below 0.")

    def check_expected(self, values: list[Any]) -> None:
        refuse_records(self.name, values)
        texts = [value for value in values if isinstance(value, str) and not is_spreadsheet_error(value)]
        partial = [text for text in texts if expected_number(text) is None and any(map(str.isdigit, text))]
        refuse_expected("number", partial, "Write each as one plain number, such as -4 or 1200.5, or leave it blank.")
        bare = [text for text in texts if "\n" not in text]
        if commas := [text for text in bare if _DECIMAL_COMMA.search(text)]:
            problem = (
                f"Beside {commas[0]!r}, the mark could be a decimal one or could group thousands. Write 1200 or 1.2."
            )
            refuse_expected("number", [text for text in bare if _AMBIGUOUS.search(text)], problem)

    def compare(self, answer: Any, accepted: list[Any]) -> Score | None:
        wanted = [target for target in map(expected_number, accepted) if target is not None]
        if not wanted:
            error = f"The expected answer {quoted(*accepted)} is no plain number."
            return Score(None, error=error) if any(accepted) else None
        try:
            found = self.reader.read(answer, NUMBERS)
        except NoAnswer as reason:
            return reason.score(False)
        if any(self._is_close(found.value, target) for target in wanted):
            return Score(True)
        text = as_text(answer)
        if self._is_right_if_respelt(text, _SCALE_OR_UNIT, r" \g<0>", wanted):
            return Score(True)
        if self._is_right_if_respelt(text, _AMBIGUOUS, _with_the_other_mark, wanted):
            return Unread("the mark in the output's number may be a decimal one or may group thousands").score(False)
        given = NUMBERS.spell(found.value)
        return Score(False, f"got {given}, expected {' or '.join(map(NUMBERS.spell, wanted))}", {"answer": given})

    def _is_right_if_respelt(
        self, text: str, spelling: regex.Pattern[str], other: _Replacement, wanted: list[Fraction]
    ) -> bool:
        text, changes = spelling.subn(other, text)
        with suppress(NoAnswer):
            return bool(changes) and any(self._is_close(read_answer(text, NUMBERS).value, one) for one in wanted)
        return False

    def _is_close(self, given: Fraction, target: Fraction) -> bool:
        allowed = max(Fraction(str(self.tolerance)), Fraction(str(self.relative_tolerance)) * abs(target))
        if given.denominator > 1 or target.denominator > 1:
            allowed += _FLOAT_ERROR * abs(target)  # 0.1 + 0.2
        return abs(given - target) <= allowed
