"""`math`, and marking the formula in a text so that math-verify reads all of it."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import regex

from evalbench._util.values import as_text
from evalbench.errors import UsageError
from evalbench.scorers.fields import Unread
from evalbench.scorers.formulas.meanings import are_other_times, are_other_words, have_other_units, with_scales_applied
from evalbench.scorers.formulas.processes import compare, require_math_verify
from evalbench.scorers.text import TextScorer, quoted
from evalbench.scorers.thinking import without_thinking
from evalbench.scorers.words import plainly_typed
from evalbench.types.scores import Score

_FUNCTIONS = "sqrt|pi|sin|cos|tan|log|ln|exp"
_SYMBOLS = {"π": "pi", "∞": "infty", "×": "times", "·": "cdot", "÷": "div", "≤": "le", "≥": "ge", "∪": "cup", "±": "pm"}
_DELIMITED = regex.compile(r"\\boxed|\\fbox|\\[(\[]|(?<!\\)\$[^$]++(?<!\\)\$")
_NOT_WORDS = regex.compile(
    rf"\\(?:text\w*|mbox|mathrm|begin|end)\s?\{{[^{{}}]*+\}}|\\[a-zA-Z]+|{_FUNCTIONS}|\b(?:or|and)\b"
)
_PROSE = regex.compile(
    r"[a-z]{4}|\b(?:is|so|it|the|are|was|be|of|no|not)\b|[a-z]{2} [a-z]{2}|[\p{L}--\p{ASCII}--\p{Greek}]|\n|^A:",
    regex.V1 | regex.I,
)
_ANSWER = regex.compile(r"(?i:answer(?: is\b:?|\*{0,2}:))[\s*]*+(.*)")
_WORDS_AFTER = regex.compile(rf"[,.;]? (?!{_FUNCTIONS}|and\b)[a-zA-Z]{{3,}}+(?![^{{}}]{{0,80}}\}})")
_EXCLAMATION = regex.compile(r"(?<=(?:\p{L}{2}[ :*]{1,6}|[是为] ?)-?[\d.,/]{1,30}\*{0,2})!+(?=\*{0,2}(?:\n|$| \p{Lu}))")
_LEAD_IN = regex.compile(r"(?r)\b(?:is|are|equals|get)\b:?|^A:|####|[是为]")
# Twelve levels of braces. With no limit, many boxes that never close would take quadratic time.
_BOX = regex.compile(r"\\boxed\s*+(?P<group>" + r"\{(?:[^{}]++|" * 12 + "(?!)" + r")*+\}" * 12 + ")")
_SCALE_OUTSIDE = regex.compile(r"(?<=\d)(\}?(?:\${1,2}|\\[)\]])|\}) (hundred|thousand|million|billion|trillion)\b")
_BETWEEN_BOXES = regex.compile(r"(?:[\s$,;]|\\[()\[\]]|\\q?quad|\\text|[{}]|and|or|\w\s?=){0,30}")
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


@dataclass(repr=False, kw_only=True)
class math(TextScorer):
    """Whether the output's final answer is mathematically equal to the expected one. It needs the "math" extra.

    `\\frac{1}{2}` equals `0.5`, and `(x+1)^2` equals `x^2+2x+1`. Sets, intervals, equations and matrices are compared
    too, by math-verify. Either side may be a bare formula, LaTeX between `$` signs, or a worked solution that ends in
    `\\boxed{...}`. Decimals must agree to six places. An output with no formula fails with the reason "no answer".
    The score's metadata has the formula that was read, as `{"answer": ...}`. No output is ever run as code.

    - The last `\\boxed{...}` is the answer. Boxes that are listed together form a set.
    - An expected list means any one of its items. An expected tuple or set is one answer.
    - `2\\sqrt{3}`, `sqrt(12)` and `2√3` are all understood. `xy` and `ab` are products.
    - A scale is part of the number, so `2 million` equals `2000000`.
    - A unit on only one side is ignored. Units are never converted, so `5 cm` against `5 m` fails.
    - Words, orderings such as `BCA`, and times such as `4:20` must be the same on both sides.
    - `5!` and `$5!$` are factorials, but the `!` in `The answer is 5!` is not, unless the expected answer has one too.
    - Small numbers must agree to four significant digits. For a tolerance, use `number`.
    - Comparisons run in a separate process, which takes a few seconds to start.

    Args:
        timeout: The seconds that one comparison may take. An answer that needs longer, such as `9^9^9^9`, fails.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the answer out of the output.
    """

    timeout: float = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.timeout < 1e6:
            raise UsageError(f"timeout is a number of seconds above 0, not {self.timeout!r}.")
        self.blocks = True

    def prepare(self) -> None:
        require_math_verify()

    def check(self, answer: Any, expected: Any) -> Score | None:
        """A list is any of its items, as for other scorers, but a tuple or a set is one answer."""
        return super().check(_written(answer), _written(expected))

    def compare(self, answer: Any, accepted: list[Any]) -> Score:
        answer = without_thinking(answer)
        if isinstance(answer, str) and "!" not in as_text(accepted):
            answer = _EXCLAMATION.sub(".", answer)
        # Where the expected answer is a word, as in "east", a word is a formula too.
        wanted = [_marked(one, allow_word=True) for one in accepted]
        expects_word = any(regex.fullmatch(r"\$(?:\\text\{)?\p{L}{2,}\}?\$", one) for one in wanted)
        if (reply := compare(_marked(answer, expects_word), wanted, self.timeout)) is None:
            return Score(False, f"could not be compared with {quoted(*accepted)} in {self.timeout:g} s")
        if not (formulas := [one for one in reply["wanted"] if one is not None]):
            return Score(None, error=f"The expected answer {quoted(*accepted)} holds no formula.")
        if (given := reply["given"]) is None:
            return Unread("the output holds no formula").score(False, {"answer": None})
        reason = f"got {quoted(given)}, expected {quoted(*formulas)}"
        for one, formula, is_equal in zip(accepted, reply["wanted"], reply["equal"], strict=True):
            if not is_equal or are_other_words(given, formula) or are_other_times(as_text(answer), as_text(one)):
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


def _marked(value: Any, allow_word: bool) -> str:
    """Without `$` signs around it, math-verify would read `2\\sqrt{3}` as 2."""
    text = plainly_typed(f"{Decimal(str(value)):f}" if isinstance(value, float) else as_text(value))
    text = with_scales_applied(_SCALE_OUTSIDE.sub(r" \2\1", text))
    if boxes := list(_BOX.finditer(text)):
        return _last_answer(text, boxes)
    if answers := _ANSWER.findall(text):
        ending = _WORDS_AFTER.split(answers[-1], 1)[0]
    else:
        last_line = text.rpartition("\n")[2]
        ending = last_line[lead_in.end() :] if (lead_in := _LEAD_IN.search(last_line)) else last_line
    for part in (text, ending):
        formula = part.strip().rstrip(".。")
        if _DELIMITED.search(formula):
            continue
        for spelling, latex in _SPELLINGS.items():
            formula = regex.sub(spelling, latex, formula)
        is_formula = not _PROSE.search(_NOT_WORDS.sub("0", formula)) and regex.search(r"[\d\\^+=/*]|^-?\w$", formula)
        if is_formula or (allow_word and formula.isalpha()):
            return f"${formula.removeprefix('$')}$"
    return text


def _last_answer(text: str, boxes: list[regex.Match[str]]) -> str:
    """The last box, with those that are listed beside it. Earlier ones are steps, or answers that were taken back."""
    kept = [boxes.pop()]
    while boxes and _BETWEEN_BOXES.fullmatch(text, boxes[-1].end(), kept[-1].start()):
        kept.append(boxes.pop())
    return f"$\\boxed{{{', '.join(dict.fromkeys(box['group'][1:-1] for box in reversed(kept)))}}}$"
