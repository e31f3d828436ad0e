"""An experiment as one flat Parquet file: `exp.df` for any reader, and the rest for `read_parquet`.

A column whose values are not all of one simple type is written as JSON text. The file's metadata lists those
columns, and the column `_evalbench` holds each trial's spans, traceback and scores as recorded. If there are
images or other media, `_evalbench_media` holds each file once, in a row that uses it.
"""

import datetime as dt
from collections import ChainMap, defaultdict
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import product, starmap
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evalbench._util.codec import decode, encode
from evalbench._util.media import Media, map_media
from evalbench._util.values import printable
from evalbench.analysis.columns import score_columns
from evalbench.analysis.frames import data_names, result_columns
from evalbench.errors import DataError
from evalbench.export.files import replacing, require_replaceable
from evalbench.store import documents
from evalbench.store.migrations import results_from_format_1
from evalbench.types.results import Results
from evalbench.types.trial import Trial

FORMAT = 2
_METADATA_KEY = b"evalbench"
_RECORD = "_evalbench"
_MEDIA = "_evalbench_media"
_MEDIA_TYPE = pa.map_(pa.string(), pa.large_binary())
_ROWS_PER_GROUP = 10_000
_ROWS_PER_GROUP_WITH_MEDIA = 50
_ARROW_TYPES = {
    str: pa.large_string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.large_binary(),
    dt.date: pa.date32(),
    dt.datetime: pa.timestamp("us"),
}
_TYPES_IF_EMPTY = {"latency": float, "cost": float, "input_tokens": int, "output_tokens": int}


def write(results: Results, path: Path) -> None:
    require_replaceable(path, _is_ours)
    scores = score_columns(results)
    files = _MediaFiles()
    ours = result_columns(results, scores) | {_RECORD: [*starmap(files.record, enumerate(results.trials))]}
    ours.pop("error.traceback", None)
    names = data_names(results, [*ours, _MEDIA], ignore_case=True)  # As SQL does.
    rows = [results.cases.rows[trial.case] for trial in results.trials]
    columns = {shown: [row[name] for row in rows] for name, shown in names.items()} | ours
    if_empty = _TYPES_IF_EMPTY | dict.fromkeys(scores, float)
    types = {name: _arrow_type(values, if_empty.get(name, str)) for name, values in columns.items()}
    metadata: dict[str, Any] = {
        "format": FORMAT,
        "experiment": documents.dump_header(results),
        "scorers": [asdict(scorer) for scorer in results.scorers],
        "payments": documents.dump_payments(results),
        "data_columns": names,
        "json_columns": [name for name, kind in types.items() if kind is None],
    }
    for name in metadata["json_columns"]:
        columns[name] = [*starmap(files.json, enumerate(columns[name]))]
    if files.by_row:
        metadata["has_media"] = True
        types[_MEDIA], columns[_MEDIA] = _MEDIA_TYPE, [*map(files.by_row.get, range(len(rows)))]
    fields = [(printable(name), kind or pa.large_string()) for name, kind in types.items()]
    schema = pa.schema(fields, {_METADATA_KEY: encode(metadata)})
    with replacing(path) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        size = _ROWS_PER_GROUP_WITH_MEDIA if files.by_row else _ROWS_PER_GROUP
        for start in range(0, len(rows), size):
            writer.write_table(pa.table([values[start : start + size] for values in columns.values()], schema=schema))


class _MediaFiles:
    """Takes the bytes out of values. `by_row` has each file's hash and bytes, under a row that uses it."""

    def __init__(self) -> None:
        self.by_row: dict[int, list[tuple[str, bytes]]] = defaultdict(list)
        self._seen: set[str] = set()

    def record(self, row: int, trial: Trial) -> str:
        record = documents.dump_record(trial)
        for digest in [digest for digest, content in record["contents"].items() if isinstance(content, bytes)]:
            self._add(row, Media.restore(digest, "", None, False, record["contents"].pop(digest)))
        return encode(record)

    def json(self, row: int, value: Any) -> str | None:
        return None if value is None else encode(map_media(value, partial(self._add, row)))

    def _add(self, row: int, media: Media) -> Media:
        if not media.url and media.digest not in self._seen:
            self._seen.add(media.digest)
            self.by_row[row].append((media.digest, media.data))
        return media.reading(b"")


def read(path: Path) -> Results:
    file, metadata = _open(path)
    names, header = metadata["data_columns"], metadata["experiment"]

    files: dict[str, bytes] = {}

    def column(name: str) -> list[Any]:
        if printable(name) not in file.schema_arrow.names:
            raise _altered(path)
        batches = file.iter_batches(_ROWS_PER_GROUP, columns=[printable(name)])
        values = [value for batch in batches for value in batch[printable(name)].to_pylist()]
        return [text and decode(text, files.get) for text in values] if name in metadata["json_columns"] else values

    if metadata.get("has_media"):
        files.update(pair for pairs in column(_MEDIA) for pair in pairs or ())
    trials_per_case = len(header["variants"]) * header["repeats"]
    ids = column("case")
    data = [column(shown)[::trials_per_case] for shown in names.values()]
    rows = [dict(zip(names, values, strict=True)) for values in zip(*data, strict=True)]
    case_ids, keys = ids[::trials_per_case], list(zip(ids, column("variant"), column("repeat"), strict=True))
    if keys != list(product(case_ids, [variant["name"] for variant in header["variants"]], range(header["repeats"]))):
        raise _altered(path)
    own = ("status", "output", "error", "latency")
    records = [
        decode(text) | dict(zip(own, values, strict=True))
        for text, *values in zip(column(_RECORD), *map(column, own), strict=True)
    ]
    if metadata["format"] == 1:
        return results_from_format_1(header, case_ids, rows, metadata["scorers"], dict(enumerate(records)))
    results = documents.load_header(header, case_ids, rows, [*map(documents.load_scorer, metadata["scorers"])])
    results.spent = documents.load_payments(metadata["payments"])
    for trial, record in zip(results.trials, records, strict=True):
        documents.load_record(trial, record["output"], record | {"contents": ChainMap(record["contents"], files)})
    return results


def _arrow_type(values: list[Any], if_empty: type) -> Any:
    """The type that holds all these values unchanged, if there is one."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present)) or {if_empty}
    if len(kinds) > 1:
        return None
    [kind] = kinds
    fits = {
        str: lambda text: printable(text) == text,
        int: lambda number: -(2**63) <= number < 2**63,
        dt.datetime: lambda moment: moment.tzinfo is None,
    }.get(kind)
    return _ARROW_TYPES.get(kind) if fits is None or all(map(fits, present)) else None


def _open(path: Path) -> tuple[Any, dict[str, Any]]:
    try:
        file = pq.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path} as Parquet: {error}") from None
    if (text := (file.schema_arrow.metadata or {}).get(_METADATA_KEY)) is None:
        raise DataError(f"{path.name} was not written by to_parquet. To use it as cases, call eb.load.")
    metadata = decode(text.decode())
    if metadata["format"] > FORMAT:
        raise DataError(
            f"{path.name} has format {metadata['format']}, and this evalbench reads up to {FORMAT}. Upgrade it."
        )
    return file, metadata


def _is_ours(path: Path) -> bool:
    with suppress(DataError):
        return bool(_open(path))
    return False


def _altered(path: Path) -> DataError:
    return DataError(f"{path.name} has lost rows or columns, or was sorted, since to_parquet wrote it. Use eb.load.")
