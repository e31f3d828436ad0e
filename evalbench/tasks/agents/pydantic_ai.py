"""Reading the result of a pydantic-ai run."""

from typing import Any

from evalbench._util.names import listing
from evalbench.core.messages import Completion, Message
from evalbench.errors import AgentError
from evalbench.models.protocols.base import get, text_parts
from evalbench.models.protocols.pydantic_ai import finish_reason, read_part, read_usage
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
            said = [Message("assistant", tuple(one for part in turn.parts for one in read_part("assistant", part)))]
            if position >= first_new:
                reason = finish_reason(turn.finish_reason)
                report.add_completion(
                    Completion(said[0], reason, read_usage(turn.usage), turn.model_name), conversation
                )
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


def _request(part: Any) -> Message:
    role = "tool" if get(part, "tool_name") else _ROLES.get(part.part_kind, "user")
    return Message(role, tuple(read_part(role, part)))
