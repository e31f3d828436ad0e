"""A DataFrame as cases, each with an identity that does not depend on its position."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from evalbench.core.codec import encode
from evalbench.core.errors import DataError, UsageError
from evalbench.core.names import find_column, listing, require_column
from evalbench.core.results import Cases
from evalbench.core.values import Unsaved, as_text, plain, printable

DEFAULT_EXPECTED = "expected"


def make_cases(
    data: pd.DataFrame,
    *,
    expected: str | None = DEFAULT_EXPECTED,
    id_column: str | None = None,
    recorded: Collection[str] = (),
    cluster_by: str | None = None,
) -> Cases:
    """`recorded` names the columns that hold outputs, which are no part of what a case is."""
    columns = _column_names(data)
    if expected == DEFAULT_EXPECTED:
        expected = find_column(expected, columns)
    elif expected is not None:
        expected = require_column(expected, columns, "expected=")
    id_column = id_column and require_column(id_column, columns, "id=")
    cluster_by = cluster_by and require_column(cluster_by, columns, "cluster_by=")
    outputs = {require_column(name, columns, "recorded()") for name in recorded}
    inputs = [name for name in columns if name not in (expected, id_column, *outputs)]
    values = zip(*(cell_values(column) for _, column in data.items()), strict=True)
    rows = [dict(zip(columns, row, strict=True)) for row in values]
    ids = _given_ids(rows, id_column) if id_column else identities(rows, inputs)
    return Cases(ids, rows, columns, inputs, expected, id_column, cluster_by)


def cell_values(column: "pd.Series[Any]") -> list[Any]:
    """Plain values, with `None` for every kind of gap."""
    try:
        return [
            None if gap else plain(value) for value, gap in zip(column.tolist(), column.isna().tolist(), strict=True)
        ]
    except ValueError as error:
        raise DataError(f"Cannot use the column {column.name!r}: {error}.") from None


def identities(rows: Sequence[dict[str, Any]], columns: Collection[str]) -> list[str]:
    """A hash of each row's `columns`, numbered from the second time that it occurs."""
    hashes = digests(rows, columns)
    return [
        f"{digest}-{earlier + 1}" if earlier else digest
        for digest, earlier in zip(hashes, occurrences(hashes), strict=True)
    ]


def digests(rows: Sequence[dict[str, Any]], columns: Collection[str]) -> list[str]:
    names = sorted(columns)
    texts = (ascii([(name, _canonical(row[name])) for name in names]) for row in rows)
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


def occurrences(values: Iterable[Hashable]) -> list[int]:
    """How many times each value has come before."""
    seen: dict[Hashable, int] = {}
    earlier = []
    for value in values:
        seen[value] = seen.get(value, -1) + 1
        earlier.append(seen[value])
    return earlier


def _canonical(value: Any) -> Any:
    """The same for values that differ only in how a file or pandas happened to hold them."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return dict(sorted((as_text(key), _canonical(item)) for key, item in value.items()))
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    text = encode(value)
    if '"unsaved"' in text and not isinstance(value, Unsaved):
        with suppress(Exception):  # Two images can have one repr. The pickle is only hashed.
            return hashlib.sha256(pickle.dumps(value, protocol=5)).hexdigest()
    return text


def _column_names(data: pd.DataFrame) -> list[str]:
    if data.empty:
        raise DataError("The data has no cases." if len(data) == 0 else "The data has no columns.")
    names = [str(name) for name in data.columns]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"The data has more than one column named {listing(repeated)}.")
    return names


def _given_ids(rows: Sequence[dict[str, Any]], column: str) -> list[str]:
    ids = [printable(as_text(row[column])) for row in rows]
    if "" in ids:
        raise UsageError(f"id={column!r} is blank in case {ids.index('') + 1}. Every case needs an id.")
    if repeated := [id for id, times in Counter(ids).items() if times > 1]:
        raise UsageError(f"id={column!r} must tell the cases apart, but it repeats {listing(repeated, 5)}.")
    return ids
