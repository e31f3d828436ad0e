"""An agent on a LangGraph server."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalbench._util.values import as_text
from evalbench.errors import AgentError, EvalbenchError
from evalbench.models.protocols.base import Body, get
from evalbench.tasks.agents.frameworks import interrupted, read_json_result
from evalbench.tasks.agents.remote import RemoteAgent, parse, reported
from evalbench.tasks.agents.turns import Conversation
from evalbench.tracing.trace import paying_trace

_SECONDS_TO_CANCEL = 2


class langgraph(RemoteAgent):
    """A task that runs each case on a LangGraph server.

    Each trial has a thread of its own, so the graph's state lasts from turn to turn and cases do not affect each other.
    A graph that raises or stops at an interrupt fails its trial, and a trial that times out has its run cancelled.

    Args:
        url: The server, such as `"http://localhost:2024"`.
        assistant: The graph's name or the assistant's id.
        input: The column with the user's message, or a list of them.
        context: A column of dicts, added to the graph's first input beside `messages`.
        headers: Such as `{"x-api-key": key}`. They are not saved.
    """

    def __init__(
        self,
        url: str,
        *,
        assistant: str = "agent",
        input: str = "input",
        context: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(url, headers, input, context)
        self._assistant = assistant

    @property
    def parameters(self) -> dict[str, Any]:
        return {"assistant": self._assistant}

    def is_setup_fault(self, status: int, text: str) -> bool:
        """The graph reads a case only once its run has begun, so these are about the assistant or the address."""
        return status in (404, 422)

    async def reply(self, conversation: Conversation) -> Any:
        url = f"{self.url.rstrip('/')}/threads/{conversation.id}"
        seen = conversation.memory or set()
        given = ({} if conversation.memory else conversation.context) | {"messages": conversation.as_dicts()[-1:]}
        body = {"assistant_id": self._assistant, "input": given, "if_not_exists": "create", "on_disconnect": "cancel"}
        try:
            result = parse(await self.post(f"{url}/runs/wait", body))
        except asyncio.CancelledError:
            await self._cancel_runs(url)
            raise
        thread = await self._read_thread(url, delete=not conversation.has_several_turns)
        error = _error(result, thread)
        state = (get(thread, "values") or {}) if error else result
        # The state holds the whole conversation, and the earlier turns are already on record.
        messages = {get(one, "id") or f"{at} {one}": one for at, one in enumerate(get(state, "messages") or ())}
        conversation.memory = seen | set(messages)
        new = [message for key, message in messages.items() if key not in seen]
        if (report := read_json_result(state | {"messages": new}) if new else None) is None:
            raise error or AgentError("The graph's final state has no new message from the assistant.")
        report.error = error
        return conversation.take(report)

    async def _cancel_runs(self, url: str) -> None:
        """`on_disconnect` is not enough: the server misses a disconnect that comes while it sends a heartbeat."""
        with suppress(EvalbenchError, TimeoutError):  # The run may have ended, or never have been created.
            async with asyncio.timeout(_SECONDS_TO_CANCEL):
                for run in parse(await self.send("GET", f"{url}/runs")):
                    if get(run, "status") in ("pending", "running"):
                        await self.send("POST", f"{url}/runs/{run['run_id']}/cancel")

    async def _read_thread(self, url: str, *, delete: bool) -> Any:
        """The time that this takes is no part of the agent's latency."""
        clock = paying_trace().clock
        with clock.waiting_for():
            async with asyncio.timeout(clock.limit):
                thread = parse(await self.send("GET", f"{url}/state"))
                if delete:
                    with suppress(EvalbenchError):  # A key may be allowed to run threads but not to delete them.
                        await self.send("DELETE", url)
        return thread


def _error(result: Body, thread: Body) -> AgentError | None:
    """A run's result says only "An internal error occurred" of most errors, and nothing of `interrupt_before`."""
    if error := get(result, "__error__"):
        causes = [f"{task['error']} in {task['name']!r}" for task in get(thread, "tasks") or () if task.get("error")]
        return reported("; ".join(causes) or f"{get(error, 'error')}: {get(error, 'message') or as_text(error)}")
    waiting = [{"value": f"its next node is {node!r}"} for node in get(thread, "next") or ()]
    interrupts = get(result, "__interrupt__") or waiting
    return interrupted(interrupts) if interrupts else None
