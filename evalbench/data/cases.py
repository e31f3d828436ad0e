"""A DataFrame as cases."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
from pandas.api.types import is_integer_dtype

from evalbench._util.names import find_column, listing, require_column
from evalbench._util.values import as_text, plain, printable
from evalbench.core.cases import Cases
from evalbench.core.identity import identities
from evalbench.errors import DataError, UsageError

DEFAULT_EXPECTED = "expected"
LINK_PREFIX = "langsmith."
"""Columns that start so say where a row came from, and are no part of its case."""
RECORDED_ERROR = f"{LINK_PREFIX}error"
"""The error that a traced run ended with, in place of an `output`."""
PASSAGE = "generated_passage"
"""What `generate` wrote a case from. Cases that share one are a cluster, unless the user names another column."""
_ABOUT_GENERATED = (PASSAGE, "quote", "generated", "reviewed")
"""These say how such a case was made. A review changes them, and leaves it the same case."""
_TRIAL_COLUMNS = {"case", "variant", "repeat", "status", "output"}


def make_cases(
    data: pd.DataFrame,
    *,
    expected: str | None = DEFAULT_EXPECTED,
    id_column: str | None = None,
    recorded: Collection[str] = (),
    cluster_by: str | None = None,
) -> Cases:
    """`recorded` names the columns that hold outputs, which are no part of what a case is."""
    data = _with_named_index(data)
    columns = _column_names(data)
    if _TRIAL_COLUMNS.issubset(columns) and not recorded:
        raise DataError(
            "These rows are an experiment's trials, with its outputs and scores. To run their cases again, use "
            """exp.cases(query), as in exp.cases("status == 'failed'"), or keep only the columns that you need. """
            'To score these outputs, use eb.recorded("output") as the task.'
        )
    if expected == DEFAULT_EXPECTED:
        expected = find_column(expected, columns)
    elif expected is not None:
        expected = require_column(expected, columns, "expected=")
    if id_column is not None:
        id_column = require_column(id_column, columns, "id=")
    if cluster_by is not None:
        cluster_by = require_column(cluster_by, columns, "cluster_by=")
    elif PASSAGE in columns:
        cluster_by = PASSAGE
    outputs = {require_column(name, columns, "recorded()") for name in recorded}
    others = {expected, id_column, *outputs, *(_ABOUT_GENERATED if PASSAGE in columns else ())}
    inputs = [name for name in columns if name not in others and not name.startswith(LINK_PREFIX)]
    values = {name: cell_values(column) for name, (_, column) in zip(columns, data.items(), strict=True)}
    rows = ({name: values[name][case] for name in inputs} for case in range(len(data)))
    ids = _given_ids(values[id_column], id_column) if id_column else identities(rows, inputs)
    return Cases(ids, values, columns, inputs, expected, id_column, cluster_by)


def cell_values(column: "pd.Series[Any]") -> list[Any]:
    """Plain values, with `None` for every kind of gap."""
    try:
        return [
            None if gap else plain(value) for value, gap in zip(column.tolist(), column.isna().tolist(), strict=True)
        ]
    except ValueError as error:
        raise DataError(f"Cannot use the column {column.name!r}: {error}.") from None


def _with_named_index(data: pd.DataFrame) -> pd.DataFrame:
    """After `set_index("question")` the questions are still data. Row numbers never are."""
    levels = [
        level
        for level, name in enumerate(data.index.names)
        if name is not None and name not in data and not is_integer_dtype(data.index.get_level_values(level))
    ]
    return data.reset_index(levels) if levels else data


def _column_names(data: pd.DataFrame) -> list[str]:
    if data.empty:
        raise DataError("The data has no cases." if len(data) == 0 else "The data has no columns.")
    names = [str(name) for name in data.columns]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"The data has more than one column named {listing(repeated)}.")
    return names


def _given_ids(cells: Sequence[Any], column: str) -> list[str]:
    ids = [printable(as_text(cell)) for cell in cells]
    if "" in ids:
        raise UsageError(f"id={column!r} is blank in case {ids.index('') + 1}. Every case needs an id.")
    if repeated := [id for id, times in Counter(ids).items() if times > 1]:
        raise UsageError(f"id={column!r} must tell the cases apart, but it repeats {listing(repeated, 5)}.")
    return ids
