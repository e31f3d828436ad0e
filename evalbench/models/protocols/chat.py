"""OpenAI's Chat Completions, which most other servers speak too. Users write their messages in this form."""

from typing import Any

from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text
from evalbench.models.protocols.base import Body, get, no_answer, read_usage, text_parts
from evalbench.types.messages import Completion, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult

PATH = "chat/completions"
_FAILURES = ("error", "abort", "insufficient_system_resource")


def read_request(body: Body) -> list[Message]:
    return [read_message(turn) for turn in body.get("messages") or ()]


def read_reply(body: Body) -> Completion:
    choice: Body = next(iter(body.get("choices") or ()), {})
    if not isinstance(choice.get("message"), dict) or choice.get("finish_reason") in _FAILURES:
        raise no_answer(body)
    message = {"role": "assistant", **choice["message"]}
    return Completion(
        read_message(message),
        choice.get("finish_reason"),
        read_usage(body.get("usage")),
        body.get("model"),
        message.get("refusal"),
    )


def read_message(turn: Body) -> Message:
    role, content = str(turn.get("role") or "assistant"), turn.get("content")
    if role == "tool":
        return Message(role, (ToolResult(turn.get("tool_call_id"), _joined(content)),), turn)
    reasoning = get(turn, "reasoning_content", "reasoning")
    parts: list[Part] = [Reasoning(reasoning)] if isinstance(reasoning, str) else []
    for part in content if isinstance(content, list) else filter(None, [content]):
        parts += _read_part(role, part)
    for call in turn.get("tool_calls") or ():
        function = get(call, "function", "custom") or call
        arguments = read_arguments(get(function, "arguments", "args", "input") or {})
        parts.append(ToolCall(str(get(function, "name") or ""), arguments, get(call, "id")))
    return Message(role, tuple(parts), turn)


def _read_part(role: str, part: Any) -> list[Part]:
    if isinstance(text := part if isinstance(part, str) else get(part, "text"), str):
        return text_parts(role, text)
    if thinking := get(part, "thinking"):
        return [Reasoning(as_text(_joined(thinking)))]
    if audio := get(part, "input_audio"):
        return [Media(f"data:audio/{get(audio, 'format')};base64,{get(audio, 'data')}")]
    source = get(part, "image_url", "file")
    if url := source if isinstance(source, str) else get(source, "url", "file_data"):
        return [Media(url)]
    return [] if get(part, "type") == "text" else [Text(as_text(part))]


def _joined(content: Any) -> Any:
    is_text = isinstance(content, list) and content and all(get(part, "type") == "text" for part in content)
    return "".join(part["text"] for part in content) if is_text else "" if content is None else content
