"""Excel workbooks."""

import datetime as dt
import re
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import BadZipFile, ZipFile

import pandas as pd

from evalbench._util.names import listing, suggest
from evalbench.data.tables import Header, Line, split_header, table_frame
from evalbench.errors import DataError

_ERROR_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>]*>(?:<f[^<]*(?:</f>)?)?<v>([^<]*)')
_FORMULA_WITHOUT_VALUE = re.compile(rb'<c r="(\w+)"(?![^>]* t="str")[^>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read(path: Path, sheet: str | int | None = None, header: Header = "auto") -> pd.DataFrame:
    sheets = _sheets(path)
    name = _choose(sheets, sheet, path)
    rows, source = sheets[name], path.name if len(sheets) == 1 else f"{path.name} (sheet {name!r})"
    return table_frame(*split_header(rows, header, source, "row"), source, "row")


def _sheets(path: Path) -> dict[str, list[Line]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook, ZipFile(path) as archive:
            return {
                name: _rows(workbook.get_sheet_by_name(name, load_merged_cells=True), _error_cells(archive, name))
                for name in workbook.sheet_names
            }
    except (CalamineError, BadZipFile) as error:
        raise DataError(f"{path.name} is not a readable Excel workbook: {error}") from None


def _rows(sheet: Any, errors: dict[tuple[int, int], str]) -> list[Line]:
    rows = [
        Line(number, [_text(cell) or errors.get((number, column), "") for column, cell in enumerate(cells, 1)])
        for number, cells in enumerate(sheet.to_python(skip_empty_area=False), 1)
    ]
    # A cell merged downwards, such as a category, holds for each row that it spans.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if row.filled and column < len(row.cells):
                row.cells[column] = rows[top].cells[column]
    margin = sheet.start[1] if sheet.start else 0
    return [Line(row.number, row.cells[margin:]) for row in rows if row.filled]


def _error_cells(archive: ZipFile, sheet: str) -> dict[tuple[int, int], str]:
    """Cells such as #N/A by row and column. calamine reads them as blanks, which would hide them."""
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    link = next(
        value for node in sheets if node.get("name") == sheet for key, value in node.items() if key.endswith("}id")
    )
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(node.attrib["Target"] for node in links if node.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if unsaved := _FORMULA_WITHOUT_VALUE.search(xml):
        raise DataError(
            f"Cell {unsaved[1].decode()} of the sheet {sheet!r} is a formula with no saved value. Open the workbook "
            "in a spreadsheet program and save it."
        )
    return {
        (int(row), reduce(lambda number, letter: number * 26 + letter - ord("@"), letters, 0)): error.decode()
        for letters, row, error in _ERROR_CELL.findall(xml)
    }


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}"  # Excel shows 15 digits.
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    return str(cell).strip()


def _choose(sheets: dict[str, list[Line]], wanted: str | int | None, path: Path) -> str:
    if isinstance(wanted, int) and 0 <= wanted < len(sheets):
        return list(sheets)[wanted]
    if wanted is not None:
        if wanted not in sheets:
            raise DataError(f"{path.name} has no sheet {wanted!r}. {suggest(str(wanted), sheets)}")
        return str(wanted)
    filled = [name for name, rows in sheets.items() if rows]
    tables = [name for name in filled if sum(row.filled > 1 for row in sheets[name]) > 1] or filled
    if len(tables) > 1:
        raise DataError(f"{path.name} has several sheets with a table: {listing(tables)}. Choose with sheet=.")
    if not tables:
        raise DataError(f"{path.name} is empty.")
    return tables[0]
