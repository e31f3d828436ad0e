"""Anthropic's Messages."""

from evalbench.models.protocols.base import Body, get, read_usage, text_parts
from evalbench.types.messages import Completion, Media, Message, Part, Reasoning, ToolCall, ToolResult

_OWN_BLOCKS = ("tool_use", "server_tool_use", "tool_result", "image", "document")
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls"}


def is_own(turn: Body) -> bool:
    return isinstance(content := turn.get("content"), list) and any(get(one, "type") in _OWN_BLOCKS for one in content)


def read_reply(body: Body) -> Completion:
    message, reason = read_message({"role": "assistant", "content": body.get("content")}), body.get("stop_reason")
    refusal = (message.text or "no reason was given") if reason == "refusal" else None
    return Completion(
        message, _FINISH_REASONS.get(reason or "", reason), read_usage(body.get("usage")), body.get("model"), refusal
    )


def read_message(turn: Body) -> Message:
    role, content = turn.get("role") or "assistant", turn.get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return Message(role, tuple(part for block in blocks for part in _read_block(role, block)), turn)


def _read_block(role: str, block: Body) -> list[Part]:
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
            return [Media(get(source, "url") or f"data:{get(source, 'media_type')};base64,{get(source, 'data')}")]
    return []
