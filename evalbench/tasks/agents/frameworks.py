"""Telling each agent framework's result by its shape, without importing the framework."""

from collections.abc import Callable, Mapping
from typing import Any

from evalbench._util.parsing import read_arguments
from evalbench.tasks.agents.traces import Trace, get, usage_tokens
from evalbench.types.trial import ToolCall


def read_result(result: Any) -> Trace | None:
    """`None` if it is no framework's result."""
    if result is None or isinstance(result, str | int | float):
        return None
    trace = Trace()
    return trace if any(read(result, trace) for read in _READERS) else None


def read_transcript(value: Any) -> Trace | None:
    """A plain list of messages, alone or under `messages`. It may well be a task's real output."""
    messages = value.get("messages") if isinstance(value, Mapping) else value
    if not isinstance(messages, list) or not any(get(message, "role") == "assistant" for message in messages):
        return None
    trace = Trace()
    trace.add_messages(messages)
    return trace


def _model_reply(result: Any, trace: Trace) -> bool:
    """OpenAI's Chat Completions and Responses, and Anthropic's Messages."""
    kind = get(result, "object", "type")
    if not isinstance(kind, str) or get(result, "id") is None:
        return False
    if kind == "chat.completion":
        messages = [get(choice, "message") for choice in get(result, "choices") or ()][:1]
    elif kind == "response":
        messages = get(result, "output") or []
    elif kind == "message" and get(result, "stop_reason"):
        messages = [result]
    else:
        return False
    trace.add_messages(messages)
    trace.answer = get(result, "output_parsed") or get(next(iter(messages), None), "parsed") or trace.answer
    trace.add_usage(usage_tokens(get(result, "usage")), get(result, "model"))
    return True


def _agents_sdk(result: Any, trace: Trace) -> bool:
    if not (hasattr(result, "new_items") and hasattr(result, "final_output")):
        return False
    trace.add_messages(item.raw_item for item in result.new_items)
    trace.answer, model = result.final_output, get(get(result, "last_agent"), "model")
    trace.add_usage(usage_tokens(get(get(result, "context_wrapper"), "usage")), get(model, "model") or model)
    return True


def _langchain(result: Any, trace: Trace) -> bool:
    """One message, a list of them, or a LangGraph state; as objects, or as a LangGraph server's JSON."""
    state = result if isinstance(result, Mapping) and "messages" in result else {}
    messages = state.get("messages", result if isinstance(result, list) else [result])
    if not isinstance(messages, list) or not any(map(_is_langchain_reply, messages)):
        return False
    trace.add_messages(messages)
    trace.answer = state.get("structured_response", trace.answer)
    trace.extras = {key: value for key, value in state.items() if key not in ("messages", "structured_response")}
    return True


def _is_langchain_reply(message: Any) -> bool:
    kind = get(message, "type")
    return isinstance(kind, str) and kind == "ai" and ("content" in message if isinstance(message, Mapping) else True)


def _autogen(result: Any, trace: Trace) -> bool:
    if not (hasattr(result, "stop_reason") and isinstance(messages := getattr(result, "messages", None), list)):
        return False
    for message in messages:
        kind, content = get(message, "type"), get(message, "content")
        if kind == "ToolCallRequestEvent":
            trace.tool_calls += [ToolCall(call.name, read_arguments(call.arguments), id=call.id) for call in content]
        elif kind == "ToolCallExecutionEvent":
            for done in content:
                trace.answer_call(done.call_id, done.content, bool(done.is_error))
        elif str(kind).endswith("Message") or str(kind).startswith("StructuredMessage"):
            trace.answer = content
        trace.add_usage(usage_tokens(get(message, "models_usage")))
    return True


def _crewai(result: Any, trace: Trace) -> bool:
    if not isinstance(tasks := get(result, "tasks_output"), list):
        return False
    for task in tasks:
        trace.add_messages(get(task, "messages") or ())
    trace.answer = get(result, "pydantic", "json_dict", "raw")
    trace.add_usage(usage_tokens(get(result, "token_usage")))
    return True


_READERS: tuple[Callable[[Any, Trace], bool], ...] = (_model_reply, _agents_sdk, _crewai, _autogen, _langchain)
