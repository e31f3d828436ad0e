"""Reading each agent framework's result. It is known by its class's module, so no framework is imported."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text, plain, shorten
from evalbench.core.messages import Completion, Message, Part, ToolCall, ToolResult
from evalbench.errors import AgentError
from evalbench.models.chat import require_answer
from evalbench.models.protocols import chat, messages, read_messages, responses
from evalbench.models.protocols.base import get, read_usage
from evalbench.tasks.agents import openai_agents, pydantic_ai
from evalbench.tasks.agents.reports import Report
from evalbench.tracing.trace import Trace

Reader = Callable[[Any], Report]
_LANGCHAIN_ROLES = {"ai": "assistant", "AIMessageChunk": "assistant", "human": "user", "ToolMessageChunk": "tool"}
_AUTOGEN_USER = "user"  # The source that AutoGen gives to the task's own message.


def output_of(returned: Any, trace: Trace) -> Any:
    """The output to save: a framework's final answer, or else just what the task returned. Its calls are recorded."""
    if returned is None or type(returned) is str:
        return returned
    result = read_result(returned)
    report = result or read_transcript(returned)
    if report is not None:
        report.record(trace)
    if isinstance(result, ModelReply):
        require_answer(result.completion, result.completion.model or "The model")
    return returned if result is None else result.require_answer()


def final_answer(result: Any) -> Any:
    """The last thing an agent said, from a framework's result or a list of messages. Other values pass unchanged.

    A task that returns a plain list of messages keeps that as its output, so score its answer with
    `eb.scorers.contains(extract=eb.agents.final_answer)`.
    """
    report = read_result(result) or read_transcript(result)
    return result if report is None else report.require_answer()


def read_result(result: Any) -> Report | None:
    """`None` if it is no framework's result. A user's own dict never is one, whatever its keys."""
    if isinstance(result, Report):
        return result
    listed = result.get("messages") if isinstance(result, Mapping) else result
    paused = result.get("__interrupt__") if isinstance(result, Mapping) else None
    if isinstance(paused, list | tuple) and any("langgraph.Interrupt" in classes_of(one) for one in paused):
        return _graph(result, paused)
    if isinstance(listed, list):
        return _langchain(result) if any("langchain_core.AIMessage" in classes_of(one) for one in listed) else None
    return next((_READERS[name](result) for name in classes_of(result) if name in _READERS), None)


def read_json_result(reply: Any) -> Report | None:
    """A framework's result that came over HTTP, where only its shape is left to tell it by."""
    listed = reply.get("messages", [reply]) if isinstance(reply, dict) else reply
    if isinstance(listed, list) and any(get(one, "type") == "ai" and "content" in one for one in listed):
        report = _langchain(reply)
        interrupts = report.logged.pop("__interrupt__", None)
        report.error = interrupted(interrupts) if interrupts else None
        return report
    if isinstance(get(reply, "tasks_output"), list):
        return _crewai(reply)
    kind = get(reply, "object", "type") if get(reply, "id") and get(reply, "choices", "output", "content") else None
    protocol = {"chat.completion": chat, "response": responses, "message": messages}.get(str(kind))
    return None if protocol is None or isinstance(get(reply, "output", "content"), str) else ModelReply(protocol, reply)


def interrupted(interrupts: Sequence[Any]) -> AgentError:
    asked = "; ".join(as_text(plain(get(one, "value"))) for one in interrupts)
    return AgentError(f"The graph stopped at an interrupt, to wait for a person: {shorten(asked, 1000)}")


def classes_of(value: Any) -> list[str]:
    return [f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__]


def read_transcript(value: Any) -> Report | None:
    """A plain list of messages, alone or under `messages`. It stays the output, and only its tool calls are read."""
    listed = value.get("messages") if isinstance(value, Mapping) else value
    if not isinstance(listed, list) or not any(get(message, "role") == "assistant" for message in listed):
        return None
    report = Report()
    report.add_messages(read_messages(plain(listed)))
    return report


class ModelReply(Report):
    def __init__(self, protocol: Any, reply: Any) -> None:
        super().__init__()
        body = plain(reply)
        self.completion = protocol.read_reply(body)
        self.add_completion(self.completion, reply=body)
        first = get(next(iter(get(reply, "choices") or ()), None), "message")
        self.answer = get(reply, "output_parsed", "parsed_output") or get(first, "parsed") or self.answer


