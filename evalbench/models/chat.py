"""`chat` and `achat`, and the chat request that prompts and judges share with them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from evalbench._util.media import Media
from evalbench._util.secrets import remember_request, without_values
from evalbench._util.values import as_text, jsonable, plain, shorten
from evalbench.core.messages import Completion, Message, ToolCall
from evalbench.errors import ModelError, SetupError, UsageError
from evalbench.models.backend import Answer, Backend, Call
from evalbench.models.confidence import confidence_of
from evalbench.models.gateway import afetch, fetch
from evalbench.models.hosted import Hosted
from evalbench.models.model import Model
from evalbench.models.protocols import chat as completions
from evalbench.models.protocols import messages_to_send, pydantic_ai, responses
from evalbench.models.protocols.base import Body, get
from evalbench.models.protocols.chat import as_dicts
from evalbench.models.providers import CUSTOM, GEMINI, LOCAL, TYPESAFE, VERTEX, Api
from evalbench.models.pydantic_ai.backend import PydanticAI
from evalbench.models.schemas import Schema

_REASONS = re.compile(r"gpt-([5-9]|\d\d)(?!.*-chat)|o\d")
_ONLY_RESPONSES = re.compile(r"(gpt-[\d.]+-|o\d-(mini-)?)(pro\b|codex|deep-research)|codex-")
_EXTRAS = ("extra_headers", "extra_query", "extra_body")

Messages = str | Sequence[Mapping[str, Any]]
T = TypeVar("T")


class Reply(str):
    """The answer in a reply. `message` is the whole assistant message, ready to append to a conversation."""

    message: dict[str, Any]
    reasoning: str | None
    tool_calls: list[ToolCall]
    finish_reason: str | None
    confidence: float | None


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
        remember_request("", *map(self.parameters.get, _EXTRAS[:2]), body=self.parameters.get("extra_body"))
        headers = self.parameters.get("extra_headers")
        self._endpoint = replace(self.model, headers={**self.model.headers, **headers}) if headers else self.model
        self._api = _choose_api(self.model, self.parameters)
        self._uses_sdk = self._api not in ("chat", "responses")
        has_logprobs = self.model.provider.has_logprobs and self._api not in ("messages", "converse")
        if self.parameters.get("logprobs") and not has_logprobs:
            raise SetupError(f"{self.model.name} gives no log-probabilities, so leave out logprobs=True.")
        self._options = self._wire_options()

    @property
    def description(self) -> Body:
        """What an experiment records. Headers, query strings and extra fields can hold keys."""
        schema = {"schema": self.schema.json} if self.schema else {}
        extras = {name: without_values(self.parameters[name]) for name in _EXTRAS if name in self.parameters}
        return self.model.describe() | self.parameters | extras | schema

    @property
    def route(self) -> object:
        """What decides who answers and how, beyond the description."""
        if self.model.provider is LOCAL:
            return None
        return self._backend().identity, as_text(self.parameters.get("extra_body"))

    def prepare(self) -> None:
        """Meet a missing key or a download now, and not in the middle of a run."""
        self._endpoint.key()
        backend = self._backend()
        backend.identify()
        backend.check(self._options)

    def call(self, messages: Sequence[Message], system: str | None = None, *, may_answer: bool = False) -> Call:
        """`may_answer` lifts a `tool_choice` that forces a call."""
        options = {name: value for name, value in self._options.items() if name != "tool_choice" or not may_answer}
        if self.schema is not None and not self._shows_schema:
            system = "\n\n".join(filter(None, [system, self.schema.instruction()]))
        messages = [Message.of("system", system), *messages] if system else list(messages)
        if self.model.provider is LOCAL and any(message.only(Media) for message in messages):
            raise SetupError("Local models read text only. For images, use a server such as Ollama.")
        if self._api == "messages" and any(media.kind == "audio" for one in messages for media in one.only(Media)):
            raise SetupError("Anthropic's Messages take no sound.")
        if self._uses_sdk:  # The body is then only the call's key in the cache.
            body = completions.write_request(self.model.id, messages, options)
            return Call(self._endpoint, self._backend(), self._api, body, messages, options, pydantic_ai.read_reply)
        protocol = responses if self._api == "responses" else completions
        body = protocol.write_request(self.model.id, messages, options)
        read = partial(protocol.read_reply, request=body)
        if self.model.provider.name == "ollama":
            read = partial(_unless_prompt_was_cut, read, messages)
        return Call(self._endpoint, self._backend(), protocol.PATH, body, messages, options, read)

    def read(self, completion: Completion) -> Any:
        """The `Reply` or, with a schema, the value in it."""
        require_answer(completion, self.model.name)
        text = completion.message.text
        is_whole = text and completion.finish_reason != "length"  # Half a character may have no token.
        if is_whole and self.parameters.get("logprobs") and not completion.tokens:
            raise SetupError(f"{self.model.name} sent no log-probabilities, so leave out logprobs=True.")
        if self.schema is None:
            is_json = get(self.parameters.get("response_format"), "type") not in (None, "text")
            return _as_reply(completion, is_json=is_json)
        if completion.finish_reason == pydantic_ai.PAUSED:
            raise ModelError(f"{self.model.name} paused before it had answered. A Prompt would let it go on.")
        if completion.finish_reason == "length":
            raise ModelError(f"The reply of {self.model.name} was cut off at the token limit: {shorten(text, 500)!r}")
        return self.schema.parse(text)

    def ask(self, message: Message, system: str, parse: Callable[[Any], T]) -> T:
        """What `parse` makes of the result of `read`. A reply that it raises on is not cached."""

        def parsed(answer: Answer) -> T:
            return parse(self.read(answer.completion))

        return parsed(fetch(replace(self.call([message], system), check=parsed)))

    @property
    def _shows_schema(self) -> bool:
        """Whether the model gets to see the `response_format`, so that the prompt need not spell it out."""
        if self._api != "chat" and self.model.provider is CUSTOM:
            return False  # llama.cpp, for one, ignores it there without a word.
        return self._uses_sdk or self.model.provider.schemas == "shown"

    def _backend(self) -> Backend:
        if self._uses_sdk:
            return PydanticAI(self._endpoint, self._api, self.parameters.get("extra_query"), self._options)
        if self.model.provider is not LOCAL:
            return Hosted(self._endpoint, self.parameters.get("extra_query"))
        from evalbench.models.local.backend import local_backend

        return local_backend(self.model.id)

    def _wire_options(self) -> Body:
        options = {name: value for name, value in self.parameters.items() if name not in _EXTRAS}
        options |= self.parameters.get("extra_body", {})
        length = self.model.provider.length_parameter if self._api == "chat" else "max_tokens"
        for spelling in ("max_tokens", "max_completion_tokens"):
            if spelling in options:
                options[length] = options.pop(spelling)
        if self.schema is not None:
            options["response_format"] = self.schema.response_format(as_given=self._uses_sdk)
        shape = get(options.get("response_format"), "json_schema") if self._api == "chat" else None
        if shape and self.model.provider.schemas == "none":
            options["response_format"] = {"type": "json_object"}
        elif shape and self.model.provider.schemas == "strict" and not shape.get("strict"):
            del options["response_format"]
        if self.model.provider is LOCAL:
            from evalbench.models.local.settings import read_settings

            read_settings(options)
        return options


def _as_reply(completion: Completion, *, is_json: bool) -> Reply:
    message = completion.message
    reply = Reply(message.text)
    [reply.message] = plain(as_dicts([message]))
    reply.reasoning = message.reasoning or None
    reply.tool_calls = message.open_calls
    reply.finish_reason = completion.finish_reason
    reply.confidence = confidence_of(completion, is_json=is_json) if completion.tokens else None
    return reply


def _unless_prompt_was_cut(read: Callable[[Body], Completion], messages: Sequence[Message], reply: Body) -> Completion:
    """Ollama shortens a prompt that does not fit, and only its count tells: each word takes a token or more."""
    completion = read(reply)
    tokens = completion.usage.input_tokens
    words = sum(len(message.text.split()) for message in messages)
    if tokens and tokens < words:
        raise ModelError(f"Ollama read only {tokens:,} tokens of {words:,} words. Raise OLLAMA_CONTEXT_LENGTH.")
    return completion


def _choose_api(model: Model, parameters: Body) -> Api:
    """OpenAI's reasoning models take tools on Chat Completions only with their reasoning turned off."""
    if model.api is not None:
        return model.api
    if model.provider is GEMINI and model.base_url is not None:
        return "chat"
    if model.provider is VERTEX and model.id.startswith("claude"):
        return "messages"
    if model.provider.name not in ("openai", "azure"):
        return model.provider.api
    # An Azure deployment can have any name, so it may be a reasoning model.
    may_reason = model.provider.name == "azure" or _REASONS.match(model.id)
    reasons = may_reason and parameters.get("reasoning_effort") != "none"
    needs_it = (reasons and parameters.get("tools")) or "reasoning" in parameters or _ONLY_RESPONSES.match(model.id)
    return "responses" if needs_it else "chat"


