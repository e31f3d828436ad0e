"""JSON in bulk."""

import json
from typing import Any

from pydantic_core import from_json


def loads(text: str | bytes) -> Any:
    """As `json.loads`, and about twice as fast."""
    try:
        return from_json(text)
    except ValueError:  # It refuses a lone surrogate, which a model can write.
        return json.loads(text)
