"""OpenAI's Responses."""

from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text
from evalbench.models.protocols.base import Body, get, no_answer, read_usage, text_parts
from evalbench.types.messages import Completion, Media, Message, Part, Reasoning, Text, ToolCall, ToolResult

PATH = "responses"
_CALLS = ("function_call", "custom_tool_call", "mcp_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_HOSTED_TOOLS = ("web_search_call", "file_search_call", "code_interpreter_call")


def is_own(item: Body) -> bool:
    return item.get("type") in ("reasoning", *_CALLS, *_RESULTS, *_HOSTED_TOOLS)


def read_request(body: Body) -> list[Message]:
    given = body.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    return [read_message(item) for item in system + items]


def read_reply(body: Body) -> Completion:
    if not isinstance(items := body.get("output"), list) or body.get("status") in ("failed", "cancelled"):
        raise no_answer(body)
    message = Message("assistant", tuple(part for item in items for part in read_message(item).parts), items)
    refusals = (get(part, "refusal") for item in items for part in item.get("content") or ())
    reason = get(body.get("incomplete_details"), "reason") or ("tool_calls" if message.only(ToolCall) else "stop")
    return Completion(
        message,
        "length" if reason == "max_output_tokens" else reason,
        read_usage(body.get("usage")),
        body.get("model"),
        next(filter(None, refusals), None),
    )


def read_message(item: Body) -> Message:
    kind, role = item.get("type"), item.get("role") or "assistant"
    parts: list[Part] = []
    if kind in _CALLS:
        id = get(item, "call_id", "id")
        parts.append(ToolCall(str(item.get("name")), read_arguments(get(item, "arguments", "input") or {}), id))
        if (result := get(item, "error", "output")) is not None:  # The provider has called an MCP tool itself.
            parts.append(ToolResult(id, result, bool(item.get("error"))))
    elif kind in _RESULTS:
        role, parts = "tool", [ToolResult(item.get("call_id"), item.get("output") or "")]
    elif kind in _HOSTED_TOOLS:
        parts.append(ToolCall(kind.removesuffix("_call"), get(item, "action", "queries", "code"), item.get("id")))
    elif kind == "reasoning":
        parts += [Reasoning(part["text"]) for part in get(item, "content", "summary") or ()]
    else:
        content = item.get("content") or []
        for part in [{"text": content}] if isinstance(content, str) else content:
            if url := get(part, "image_url", "file_data", "file_url"):
                parts.append(Media(url))
            elif part.get("type") != "refusal":
                parts += text_parts(role, part["text"]) if "text" in part else [Text(as_text(part))]
    return Message(role, tuple(parts), item)
