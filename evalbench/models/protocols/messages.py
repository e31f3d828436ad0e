"""Anthropic's Messages, as a user's own client sends them. Ours go through pydantic-ai."""

from evalbench._util.media import media_in
from evalbench.core.messages import Completion, Media, Message, Part, Reasoning, ToolCall, ToolResult
from evalbench.models.protocols.base import Body, get, no_answer, read_usage, text_parts, unless_blank

PATH = "messages"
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


def read_request(body: Body) -> list[Message]:
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    return [read_message(turn) for turn in [*system, *(body.get("messages") or ())]]


def read_reply(body: Body, request: Body | None = None) -> Completion:
    if not isinstance(body.get("content"), list):
        raise no_answer(body)
    message = read_message({"role": "assistant", "content": body["content"]})
    reason = body.get("stop_reason")
    refusal = None
    if reason == "refusal":
        refusal = get(body.get("stop_details"), "explanation", "category") or message.text or "no reason was given"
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
