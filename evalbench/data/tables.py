"""From rows of text cells to a table: finds the header, and drops what people leave around it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.names import listing
from evalbench._util.values import shorten
from evalbench.errors import DataError

Header = int | Literal["auto"] | None

_ROWS_SEARCHED = 30
_NUMBER = re.compile(r"[-+$ ]*\d[\d.,% ]*")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(slots=True)
class Line:
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is filled."""
        return max((position for position, cell in enumerate(self.cells, 1) if cell), default=0)


def split_header(rows: Sequence[Line], header: Header, source: str, unit: str) -> tuple[Line, Sequence[Line]]:
    """The column names and the cases among `rows`, none of which is blank."""
    if not rows:
        raise DataError(f"{source} is empty.")
    if header is None:
        widest = max(rows, key=lambda row: row.extent)
        return Line(widest.number, [f"column_{number + 1}" for number in range(widest.extent)]), rows
    numbers = [] if header == "auto" else [row.number for row in rows]
    if header != "auto" and header not in numbers:
        raise DataError(f"{source} has nothing on {unit} {header!r}. The first {unit} is number 1.")
    head, *body = rows[_find_header(rows, source, unit) if header == "auto" else numbers.index(header) :]
    if header == "auto":
        _refuse_doubtful_header(head, body, source, unit)
    if len(body) > 2:
        _refuse_units(body, source, unit)
    return head, body


def _refuse_doubtful_header(head: Line, body: Sequence[Line], source: str, unit: str) -> None:
    first_name = head.cells[0].strip()
    if again := next((row for row in body if first_name in row.cells[0] and _repeats(head, row)), None):
        raise DataError(
            f"The header of {source} is repeated on {unit} {again.number}, as when files are joined. Delete that "
            f"{unit}. If it is a case, pass header={head.number}, or header=None if there are no names."
        )
    if value := _value_among_names(head, body[:_ROWS_SEARCHED]):
        raise DataError(
            f"The first {unit} of the table in {source} looks like a case, not column names: it has "
            f"{shorten(value, 60)!r}. Pass header=None if there are no names, or header={head.number} if these are."
        )


def _repeats(head: Line, row: Line) -> bool:
    """Each of the files that were joined may have begun with a byte order mark, which hides a quote after it."""
    pairs = zip_longest(head.cells, row.cells, fillvalue="")
    return all(name.strip() == cell.strip('\ufeff" ') for name, cell in pairs)


def _value_among_names(head: Line, body: Sequence[Line]) -> str | None:
    """A cell of the header that is just like the values below it, unless another is clearly a name."""
    if head.cells == [str(number) for number in range(len(head.cells))]:  # pandas' default names.
        return None
    # In `text,label`, a name that comes again below is chance. Beside a phrase, it is a class of a first case.
    has_phrase = any(" " in name for name in head.cells)
    alike = []
    for position, name in enumerate(head.cells):
        below = [row.cells[position] for row in body if position < row.extent and row.cells[position]]
        shapes = set(map(_shape, below))
        if name and shapes == {"0"} and _shape(name) != "0":
            return None
        if name and ((has_phrase and name in below) or (_shape(name) and shapes == {_shape(name)})):
            alike.append(name)
    return next(iter(alike), None)


def _shape(cell: str) -> str | None:
    """What numbers, sentences, and codes or dates of one pattern have in common. Other text has no shape."""
    if _NUMBER.fullmatch(cell):
        return "0"
    if " " in cell and cell.endswith((".", "?", "!")):
        return cell[-1]
    return re.sub(r"\d+", "0", cell) if re.search(r"\d", cell) else None


def _find_header(rows: Sequence[Line], source: str, unit: str) -> int:
    """Rows above the header must look like a title or a note.

    Otherwise the header could as well be a row with some names missing, and guessing would turn a case into names.
    """
    start = _after_preamble(rows[:_ROWS_SEARCHED])
    top = rows[start:][:_ROWS_SEARCHED]
    width = _usual_extent(top)
    full = next((position for position, row in enumerate(top) if _names_every_column(row, top[position:], width)), 0)
    if full > 0 and not (width > 2 and all(map(_is_title, top[:full]))):
        raise DataError(
            f"Cannot tell which {unit} of {source} holds the column names: {unit} {top[0].number} names only "
            f"{top[0].filled} of {width} columns. Pass header={top[full].number} if they are on that {unit}, "
            f"header={top[0].number}, or header=None if there are no names."
        )
    return start + full


def _is_title(row: Line) -> bool:
    """One word with empty cells beside it could as well name the first column."""
    return row.filled == 1 and (len(row.cells) == 1 or not row.cells[0].isidentifier())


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
        _refuse_totals(body, source, unit)
    columns: dict[str, list[str]] = {}
    for position, cells in enumerate(zip_longest(head.cells, *(row.cells for row in body), fillvalue="")):
        name = cells[0].strip()
        values = [*map(str, cells[1:])]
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
