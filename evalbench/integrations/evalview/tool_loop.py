"""A bare model as an agent, with tools that give fixed results."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalbench._util.values import as_text
from evalbench.errors import AgentError
from evalbench.models.chat import achat
from evalbench.models.model import Model
from evalbench.tasks.agents.turns import Agent, Conversation

_MOST_ROUNDS = 10


class ToolLoop(Agent):
    """`tools` are in Anthropic's form, each with the `mock_response` that a call to it gets."""

    def __init__(
        self, model: Model, tools: Sequence[Mapping[str, Any]], system: str | None, max_tokens: int | None
    ) -> None:
        super().__init__("input", None)
        self._model, self._system, self._max_tokens = model, system, max_tokens
        self._results = {tool["name"]: tool.get("mock_response", "done") for tool in tools}
        self._tools = [
            {
                "type": "function",
                "function": {
                    "name": tool["name"],
                    "description": tool.get("description", ""),
                    "parameters": tool.get("input_schema") or tool.get("parameters") or {"type": "object"},
                },
            }
            for tool in tools
        ]

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def source(self) -> str:
        return f"{self._model!r}\n{self._system or ''}".strip()

    async def reply(self, conversation: Conversation) -> Any:
        messages = conversation.memory = [*(conversation.memory or ()), conversation.messages[-1]]
        system = conversation.context.get("system_prompt", self._system)
        for _ in range(_MOST_ROUNDS):
            reply = await achat(
                messages, model=self._model, system=system, tools=self._tools or None, max_tokens=self._max_tokens
            )
            messages.append(reply.message)
            if not reply.tool_calls:
                return str(reply)
            for call in reply.tool_calls:
                result = as_text(self._results.get(call.name, f"There is no tool {call.name!r}."))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        raise AgentError(f"The model was still calling tools after {_MOST_ROUNDS} rounds.")
