"""Files whose values have types: JSON, JSON Lines, YAML and Parquet."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.names import listing, suggest
from evalbench._util.values import plain, shorten
from evalbench.data.cases import cell_values
from evalbench.data.records import records_frame
from evalbench.data.text import read_text
from evalbench.errors import DataError

_SURELY_THE_CASES = 20
_NAMES_THE_CASES = re.compile(r"case|data|example|golden|item|output|question|record|result|row|sample|test", re.I)
_SPACE = re.compile(r"\s*")


def read_json(path: Path, field: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    return _from_documents(_json_documents(path, encoding), field, path)


def read_json_lines(path: Path, encoding: str | None = None) -> pd.DataFrame:
    documents = _json_documents(path, encoding)
    one_array = len(documents) == 1 and isinstance(documents[0], list)
    return records_frame(documents[0] if one_array else documents, path.name)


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
        # To Arrow, a period is a bare number.
        if (name := column.get("field_name")) in names and column["numpy_type"].startswith(("period", "interval")):
            columns[name] = cell_values(pd.read_parquet(path, columns=[name]).reset_index()[name])
    return frame(columns)


def _json_documents(path: Path, encoding: str | None) -> list[Any]:
    """Every top-level value, so that either ending may hold either layout."""
    text, decoder = read_text(path, encoding), json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
    documents, position = [], 0
    while (position := _skip_space(text, position)) < len(text):
        try:
            document, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise DataError(f"{path.name} is not valid JSON at line {error.lineno}: {_explain(error)}") from None
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, position) + 1
            raise DataError(f"{path.name}, in the value that starts on line {line}: {error}.") from None
        documents.append(document)
    return documents


def _skip_space(text: str, position: int) -> int:
    return space.end() if (space := _SPACE.match(text, position)) else position


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} appears twice")
    return record


def _explain(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 40]
    if rest.startswith(("//", "/*", "#")):
        return "JSON allows no comments."
    if (before.endswith(",") and rest.startswith(("]", "}"))) or rest.startswith(",") or "comma" in error.msg:
        return "there is a comma too many."
    if rest.startswith(("'", "“")):
        return "JSON takes straight double quotes only."
    return f"{error.msg.removesuffix(' at')}, " + (f"at {shorten(rest, 30)!r}." if rest else "where the file ends.")


def _from_documents(documents: list[Any], field: str | None, path: Path) -> pd.DataFrame:
    if not documents:
        raise DataError(f"{path.name} is empty.")
    data = documents[0] if len(documents) == 1 else documents
    if field is not None:
        top = data if isinstance(data, dict) else {}
        if field not in top:
            raise DataError(f"{path.name} has no key {field!r} at its top. {suggest(field, top)}")
        data = top[field]
    elif isinstance(data, dict):
        data = _rows_within(data, path)
    if not isinstance(data, list | dict):
        raise DataError(f"{path.name} must hold a list of cases, not {shorten(repr(data), 80)}.")
    return records_frame(data, path.name)


def _rows_within(document: dict[str, Any], path: Path) -> list[Any] | dict[str, Any]:
    """The cases in a top-level object: under one key, as columns, as pandas writes them, or the object itself."""
    values = list(document.values())
    if set(document) >= {"columns", "data"} and all(isinstance(row, list) for row in document["data"]):
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    tables = [key for key, value in document.items() if _is_table(value)]
    if len(values) > 1 and len(tables) < len(values) and _are_columns(values):
        return document
    if len(tables) > 1:
        raise DataError(f"{path.name} has several lists of cases: {listing(tables)}. Choose one with field=.")
    if tables:
        rows: list[Any] = document[tables[0]]
        if len(values) > 1 and len(rows) < _SURELY_THE_CASES and not _NAMES_THE_CASES.search(str(tables[0])):
            raise DataError(
                f"{path.name} could be one case, or hold its cases under {tables[0]!r}. Pass "
                f"field={tables[0]!r}, or put the one case in a list."
            )
        return rows
    if values and all(isinstance(value, dict) for value in values):
        if all(str(key).isdigit() for value in values for key in value):
            return {name: list(column.values()) for name, column in document.items()}
        if all(str(key).isdigit() for key in document):
            return values
        if len(values) > 1 and all(set(value) & set(values[0]) for value in values):
            return [{"key": key} | value for key, value in document.items()]
    return document if _are_columns(values) else [document]


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _are_columns(values: list[Any]) -> bool:
    return all(isinstance(value, list) for value in values) and len(set(map(len, values))) == 1
