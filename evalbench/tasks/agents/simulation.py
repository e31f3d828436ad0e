"""A model that plays the user."""

import asyncio
import inspect
import re
from collections.abc import Callable, Collection
from contextvars import copy_context
from functools import partial
from typing import Any

from evalbench._util.names import require_count
from evalbench._util.values import as_text, plain
from evalbench.core.cases import Cases
from evalbench.core.messages import Completion, Message, total_usage
from evalbench.core.results import SIMULATED_USER
from evalbench.errors import ModelError, SetupError, Unavailable, UsageError
from evalbench.models.backend import Answer, Call
from evalbench.models.chat import Chat
from evalbench.models.gateway import afetch
from evalbench.models.model import Model
from evalbench.models.protocols.chat import as_dicts
from evalbench.tasks.agents.turns import Agent, Conversation, turns
from evalbench.tasks.base import Task
from evalbench.tasks.prompt import Prompt
from evalbench.tracing.clock import Clock
from evalbench.tracing.logs import log_output
from evalbench.tracing.trace import Origin, Place, Trace, current, paying_trace

_DONE = re.compile(r"""[*`"']{0,3}(?:\[DONE\]|(?:[\[【](?i:done)[\]】]|\ADONE)(?=\W{0,5}\Z))[*`"'.]{0,5}""")
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_GREETING = "Hello. How can I help you?"
_INSTRUCTIONS = """\
You play a user who is talking to an assistant. This is who you are and what you want:

{user}

Write only the user's next message, as that person would. Give details when they are asked for, and make none up. \
Once your goal has been met, or clearly cannot be, reply with [DONE] and nothing else."""


