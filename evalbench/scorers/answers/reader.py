"""The answer that a reply states, found by the reply's structure. Where two are stated, it is never picked.

Only a few English words count: "answer" as a mark, "Question:" for a run-on, "Wait" for a fresh start, and denials.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import regex

from evalbench._util.literals import as_structure
from evalbench._util.names import loosely
from evalbench._util.values import as_text
from evalbench.scorers.fields import Unread, final_reply

_LONGEST_SENTENCE = 1000
_ANSWER_KEYS = ("final_answer", "answer")

_JSON_OBJECT = re.compile(r"""\{\s*+["']""")
# Twelve levels of braces. With no limit, boxes that never close would take quadratic time.
_BOX = re.compile(r"\\boxed\s*+(" + r"\{(?:[^{}]++|" * 12 + "(?!)" + r")*+\}" * 12 + ")")
_BETWEEN_BOXES = re.compile(r"(?:[\s$,;{}]|\\[()\[\]]|\\q?quad|\\text|and|or|\w\s?=){0,30}")
_TAGGED = re.compile(r"<answer>([^<]*+)</answer>|\[\[(\w)\]\]")
_HASHES = re.compile(r"####(?!#) *+(?!\d+[.)] |[^\W\d]{2})(.*?)(?=<\||####| \w++:|$)", re.M)  # Not a heading.
_NAMED = re.compile(r"(?:nswer|NSWER)(?: is\b|[*\"']{0,2} ?[:：])[\s:*]*+")
_NEXT_QUESTION = re.compile(r"\nQ(?:uestion)?:")
_COLON = re.compile(r"[:：](?!(?<=\d.)\d)")
_DIGITS = re.compile(r"\d++(?:[.,]\d++)*+")
_BOLD = re.compile(r"\*\*([^*]++)\*\*")
_BREAK = r"\n| (?:(?<=[.!?؟।] )|(?<=[.!?؟।]\* )|(?<=[.!?؟।]\*\* ))|(?<=[。！？])"
_SENTENCE_BREAK = re.compile(_BREAK)
_LAST_BREAK = regex.compile(rf"(?r)(?:{_BREAK})(?=[^\w\n]*+\w)")
_WORD = re.compile(r"[^\W_]+")
_BECAUSE = re.compile(r" (?:because|since) ")
_DENIED = re.compile(
    r"(?=[CENTcent])(?i:\b(?:can)?not|n't|\bneither|\bnor|\bexcept|\bno(?= \w)|(?=than\W{1,3}\Z))\b"
    r"(?P<gap>(?:(?!\bbut\b)[^,;:.\n]){0,60})\Z"
)
_CALLED_WRONG = re.compile(r"\W{1,5}(?:is |are )?(?:wrong|incorrect)\b| is(?: not|n't)\b")


class PossibleAnswer(NamedTuple):
    """A possible answer, with the text on either side of it. Its value is `None` if that cannot be worked out."""

    value: Any
    before: str
    after: str

    @property
    def comes_last(self) -> bool:
        """A suffix may be attached, as in `B입니다`."""
        return not _WORD.search(self.after.partition(" ")[2])


class AnswerType(ABC):
    """What an answer can be: a number, an option or a formula."""

    noun: str
    is_calculated = False
    """Whether a reply's steps are full of candidates that it does not offer as its answer."""

    @abstractmethod
    def find(self, text: str) -> list[PossibleAnswer]:
        """All the candidates in a sentence or less, in order."""

    def find_in_box(self, content: str, after: str) -> list[PossibleAnswer]:
        """`after` is the text just after the box, which may hold a scale such as "million"."""
        return _candidates(content, self)

    def spell(self, value: Any) -> str:
        return str(value)

    @property
    def description(self) -> str:
        """For a model that is asked to read a reply."""
        return f"The answer is a {self.noun}."


Rule = Callable[[str, AnswerType], list[PossibleAnswer]]


def read_answer(reply: Any, kind: AnswerType) -> PossibleAnswer:
    """A marked answer, or else the only candidate in the closing sentence. Raises `Unread` if there is neither."""
    text = _text_of(reply, kind)
    if run_on := _NEXT_QUESTION.search(text):  # A base model makes up the next question, and answers that too.
        own = text[: run_on.start()].strip()
        if found := _delimited(own, kind) or _named(own, kind) or _labelled(_closing(own), kind):
            return _only(found, kind)
    found = _delimited(text, kind) or _corrected(text, kind) or _named(text, kind)
    unmarked = _calculated if kind.is_calculated else _chosen
    return _only(found or unmarked(text, kind), kind)


def read_whole(expected: Any, kind: AnswerType) -> PossibleAnswer | None:
    """An expected value is a bare answer or a worked solution with a marked one. It is never searched."""
    text = as_text(expected).strip()
    found = _bare(text, kind) if "\n" not in text and "\\boxed" not in text else []
    with suppress(Unread):
        return _only(found or _delimited(text, kind) or _named(text, kind) or _labelled(_closing(text), kind), kind)
    return None


def _text_of(reply: Any, kind: AnswerType) -> str:
    """Of JSON, only the field that is called the answer, or else those that hold nothing but a candidate."""
    reply = final_reply(reply)
    if isinstance(reply, str) and reply.rstrip("` \n").endswith("}"):
        opening = _JSON_OBJECT.search(reply)
        record = as_structure(reply[opening.start() :].rstrip("` \n")) if opening else None
        reply = record if isinstance(record, dict) else reply
    if not isinstance(reply, dict):
        return as_text(reply).strip()
    fields = {loosely(str(name)): value for name, value in reply.items()}
    for key in _ANSWER_KEYS:
        if key in fields:
            return _text_of(fields[key], kind)
    texts = [_text_of(value, kind) for value in reply.values()]
    if len(texts) <= 1:
        return "".join(texts)
    bare = [text for text in texts if _bare(text, kind)]
    found = _gather(_bare, bare, kind)
    _only(found, kind)
    _only(found + _gather(_beside_bare_field, texts, kind), kind)
    return bare[0]


def _beside_bare_field(text: str, kind: AnswerType) -> list[PossibleAnswer]:
    """A bare number may be only an id or a confidence, so the answer that another field states counts too."""
    marked = _delimited(text, kind) or _named(text, kind)
    return marked or (_sole(_closing(text), kind) if kind.is_calculated else [])


def _delimited(text: str, kind: AnswerType) -> list[PossibleAnswer]:
    """The last box or tag, since earlier ones are steps. `####` ends a solution, so there the first counts."""
    if boxes := list(_BOX.finditer(text)):
        listed = [boxes.pop()]
        while boxes and _BETWEEN_BOXES.fullmatch(text, boxes[-1].end(), listed[-1].start()):
            listed.append(boxes.pop())
        content = ", ".join(dict.fromkeys(box[1][1:-1] for box in reversed(listed)))
        after = text[listed[0].end() :][:30].lstrip("$\\)]")
        return [_only(kind.find_in_box(content, after), kind)]
    tags = _TAGGED.findall(text) if "<answer>" in text or "[[" in text else []
    if tags:
        return [read_answer("".join(tags[-1]), kind)]
    lines = _HASHES.findall(text) if kind.is_calculated else []
    if not any(_bare(line, kind) for line in dict.fromkeys(lines)):
        return []
    return [_only(_bare(lines[0], kind), kind)]


def _corrected(text: str, kind: AnswerType) -> list[PossibleAnswer]:
    """An answer after "Wait" replaces those before it."""
    _, wait, rest = text.rpartition("Wait")
    if not wait or rest[:1].isalpha():
        return []
    return _named(rest, kind) or ([] if kind.is_calculated else _ending(_closing(rest), kind))


def _named(text: str, kind: AnswerType) -> list[PossibleAnswer]:
    """What follows "answer is" or "answer:", up to its reason. Where some of those are "final", only they count."""
    marks = [(text[max(mark.start() - 60, 0) : mark.start()], mark.end()) for mark in _NAMED.finditer(text)]
    final = [(before, end) for before, end in marks if before[-7:-2].lower() == "final"]
    ends = [end for before, end in final or marks if not _DENIED.search(before)]
    if not ends:
        return []
    sentences = (_opening(text[end : end + _LONGEST_SENTENCE + 1]) for end in ends)
    claims = dict.fromkeys(_BECAUSE.split(sentence)[0] for sentence in sentences)
    found = _gather(_candidates, claims, kind)
    if not found and not kind.is_calculated:
        raise Unread(f"the answer that the output gives is no {kind.noun}")
    if not found:
        return []
    closing = _closing(text)
    if len(text) - len(closing) > ends[-1]:
        is_aside = kind.is_calculated and (_labelled(closing, kind) or not _ending(closing, kind))
        found += [] if is_aside else _sole(closing, kind)
    return found


def _calculated(text: str, kind: AnswerType) -> list[PossibleAnswer]:
    """A line such as `Eggs: 16` may be only a step, so it counts only if the last candidates agree with it."""
    sentences = _sentences(text)
    closing = _closing(text)
    steps = [sentence for sentence in sentences if sentence.strip() != closing.strip()]
    if stated := _stated_without_working(text, closing, kind):
        return stated
    marked = _gather(_labelled, steps, kind)
    if last := _labelled(closing, kind):
        label = _COLON.split(closing)[0].strip()
        rivals = [sentence for sentence in steps if sentence.strip().startswith(label)] + steps[-1:]
        return last + (marked if _is_one(marked) else _gather(_labelled, rivals, kind))
    if not _is_one(marked):  # Several that differ are steps.
        marked = _bare(text.partition("\n")[0], kind)
    if not marked:
        return _candidates(closing, kind)
    later = (_labelled(sentence, kind) or _candidates(sentence, kind) for sentence in reversed(sentences))
    return marked + next(filter(None, later), [])


def _stated_without_working(text: str, closing: str, kind: AnswerType) -> list[PossibleAnswer]:
    """A calculation takes two numbers. So after only one, a last paragraph may be an aside, and both count."""
    before, _, paragraph = text.rpartition("\n\n")
    if len(text) > _LONGEST_SENTENCE or any(len(_DIGITS.findall(part)) != 1 for part in (before, paragraph)):
        return []
    first = _gather(_candidates, _sentences(before), kind)
    last = _labelled(closing, kind) or _sole(closing, kind)
    return first + last if first and last else []


def _chosen(text: str, kind: AnswerType) -> list[PossibleAnswer]:
    """Lines such as `anything: X`, or else bare ones, or else sentences that open the reply or end in a candidate."""
    whole = _bare(text, kind) if "\n" not in text else []  # An option's text may be several sentences.
    if whole:
        return whole
    sentences = _sentences(text)
    closing = _closing(text)
    labelled = _gather(_labelled, sentences, kind)
    if _is_one(labelled) or _labelled(closing, kind):  # Otherwise they go through the options in turn.
        return labelled + _sole(closing, kind)
    prose = [sentence for sentence in sentences if not _bare(sentence, kind)]
    opening = _sole(prose[0], kind) if prose and prose[0] == sentences[0] else []
    bare = _gather(_bare, sentences, kind)
    if _bare(closing, kind):
        return bare + opening + _gather(_ending, prose, kind)
    if _is_one(bare):
        return bare + _sole(closing, kind)
    if _ending(closing, kind):
        return opening + _gather(_ending, prose, kind)
    if not _candidates(closing, kind):
        return _gather(_ending, prose, kind)
    return _gather(_candidates, sentences, kind)


def _gather(rule: Rule, sentences: Iterable[str], kind: AnswerType) -> list[PossibleAnswer]:
    """What the rule finds in the sentences, as far as the first disagreement."""
    found: list[PossibleAnswer] = []
    for sentence in sentences:
        more = rule(sentence, kind)
        found += more
        if more and any(one.value != found[0].value for one in more):
            break
    return found


def _labelled(sentence: str, kind: AnswerType) -> list[PossibleAnswer]:
    """`anything: X`."""
    *label, value = _COLON.split(sentence)
    return _bare(value, kind) if label else []


def _bare(sentence: str, kind: AnswerType) -> list[PossibleAnswer]:
    """One candidate with nothing before it, and at most a unit after it."""
    found = _sole(sentence, kind)
    if not found or _WORD.search(found[0].before):
        return []
    rest = found[-1].after
    if kind.is_calculated and rest.startswith((". ", ") ")):  # "1. Add them" is a heading.
        return []
    return found if len(rest) <= 25 and len(rest.split()) <= (2 if kind.is_calculated else 1) else []


def _ending(sentence: str, kind: AnswerType) -> list[PossibleAnswer]:
    found = _sole(sentence, kind)
    return found if found and found[-1].comes_last else []


def _sole(sentence: str, kind: AnswerType) -> list[PossibleAnswer]:
    found = _candidates(sentence, kind)
    return found if _is_one(found) else []


def _candidates(sentence: str, kind: AnswerType) -> list[PossibleAnswer]:
    """Without those that it asks about or denies. Among several numbers, one that stands alone in bold is marked."""
    sentence = sentence.strip()
    if len(sentence) > _LONGEST_SENTENCE or sentence.endswith(("?", "？", "؟")):
        return []
    return _asserted(sentence, kind)


@lru_cache(maxsize=256)
def _asserted(sentence: str, kind: AnswerType) -> list[PossibleAnswer]:
    """Several rules ask about the same sentence. Nobody may change the list."""
    found = []
    for one in kind.find(sentence):
        denial = _DENIED.search(one.before[-70:])
        if denial and _WORD.search(denial["gap"]):
            return []  # There is no telling what the "not" is about.
        is_heading = kind.is_calculated and one.after.startswith(": ") and len(one.before.split()) == 1  # "Step 2: "
        if not denial and not is_heading and not _CALLED_WRONG.match(one.after):
            found.append(one)
    if kind.is_calculated and len(found) > 1:
        bold = {one.value for part in _BOLD.findall(sentence) for one in _bare(part, kind)}
        return [one for one in found if one.value in bold] or found
    return found


def _is_one(found: list[PossibleAnswer]) -> bool:
    return len({one.value for one in found}) == 1


def _only(found: list[PossibleAnswer], kind: AnswerType) -> PossibleAnswer:
    values = list(dict.fromkeys(one.value for one in found))
    if not values or None in values:
        raise Unread(f"the output states no {kind.noun}")
    if len(values) > 1:
        raise Unread(f"the output does not decide between {', '.join(map(kind.spell, values[:5]))}")
    return found[-1]


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in dict.fromkeys(_SENTENCE_BREAK.split(text)) if _WORD.search(sentence)]


def _opening(text: str) -> str:
    return next((sentence for sentence in _SENTENCE_BREAK.split(text) if _WORD.search(sentence)), "")


def _closing(text: str) -> str:
    start = max(len(text) - _LONGEST_SENTENCE - 1, 0)
    found = _LAST_BREAK.search(text, start)
    return _opening(text[found.end() if found else start :])
