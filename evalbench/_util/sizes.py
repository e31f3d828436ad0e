"""Putting a short description in place of a value that is too large to record."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.media import Media
from evalbench._util.values import Unsaved, fields_of

_ITEM = 100  # An item takes about as long to copy and save as this many characters.
_MOST_PARTS = 30
_LONGEST_INT = 14_000  # In bits. Python refuses to spell out a longer one.
_ARRAYS = (np.ndarray, pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
_CONTAINERS = (Mapping, list, tuple, set, frozenset, deque, range)


def abridged(value: Any, limit: int) -> Any:
    """`value`, with a description for what is larger than `limit` characters. A small dict keeps its small entries."""
    if _fits(value, limit):
        return value
    if isinstance(value, dict) and len(value) <= _MOST_PARTS:
        return {name: item if _fits(item, limit) else _described(item) for name, item in value.items()}
    return _described(value)


def _fits(value: Any, limit: float) -> bool:
    """Lengths are counted before items are visited, so the time this takes depends only on the limit."""
    waiting = deque([value])
    while waiting:
        size, parts = _measure(waiting.popleft())
        if (limit := limit - size) < 0:
            return False
        waiting.extend(np.asarray(parts).flat if isinstance(parts, _ARRAYS) else parts)
    return True


def _measure(value: Any) -> tuple[float, Iterable[Any]]:
    if isinstance(value, str | bytes | bytearray):
        return len(value), ()
    if isinstance(value, int | float | None):
        return math.inf if isinstance(value, int) and value.bit_length() > _LONGEST_INT else 0, ()
    if isinstance(value, Media):  # It is neither copied nor encoded.
        return 0 if value.url else len(value.data) / 16, ()
    if isinstance(value, _ARRAYS):
        return math.prod(value.shape) * _ITEM, value
    parts = value if isinstance(value, _CONTAINERS) else fields_of(value) or ()
    return len(parts) * _ITEM, parts.values() if isinstance(parts, Mapping) else parts


def _described(value: Any) -> Unsaved:
    size = f" of length {len(value):,}" if isinstance(value, (str, bytes, *_CONTAINERS)) else ""
    size = f" of shape {value.shape}" if isinstance(value, _ARRAYS) else size
    return Unsaved(f"<{type(value).__name__}{size}, too large to save>")
