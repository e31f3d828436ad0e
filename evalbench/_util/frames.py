"""Plain values as DataFrames, with no value changed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import pandas as pd

from evalbench._util.values import as_given

# pandas 2, which Colab pins, has no copy-on-write, and its dtype "str" turns None into "None".
IS_PANDAS_2 = pd.__version__.startswith("2.")
TEXT = "object" if IS_PANDAS_2 else "str"

# For each type, the dtype of a full column and of one with gaps.
_DTYPES: dict[type, tuple[str, str]] = {
    str: (TEXT, TEXT),
    bool: ("bool", "boolean"),
    int: ("int64", "Int64"),
    float: ("float64", "float64"),
    datetime: ("datetime64[us]", "datetime64[us]"),
}


def series(values: Sequence[Any], dtype: str | None = None) -> "pd.Series[Any]":
    """A column that changes no value: pandas by itself would turn `[1, None]` into `[1.0, nan]`."""
    types = set(map(type, values))
    has_gaps = type(None) in types
    types.discard(type(None))
    if dtype is None and len(types) == 1:
        choices = _DTYPES.get(types.pop())
        dtype = choices[has_gaps] if choices else None
    if dtype is not None:
        # Huge integers, lone surrogates and time zones fit no dtype but object.
        with suppress(OverflowError, TypeError, ValueError):
            return pd.Series(values, dtype=dtype)
    return pd.Series([as_given(value) for value in values], dtype=object)


def frame(columns: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    return pd.DataFrame({name: series(values) for name, values in columns.items()})
