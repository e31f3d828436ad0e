"""Any agent behind an HTTP endpoint."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from evalbench._util.names import listing
from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text, shorten
from evalbench.core.messages import Usage
from evalbench.core.spans import Span
from evalbench.errors import AgentError
from evalbench.models.protocols.base import get, read_usage
from evalbench.tasks.agents.frameworks import read_json_result
from evalbench.tasks.agents.remote import RemoteAgent, parse, reported
from evalbench.tasks.agents.reports import Report
from evalbench.tasks.agents.turns import Conversation

Picker = str | Callable[[Any], Any]

_ANSWER_KEYS = ("response", "output", "result", "answer")
_STEP_KEYS = ("steps", "tool_calls", "toolCalls", "intermediate_steps")
_NAME_KEYS = ("tool", "tool_name", "toolName", "action", "name")


class http(RemoteAgent):
    """A task that POSTs each case to an agent, and reads its answer, tool calls and usage.

        eb.agents.http("http://localhost:8000/chat")
        eb.agents.http(url, request=lambda query, context: {"text": query}, answer="data.reply")

    By default it sends `{"query", "context"}` and reads EvalView's shape: the answer under `response`,
    `output`, `result` or `answer`, and optional `steps`, `tokens` and `cost`. A framework's result as JSON
    works too. An error inside a 200 fails the trial. With several user turns, the context also has
    `session_id` and the earlier `messages`. Replies are never cached.

    Args:
        url: The endpoint.
        input: The column with the user's message, or a list of them.
        context: A column of dicts to send along.
        headers: Such as `{"Authorization": f"Bearer {key}"}`. They are not saved.
        stream: The agent speaks EvalView's JSON lines.
        request: A function from the query and the context to the JSON to send.
        answer: Where the answer is: a dotted path such as `"choices.0.text"`, or a function of the reply.
        tool_calls: The same, for the list of tool calls.
    """

    def __init__(
        self,
        url: str,
        *,
        input: str = "input",
        context: str | None = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
        request: Callable[[str, dict[str, Any]], Any] | None = None,
        answer: Picker | None = None,
        tool_calls: Picker | None = None,
    ) -> None:
        super().__init__(url, headers, input, context)
        self._stream = stream
        self._answer = answer
        self._tool_calls = tool_calls
        self._request = request or (_stream_request if stream else _request)

    @property
    def code(self) -> Any:
        return self._request, self._answer, self._tool_calls

    async def reply(self, conversation: Conversation) -> Any:
        history = {"session_id": conversation.id, "messages": conversation.as_dicts()[:-1]}
        context = conversation.context | history if conversation.has_several_turns else conversation.context
        text = await self.post(self.url, self._request(conversation.query, context))
        return _read_lines(text, conversation.report) if self._stream else self._read(parse(text), conversation)

    def _read(self, reply: Any, conversation: Conversation) -> Any:
        known = read_json_result(reply) if self._answer is None else None
        if known is not None:
            return conversation.take(known)
        report = conversation.report
        steps = get(reply, *_STEP_KEYS) if self._tool_calls is None else _pick(reply, self._tool_calls)
        report.spans += [_tool_call(step) for step in steps or ()]
        _add_usage(reply, steps or (), report)
        if metrics := get(reply, "metrics"):
            report.logged["metrics"] = metrics
        if get(reply, "error") or get(reply, "success") is False or get(reply, "status") in ("error", "failed"):
            raise reported(get(reply, "error", "message") or reply)
        if self._answer is not None:
            return _pick(reply, self._answer)
        if not isinstance(reply, dict):
            return reply
        if not reply.keys() & set(_ANSWER_KEYS):
            raise AgentError(
                f"The reply has no answer under {listing(_ANSWER_KEYS)}, only {listing(reply)}. Pass answer=."
            )
        answer = get(reply, *_ANSWER_KEYS)
        return "" if answer is None else answer


def _request(query: str, context: dict[str, Any]) -> Any:
    return {"query": query, "context": context, "enable_tracing": True}


def _stream_request(query: str, context: dict[str, Any]) -> Any:
    return {"message": query, "prompt": query, "route": "conversational", "userId": "evalbench"} | context


def _pick(reply: Any, picker: Picker) -> Any:
    if callable(picker):
        return picker(reply)
    for step in picker.split("."):
        try:
            reply = reply[int(step) if isinstance(reply, list) else step]
        except (LookupError, TypeError, ValueError):
            raise AgentError(f"The reply has no {step!r}, which the path {picker!r} needs.") from None
    return reply


def _tool_call(step: Any) -> Span:
    if isinstance(step, str):
        return Span("tool", step, input={})
    if isinstance(step, list) and len(step) == 2:  # LangChain's pair of an action and what it returned.
        return replace(_tool_call(step[0]), output=step[1])
    call = get(step, "function") or step
    arguments = read_arguments(get(call, "parameters", "params", "arguments", "args", "input", "tool_input") or {})
    if (name := get(call, *_NAME_KEYS)) is None:
        raise AgentError(f"A step names no tool under {listing(_NAME_KEYS)}: {shorten(as_text(step), 200)}")
    result = get(step, "output", "result")
    return Span("tool", str(name), input=arguments, output=result, error=_error_of(step), call_id=get(step, "id"))


def _error_of(step: Any) -> str | None:
    error = get(step, "error") or ("it reported no success" if get(step, "success") is False else None)
    return error and as_text(error)


def _add_usage(reply: Any, steps: Any, report: Report) -> None:
    meta = get(reply, "metadata", "meta")
    stated = next((cost for cost in (get(reply, "cost"), get(meta, "cost")) if cost is not None), None)
    of_steps = [cost for step in steps if (cost := get(step, "cost")) is not None]
    cost = sum(map(float, of_steps)) if stated is None and of_steps else stated
    tokens = get(reply, "tokens") or get(meta, "tokens")
    usage = _tokens(tokens) if tokens else read_usage(get(reply, "usage"))
    report.add_usage(
        replace(usage, cost=None if cost is None else float(cost)), get(reply, "model") or get(meta, "model")
    )


def _tokens(given: Any) -> Usage:
    """EvalView counts cached tokens apart from the input, and takes a bare number as output."""
    if not isinstance(given, dict):
        return Usage(0, int(given))
    fresh, written, cached = (int(get(given, kind, f"{kind}_tokens") or 0) for kind in ("input", "output", "cached"))
    return Usage(fresh + cached, written, cache_read_tokens=cached)


def _read_lines(text: str, report: Report) -> str:
    answer = ""
    last_call = None
    for kind, data in _events(text):
        if kind == "tool_call":
            last_call = _tool_call(data)
            report.spans.append(last_call)
        elif kind == "step_narration" and get(data, "toolName"):
            report.add_tool_call(data["toolName"], {}, get(data, "text"))
            last_call = report.spans[-1]
        elif kind == "tool_result" and last_call is not None:
            last_call.output = get(data, "output", "result")
            last_call.error = _error_of(data)
        elif kind == "token":
            answer += get(data, "token") or ""
        elif kind in ("final_message", "message_complete"):
            answer = get(data, "text", "content") or ""
        elif kind == "usage":
            report.add_usage(replace(_tokens(data), cost=get(data, "cost")), get(data, "model"))
        elif kind == "error":
            raise reported(get(data, "error") or data)
    return answer


def _events(text: str) -> Iterator[tuple[Any, Any]]:
    if re.match(r"\s*(<!doctype|<html)|(:.*\n\s*)?(data|event):", text[:2000], re.IGNORECASE):
        raise AgentError(f"The agent sent a web page or server-sent events, not JSON lines: {shorten(text, 200)!r}")
    for line in filter(str.strip, text.split("\n")):
        try:
            event = json.loads(line)
        except ValueError:
            if line.startswith("{"):
                raise AgentError(f"The agent's stream has a broken line: {shorten(line, 200)!r}") from None
            event = None
        yield (event.get("type"), event.get("data", event)) if isinstance(event, dict) else ("token", {"token": line})
