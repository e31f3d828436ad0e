"""Output that comes in pieces: from a generator, another iterator, or an SDK's stream."""

import operator
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import AsyncExitStack, ExitStack
from contextvars import copy_context
from functools import partial, reduce
from io import IOBase
from typing import Any

from evalbench._util.background import in_thread
from evalbench._util.values import plain
from evalbench.core.trial import MAX_TRIAL_BYTES
from evalbench.models.protocols import chat, messages, responses
from evalbench.models.protocols.streams import assemble
from evalbench.tasks.agents.frameworks import ModelReply, classes_of
from evalbench.tracing.trace import Trace

# What `client.messages.stream(...)` and its like return. They send their request once they are entered.
_MANAGERS = {
    "openai.ChatCompletionStreamManager",
    "openai.ResponseStreamManager",
    "anthropic.MessageStreamManager",
    "anthropic.BetaMessageStreamManager",
}
_ASYNC_MANAGERS = {
    "openai.AsyncChatCompletionStreamManager",
    "openai.AsyncResponseStreamManager",
    "anthropic.AsyncMessageStreamManager",
    "anthropic.BetaAsyncMessageStreamManager",
}


def is_stream(value: Any) -> bool:
    return (isinstance(value, Iterator) and not isinstance(value, IOBase)) or classes_of(value)[0] in _MANAGERS


def is_async_stream(value: Any) -> bool:
    return isinstance(value, AsyncIterator) or classes_of(value)[0] in _ASYNC_MANAGERS


async def resolve(value: Any, trace: Trace) -> Any:
    """What a function returned, once it is awaited and, if it is a stream, read to its end."""
    while isinstance(value, Awaitable):  # The second round mends a forgotten `await`.
        value = await value
        if type(value) is str:
            return value
    if is_async_stream(value):
        return await _aread_whole(value, trace)
    if is_stream(value):
        return await in_thread(partial(copy_context().run, read_whole, value, trace))
    return value


def read_whole(stream: Any, trace: Trace) -> Any:
    received = _Pieces(trace)
    with ExitStack() as stack:
        if hasattr(stream, "__enter__"):
            stream = stack.enter_context(stream)
        elif hasattr(stream, "close"):
            stack.callback(stream.close)
        for piece in stream:
            received.add(piece)
    return _joined(received.pieces)


async def _aread_whole(stream: Any, trace: Trace) -> Any:
    received = _Pieces(trace)
    async with AsyncExitStack() as stack:
        if hasattr(stream, "__aenter__"):
            stream = await stack.enter_async_context(stream)
        elif hasattr(stream, "aclose"):
            stack.push_async_callback(stream.aclose)
        async for piece in stream:
            received.add(piece)
    return _joined(received.pieces)


class _Pieces:
    """What a stream yields, for as long as it keeps within the trial's time and size."""

    def __init__(self, trace: Trace) -> None:
        self.pieces: list[Any] = []
        self._trace = trace
        self._size = 0

    def add(self, piece: Any) -> None:
        self.pieces.append(piece)
        self._size += len(piece) + 1 if isinstance(piece, str | bytes) else 8
        if self._trace.state == "abandoned" or self._trace.clock.is_overdue:
            raise TimeoutError(f"timed out after {self._trace.clock.limit or 0:g} seconds")
        if self._size > MAX_TRIAL_BYTES:
            raise ValueError(f"the output cannot be saved: the generator went on past {MAX_TRIAL_BYTES >> 20} MiB")


def _joined(pieces: list[Any]) -> Any:
    """Text is joined, and a model's events make its reply. Any other pieces are a list."""
    given = [piece for piece in pieces if piece is not None]  # A chunk with no text has None for it.
    if all(isinstance(piece, str) for piece in given):
        return "".join(given)
    if all(isinstance(piece, bytes) for piece in given):
        return b"".join(given)
    if all("langchain_core.AIMessageChunk" in classes_of(piece) for piece in given):
        return reduce(operator.add, given)
    kind = getattr(given[0], "type", None)
    if kind == "message_start":
        protocol: Any = messages
        events = [event for event in given if event.type.startswith(("message_", "content_block_"))]
    elif kind == "response.created":
        protocol = responses
        events = given[-1:]
    elif kind == "chunk":  # The openai SDK's `stream()` adds events of its own between the chunks.
        protocol = chat
        events = [event.chunk for event in given if event.type == "chunk"]
    elif all(hasattr(piece, "choices") for piece in given) and any(map(_has_delta, given)):
        protocol, events = chat, given
    else:
        return pieces
    return ModelReply(protocol, assemble("the model", plain(events)))


def _has_delta(chunk: Any) -> bool:
    return any(hasattr(choice, "delta") for choice in chunk.choices or ())
