"""What the protocols share, among it the one reader of token counts."""

from collections.abc import Mapping
from typing import Any, Protocol

from evalbench._util.reasoning import split_reasoning
from evalbench._util.values import as_text, shorten
from evalbench.core.messages import Completion, Message, Part, Reasoning, Text, Token, Usage
from evalbench.errors import Unavailable

Body = dict[str, Any]
_NEVER = -9999.0


class WireProtocol(Protocol):
    """What each protocol's module has."""

    PATH: str

    def read_request(self, body: Body) -> list[Message]: ...

    def read_reply(self, body: Body, request: Body | None = None) -> Completion: ...


def get(source: Any, *names: str) -> Any:
    """The first of these keys or attributes that has a value. SDKs and frameworks hand out both dicts and objects."""
    if source is None:
        return None
    is_mapping = type(source) is dict or isinstance(source, Mapping)
    for name in names:
        value = source.get(name) if is_mapping else getattr(source, name, None)
        if value is not None and not (isinstance(value, str | list | dict) and not value):
            return value
    return None


def read_usage(usage: Any) -> Usage:
    """One call's tokens, as any provider or framework spells them. Its cost is left to `prices`."""
    given = get(usage, "prompt_tokens", "input_tokens")
    written = get(usage, "completion_tokens", "output_tokens")
    if not isinstance(given or written or given, int):
        return Usage()
    given = given or 0
    written = written or 0
    inputs = get(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    outputs = get(usage, "completion_tokens_details", "output_tokens_details", "output_token_details")
    read = (
        get(inputs, "cached_tokens", "cache_read") or get(usage, "cached_prompt_tokens", "prompt_cache_hit_tokens") or 0
    )
    stored = get(inputs, "cache_write_tokens", "cache_creation") or 0
    if get(usage, "prompt_tokens") is None and not inputs:  # Anthropic alone counts its cache apart from the input.
        read = get(usage, "cache_read_input_tokens") or 0
        stored = get(usage, "cache_creation_input_tokens") or 0
        given += read + stored
    # xAI leaves reasoning out of completion_tokens, but not out of the total or the bill.
    written = max(written, (get(usage, "total_tokens") or 0) - given)
    read = min(read, given)
    reasoning = get(outputs, "reasoning_tokens", "reasoning", "thinking_tokens") or get(usage, "reasoning_tokens") or 0
    return Usage(given, written, None, read, min(stored, given - read), min(reasoning, written))


def read_tokens(entries: Any) -> tuple[Token, ...]:
    """Log-probabilities, as both of OpenAI's protocols give them."""
    return tuple(
        Token(
            bytes(entry["bytes"]) if entry.get("bytes") else entry["token"].encode(errors="replace"),
            _logprob(entry),
            tuple((other["token"], _logprob(other)) for other in entry.get("top_logprobs") or ()),
        )
        for entry in entries or ()
    )


def _logprob(entry: Body) -> float:
    """JSON has no minus infinity, so a server may write null for it."""
    return _NEVER if entry["logprob"] is None else float(entry["logprob"])


def text_parts(role: str, text: str) -> list[Part]:
    """Many open models write their reasoning into the text, between tags."""
    reasoning, answer = split_reasoning(text) if role == "assistant" else (None, text)
    parts: list[Part] = []
    if reasoning:
        parts.append(Reasoning(reasoning))
    if answer:
        parts.append(Text(answer))
    return parts


def no_answer(reply: Body) -> Unavailable:
    """For a 200 from a gateway or a server that has not really answered."""
    error = Unavailable(f"The server sent no answer: {shorten(as_text(reply), 300)}")
    error.reply = reply
    return error


def unless_blank(completion: Completion, reply: Body) -> Completion:
    """An empty answer is the model's own only if something shows that the model ran."""
    signs = [completion.message.parts, completion.refusal, completion.finish_reason, completion.usage.output_tokens]
    if not any(signs):
        raise no_answer(reply)
    return completion


def read_embeddings(reply: Body) -> Completion:
    if not isinstance(reply.get("data"), list) or not reply["data"]:
        raise no_answer(reply)
    return read_usage_only(reply)


def read_usage_only(reply: Body) -> Completion:
    """For a reply that is no message."""
    return Completion(Message("assistant"), usage=read_usage(reply.get("usage")), model=reply.get("model"))
