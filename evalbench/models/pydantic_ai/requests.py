"""Our messages and options, as pydantic-ai takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast, get_args

from pydantic_ai import messages as sdk
from pydantic_ai.exceptions import ModelRequestRejectedError
from pydantic_ai.models import Model as SdkModel
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools import NATIVE_TOOL_TYPES, AbstractNativeTool
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings, ThinkingEffort
from pydantic_ai.tools import ToolDefinition

from evalbench._util.names import listing
from evalbench._util.values import as_text
from evalbench.core.messages import Media, Message, Text, ToolCall, ToolResult
from evalbench.errors import SetupError
from evalbench.models.protocols.base import Body, get
from evalbench.models.protocols.chat import written_parts
from evalbench.models.protocols.pydantic_ai import PATH
from evalbench.models.providers import Api

_SAME_NAME = ("max_tokens", "temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
_PREFIXES = {"messages": "anthropic_", "gemini": "google_", "converse": "bedrock_"}
_UNCHANGED = {"messages": "extra_body", "converse": "bedrock_additional_model_requests_fields"}
_EFFORTS = ("none", *get_args(ThinkingEffort))
_SYSTEM_ROLES = ("system", "developer")


class Options(NamedTuple):
    settings: ModelSettings
    parameters: ModelRequestParameters


def write_options(model: SdkModel, api: Api, options: Body, *, schema_is_shown: bool) -> Options:
    """A schema is enforced where the model can do that, and is otherwise put in the prompt."""
    options = dict(options)
    tools = [_write_tool(tool) for tool in options.pop("tools", ())]
    plain = ModelRequestParameters(
        function_tools=[tool for tool in tools if isinstance(tool, ToolDefinition)],
        native_tools=[tool for tool in tools if isinstance(tool, AbstractNativeTool)],
    )
    response_format = options.pop("response_format", None)
    settings = _write_settings(api, options)
    _refuse_what_would_be_ignored(model, settings, plain)
    if get(response_format, "type") in (None, "text"):
        return Options(settings, plain)
    shape = response_format.get("json_schema", {})
    prompted = replace(
        plain,
        output_mode="prompted",
        output_object=OutputObjectDefinition(shape.get("schema", {"type": "object"})),
        prompted_output_template=False if schema_is_shown else None,
    )
    # Gemini may refuse a schema beside tools. The others would close an object that is to take any keys.
    can_enforce = not tools if api == "gemini" else shape.get("strict")
    if not can_enforce:
        return Options(settings, prompted)
    enforced = replace(prompted, output_mode="native")
    try:
        model.prepare_request(settings, enforced)
    except ModelRequestRejectedError:
        return Options(settings, prompted)
    return Options(settings, enforced)


def _write_settings(api: Api, options: Body) -> ModelSettings:
    settings = {}
    for name in list(options):
        if name in (*_SAME_NAME, "parallel_tool_calls") or name.startswith(_PREFIXES[api]):
            settings[name] = options.pop(name)
    if stop := options.pop("stop", None):
        settings["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if effort := options.pop("reasoning_effort", None):
        if effort not in _EFFORTS:
            raise SetupError(f"reasoning_effort is one of {listing(_EFFORTS)}, not {effort!r}.")
        settings["thinking"] = False if effort == "none" else effort
    if choice := options.pop("tool_choice", None):
        settings["tool_choice"] = _write_choice(choice)
    for name in options.keys() & {"logprobs", "top_logprobs"} if api == "gemini" else ():
        settings[f"google_{name}"] = options.pop(name)
    if api != "messages" and "service_tier" in options:
        settings["service_tier"] = options.pop("service_tier")
    if options and api not in _UNCHANGED:
        raise SetupError(
            f"Gemini takes no parameter {listing(options)}. Its own start with 'google_', as in pydantic-ai's "
            "GoogleModelSettings."
        )
    if options:
        settings[_UNCHANGED[api]] = options
    return cast(ModelSettings, settings)


def _refuse_what_would_be_ignored(model: SdkModel, settings: ModelSettings, parameters: ModelRequestParameters) -> None:
    """pydantic-ai drops a setting that a model lacks, and two variants that differ in it would then be the same."""
    sent, prepared = model.prepare_request(settings, parameters)
    ignored = settings.keys() - (sent or {}).keys() - {"thinking"}
    ignored |= settings.keys() & model.unsupported_settings
    thinking = settings.get("thinking")
    cannot_stop_thinking = thinking is False and model.profile.get("thinking_always_enabled")
    if cannot_stop_thinking or (thinking and prepared.thinking is None):
        ignored.add(f"reasoning_effort={thinking or 'none'}")
    if ignored:
        raise SetupError(f"{model.model_name} does not take {listing(sorted(ignored))} here. Leave it out.")


def _write_choice(choice: Any) -> Any:
    if isinstance(choice, str):
        return choice
    if name := get(choice.get("function", choice), "name"):
        return [name]
    return "required" if choice.get("type") == "any" else choice.get("type")


def _write_tool(tool: Body) -> ToolDefinition | AbstractNativeTool:
    """From a function in OpenAI's or Anthropic's form, or from one of the provider's own tools."""
    if "function" in tool or "input_schema" in tool:
        function = tool.get("function", tool)
        return ToolDefinition(
            name=function["name"],
            description=function.get("description"),
            parameters_json_schema=get(function, "parameters", "input_schema") or {"type": "object"},
            strict=function.get("strict", False),
        )
    kind = get(tool, "name", "type")
    try:
        return NATIVE_TOOL_TYPES[kind](**{name: value for name, value in tool.items() if name not in ("type", "name")})
    except (KeyError, TypeError):
        raise SetupError(f"The tool {as_text(tool)} cannot be sent. Call the provider's SDK through eb.wrap.") from None


