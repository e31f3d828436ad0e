"""A prompt template as a task."""

import asyncio
import math
import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

from evalbench._util.literals import as_structure
from evalbench._util.media import map_media
from evalbench._util.names import find_column, listing, name_of, require_count
from evalbench._util.reportable import FixedOutput, text_html
from evalbench._util.values import as_text, plain, require_text, shorten
from evalbench.core.cases import Cases
from evalbench.core.messages import Completion, Message
from evalbench.errors import UsageError
from evalbench.models.backend import Call
from evalbench.models.chat import Chat
from evalbench.models.content import InlineMedia
from evalbench.models.gateway import afetch, fetch
from evalbench.models.model import Model
from evalbench.models.protocols import messages_to_send
from evalbench.tasks.base import Task
from evalbench.tasks.tools import Tool, check_names, run_tools

PromptTemplate = str | Sequence[Mapping[str, Any] | str]

_LONE_VARIABLE = re.compile(r"\s*\{\{\s*(\w+)\s*\}\}\s*")
_ROLES = ("system", "developer", "user", "assistant", "tool")
_SHAREGPT_ROLES = {"system": "system", "human": "user", "user": "user", "gpt": "assistant", "assistant": "assistant"}
_TURN_KEYS = {"content", "tool_calls"}
_SINGLE_BRACES = re.compile(r"(?<!\{)\{\s*(\w[\w ]*?)\s*\}(?!\})")


