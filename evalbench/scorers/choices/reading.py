"""Which option a reply chooses.

Every place that names an option is a mention. Mentions joined by "or" or "and" count as one that names several. The
words around a mention give it a strength, and the strongest decides.
"""

from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter
from typing import Any

import regex

from evalbench._util.literals import as_structure
from evalbench._util.names import loosely
from evalbench._util.parsing import read_json
from evalbench._util.values import as_text
from evalbench.scorers.choices import phrases
from evalbench.scorers.choices.options import Options, without_markup
from evalbench.scorers.fields import Unread
from evalbench.scorers.numbers import UNSPACED
from evalbench.scorers.thinking import without_thinking

_ANSWER_KEYS = ("final_answer", "answer", "correct_answer", "choice", "option", "selected", "letter", "label")
_BOXED = regex.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{[^{}]*+\})*+)\}|<answer>\s*+([^<]*+)</answer>|\[\[(\w)\]\]")
_NEXT_QUESTION = regex.compile(r"\n(?:Q|Question):")
_WORD = rf"[\w--{UNSPACED}]"
# Not inside "B-cell", "D.C.", "C++", "20 °C" or "-1,200". The dot of "B.Paris" does part two words.
_START = rf"(?:(?<!{_WORD}|{_WORD}[-.']|\d[,/]|[\\°^]|-(?=\d))|(?<=\b[A-Z]\.)(?=\p{{L}}{{2}}))"
_END = rf"(?!{_WORD}|[-']{_WORD}|\.(?!\p{{Lu}}\p{{Ll}}){_WORD}|[,/:]\d|[+\#%])"
_LABEL = regex.compile(
    rf"(?<!{_WORD})[(\[] ?(?P<label>\w{{1,4}})\.? ?[)\]]|{_START}(?P<label>[A-Za-z]|\d\d?|[IVX]{{2,4}}){_END}\)?",
    regex.V1,
)
_STARTS_WORD, _ENDS_WORD = (
    regex.compile(rf"{edge}|(?<={UNSPACED})|(?={UNSPACED})", regex.V1) for edge in (_START, _END)
)
_EVERYDAY_WORD = regex.compile(r"(?i:no|one|none|all|both|a|i) (?!or\b|and\b|is\b|because\b)\p{Ll}")
_LABEL_TO_TEXT = regex.compile(r"""[ .:,、("'—-]{0,5}""")
_LINE_START, _LINE_END = regex.compile(r"(?<=(?:^|\n)[ #>•-]{0,6})"), regex.compile(r"[ .!。)]{0,3}(?:\n|$)")
_SENTENCE_START = regex.compile(r"(?<=(?:^|[\n.;!?。]) ?)")


class Strength(IntEnum):
    TEXT = 1  # "... Paris ..."
    LABEL = 2  # "... (B) ..."
    COMPLEMENT = 3  # "The capital is Paris."
    OPENING = 4  # "B. It lies on the Seine."
    APPROVED = 5  # "B is correct."
    CONCLUDED = 6  # "So it is B."
    STATED = 7  # "The answer is B."


@dataclass
class Mention:
    start: int
    end: int
    options: set[int | None]
    """`None` is a letter that no option has."""
    is_label: bool = True
    is_bare: bool = False
    """Whether it could be something else, as the C of "vitamin C" is."""
    needs_cue: bool = False
    """Whether it most likely is something else, as a small letter or an option's number is in a lettered list."""


def chosen_in(reply: Any, options: Options) -> int:
    """The index of the option. Raises `NoAnswer` if the reply chooses none, or several."""
    text = without_markup(_answer_field(without_thinking(reply)))
    text = _BOXED.sub(lambda found: f" answer: {(found[1] or found[2] or found[3] or '').strip()}", text).strip()
    for index in (options.labelled(text), options.worded(text)):
        if index is not None:
            return index
    # A base model goes on to make up the next question, and to answer that.
    chosen = _decide(_NEXT_QUESTION.split(text, 1)[0], options) or _decide(text, options)
    known = sorted(index for index in chosen if index is not None)
    if len(known) > 1:
        raise Unread(f"the output does not decide between {', '.join(options.labels[index] for index in known)}")
    if not known or None in chosen:
        raise Unread("the output chooses none of the options")
    return known[0]


