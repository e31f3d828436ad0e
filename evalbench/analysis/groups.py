"""The data's category-like columns, and the groups of cases that they make."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evalbench._util.arrays import Codes
from evalbench._util.values import as_text, printable
from evalbench.core.cases import Cases

SMALLEST_GROUP = 5
MOST_VALUES = 100
LONGEST_VALUE = 80


class Group(NamedTuple):
    column: str
    value: str
    cases: Codes


def find_groups(cases: Cases, columns: Sequence[str] | None = None) -> list[Group]:
    """Unless `columns` are named, those with short values that repeat. A list of tags puts a case in several."""
    candidates = columns or [name for name in cases.columns if name in cases.inputs or name == cases.expected]
    groups: dict[bytes, Group] = {}  # Two columns may say the same, and a group is tested once.
    for column in candidates:
        for value, members in sorted(_members(cases.column(column), is_named=bool(columns)).items()):
            if columns or SMALLEST_GROUP <= len(members) < len(cases):
                groups.setdefault(members.tobytes(), Group(column, printable(value), np.array(members)))
    return list(groups.values())


def _members(cells: list[Any], *, is_named: bool) -> dict[str, "array[int]"]:
    members: dict[str, array[int]] = {}
    for case, cell in enumerate(cells):
        for text in dict.fromkeys(map(as_text, cell)) if isinstance(cell, list) else [as_text(cell)]:
            value = text or "(blank)"
            if value not in members:
                if not is_named and (len(members) == MOST_VALUES or len(value) > LONGEST_VALUE):
                    return {}
                members[value] = array("q")
            members[value].append(case)
    return members
