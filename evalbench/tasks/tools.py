"""Python functions as a model's tools, and the loop that runs them."""

import asyncio
import inspect
import time
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

from evalbench._util.background import in_thread
from evalbench._util.names import listing, name_of, suggest
from evalbench._util.tracebacks import describe
from evalbench._util.values import as_text, plain, require_text, shorten
from evalbench.core.messages import Media, Message, ToolCall, ToolResult
from evalbench.core.spans import Span
from evalbench.errors import ModelError, Stopped, UsageError
from evalbench.models.chat import Chat, require_answer
from evalbench.models.content import InlineMedia, user_message
from evalbench.models.faults import provider_fault
from evalbench.models.gateway import afetch
from evalbench.models.protocols.base import Body
from evalbench.models.protocols.pydantic_ai import PAUSED
from evalbench.tracing.trace import Place, current, is_unanswered


@dataclass(frozen=True)
class Tool:
    """`call` takes the arguments that the model wrote, as a dict."""

    name: str
    description: str
    parameters: Body
    call: Callable[[Body], Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Tool":
        """The schema comes from the signature, and the descriptions from the docstring."""
        import docstring_parser
        from pydantic import ConfigDict, Field, PydanticUserError, create_model

        name = name_of(function, "")
        if not callable(function) or not name.isidentifier():
            raise UsageError(f"A tool is a function with a name, not {shorten(repr(function), 80)}.")
        docstring = docstring_parser.parse(inspect.getdoc(getattr(function, "func", function)) or "")
        described = {parameter.arg_name: parameter.description for parameter in docstring.params}
        preset = function.keywords if isinstance(function, partial) else {}
        parameters = [
            one
            for one in inspect.signature(function, eval_str=True).parameters.values()
            if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY) and one.name not in preset
        ]
        # Under numbered names, since pydantic keeps some for itself.
        fields: dict[str, Any] = {}
        for number, one in enumerate(parameters):
            field: Body = {"alias": one.name} | ({} if one.default is one.empty else {"default": one.default})
            field |= {"description": described[one.name]} if described.get(one.name) else {}
            fields[f"field_{number}"] = Any if one.annotation is one.empty else one.annotation, Field(**field)
        try:
            model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            schema = model.model_json_schema()
        except PydanticUserError as error:
            raise UsageError(f"A model cannot fill the parameters of the tool {name!r}: {error.message}") from None

        def call(arguments: Body) -> Any:
            given = model.model_validate(arguments)
            return function(**{one.name: getattr(given, key) for key, one in zip(fields, parameters, strict=True)})

        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        return cls(name, (docstring.description or "").strip(), schema, call)

    @property
    def definition(self) -> Body:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def check_names(tools: Sequence[Tool]) -> None:
    if len(names := [tool.name for tool in tools]) != len(set(names)):
        raise UsageError(f"Two tools have the same name: {listing(names)}.")


async def run_tools(
    chat: Chat, messages: list[Message], tools: Sequence[Tool], max_steps: int, system: str | None = None
) -> Any:
    """Ask, run the tools that the model calls, and ask again until it answers. `messages` grows as it goes.

    A provider may pause while it runs its own tools, and goes on when it is sent its reply.
    """
    for step in range(1, max_steps + 1):
        completion = (await afetch(chat.call(messages, system, may_answer=step > 1))).completion
        require_answer(completion, chat.model.name)
        messages.append(completion.message)
        calls = completion.message.open_calls if tools else []
        if not calls and completion.finish_reason != PAUSED:
            return chat.read(completion)
        if step < max_steps:
            results = await asyncio.gather(*map(partial(_run_tool, tools), calls, _requested(calls)))
            messages += [Message("tool", (result,)) for result, _ in results]
            # Not every protocol takes media in a tool's result, and all take it from the user.
            if media := [part for _, parts in results for part in parts]:
                messages.append(user_message("The tools returned these:", *media))
    raise ModelError(f"The model was still calling tools at the limit of {max_steps} steps. See max_steps=.")


def _requested(calls: Sequence[ToolCall]) -> list[Span]:
    """The spans that the gateway has just made for these calls. Outside a run, ones that nobody reads."""
    place = current.get()
    waiting = [] if place is None else [span for span in place.trace.spans if is_unanswered(span)]
    spans = []
    for call in calls:
        asked = (call.name, call.id, call.arguments)
        same = [at for at, span in enumerate(waiting) if (span.name, span.call_id, span.input) == asked]
        span = waiting.pop(same[0]) if same else Span("tool", call.name)
        span.start = time.time()
        spans.append(span)
    return spans


async def _run_tool(tools: Sequence[Tool], call: ToolCall, span: Span) -> tuple[ToolResult, list[Media]]:
    """The result, and any media in it. A tool's own error is for the model to deal with."""
    if (place := current.get()) is not None:
        current.set(Place(place.trace, span.id))
    media = InlineMedia()
    try:
        by_name = {tool.name: tool for tool in tools}
        if call.name not in by_name:
            raise LookupError(f"There is no tool {call.name!r}. {suggest(call.name, by_name)}")
        if not isinstance(call.arguments, dict):
            raise ValueError(f"The arguments are not a JSON object: {shorten(as_text(call.arguments), 200)}")
        result = await in_thread(partial(copy_context().run, by_name[call.name].call, plain(call.arguments)))
        span.output = plain(await result if inspect.isawaitable(result) else result)
        parts = media.parts(as_text(media.marked(require_text(span.output, f"The result of {call.name}"))))
    except Exception as error:
        span.error = describe(error)
        if isinstance(error, Stopped | UsageError) or provider_fault(error) is not None:
            raise
        return ToolResult(call.id, span.error, is_error=True), []
    finally:
        span.end = time.time()
    return ToolResult(call.id, "".join(map(str, parts))), [part for part in parts if isinstance(part, Media)]