def _answer_field(reply: Any) -> Any:
    with suppress(ValueError):
        if not isinstance(reply, str) or reply.lstrip().startswith(("{", "[", "`")):
            reply = read_json(as_structure(reply), allow_fence=True)
    if isinstance(reply, dict):
        fields = {loosely(name): value for name, value in reply.items()}
        if keys := [key for key in _ANSWER_KEYS if key in fields] or (len(fields) == 1 and list(fields)):
            return _answer_field(fields[keys[0]])
    return " or ".join(map(as_text, reply)) if isinstance(reply, list) else reply


def _decide(text: str, options: Options) -> set[int | None]:
    mentions = _joined(text, _mentions(text, options))
    rated = [(strength, one) for one in mentions if (strength := _strength(text, one, mentions))]
    if retractions := [found.end() for found in phrases.RETRACTS.finditer(text)]:
        since = [(strength, one) for strength, one in rated if one.start >= retractions[-1]]
        withdrawn = {
            index
            for one in mentions
            if one.start >= retractions[-1] and _is_rejected(text, one)
            for index in one.options
        }
        if any(strength >= Strength.APPROVED for strength, _ in since):
            rated = since
        else:
            rated = [(strength, one) for strength, one in rated if not one.options <= withdrawn]
    if not rated:
        return set()
    best = max(strength for strength, _ in rated)
    strongest = [one for strength, one in rated if strength == best]
    if best >= Strength.CONCLUDED:
        return strongest[-1].options
    if best < Strength.OPENING and phrases.ANSWER_IS.search(text, mentions[-1].end):
        return set()  # It gives an answer, which is none of the options.
    return set().union(*(one.options for one in strongest))


def _mentions(text: str, options: Options) -> Iterator[Mention]:
    """In order. Of two that overlap, the longer counts, so the option "Both A and B" is not a hedge."""
    end = 0
    for one in sorted([*_labels(text, options), *_texts(text, options)], key=lambda one: (one.start, -one.end)):
        if one.start >= end:
            end = one.end
            yield one


def _labels(text: str, options: Options) -> Iterator[Mention]:
    for found in _LABEL.finditer(text):
        label, (start, end) = found["label"], found.span()
        is_bare = found[0] == label and not phrases.NAMES.match(text, start)
        index, is_alias = options.labelled(label), False
        if index is None and label.upper() in options.aliases:
            if is_bare and any(regex.match(r"\W?\d", option) for option in options.texts):
                continue  # Among options that are numbers, a number is not a place in the list.
            index, is_alias = options.aliases.index(label.upper()), True
        if index is None and (options.worded(label) is not None or not (len(label) == 1 and label.isupper())):
            continue
        has_text = index is not None and options.texts and text.startswith(options.texts[index] or "\0", end + 1)
        if is_bare and not has_text:
            may_be_a_word = label.islower() or label.isdecimal()
            if phrases.IS_A_WORD.match(text, start) or (may_be_a_word and not _ends_a_label(text, end)):
                continue
        needs_cue = (
            index is None or (is_alias and not phrases.NAMES.match(text, start)) or (is_bare and label.islower())
        )
        yield Mention(start, end, {index}, is_bare=is_bare, needs_cue=needs_cue)


def _ends_a_label(text: str, end: int) -> bool:
    endings = phrases.ENDS_ITEM, phrases.ENDS_CLAUSE, phrases.ENDS_NUMBER, phrases.HAS_OWN_VERB
    return any(phrase.match(text, end) for phrase in endings)


def _texts(text: str, options: Options) -> Iterator[Mention]:
    folded = [option.casefold() for option in options.texts]
    for index, option in enumerate(options.texts):
        if not (wanted := option.rstrip(".。")) or options.texts.index(option) != index:
            continue
        flags = regex.IGNORECASE if folded.count(folded[index]) == options.texts.count(option) else 0
        for found in regex.finditer(regex.escape(wanted), text, flags):
            start, end = found.span()
            is_everyday = " " not in wanted and _EVERYDAY_WORD.match(text, start)
            if _STARTS_WORD.match(text, start) and _ENDS_WORD.match(text, end) and not is_everyday:
                yield Mention(start, end, {index}, is_label=False)


def _joined(text: str, mentions: Iterator[Mention]) -> list[Mention]:
    """First each label with its text, and then the options that are named together."""
    for belong_together in (_are_label_and_text, _are_listed):
        joined: list[Mention] = []
        for one in mentions:
            if joined and belong_together(text, last := joined[-1], one):
                last.end, last.options = one.end, last.options | one.options
                last.is_label, last.is_bare = last.is_label or one.is_label, False
                last.needs_cue &= one.needs_cue
            else:
                joined.append(one)
        mentions = iter(joined)
    return joined


