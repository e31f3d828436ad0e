"""Keeping batches within a budget. Once one is submitted, nothing can stop it at a given sum."""

import math
from collections.abc import Iterable, Mapping, Sequence

from evalbench.core.results import Role
from evalbench.engine.batches.queue import Waiting
from evalbench.models.backend import Call
from evalbench.models.batches import PRICE_SHARE
from evalbench.models.prices import CHARACTERS_PER_TOKEN, estimate_usage, reply_limit

_LONGEST_LIKELY_REPLY = 32_000


def affordable(
    new: Sequence[Waiting], under_way: Iterable[Waiting], dollars: float, highest: Mapping[tuple[Role, str], float]
) -> Sequence[Waiting]:
    """The first of the new calls that fit. As in an ordinary run, one may go alone to show what they cost."""
    left = dollars - sum(_reservation(one, highest) for one in under_way)
    for position, one in enumerate(new):
        reserved = _reservation(one, highest)
        if reserved > left:
            is_unknown = (one.request.role, one.request.name) not in highest
            return new[:1] if position == 0 and is_unknown and left == dollars > 0 else new[:position]
        left -= reserved
    return new


def _reservation(waiting: Waiting, highest: Mapping[tuple[Role, str], float]) -> float:
    """The most that one like it has cost or, until that is known, what it could cost at worst."""
    call, request = waiting
    prompt = _cost(call, 0)
    seen = highest.get((request.role, request.name))
    if seen is not None:
        return max(seen, prompt)
    limit = reply_limit(call.body)
    reply = _cost(call, _LONGEST_LIKELY_REPLY if limit == math.inf else limit) - prompt
    return prompt * CHARACTERS_PER_TOKEN + reply  # In some languages, each character is a token.


def _cost(call: Call, reply_tokens: float) -> float:
    return (estimate_usage(call.model, call.body, reply_tokens).cost or 0.0) * PRICE_SHARE
