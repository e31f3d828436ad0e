"""Having a model write one question about a passage, and checking it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import regex
from rapidfuzz import fuzz
from rapidfuzz.utils import default_process

from evalbench.models.chat import chat
from evalbench.models.model import Model
from evalbench.models.providers import LOCAL
from evalbench.scorers.judges.chat import fenced
from evalbench.scorers.numbers import UNSPACED
from evalbench.testsets.passages import Documents, Passage

NO_ANSWER = "The documents do not say."
_SHORTEST_QUOTE = 10  # In bytes of UTF-8.
# Letters, digits, and the signs that change what a number means.
_SIGNIFICANT = regex.compile(r"[\p{L}\p{M}\p{N}%]|[<>≤≥](?= ?\d)|(?<!\d)[-−](?=\d)|[.,](?=\d)")
_SENTENCE_END = regex.compile(r"[.!?][\"'”)*_]*\s|[。！？]|\n(?=\s*(?:\n|[-*+|#]))")
_INSIDE_A_WORD = regex.compile(
    rf"(?<=[\w--_--{UNSPACED}])(?=[\w--_--{UNSPACED}])|(?<=\d[.,])(?=\d)|(?<=\d)(?=[.,]\d)", regex.V1
)
_NEAR_COPY = 90
_PASSAGES_SEARCHED = 3
_LONGEST_LOCAL_TEXT = 240

_QUESTION = (
    '"question": one specific question, as a user who has never seen the document would ask it, in their own words and '
    "in the document's language. It names its subject, so that it makes sense by itself."
)
# It has no example, since a small model writes questions about the subject of one.
_WRITE = (
    'You write a test question from a passage of a document. Reply with JSON only. "quote": one sentence that states a '
    f'useful fact, copied exactly from the passage. {_QUESTION} "answer": the short answer, as the quote gives it.'
)
_WRITE_UNANSWERABLE = (
    "You write a test question that is about the subject of a passage, but that the passage does not answer. "
    f"Reply with JSON only. {_QUESTION}"
)
_CHECK = (
    'Check a test question. Reply with JSON only. "is_supported": whether the quote shows that the answer is right. '
    '"stands_alone": whether the question makes sense to a user of this product or subject who has not seen the quote.'
)
_CHECK_UNANSWERABLE = 'Reply with JSON only. "is_answered": whether the passages answer the question.'


@dataclass
class Draft:
    """`flaw` is why it cannot be used. It has no `quote` if the documents do not answer it."""

    passage: Passage
    question: str = ""
    expected: str = NO_ANSWER
    quote: str | None = None
    flaw: str | None = None


@dataclass
class QuestionWriter:
    documents: Documents
    model: Model
    focus: str | None
    params: dict[str, Any]

    def answerable(self, passage: Passage, earlier: Sequence[str]) -> Draft:
        """`earlier` has a question, or a blank, for each attempt on this passage so far."""
        reply = self._write(_WRITE, passage, earlier, ["quote", "question", "answer"])
        draft = Draft(passage, reply["question"], reply["answer"], find_quote(reply["quote"], passage.text))
        if not (draft.question and draft.expected):
            draft.flaw = "the question or answer is blank"
        elif len(reply["quote"].encode()) < _SHORTEST_QUOTE:
            draft.flaw = "the quote is too short to show anything"
        elif draft.quote is None:
            draft.flaw = "the quote is not in the passage"
        elif fuzz.partial_ratio(draft.question, passage.text, processor=default_process) >= _NEAR_COPY:
            draft.flaw = "the question copies the passage"
        else:
            state = {"document": passage.title, "quote": draft.quote, "question": draft.question}
            checks = self._check(_CHECK, state | {"answer": draft.expected}, ["is_supported", "stands_alone"])
            if not checks["is_supported"]:
                draft.flaw = "the quote does not support the answer"
            elif not checks["stands_alone"]:
                draft.flaw = "the question does not stand alone"
        return draft

    def unanswerable(self, passage: Passage, earlier: Sequence[str]) -> Draft:
        draft = Draft(passage, self._write(_WRITE_UNANSWERABLE, passage, earlier, ["question"])["question"])
        nearest = dict.fromkeys([passage, *self.documents.nearest(draft.question, _PASSAGES_SEARCHED)])
        state = {"passages": "\n\n".join(one.text for one in nearest), "question": draft.question}
        if not draft.question:
            draft.flaw = "the question or answer is blank"
        elif self._check(_CHECK_UNANSWERABLE, state, ["is_answered"])["is_answered"]:
            draft.flaw = "the documents do answer it"
        return draft

    def _write(self, system: str, passage: Passage, earlier: Sequence[str], fields: list[str]) -> dict[str, str]:
        state: dict[str, Any] = {"document": passage.title, "passage": passage.text}
        if earlier:  # This also keeps the cache from giving the same reply again.
            state["already_asked"] = list(earlier)
            system += " Ask about something that was not already asked."
        if self.focus:
            system += f" Focus on this: {self.focus}"
        # A small model has to be held to a length.
        text = (
            {"type": "string", "maxLength": _LONGEST_LOCAL_TEXT} if self.model.provider is LOCAL else {"type": "string"}
        )
        reply = self._ask(system, state, dict.fromkeys(fields, text))
        return {name: reply[name].strip() for name in fields}

    def _check(self, system: str, state: dict[str, Any], fields: list[str]) -> Any:
        return self._ask(system, state, {name: {"type": "boolean"} for name in fields})

    def _ask(self, system: str, state: dict[str, Any], properties: dict[str, Any]) -> Any:
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return chat(fenced(state), model=self.model, system=system, schema=schema, **self.params)


def find_quote(quote: str, text: str) -> str | None:
    """The sentences of `text` that have the quote's letters and digits. Models change spacing and markup."""
    wanted = _lowered("".join(_SIGNIFICANT.findall(quote)))
    if not wanted:
        return None
    places = [found.start() for found in _SIGNIFICANT.finditer(text)]
    searched = _lowered("".join(text[place] for place in places))
    for found in regex.finditer(regex.escape(wanted), searched, overlapped=True):
        start = places[found.start()]
        end = places[found.end() - 1] + 1
        if not (_INSIDE_A_WORD.match(text, start) or _INSIDE_A_WORD.match(text, end)):
            return _whole_sentences(text, start, end)
    return None


def _whole_sentences(text: str, start: int, end: int) -> str:
    """A part of one could say the opposite, as "refundable" does without its "non-"."""
    breaks = [0, *(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
    first = max(place for place in breaks if place <= start)
    last = min(place for place in breaks if place >= end)
    return text[first:last].strip()


def is_near_copy(draft: Draft, other: Draft) -> bool:
    """Questions that differ in one word, such as a plan's name, are different if they are about other facts."""
    if draft.quote != other.quote:
        return draft.question.casefold() == other.question.casefold()
    return fuzz.token_sort_ratio(draft.question, other.question, processor=default_process) >= _NEAR_COPY


def _lowered(text: str) -> str:
    """Of the same length, which `lower` does not keep for İ."""
    return "".join(character.lower()[0] for character in text)
