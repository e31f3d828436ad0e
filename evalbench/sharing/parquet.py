"""An experiment as one flat Parquet file: `exp.df` for any reader, and the rest for `read_parquet`.

A column whose values are not all of one simple type is written as JSON text. The file's metadata lists those
columns, and the column `_evalbench` holds each trial's spans, traceback and scores as recorded. If there are
images or other media, `_evalbench_media` holds each file once, in a row that uses it.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import chain, islice, product, starmap, zip_longest
from operator import eq
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evalbench._util.codec import decode, encode_redacted, redacted
from evalbench._util.files import replacing, require_replaceable
from evalbench._util.media import Media, map_media
from evalbench._util.values import printable
from evalbench.analysis.columns import score_columns
from evalbench.analysis.frames import TRACEBACK, Part, columns_of, data_names, detail_values, part_values
from evalbench.core.cases import Cases
from evalbench.core.results import Results
from evalbench.core.trial import Details, Trial
from evalbench.errors import DataError
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.store.format_1 import results_from_format_1
from evalbench.store.format_2 import complete_reads, from_format_2
from evalbench.store.importing import add_experiment

FORMAT = 3
_METADATA_KEY = b"evalbench"
RECORD = "_evalbench"
_MEDIA = "_evalbench_media"
_MEDIA_TYPE = pa.map_(pa.string(), pa.large_binary())
_ROWS_PER_GROUP = 10_000
_BYTES_PER_GROUP = 2**23
_BYTES_OF_AN_ITEM = 50
_ARROW_TYPES = {
    str: pa.large_string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.large_binary(),
    dt.date: pa.date32(),
    dt.datetime: pa.timestamp("us"),
}
_FITS: dict[type, Callable[[Any], bool]] = {
    str: lambda text: printable(text) == text,
    int: lambda number: -(2**63) <= number < 2**63,
    dt.datetime: lambda moment: moment.tzinfo is None,
}
_TYPES_IF_EMPTY = {"latency": float, "cost": float, "input_tokens": int, "output_tokens": int}


def write(results: Results, path: Path) -> None:
    """A group of rows at a time. If a later group needs other columns or types than the first, it starts over."""
    require_replaceable(path, _is_ours)
    groups = _RowGroups(results)
    with replacing(path) as draft:
        if not _write_if_alike(iter(groups), draft):
            _write_if_alike(iter(groups), draft)


def _write_if_alike(tables: Iterator[Any], path: Path) -> bool:
    """It goes through them all in any case, so that the second time their schema is known from the start."""
    first = next(tables)
    are_alike = True
    with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            are_alike = are_alike and table.schema.equals(first.schema, check_metadata=True)
            if are_alike:
                writer.write_table(table)
    return are_alike


class _RowGroups:
    """The file's rows as Arrow tables. The schema of each also fits all the rows that were given before it."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._scores = score_columns(results)
        self._kinds: dict[Part, set[type]] = defaultdict(set)
        self._has_media = False

    def __iter__(self) -> Iterator[Any]:
        results = self._results
        files = _MediaFiles()
        details = []
        records = []
        size = 0
        for row, (trial, read) in enumerate(zip(results.trials, results.table.details(), strict=True)):
            details.append(detail_values(read))
            records.append(files.record(row, trial, read))
            data = results.cases.rows[trial.case]
            size += len(records[-1]) + _size(read.output) + _size(data) + _size(files.by_row.get(row))
            if size > _BYTES_PER_GROUP or len(records) == _ROWS_PER_GROUP or row + 1 == len(results.table):
                rows = slice(row + 1 - len(records), row + 1)
                yield self._table(rows, part_values(results, self._scores, rows, details), records, files)
                details = []
                records = []
                size = 0

    def _table(self, rows: slice, values: dict[Part, list[Any]], records: list[str], files: "_MediaFiles") -> Any:
        results = self._results
        values.pop(TRACEBACK, None)
        cases = results.cases.take([results.place(row)[0] for row in range(rows.start, rows.stop)])
        values |= {Part(name, "data"): cases.column(name) for name in cases.columns}
        values[Part(RECORD)] = records
        for part, column in values.items():
            self._kinds[part] |= _kinds_of(column)
        ours = columns_of(self._kinds, self._scores) | {RECORD: Part(RECORD)}
        names = data_names(results, [*ours, _MEDIA], ignore_case=True)  # As SQL does.
        parts = {shown: Part(name, "data") for name, shown in names.items()} | ours
        types = {name: self._arrow_type(name, part) for name, part in parts.items()}
        columns = {name: values.get(part) or [None] * len(records) for name, part in parts.items()}
        metadata: dict[str, Any] = {
            "format": FORMAT,
            "experiment": documents.dump_header(results),
            "scorers": [asdict(scorer) for scorer in results.scorers],
            "payments": documents.dump_payments(results.payments),
            "data_columns": names,
            "json_columns": [name for name, kind in types.items() if kind is None],
        }
        for name, kind in types.items():
            if kind is None:
                columns[name] = [*starmap(files.json, enumerate(columns[name], rows.start))]
            elif kind in (pa.large_string(), pa.large_binary()) and name != RECORD:
                columns[name] = [value and redacted(value) for value in columns[name]]
        self._has_media |= bool(files.by_row)
        if self._has_media:
            metadata["has_media"] = True
            types[_MEDIA] = _MEDIA_TYPE
            columns[_MEDIA] = [files.by_row.pop(row, None) for row in range(rows.start, rows.stop)]
        fields = [(printable(name), kind or pa.large_string()) for name, kind in types.items()]
        return pa.table([*columns.values()], schema=pa.schema(fields, {_METADATA_KEY: encode_redacted(metadata)}))

    def _arrow_type(self, name: str, part: Part) -> Any:
        """The type that holds all its values unchanged, if there is one."""
        kind, *others = self._kinds[part] or [float if name in self._scores else _TYPES_IF_EMPTY.get(name, str)]
        return None if others else _ARROW_TYPES.get(kind)


