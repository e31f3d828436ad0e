"""A function with the prompts that are being tuned as its preset arguments."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any


class Tuned(partial[Any]):
    """Other presets can be keys or data, and are saved only as a digest. These are saved and compared as `texts`."""

    texts: Mapping[str, str]

    @classmethod
    def of(cls, function: Callable[..., Any], values: Mapping[str, Any], texts: Mapping[str, str]) -> "Tuned":
        tuned = cls(function, **values)
        tuned.texts = texts
        return tuned
