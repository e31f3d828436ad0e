"""CSV and TSV files."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from evalbench._util.names import count
from evalbench.data.tables import Line, find_header, table_frame
from evalbench.data.text import ending, read_text
from evalbench.errors import DataError, UsageError

_SEPARATORS = (",", "\t", ";", "|")
_ROWS_SAMPLED = 50
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=\r|\n)', re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")


def read(path: Path, sep: str | None = None, header: int | None = None, encoding: str | None = None) -> pd.DataFrame:
    text = read_text(path, encoding)
    if hint := _EXCEL_HINT.match(text):
        text, sep = text[hint.end() :], sep or hint[1]
    if sep is not None and len(sep) != 1:
        raise UsageError(f"sep must be one character, not {sep!r}.")
    sep = sep or _separator(text, "\t" if ending(path) == ".tsv" else ",", header or 1)
    rows = list(_rows(text, sep, path.name))
    if sep == "\t" and '"' in text:
        rows = _unquoted_if_likelier(rows, text)
    position = find_header(rows, header, path.name, "line")
    head, body = rows[position], rows[position + 1 :]
    for row in body:
        _check_length(row, head, sep, path.name)
    return table_frame(head, body, path.name, "line")


def _unquoted_if_likelier(rows: list[Line], text: str) -> list[Line]:
    """Many TSV files are written with no quoting at all, and then every quote in them is part of a value."""
    lines = enumerate(_LINE_END.split(text), 1)
    literal = [Line(number, [cell.strip() for cell in line.split("\t")]) for number, line in lines if line.strip()]
    if len({len(row.cells) for row in literal}) > 1:
        return rows
    has_stray_quotes = any('"' in (found[2] or "") for found in _field("\t").finditer(text))
    return literal if has_stray_quotes or len({len(row.cells) for row in rows}) > 1 else rows


def _check_length(row: Line, head: Line, sep: str, source: str) -> None:
    if len(row.cells) < head.extent or row.extent > len(head.cells):
        remedy = f"Put a value that holds {sep!r} in quotes" if row.extent > head.extent else "Add the missing ones"
        raise DataError(
            f"Line {row.number} of {source} has {count(len(row.cells), 'field')}, but the header on line "
            f"{head.number} has {head.extent}, so values could land in the wrong columns. {remedy}, or pass "
            "header= or sep= if those were misjudged."
        )


def _separator(text: str, usual: str, first_line: int) -> str:
    """The one that splits most lines, and above all the first, into the same number of fields."""

    def evidence(sep: str) -> tuple[bool, float, bool]:
        sample = islice((row for row in _rows(text, sep, None) if row.number >= first_line), _ROWS_SAMPLED)
        lengths = [len(row.cells) for row in sample]
        split = Counter(length for length in lengths if length > 1)
        if not split:
            return False, 0, sep == usual
        length, lines = split.most_common(1)[0]
        if lengths[0] == 1 and sep != usual and (lines < 2 or lines < len(lengths) / 2):
            return False, -1, False  # A single column, with this mark in some of its values.
        return lengths[0] == length, lines / len(lengths), sep == usual

    return max(_SEPARATORS, key=evidence)


def _field(sep: str) -> re.Pattern[str]:
    """Matches a quoted or a bare value, and what ends it."""
    mark, pad = re.escape(sep), "[ ]*+" if sep == "\t" else "[ \t]*+"
    return re.compile(rf'{pad}(?:"((?:[^"]++|"")*+)"{pad}|([^{mark}\r\n]*+))({mark}|\r\n?|\n|\Z)')


def _rows(text: str, sep: str, source: str | None) -> Iterator[Line]:
    """The rows that are not blank, with spaces trimmed outside quotes. With no `source`, bad quoting passes.

    The csv module cannot say which cells were quoted, and its size limit is a global setting.
    """
    cells: list[str] = []
    line = first_line = 1
    for found in _field(sep).finditer(text):
        quoted, bare, end = found.groups()
        if quoted is not None:
            cells.append(quoted.replace('""', '"'))
            line += len(_LINE_END.findall(quoted))
        elif source and sep != "\t" and bare.startswith('"') and bare.count('"') % 2:
            raise DataError(f"A quote opens on line {line} of {source} and is not closed where its field ends.")
        else:
            cells.append(bare.strip())
        if end != sep:
            if any(cells):
                yield Line(first_line, cells)
            cells = []
            first_line = line = line + 1
