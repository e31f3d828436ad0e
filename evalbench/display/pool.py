"""The texts and messages of a page, each stored once. `table/trace/pool.js` reads them."""

from collections.abc import Hashable, Iterable
from typing import Any

from evalbench._util.media import Media, map_media
from evalbench._util.secrets import redact
from evalbench._util.values import as_text, printable
from evalbench.core.messages import Message, Part, Text, ToolCall, ToolResult
from evalbench.display.conversations import as_conversation, markdown_html, texts_of
from evalbench.display.thumbnails import thumbnail

Json = dict[str, Any]


class Pool:
    """Values are referred to by their position in `entries`.

    A message refers to the one before it, so a conversation is the position of its last message, and a history that is
    sent again takes no room. Texts over `longest` characters and conversations over `most` messages lose their middle,
    since an answer is often at the very end. Media that a text names have an entry each, with a thumbnail.
    With `renders_markdown`, an assistant's turns in a conversation also have their texts as HTML.
    """

    def __init__(self, longest: int, most: int, *, renders_markdown: bool = False) -> None:
        self.entries: list[Any] = []
        self._longest = longest
        self._most = most
        self._renders_markdown = renders_markdown
        self._positions: dict[Hashable, int] = {}

    def add(self, value: Any) -> int | None:
        if value is None:
            return None
        if messages := as_conversation(value):
            return self.add_conversation(messages)
        if isinstance(value, dict) and any(map(as_conversation, value.values())):
            fields = tuple((as_text(name), self.add(item)) for name, item in value.items())
            return self._position(fields, {"fields": fields})
        self.add_media(value)
        return self._add_text(as_text(value))

    def add_media(self, value: Any) -> None:
        map_media(value, self._add_thumbnail)

    def add_conversation(self, messages: list[Message]) -> int | None:
        if (excess := len(messages) - self._most) > 0:
            gap = Message("…", (Text(f"[… {excess:,} messages left out …]"),))
            half = self._most // 2
            messages = [*messages[:half], gap, *messages[-half:]]
        last = None
        for message in messages:
            parts = tuple(map(self._part, message.parts))
            entry: Json = {"after": last, "role": message.role, "parts": parts}
            if self._renders_markdown and message.role == "assistant" and last is not None:
                entry["html"] = [markdown_html(self.entries[part[-1]]) if part[0] == "Text" else "" for part in parts]
            last = self._position((last, message.role, parts), entry)
        return last

    def find(self, texts: Iterable[str]) -> list[int]:
        """The positions of those that it holds."""
        return sorted({self._positions[text] for text in texts if text in self._positions})

    def cut(self, text: str) -> str:
        if len(text) > self._longest:
            text = redact(text)  # A cut could leave half of a key.
        excess = len(text) - self._longest
        if excess > 0:
            half = self._longest // 2
            text = f"{text[:half]}\n[… {excess:,} characters left out …]\n{text[-half:]}"
        return printable(text)

    def _part(self, part: Part) -> tuple[Any, ...]:
        kind = "ToolError" if isinstance(part, ToolResult) and part.is_error else type(part).__name__
        call_id = as_text(part.id) if isinstance(part, ToolCall | ToolResult) else ""
        self.add_media(part.content if isinstance(part, ToolResult) else part)
        return kind, call_id, *map(self._add_text, texts_of(part))

    def _add_thumbnail(self, media: Media) -> None:
        if media not in self._positions:
            self._position(media, thumbnail(media, 384 if self._longest > 2_000 else 96))

    def _add_text(self, text: str) -> int:
        """Texts that differ only in what is cut still get different positions."""
        return self._positions[text] if text in self._positions else self._position(text, self.cut(text))

    def _position(self, key: Hashable, entry: Any) -> int:
        position = self._positions.setdefault(key, len(self.entries))
        if position == len(self.entries):
            self.entries.append(entry)
        return position
