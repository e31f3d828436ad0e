"""`Confusion`: outputs as predicted labels."""

from collections.abc import Sequence

import pandas as pd

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.classification import class_scores, confusion_matrix, mistakes
from evalbench.display.tables import Sheet


class Confusion(Sheet):
    """How a task's labels compare with the expected ones. Get one from `Experiment.confusion`.

    Attributes:
        matrix: Counts of trials: a row for each variant and expected label, a column for each predicted one.
        df: `precision`, `recall` and `f1` for each variant and label, and their macro average.
    """

    def __init__(self, analysis: Analysis, predicted: str | None, field: str | None) -> None:
        self.matrix = confusion_matrix(analysis, predicted, field)
        self.df = class_scores(self.matrix)
        cases = analysis.results.cases
        self._columns = cases.columns if field or cases.expected is None else [cases.expected]  # A field may be logged.

    def _quotes(self) -> Sequence[str]:
        return self._columns

    def _sentences(self) -> list[str]:
        wrong = mistakes(self.matrix)
        if wrong.empty:
            return ["No label is mistaken for another."]
        _, expected, predicted, trials = wrong.iloc[0]
        whose = f" by {wrong['variant'].iloc[0]}" if self.df["variant"].nunique() > 1 else ""
        mistake = f"“{one_line(predicted, 60)}” for “{one_line(expected, 60)}”"
        return [f"The commonest mistake is {mistake}, made {count(trials, 'time')}{whose}."]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Confusion matrix": self.matrix, "Scores by label": self.df.set_index(["variant", "label"]).round(3)}
