"""How likely a model found its own answer, from the log-probabilities of its tokens."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from evalbench.core.messages import Completion, Token
from evalbench.models.schemas import json_places

_JSON_PIECE = re.compile(rb'("(?:[^"\\]|\\.)*+")(\s*:)?|(\[\s*\]|\{\s*\}|[\w.+-]+)|([\[{])|[\]}]', re.DOTALL)


class JsonValue(NamedTuple):
    """A string without its quotes, a number or a constant. Its place is in bytes, and `keys` lead to it."""

    keys: tuple[str, ...]
    start: int
    end: int


class PlacedToken(NamedTuple):
    token: Token
    start: int
    end: int


def confidence_of(completion: Completion, *, is_json: bool) -> float | None:
    """The probability of the whole answer or, for JSON, of its values. Reasoning does not count."""
    text = completion.message.text.strip()
    tokens = _placed(completion.tokens, text)
    if not tokens:
        return None
    places = [(value.start, value.end) for value in _values(text)] if is_json else [(0, len(_bytes(text)))]
    if not places:
        return None
    is_counted = bytearray(len(_bytes(text)))
    for start, end in places:
        is_counted[start:end] = b"\1" * (end - start)
    counted = (one.token for one in tokens if 1 in is_counted[max(one.start, 0) : one.end])
    return min(math.exp(sum(token.logprob for token in counted)), 1.0)


def answer_values(completion: Completion) -> list[JsonValue]:
    return list(_values(completion.message.text.strip()))


def probabilities_of(completion: Completion, value: JsonValue, options: Collection[str]) -> dict[str, float] | None:
    """How likely each option was in the place of this value, given that one of them is written there.

    At each token, the likeliest others count for the option that they would lead to, or in equal parts for several.
    Without those others, there is no telling.
    """
    text = completion.message.text.strip()
    spellings = {option: option.casefold() + '"' for option in options}
    shares = dict.fromkeys(options, 0.0)
    written = ""
    chance = 1.0
    for token, start, end in _placed(completion.tokens, text):
        if end <= value.start or start > value.end:
            continue
        own = token.text.decode(errors="replace")
        if not token.others:
            return None
        still_open = _fitting(written, spellings)
        for other, logprob in token.others:
            leads_to = _fitting(written + other, spellings)
            if other != own and leads_to != still_open:
                for option in leads_to:
                    shares[option] += chance * math.exp(logprob) / len(leads_to)
        written += own
        chance *= math.exp(token.logprob)
        leads_to = _fitting(written, spellings)
        if len(leads_to) == 1:
            shares[leads_to[0]] += chance
            total = sum(shares.values())
            return {option: shares[option] / total for option in options} if total else None
    return None


def _fitting(written: str, spellings: dict[str, str]) -> list[str]:
    """The options that what is written so far can become. Its first token may begin with some of the JSON."""
    begun = written.lstrip(' \n:"').casefold()
    return [option for option, whole in spellings.items() if whole.startswith(begun) or begun.startswith(whole)]


def _placed(tokens: Sequence[Token], text: str) -> list[PlacedToken]:
    """The tokens that spell `text`, with their places in it. Some servers also give those of the reasoning."""
    wanted = _bytes(text)
    position = -b"".join(token.text for token in tokens).rfind(wanted)
    if not wanted or position > 0:
        return []
    placed = []
    for token in tokens:
        end = position + len(token.text)
        if end > 0 and position < len(wanted):
            placed.append(PlacedToken(token, position, end))
        position = end
    return placed


def _values(text: str) -> Iterator[JsonValue]:
    """Of all the JSON in the text. An empty string or list is a value with its quotes or brackets."""
    for _, start, end in json_places(text):
        offset = len(_bytes(text[:start]))
        keys = [""]
        for piece in _JSON_PIECE.finditer(_bytes(text[start:end])):
            string, colon, constant, opening = piece.groups()
            if colon:
                keys[-1] = string[1:-1].decode(errors="replace")
            elif opening:
                keys.append("")
            elif string or constant:
                quote = 1 if string and len(string) > 2 else 0
                yield JsonValue(tuple(filter(None, keys)), offset + piece.start() + quote, offset + piece.end() - quote)
            else:
                keys.pop()


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
