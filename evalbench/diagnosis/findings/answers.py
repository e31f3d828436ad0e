"""How a failing output differs from the expected answer, and the phrase that leads to answers in passing ones."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from json import loads
from textwrap import dedent
from typing import Any

import regex

from evalbench._util.booleans import as_boolean
from evalbench._util.values import tidy
from evalbench.metrics.labels import yes_and_no
from evalbench.scorers.answers.reader import read_answer
from evalbench.scorers.choices.mentions import Choices
from evalbench.scorers.choices.options import Options, without_markup
from evalbench.scorers.fields import NoAnswer
from evalbench.scorers.numbers import NUMBERS, UNSPACED, expected_number

_NEARLY_ALL = 0.9
_LONGEST_PHRASE = 5
_LONGEST_SENTENCE = 300
_TOKEN = regex.compile(rf"[\w--{UNSPACED}]+|\w|[^\w\s]+", regex.V1)
_WORD = regex.compile(rf"[\w--{UNSPACED}]+|\w", regex.V1)
_FENCE = re.compile(r"```[\w+-]*\n(.*?)```", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|(?<!:)\n+")
_QUOTES = " \n\"'“”‘’«»「」*_`"
_PLAIN_NUMBER = re.compile(r"[-−]?[$€£¥]?\d[\d,. ]{0,30}%?")
# Any text could be a rival to a free-text answer, so the reader's word is taken only after "is" or the like.
_LEADS_IN = re.compile(
    r"\W*(?:in|on|at)?\W*|[^,]*(?:\b(?:is|are|was|es|est|ist|é|è)\b|'s|[是为は은는=:：])(?: the| in)?\W*"
)
_HEDGE = re.compile(r"\b(?:no|not|doubt|if|but|wait|actually)\b|\?")
_SPACE_BY_A_MARK = re.compile(r" +(?!\w)|(?<!\w) +")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:the|of)\b|\W")
_DATE_ORDERS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")  # 04/06/2027 could be either of two days.


class Form(StrEnum):
    """A way in which an output holds the right answer."""

    CASE = "in another letter case"
    PUNCTUATION = "with other punctuation or spacing"
    FENCE = "inside a code fence"
    STRUCTURE = "inside JSON or a list"
    NUMBER = "as the same number written another way"
    DATE = "as the same date written another way"
    TRUTH = "as another word for yes or no"
    WORDS = "inside a longer text"


def closing_phrase(passes: Sequence[tuple[str, str]]) -> str | None:
    """The words that lead up to the answer in nearly all of these outputs, each given with its expected answer."""
    seen: Counter[str] = Counter()
    for text, expected in passes:
        seen.update(_lead_ins(text, expected))
    common = [(times, len(phrase), phrase) for phrase, times in seen.items() if times >= _NEARLY_ALL * len(passes)]
    return max(common)[2] if common else None


def _lead_ins(text: str, expected: str) -> set[str]:
    """Runs of words that end at the expected answer or, if that is not spelt out, that open the last sentence."""
    at = _find_last(expected, text) if expected else -1
    if at >= 0 and len(text) - at - len(expected) < _LONGEST_SENTENCE:
        lead = text[max(at - 80, 0) : at].rstrip().rpartition("\n")[2]
        phrases = {lead[token.start() :] for token in list(_TOKEN.finditer(lead))[-_LONGEST_PHRASE:]}
    else:
        *earlier, last = _SENTENCE_END.split(text[-_LONGEST_SENTENCE:])
        phrases = {last[: token.end()] for token in list(_TOKEN.finditer(last[:80]))[:_LONGEST_PHRASE] if earlier}
    # A single word, such as "is", comes before an answer by chance.
    return {one for one in phrases if len(one) > 1 and not _WORD.fullmatch(one) and not _SENTENCE_END.search(one)}


def after(phrase: str | None, text: str) -> str | None:
    """What follows the last use of the phrase, or `None` if the text never gets there."""
    if phrase is None:
        return None
    at = _find_last(phrase, text)
    return None if at < 0 else text[at + len(phrase) :].strip()


def _find_last(part: str, text: str) -> int:
    """In any letter case. İ alone gets longer in lower case, which would shift the position."""
    return text.replace("İ", "i").lower().rfind(part.replace("İ", "i").lower())


def bare(value: Any) -> str:
    """An answer without its case, or the marks around it."""
    text = tidy(value, ignore_case=True)
    return text.lstrip(_QUOTES).rstrip(_QUOTES + ".,;:!?。！？") or text


def form_of(output: Any, expected: Any, labels: Collection[str], *, is_finished: bool = True) -> Form | None:
    """How the output differs from the expected answer, if only in form. `labels` are all the classes, `bare`."""
    text = tidy(output)
    wanted = tidy(expected)
    if not wanted or text == wanted or text.count("*") % 2 != wanted.count("*") % 2:  # The star of A* is no markup.
        return None
    if "```" in text and any(_is_same(block, wanted) for block in _FENCE.findall(text)):
        return Form.FENCE
    if len(text) <= 3 * len(wanted) + 20:
        if tidy(text, ignore_case=True) == tidy(wanted, ignore_case=True):
            return Form.CASE
        if _is_same_truth(bare(text), bare(wanted), labels):
            return Form.TRUTH
        if _PLAIN_NUMBER.fullmatch(wanted) and _PLAIN_NUMBER.fullmatch(text):
            return Form.NUMBER if _is_same_number(text, wanted) else None
        if _is_same(text, wanted):
            return Form.PUNCTUATION
        if _ISO_DATE.fullmatch(wanted) and _iso_date(text) == wanted:
            return Form.DATE
    if (key := bare(wanted)) not in tidy(text, ignore_case=True):
        return None
    if isinstance(structure := _parsed(output), dict | list):
        values = [bare(value) for value in (structure.values() if isinstance(structure, dict) else structure)]
        is_alone = len(values) == 1 or (isinstance(structure, dict) and sum(one in labels for one in values) <= 1)
        return Form.STRUCTURE if key in values and is_alone else None
    return Form.WORDS if is_finished and _WORD.search(key) and _states(text, wanted, labels) else None


def _is_same(text: str, wanted: str) -> bool:
    """Apart from the marks around it and the spacing, or as JSON. In `(A)` brackets are marks, and in `) )` not."""
    if "\n" in wanted:  # In code, indentation is meaning.
        return dedent(text).strip() == wanted or _parsed(text) == _parsed(wanted)
    given, right = (_SPACE_BY_A_MARK.sub("", bare(side)) for side in (text, wanted))
    is_lettered = len(right.strip("()")) == 1 and right.strip("()").isalpha()
    return (
        given == right or (is_lettered and given.strip("()") == right.strip("()")) or _parsed(text) == _parsed(wanted)
    )


def _is_same_truth(given: str, right: str, labels: Collection[str]) -> bool:
    """1 and 0 are a yes and a no only where there are no other classes."""
    meaning = as_boolean(given, grades=False)
    if given == right or meaning is None or meaning is not as_boolean(right, grades=False):
        return False
    return (given + right).isalpha() or bool(yes_and_no(labels))


def _is_same_number(text: str, wanted: str) -> bool:
    """Reading numbers in full is slow, and most wrong ones have other digits."""
    digits, right = (re.sub(r"\D", "", side).strip("0") for side in (text, wanted))
    return digits == right and expected_number(text) == expected_number(wanted) is not None


def _iso_date(text: str) -> str | None:
    words = _DATE_FILLER.sub(" ", text.lower()).strip()
    for order in _DATE_ORDERS:
        with suppress(ValueError):
            return datetime.strptime(words, order).date().isoformat()
    return None


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return loads(value)
    return value


def _states(text: str, wanted: str, labels: Collection[str]) -> bool:
    """Whether the output gives this answer, whole and with nothing after it. A mention on the way is not enough."""
    key = bare(wanted)
    number = expected_number(wanted) if _PLAIN_NUMBER.fullmatch(wanted) else None
    options = Options([], [without_markup(name) for name in (key, *labels)])
    try:
        found = read_answer(text, Choices(options) if number is None else NUMBERS)
    except NoAnswer:
        return False
    if found.value != ({0} if number is None else number) or found.after.strip(_QUOTES + ".!。$"):
        return False
    is_hedged = _HEDGE.search(text[-_LONGEST_SENTENCE:].casefold().replace(key, " "))
    return not is_hedged and _LEADS_IN.fullmatch(found.before.casefold()) is not None
