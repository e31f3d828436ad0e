"""The cases of an experiment."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

from evalbench._util.arrays import Hashes

Case = dict[str, Any]
"""A row of the data, as plain values."""


@dataclass(frozen=True)
class Cases:
    """The data as plain values, and the part that each column plays.

    `values` has a list for each of the `columns`. It may hold more, which nobody is shown: a column that a resume
    left out stays there, since earlier trials and scores were given it.
    """

    ids: list[str]
    values: Mapping[str, list[Any]]
    columns: list[str]
    inputs: list[str]
    expected: str | None = None
    id_column: str | None = None
    cluster_by: str | None = None
    hashes: dict[str, Hashes] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Those of each column's cells, kept from when they were first needed."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def rows(self) -> Sequence[Case]:
        return _Rows(self)

    def column(self, name: str) -> list[Any]:
        return self.values[name]

    def take(self, positions: Sequence[int]) -> "Cases":
        values = {name: [cells[at] for at in positions] for name, cells in self.values.items()}
        return replace(self, ids=[self.ids[at] for at in positions], values=values)


class _Rows(Sequence[Case]):
    """Each is made when it is asked for."""

    def __init__(self, cases: Cases) -> None:
        self._cases = cases

    def __len__(self) -> int:
        return len(self._cases)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> list[Case]: ...
    def __getitem__(self, index: int | slice) -> Case | list[Case]:
        if isinstance(index, slice):
            return [self[case] for case in range(len(self))[index]]
        values = self._cases.values
        return {name: values[name][index] for name in self._cases.columns}

    def __iter__(self) -> Iterator[Case]:
        return map(self.__getitem__, range(len(self)))


def by_column(rows: Sequence[Case], columns: Iterable[str]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in columns}
