"""OpenAI's Responses."""

from collections.abc import Sequence

from evalbench._util.media import media_in
from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text
from evalbench.core.messages import Completion, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult
from evalbench.errors import SetupError
from evalbench.models.protocols.base import Body, get, no_answer, read_tokens, read_usage, text_parts, unless_blank
from evalbench.models.protocols.chat import written_parts

PATH = "responses"
_CALLS = ("function_call", "custom_tool_call", "mcp_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_HOSTED_TOOLS = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")


def is_own(item: Body) -> bool:
    return item.get("type") in ("reasoning", *_CALLS, *_RESULTS, *_HOSTED_TOOLS)


def write_request(model: str, messages: Sequence[Message], options: Body) -> Body:
    """OpenAI stores nothing, so the reasoning comes back encrypted, to be sent along with a tool's result."""
    options = dict(options)
    body: Body = {"model": model, "input": [item for one in messages for item in _write_items(one)], "store": False}
    if "max_tokens" in options:
        body["max_output_tokens"] = options.pop("max_tokens")
    if effort := options.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort} | options.pop("reasoning", {})
    if shape := options.pop("response_format", None):
        body["text"] = {"format": {"type": shape["type"], **shape.get("json_schema", {})}} | options.pop("text", {})
    if verbosity := options.pop("verbosity", None):
        body["text"] = body.get("text", {}) | {"verbosity": verbosity} | options.pop("text", {})
    if tools := options.pop("tools", None):
        body["tools"] = [{"strict": False} | _flat(tool) if "function" in tool else tool for tool in tools]
        body["include"] = ["reasoning.encrypted_content"]
    if options.pop("logprobs", False):
        body["include"] = [*options.pop("include", body.get("include", [])), "message.output_text.logprobs"]
    if isinstance(choice := options.get("tool_choice"), dict):
        options["tool_choice"] = _flat(choice)
    return body | options


def _flat(tool: Body) -> Body:
    return {"type": "function", **tool["function"]} if "function" in tool else tool


def _write_items(message: Message) -> list[Body]:
    if items := message.native.get(PATH):
        return list(items)
    images = [part.get("image_url") for part in written_parts(message)]
    details = {get(image, "url"): get(image, "detail") for image in images}
    content = [_write_part(part, details) for part in message.parts if isinstance(part, Text | Media)]
    items = [{"role": message.role, "content": content if message.only(Media) else message.text}] if content else []
    for call in message.open_calls:
        items.append(
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": as_text(call.arguments)}
        )
    for result in message.only(ToolResult) if message.role != "assistant" else ():
        items.append({"type": "function_call_output", "call_id": result.id, "output": as_text(result.content)})
    return list(items)


def _write_part(part: Text | Media, details: Body) -> Body:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.kind == "image":
        url = part.as_url()
        return {"type": "input_image", "image_url": url, "detail": details.get(url) or "auto"}
    if part.kind != "pdf":
        raise SetupError("OpenAI's Responses take no sound. Use Model(..., api='chat').")
    source = {"file_url": part.url} if part.url else {"filename": "document.pdf", "file_data": part.as_url()}
    return {"type": "input_file"} | source


def read_request(body: Body) -> list[Message]:
    given = body.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    return [read_message(item) for item in system + items]


def read_reply(body: Body, request: Body | None = None) -> Completion:
    items = body.get("output")
    status = body.get("status")
    if not isinstance(items, list) or status in ("queued", "in_progress", "failed", "cancelled"):
        raise no_answer(body)
    message = Message("assistant", tuple(part for item in items for part in read_message(item).parts), {PATH: items})
    content = [part for item in items for part in item.get("content") or ()]
    refusals = (get(part, "refusal") for part in content)
    reason = get(body.get("incomplete_details"), "reason")
    if reason is None and (items or status):
        reason = "tool_calls" if message.open_calls else "stop"
    usage = read_usage(body.get("usage"))
    limit = get(request, "max_output_tokens")
    # llama.cpp calls every reply complete.
    is_at_limit = "incomplete_details" not in body and limit and (usage.output_tokens or 0) >= limit
    completion = Completion(
        message,
        "length" if reason == "max_output_tokens" or is_at_limit else reason,
        usage,
        body.get("model"),
        next(filter(None, refusals), None),
        read_tokens(token for part in content for token in get(part, "logprobs") or ()),
    )
    return unless_blank(completion, body)


def read_message(item: Body) -> Message:
    kind = item.get("type")
    role = item.get("role") or "assistant"
    parts: list[Part] = []
    if kind in _CALLS:
        id = get(item, "call_id", "id")
        parts.append(ToolCall(str(item.get("name")), read_arguments(get(item, "arguments", "input") or {}), id))
        if (result := get(item, "error", "output")) is not None:  # The provider has called an MCP tool itself.
            parts.append(ToolResult(id, result, bool(item.get("error"))))
    elif kind in _RESULTS:
        role = "tool"
        parts.append(ToolResult(item.get("call_id"), item.get("output") or ""))
    elif kind in _HOSTED_TOOLS:
        parts.append(ToolCall(kind.removesuffix("_call"), get(item, "action", "queries", "code"), item.get("id")))
        parts.append(ToolResult(item.get("id"), get(item, "results", "outputs") or "", item.get("status") == "failed"))
    elif kind == "reasoning":
        parts += [Reasoning(part["text"]) for part in get(item, "content", "summary") or ()]
    elif item.get("phase") == "commentary":
        parts.append(Reasoning(read_message(item | {"phase": None}).text))
    else:
        content = item.get("content") or []
        for part in [{"text": content}] if isinstance(content, str) else content:
            if url := get(part, "image_url", "file_data", "file_url"):
                parts.append(media_in(url, None if "image_url" in part else "application/pdf"))
            elif part.get("type") != "refusal":
                parts += text_parts(role, part["text"]) if "text" in part else [Text(as_text(part))]
    return Message(role, tuple(parts))
