"""`Confusion`: outputs as predicted labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from evalbench.display.tables import Sheet


@dataclass(frozen=True, repr=False, eq=False)
class Confusion(Sheet):
    """How a task's labels compare with the expected ones. Get one from `Experiment.confusion`.

    Attributes:
        matrix: Counts of trials: a row for each variant and expected label, a column for each predicted one.
        df: `precision`, `recall` and `f1` for each variant and label, and their macro average.
    """

    matrix: pd.DataFrame
    df: pd.DataFrame
    _columns: Sequence[str] = ()

    def _quotes(self) -> Sequence[str]:
        return self._columns

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Confusion matrix": self.matrix, "Scores by label": self.df.set_index(["variant", "label"]).round(3)}
