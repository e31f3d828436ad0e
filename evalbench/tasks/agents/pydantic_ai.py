"""Reading the result of a pydantic-ai run."""

from typing import Any

from evalbench._util.media import media_in
from evalbench._util.names import listing
from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text, snapshot
from evalbench.core.messages import Completion, Message, Part, Reasoning, ToolCall, ToolResult, Usage
from evalbench.errors import AgentError
from evalbench.models.protocols.base import get, text_parts
from evalbench.tasks.agents.reports import Report

_ROLES = {"system-prompt": "system", "user-prompt": "user"}


def read_run(result: Any) -> Report:
    """Messages that it was given as history are an earlier run's calls, so they only show as what a model was told."""
    report = Report()
    conversation: list[Message] = []
    turns = result.all_messages()
    first_new = len(turns) - len(result.new_messages())
    for position, turn in enumerate(turns):
        if turn.kind == "response":
            said = [Message("assistant", tuple(one for part in turn.parts for one in _parts("assistant", part)))]
            if position >= first_new:
                reason = "tool_calls" if turn.finish_reason == "tool_call" else turn.finish_reason
                report.add_completion(Completion(said[0], reason, _usage(turn.usage), turn.model_name), conversation)
        else:
            said = [_request(part) for part in turn.parts]
            report.add_messages(said)
            if turn.instructions and not conversation:
                said.insert(0, Message("system", tuple(text_parts("system", turn.instructions))))
        conversation = conversation + [message for message in said if message.parts]
    report.add_rest_of(result.usage)  # Agents that a tool handed `usage=ctx.usage` show only in the run's total.
    # A structured output arrives as a call of a tool that does not exist.
    report.spans = [span for span in report.spans if span.kind != "tool" or span.name != result._output_tool_name]
    report.answer = result.output
    report.error = _unfinished(result.output)
    return report


def _unfinished(output: Any) -> AgentError | None:
    from pydantic_ai import DeferredToolRequests

    if not isinstance(output, DeferredToolRequests):
        return None
    awaited = "approval" if output.approvals else "the result"
    tools = listing([call.tool_name for call in output.approvals or output.calls])
    return AgentError(f"The run stopped to wait for {awaited} of {tools}.")


def _usage(usage: Any) -> Usage:
    if not usage.input_tokens and not usage.output_tokens:  # Its counts start at 0, whether or not a server gives any.
        return Usage()
    cost = get(usage, "cost")
    reasoning = get(usage, "output_reasoning_tokens") or 0
    cached = usage.cache_read_tokens, usage.cache_write_tokens
    return Usage(usage.input_tokens, usage.output_tokens, None if cost is None else float(cost), *cached, reasoning)


def _request(part: Any) -> Message:
    role = "tool" if get(part, "tool_name") else _ROLES.get(part.part_kind, "user")
    return Message(role, tuple(_parts(role, part)))


def _parts(role: str, part: Any) -> list[Part]:
    kind = part.part_kind
    content = getattr(part, "content", None)
    if kind.endswith("tool-call"):
        return [ToolCall(part.tool_name, read_arguments(part.args or {}), part.tool_call_id)]
    if get(part, "tool_name"):
        has_failed = kind == "retry-prompt" or get(part, "outcome") not in (None, "success")
        return [ToolResult(part.tool_call_id, snapshot(content), has_failed)]
    if kind == "thinking":
        return [Reasoning(content)] if content else []
    parts: list[Part] = []
    for item in content if isinstance(content, list | tuple) else [content]:
        url = get(item, "data_uri", "url")
        parts += [media_in(url)] if url else text_parts(role, as_text(snapshot(item)))
    return parts
