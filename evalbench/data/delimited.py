"""CSV and TSV files."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from evalbench._util.names import count
from evalbench.data.tables import Header, Line, split_header, table_frame
from evalbench.data.text import ending, read_text
from evalbench.errors import DataError, UsageError

_SEPARATORS = (",", "\t", ";", "|")
_ROWS_SAMPLED = 50
_EXCEL_HINT = re.compile(r'"?sep=(.)"?(?=\r|\n)', re.IGNORECASE)
_TREC_START = re.compile(r"\s*+[\w.-]++\s++(?:Q0|\d[\d.]*+)\s++\w\S*+\s++-?\d++(?:\s|$)")
_LINE_END = re.compile(r"\r\n?|\n")


def read(path: Path, sep: str | None = None, header: Header = "auto", encoding: str | None = None) -> pd.DataFrame:
    text = read_text(path, encoding)
    if hint := _EXCEL_HINT.match(text):
        text, sep = text[hint.end() :], sep or hint[1]
    if sep is not None and len(sep) != 1:
        raise UsageError(f"sep must be one character, not {sep!r}.")
    if sep is None and _is_trec(text):
        sep = " "
    sep = sep or _separator(text, "\t" if ending(path) == ".tsv" else ",", header if isinstance(header, int) else 1)
    rows = list(_rows(text, sep, path.name))
    if sep == "\t" and '"' in text:
        rows = _unquoted_if_likelier(rows, text)
    head, body = split_header(rows, header, path.name, "line")
    for row in body:
        _check_length(row, head, sep, path.name)
    return table_frame(head, body, path.name, "line")


def _is_trec(text: str) -> bool:
    """Relevance judgments and runs have four or six fields, with any mix of spaces and tabs between them."""
    lines = list(filter(str.strip, _LINE_END.split(text, _ROWS_SAMPLED)[:_ROWS_SAMPLED]))
    return {len(line.split()) for line in lines} in ({4}, {6}) and all(map(_TREC_START.match, lines))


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
            f"Line {row.number} of {source} has {count(len(row.cells), 'field')}, but line "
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
    """Matches a quoted or a bare value, and the separator after it. A space stands for any run of spaces and tabs."""
    before = "[ ]*+" if sep == "\t" else "[ \t]*+"
    mark, after = (" \t", "") if sep == " " else (re.escape(sep), before)
    return re.compile(rf'{before}(?:"((?:[^"]++|"")*+)"{after}|([^{mark}\r\n]*+))(?:([{mark}])|\r\n?|\n|\Z)')


def _rows(text: str, sep: str, source: str | None) -> Iterator[Line]:
    """The rows that are not blank, with spaces trimmed outside quotes. With no `source`, bad quoting passes.

    The csv module cannot say which cells were quoted, and its size limit is a global setting.
    """
    cells: list[str] = []
    line = first_line = 1
    for found in _field(sep).finditer(text):
        quoted, bare, separator = found.groups()
        if quoted is not None:
            cells.append(quoted.replace('""', '"'))
            line += len(_LINE_END.findall(quoted))
        elif source and sep != "\t" and bare.startswith('"') and bare.count('"') % 2:
            raise DataError(f"A quote opens on line {line} of {source} and is not closed where its field ends.")
        else:
            cells.append(bare.strip())
        if separator is None:
            if any(cells):
                yield Line(first_line, cells)
            cells = []
            first_line = line = line + 1
