"""Server-sent events, and a streamed reply put back together."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalbench._util.parsing import read_arguments
from evalbench.errors import CutOff, Unavailable
from evalbench.models.faults import read_response
from evalbench.models.protocols.base import Body, get

EVENTS = "evalbench.events"
"""The key under which an assembled reply keeps the stream that it came from."""
AWS_FRAMES = "evalbench.frames"
"""The same for Amazon's binary stream, in base 64."""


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
    chunks: list[Body] = []
    try:
        for event in read_events(text):
            if event.data != "[DONE]":
                chunks.append(read_response(source, 200, event.data, {}))
    except Unavailable as error:
        if chunks and not get(error.reply, "usage"):
            raise CutOff(str(error)) from None
        raise
    return assemble(source, chunks) | {EVENTS: text}


def read_aws_stream(source: str, content: bytes) -> Body:
    from botocore.eventstream import EventStreamBuffer, ParserError

    frames = EventStreamBuffer()
    frames.add_data(content)
    try:
        payloads = [json.loads(frame.payload) for frame in frames]
    except (ParserError, ValueError) as error:
        raise CutOff(f"The stream from {source} cannot be read: {error}") from None
    chunks = [json.loads(base64.b64decode(payload["bytes"])) for payload in payloads if "bytes" in payload]
    return assemble(source, chunks) | {AWS_FRAMES: base64.b64encode(content).decode()}


def assemble(source: str, chunks: list[Body]) -> Body:
    """A reply from the events of its stream, in any of the protocols."""
    if chunks and chunks[-1].get("type") in ("response.completed", "response.incomplete"):
        return dict(chunks[-1]["response"])
    if chunks and chunks[0].get("type") == "message_start":
        return _anthropic_message(source, chunks)
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or () if not choice.get("index")]
    finish_reason = next(filter(None, (choice.get("finish_reason") for choice in choices)), None)
    if finish_reason is None:
        raise CutOff(f"The stream from {source} ended before its reply did.")
    deltas = [choice.get("delta") or {} for choice in choices]
    message = {
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "reasoning_content": "".join(get(delta, "reasoning_content", "reasoning") or "" for delta in deltas),
        "refusal": "".join(delta.get("refusal") or "" for delta in deltas) or None,
        "tool_calls": _tool_calls(deltas),
    }
    tokens = [token for choice in choices for token in get(choice.get("logprobs"), "content") or ()]
    return {
        "model": chunks[-1].get("model"),
        "service_tier": chunks[-1].get("service_tier"),
        "usage": next(filter(None, (chunk.get("usage") for chunk in reversed(chunks))), None),
        "choices": [{"message": message, "finish_reason": finish_reason, "logprobs": {"content": tokens}}],
    }


def _anthropic_message(source: str, events: list[Body]) -> Body:
    if events[-1].get("type") != "message_stop":
        raise CutOff(f"The stream from {source} ended before its reply did.")
    message = events[0]["message"]
    blocks: dict[int, Body] = {}
    for event in events:
        delta = event.get("delta") or {}
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            for key in delta.keys() & {"text", "thinking", "partial_json"}:
                blocks[event["index"]][key] = blocks[event["index"]].get(key, "") + delta[key]
        elif event["type"] == "message_delta":
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            message |= delta | {"usage": message.get("usage", {}) | counts}
    for block in blocks.values():
        if "partial_json" in block:
            block["input"] = read_arguments(block.pop("partial_json"))
    return dict(message, content=list(blocks.values()))


def _tool_calls(deltas: list[Body]) -> list[Body]:
    calls: dict[Any, Body] = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
        # Gemini gives no index. A piece with a name then starts a new call.
        index = piece.get("index")
        if index is None:
            index = len(calls) if get(piece.get("function"), "name") else len(calls) - 1
        call = calls.setdefault(index, {"id": piece.get("id"), "function": {"name": "", "arguments": ""}})
        for part in ("name", "arguments"):
            call["function"][part] += (piece.get("function") or {}).get(part) or ""
    return list(calls.values())
