"""A column in which each distinct value is held once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from evalbench._util.arrays import Codes, Flags

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True, eq=False)
class Column(Sequence[T]):
    """An immutable sequence whose item `n` is `values[codes[n]]`.

    A million trials have few distinct statuses or scores, so work that is done once for each value is fast.
    """

    codes: NDArray[np.int32]
    values: Sequence[T]

    @staticmethod
    def of(items: Iterable[U]) -> "Column[U]":
        """Items that are the same object share a value."""
        items = list(items)
        codes, _ = pd.factorize(np.fromiter(map(id, items), np.int64, len(items)))
        return Column(codes.astype(np.int32), list({id(item): item for item in items}.values()))

    @staticmethod
    def filled(value: U, size: int) -> "Column[U]":
        return Column(np.broadcast_to(np.int32(0), size), [value])

    @staticmethod
    def joined(columns: Iterable["Column[U]"]) -> "Column[U]":
        codes = []
        values: list[U] = []
        for column in columns:
            codes.append(column.codes + len(values))
            values += column.values
        return Column(np.concatenate(codes), values)

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "Column[T]": ...
    def __getitem__(self, index: int | slice) -> "T | Column[T]":
        if isinstance(index, slice):
            return Column(self.codes[index], self.values)
        return self.values[self.codes.item(index)]

    def __iter__(self) -> Iterator[T]:
        return map(self.values.__getitem__, self.codes.tolist())

    def take(self, positions: Codes) -> "Column[T]":
        return Column(self.codes[positions], self.values)

    def map(self, change: Callable[[T], U]) -> "Column[U]":
        return Column(self.codes, [change(value) for value in self.values])

    def where(self, chosen: Flags | Codes, value: T) -> "Column[T]":
        """A copy that has `value` in the chosen places."""
        codes = self.codes.copy()
        codes[chosen] = len(self.values)
        return Column(codes, [*self.values, value])

    def array(self, convert: Callable[[T], Any], dtype: DTypeLike) -> NDArray[Any]:
        return np.array([convert(value) for value in self.values], dtype)[self.codes]

    def flags(self, test: Callable[[T], object]) -> Flags:
        return self.array(lambda value: bool(test(value)), bool)

    def distinct(self) -> list[T]:
        """The values that are in use, in the order in which they first occur. Two of them may be equal."""
        return [self.values[code] for code in pd.unique(self.codes).tolist()]

    def present(self: "Column[U | None]") -> list[U]:
        """The items that are not `None` or empty."""
        return [item for item in self.take(np.flatnonzero(self.flags(bool))) if item]
