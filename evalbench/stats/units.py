"""The independent units behind a mean: cases, with their repeats averaged, or clusters of cases."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evalbench._util.arrays import Codes, Floats
from evalbench._util.values import as_text
from evalbench.core.cases import Cases


@dataclass(frozen=True)
class Units:
    """Each cluster weighs as much as its cases, so clustering changes the interval but never the mean."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, per_case: Floats, clusters: Codes | None = None, weights: Floats | None = None) -> "Units":
        """Gaps are left out. `weights` says how many cases each one stands for, where that is not one."""
        known = ~np.isnan(per_case)
        values = per_case[known]
        weights = np.ones(len(values)) if weights is None else weights[known]
        if clusters is None:
            return cls(values, weights)
        _, members = np.unique(clusters[known], return_inverse=True)
        sizes = np.bincount(members, weights).astype(float)
        return cls(np.bincount(members, values * weights) / sizes, sizes)

    def __len__(self) -> int:
        return len(self.values)

    def average(self, values: Floats) -> float:
        return float((values * self.weights).sum() / self.weights.sum()) if len(self) else math.nan

    @cached_property
    def mean(self) -> float:
        return self.average(self.values)

    @property
    def effective_size(self) -> float:
        """Kish's: the number of equal units that would be as informative as these."""
        return float(self.weights.sum() ** 2 / (self.weights**2).sum())

    @property
    def stderr(self) -> float:
        size = self.effective_size if len(self) > 1 else 0
        if size <= 1:
            return math.nan
        deviations = (self.values - self.mean) * self.weights / self.weights.sum()
        return math.sqrt((deviations**2).sum() * size / (size - 1))


def average_repeats(numbers: Floats) -> Floats:
    """The mean over the last axis, leaving out gaps. It is NaN where all are gaps."""
    known = (~np.isnan(numbers)).sum(axis=-1)
    means: Floats = np.nansum(numbers, axis=-1) / np.where(known, known, np.nan)
    return means


def cluster_codes(cases: Cases) -> Codes | None:
    """A number for each case's cluster. A case with a blank there is a cluster by itself."""
    if cases.cluster_by is None:
        return None
    labels = [
        ascii(as_text(value)) if value not in (None, "") else row
        for row, value in enumerate(cases.column(cases.cluster_by))
    ]
    return pd.factorize(np.array(labels, dtype=object))[0]
