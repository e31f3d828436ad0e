"""A Dify app."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalbench._util.parsing import read_arguments
from evalbench.core.messages import Usage
from evalbench.errors import AgentError, SetupError, Unavailable
from evalbench.models.protocols.base import Body, get, read_usage
from evalbench.models.protocols.streams import read_events
from evalbench.tasks.agents.remote import RemoteAgent, parse, reported
from evalbench.tasks.agents.reports import Report
from evalbench.tasks.agents.turns import Conversation

# Dify gives these codes a 400, or puts them in its stream.
_SETUP_FAULTS = (
    "provider_quota_exceeded",
    "provider_not_initialize",
    "model_currently_not_support",
    "app_unavailable",
    "not_chat_app",
    "not_workflow_app",
)


class dify(RemoteAgent):
    """A task that runs each case through a Dify chat app, agent or workflow.

    It always uses streaming, because Dify's agents require it and tool calls are reported only in the stream.

    Args:
        url: The API's root, such as `"https://api.dify.ai/v1"`.
        api_key: The app's key. It is not saved.
        workflow: For a workflow, the name of the input variable that takes the user's message. The output
            is then the workflow's, or its one value if it has only one.
        input: The column with the user's message, or a list of them.
        context: A column of dicts, sent as the app's `inputs`.
        headers: Further HTTP headers.
    """

    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        workflow: str | None = None,
        input: str = "input",
        context: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        authorization = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        super().__init__(url, authorization | dict(headers or {}), input, context)
        self._workflow = workflow

    async def reply(self, conversation: Conversation) -> Any:
        body: Body = {"inputs": conversation.context, "user": "evalbench", "response_mode": "streaming"}
        if self._workflow:
            path = "workflows/run"
            body["inputs"] = conversation.context | {self._workflow: conversation.query}
        else:
            path = "chat-messages"
            body["query"] = conversation.query
            body["conversation_id"] = conversation.memory or ""
        text = await self.post(f"{self.url.rstrip('/')}/{path}", body)
        events = [parse(event.data) for event in read_events(text)] or [_as_event(parse(text))]
        conversation.memory = next(filter(None, (event.get("conversation_id") for event in events)), None)
        _add_tool_calls(events, conversation.report)
        return self._answer(events, conversation.report)

    def is_setup_fault(self, status: int, text: str) -> bool:
        return get(read_arguments(text), "code") in _SETUP_FAULTS

    def _answer(self, events: list[Body], report: Report) -> Any:
        answer = ""
        is_agent = any(event.get("event") == "agent_message" for event in events)
        for event in events:
            kind = event.get("event")
            data = event.get("data") or {}
            if kind == "error" or (kind == "workflow_finished" and data.get("status") in ("failed", "stopped")):
                error = reported(get(event, "message") or get(data, "error", "status"))
                if event.get("code") in _SETUP_FAULTS:
                    raise SetupError(str(error))
                raise Unavailable(str(error)) if event.get("status") == 429 else error
            if kind in ("human_input_required", "workflow_paused"):
                raise AgentError("The Dify app paused to wait for a person.")
            text = event.get("answer") or ""
            if kind == "message_replace":
                answer = text
            elif kind == "message" and is_agent:  # An agent closes with its whole answer.
                answer = text or answer
            elif kind in ("message", "agent_message"):
                answer += text
            if kind == "workflow_finished" and self._workflow:
                report.add_usage(Usage(0, data.get("total_tokens")))
                outputs = data.get("outputs") or {}
                return next(iter(outputs.values())) if len(outputs) == 1 else outputs
            if kind == "message_end" or (kind == "message" and "metadata" in event):
                usage = get(get(event, "metadata"), "usage")
                price = get(usage, "total_price") if get(usage, "currency") in (None, "USD") else None
                report.add_usage(replace(read_usage(usage), cost=float(price or 0) or None))  # Dify says 0 for unknown.
                return answer
        raise AgentError("Dify's stream ended before its answer did.")


def _as_event(blocking_reply: Body) -> Body:
    return {"event": "workflow_finished" if "data" in blocking_reply else "message"} | blocking_reply


def _add_tool_calls(events: list[Body], report: Report) -> None:
    # A thought is sent again each time that it grows.
    thoughts = {event.get("id"): event for event in events if event.get("event") == "agent_thought"}
    for thought in thoughts.values():
        for name in filter(None, (thought.get("tool") or "").split(";")):
            arguments, result = (_part(thought.get(key), name) for key in ("tool_input", "observation"))
            report.add_tool_call(name, arguments, result)
    for event in events:
        kind = event.get("event")
        data = event.get("data") or {}
        if kind == "node_finished" and data.get("node_type") == "tool":
            report.add_tool_call(data.get("title", ""), data.get("inputs"), data.get("outputs"), data.get("error"))
        # An agent node logs each call as it starts and as it ends. Its strategies name the parts differently.
        elif kind == "agent_log" and data.get("label", "").startswith("CALL ") and data.get("status") != "start":
            call = data.get("data") or {}
            call = call["output"] if get(call.get("output"), "tool_call_name") else call
            arguments = read_arguments(get(call, "tool_call_input", "tool_call_args", "tool_args") or {})
            result = get(call, "tool_response", "output")
            error = get(data, "error") or get(call, "error")
            report.add_tool_call(data["label"].removeprefix("CALL "), arguments, result, error)


def _part(text: Any, tool: str) -> Any:
    by_tool = read_arguments(text)
    return by_tool.get(tool, by_tool) if isinstance(by_tool, dict) else by_tool
