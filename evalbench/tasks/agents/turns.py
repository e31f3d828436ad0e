"""Agents that take a user's turns one after another."""

import uuid
from abc import abstractmethod
from collections.abc import Callable, Collection
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from evalbench._util.background import in_thread
from evalbench._util.names import name_of
from evalbench._util.reasoning import split_reasoning
from evalbench._util.values import as_text, plain, require_text
from evalbench.core.messages import Message, Usage
from evalbench.errors import UsageError
from evalbench.models.protocols.base import get
from evalbench.models.protocols.chat import as_dicts
from evalbench.tasks.agents.frameworks import read_result, read_transcript
from evalbench.tasks.agents.reports import Report
from evalbench.tasks.agents.streams import resolve
from evalbench.tasks.base import Task
from evalbench.tracing.logs import log_output
from evalbench.tracing.steps import step
from evalbench.tracing.trace import paying_trace


@dataclass
class Conversation:
    """One trial's. `messages` ends with the turn to answer, and `memory` is the agent's to use."""

    context: dict[str, Any]
    has_several_turns: bool
    price: Callable[[Usage], float | None] | None = None
    messages: list[Message] = field(default_factory=list)
    report: Report = field(default_factory=Report)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    memory: Any = None

    @property
    def query(self) -> str:
        return self.messages[-1].text

    def as_dicts(self) -> list[dict[str, Any]]:
        """The messages, for the user's own code."""
        return as_dicts(self.messages)

    def take(self, report: Report) -> Any:
        """Make a framework's result this turn's report, and return its answer."""
        self.report = report
        return report.require_answer()


class Agent(Task):
    """Its input is one user message, or a list of them. The output is the answer to the last."""

    finds_input = True

    def __init__(self, input: str, context: str | None) -> None:
        self._input = input
        self._context = context

    @property
    def variables(self) -> Collection[str]:
        return [self._input, *filter(None, [self._context])]

    @abstractmethod
    async def reply(self, conversation: Conversation) -> Any:
        """The answer to the last message. What was done on the way goes in `conversation.report`."""

    async def run(self, /, **values: Any) -> Any:
        return await self.converse(values[self._input], values.get(self._context or ""))

    async def converse(self, given: Any, context: Any, price: Callable[[Usage], float | None] | None = None) -> Any:
        """`price` gives the cost of a call that the agent reports without one."""
        if not isinstance(context or {}, dict):
            raise UsageError(f"An agent's context must be a dict, not {type(context).__name__}.")
        said = given if isinstance(given, list) else [given]
        conversation = Conversation(context or {}, len(said) > 1, price)
        answer = None
        for turn in said:
            answer = await self.take_turn(conversation, as_text(require_text(turn, "The user's turn")))
        if conversation.has_several_turns:
            log_output("conversation", conversation.as_dicts())
        return answer

    async def take_turn(self, conversation: Conversation, said: str) -> Any:
        trace = paying_trace()
        first_span = len(trace.spans)
        number = len(conversation.messages) // 2 + 1
        conversation.messages.append(Message.of("user", said))
        conversation.report = Report()
        with step(f"turn {number}" if conversation.has_several_turns else self.name, said) as turn:
            try:
                turn.output = await self.reply(conversation)
            finally:  # What it did before it failed shows why, and was paid for.
                for span in conversation.report.spans:
                    if conversation.price and span.usage is not None and span.usage.cost is None:
                        span.usage = replace(span.usage, cost=conversation.price(span.usage))
                conversation.report.record(trace, since=first_span)
        _, answer = split_reasoning(as_text(plain(turn.output)))
        conversation.messages.append(Message.of("assistant", answer))
        return turn.output


class turns(Agent):
    """A task that plays a case's user turns, one by one, to an agent in this process.

        eb.agents.turns(lambda messages: graph.invoke({"messages": messages}), input="dialogue")

    Args:
        agent: A sync or async function from the conversation so far, as `{"role", "content"}` dicts, to
            the reply: text, messages, or a framework's result.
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
        return partial(self.agent, conversation.as_dicts())

    async def reply(self, conversation: Conversation) -> Any:
        result = await in_thread(partial(copy_context().run, self.job(conversation)))
        result = await resolve(result, paying_trace())
        done = read_result(result) or read_transcript([result] if get(result, "role") == "assistant" else result)
        return result if done is None else conversation.take(done)
