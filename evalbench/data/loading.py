"""`load`: any source of cases as a DataFrame."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench.core.errors import DataError, UsageError
from evalbench.core.names import listing, suggest
from evalbench.data import delimited, documents, hub, workbooks
from evalbench.data.conversion import convert
from evalbench.data.records import records_frame

_READERS: dict[str, tuple[Callable[..., pd.DataFrame], tuple[str, ...]]] = {
    ".csv": (delimited.read, ("sep", "header", "encoding")),
    ".tsv": (delimited.read, ("sep", "header", "encoding")),
    ".json": (documents.read_json, ("field", "encoding")),
    ".jsonl": (documents.read_json_lines, ("encoding",)),
    ".ndjson": (documents.read_json_lines, ("encoding",)),
    ".yaml": (documents.read_yaml, ("field", "encoding")),
    ".yml": (documents.read_yaml, ("field", "encoding")),
    ".xlsx": (workbooks.read, ("sheet", "header")),
    ".parquet": (documents.read_parquet, ()),
}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load(
    source: Any,
    *,
    limit: int | None = None,
    dtype: Mapping[str, Any] | None = None,
    split: str | None = None,
    config: str | None = None,
    field: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    sep: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read cases into a plain DataFrame, changing no value.

        eb.load("questions.csv", dtype={"year": int})
        eb.load("openai/gsm8k", config="main", split="test", limit=200)

    Cells of a CSV, TSV or xlsx file stay text, so `007`, `NA` and `1.10` are just that; only spaces around
    them go. JSON, YAML and Parquet keep their types. What could be read in two ways is an error that says
    which option settles it.

    Args:
        source: A .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet file; a Hugging Face `Dataset` or
            `DatasetDict`, a folder that one was saved to, or its name on the hub; a DataFrame; a list of dicts.
        limit: Take the first rows only. A hub dataset is then streamed, not downloaded.
        dtype: Columns to convert: `int`, `float`, `bool`, `str`, `"json"` or a pandas dtype. Blank cells
            become gaps.
        split: The split of a Hugging Face dataset that has several.
        config: The configuration of a hub dataset that has several.
        field: The key that holds the rows, in a JSON or YAML file with several lists.
        sheet: The name or position of the sheet, in a workbook with several tables.
        header: The line or row that holds the column names, counted from 1.
        sep: The separator, if not a comma, tab, semicolon or bar.
        encoding: For a text file that is not UTF-8, such as `"cp1252"`.
    """
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise UsageError(f"limit must be a whole number above 0, not {limit!r}.")
    options = {"split": split, "config": config, "field": field, "sheet": sheet}
    options |= {"header": header, "sep": sep, "encoding": encoding}
    data = _read(source, limit, {name: value for name, value in options.items() if value is not None})
    return convert(data.iloc[:limit], dtype or {})


def _read(source: Any, limit: int | None, options: dict[str, Any]) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        return _read_named(os.fspath(source), limit, options)
    if hub.is_dataset(source):
        return hub.from_dataset(source, limit, **_only(options, ("split",), "a dataset"))
    _only(options, (), "data in memory")
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Iterable):
        return records_frame(source if isinstance(source, Mapping) else list(source), "The data")
    raise DataError(f"Cases come as a DataFrame, a list of dicts, a file or a dataset, not {type(source).__name__}.")


def _read_named(name: str, limit: int | None, options: dict[str, Any]) -> pd.DataFrame:
    path = Path(name).expanduser()
    suffix = path.suffix.lower()
    if path.is_dir() and suffix != ".parquet":
        return hub.from_folder(path, limit, **_only(options, ("split",), "a saved dataset"))
    if not path.exists():
        if suffix not in _READERS and _HUB_NAME.fullmatch(name) and not path.parent.exists():
            return hub.from_hub(name, limit, **_only(options, ("split", "config"), "a hub dataset"))
        nearby = sorted(file.name for file in path.parent.glob("*") if file.suffix.lower() in _READERS)
        raise DataError(f"There is no file {path.absolute()}. {suggest(path.name, nearby) if nearby else ''}".strip())
    if suffix not in _READERS:
        raise DataError(f"Cannot tell how to read {path.name}. The known endings are {listing(_READERS)}.")
    if path.is_file() and path.stat().st_size == 0:
        raise DataError(f"{path.name} is empty.")
    read, accepted = _READERS[suffix]
    return read(path, **_only(options, accepted, f"a {suffix} file"))


def _only(options: dict[str, Any], accepted: tuple[str, ...], kind: str) -> dict[str, Any]:
    for name in options:
        if name not in accepted:
            raise UsageError(f"{name}= does not apply to {kind}.")
    return options
