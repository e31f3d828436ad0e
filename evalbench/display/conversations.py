"""Conversations among users' values."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt

from evalbench._util.secrets import redact
from evalbench._util.values import as_text
from evalbench.core.messages import Media, Message, Part, ToolCall, ToolResult
from evalbench.models.protocols import read_messages, responses

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable(["link", "image", "autolink", "reference"])
"""HTML, links and images stay as the text that they were written in, so nothing runs, loads or hides."""


def as_conversation(value: Any) -> list[Message]:
    """Its messages, or none if it is anything but a list of messages."""
    if isinstance(value, Message):
        return [value]
    if not isinstance(value, list | tuple):
        return []
    if all(isinstance(item, Message) for item in value):
        return list(value)
    with suppress(AttributeError, KeyError, TypeError):  # It only resembles one.
        if any("role" in item for item in value) and all(map(_is_message, value)):
            messages = read_messages(value)
            if all(isinstance(text, str) for text in _texts(messages)):
                return messages
    return []


def _is_message(item: Any) -> bool:
    return responses.is_own(item) or (item.get("role") in _ROLES and ("content" in item or "tool_calls" in item))


def preview(value: Any, role: str) -> str:
    """A value as text. For a conversation, that is what the user first asked or the assistant last answered."""
    if not (messages := as_conversation(value)):
        return as_text(value)
    said = [message.text for message in messages if message.role == role and message.text] or [messages[-1].text]
    return said[0 if role == "user" else -1]


def texts_in(value: Any) -> list[str]:
    messages = as_conversation(value)
    return _texts(messages) if messages else [as_text(value)]


def _texts(messages: list[Message]) -> list[str]:
    return [text for message in messages for part in message.parts for text in texts_of(part)]


def texts_of(part: Part) -> list[str]:
    """What a reader sees of it."""
    match part:
        case ToolCall():
            return [part.name, as_text(part.arguments)]
        case ToolResult():
            return [as_text(part.content)]
        case Media():
            return [str(part)]
    return [part.text]


@lru_cache(maxsize=4096)  # A page is filled several times to see what fits, and a history is sent again.
def markdown_html(text: str) -> str:
    """Keys go first, since Markdown could split one."""
    return str(_MARKDOWN.render(redact(text)))