class Prompt(Task):
    """A Jinja template and a model, as a task. Its variables are filled from the data's columns.

        eb.Prompt("Translate to French: {{ text }}", model="openai/gpt-6-luna")

    Dicts and lists are written as JSON, `Media` and images are sent as attachments, and a missing value is left blank.
    Single braces are plain text. In a run, replies are cached, so running a cell again is free and an edit pays only
    for what it changed. To try one input without the cache, call it: `prompt(text="Hello")`.

    Args:
        template: The user message, or a list of `{"role": ..., "content": ...}` dicts whose contents are
            templates. If a column holds a list of messages, a template or an item that is only its
            variable, such as `"{{ history }}"`, sends them as a conversation.
        model: A name such as `"openai/gpt-6-luna"` or `"local"`, or a `Model`.
        system: A template for the system message.
        schema: A JSON Schema or a pydantic model. The output is then the parsed reply, and a reply that
            does not fit fails its trial.
        tools: Functions, sync or async, that the model may call. Their signatures and docstrings describe them to it.
            Calls made together run side by side, and an error goes back to the model. Tools are never cached.
        max_steps: The most model calls in one trial. If the model is still calling tools then, the trial fails.
        **params: Sent to the provider, as in `max_tokens=200` or `reasoning_effort="low"`. With `logprobs=True`, the
            probability of the answer is recorded as `output.confidence`.
    """

    def __init__(
        self,
        template: PromptTemplate,
        *,
        model: str | Model,
        system: str | None = None,
        schema: Mapping[str, Any] | type | None = None,
        tools: Sequence[Any] | None = None,
        max_steps: int = 10,
        **params: Any,
    ) -> None:
        from evalbench.tasks.templates import Template

        self.template = template
        self.system = system
        self.schema = schema
        self.params = params
        require_count("max_steps", max_steps)
        self.tools = tools
        self.max_steps = max_steps
        if callable(tools):
            raise UsageError("tools is a list of functions, as in tools=[search].")
        self._tools = [Tool.of(tool) for tool in tools or () if not isinstance(tool, Mapping)]
        check_names(self._tools)
        definitions = [
            *(tool.definition for tool in self._tools),
            *(tool for tool in tools or () if isinstance(tool, Mapping)),
        ]
        self._chat = Chat(model, schema, params | {"tools": definitions or None})
        self.model = self._chat.model
        self._turns = _turns(template, system)
        lone = _LONE_VARIABLE.fullmatch(template) if isinstance(template, str) else None
        self._lone_variable = lone[1] if lone else None
        self._template = Template([turn if isinstance(turn, dict) else None for turn in self._turns])

    @property
    def name(self) -> str:
        return "prompt"

    @property
    def variables(self) -> Collection[str]:
        return sorted(self._template.variables | {turn for turn in self._turns if isinstance(turn, str)})

    @property
    def source(self) -> str:
        return "\n\n".join(
            f"{{{{ {turn} }}}}" if isinstance(turn, str) else f"[{turn['role']}]\n{as_text(turn.get('content'))}"
            for turn in self._turns
        )

    @property
    def parameters(self) -> dict[str, Any]:
        return self._chat.description | ({"max_steps": self.max_steps} if self._tools else {})

    @property
    def code(self) -> Any:
        return {name_of(tool, ""): tool for tool in self.tools or () if callable(tool)} or None

    @property
    def route(self) -> object:
        return self._chat.route

    def replace(self, **changes: Any) -> "Prompt":
        """A copy with other settings: `prompt.replace(model="local", temperature=1)`."""
        return Prompt(**self._arguments | changes)

    @property
    def _arguments(self) -> dict[str, Any]:
        own = ("template", "model", "system", "schema", "tools", "max_steps")
        return {name: getattr(self, name) for name in own} | self.params

    def render(self, /, **values: Any) -> list[dict[str, Any]]:
        """The messages that these values would send."""
        # pandas gives NaN for an empty cell.
        values = {
            name: None if type(value) is float and math.isnan(value) else value for name, value in plain(values).items()
        }
        if missing := [name for name in self.variables if name not in values]:
            raise UsageError(f"The prompt needs a value for {', '.join(missing)}.")
        media = InlineMedia()
        turns = [
            turn | {"content": media.content(turn["content"])} if "content" in (turn or ()) else turn
            for turn in self._template.render(media.marked(values))
        ]
        conversation: Any = _from_sharegpt(as_structure(values[self._lone_variable])) if self._lone_variable else None
        if _is_conversation(conversation):
            return [*turns[:-1], *conversation]
        messages = []
        for turn, rendered in zip(self._turns, turns, strict=True):
            if not isinstance(turn, str):
                messages.append(rendered)
            elif isinstance(history := as_structure(values[turn]) or [], list):
                messages += _from_sharegpt(history)
            else:
                raise UsageError(f"{turn!r} must hold a list of messages, not {shorten(repr(history), 80)}.")
        return messages

    def prepare(self, cases: Cases) -> None:
        if not self.variables:
            for name in _SINGLE_BRACES.findall(self.source):
                if find_column(name, cases.columns):
                    raise UsageError(
                        f"The prompt has {{{name}}}, which is plain text, so every case would get the same "
                        f"prompt. Write {{{{ {name.replace(' ', '_')} }}}}."
                    )
        self._refuse_what_cannot_be_sent(cases)
        self._chat.prepare()

    def _refuse_what_cannot_be_sent(self, cases: Cases) -> None:
        """A template may use only a part of a value, so rendering it is what tells. One row of each kind is tried."""
        columns = {name: column for name in self.variables if (column := find_column(name, cases.columns))}
        kinds: set[object] = set()
        for row in cases.rows if len(columns) == len(self.variables) else ():
            values = {name: row[column] for name, column in columns.items()}
            known = len(kinds)
            map_media(values, lambda media: kinds.add((media.kind, media.url is None)))
            for name, value in values.items():
                try:
                    require_text(value, "")
                except UsageError:
                    kinds.add(name)
            if len(kinds) > known:
                try:
                    self.call(**values)
                except UsageError as error:
                    suspects = [column for name, column in columns.items() if name in kinds]
                    raise UsageError(f"{error} See the column {listing(suspects)}." if suspects else error) from None

    def messages(self, /, **values: Any) -> list[Message]:
        return messages_to_send(self.render(**values))

    def call(self, /, **values: Any) -> Call:
        return self._chat.call(self.messages(**values))

    def read(self, completion: Completion) -> Any:
        return self._chat.read(completion)

    async def run(self, /, **values: Any) -> Any:
        return await self.answer(self.messages(**values))

    async def answer(self, messages: list[Message]) -> Any:
        """With tools, their calls, their results and the reply are appended to `messages`."""
        if self.tools:
            return await run_tools(self._chat, messages, self._tools, self.max_steps)
        return self.read((await afetch(self._chat.call(messages))).completion)

    def __call__(self, /, **values: Any) -> Any:
        if self.tools:
            with ThreadPoolExecutor(1) as pool:  # This thread may have a running loop, as a notebook's does.
                return pool.submit(copy_context().run, lambda: asyncio.run(self.run(**values))).result()
        return self.read(fetch(self.call(**values)).completion)

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled templates cannot be pickled, and a function that calls a prompt may go to a cluster."""
        return partial(Prompt, **self._arguments), ()

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        """Its examples may have been made from any column."""
        return FixedOutput(text_html(repr(self)), ["prompt"])._repr_mimebundle_()

    def __repr__(self) -> str:
        settings = {"model": self.model.name, "system": self.system}
        settings |= {name: value for name, value in self.parameters.items() if name in self.params}
        given = "".join(f", {name}={value!r}" for name, value in settings.items() if value is not None)
        tools = f", tools=[{', '.join(tool.name for tool in self._tools)}]" if self._tools else ""
        return f"Prompt({self.template!r}{given}{tools})"


def _is_conversation(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and turn.get("role") in _ROLES and turn.keys() & _TURN_KEYS for turn in value)
    )


def _from_sharegpt(value: Any) -> Any:
    """Turns with `from` and `value` as messages. Anything else passes unchanged."""
    if not isinstance(value, list) or not all(
        isinstance(turn, dict) and {"from", "value"} <= set(turn) for turn in value
    ):
        return value
    roles = [_SHAREGPT_ROLES.get(str(turn["from"]).lower()) for turn in value]
    if not any(roles):
        return value
    if None in roles:
        raise UsageError(f"A turn is from one of {listing(_SHAREGPT_ROLES)}, not {value[roles.index(None)]['from']!r}.")
    return [{"role": role, "content": turn["value"]} for role, turn in zip(roles, value, strict=True)]


def _turns(template: PromptTemplate, system: str | None) -> list[dict[str, Any] | str]:
    """Each is a message, or the name of a column of messages."""
    given = [{"role": "user", "content": template}] if isinstance(template, str) else plain(template)
    if not isinstance(given, list | tuple) or not given:
        raise UsageError(f"A prompt is text or a list of messages, not {shorten(repr(template), 80)}.")
    turns: list[dict[str, Any] | str] = [{"role": "system", "content": system}] if system else []
    for turn in given:
        if isinstance(turn, dict) and "role" in turn:
            turns.append(turn)
        elif isinstance(turn, str) and _LONE_VARIABLE.fullmatch(turn):
            turns.append(_LONE_VARIABLE.sub(r"\1", turn))
        else:
            raise UsageError(f"A message is a dict with a role and content, not {shorten(repr(turn), 80)}.")
    return turns
