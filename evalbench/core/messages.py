"""What is said to a model and by it, in no provider's format."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from evalbench._util.media import Media as Media
from evalbench._util.secrets import redact


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a model thought before it answered. It is never part of the answer."""

    text: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Any = None
    id: str | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The answer to the `ToolCall` with this `id`."""

    id: str | None
    content: Any
    is_error: bool = False


Part = Text | Reasoning | Media | ToolCall | ToolResult
P = TypeVar("P", bound=Part)


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation.

    `native` has the JSON that a provider or a user wrote for it, by the path of its protocol. A request in that
    protocol sends it unchanged, with what parts cannot hold, such as signed reasoning. It is not saved.
    """

    role: str
    parts: tuple[Part, ...] = ()
    native: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, role: str, *content: str | Media) -> "Message":
        return cls(role, tuple(Text(item) if isinstance(item, str) else item for item in content if item))

    def only(self, kind: type[P]) -> list[P]:
        return [part for part in self.parts if isinstance(part, kind)]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.only(Text))

    @property
    def open_calls(self) -> list[ToolCall]:
        """The calls that wait for a result. One that the provider ran itself has its result beside it."""
        answered = {result.id for result in self.only(ToolResult)}
        return [call for call in self.only(ToolCall) if call.id not in answered]

    @property
    def reasoning(self) -> str:
        return "\n\n".join(part.text for part in self.only(Reasoning))


@dataclass(frozen=True, slots=True)
class Usage:
    """What one or more model calls took. `None` is unknown, which is never the same as 0.

    Cache reads and writes are part of the input tokens, and reasoning is part of the output tokens. `cached_calls`
    of the `calls` were replayed by evalbench, and count with the tokens and `cost` that they first had.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    calls: int = 1
    cached_calls: int = 0

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @property
    def is_cached(self) -> bool:
        return self.cached_calls == self.calls > 0

    def __add__(self, other: "Usage") -> "Usage":
        pairs = [(getattr(self, name), getattr(other, name)) for name in self.__slots__]
        sums: list[Any] = [None if None in pair else sum(pair) for pair in pairs]
        return Usage(*sums)


def total_usage(usages: Iterable[Usage | None]) -> Usage | None:
    """`None` if there was no call."""
    total = None
    for usage in filter(None, usages):
        total = usage if total is None else total + usage
    return total


class Token(NamedTuple):
    """`text` may be only a part of a character. `others` are the likeliest tokens in its place, with their logprobs."""

    text: bytes
    logprob: float
    others: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Completion:
    """A model's reply. `model` is the one that the provider says has answered. `tokens` come only on request."""

    message: Message
    finish_reason: str | None = None
    usage: Usage = Usage()
    model: str | None = None
    refusal: str | None = None
    tokens: tuple[Token, ...] = ()

    @property
    def tokens_spell_a_key(self) -> bool:
        """In pieces, a key would pass redaction."""
        text = b"".join(token.text for token in self.tokens).decode(errors="replace")
        return bool(text) and redact(text) != text