def _kinds_of(values: list[Any]) -> set[type]:
    """Their types, and `object` if some value does not fit its own in Arrow."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    fits = _FITS.get(next(iter(kinds))) if len(kinds) == 1 else None
    return kinds if fits is None or all(map(fits, present)) else {object}


def _size(value: Any) -> int:
    """Roughly, in bytes."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict | list | tuple):
        return sum(map(_size, value.values() if isinstance(value, dict) else value)) + _BYTES_OF_AN_ITEM * len(value)
    return len(value.data) if isinstance(value, Media) else 0


class _MediaFiles:
    """Takes the bytes out of values. `by_row` has each file's hash and bytes, under a row that uses it."""

    def __init__(self) -> None:
        self.by_row: dict[int, list[tuple[str, bytes]]] = defaultdict(list)
        self._seen: set[str] = set()

    def record(self, row: int, trial: Trial, details: Details) -> str:
        record = documents.dump_record(trial, details)
        for digest in [digest for digest, content in record["contents"].items() if isinstance(content, bytes)]:
            self._add(row, Media.restore(digest, "", None, False, record["contents"].pop(digest)))
        return encode_redacted(record)

    def json(self, row: int, value: Any) -> str | None:
        return None if value is None else encode_redacted(map_media(value, partial(self._add, row)))

    def _add(self, row: int, media: Media) -> Media:
        if not media.url and media.digest not in self._seen:
            self._seen.add(media.digest)
            self.by_row[row].append((media.digest, media.data))
        return media.reading(b"")


def read(path: Path) -> Results:
    """By way of a temporary store, from which the outputs are then read on demand."""
    return ResultsFile(path).read()


class ResultsFile:
    """A file that `write` wrote, open for reading."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file, self.metadata = _open(path)
        self.header = self.metadata["experiment"]
        self._media: dict[str, bytes] = {}

    def read(self) -> Results:
        metadata = self.metadata
        own = ("status", "output", "error", "latency")
        records: Iterator[documents.Document] = (
            decode(text) | dict(zip(own, values, strict=True)) for text, *values in self._rows(RECORD, *own)
        )
        store = Experiments(Database.temporary())
        if metadata["format"] == 1:
            ids, values = self._cases()
            rows = [{name: cells[at] for name, cells in values.items()} for at in range(len(ids))]
            results = results_from_format_1(self.header, ids, rows, metadata["scorers"], dict(enumerate(records)))
            return add_experiment(store, results, results.trials).load()
        results = self.without_trials()
        if metadata["format"] == 2:
            complete_reads(results)
            records = map(from_format_2, records)
        trials = (
            documents.load_record(*results.place(row), record["output"], record, self._media)
            for row, record in enumerate(records)
        )
        return add_experiment(store, results, trials).load()

    def without_trials(self) -> Results:
        return documents.load_header(
            self.header,
            Cases(*self._cases(), **self.header["cases"]),
            [*map(documents.load_scorer, self.metadata["scorers"])],
            documents.load_payments(self.metadata["payments"]),
        )

    def column(self, name: str, step: int = 1) -> list[Any]:
        return list(islice(chain.from_iterable(values for (values,) in self._batches(name)), None, None, step))

    def _cases(self) -> tuple[list[str], dict[str, list[Any]]]:
        """Their ids, and their values by column."""
        if self.metadata.get("has_media"):
            self._media.update(pair for pairs in self.column(_MEDIA) for pair in pairs or ())
        variants = [variant["name"] for variant in self.header["variants"]]
        repeats = range(self.header["repeats"])
        step = len(variants) * len(repeats)
        ids = self.column("case", step)
        keys = zip_longest(self._rows("case", "variant", "repeat"), product(ids, variants, repeats))
        if not all(starmap(eq, keys)):
            raise _altered(self._path)
        return ids, {name: self.column(shown, step) for name, shown in self.metadata["data_columns"].items()}

    def _rows(self, *columns: str) -> Iterator[tuple[Any, ...]]:
        return chain.from_iterable(zip(*values, strict=True) for values in self._batches(*columns))

    def _batches(self, *columns: str) -> Iterator[list[list[Any]]]:
        names = [*map(printable, columns)]
        if not set(names) <= set(self._file.schema_arrow.names):
            raise _altered(self._path)
        for batch in self._file.iter_batches(_rows_per_batch(self._file), columns=names, use_threads=False):
            yield [self._values(batch, name) for name in columns]

    def _values(self, batch: Any, name: str) -> list[Any]:
        values: list[Any] = batch[printable(name)].to_pylist()
        if name in self.metadata["json_columns"]:
            return [text and decode(text, self._media.get) for text in values]
        return values


def _rows_per_batch(file: Any) -> int:
    """As many as its smallest group has, the last one aside: those were as many as fitted in memory."""
    sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups - 1)]
    return min([*sizes, _ROWS_PER_GROUP])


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
