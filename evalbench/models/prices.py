"""What a call cost. An unknown price is `None`, never 0."""

import json
import math
import re
from dataclasses import replace
from functools import lru_cache

from evalbench.core.messages import Completion, Usage
from evalbench.errors import SetupError
from evalbench.models.model import Model, Price
from evalbench.models.protocols.base import Body, get
from evalbench.models.providers import CUSTOM, LOCAL

USUAL_REPLY_TOKENS = 200
CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1000
_INLINE_MEDIA = re.compile(r"[A-Za-z0-9+/]{4000,}")
# Nobody else can host these, so an unknown address that serves one is a proxy and the list price applies.
_CLOSED_WEIGHTS = re.compile(r"gpt-(?!oss|2|j|neo)|o\d|claude-|gemini-|grok-")
_Context = tuple[tuple[str, str], ...]


def cost_of_reply(model: Model, reply: Body, completion: Completion) -> float | None:
    if model.price is None and completion.usage.cost is not None:
        return completion.usage.cost
    billed = get(reply.get("usage"), "cost")
    if model.price is None and model.provider.name == "openrouter" and isinstance(billed, int | float):
        return float(billed)
    return cost_of(model, completion.usage, completion.model, reply)


def cost_of(model: Model, usage: Usage, answered_by: str | None = None, reply: object = None) -> float | None:
    """`answered_by` is the model named in the reply, which resolves aliases and Azure deployments."""
    if model.price is not None:
        return cost_at(model.price, usage)
    if model.provider is LOCAL:
        return 0.0
    price_list = model.provider.price_list
    names = [answered_by, model.id]
    if price_list == "huggingface":
        name, _, backend = model.id.partition(":")
        price_list = f"huggingface_{backend}"
        names = [name]
    elif price_list is None and model.provider is not CUSTOM:
        return None
    costs = (_listed_cost(str(name), price_list, model.url(), usage, *_terms(reply)) for name in names if name)
    return next((cost for cost in costs if cost is not None), None)


def cost_at(price: Price, usage: Usage) -> float | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    given, written, read, stored = (*price, price[0], price[0])[:4]
    fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    cached = usage.cache_read_tokens * read + usage.cache_write_tokens * stored
    return (fresh * given + cached + usage.output_tokens * written) / 1e6


def priced_by_name(name: str, usage: Usage, reply: object = None) -> Usage:
    """For a call that an agent reports, to some endpoint of its own."""
    if usage.cost is not None or not _CLOSED_WEIGHTS.match(name):
        return usage
    return replace(usage, cost=_listed_cost(name, None, "", usage, *_terms(reply)))


def estimate_usage(model: Model, body: Body, usual_reply: float = USUAL_REPLY_TOKENS) -> Usage:
    """Roughly what a request will take, before any reply tells."""
    text, images = _INLINE_MEDIA.subn("", json.dumps(body, ensure_ascii=False))
    limit = reply_limit(body)
    usage = Usage(len(text) // CHARACTERS_PER_TOKEN + images * _TOKENS_PER_IMAGE, round(min(usual_reply, limit)))
    return replace(usage, cost=cost_of(model, usage))


def reply_limit(body: Body) -> float:
    return float(get(body, "max_tokens", "max_completion_tokens", "max_output_tokens") or math.inf)


def require_price(model: Model) -> None:
    if cost_of(model, Usage(1, 1)) is None:
        raise SetupError(
            f"No price is known for {model.name}, so a budget cannot be kept. Give one with Model(..., price=)."
        )


def _terms(reply: object) -> tuple[_Context, tuple[tuple[str, int], ...]]:
    """What else sets a reply's price: how it was served, and the tokens that have rates of their own."""
    usage = get(reply, "usage")
    counts = {
        "cache_write_1h_tokens": get(get(usage, "cache_creation"), "ephemeral_1h_input_tokens"),
        "input_audio_tokens": get(get(usage, "prompt_tokens_details"), "audio_tokens"),
        "output_audio_tokens": get(get(usage, "completion_tokens_details"), "audio_tokens"),
    }
    served = {
        "service_tier": get(reply, "service_tier") or get(usage, "service_tier"),
        "speed": get(usage, "speed"),
        "inference_geo": get(usage, "inference_geo"),
    }
    context = tuple((name, value) for name, value in served.items() if value)
    return context, tuple((kind, tokens) for kind, tokens in counts.items() if tokens)


@lru_cache(maxsize=4096)
def _listed_cost(
    name: str, price_list: str | None, url: str, usage: Usage, served: _Context, others: tuple[tuple[str, int], ...]
) -> float | None:
    import genai_prices

    if usage.input_tokens is None:
        return None
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
        **dict(others),
    )
    context = dict(served) or None
    try:
        if price_list is not None or _CLOSED_WEIGHTS.match(name):
            return float(
                genai_prices.calc_price(tokens, name, provider_id=price_list, price_context=context).total_price
            )
        return float(genai_prices.calc_price(tokens, name, provider_api_url=url, price_context=context).total_price)
    except (LookupError, ValueError):  # The second is for counts that contradict each other.
        return None
