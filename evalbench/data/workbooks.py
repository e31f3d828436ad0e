"""Excel and OpenDocument workbooks."""

import datetime as dt
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

import pandas as pd

from evalbench._util.names import listing, loosely, suggest
from evalbench.data.cell_formats import format_number, format_time
from evalbench.data.tables import Header, Line, split_header, table_frame
from evalbench.errors import DataError

# The format codes that a workbook names only by number. Those for short dates, 14 and 22, follow the settings of
# the reader's computer, so they are given in ISO form.
_BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    14: "yyyy-mm-dd",
    22: "yyyy-mm-dd hh:mm",
    **dict.fromkeys((37, 38), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)"),
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
}
_TEXT_TYPES = ("str", "category", "object")
_FORMATTABLE = (int, float, dt.date, dt.datetime, dt.time, dt.timedelta)
# A sheet's XML is only searched, since parsing it again would take several times as long as calamine does.
_CELL = r"""<(?:\w++:)?c(?=[^>]*?\sr=["'](?P<letters>[A-Z]++)(?P<row>\d++))"""
_STYLED_CELL = re.compile(_CELL + r"""(?:[^>]*?\ss=["'](?P<style>\d++))?""")
_NO_VALUE = re.compile(r"f(?<=[<:]f)\b(?>[^>]*?/>|[^>]*+>[^<]*+<[^>]*+>)(?!\s*+<(?:\w++:)?v\b[^>/]*+>[^<])")
_UNSAVED_FORMULA = re.compile(_CELL + r"""(?![^>]*?\st=["']str)[^>]*+>\s*+<(?:\w++:)?""" + _NO_VALUE.pattern)


class _Formatted(str):
    """A cell as it is shown, with the text of the value behind it."""

    stored: str


def read(
    path: Path, sheet: str | int | None = None, header: Header = "auto", dtype: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """The columns that `dtype` will turn into numbers or dates get stored values: 0.125 and not 13%."""
    sheets = _sheets(path)
    name = _choose(sheets, sheet, path)
    source = path.name if len(sheets) == 1 else f"{path.name} (sheet {name!r})"
    head, body = split_header(sheets[name], header, source, "row")
    typed = [loosely(str(column)) for column, kind in (dtype or {}).items() if not _is_text(kind)]
    for column in (position for position, cell in enumerate(head.cells) if loosely(cell) in typed):
        for row in body:
            row.cells[column] = getattr(row.cells[column], "stored", row.cells[column])
    return table_frame(head, body, source, "row")


def _is_text(dtype: Any) -> bool:
    return str(getattr(dtype, "__name__", dtype)).startswith(_TEXT_TYPES)


def _sheets(path: Path) -> dict[str, list[Line]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            return {name: _rows(workbook, name, path) for name in workbook.sheet_names}
    except (CalamineError, BadZipFile, ParseError) as error:
        raise DataError(f"{path.name} is not a readable workbook: {error}") from None


def _rows(workbook: Any, name: str, path: Path) -> list[Line]:
    is_ods = path.suffix.lower() == ".ods"  # calamine does not read its merged cells.
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
    codes = {}
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        with ZipFile(path) as archive:
            codes = _format_codes(archive, name)
    elif is_ods:
        with ZipFile(path) as archive:
            content = archive.read("content.xml")
        if content.count(b':number-rows-spanned="') > content.count(b':number-rows-spanned="1"'):
            raise DataError(f"{path.name} has cells that are merged downwards. Unmerge them, or save it as .xlsx.")
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [[*map(_text, cells)] for cells in values]
    for (row, column), code in codes.items():
        if row < len(rows) and column < len(rows[row]) and type(values[row][column]) in _FORMATTABLE:
            rows[row][column] = _shown(values[row][column], code)
    # A cell merged downwards, such as a category, holds for each row that it spans.
    for (top, column), (bottom, _) in () if is_ods else sheet.merged_cell_ranges:
        for cells in rows[top + 1 : bottom + 1]:
            if any(cells) and column < len(cells):
                cells[column] = rows[top][column]
    margin = sheet.start[1] if sheet.start else 0
    return [Line(number, cells[margin:]) for number, cells in enumerate(rows, 1) if any(cells)]


def _format_codes(archive: ZipFile, sheet: str) -> dict[tuple[int, int], str]:
    """By row and column from 0, for the cells that have one. calamine does not read them."""
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    link = next(
        value for node in sheets if node.get("name") == sheet for key, value in node.items() if key.endswith("}id")
    )
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(node.attrib["Target"] for node in links if node.get("Id") == link)
    styles = fromstring(archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else "<none/>")
    own = {int(node.attrib["numFmtId"]): node.attrib["formatCode"] for node in styles.iterfind("{*}numFmts/*")}
    known = _BUILT_IN | own
    by_style = {
        str(at): known.get(int(node.get("numFmtId", 0))) for at, node in enumerate(styles.iterfind("{*}cellXfs/*"))
    }
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}").decode(errors="replace")
    if _NO_VALUE.search(xml) and (cell := _UNSAVED_FORMULA.search(xml)):
        raise DataError(
            f"Cell {cell['letters']}{cell['row']} of the sheet {sheet!r} is a formula with no saved value. Open the "
            "workbook in a spreadsheet program and save it."
        )
    codes = {}
    for letters, row, style in _STYLED_CELL.findall(xml) if any(by_style.values()) else ():
        if code := by_style.get(style or "0"):
            column = reduce(lambda number, letter: number * 26 + ord(letter) - ord("@"), letters, 0)
            codes[int(row) - 1, column - 1] = code
    return codes


@lru_cache(maxsize=2**12, typed=True)
def _shown(cell: Any, code: str) -> str:
    text = format_number(cell, code) if isinstance(cell, int | float) else format_time(cell, code)
    if text is None:
        return _text(cell)
    shown = _Formatted(text)
    shown.stored = _text(cell)
    return shown


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else f"{Decimal(f'{cell:.15g}'):f}"  # Excel keeps 15 digits.
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    return str(getattr(cell, "value", cell)).strip()  # An error, such as #N/A, has a value.


def _choose(sheets: dict[str, list[Line]], wanted: str | int | None, path: Path) -> str:
    if isinstance(wanted, int) and 0 <= wanted < len(sheets):
        return list(sheets)[wanted]
    if wanted is not None:
        if wanted not in sheets:
            raise DataError(f"{path.name} has no sheet {wanted!r}. {suggest(str(wanted), sheets)}")
        return str(wanted)
    filled = [name for name, rows in sheets.items() if rows]
    if len(filled) == 1:
        return filled[0]
    tables = [name for name in filled if sum(row.filled > 1 for row in sheets[name]) > 1] or filled
    if len(tables) > 1:
        raise DataError(f"{path.name} has several sheets with a table: {listing(tables)}. Choose with sheet=.")
    if not tables:
        raise DataError(f"{path.name} is empty.")
    return tables[0]