def require_answer(completion: Completion, name: str) -> None:
    """Raises for a reply that is the model's own failure to answer."""
    message = completion.message
    reason = completion.finish_reason or "none given"
    if completion.refusal:
        raise ModelError(f"{name} refused: {completion.refusal}")
    if reason == "content_filter":
        raise ModelError(f"The content filter of {name} withheld the reply.")
    if reason == "error":
        raise ModelError(f"{name} ended its reply in an error, as when it cannot keep to a schema or a tool.")
    has_thought = message.reasoning or completion.usage.reasoning_tokens
    goes_on = message.open_calls or reason == pydantic_ai.PAUSED
    if not message.text and not goes_on and (has_thought or reason == "length"):
        cause = "it was cut off at the token limit" if reason == "length" else "it only reasoned"
        raise ModelError(f"{name} gave no answer: {cause} (finish reason: {reason}).")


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
        messages: Text, or a list of `{"role": ..., "content": ...}` dicts. Not a template. A content may be
            a list of texts and `Media`.
        model: A name such as `"openai/gpt-6-luna"`, or a `Model`.
        system: A system message to put first.
        schema: A JSON Schema or a pydantic model that the reply must fit.
        **params: Sent to the provider, as in `max_tokens=200`, `reasoning_effort="low"` or `tools=[...]`. Spell
            them as in Chat Completions, whatever the model's protocol.

    Returns:
        The reply as a `str` that also has `.message`, `.reasoning`, `.tool_calls`, `.finish_reason` and, with
        `logprobs=True`, `.confidence`. With a `schema`, it is the parsed value instead.

    Raises:
        ModelError: The model refused, gave reasoning but no answer, or missed the schema.
    """
    request = Chat(model, schema, params)
    return request.read(fetch(request.call(messages_to_send(messages), system)).completion)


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
    return request.read((await afetch(request.call(messages_to_send(messages), system))).completion)
