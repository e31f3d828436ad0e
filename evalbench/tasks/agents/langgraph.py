"""An agent on a LangGraph server."""

from collections.abc import Mapping
from typing import Any

from evalbench.errors import AgentError
from evalbench.models.protocols.base import get
from evalbench.tasks.agents.frameworks import read_json_result
from evalbench.tasks.agents.remote import RemoteAgent, parse, reported
from evalbench.tasks.agents.turns import Conversation


class langgraph(RemoteAgent):
    """A task that runs each case on a LangGraph server, in no thread, so that cases cannot meet.

    Args:
        url: The server, such as `"http://localhost:2024"`.
        assistant: The graph's name or the assistant's id.
        input: The column with the user's message, or a list of them.
        context: A column of dicts, added to the graph's input beside `messages`.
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

    async def reply(self, conversation: Conversation) -> Any:
        messages = [*(conversation.memory or ()), conversation.messages[-1]]
        body = {"assistant_id": self._assistant, "input": conversation.context | {"messages": messages}}
        state = parse(await self.post(f"{self.url.rstrip('/')}/runs/wait", body))
        if error := get(state, "__error__"):
            raise reported(error)
        conversation.memory = get(state, "messages") or []
        # The state holds the whole conversation, and the earlier turns are already on record.
        last_said = max(
            (at for at, message in enumerate(conversation.memory) if get(message, "type") == "human"), default=-1
        )
        if (done := read_json_result(state | {"messages": conversation.memory[last_said + 1 :]})) is None:
            raise AgentError("The graph's final state has no new message from the assistant.")
        return conversation.take(done)
