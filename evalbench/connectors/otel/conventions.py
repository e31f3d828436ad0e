"""What a span's attributes say, in OpenTelemetry's GenAI conventions or in OpenInference's."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import ReadableSpan

from evalbench._util.secrets import HIDDEN, redact_error, shown_settings
from evalbench._util.values import printable, shorten
from evalbench.connectors.otel.messages import parsed, read_conversation
from evalbench.core.messages import Usage
from evalbench.core.spans import Span
from evalbench.models.model import Model
from evalbench.models.prices import cost_of
from evalbench.models.protocols.base import get

Attributes = Mapping[str, Any]

_MODEL_CALLS = ("chat", "text_completion", "generate_content", "embeddings", "LLM", "EMBEDDING")
_TOOL_CALLS = ("execute_tool", "TOOL")
_MODEL_NAMES = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "embedding.model_name")
_FINISH_REASONS = {"tool_call": "tool_calls", "tool_use": "tool_calls", "end_turn": "stop", "max_tokens": "length"}
_TOKENS = {  # The names after `gen_ai.usage.`, and then the one after `llm.token_count.`.
    "input_tokens": ("input_tokens", "prompt_tokens", "prompt"),
    "output_tokens": ("output_tokens", "completion_tokens", "completion"),
    "cache_read_tokens": ("cache_read.input_tokens", "cache_read_input_tokens", "prompt_details.cache_read"),
    "cache_write_tokens": (
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "prompt_details.cache_write",
    ),
    "reasoning_tokens": ("reasoning.output_tokens", "details.reasoning_tokens", "completion_details.reasoning"),
}
_ADDRESSES = ("url.full", "http.url", "http.target")
_LONGEST_ERROR = 2_000


class Reading(NamedTuple):
    """`source` is the instrumentor. `total` is the usage that a step claims for the calls in it.

    `runs_every_tool` says that each tool that ran in the step has a span. Any other request only carried an output.
    """

    span: Span
    source: str
    total: Span | None = None
    runs_every_tool: bool = False


def name_of(otel: ReadableSpan) -> str:
    """An HTTP client may name a span after its address."""
    return printable(redact_error(otel.name))


def read_span(otel: ReadableSpan) -> Reading:
    given: Attributes = dict(otel.attributes or {})
    source = otel.instrumentation_scope.name if otel.instrumentation_scope else ""
    span = Span("step", name_of(otel), end=(otel.end_time or 0) / 1e9, error=_error(otel))
    operations = given.get("gen_ai.operation.name"), given.get("openinference.span.kind")
    model = printable(str(get(given, *_MODEL_NAMES) or "agent"))
    usage = _usage(given, model)
    if any(operation in _MODEL_CALLS for operation in operations):
        span.kind = "model"
        span.name = model
        span.usage = usage or (None if span.error else Usage())
        span.input, span.output, reason = read_conversation(given)
        span.finish_reason = reason and _FINISH_REASONS.get(reason.lower(), printable(reason.lower()))
        return Reading(span, source)
    span.input = shown_settings(
        _value(given, "gen_ai.tool.call.arguments", "tool_arguments", "input.value", "gen_ai.input.messages")
    )
    span.output = _value(
        given, "gen_ai.tool.call.result", "tool_response", "output.value", "gen_ai.output.messages", "final_result"
    )
    is_output_function = str(given.get("logfire.msg")).startswith("running output function")
    if any(operation in _TOOL_CALLS for operation in operations) and not is_output_function:
        span.kind, span.name = "tool", printable(str(get(given, "gen_ai.tool.name", "tool.name") or span.name))
        span.call_id = get(given, "gen_ai.tool.call.id", "tool.id", "tool_call.id")
        return Reading(span, source)
    if documents := [text for name, text in given.items() if name.endswith(".document.content")]:
        span.output = span.output or documents
    if span.input is None and not any(operations):
        kept = {name: value for name, value in given.items() if not name.startswith("logfire.")}
        kept |= {name: str(kept[name]).partition("?")[0] for name in _ADDRESSES if name in kept}
        kept |= {name: HIDDEN for name in kept if ".header." in name or name == "url.query"}
        span.input = shown_settings(kept) or None
    span.output = shown_settings(span.output)
    is_pydantic_run = source == "pydantic-ai" and "invoke_agent" in operations and not span.error
    return Reading(span, source, Span("model", model, usage=usage) if usage else None, is_pydantic_run)


def _usage(given: Attributes, model: str) -> Usage | None:
    counts: dict[str, Any] = {}
    for field, (*names, other) in _TOKENS.items():
        count = get(given, *(f"gen_ai.usage.{name}" for name in names), f"llm.token_count.{other}")
        counts[field] = int(count) if str(count).isdecimal() else 0
    if not counts["input_tokens"] and not counts["output_tokens"]:
        return None
    if (cached := counts["cache_read_tokens"] + counts["cache_write_tokens"]) > counts["input_tokens"]:
        counts["input_tokens"] += cached  # It was counted apart from the input, as Anthropic does.
    usage = Usage(**counts)
    cost = get(given, "operation.cost", "gen_ai.usage.cost", "llm.cost.total")
    if not isinstance(cost, int | float) or not cost >= 0:
        host = re.sub(r"[^\w.-]", "", str(given.get("server.address", ""))) or "unknown.invalid"
        cost = cost_of(Model(f"custom/{model}", base_url=f"https://{host}"), usage, model, _price_terms(given))
    return replace(usage, cost=cost)


def _price_terms(given: Attributes) -> dict[str, Any]:
    """What else sets a call's price, in the shape of the reply that the span took it from."""
    tier = get(given, "anthropic.response.service_tier", "openai.response.service_tier")
    kept_an_hour = given.get("anthropic.usage.cache_creation.ephemeral_1h_input_tokens")
    return {"service_tier": tier, "usage": {"cache_creation": {"ephemeral_1h_input_tokens": kept_an_hour}}}


def _value(given: Attributes, *names: str) -> Any:
    """A text stays one if its span says so, even if it reads as a number."""
    name = next((name for name in names if name in given), "")
    is_text = name == "output.value" and given.get("output.mime_type") != "application/json"
    return given.get(name) if is_text else parsed(given.get(name))


def _error(otel: ReadableSpan) -> str | None:
    if otel.status.is_ok:
        return None
    raised = next((event.attributes for event in reversed(otel.events) if event.name == "exception"), None)
    text = otel.status.description or get(raised, "exception.message", "exception.type") or "It failed."
    return printable(shorten(redact_error(str(text)), _LONGEST_ERROR))
