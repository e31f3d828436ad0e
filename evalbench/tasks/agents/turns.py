"""Agents that take a user's turns one after another."""

import inspect
import uuid
from abc import abstractmethod
from collections.abc import Callable, Collection
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from evalbench._util.background import in_thread
from evalbench._util.names import name_of
from evalbench._util.values import as_text, plain
from evalbench.errors import UsageError
from evalbench.tasks.agents.frameworks import read_result
from evalbench.tasks.agents.logs import absorb
from evalbench.tasks.agents.traces import Trace
from evalbench.tasks.base import Task
from evalbench.tracing.scope import current


@dataclass
class Conversation:
    """One trial's. `messages` ends with the turn to answer, and `memory` is the agent's to use."""

    context: dict[str, Any]
    turns: int
    messages: list[dict[str, Any]] = field(default_factory=list)
    trace: Trace = field(default_factory=Trace)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    memory: Any = None

    @property
    def query(self) -> str:
        return str(self.messages[-1]["content"])


class Agent(Task):
    """Its input is one user message, or a list of them. The output is the answer to the last."""

    finds_input = True

    def __init__(self, input: str, context: str | None) -> None:
        self._input, self._context = input, context

    @property
    def variables(self) -> Collection[str]:
        return [self._input, *filter(None, [self._context])]

    @abstractmethod
    async def reply(self, conversation: Conversation) -> Any:
        """The answer to the last message. What was done on the way goes in `conversation.trace`."""

    async def run(self, /, **values: Any) -> Trace:
        return await self.converse(values[self._input], values.get(self._context or ""))

    async def converse(self, given: Any, context: Any) -> Trace:
        if not isinstance(context or {}, dict):
            raise UsageError(f"An agent's context must be a dict, not {type(context).__name__}.")
        said = given if isinstance(given, list) else [given]
        conversation = Conversation(context or {}, len(said))
        trace = conversation.trace
        try:
            for turn in said:
                conversation.messages.append({"role": "user", "content": as_text(turn)})
                trace.answer = await self.reply(conversation)
                conversation.messages.append({"role": "assistant", "content": as_text(plain(trace.answer))})
        except Exception:
            if (scope := current.get()) is not None:  # What it did before it failed shows why, and was paid for.
                absorb(trace, scope)
            raise
        if len(said) > 1:
            trace.extras["conversation"] = conversation.messages
        return trace


class turns(Agent):
    """A task that plays a case's user turns, one by one, to an agent in this process.

        eb.agents.turns(lambda messages: graph.invoke({"messages": messages}), input="dialogue")

    Args:
        agent: A sync or async function from the conversation so far, as `{"role", "content"}` dicts, to
            the reply: text, or a framework's result.
        input: The column with the user's turns, as a list.
    """

    def __init__(self, agent: Callable[..., Any], *, input: str = "input") -> None:
        super().__init__(input, None)
        self.agent = agent

    @property
    def name(self) -> str:
        return name_of(self.agent, "agent")

    @property
    def source(self) -> str:
        return f"turns({self.name})"

    @property
    def code(self) -> Any:
        return self.agent

    def job(self, conversation: Conversation) -> Callable[[], Any]:
        return partial(self.agent, plain(conversation.messages))

    async def reply(self, conversation: Conversation) -> Any:
        result = await in_thread(partial(copy_context().run, self.job(conversation)))
        result = await result if inspect.isawaitable(result) else result
        return result if (done := read_result(result)) is None else conversation.trace.extend(done)
