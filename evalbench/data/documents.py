"""Files whose values have types: JSON, JSON Lines, YAML and Parquet."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.names import listing, suggest, unique
from evalbench._util.values import plain, shorten
from evalbench.data.cases import cell_values
from evalbench.data.records import records_frame
from evalbench.data.text import ending, read_text
from evalbench.errors import DataError

_VALUE_START = re.compile(r"\S")


def read_json(path: Path, field: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    documents = _json_documents(path, encoding)
    is_one_row = ending(path) != ".json" and len(documents) == 1 and isinstance(documents[0], dict)
    return _from_documents([documents] if is_one_row else documents, field, path)


def read_yaml(path: Path, field: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    from evalbench.data.yaml_reader import yaml_documents

    return _from_documents(yaml_documents(read_text(path, encoding), path.name), field, path)


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path.name} is not a readable Parquet file: {error}") from None
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    columns = {name: plain(table[name].to_pylist(maps_as_pydicts="lossy")) for name in names}
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        name = column.get("field_name")
        # To Arrow, a period is a bare number.
        if name in names and column["numpy_type"].startswith(("period", "interval")):
            columns[name] = cell_values(pd.read_parquet(path, columns=[name]).reset_index()[name])
    return frame(columns)


def _json_documents(path: Path, encoding: str | None) -> list[Any]:
    """Every top-level value, so that either ending may hold either layout."""
    text = read_text(path, encoding)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
    documents = []
    position = 0
    while start := _VALUE_START.search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            rest = shorten(text[error.pos : error.pos + 40], 30)
            raise DataError(
                f"{path.name} is not valid JSON at line {error.lineno}, at {repr(rest) if rest else 'its end'}. "
                "JSON takes straight double quotes, no comments and no comma after a last item."
            ) from None
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, start.start()) + 1
            raise DataError(f"{path.name}, in the value that starts on line {line}: {error}.") from None
        documents.append(document)
    return documents


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} appears twice")
    return record


def _from_documents(documents: list[Any], field: str | None, path: Path) -> pd.DataFrame:
    if not documents:
        raise DataError(f"{path.name} is empty.")
    data = documents[0] if len(documents) == 1 else documents
    if field is None and isinstance(data, dict):
        field = _only_list(data, path.name)
    if field is not None:
        data = _rows_under(data, field, path.name)
    if not isinstance(data, list | dict):
        raise DataError(f"{path.name} must hold a list of cases, not {shorten(repr(data), 80)}.")
    return records_frame(data, path.name)


def _only_list(document: dict[str, Any], source: str) -> str:
    fields = list(dict.fromkeys(_lists_of_rows(document)))
    if len(fields) == 1 and fields[0] in document:
        return fields[0]
    if fields:
        raise DataError(f"Say where the cases of {source} are, with field=. It has lists under {listing(fields)}.")
    raise DataError(
        f"{source} holds one object, not a list of cases. If it is one case, put it in a list. If pandas wrote it, "
        "save it with orient='records', or pass the DataFrame itself. field= names a key that holds the cases."
    )


def _lists_of_rows(record: dict[Any, Any], prefix: str = "") -> Iterator[str]:
    """The dotted name of each list of objects, apart from conversations."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _lists_of_rows(value, f"{prefix}{key}.")
        elif _are_rows(value) and not all("role" in row or "from" in row for row in value):
            yield f"{prefix}{key}"
            for row in value:
                yield from _lists_of_rows(row, f"{prefix}{key}.")


def _are_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _rows_under(data: Any, field: str, source: str) -> Any:
    """Where the name leads through a list, each item's rows also get that item's other values."""
    step, _, rest = field.partition(".")
    if _are_rows(data):
        rows = []
        for item in data:
            inner = _rows_under(item, field, source)
            if inner != [] and not _are_rows(inner):
                raise DataError(f"field= must lead to lists of cases in {source}, not to {shorten(repr(inner), 80)}.")
            for row in inner:
                around = {unique(key, row): value for key, value in item.items() if key != step}
                rows.append(around | row)
        return rows
    keys = data if isinstance(data, dict) else {}
    if field in keys:
        return keys[field]
    if step not in keys:
        raise DataError(f"{source} has no key {step!r} where field= needs one. {suggest(step, keys)}")
    return _rows_under(keys[step], rest, source)
