"""What an agent did, read from a list of messages in any framework's dialect."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text, plain
from evalbench.models.prices import cost_by_name
from evalbench.models.replies import Tokens
from evalbench.types.trial import ModelCall, ToolCall


def get(source: Any, *names: str) -> Any:
    """The first of these keys or attributes that has a value. Frameworks hand out both dicts and objects."""
    for name in names:
        value = source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
        if value is not None and not (isinstance(value, str | list | dict) and not value):
            return value
    return None


@dataclass
class Trace:
    answer: Any = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)

    def add_usage(self, tokens: Tokens | None, model: Any = None, cost: float | None = None) -> None:
        name = model if isinstance(model, str) else "agent"
        if tokens is not None:
            cost = cost_by_name(name, tokens) if cost is None else cost
            self.calls.append(
                ModelCall(
                    name,
                    input_tokens=tokens.input,
                    output_tokens=tokens.output,
                    cached_tokens=tokens.cached or None,
                    cost=cost,
                )
            )
        elif cost is not None:
            self.calls.append(ModelCall(name, cost=cost))

    def extend(self, later: "Trace") -> Any:
        """Adds a later turn, and returns its answer."""
        self.tool_calls += later.tool_calls
        self.calls += later.calls
        self.extras |= later.extras
        return later.answer

    def add_messages(self, messages: Iterable[Any]) -> None:
        """The answer is the last thing that the assistant said."""
        for message in messages:
            role, content = get(message, "role", "type"), get(message, "content")
            if role in ("tool", "ToolMessageChunk"):
                self.answer_call(get(message, "tool_call_id"), content, get(message, "status") == "error")
                continue
            for block in [message, *(content if isinstance(content, list) else ())]:
                self._add_block(block, is_duplicate=bool(get(message, "tool_calls")))
            for call in (*(get(message, "tool_calls") or ()), *(get(message, "invalid_tool_calls") or ())):
                self._add_call(get(call, "function") or call, get(call, "id"), get(call, "error"))
            if role in ("assistant", "ai") and (text := _text(content)):
                self.answer = text
            self.add_usage(
                usage_tokens(get(message, "usage_metadata")),
                get(get(message, "response_metadata"), "model_name", "model"),
            )

    def _add_block(self, block: Any, *, is_duplicate: bool) -> None:
        """An item of OpenAI's Responses, or a part of an Anthropic message, which LangChain also lists apart."""
        kind = get(block, "type")
        if (
            kind in ("function_call", "custom_tool_call", "mcp_call", "tool_use", "server_tool_use")
            and not is_duplicate
        ):
            self._add_call(block, get(block, "call_id", "id"), get(block, "error"))
        elif kind in ("function_call_output", "custom_tool_call_output", "tool_result"):
            result = get(block, "output", "content")
            self.answer_call(get(block, "call_id", "tool_use_id"), result, bool(get(block, "is_error")))
        elif kind in ("web_search_call", "file_search_call", "code_interpreter_call"):
            self.tool_calls.append(ToolCall(kind.removesuffix("_call"), plain(get(block, "action", "queries", "code"))))

    def _add_call(self, call: Any, id: Any, error: Any = None) -> None:
        arguments = plain(read_arguments(get(call, "arguments", "args", "input") or {}))
        self.tool_calls.append(
            ToolCall(str(get(call, "name")), arguments, error=error and as_text(plain(error)), id=id)
        )

    def answer_call(self, id: Any, result: Any, is_error: bool) -> None:
        # Some models give every call the same id, so it goes to the first that is still waiting.
        waiting = (call for call in self.tool_calls if call.id == id and call.result is None and call.error is None)
        if (call := next(waiting, None)) is not None:
            value = _text(result) or plain(result) or ""
            call.result, call.error = (None, as_text(value)) if is_error else (value, None)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else get(part, "text") or "" for part in content)
    return content if isinstance(content, str) else ""


def usage_tokens(usage: Any) -> Tokens | None:
    given, written = get(usage, "input_tokens", "prompt_tokens"), get(usage, "output_tokens", "completion_tokens")
    if not given and not written:
        return None
    details = get(usage, "input_tokens_details", "input_token_details", "prompt_tokens_details")
    cached = get(details, "cached_tokens", "cache_read") or get(usage, "cached_prompt_tokens") or 0
    # Anthropic alone counts its cache apart from the input.
    read, created = (get(usage, f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
    return Tokens((given or 0) + read + created, written or 0, min(cached, given or 0) + read)
