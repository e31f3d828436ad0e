"""OpenAI's Chat Completions, which most other servers speak too. Users write their messages in this form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalbench._util.media import media_in
from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text
from evalbench.core.messages import Completion, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from evalbench.models.protocols.base import Body, get, no_answer, read_tokens, read_usage, text_parts, unless_blank

PATH = "chat/completions"
NATIVE = "native"
"""The key under which a user's dict keeps the `Message.native` of other protocols."""
_FAILURES = ("error", "abort", "insufficient_system_resource")
_FILTERS = ("content_filter", "function_call_filter")


def write_request(model: str, messages: Sequence[Message], options: Body) -> Body:
    return {"model": model, "messages": [_write_turn(turn) for turn in as_dicts(messages)], **options}


def as_dicts(messages: Sequence[Message]) -> list[Body]:
    """Messages as users write them. A list of content may have bare text and `Media`."""
    turns = []
    for message in messages:
        if PATH in message.native:
            turns.append(message.native[PATH])
        elif message.role == "tool":
            turns += map(_result_as_dict, message.only(ToolResult))
        else:
            turns.append(_as_dict(message))
    return turns


def _as_dict(message: Message) -> Body:
    turn: Body = {"role": message.role, "content": message.text}
    if message.only(Media):
        parts = [part for part in message.parts if isinstance(part, Text | Media)]
        turn["content"] = [part.text if isinstance(part, Text) else part for part in parts]
    if message.native:
        turn[NATIVE] = dict(message.native)
    if calls := message.open_calls:
        turn["tool_calls"] = [write_tool_call(call) for call in calls]
    return turn


def _result_as_dict(result: ToolResult) -> Body:
    return write_tool_result(result) | ({"is_error": True} if result.is_error else {})


def write_tool_call(call: ToolCall) -> Body:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}


def write_tool_result(result: ToolResult) -> Body:
    return {"role": "tool", "tool_call_id": result.id, "content": as_text(result.content)}


def _write_turn(given: Body) -> Body:
    turn = {key: value for key, value in given.items() if key not in (NATIVE, "is_error")}
    if isinstance(turn.get("content"), list):
        turn["content"] = [_write_part(part) for part in turn["content"]]
    return turn


def _write_part(part: Any) -> Any:
    if not isinstance(part, Media):
        return {"type": "text", "text": part} if isinstance(part, str) else part
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.as_url()}}
    if part.kind == "pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": part.as_url()}}
    format = part.mime_type.partition("/")[2].replace("mpeg", "mp3")
    return {"type": "input_audio", "input_audio": {"data": part.base64(), "format": format}}


def written_parts(message: Message) -> list[Body]:
    """The dicts in the content that a user wrote. They may have settings that another protocol takes too."""
    content = get(message.native.get(PATH), "content")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def read_request(body: Body) -> list[Message]:
    return [read_message(turn) for turn in body.get("messages") or ()]


def read_reply(body: Body, request: Body | None = None) -> Completion:
    choice: Body = next(iter(body.get("choices") or ()), {})
    reason = choice.get("finish_reason")
    if str(reason).startswith(_FILTERS):  # Gemini puts the cause behind it, and may send no message.
        choice = choice | {"message": choice.get("message") or {}}
        reason = "content_filter"
    if not isinstance(choice.get("message"), dict) or reason in _FAILURES:
        raise no_answer(body)
    message = {"role": "assistant", **choice["message"]}
    completion = Completion(
        replace(read_message(message), native={PATH: message}),
        reason,
        read_usage(body.get("usage")),
        body.get("model"),
        message.get("refusal"),
        read_tokens(get(choice.get("logprobs"), "content")),
    )
    return unless_blank(completion, body)


def read_message(turn: Body) -> Message:
    role = str(turn.get("role") or "assistant")
    content = turn.get("content")
    if role == "tool":
        return Message(role, (ToolResult(turn.get("tool_call_id"), _joined(content), bool(turn.get("is_error"))),))
    reasoning = get(turn, "reasoning_content", "reasoning")
    parts: list[Part] = [Reasoning(reasoning)] if isinstance(reasoning, str) else []
    for part in content if isinstance(content, list) else filter(None, [content]):
        parts += _read_part(role, part)
    for call in turn.get("tool_calls") or ():
        function = get(call, "function", "custom") or call
        arguments = read_arguments(get(function, "arguments", "args", "input") or {})
        parts.append(ToolCall(str(get(function, "name") or ""), arguments, get(call, "id")))
    return Message(role, tuple(parts))


def _read_part(role: str, part: Any) -> list[Part]:
    if isinstance(part, Media):
        return [part]
    text = part if isinstance(part, str) else get(part, "text")
    if isinstance(text, str):
        return text_parts(role, text)
    if thinking := get(part, "thinking"):
        return [Reasoning(as_text(_joined(thinking)))]
    if audio := get(part, "input_audio"):
        return [media_in(f"data:audio/{str(get(audio, 'format')).replace('mp3', 'mpeg')};base64,{get(audio, 'data')}")]
    source = get(part, "image_url", "file")
    url = source if isinstance(source, str) else get(source, "url", "file_data")
    if url:
        return [media_in(url, "application/pdf" if get(part, "file") else None)]
    return [] if get(part, "type") == "text" else [Text(as_text(part))]


def _joined(content: Any) -> Any:
    if not isinstance(content, list):
        return "" if content is None else content
    parts = [_write_part(part) for part in content]
    is_text = parts and all(get(part, "type") == "text" for part in parts)
    return "".join(part["text"] for part in parts) if is_text else parts
