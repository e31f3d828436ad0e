"""Finding the answer in an output without the scorer's help."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from json import loads
from typing import Any

import regex

from evalbench._util.values import as_text, tidy
from evalbench.scorers.numbers import UNSPACED, last_number
from evalbench.scorers.words import has_words, plainly_typed

CASE, PUNCTUATION, FENCE, STRUCTURE, NUMBER, WORDS = (
    "in another letter case",
    "with other punctuation or spacing",
    "inside a code fence",
    "inside JSON or a list",
    "as the same number written another way",
    "inside a longer text",
)
_NEARLY_ALL, _LONGEST_PHRASE, _LONGEST_SENTENCE = 0.9, 5, 300
_TOKEN = regex.compile(rf"[\w--{UNSPACED}]+|\w|[^\w\s]+", regex.V1)
_WORD = regex.compile(rf"[\w--{UNSPACED}]+|\w", regex.V1)
_FENCE = re.compile(r"```[\w+-]*\n(.*?)```", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|(?<!:)\n+")
_AROUND = " \n.,;:!?。！？\"'“”‘’«»「」*_`"
_PLAIN_NUMBER = re.compile(r"[-−]?[$€£¥]?\d[\d,. ]{0,30}%?")
_HEDGE = re.compile(
    r"\b(?:not|no|never|neither|nor|or|nicht|kein|oder|pas|ou|não|не|или|değil)\b|n't|不是|或|ではな|아니"
)


def closing_phrase(passes: Sequence[tuple[str, str]]) -> str | None:
    """The words that lead up to the answer in nearly all of these outputs, each given with its expected answer."""
    seen: Counter[str] = Counter()
    for text, expected in passes:
        seen.update(_lead_ins(text, expected))
    common = [(times, len(phrase), phrase) for phrase, times in seen.items() if times >= _NEARLY_ALL * len(passes)]
    return max(common)[2] if common else None


def _lead_ins(text: str, expected: str) -> set[str]:
    """Runs of words that end at the expected answer or, if that is not spelt out, that open the last sentence."""
    at = text.lower().rfind(expected.lower()) if expected else -1
    if at >= 0 and len(text) - at - len(expected) < _LONGEST_SENTENCE:
        lead = text[max(at - 80, 0) : at].rstrip().rpartition("\n")[2]
        phrases = {lead[token.start() :] for token in list(_TOKEN.finditer(lead))[-_LONGEST_PHRASE:]}
    else:
        *earlier, last = _SENTENCE_END.split(text[-_LONGEST_SENTENCE:])
        phrases = {last[: token.end()] for token in list(_TOKEN.finditer(last[:80]))[:_LONGEST_PHRASE] if earlier}
    return {phrase for phrase in phrases if len(phrase) > 1 and not _SENTENCE_END.search(phrase)}


def after(phrase: str | None, text: str) -> str | None:
    """What follows the last use of the phrase, or `None` if the text never gets there."""
    if phrase is None or (at := text.lower().rfind(phrase.lower())) < 0:
        return None
    return text[at + len(phrase) :].strip()


def bare(value: Any) -> str:
    """An answer without its case, or the marks around it."""
    text = tidy(value, ignore_case=True)
    return text.strip(_AROUND) or text


def form_of(output: Any, expected: Any, labels: Collection[str], *, is_finished: bool = True) -> str | None:
    """How the output differs from the expected answer, if only in form. `labels` are all the classes, `bare`."""
    text, wanted = tidy(output), tidy(expected)
    if not wanted or text == wanted:
        return None
    if "```" in text and any(_same(block, wanted) for block in _FENCE.findall(text)):
        return FENCE
    if len(text) <= 2 * len(wanted) + 20:
        if tidy(text, ignore_case=True) == tidy(wanted, ignore_case=True):
            return CASE
        if _PLAIN_NUMBER.fullmatch(wanted):
            if _PLAIN_NUMBER.fullmatch(text) and bare(text) != wanted:
                return NUMBER if last_number(text) == last_number(wanted) else None
        elif _same(text, wanted):
            return PUNCTUATION
        if bare(text) == bare(wanted) and not text.startswith("."):
            return PUNCTUATION
    if bare(wanted) not in (folded := plainly_typed(text, ignore_case=True)) and wanted.casefold() not in folded:
        return None
    if isinstance(structure := _parsed(output), dict | list):
        values = [bare(value) for value in (structure.values() if isinstance(structure, dict) else structure)]
        is_alone = len(values) == 1 or (isinstance(structure, dict) and sum(one in labels for one in values) <= 1)
        return STRUCTURE if bare(wanted) in values and is_alone else None
    return WORDS if is_finished and _states(text, wanted, labels) else None


def _same(text: str, wanted: str) -> bool:
    """Apart from spacing, or as JSON."""
    return "".join(bare(text).split()) == "".join(bare(wanted).split()) or _parsed(text) == _parsed(wanted)


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return loads(value)
    return value


def _states(text: str, wanted: str, labels: Collection[str]) -> bool:
    """Whether the first or last sentence gives this answer and no other. A mention on the way is not enough."""
    first, last = _SENTENCE_END.split(text[:_LONGEST_SENTENCE])[0], _SENTENCE_END.split(text[-_LONGEST_SENTENCE:])[-1]
    if not _WORD.search(wanted):
        return False
    if bare(first) == bare(wanted) and not (
        labels and any(has_words(last, one, True) for one in {*labels} - {bare(wanted)})
    ):
        return True
    if _PLAIN_NUMBER.fullmatch(wanted):
        return has_words(last, wanted, True) and last_number(last) == last_number(wanted)
    sentences = (last, first) if len(text) < _LONGEST_SENTENCE and not labels else (last,)
    return any(_gives(sentence, wanted, labels) for sentence in sentences)


def _gives(sentence: str, wanted: str, labels: Collection[str]) -> bool:
    if not has_words(sentence, wanted, ignore_case=True):
        return False
    rest = as_text(plainly_typed(sentence, ignore_case=True)).replace(bare(wanted), " ")
    folded = bare(sentence)
    rivals = (label for label in labels if label not in bare(wanted) and label in folded)
    if _HEDGE.search(rest) or any(has_words(sentence, label, ignore_case=True) for label in rivals):
        return False
    # "South Sudan" is not "Sudan" in more words, and neither is a list with one more item.
    extra = len(_WORD.findall(rest))
    return ":" in rest or extra == 0 or extra >= max(2, len(_WORD.findall(wanted)) / 2)