def _are_label_and_text(text: str, first: Mention, second: Mention) -> bool:
    if first.is_label == second.is_label or not _LABEL_TO_TEXT.fullmatch(text, first.end, second.start):
        return False
    # "(A) Paris" contradicts itself if Paris is B, but "A. Paris is too big" goes on to another option.
    contradicts = first.is_label and not first.needs_cue and _LINE_END.match(text, second.end)
    return first.options == second.options or bool(contradicts and not phrases.DENIES.match(text, first.start))


def _are_listed(text: str, first: Mention, second: Mention) -> bool:
    gap = text[first.end : min(second.start, first.end + 80)]
    if phrases.EITHER.fullmatch(gap):
        return True
    if phrases.BOTH.fullmatch(gap):
        return not phrases.HAS_OWN_VERB.match(text, second.end)
    if phrases.COMMA.fullmatch(gap):  # "Not A, B." chooses, and "not A, B or C" does not.
        corrects = phrases.DENIES.match(text, first.start) and _LINE_END.match(text, second.end)
        return bool(phrases.ENDS_ITEM.match(text, second.end) and not corrects)
    is_list = gap.strip(" .-•") == "\n" and _LINE_START.match(text, first.start) and _LINE_END.match(text, second.end)
    return bool(is_list and not second.options <= first.options) or (gap == " " and first.is_bare and second.is_bare)


def _is_rejected(text: str, one: Mention) -> bool:
    return bool(phrases.DENIES.match(text, one.start) or phrases.IS_WRONG.match(text, one.end))


def _strength(text: str, one: Mention, mentions: list[Mention]) -> Strength | None:
    start, end = one.start, one.end
    if phrases.DENIES.match(text, start) or phrases.SUPPOSES.match(text, start) or text.startswith("?", end):
        return None
    ends_clause, starts_line = phrases.ENDS_CLAUSE.match(text, end), _LINE_START.match(text, start)
    if phrases.IS_WRONG.match(text, end) and not (ends_clause and not starts_line):
        return None
    opens_a_list = starts_line and _opens_a_list(text, one, mentions)
    if (phrases.STATES.match(text, start) and not opens_a_list) or phrases.IS_THE_ANSWER.match(text, end):
        return Strength.CONCLUDED if phrases.IS_QUALIFIED.match(text, end) else Strength.STATED
    is_opening = one is mentions[0] and not text[:start].strip(" #>\"'") and not opens_a_list
    is_last = one is mentions[-1] and not text[end:].strip(" .!。)") and _SENTENCE_START.match(text, start)
    if one.needs_cue:
        return Strength.OPENING if None not in one.options and is_opening and len(mentions) == 1 else None
    if is_opening and one.is_label and len(one.options) == 1 and _LINE_END.match(text, end):
        return Strength.STATED
    if (ends_clause and phrases.CONCLUDES.match(text, start)) or (is_last and not _ends_a_list(text, one, mentions)):
        return Strength.CONCLUDED
    if phrases.IS_RIGHT.match(text, end):
        return Strength.APPROVED
    if phrases.IS_NOT.match(text, end) or (one.is_bare and not phrases.STANDS_FREE.match(text, start)):
        return None
    if is_opening and (ends_clause or (one.is_label and not phrases.HAS_OWN_VERB.match(text, end))):
        return Strength.OPENING
    if ends_clause and phrases.FOLLOWS_IS.match(text, start):
        return Strength.COMPLEMENT
    return Strength.LABEL if one.is_label else Strength.TEXT


def _heads_an_item(text: str, one: Mention) -> bool:
    return one.is_label and bool(_LINE_START.match(text, one.start))


def _opens_a_list(text: str, one: Mention, mentions: list[Mention]) -> bool:
    """Whether this is the A of a reply that goes through the options in turn."""
    if one.options != {0} or (one.is_bare and text.startswith("\n", one.end)):
        return False
    later = (mentions[at] for at in range(bisect(mentions, one.start, key=attrgetter("start")), len(mentions)))
    return next((1 in other.options for other in later if _heads_an_item(text, other)), False)


def _ends_a_list(text: str, one: Mention, mentions: list[Mention]) -> bool:
    items = [other.options for other in mentions[:-1] if _heads_an_item(text, other)]
    return len(items) > 1 and one.options not in items
