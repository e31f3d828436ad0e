"""Anthropic's Messages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalbench._util.media import media_in
from evalbench._util.values import as_text
from evalbench.core.messages import Completion, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from evalbench.errors import SetupError
from evalbench.models.protocols.base import Body, get, no_answer, read_usage, text_parts, unless_blank
from evalbench.models.protocols.chat import written_parts

PATH = "messages"
VERSION = "2026-10-21"
_USUAL_MAX_TOKENS = 8192  # The API has no default.
_SYSTEM_ROLES = ("system", "developer")
_OWN_BLOCKS = ("tool_use", "server_tool_use", "tool_result", "image", "document")
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
}


def is_own(turn: Body) -> bool:
    return isinstance(content := turn.get("content"), list) and any(get(one, "type") in _OWN_BLOCKS for one in content)


def write_request(model: str, messages: Sequence[Message], options: Body) -> Body:
    options, turns = dict(options), list[Body]()
    system = [block for one in messages if one.role in _SYSTEM_ROLES for block in _write_blocks(one)]
    if get(options.get("response_format"), "type") == "json_object":  # The API has no such mode.
        system.append({"type": "text", "text": "Reply with one JSON object and nothing else."})
    for message in (one for one in messages if one.role not in _SYSTEM_ROLES and one.parts):
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:  # The results of parallel calls must come in one turn.
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _write_blocks(message)
    body: Body = {"model": model, "messages": turns, "max_tokens": _USUAL_MAX_TOKENS} | (
        {"system": system} if system else {}
    )
    if stop := options.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    output = options.pop("output_config", {})
    if (effort := options.pop("reasoning_effort", None)) not in (None, "none"):
        body["thinking"] = {"type": "adaptive"}
        output = {"effort": "low" if effort == "minimal" else effort} | output
    if get(shape := get(options.pop("response_format", None), "json_schema"), "strict"):
        output = {"format": {"type": "json_schema", "schema": import_sdk().transform_schema(shape["schema"])}} | output
    if "tools" in options:
        options["tools"] = [_write_tool(tool["function"]) if "function" in tool else tool for tool in options["tools"]]
    if choice := _write_choice(options.pop("tool_choice", None), options.pop("parallel_tool_calls", True)):
        body["tool_choice"] = choice
    return body | ({"output_config": output} if output else {}) | options


def import_sdk() -> Any:
    try:
        import anthropic
    except ImportError:
        raise SetupError(
            'Anthropic\'s API needs the "anthropic" extra. In the evalbench checkout, run: pip install ".[anthropic]"'
        ) from None
    return anthropic


def _write_tool(function: Body) -> Body:
    schema = function.get("parameters") or {"type": "object"}
    return {"name": function["name"], "description": function.get("description", ""), "input_schema": schema}


def _write_choice(choice: Any, is_parallel: bool) -> Body:
    if isinstance(choice, str):
        choice = {"type": "any" if choice == "required" else choice}
    elif function := get(choice, "function"):
        choice = {"type": "tool", "name": function["name"]}
    if is_parallel or get(choice, "type") == "none":
        return dict(choice or {})
    return {"type": "auto", **(choice or {}), "disable_parallel_tool_use": True}


def _write_blocks(message: Message) -> list[Body]:
    if turn := message.native.get(PATH):
        return list(turn["content"])
    # A user may have marked where Anthropic's cache is to end.
    marks = {part.get("text"): part["cache_control"] for part in written_parts(message) if "cache_control" in part}
    blocks: list[Body] = []
    for part in message.parts:
        match part:
            case Text(text):
                blocks.append(
                    {"type": "text", "text": text} | ({"cache_control": marks[text]} if text in marks else {})
                )
            case ToolCall(name, arguments, id):
                blocks.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
            case ToolResult(id, content, is_error):
                blocks.append(
                    {"type": "tool_result", "tool_use_id": id, "content": as_text(content), "is_error": is_error}
                )
            case Media(kind="audio"):
                raise SetupError("Anthropic's Messages take no sound.")
            case Media():
                inline = {"type": "base64", "media_type": part.mime_type, "data": part.base64()}
                source = {"type": "url", "url": part.url} if part.url else inline
                blocks.append({"type": "image" if part.kind == "image" else "document", "source": source})
    return blocks


def read_request(body: Body) -> list[Message]:
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    return [read_message(turn) for turn in [*system, *(body.get("messages") or ())]]


def read_reply(body: Body, request: Body | None = None) -> Completion:
    if not isinstance(body.get("content"), list):
        raise no_answer(body)
    turn = {"role": "assistant", "content": body["content"]}
    message = replace(read_message(turn), native={PATH: turn})
    reason = body.get("stop_reason")
    refusal = (message.text or "no reason was given") if reason == "refusal" else None
    completion = Completion(
        message, _FINISH_REASONS.get(reason or "", reason), read_usage(body.get("usage")), body.get("model"), refusal
    )
    return unless_blank(completion, body)


def read_message(turn: Body) -> Message:
    role = turn.get("role") or "assistant"
    content = turn.get("content") or []
    blocks = [content] if isinstance(content, str) else content
    return Message(role, tuple(part for block in blocks for part in _read_block(role, block)))


def _read_block(role: str, block: Body | Media | str) -> list[Part]:
    if isinstance(block, Media):
        return [block]
    if isinstance(block, str):
        return text_parts(role, block)
    match block.get("type"):
        case "text":
            return text_parts(role, block["text"])
        case "thinking":
            return [Reasoning(block["thinking"])]
        case "tool_use" | "server_tool_use":
            return [ToolCall(block["name"], block.get("input") or {}, block.get("id"))]
        case "tool_result":
            result = read_message({"role": "tool", "content": block.get("content")}).text or block.get("content") or ""
            return [ToolResult(block.get("tool_use_id"), result, bool(block.get("is_error")))]
        case "image" | "document":
            source = block.get("source")
            url = get(source, "url") or f"data:{get(source, 'media_type')};base64,{get(source, 'data')}"
            return [media_in(url, "application/pdf" if block["type"] == "document" else None)]
    return []
