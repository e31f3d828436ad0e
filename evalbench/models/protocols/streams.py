"""Server-sent events, and a streamed reply put back together."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalbench.errors import CutOff
from evalbench.models.faults import read_response
from evalbench.models.protocols.base import Body, get

EVENTS = "evalbench.events"
"""The key under which an assembled reply keeps the stream that it came from."""


class Event(NamedTuple):
    name: str
    data: str


def read_events(text: str) -> Iterator[Event]:
    for block in re.split(r"\n\n+", text.replace("\r\n", "\n")):
        fields = [line.partition(":") for line in block.split("\n")]
        data = [value.removeprefix(" ") for field, _, value in fields if field == "data"]
        if data:
            name = next((value.strip() for field, _, value in fields if field == "event"), "message")
            yield Event(name, "\n".join(data))


def read_stream(source: str, text: str) -> Body:
    """The reply that the same request would have got unstreamed, so that it is counted alike."""
    chunks = [read_response(source, 200, event.data, {}) for event in read_events(text) if event.data != "[DONE]"]
    if chunks and chunks[-1].get("type") in ("response.completed", "response.incomplete"):
        return dict(chunks[-1]["response"]) | {EVENTS: text}
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or () if not choice.get("index")]
    finish_reason = next(filter(None, (choice.get("finish_reason") for choice in choices)), None)
    if finish_reason is None:
        raise CutOff(f"The stream from {source} ended before its reply did.")
    deltas = [choice.get("delta") or {} for choice in choices]
    message = {
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "reasoning_content": "".join(get(delta, "reasoning_content", "reasoning") or "" for delta in deltas),
        "tool_calls": _tool_calls(deltas),
    }
    return {
        "model": chunks[-1].get("model"),
        "service_tier": chunks[-1].get("service_tier"),
        "usage": next(filter(None, (chunk.get("usage") for chunk in reversed(chunks))), None),
        "choices": [{"message": message, "finish_reason": finish_reason}],
        EVENTS: text,
    }


def _tool_calls(deltas: list[Body]) -> list[Body]:
    calls: dict[Any, Body] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
        call = calls.setdefault(piece.get("index"), {"id": piece.get("id"), "function": {"name": "", "arguments": ""}})
        for part in ("name", "arguments"):
            call["function"][part] += (piece.get("function") or {}).get(part) or ""
    return list(calls.values())
