"""Rows given as dicts, or columns given as lists, as a DataFrame."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.values import plain, shorten
from evalbench.errors import DataError


def records_frame(records: Sequence[Any] | Mapping[Any, Any], source: str) -> pd.DataFrame:
    """A key that a row lacks becomes a gap."""
    data = plain(records)
    if isinstance(data, dict):
        return _columns_frame(data, source)
    for number, row in enumerate(data, 1):
        if not isinstance(row, dict):
            raise DataError(
                f"{source} must hold one dict of named values for each case, but item {number} is "
                f"{shorten(repr(row), 80)}."
            )
    names = dict.fromkeys(name for row in data for name in row)
    return frame({name: [row.get(name) for row in data] for name in names})


def _columns_frame(columns: dict[Any, Any], source: str) -> pd.DataFrame:
    lengths = {len(values) if isinstance(values, list | tuple) else None for values in columns.values()}
    if len(lengths) != 1 or None in lengths:
        raise DataError(f"{source} must be a list of dicts, or a dict of lists that are all equally long.")
    return frame(columns)
