"""From rows of text cells to a table: finds the header, and drops what people leave around it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.names import listing
from evalbench.errors import DataError

_ROWS_SEARCHED = 30
_NUMBER = re.compile(r"[-+$ ]*\d[\d.,% ]*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max((position for position, cell in enumerate(self.cells, 1) if cell), default=0)


def find_header(rows: Sequence[Line], header: int | None, source: str, unit: str) -> int:
    """The position of the header among `rows`, none of which is blank.

    Rows above it must look like a title or a note. Otherwise the header could as well be a row with some
    names missing, and guessing would turn a case into column names.
    """
    if not rows:
        raise DataError(f"{source} is empty.")
    if header is not None:
        position = next((position for position, row in enumerate(rows) if row.number == header), None)
        if position is None:
            raise DataError(f"{source} has nothing on {unit} {header}. The first {unit} is number 1.")
        return position
    start = _after_preamble(rows[:_ROWS_SEARCHED])
    top = rows[start:][:_ROWS_SEARCHED]
    width = _usual_extent(top)
    full = next((position for position, row in enumerate(top) if _names_every_column(row, top[position:], width)), 0)
    if full > 0 and not (width > 2 and all(row.filled == 1 for row in top[:full])):
        raise DataError(
            f"Cannot tell which {unit} of {source} holds the column names: {unit} {top[0].number} names only "
            f"{top[0].filled} of {width} columns. Pass header={top[full].number} if they are on that {unit}, "
            f"or header={top[0].number}."
        )
    return start + full


def _after_preamble(rows: Sequence[Line]) -> int:
    """Skips comment lines, and a block of titles or notes that a blank row sets off from a wider table."""
    for position in range(1, len(rows)):
        above, row = rows[:position], rows[position]
        set_off = row.number > above[-1].number + 1 and not any("\n" in cell for cell in above[-1].cells)
        notes = all(note.filled < row.filled or note.cells[0].endswith(":") for note in above)
        comments = all(note.cells[0].startswith("# ") and note.filled < row.filled for note in above)
        if (set_off and notes and row.filled >= _usual_extent(rows[position:]) - 1 and row.filled > 1) or comments:
            return position
    return 0


def _usual_extent(rows: Sequence[Line]) -> int:
    return max(Counter(row.extent for row in rows).items(), key=lambda item: (item[1], item[0]))[0]


def _names_every_column(row: Line, table: Sequence[Line], width: int) -> bool:
    # pandas writes its index as a first column with no name.
    unnamed = [position for position in range(1, width) if position >= len(row.cells) or not row.cells[position]]
    return not any(position < len(other.cells) and other.cells[position] for position in unnamed for other in table)


def table_frame(head: Line, body: Sequence[Line], source: str, unit: str) -> pd.DataFrame:
    """Rows that are too short are filled with blanks, so check their length first where that matters."""
    if len(body) > 2:
        _refuse_units(body, source, unit)
        _refuse_totals(body, source, unit)
    columns: dict[str, list[str]] = {}
    for position in range(max(len(row.cells) for row in (head, *body))):
        name = head.cells[position].strip() if position < len(head.cells) else ""
        values = [row.cells[position] if position < len(row.cells) else "" for row in body]
        if name in columns:
            raise DataError(f"{source} has two columns named {name!r} on {unit} {head.number}. Rename one.")
        if name or (any(values) and not _is_row_index(position, values)):
            columns[name or f"column_{position + 1}"] = values
    return frame(columns)


def _is_row_index(position: int, values: list[str]) -> bool:
    return position == 0 and all(map(str.isdigit, values))


def _refuse_units(body: Sequence[Line], source: str, unit: str) -> None:
    first, *rest = body[:_ROWS_SEARCHED]
    filled = {position: cell for position, cell in enumerate(first.cells) if cell}
    words_above_numbers = all(
        not _NUMBER.fullmatch(cell) and all(_NUMBER.fullmatch(row.cells[position]) for row in rest)
        for position, cell in filled.items()
        if all(position < len(row.cells) for row in rest)
    )
    if words_above_numbers and first.filled < min(row.filled for row in rest):
        raise DataError(
            f"The {unit} below the header of {source} ({first.number}) looks like units, not a case: "
            f"{listing(filled.values())}. Delete it, or move it down if it is a case."
        )


def _refuse_totals(body: Sequence[Line], source: str, unit: str) -> None:
    label, *rest = (cell for cell in body[-1].cells if cell)
    if _TOTAL.fullmatch(label) and rest and all(_NUMBER.fullmatch(cell) for cell in rest):
        raise DataError(
            f"The last {unit} of {source} ({body[-1].number}) looks like totals, not a case: "
            f"{listing([label, *rest])}. Delete it, or move it up if it is a case."
        )
