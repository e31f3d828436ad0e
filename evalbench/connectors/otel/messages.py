"""A model call's messages, from the attributes of its span."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalbench._util.media import media_in
from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text
from evalbench.core.messages import Message, Part, Reasoning, ToolCall, ToolResult
from evalbench.models.protocols.base import get, text_parts


def parsed(value: Any) -> Any:
    """Attributes hold structures as JSON. One that was cut to a length limit stays text."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value


def read_conversation(given: Mapping[str, Any]) -> tuple[list[Message] | None, Message | None, str | None]:
    """What the model was told, what it said, and why it stopped, as far as the span tells."""
    system = given.get("gen_ai.system_instructions")
    told = [_genai({"role": "system", "parts": system}, "system")] if system else []
    told += [_genai(turn, "user") for turn in _listed(given.get("gen_ai.input.messages"))] or [
        _openinference(turn, "user") for turn in _numbered(given, "llm.input_messages")
    ]
    choices = _listed(given.get("gen_ai.output.messages"))[:1]
    said = [_genai(choice, "assistant") for choice in choices] or [
        _openinference(item, "assistant") for item in _numbered(given, "llm.output_messages")
    ]
    reasons = _listed(get(given, "gen_ai.response.finish_reasons", "llm.finish_reason"))
    reason = next(filter(None, [*reasons, *(get(choice, "finish_reason") for choice in choices)]), None)
    # The Responses API gives reasoning, text and each tool call as an item of its own.
    reply = Message("assistant", tuple(part for item in said for part in item.parts))
    return told or None, reply if reply.parts else None, reason and str(reason)


def _listed(value: Any) -> list[Any]:
    value = parsed(value)
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _genai(turn: Any, usual_role: str) -> Message:
    role = str(get(turn, "role") or usual_role)
    given = _listed(get(turn, "parts", "content")) if isinstance(turn, Mapping) else [turn]
    parts = tuple(part for one in given for part in _genai_part(role, one))
    return Message("tool" if parts and all(isinstance(part, ToolResult) for part in parts) else role, parts)


def _genai_part(role: str, part: Any) -> list[Part]:
    content = get(part, "content") if isinstance(part, Mapping) else part
    match get(part, "type"):
        case "tool_call":
            return [ToolCall(str(get(part, "name")), read_arguments(get(part, "arguments") or {}), get(part, "id"))]
        case "tool_call_response":
            return [ToolResult(get(part, "id"), part.get("response", part.get("result")))]
        case "reasoning" | "thinking":
            return [Reasoning(as_text(content))] if content else []
        case "blob" | "binary":
            return [media_in(f"data:{get(part, 'mime_type', 'media_type')};base64,{content}")] if content else []
    url = get(part, "uri", "url")
    return [media_in(str(url))] if url else text_parts(role, as_text(content))


def _numbered(given: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The items of a list that is spread over names such as `<prefix>.0.message.role`."""
    items: dict[int, dict[str, Any]] = {}
    for name, value in given.items():
        number, _, rest = name.removeprefix(f"{prefix}.").partition(".")
        if name.startswith(prefix) and number.isdecimal():
            items.setdefault(int(number), {})[rest.partition(".")[2]] = value
    return [items[number] for number in sorted(items)]


def _openinference(turn: dict[str, Any], usual_role: str) -> Message:
    role = str(turn.get("role") or usual_role)
    if role == "tool":
        return Message(role, (ToolResult(turn.get("tool_call_id"), turn.get("content", "")),))
    parts = text_parts(role, as_text(turn.get("content")))
    for content in _numbered(turn, "contents"):
        if url := content.get("image.image.url"):
            parts.append(media_in(str(url)))
        else:
            parts += _genai_part(role, {"type": content.get("type"), "content": content.get("text")})
    for call in _numbered(turn, "tool_calls"):
        arguments = read_arguments(call.get("function.arguments") or {})
        parts.append(ToolCall(str(call.get("function.name")), arguments, call.get("id")))
    return Message(role, tuple(parts))