class simulate(Task):
    """A task in which a model plays the user, and talks to your agent until the user's goal is met.

        eb.agents.simulate(agent, user="You want a refund for order {{ order }}.", model="openai/gpt-6-luna")

    The output is the agent's last answer. `output.conversation` has all the turns, for a judge's `state`, and
    `output.ended_by` is `user` or `max_turns`. The simulated user's cost and time are no part of the agent's, and its
    replies are cached. If it fails, the trial is a gap and not a failure.

    To set something up for each conversation, call it inside your own task, with the columns and any further arguments
    of the agent: `talk(order=order, db=fresh_database())`. An async task awaits `talk.run(...)`.

    Args:
        agent: A function from the conversation so far, as `{"role", "content"}` dicts, to the reply. Its further
            parameters are filled from the data's columns. It may also be a remote agent, or a `Prompt` in which
            `{{ messages }}` stands for the conversation.
        user: A template that says who the user is and what they want. Its variables are the data's columns.
        model: The model that plays the user.
        max_turns: The most messages that the user sends.
        **params: Sent to that model.
    """

    def __init__(
        self, agent: Callable[..., Any] | Agent, *, user: str, model: str | Model, max_turns: int = 10, **params: Any
    ) -> None:
        from evalbench.tasks.templates import Template

        require_count("max_turns", max_turns)
        if isinstance(agent, Prompt) and "messages" not in agent.variables:
            raise UsageError("A prompt needs {{ messages }} for the conversation, as in Prompt('{{ messages }}', ...).")
        if not callable(agent):
            raise UsageError(f"simulate takes a function, a Prompt or a remote agent, not {agent!r}.")
        self._agent = agent
        self._user = user
        self._max_turns = max_turns
        self._template = Template(user)
        self._chat = Chat(model, None, params)
        self.model = self._chat.model

    @property
    def name(self) -> str:
        return self._agent.name if isinstance(self._agent, Task) else turns(self._agent).name

    @property
    def variables(self) -> Collection[str]:
        return sorted({*self._template.variables, *self._agents_columns})

    @property
    def source(self) -> str:
        agent = self._agent.source if isinstance(self._agent, Task) else self.name
        return f"{agent}\n\n[simulated user]\n{self._user}"

    @property
    def parameters(self) -> dict[str, Any]:
        own = self._agent.parameters if isinstance(self._agent, Task) else {}
        return own | {"user": self._chat.description, "max_turns": self._max_turns}

    @property
    def route(self) -> object:
        return self._chat.route

    @property
    def code(self) -> Any:
        return self._agent

    def prepare(self, cases: Cases) -> None:
        self._chat.prepare()
        if isinstance(self._agent, Task):
            self._agent.prepare(cases)

    async def run(self, /, **values: Any) -> Any:
        trace = paying_trace()
        columns = {name: values[name] for name in self._agents_columns}
        user = Trace(trace.run, Origin("user", SIMULATED_USER, trace.origin.case, trace.origin.repeat))
        agent = self._as_agent(columns)
        context = next(iter(columns.values()), None) if agent is self._agent else None
        conversation = Conversation(context or {}, has_several_turns=True)
        instructions = _INSTRUCTIONS.format(user=self._template.render(values))
        answer = None
        ended_by = "max_turns"
        try:
            for _ in range(self._max_turns):
                text = await self._next_message(conversation, instructions, trace, user)
                is_first = not conversation.messages
                if said := _DONE.sub("", text).strip():  # Words beside the mark may be what the agent waits for.
                    answer = await agent.take_turn(conversation, said)
                if not is_first and (not text or _DONE.search(text)):
                    ended_by = "user"
                    break
            log_output("ended_by", ended_by)
            return answer
        finally:
            log_output("conversation", conversation.as_dicts())
            trace.paid += user.paid
            trace.user_usage = total_usage([trace.user_usage, *(span.usage for span in user.spans)])

    @property
    def _agents_columns(self) -> list[str]:
        if isinstance(self._agent, Agent):
            return list(self._agent.variables)[1:]
        if isinstance(self._agent, Prompt):
            return [name for name in self._agent.variables if name != "messages"]
        further = list(inspect.signature(self._agent).parameters.values())[1:]
        return [one.name for one in further if one.default is one.empty and one.kind in _NAMED]

    def _as_agent(self, columns: dict[str, Any]) -> Agent:
        agent = self._agent
        if isinstance(agent, Prompt):
            return turns(partial(_ask, agent, columns, []))
        return agent if isinstance(agent, Agent) else turns(partial(agent, **columns))

    async def _next_message(self, conversation: Conversation, instructions: str, trace: Trace, user: Trace) -> str:
        """To the model that plays the user, the agent is the one who asks."""
        swapped = {"user": "assistant", "assistant": "user"}
        history = [Message.of(swapped[turn.role], turn.text or "(no reply)") for turn in conversation.messages]
        call = self._chat.call([Message.of("user", _GREETING), *history], instructions)
        call.check = lambda answer: self._read(answer.completion, is_first=not history)
        try:
            with trace.clock.waiting_for():
                return self._read((await _fetch_as(user, call, trace.clock.limit)).completion, is_first=not history)
        except SetupError:
            raise
        except ModelError as error:
            raise Unavailable(f"The simulated user failed: {error}") from None

    def _read(self, completion: Completion, *, is_first: bool) -> str:
        """After its first message, a user who has nothing more to say ends the conversation."""
        is_silent = not completion.message.text.strip() and not completion.refusal
        if is_silent and not is_first and completion.finish_reason in ("stop", None):
            return ""
        text = as_text(plain(self._chat.read(completion))).strip()
        if not text or (is_first and _DONE.fullmatch(text)):
            raise ModelError("it said nothing.")
        return text


async def _ask(prompt: Prompt, columns: dict[str, Any], history: list[Any], conversation: list[Any]) -> Any:
    """`history` is the conversation as the prompt knows it, with the tool calls and results of earlier turns."""
    history.append(conversation[-1])
    messages = prompt.messages(messages=history, **columns)
    sent = len(messages)
    answer = await prompt.answer(messages)
    history += as_dicts(messages[sent:] or [Message.of("assistant", as_text(plain(answer)))])
    return answer


async def _fetch_as(user: Trace, call: Call, limit: float | None) -> Answer:
    """Each of the user's replies may take as long as a whole trial, not counting rate limits."""
    user.clock = Clock(limit)
    context = copy_context()
    context.run(current.set, Place(user))
    answer = asyncio.create_task(afetch(call), context=context)
    try:
        while not (await asyncio.wait([answer], timeout=0.1))[0]:
            if user.clock.is_overdue:
                for pending in user.clock.pending:
                    pending.abort()
                raise ModelError(f"it had not answered after {limit:g} seconds.")
        return answer.result()
    finally:
        answer.cancel()
