"""`Confusion`: outputs as predicted labels."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Confusion:
    """How a task's labels line up with the expected ones.

    Attributes:
        matrix: Counts of trials: a row for each variant and expected label, a column for each predicted one.
        df: `precision`, `recall` and `f1` for each variant and label, and their macro average.
    """

    matrix: pd.DataFrame
    df: pd.DataFrame

    def _repr_html_(self) -> str:
        tables = self.matrix.to_html(max_rows=60, max_cols=30) + self.df.round(3).to_html(index=False, max_rows=60)
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}</div>'

    def __repr__(self) -> str:
        return f"{self.matrix}\n\n{self.df.round(3)}"
