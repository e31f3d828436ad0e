"""The `dtype=` of `load`."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import pandas as pd

from evalbench._util.booleans import as_boolean
from evalbench._util.frames import series
from evalbench._util.literals import read_literal
from evalbench._util.names import require_column
from evalbench._util.values import as_text
from evalbench.data.cases import cell_values
from evalbench.errors import DataError


def _boolean(text: str) -> bool:
    value = as_boolean(text)
    if value is None:
        raise ValueError(text)
    return value


def _whole_number(text: str) -> int:
    number = Decimal(text)
    if number != number.to_integral_value():
        raise ValueError(text)
    return int(number)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": _whole_number,
    "float": float,
    "bool": _boolean,  # astype(bool) would make "false" true.
    "str": str,
    "json": read_literal,
}
_ALIASES = {"int64": "int", "float64": "float", "boolean": "bool", "list": "json", "dict": "json"}


def convert(data: pd.DataFrame, dtypes: Mapping[str, Any]) -> pd.DataFrame:
    data = data.copy(deep=False)
    for name, dtype in dtypes.items():
        column = require_column(name, list(data.columns), "dtype=")
        data[column] = _converted(data[column], dtype).set_axis(data.index)
    return data


def _converted(column: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    kind = str(getattr(dtype, "__name__", dtype)).lower()
    kind = _ALIASES.get(kind, kind)
    if kind not in _PARSERS:
        try:
            return column.astype(dtype)
        except (TypeError, ValueError) as error:
            raise DataError(f"Cannot convert the column {column.name!r} to {dtype}: {error}") from None
    values = []
    for number, text in enumerate(map(as_text, cell_values(column)), 1):
        try:
            values.append(_PARSERS[kind](text) if text.strip() else None)
        except (ArithmeticError, KeyError, ValueError):
            raise DataError(f"Cannot read {text!r} as {kind}, in case {number} of {column.name!r}.") from None
    return series(values)
