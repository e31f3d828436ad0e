"""CSV and TSV files."""

import csv
import re
from io import StringIO
from itertools import islice
from pathlib import Path
from statistics import mode

import pandas as pd

from evalbench._util.names import count
from evalbench.data.tables import Header, Line, split_header, table_frame
from evalbench.data.text import ending, read_text
from evalbench.errors import DataError, UsageError

_SEPARATORS = (",", "\t", ";", "|")
_ROWS_SAMPLED = 50
# A query, an iteration, a document and a relevance. A run has a score and a name after them.
_TREC_LINE = re.compile(r"\s*+[\w.-]++\s++(?:Q0|\d[\d.]*+)\s++\w\S*+\s++-?\d++(?:\s++\S++\s++\S++)?\s*+")


def read(path: Path, sep: str | None = None, header: Header = "auto", encoding: str | None = None) -> pd.DataFrame:
    if sep is not None and len(sep) != 1:
        raise UsageError(f"sep must be one character, not {sep!r}.")
    text = read_text(path, encoding) + "\n"
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = list(StringIO(text, newline=""))
    hint = lines[0].strip('"\r\n')
    if hint[:-1].lower() == "sep=":  # As Excel writes and reads it.
        sep = sep or hint[-1]
        lines[0] = "\n"
    sep = sep or _separator(lines[header - 1 :] if isinstance(header, int) else lines, ending(path))
    if sep == " ":
        lines = [line.replace("\t", " ").rstrip() + "\n" for line in lines]
    rows = _tab_rows(lines) if sep == "\t" else _rows(lines, sep, path.name)
    head, body = split_header(rows, header, path.name, "line")
    for row in body:
        if len(row.cells) != len(head.cells) and (len(row.cells) < head.extent or row.extent > len(head.cells)):
            remedy = f"Put a value that holds {sep!r} in quotes" if row.extent > head.extent else "Add the missing ones"
            raise DataError(
                f"Line {row.number} of {path.name} has {count(len(row.cells), 'field')}, but line {head.number} has "
                f"{head.extent}, so values could land in the wrong columns. {remedy}, or pass header= or sep=."
            )
    return table_frame(head, body, path.name, "line")


def _separator(lines: list[str], suffix: str) -> str:
    """The one that splits most lines, and above all the first, into the same number of fields."""
    usual = "\t" if suffix == ".tsv" else ","

    def evidence(sep: str) -> tuple[bool, float, bool]:
        rows = csv.reader(filter(str.strip, lines), delimiter=sep, skipinitialspace=True)
        lengths = [len(row) for row in islice(rows, _ROWS_SAMPLED)]
        length = mode([length for length in lengths if length > 1] or [0])
        times = lengths.count(length)
        if times == 0 or (lengths[0] == 1 and sep != usual and times < max(2, len(lengths) / 2)):
            return False, 0, sep == usual  # A single column, perhaps with this mark in some of its values.
        return lengths[0] == length, times / len(lengths), sep == usual

    is_trec = all(map(_TREC_LINE.fullmatch, islice(filter(str.strip, lines), _ROWS_SAMPLED)))
    return " " if is_trec else max(_SEPARATORS, key=evidence)


def _tab_rows(lines: list[str]) -> list[Line]:
    """Many TSV files are written with no quoting at all, and then every quote in them is part of a value."""
    cells = ([cell.strip() for cell in line.split("\t")] for line in lines)
    literal = [Line(number, row) for number, row in enumerate(cells, 1) if any(row)]
    try:
        quoted = _rows(lines, "\t", "")
    except DataError:
        return literal
    return literal if _is_even(literal) and not _is_even(quoted) else quoted


def _is_even(rows: list[Line]) -> bool:
    return len({len(row.cells) for row in rows}) == 1


def _rows(lines: list[str], sep: str, source: str) -> list[Line]:
    """The rows that are not blank."""
    _refuse_bad_quotes("".join(lines), sep, source)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    rows = []
    start = 0
    for fields in reader:
        cells = [*map(str.strip, fields)]
        if cells != fields:
            written = "".join(lines[start : reader.line_num])
            cells = [_cell(field, written) for field in fields]
        if any(cells):
            rows.append(Line(start + 1, cells))
        start = reader.line_num
    return rows


def _refuse_bad_quotes(text: str, sep: str, source: str) -> None:
    """The csv module passes them, unless it is so strict that no space may follow a quote."""
    ends = rf"{re.escape(sep)}\r\n"
    quoted = rf'"[^"]*+(?:""[^"]*+)*+"[^\S{ends}]*+'
    bare = rf'[^"{ends}]*+' if sep == "\t" else rf'(?!")[^{ends}]*+'
    fields = re.match(rf"(?: *+(?:{quoted}|{bare})[{ends}])*+", text) if '"' in text else None
    if fields and fields.end() < len(text):
        line = len(re.findall(r"\r\n?|\n", fields[0])) + 1
        raise DataError(
            f"A quote opens on line {line} of {source} and is not closed where its field ends. Put the whole value in "
            "quotes, and double the quotes inside it."
        )


def _cell(field: str, written: str) -> str:
    """Only a quoted value keeps the spaces around it."""
    return field if '"' + field.replace('"', '""') + '"' in written else field.strip()
