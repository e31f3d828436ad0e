"""pydantic-ai's messages, as objects or as the JSON that the cache keeps. Reading them does not need the library."""

from itertools import zip_longest
from typing import Any

from evalbench._util.media import media_in
from evalbench._util.parsing import read_arguments
from evalbench._util.values import as_text, snapshot
from evalbench.core.messages import Completion, Message, Part, Reasoning, Text, Token, ToolCall, ToolResult, Usage
from evalbench.models.protocols.base import Body, get, text_parts, unless_blank

PATH = "pydantic-ai"
PAUSED = "pause_turn"
_SENT_BACK = ("parts", "model_name", "provider_name", "provider_details", "state")


def read_reply(body: Body) -> Completion:
    details = body["provider_details"] or {}
    parts: list[Part] = []
    for part in body["parts"]:
        if part["part_kind"] == "builtin-tool-call":  # What came before a search only announces it.
            parts = [Reasoning(one.text) if isinstance(one, Text) else one for one in parts]
        parts += read_part("assistant", part)
    parts += _results_to_come(body["parts"])
    message = Message("assistant", tuple(parts), {PATH: {name: body[name] for name in _SENT_BACK}})
    reason = PAUSED if body["state"] == "suspended" else finish_reason(body["finish_reason"])
    refusal = None
    if reason == "content_filter":
        refusal = get(details, "refusal", "refusal_category", "block_reason") or message.text or None
    usage = read_usage(body["usage"])
    tokens = _gemini_tokens(details.get("logprobs"))
    return unless_blank(Completion(message, reason, usage, body["model_name"], refusal, tokens), body)


def _gemini_tokens(logprobs: Body | None) -> tuple[Token, ...]:
    """Gemini leaves out a log-probability of 0."""
    tokens = []
    for chosen, top in zip_longest(get(logprobs, "chosen_candidates") or (), get(logprobs, "top_candidates") or ()):
        others = tuple((one["token"] or "", one["log_probability"] or 0.0) for one in get(top, "candidates") or ())
        tokens.append(Token((chosen["token"] or "").encode(), chosen["log_probability"] or 0.0, others))
    return tuple(tokens)


def _results_to_come(parts: list[Body]) -> list[ToolResult]:
    """The provider runs its own tools, also those whose result comes only with its next reply."""
    calls = [part["tool_call_id"] for part in parts if part["part_kind"] == "builtin-tool-call"]
    answered = {part["tool_call_id"] for part in parts if part["part_kind"] == "builtin-tool-return"}
    return [ToolResult(id, "") for id in calls if id not in answered]


def finish_reason(reason: str | None) -> str | None:
    return "tool_calls" if reason == "tool_call" else reason


def read_usage(usage: Any) -> Usage:
    given = get(usage, "input_tokens") or 0
    written = get(usage, "output_tokens") or 0
    if not given and not written:  # Its counts start at 0, whether or not a server gives any.
        return Usage()
    cost = get(usage, "cost")
    return Usage(
        given,
        written,
        None if cost is None else float(cost),
        get(usage, "cache_read_tokens") or 0,
        get(usage, "cache_write_tokens") or 0,
        get(usage, "output_reasoning_tokens") or 0,
    )


def read_part(role: str, part: Any) -> list[Part]:
    kind = get(part, "part_kind")
    content = part.get("content") if isinstance(part, dict) else getattr(part, "content", None)
    if kind.endswith("tool-call"):
        return [ToolCall(get(part, "tool_name"), read_arguments(get(part, "args") or {}), get(part, "tool_call_id"))]
    if get(part, "tool_name"):
        has_failed = kind == "retry-prompt" or get(part, "outcome") not in (None, "success")
        return [ToolResult(get(part, "tool_call_id"), snapshot(content), has_failed)]
    if kind == "thinking":
        return [Reasoning(content)] if content else []
    parts: list[Part] = []
    for item in content if isinstance(content, list | tuple) else [content]:
        url = get(item, "data_uri", "url")
        parts += [media_in(url)] if url else text_parts(role, as_text(snapshot(item)))
    return parts
