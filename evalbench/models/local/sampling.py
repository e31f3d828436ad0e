"""Choosing the next token."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalbench.models.local.settings import SamplingSettings


def penalise(
    logits: NDArray[np.float32], prompt: Sequence[int], reply: Sequence[int], settings: SamplingSettings
) -> None:
    """The repetition penalty counts the prompt too, as in transformers. The other two do not, as at OpenAI."""
    if factor := settings.repetition_penalty:
        seen = np.unique([*prompt, *reply])
        logits[seen] *= np.where(logits[seen] > 0, 1 / factor, factor)
    if reply and (settings.presence_penalty or settings.frequency_penalty):
        seen, counts = np.unique(reply, return_counts=True)
        logits[seen] -= (settings.presence_penalty or 0) + (settings.frequency_penalty or 0) * counts


def sample(logits: NDArray[np.float32], settings: SamplingSettings, random: np.random.Generator) -> int:
    if settings.temperature == 0:
        return int(logits.argmax())
    tokens = np.argsort(-logits)[: max(settings.top_k or 0, 0) or None]
    weights = np.exp((logits[tokens].astype(float) - logits.max()) / settings.temperature)
    if settings.top_p is not None:
        totals = weights.cumsum()
        weights[1:][totals[:-1] >= settings.top_p * totals[-1]] = 0
    weights[weights < (settings.min_p or 0)] = 0  # The likeliest token has weight 1.
    return int(random.choice(tokens, p=weights / weights.sum()))
