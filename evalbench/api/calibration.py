"""`Calibration`: whether a judge can be trusted."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from evalbench._util.formats import number
from evalbench.analysis.agreement import Costs, best_threshold, held_out_guesses, kappa
from evalbench.analysis.calibration import Labelled
from evalbench.analysis.intervals import wilson
from evalbench.errors import UsageError
from evalbench.views.tables import Sheet


class Calibration(Sheet):
    """A score against people's labels. Get one from `Experiment.calibrate`.

    Attributes:
        labelled: How many trials have both a grade and a label.
        agreement: The share of those on which judge and people agree.
        kappa: Cohen's kappa: 0 is agreement by chance, and 1 is perfect.
        confusion: Counts, with people's labels down and the judge's across.
        threshold: The cut-off with the lowest cost of mistakes. At or above it means yes; infinity, always no.
        threshold_accuracy: Agreement when a threshold is chosen that way, cross-validated.
        threshold_cost: The mean cost of mistakes per trial, cross-validated.
        judge_variance: How much the judge's grades of the very same output vary between repeats.
        df: For each variant, the `judge`'s mean, and the `mean` that people would give over all its trials,
            from `low` to `high`. This holds only if the labelled trials were drawn at random.
    """

    def __init__(self, labelled: Labelled, costs: Costs) -> None:
        self._labelled = labelled
        self.labelled = len(labelled.positions)
        self.confusion = labelled.matrix
        self.agreement = float(self.confusion.to_numpy().trace() / self.labelled)
        self.kappa = kappa(self.confusion.to_numpy())
        self.judge_variance = labelled.judge_variance()
        self.df = labelled.estimates()
        self.threshold = self.threshold_accuracy = self.threshold_cost = math.nan
        if labelled.is_numeric:
            guesses = held_out_guesses(labelled.scores, labelled.truth, labelled.sources, costs)
            self.threshold = best_threshold(labelled.scores, labelled.truth, costs)
            self.threshold_accuracy = float((guesses == labelled.truth).mean())
            self.threshold_cost = costs.mean(guesses, labelled.truth)

    def disagreements(self) -> pd.DataFrame:
        """The rows of `exp.df` on which judge and people differ, with what `people` said."""
        differing = self._labelled.verdicts.query("people != judge")
        return self._labelled.analysis.frame.loc[differing.index].assign(people=differing["people"])

    def chart(self) -> Any:
        """The reliability chart: how often people said yes, against the judge's score."""
        from evalbench.views import charts
        from evalbench.views.altair_output import offline

        if not self._labelled.is_numeric:
            raise UsageError("A reliability chart needs a pass/fail or numeric score. For labels, see .confusion.")
        return offline(charts.reliability(self._labelled.reliability(), self._labelled.extremes))

    def _sentences(self) -> Iterator[str]:
        low, high = wilson(self.agreement, self._labelled.effective_size)
        yield (
            f"{self._labelled.column.name} agrees with people on {self.agreement:.1%} of {self.labelled:,} trials "
            f"(95% interval {low:.1%} to {high:.1%}); kappa is {number(self.kappa)}."
        )
        if self._labelled.column.kind == "number":
            cheapest = (
                "At these costs no threshold beats always saying no"
                if math.isinf(self.threshold)
                else f"The cheapest threshold is {self.threshold:.3g}"
            )
            yield (
                f"That counts {self._labelled.threshold:.3g} and above as yes. {cheapest}, which agrees on "
                f"{self.threshold_accuracy:.1%} when cross-validated."
            )
        if not math.isnan(self.judge_variance):
            yield f"Its grades of one and the same output have a standard deviation of {self.judge_variance**0.5:.3f}."

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"People's labels (down) against the judge's (across)": self.confusion}
        if not self.df.empty:
            title = "The judge's mean, and people's over all trials (mean, low, high) if the labelled ones are random"
            tables[title] = self.df.set_index("variant").round(3)
        return tables
