"""OpenAI's Chat Completions, which most other servers speak too. Users write their messages in this form."""

from collections.abc import Sequence
from typing import Any

from evalbench._util.media import media_in
from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text
from evalbench.core.messages import Completion, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from evalbench.errors import UsageError
from evalbench.models.protocols.base import NATIVE, Body, get, no_answer, read_usage, text_parts, unless_blank

PATH = "chat/completions"
_FAILURES = ("error", "abort", "insufficient_system_resource")


def write_request(model: str, messages: Sequence[Message], options: Body) -> Body:
    turns = [{key: value for key, value in one.original.items() if key not in (NATIVE, "is_error")} for one in messages]
    return {"model": model, "messages": turns, **options}


def write_part(part: Any) -> Any:
    """Users may put bare text and media in a list of content."""
    if not isinstance(part, Media):
        return {"type": "text", "text": part} if isinstance(part, str) else part
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.sendable().as_url()}}
    if part.kind == "pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": part.as_url()}}
    if part.url:
        raise UsageError(f"No provider fetches a sound from a URL. Download {part.url} and give Media the file.")
    format = part.mime_type.partition("/")[2].replace("mpeg", "mp3")
    return {"type": "input_audio", "input_audio": {"data": part.base64(), "format": format}}


def write_reply(message: Message, path: str) -> Body:
    """Another protocol's reply, ready for the user to append to a conversation."""
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
        for call in message.only(ToolCall)
    ]
    turn = {"role": "assistant", "content": message.text, NATIVE: {path: message.original}}
    return turn | ({"tool_calls": calls} if calls else {})


def read_request(body: Body) -> list[Message]:
    return [read_message(turn) for turn in body.get("messages") or ()]


def read_reply(body: Body, request: Body | None = None) -> Completion:
    choice: Body = next(iter(body.get("choices") or ()), {})
    if not isinstance(choice.get("message"), dict) or choice.get("finish_reason") in _FAILURES:
        raise no_answer(body)
    message = {"role": "assistant", **choice["message"]}
    completion = Completion(
        read_message(message),
        choice.get("finish_reason"),
        read_usage(body.get("usage")),
        body.get("model"),
        message.get("refusal"),
    )
    return unless_blank(completion, body)


def read_message(turn: Body) -> Message:
    role, content = str(turn.get("role") or "assistant"), turn.get("content")
    if role == "tool":
        return Message(
            role, (ToolResult(turn.get("tool_call_id"), _joined(content), bool(turn.get("is_error"))),), turn
        )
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
        return [media_in(f"data:audio/{str(get(audio, 'format')).replace('mp3', 'mpeg')};base64,{get(audio, 'data')}")]
    source = get(part, "image_url", "file")
    if url := source if isinstance(source, str) else get(source, "url", "file_data"):
        return [media_in(url, "application/pdf" if get(part, "file") else None)]
    return [] if get(part, "type") == "text" else [Text(as_text(part))]


def _joined(content: Any) -> Any:
    is_text = isinstance(content, list) and content and all(get(part, "type") == "text" for part in content)
    return "".join(part["text"] for part in content) if is_text else "" if content is None else content
