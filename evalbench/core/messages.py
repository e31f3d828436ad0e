"""What is said to a model and by it, in no provider's format."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from evalbench._util.media import Media as Media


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

    `original` is the JSON that it was read from. That goes back to the provider unchanged, and is not saved.
    """

    role: str
    parts: tuple[Part, ...] = ()
    original: Any = field(default=None, compare=False, repr=False)

    def only(self, kind: type[P]) -> list[P]:
        return [part for part in self.parts if isinstance(part, kind)]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.only(Text))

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
        given, written = self.input_tokens, self.output_tokens
        return None if given is None or written is None else given + written

    @property
    def is_cached(self) -> bool:
        return self.cached_calls == self.calls > 0

    def __add__(self, other: "Usage") -> "Usage":
        ours, theirs = ([getattr(usage, name) for name in self.__slots__] for usage in (self, other))
        sums: list[Any] = [None if a is None or b is None else a + b for a, b in zip(ours, theirs, strict=True)]
        return Usage(*sums)


def total_usage(usages: Iterable[Usage | None]) -> Usage | None:
    """`None` if there was no call."""
    total = None
    for usage in filter(None, usages):
        total = usage if total is None else total + usage
    return total


@dataclass(frozen=True, slots=True)
class Completion:
    """A model's reply. `model` is the one that the provider says has answered."""

    message: Message
    finish_reason: str | None = None
    usage: Usage = Usage()
    model: str | None = None
    refusal: str | None = None
