"""`math`, and marking the formula in a text so that math-verify reads all of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import regex

from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.answers.reader import AnswerType, PossibleAnswer, read_whole
from evalbench.scorers.answers.scorer import StatedAnswerScorer, is_spreadsheet_error
from evalbench.scorers.base import ScorerDescription
from evalbench.scorers.fields import NoAnswer, Unread, refuse_expected
from evalbench.scorers.formulas.meanings import (
    PRODUCT,
    WORD,
    are_other_times,
    are_other_words,
    have_other_bases,
    have_other_units,
    with_scales_applied,
)
from evalbench.scorers.formulas.processes import compare, require_math_verify
from evalbench.scorers.numbers import scale_at
from evalbench.scorers.text import quoted, refuse_records
from evalbench.scorers.words import plainly_typed

_FUNCTIONS = "sqrt|pi|sin|cos|tan|log|ln|exp"
_SYMBOLS = {"π": "pi", "∞": "infty", "×": "times", "·": "cdot", "÷": "div", "≤": "le", "≥": "ge", "∪": "cup", "±": "pm"}
_DELIMITED = regex.compile(r"(?|\$\$(.+?)\$\$|(?<!\\)\$(?! )([^$]++)(?<![\\ ])\$|\\\((.+?)\\\)|\\\[(.+?)\\\])")
# Formulas are what stands between words. The first four lines step over letters that belong to a formula.
_PROSE = regex.compile(
    rf"""
      (?: \\(?:text\w*|mbox|mathrm|begin|end)\s?\{{[^{{}}]*+\}} | \\[a-zA-Z]+ | {_FUNCTIONS} | {PRODUCT}\b
        | \b(?:or|and)(?=\ [-\d\\]|\ \w\b)
        | (?<=[\d)}}]) (?! (?:[cmk]m|[km]g|ml|ft)\b ) [a-zA-Z]{{1,3}}\b
        | (?<=[+=^/]\ ?|\ -\ ) [a-zA-Z]{{2,3}}\b | [a-zA-Z]{{2,3}} (?=\ ?[+^/]|\ -\ ) ) (*SKIP)(*FAIL)
    | [a-zA-Z][a-zA-Z']++ | [\p{{L}}--\p{{ASCII}}--\p{{Greek}}]+ | : (?!\d) | \#+
    """,
    regex.VERBOSE | regex.V1,
)
_MATHEMATICAL = regex.compile(r"[\d\\^+=/*π∞√¼-¾⅐-⅞]|pi\b|\w ?- ?\w|\(\w\)")
_EXCLAMATION = regex.compile(
    r"!(?<=(?:\p{L}{2}[ :*]{1,6}|[是为] ?)-?[\d.,/]{1,30}\*{0,2}!)!*+(?=\*{0,2}(?:\n|$| \p{Lu}))"
)
_SPELLINGS: dict[str, str | Callable[[regex.Match[str]], str]] = {
    r"(?<=[\w)])\*\*(?=[\d(-])": "^",
    r"\*\*|`": "",
    r"\^(-\d+)": r"^{\1}",
    r"(?<=\d) (\d+)/(\d+)": r"\\frac{\1}{\2}",
    r"⁻?[⁰¹²³⁴-⁹]+": lambda found: f"^{{{normalize('NFKC', found[0]).replace('−', '-')}}}",
    r"[¼-¾⅐-⅞]": lambda found: "\\frac{{{}}}{{{}}}".format(*normalize("NFKC", found[0]).split("⁄")),
    r"(?:√|(?<![\\a-z])sqrt)(?|(\d+|[a-z])|\(((?:[^()]|\([^()]*+\))*+)\))": r"\\sqrt{\1}",
    rf"(?<![\\a-zA-Z])({_FUNCTIONS})(?![a-zA-Z])": r"\\\1",
    f"[{''.join(_SYMBOLS)}]": lambda found: f"\\{_SYMBOLS[found[0]]} ",
    r"(?<![\w.])(\d+(?:\.\d+)?)e([-+]?\d+)\b": r"\1\\times 10^{\2}",
}


@dataclass(frozen=True)
class Formulas(AnswerType):
    """A candidate's value is its LaTeX."""

    allows_word: bool
    noun, is_calculated = "formula", True
    description = "The answer is a number or a formula. Write it in LaTeX, between $ signs."

    def find(self, text: str) -> list[PossibleAnswer]:
        """What stands between `$` signs, and each stretch of mathematics between words."""
        text = with_scales_applied(_DELIMITED.sub(_with_its_scale, plainly_typed(text))).strip("* ").rstrip(".。")
        if self.allows_word and text.isalpha():
            return [PossibleAnswer(text, "", "")]
        found = []
        position = 0
        for delimited in _DELIMITED.finditer(text):
            found += _undelimited(text, position, delimited.start())
            found.append(PossibleAnswer(delimited[1].strip(), text[: delimited.start()], text[delimited.end() :]))
            position = delimited.end()
        return found + _undelimited(text, position, len(text))

    def find_in_box(self, content: str, after: str) -> list[PossibleAnswer]:
        formula = with_scales_applied(plainly_typed(content) + scale_at(after))
        return [PossibleAnswer(formula, "", "")] if formula else []


def _with_its_scale(delimited: regex.Match[str]) -> str:
    return delimited[1] if scale_at(delimited.string[delimited.end() :]) else delimited[0]


def _undelimited(text: str, start: int, end: int) -> list[PossibleAnswer]:
    words = [word.span() for word in _PROSE.finditer(text, start, end)]
    found = []
    for (_, left), (right, _) in pairwise([(start, start), *words, (end, end)]):
        formula = text[left:right].strip(" ,;\"'*`").removeprefix("$").removesuffix(".")
        is_letter = len(formula.removeprefix("-")) == 1 and formula[-1].isalpha() and not text[right:].strip()
        if is_letter or (_MATHEMATICAL.search(formula) and any(map(str.isalnum, formula.replace("∞", "0")))):
            for spelling, latex in _SPELLINGS.items():
                formula = regex.sub(spelling, latex, formula)
            is_part = formula.startswith(("^", "/")) or formula.endswith(tuple("+-^/="))
            found.append(PossibleAnswer(None if is_part else formula.lstrip("= "), text[:left], text[right:]))
    return found


@dataclass(repr=False, kw_only=True)
class math(StatedAnswerScorer):
    """Whether the output's final answer is mathematically equal to the expected one. It needs the "math" extra.

    `\\frac{1}{2}` equals `0.5`, and `(x+1)^2` equals `x^2+2x+1`. Sets, intervals, equations and matrices are compared
    too, by math-verify. Either side may be a bare formula, LaTeX between `$` signs, or a worked solution that ends in
    `\\boxed{...}`. Decimals must agree to six places. An output that states no formula, or two, fails as unread.
    The score's metadata has the formula that was read, as `{"answer": ...}`. No output is ever run as code.

    - The last `\\boxed{...}` is the answer. Boxes that are listed together form a set.
    - An expected list means any one of its items. An expected tuple or set is one answer.
    - `2\\sqrt{3}`, `sqrt(12)` and `2√3` are all understood. `xy` and `ab` are products.
    - A scale is part of the number, so `2 million` equals `2000000`.
    - A unit or a base on only one side is ignored, as in `5 cm` or `101_2`. Neither is ever converted, so `5 cm`
      against `5 m` fails.
    - Words, orderings such as `BCA`, and times such as `4:20` must be the same on both sides.
    - `5!` and `$5!$` are factorials, but the `!` in `The answer is 5!` is not, unless the expected answer has one too.
    - Small decimals must agree to four significant digits, and other numbers exactly. For a tolerance, use `number`.
    - Comparisons run in a separate process, which takes a few seconds to start.

    Args:
        timeout: The seconds that one comparison may take. An answer that needs longer, such as `9^9^9^9`, fails.
        model: A chat model that reads the outputs which the rules cannot. It never sees the expected answer.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the answer out of the output.
    """

    timeout: float = 5.0
    version = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.timeout < 1e6:
            raise UsageError(f"timeout is a number of seconds above 0, not {self.timeout!r}.")

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), blocks=True, prepare=self._prepare)

    def _prepare(self) -> None:
        require_math_verify()
        self.reader.prepare()

    def check_expected(self, values: list[Any]) -> None:
        refuse_records(self.name, values)
        texts = [value for value in values if isinstance(value, str) and not is_spreadsheet_error(value)]
        partial = [text for text in texts if _expected_formula(text) is None and _MATHEMATICAL.search(text)]
        refuse_expected("math", partial, r"Write each as one formula, or mark the answer with \boxed{...}.")

    def check(self, answer: Any, expected: Any) -> Score | None:
        """A list is any of its items, as for other scorers, but a tuple or a set is one answer."""
        return super().check(_written(answer), _written(expected))

    def compare(self, answer: Any, accepted: list[Any]) -> Score:
        if isinstance(answer, str) and "!" not in as_text(accepted):
            answer = _EXCLAMATION.sub(".", answer)
        wanted = [_expected_formula(one) or "" for one in accepted]
        if not any(wanted):
            return Score(None, error=f"The expected answer {quoted(*accepted)} is no formula.")
        try:
            # Where the expected answer is a word, as in "east", a word is a formula too.
            stated = self.reader.read(_in_digits(answer), Formulas(allows_word=any(map(WORD.fullmatch, wanted)))).value
        except NoAnswer as no_answer:
            return no_answer.score(False, {"answer": None})
        try:
            reply = compare(stated, tuple(wanted), self.timeout)
        except TimeoutError:
            return Score(False, f"could not be compared with {quoted(*accepted)} in {self.timeout:g} s")
        if not (formulas := [one for one in reply["wanted"] if one is not None]):
            return Score(None, error=f"The expected answer {quoted(*accepted)} is no formula.")
        if (given := reply["given"]) is None:
            return Unread("the output states no formula").score(False, {"answer": None})
        reason = f"got {quoted(given)}, expected {quoted(*formulas)}"
        for one, formula, is_equal in zip(accepted, reply["wanted"], reply["equal"], strict=True):
            if not is_equal or are_other_words(given, formula) or are_other_times(as_text(answer), as_text(one)):
                continue
            if have_other_bases(stated, _expected_formula(one) or ""):
                continue
            if not have_other_units(as_text(answer), as_text(one)):
                return Score(True, None, {"answer": given})
            reason = f"got {quoted(given)} in another unit than the expected {quoted(one)}"
        return Score(False, reason, {"answer": given})


def _written(value: Any) -> Any:
    if not isinstance(value, tuple | set):
        return value
    items = ", ".join(as_text(_written(item)) for item in value)
    return f"({items})" if isinstance(value, tuple) else f"\\{{{items}\\}}"


def _in_digits(value: Any) -> Any:
    return f"{Decimal(str(value)):f}" if isinstance(value, float) else value


def _expected_formula(value: Any) -> str | None:
    found = read_whole(_in_digits(value), Formulas(allows_word=True))
    return None if found is None or is_spreadsheet_error(as_text(value)) else str(found.value)
