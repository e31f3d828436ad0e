"""One module for each wire protocol. No provider's JSON is read or written anywhere else."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from evalbench._util.values import jsonable, plain, require_text, shorten
from evalbench.core.messages import Media, Message
from evalbench.errors import UsageError
from evalbench.models.content import sendable_media
from evalbench.models.protocols import chat, messages, responses
from evalbench.models.protocols.base import Body, WireProtocol

PROTOCOLS: list[WireProtocol] = [chat, responses, messages]


def read_messages(items: Iterable[Any]) -> list[Message]:
    """A conversation in any of the protocols, as an agent or a log has it."""
    return [_read_message(item) for item in items if isinstance(item, dict)]


def messages_to_send(given: Any) -> list[Message]:
    """From a user's text or dicts, which `chat.as_dicts` gives back."""
    if isinstance(given, str):
        return [Message.of("user", str(given))]
    turns = require_text(plain(given), "A message")
    if not isinstance(turns, list | tuple) or not all(map(_is_message, turns)):
        raise UsageError(
            f"Messages are text, or a list of dicts with a role and content, not {shorten(repr(given), 200)}."
        )
    return [_message_to_send(turn) for turn in turns]


def _is_message(turn: Any) -> bool:
    """Gemini's turns have a role too, but their text is in `parts`, where a server would not look."""
    return isinstance(turn, dict) and "role" in turn and ("content" in turn or "parts" not in turn)


def _message_to_send(given: Body) -> Message:
    turn = jsonable(given)
    content = [given["content"]] if isinstance(given.get("content"), Media) else given.get("content")
    if isinstance(content, list | tuple):
        turn["content"] = [sendable_media(part) if isinstance(part, Media) else jsonable(part) for part in content]
    native = turn.get(chat.NATIVE)
    others = native if isinstance(native, dict) else {}
    return replace(_read_message(turn), native=others | {chat.PATH: turn})


def _read_message(item: Body) -> Message:
    if responses.is_own(item):
        return responses.read_message(item)
    return messages.read_message(item) if messages.is_own(item) else chat.read_message(item)
