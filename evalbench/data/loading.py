"""`load`: any source of cases as a DataFrame."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.names import listing, suggest
from evalbench.data import delimited, documents, hub, workbooks
from evalbench.data.conversion import convert
from evalbench.data.records import records_frame
from evalbench.data.tables import Header
from evalbench.data.text import ending, refuse_lfs_pointer
from evalbench.errors import DataError, UsageError

_READERS: dict[str, tuple[Callable[..., pd.DataFrame], tuple[str, ...]]] = {
    **dict.fromkeys((".csv", ".tsv"), (delimited.read, ("sep", "header", "encoding"))),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), (documents.read_json, ("field", "encoding"))),
    **dict.fromkeys((".yaml", ".yml"), (documents.read_yaml, ("field", "encoding"))),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), (workbooks.read, ("sheet", "header"))),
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
    header: Header = "auto",
    sep: str | None = None,
    encoding: str | None = None,
    **langsmith: Any,
) -> pd.DataFrame:
    """Read cases into a plain DataFrame, changing no value.

        eb.load("questions.csv", dtype={"year": int})
        eb.load("openai/gsm8k", config="main", split="test", limit=200)
        eb.load("langsmith://datasets/support-questions")
        eb.load("langsmith://projects/production", limit=500)

    Cells of a CSV, TSV or workbook stay text, so `007`, `NA` and `1.10` are just that; only spaces around them go. An
    .xlsx file's cells read as they are shown, such as `13%`. JSON, YAML and Parquet keep their types. If a file could
    be read in two ways, the error says which option settles it.

    Args:
        source: A .csv, .tsv, .json, .jsonl, .yaml, .xlsx, .xls, .ods or .parquet file; a text file compressed as
            .gz, .bz2, .xz, .zst or .zip; a Hugging Face `Dataset` or `DatasetDict`, a folder that one was saved to,
            or its name on the hub; a folder of YAML tests; a DataFrame; a list of dicts.
        limit: Take the first rows only. A hub dataset is then streamed, not downloaded.
        dtype: Columns to convert: `int`, `float`, `bool`, `str`, `list`, `dict`, `"json"` or a pandas dtype.
            Blank cells become gaps. A workbook's numbers are then those that it stores, not those that it shows.
        split: The split of a Hugging Face or LangSmith dataset.
        config: The configuration of a hub dataset that has several.
        field: The key that holds the rows, in a JSON or YAML file with several lists. Dots lead further in, as in
            `"results.results"`, and also through lists, as in `"data.paragraphs.qas"`.
        sheet: The name or position of the sheet, in a workbook with several tables.
        header: The line or row that holds the column names, counted from 1. With `None` there is no such
            row, and the columns are named `column_1`, `column_2` and so on.
        sep: The separator, if not a comma, tab, semicolon or bar. `" "` means any run of spaces and tabs.
            With `sep` or `header`, a file of any other ending is read as a table.
        encoding: For a text file that is not UTF-8, such as `"cp1252"`.
        **langsmith: For a LangSmith dataset, `version`: a tag or a time. For a project: `filter`, in
            LangSmith's query syntax; `since`, a time or a timedelta (by default, one day); and `unscored`, a
            feedback key whose runs to skip. A project gives its latest 100 root runs unless you set `limit`.
    """
    if not isinstance(dtype, Mapping | None):
        raise DataError(f"dtype maps columns to types, as in dtype={{'year': int}}, not {dtype!r}.")
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise UsageError(f"limit must be a whole number above 0, not {limit!r}.")
    options = {"split": split, "config": config, "field": field, "sheet": sheet, "sep": sep, "encoding": encoding}
    options = {name: value for name, value in (options | langsmith).items() if value is not None}
    data = _read(source, limit, options if header == "auto" else options | {"header": header}, dtype or {})
    return convert(data.iloc[:limit], dtype or {})


def _read(source: Any, limit: int | None, options: dict[str, Any], dtype: Mapping[str, Any]) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        return _read_named(os.fspath(source), limit, options, dtype)
    if hub.is_dataset(source):
        return hub.from_dataset(source, limit, **only_options(options, ("split",), "a dataset"))
    only_options(options, (), "data in memory")
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, Iterable):
        return records_frame(source if isinstance(source, Mapping) else list(source), "The data")
    raise DataError(f"Cases come as a DataFrame, a list of dicts, a file or a dataset, not {type(source).__name__}.")


def _read_named(name: str, limit: int | None, options: dict[str, Any], dtype: Mapping[str, Any]) -> pd.DataFrame:
    path = Path(name).expanduser()
    suffix = ending(path)
    if "://" not in name:
        refuse_lfs_pointer(path)
    if "://" in name or path.is_dir() or suffix in (".yaml", ".yml"):
        # Other tools' formats register themselves, so that each can keep all of its code in one folder.
        for reader in entry_points(group="evalbench.readers"):
            if (data := reader.load()(name, limit, options)) is not None:
                return pd.DataFrame(data)
    if path.is_dir() and suffix != ".parquet":
        return hub.from_folder(path, limit, **only_options(options, ("split",), "a saved dataset"))
    if not path.exists():
        if suffix not in _READERS and _HUB_NAME.fullmatch(name) and not path.parent.exists():
            return hub.from_hub(name, limit, **only_options(options, ("split", "config"), "a hub dataset"))
        nearby = sorted(file.name for file in path.parent.glob("*") if ending(file) in _READERS)
        raise DataError(f"There is no file {path.absolute()}. {suggest(path.name, nearby) if nearby else ''}".strip())
    if suffix == ".eval":
        raise DataError(f"{path.name} is a log of Inspect, not a table of cases. Open it with eb.import_run.")
    if suffix not in _READERS and not options.keys() & {"sep", "header"}:
        raise DataError(
            f"Cannot tell how to read {path.name}. The known endings are {listing(_READERS)}. If it is a table "
            "in plain text, pass header=1, or header=None if it has no column names."
        )
    if path.is_file() and path.stat().st_size == 0:
        raise DataError(f"{path.name} is empty.")
    read, accepted = _READERS.get(suffix, _READERS[".csv"])
    only_options(options, accepted, f"a {suffix} file")
    return read(path, **options, **({"dtype": dtype} if read is workbooks.read else {}))


def only_options(options: dict[str, Any], accepted: tuple[str, ...], kind: str) -> dict[str, Any]:
    """`options`, if they all apply to this kind of source."""
    for name in options:
        if name not in accepted:
            raise UsageError(f"{name}= does not apply to {kind}.")
    return options
