"""Excel workbooks in which text stays text."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from evalbench._util.files import replacing
from evalbench._util.secrets import redact
from evalbench._util.values import fit_for_xml
from evalbench.errors import UsageError

MOST_ROWS = 1_048_575
MOST_COLUMNS = 16_384
CASES = "Cases"
_LONGEST_CELL = 32_767  # In UTF-16 units.
_LONGEST_CHOICES = 255
_MARK = b"evalbench"
_CUT = " … [too long for a cell]"

Value = str | float | bool | None


@dataclass(frozen=True)
class SheetColumn:
    """A column that `is_filled_in` is for the reviewer, who picks among its `choices` if it has any."""

    name: str
    width: int = 14
    is_filled_in: bool = False
    choices: Sequence[str] = ()


@dataclass
class Summary:
    title: str
    sentences: Sequence[str]
    table: Sequence[Sequence[Value]] = ()
    """The first row is the header."""


def write(
    path: Path, summary: Summary, columns: Sequence[SheetColumn], rows: Iterable[Sequence[Value]], size: int
) -> None:
    from xlsxwriter import Workbook

    if size > MOST_ROWS or len(columns) > MOST_COLUMNS:
        raise UsageError(f"A sheet holds {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. Pass sample= or columns=.")
    with replacing(path) as draft:
        with Workbook(draft, {"constant_memory": True}) as book:
            formats = _Formats(book)
            _write_summary(book.add_worksheet("Summary"), formats, summary)
            _write_cases(book.add_worksheet(CASES), formats, columns, rows, size)
        with ZipFile(draft, "a") as archive:
            archive.comment = _MARK


def is_untouched(path: Path) -> bool:
    """Whether `write` wrote it last. A spreadsheet program saves a new archive, which lacks the mark."""
    with suppress(BadZipFile), ZipFile(path) as archive:
        return archive.comment == _MARK
    return False


class _Formats:
    def __init__(self, book: Any) -> None:
        # The quote prefix keeps "=1+1" text even if someone edits the cell.
        text = {"text_wrap": True, "valign": "top", "quote_prefix": True}
        self.text = book.add_format(text)
        self.title = book.add_format({"bold": True, "font_size": 14})
        self.header = book.add_format(text | {"bold": True, "bg_color": "#E8ECF2", "bottom": 1})
        place = {"valign": "top", "align": "left"}
        self.plain = book.add_format(place)
        self.decimal = book.add_format(place | {"num_format": "0.000"})
        box = {"bg_color": "#FFF9E0", "border": 1, "border_color": "#D9D9D9"}
        self.to_fill_in = book.add_format({"text_wrap": True, "valign": "top", "num_format": "@"} | box)

    def write_row(self, sheet: Any, row: int, values: Sequence[Value], text_format: Any) -> None:
        for column, value in enumerate(values):
            if isinstance(value, str):
                sheet.write_string(row, column, cell_text(value), text_format)
            elif isinstance(value, bool):
                sheet.write_boolean(row, column, value, self.plain)
            elif value is not None and math.isfinite(value):
                sheet.write_number(row, column, value, self.plain if isinstance(value, int) else self.decimal)


def _write_summary(sheet: Any, formats: _Formats, summary: Summary) -> None:
    width, last = 16, 8
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, 2 * width)
    sheet.set_column(1, 20, width)
    formats.write_row(sheet, 0, [summary.title], formats.title)
    for row, sentence in enumerate(summary.sentences, 2):
        lines = math.ceil(len(sentence) / (width * last))
        sheet.set_row(row, 15 * lines + 6)  # Merged cells do not grow by themselves.
        sheet.merge_range(row, 0, row, last - 1, "", formats.text)
        formats.write_row(sheet, row, [sentence], formats.text)
    first = len(summary.sentences) + 3
    for row, values in enumerate(summary.table, first):
        formats.write_row(sheet, row, values, formats.header if row == first else formats.text)


def _write_cases(
    sheet: Any, formats: _Formats, columns: Sequence[SheetColumn], rows: Iterable[Sequence[Value]], size: int
) -> None:
    for position, column in enumerate(columns):
        sheet.set_column(position, position, column.width)
        if column.choices and _fit_a_list(column.choices):
            sheet.data_validation(
                1, position, max(size, 1), position, {"validate": "list", "source": [*column.choices]}
            )
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, size, len(columns) - 1)
    formats.write_row(sheet, 0, [column.name for column in columns], formats.header)
    for row, values in enumerate(rows, 1):
        formats.write_row(sheet, row, values, formats.text)
        for position, column in enumerate(columns):
            if column.is_filled_in:
                sheet.write_blank(row, position, None, formats.to_fill_in)


def _fit_a_list(choices: Sequence[str]) -> bool:
    """Excel keeps a drop-down list as one short formula, with commas between the choices."""
    return len(",".join(choices)) <= _LONGEST_CHOICES and not set(',"=') & set("".join(choices))


def cell_text(text: str) -> str:
    """The text as a cell holds it."""
    text = fit_for_xml(redact(text))
    units = text.encode("utf-16-le")
    if len(units) > 2 * _LONGEST_CELL:
        return units[: 2 * (_LONGEST_CELL - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
    return f"{text} " if text.endswith("</r>") else text  # XlsxWriter would take <r>…</r> for markup of its own.
