"""An experiment as arrays of numbers, each cases × variants × repeats."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalbench.analysis.units import Codes, Floats, average_repeats, cluster_codes
from evalbench.core.frames import trials_frame
from evalbench.core.names import require
from evalbench.core.results import Results
from evalbench.core.scores import ScoreColumn, score_columns

MOST_LABELS = 20
Flags = NDArray[np.bool_]


@dataclass
class Measure:
    """A score as numbers. A label score gives one for each label, `tone=polite`, which has no direction."""

    name: str
    numbers: Floats
    broken: Flags
    bounds: tuple[float, float] | None
    higher_is_better: bool | None
    is_rate: bool

    @cached_property
    def per_case(self) -> Floats:
        """Cases × variants."""
        return average_repeats(self.numbers)


class Measured:
    """Results, with what every analysis derives from them worked out once."""

    def __init__(self, results: Results) -> None:
        self.results = results

    @cached_property
    def scores(self) -> dict[str, ScoreColumn]:
        return score_columns(self.results)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return trials_frame(self.results, self.scores)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        return {measure.name: measure for column in self.scores.values() for measure in _measures(column)}

    @cached_property
    def primary(self) -> Measure | None:
        """The first score that has a direction."""
        return next((measure for measure in self.measures.values() if measure.higher_is_better is not None), None)

    @cached_property
    def status(self) -> NDArray[np.str_]:
        return np.array([trial.status for trial in self.results.trials]).reshape(self.results.shape)

    @cached_property
    def lost(self) -> Flags:
        """Where the task gave no output because of an error."""
        return np.isin(self.status, ("failed", "unavailable"))

    @cached_property
    def clusters(self) -> Codes | None:
        return cluster_codes(self.results.cases)

    def measure(self, name: str) -> Measure:
        return self.measures[require(name, self.measures, "score")]

    def variant(self, name: str) -> int:
        names = self.results.variant_names
        return names.index(require(name, names, "variant"))

    def usage(self, name: str) -> Floats:
        """A number that every trial has a place for, such as its latency."""
        values = [getattr(trial, name) for trial in self.results.trials]
        return np.array(values, dtype=float).reshape(self.results.shape)


def _measures(column: ScoreColumn) -> list[Measure]:
    if column.kind != "label":
        is_rate = column.kind == "boolean"
        return [Measure(column.name, column.numbers, column.broken, column.bounds, column.higher_is_better, is_rate)]
    labels = np.array(column.values, dtype=object).reshape(column.shape)
    gaps = np.array([value is None for value in column.values]).reshape(column.shape)
    common = Counter(value for value in column.values if value is not None).most_common(MOST_LABELS)
    shares = {str(label): labels == label for label, _ in sorted(common)}
    if (rare := ~gaps & ~np.any(list(shares.values()), axis=0)).any():
        shares["(other)"] = rare
    return [
        Measure(f"{column.name}={label}", np.where(gaps, np.nan, has_it), column.broken, (0.0, 1.0), None, True)
        for label, has_it in shares.items()
    ]
