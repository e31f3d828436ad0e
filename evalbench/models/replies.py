"""Reading a reply in the shape of Chat Completions or of Responses."""

from typing import Any, NamedTuple

from evalbench._util.parsing import read_arguments
from evalbench.types.trial import ToolCall

Body = dict[str, Any]


class Tokens(NamedTuple):
    """`cached` is part of `input`, and reasoning is part of `output`."""

    input: int
    output: int
    cached: int = 0


def read_tokens(reply: Body) -> Tokens | None:
    usage = reply.get("usage") or {}
    given = usage.get("prompt_tokens", usage.get("input_tokens"))
    if not isinstance(given, int):
        return None
    written = usage.get("completion_tokens") or usage.get("output_tokens") or 0
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    # xAI leaves reasoning out of completion_tokens, but not out of the total or the bill.
    written = max(written, (usage.get("total_tokens") or 0) - given)
    return Tokens(given, written, min(details.get("cached_tokens") or 0, given))


def read_message(reply: Body) -> Body:
    return _first_choice(reply).get("message") or {}


def read_text(reply: Body) -> str:
    if "choices" in reply:
        return content_text(read_message(reply).get("content"))
    return "".join(content_text(item.get("content")) for item in _items(reply, "message"))


def content_text(content: Any) -> str:
    """The text of a message's content, which is a string or a list of typed parts."""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)
    return content or ""


def read_finish_reason(reply: Body) -> str | None:
    reason = _first_choice(reply).get("finish_reason") or (reply.get("incomplete_details") or {}).get("reason")
    return "length" if reason == "max_output_tokens" else reason


def read_tool_calls(reply: Body) -> list[ToolCall]:
    requested = [(call.get("id"), call.get("function") or {}) for call in read_message(reply).get("tool_calls") or ()]
    requested += [(item.get("call_id"), item) for item in _items(reply, "function_call")]
    return [ToolCall(call.get("name", ""), read_arguments(call.get("arguments")), id=id) for id, call in requested]


def read_tool_results(request: Body) -> dict[str, Any]:
    """The results that a request hands back to the model, by the id of the call."""
    turns = request.get("messages") or request.get("input")
    return {
        id: turn.get("content", turn.get("output"))
        for turn in (turns if isinstance(turns, list) else ())
        if isinstance(turn, dict) and turn.get("type") != "function_call"
        if (id := turn.get("tool_call_id") or turn.get("call_id"))
    }


def _first_choice(reply: Body) -> Body:
    return next(iter(reply.get("choices") or ()), {})


def _items(reply: Body, kind: str) -> list[Body]:
    output = reply.get("output")
    return [item for item in output if item.get("type") == kind] if isinstance(output, list) else []
