"""`chat` and `achat`, and the chat request that prompts and judges share with them."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalbench._util.values import jsonable, plain, shorten
from evalbench.errors import ModelError, UsageError
from evalbench.models import replies
from evalbench.models.backend import Backend, Call
from evalbench.models.gateway import afetch, fetch
from evalbench.models.hosted import Hosted
from evalbench.models.local import check_parameters, local_backend
from evalbench.models.model import Model
from evalbench.models.providers import LOCAL, TYPESAFE
from evalbench.models.replies import Body
from evalbench.models.schemas import Schema
from evalbench.types.trial import ToolCall

Messages = str | Sequence[Mapping[str, Any]]


class Reply(str):
    """The text of a reply. `message` is the whole assistant message, ready to append to a conversation."""

    message: dict[str, Any]
    tool_calls: list[ToolCall]
    finish_reason: str | None


class Chat:
    """A model with its settings: turns messages into a call, and the reply into an answer."""

    def __init__(self, model: str | Model, schema: Mapping[str, Any] | type | None, parameters: Body) -> None:
        self.model = Model.of(model)
        if self.model.provider is TYPESAFE:
            raise UsageError("Jev answers typed questions and writes no text. Use it in eb.scorers.judge.")
        self.schema = None if schema is None else Schema(schema)
        self.parameters = {name: jsonable(plain(value)) for name, value in parameters.items() if value is not None}
        for name in ("base_url", "api_key", "headers"):
            if name in parameters:
                raise UsageError(f"{name} belongs to the model: model=Model({self.model.name!r}, {name}=...).")
        if self.parameters.pop("stream", False):
            raise UsageError("Replies are read whole, so leave out stream=True.")
        self._options = self._wire_options()

    def prepare(self) -> None:
        """Meet a missing key or a download now, and not in the middle of a run."""
        self.model.key()
        self._backend().identify()

    def call(self, messages: Messages, system: str | None = None) -> Call:
        turns = _turns(messages)
        if self.schema is not None and not self.model.provider.enforces_schemas:
            system = "\n\n".join(filter(None, [system, self.schema.instruction()]))
        if system:
            turns.insert(0, {"role": "system", "content": system})
        body = {"model": self.model.id, "messages": turns, **self._options}
        return Call(self.model, self._backend(), "chat/completions", body)

    def read(self, body: Body) -> Any:
        message, name = replies.read_message(body), self.model.name
        reply = Reply(replies.read_text(body))
        reply.message = plain(message)
        reply.tool_calls, reply.finish_reason = (
            replies.read_tool_calls(body),
            replies.read_finish_reason(body),
        )
        if message.get("refusal"):
            raise ModelError(f"{name} refused: {message['refusal']}")
        if reply.finish_reason == "content_filter":
            raise ModelError(f"The content filter of {name} withheld the reply.")
        if reply.finish_reason == "length" and (self.schema is not None or not reply):
            raise ModelError(f"The reply of {name} was cut off at the token limit: {shorten(reply, 500)!r}")
        return reply if self.schema is None else self.schema.parse(reply)

    def _backend(self) -> Backend:
        return local_backend(self.model.id) if self.model.provider is LOCAL else Hosted(self.model)

    def _wire_options(self) -> Body:
        options = dict(self.parameters)
        options |= options.pop("extra_body", {})
        for spelling in ("max_tokens", "max_completion_tokens"):
            if spelling in options:
                options[self.model.provider.length_parameter] = options.pop(spelling)
        if self.schema is not None:
            options["response_format"] = self.schema.response_format()
        if self.model.provider is LOCAL:
            check_parameters(options)
        return options


def _turns(messages: Messages) -> list[Body]:
    if isinstance(messages, str):
        return [{"role": "user", "content": str(messages)}]
    turns = jsonable(plain(messages))
    if not isinstance(turns, list) or not all(isinstance(turn, dict) and "role" in turn for turn in turns):
        raise UsageError(
            f"Messages are text, or a list of dicts with a role and content, not {shorten(repr(messages), 200)}."
        )
    return turns


def chat(
    messages: Messages,
    *,
    model: str | Model,
    system: str | None = None,
    schema: Mapping[str, Any] | type | None = None,
    **params: Any,
) -> Any:
    """Ask a model from your own task or scorer.

    Inside a run the call is cached, and its tokens and cost count towards the trial. Outside one it is
    made afresh. Either way it is rate-limited and retried.

        def answer(question):
            notes = eb.chat(f"List facts about: {question}", model="local")
            return eb.chat(f"{notes}\\n\\nNow answer: {question}", model="local")

    Args:
        messages: Text, or a list of `{"role": ..., "content": ...}` dicts. Not a template.
        model: A name such as `"openai/gpt-6-luna"`, or a `Model`.
        system: A system message to put first.
        schema: A JSON Schema or a pydantic model that the reply must fit.
        **params: Sent to the provider, as in `temperature=0`, `max_tokens=200` or `tools=[...]`.

    Returns:
        The reply as a `str` that also has `.message`, `.tool_calls` and `.finish_reason`, or, with a
        `schema`, the parsed value.

    Raises:
        ModelError: The model refused, ran out of tokens before it said anything, or missed the schema.
    """
    request = Chat(model, schema, params)
    return request.read(fetch(request.call(messages, system)))


async def achat(
    messages: Messages,
    *,
    model: str | Model,
    system: str | None = None,
    schema: Mapping[str, Any] | type | None = None,
    **params: Any,
) -> Any:
    """`chat` for async functions, with the same arguments and result."""
    request = Chat(model, schema, params)
    return request.read(await afetch(request.call(messages, system)))
