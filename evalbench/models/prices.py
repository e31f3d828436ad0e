"""What a call cost. An unknown price is `None`, never 0."""

import json
import math
import re
from functools import lru_cache

from evalbench.errors import SetupError
from evalbench.models.model import Model
from evalbench.models.providers import CUSTOM, LOCAL
from evalbench.models.replies import Body, Tokens, read_tokens

USUAL_REPLY_TOKENS = 200
_CHARACTERS_PER_TOKEN = 4

# Nobody else can host these, so an unknown address that serves one is a proxy and the list price applies.
_CLOSED_WEIGHTS = re.compile(r"gpt-(?!oss|2|j|neo)|o\d|claude-|gemini-|grok-")


def cost_of_reply(model: Model, reply: Body) -> float | None:
    billed = (reply.get("usage") or {}).get("cost")
    if model.price is None and model.provider.name == "openrouter" and isinstance(billed, int | float):
        return float(billed)
    return cost_of(model, read_tokens(reply), reply.get("model"))


def cost_of(model: Model, tokens: Tokens | None, answered_by: str | None = None) -> float | None:
    """`answered_by` is the model named in the reply, which resolves aliases and Azure deployments."""
    if model.price is None and model.provider is LOCAL:
        return 0.0
    if tokens is None:
        return None
    if model.price is not None:
        return (tokens.input * model.price[0] + tokens.output * model.price[1]) / 1e6
    price_list, names = model.provider.price_list, [answered_by, model.id]
    if price_list == "huggingface":
        name, _, backend = model.id.partition(":")
        price_list, names = f"huggingface_{backend}", [name]
    elif price_list is None and model.provider is not CUSTOM:
        return None
    for candidate in filter(None, names):
        if (cost := _listed_cost(str(candidate), price_list, model.url(), tokens)) is not None:
            return cost
    return None


def size_of_request(model: Model, body: Body) -> tuple[int, float]:
    """Roughly its input tokens, and its limit on output tokens."""
    tokens = len(json.dumps(body, ensure_ascii=False)) // _CHARACTERS_PER_TOKEN
    return tokens, body.get(model.provider.length_parameter) or math.inf


def require_price(model: Model) -> None:
    if cost_of(model, Tokens(1, 1)) is None:
        raise SetupError(
            f"No price is known for {model.name}, so a budget cannot be kept. Give one with Model(..., price=)."
        )


def cost_by_name(name: str, tokens: Tokens) -> float | None:
    """For a call that an agent reports, to some endpoint of its own."""
    return _listed_cost(name, None, "", tokens) if _CLOSED_WEIGHTS.match(name) else None


@lru_cache(maxsize=4096)
def _listed_cost(name: str, price_list: str | None, url: str, tokens: Tokens) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=tokens.input, output_tokens=tokens.output, cache_read_tokens=tokens.cached)
    try:
        if price_list is not None or _CLOSED_WEIGHTS.match(name):
            return float(calc_price(usage, name, provider_id=price_list).total_price)
        return float(calc_price(usage, name, provider_api_url=url).total_price)
    except LookupError:
        return None