def with_cached_system(settings: ModelSettings, messages: Sequence[Message]) -> ModelSettings:
    if any(_cache_marks(message) for message in messages if message.role in _SYSTEM_ROLES):
        return cast(ModelSettings, {"anthropic_cache_instructions": True, **settings})
    return settings


def write_messages(messages: Sequence[Message]) -> list[sdk.ModelMessage]:
    names = {call.id: call.name for message in messages for call in message.only(ToolCall)}
    turns: list[sdk.ModelMessage] = []
    for message in messages:
        if message.role == "assistant":
            turns.append(_write_response(message))
            continue
        parts = list(_request_parts(message, names))
        if turns and isinstance(turns[-1], sdk.ModelRequest):  # The results of parallel calls must come in one turn.
            turns[-1] = sdk.ModelRequest([*turns[-1].parts, *parts])
        else:
            turns.append(sdk.ModelRequest(parts))
    return turns


def _write_response(message: Message) -> sdk.ModelMessage:
    if PATH in message.native:
        return sdk.ModelMessagesTypeAdapter.validate_python([{"kind": "response", **message.native[PATH]}])[0]
    parts: list[sdk.ModelResponsePart] = [sdk.TextPart(message.text)] if message.text else []
    parts += [sdk.ToolCallPart(call.name, call.arguments, call.id or call.name) for call in message.open_calls]
    return sdk.ModelResponse(parts)


def _request_parts(message: Message, names: dict[str | None, str]) -> Iterator[sdk.ModelRequestPart]:
    if message.role in _SYSTEM_ROLES:
        yield from (sdk.SystemPromptPart(part.text) for part in message.only(Text))
        return
    for result in message.only(ToolResult):
        name = names.get(result.id, "")
        outcome: Any = "failed" if result.is_error else "success"
        yield sdk.ToolReturnPart(name, as_text(result.content), result.id or name, outcome=outcome)
    marks = _cache_marks(message)
    content: list[sdk.UserContent] = []
    for part in message.parts:
        if isinstance(part, Media):
            content.append(_write_media(part))
        elif isinstance(part, Text):
            content.append(part.text)
            if part.text in marks:
                content.append(sdk.CachePoint(ttl=marks[part.text].get("ttl", "5m")))
    if content:
        yield sdk.UserPromptPart(content)


def _cache_marks(message: Message) -> Body:
    """A user may have marked the texts at which the provider's cache is to end."""
    return {part.get("text", ""): part["cache_control"] for part in written_parts(message) if "cache_control" in part}


def _write_media(media: Media) -> sdk.UserContent:
    if media.url is None:
        return sdk.BinaryContent(media.data, media_type=media.mime_type)
    return (sdk.ImageUrl if media.kind == "image" else sdk.DocumentUrl)(media.url, media_type=media.mime_type)
