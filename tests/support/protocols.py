"""Replies in each protocol, for what a small real model cannot be made to say."""

import base64
import io
import json
import struct
import zlib
from random import Random

from aiohttp import web
from PIL import Image

import evalbench as eb
from tests.support.server import completion, tool_call

APIS = ["chat", "responses", "messages", "gemini", "converse"]
THIN_APIS = APIS[:2]


def reply(request, text="", calls=(), reasoning=None, cut_off=False):
    """`calls` are pairs of a name and arguments. Of 100 input tokens, 60 are cache reads and 10 writes."""
    ids = [f"call_{number}" for number in range(len(calls))]
    details = {"cached_tokens": 60, "cache_write_tokens": 10}
    if request.path.endswith("/chat/completions"):
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": details}
        made = [tool_call(*call, id) for call, id in zip(calls, ids, strict=True)]
        reason = "length" if cut_off else "tool_calls" if calls else "stop"
        return completion(text, finish_reason=reason, usage=usage, reasoning_content=reasoning, tool_calls=made)
    if request.path.endswith("/responses"):
        thought = {
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": reasoning}],
            "encrypted_content": "sealed",
        }
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        made = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
            for (name, arguments), id in zip(calls, ids, strict=True)
        ]
        return {
            "output": [*[thought] * bool(reasoning), *[said] * bool(text), *made],
            "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
            "usage": {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": details},
        }
    if request.path.endswith(":generateContent"):
        return gemini_reply(text, calls, reasoning, cut_off)
    if request.path.endswith(("/converse", "/converse-stream")):
        whole = converse_reply(text, list(zip(calls, ids, strict=True)), reasoning, cut_off)
        return aws_stream(converse_events(whole)) if request.path.endswith("stream") else whole
    made = [
        {"type": "tool_use", "id": id, "name": name, "input": given}
        for (name, given), id in zip(calls, ids, strict=True)
    ]
    thought = {"type": "thinking", "thinking": reasoning, "signature": "sealed"}
    content = [*[thought] * bool(reasoning), *[{"type": "text", "text": text}] * bool(text), *made]
    return claude_reply(request, content, stop_reason="max_tokens" if cut_off else "tool_use" if calls else "end_turn")


def claude_message(model, content, usage=None, **fields):
    tokens = {"input_tokens": 30, "output_tokens": 20, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "stop_reason": "end_turn"}
    return message | {"content": content, "usage": tokens | (usage or {}), **fields}


def claude_reply(request, content, **fields):
    """Streamed, if the request asks for that."""
    message = claude_message(request.body.get("model", "claude-sonnet-4-5"), content, **fields)
    if request.path.endswith("/invoke-with-response-stream"):
        chunks = (base64.b64encode(json.dumps(event).encode()).decode() for event in claude_events(message))
        return aws_stream(("chunk", {"bytes": chunk}) for chunk in chunks)
    if not request.body.get("stream"):
        return message
    return event_stream(claude_events(message))


def event_stream(events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


def claude_events(message):
    start = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(message["content"]):
        delta = None
        if block["type"] == "text":
            block, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        elif "input" in block:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            block = block | {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        if delta:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {name: message.get(name) for name in ("stop_reason", "stop_details")}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def gemini_reply(text="", calls=(), reasoning=None, cut_off=False, **candidate):
    parts = [{"text": reasoning, "thought": True}] if reasoning else []
    parts += [{"text": text}] if text else []
    parts += [{"functionCall": {"name": name, "args": given}} for name, given in calls]
    if reasoning:
        parts[1]["thoughtSignature"] = base64.b64encode(b"sealed").decode()
    content = {"role": "model", "parts": parts}
    return {
        "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut_off else "STOP", **candidate}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20, "cachedContentTokenCount": 60},
    }


def converse_reply(text, calls, reasoning, cut_off):
    thought = {"reasoningContent": {"reasoningText": {"text": reasoning, "signature": "sealed"}}}
    content = [thought] if reasoning else []
    content += [{"text": text}] if text else []
    content += [{"toolUse": {"toolUseId": id, "name": name, "input": given}} for (name, given), id in calls]
    cached = {"cacheReadInputTokens": 60, "cacheWriteInputTokens": 10}
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "max_tokens" if cut_off else "tool_use" if calls else "end_turn",
        "usage": {"inputTokens": 30, "outputTokens": 20, "totalTokens": 120, **cached},
        "metrics": {"latencyMs": 1},
    }


def converse_events(whole):
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(whole["output"]["message"]["content"]):
        place = {"contentBlockIndex": index}
        deltas = [block]
        if call := block.get("toolUse"):
            yield "contentBlockStart", place | {"start": {"toolUse": {key: call[key] for key in ("toolUseId", "name")}}}
            deltas = [{"toolUse": {"input": json.dumps(call["input"])}}]
        elif thought := block.get("reasoningContent"):
            deltas = [{"reasoningContent": {key: value}} for key, value in thought["reasoningText"].items()]
        for delta in deltas:
            yield "contentBlockDelta", place | {"delta": delta}
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": whole["stopReason"]}
    yield "metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}


def aws_stream(events, exception=None):
    """Amazon's binary framing: lengths, headers and a payload, with checksums."""
    frames = b""
    messages = [({":event-type": kind, ":message-type": "event"}, data) for kind, data in events]
    if exception:
        messages.append(({":exception-type": exception, ":message-type": "exception"}, {"message": "Try again."}))
    for fields, data in messages:
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        payload = json.dumps(data).encode()
        frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
        frames += frame + struct.pack(">I", zlib.crc32(frame))
    return web.Response(body=frames, content_type="application/vnd.amazon.eventstream")


def model_for(server, api, **settings):
    """One that pydantic-ai knows to reason, and to take images and documents."""
    names = {
        "messages": "anthropic/claude-sonnet-4-6",
        "gemini": "gemini/gemini-2.5-flash",
        "converse": "bedrock/us.anthropic.claude-sonnet-4-6",
    }
    url = server.root if api in ("gemini", "converse") else server.url
    return eb.Model(names.get(api, "test-model"), base_url=url, api=api, **settings)


def picture(seed=0, side=8, format="PNG"):
    """Noise, which does not compress: three bytes for each pixel."""
    buffer = io.BytesIO()
    Image.frombytes("RGB", (side, side), Random(seed).randbytes(3 * side**2)).save(buffer, format)
    return buffer.getvalue()