def _graph(value: Any, interrupts: Sequence[Any]) -> Report:
    """LangGraph's final state, which may be a model or a dataclass. One with no messages is itself the answer."""
    state = value if isinstance(value, Mapping) or not hasattr(value, "messages") else vars(value)
    if interrupts and isinstance(state, Mapping):
        state = {key: part for key, part in state.items() if key != "__interrupt__"}
    report = read_result(state) or Report(value)
    report.error = interrupted(interrupts) if interrupts else None
    return report


def _langchain(result: Any) -> Report:
    """One message, a list of them, or a LangGraph state; as objects, or as a LangGraph server's JSON."""
    state = result if isinstance(result, Mapping) and "messages" in result else {}
    report = Report()
    conversation: list[Message] = []
    for given in plain(state.get("messages", result if isinstance(result, list) else [result])):
        message = _langchain_message(given)
        about = get(given, "response_metadata")
        if (usage := read_usage(get(given, "usage_metadata"))).input_tokens is None:
            report.add_messages([message])
        else:
            completion = Completion(message, get(about, "finish_reason"), usage, get(about, "model_name", "model"))
            report.add_completion(completion, list(conversation), about)
        conversation.append(message)
    report.answer = state.get("structured_response", report.answer)
    report.logged = {key: value for key, value in state.items() if key not in ("messages", "structured_response")}
    return report


def _langchain_message(given: Any) -> Message:
    if not isinstance(given, dict):
        return Message("user", chat.read_message({"content": as_text(given)}).parts)
    kind = str(get(given, "role", "type"))
    role = _LANGCHAIN_ROLES.get(kind, kind)
    content = given.get("content")
    blocks = (
        [block for block in content if isinstance(block, str) or get(block, "text", "thinking", "image_url")]
        if isinstance(content, list)
        else content
    )
    reasoning = get(given.get("additional_kwargs"), "reasoning_content")
    turn = {"role": role, "content": blocks, "reasoning": reasoning, "tool_call_id": given.get("tool_call_id")}
    parts: list[Part] = [*chat.read_message(turn | {"tool_calls": given.get("tool_calls")}).parts]
    if given.get("status") == "error":
        parts = [replace(part, is_error=True) for part in parts if isinstance(part, ToolResult)]
    for call in given.get("invalid_tool_calls") or ():
        parts += [ToolCall(str(call["name"]), call["args"], call["id"]), ToolResult(call["id"], call["error"], True)]
    return Message(role, tuple(parts))


def _autogen(result: Any) -> Report:
    """A handoff's notice is no answer, but what the same agent said before it is."""
    report = Report()
    speaker = None
    for message in result.messages:
        report.add_usage(read_usage(get(message, "models_usage")))
        kind = str(get(message, "type"))
        content = get(message, "content")
        if kind == "ToolCallRequestEvent":
            calls = (ToolCall(call.name, read_arguments(call.arguments), call.id) for call in content)
            report.add_messages([Message("assistant", tuple(calls))])
        elif kind == "ToolCallExecutionEvent":
            results = (ToolResult(done.call_id, done.content, bool(done.is_error)) for done in content)
            report.add_messages([Message("tool", tuple(results))])
        elif kind == "HandoffMessage":
            if message.source != speaker:
                report.error = AgentError(f"The run stopped at a handoff to {message.target}, with no answer.")
        elif (kind.endswith("Message") or kind.startswith("StructuredMessage")) and message.source != _AUTOGEN_USER:
            speaker = message.source
            report.answer = content
            report.error = None
    return report


def _crewai(result: Any) -> Report:
    report = Report()
    for task in get(result, "tasks_output") or ():
        report.add_messages(read_messages(plain(get(task, "messages") or [])))
    report.answer = get(result, "pydantic", "json_dict", "raw")
    report.add_usage(read_usage(get(result, "token_usage")))
    return report


_READERS: dict[str, Reader] = {
    "openai.ChatCompletion": lambda reply: ModelReply(chat, reply),
    "openai.Response": lambda reply: ModelReply(responses, reply),
    "anthropic.Message": lambda reply: ModelReply(messages, reply),
    "anthropic.BetaMessage": lambda reply: ModelReply(messages, reply),
    "litellm.ModelResponse": lambda reply: ModelReply(chat, reply),
    "groq.ChatCompletion": lambda reply: ModelReply(chat, reply),
    "agents.RunResultBase": openai_agents.read_run,
    "langchain_core.AIMessage": _langchain,
    "langgraph.GraphOutput": lambda result: _graph(result.value, result.interrupts),
    "autogen_agentchat.TaskResult": _autogen,
    "crewai.CrewOutput": _crewai,
    "pydantic_ai.AgentRunResult": pydantic_ai.read_run,
}
