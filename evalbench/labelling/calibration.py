"""`Calibration`: whether a judge can be trusted."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.formats import number
from evalbench._util.names import count
from evalbench.display.notes import label_cautions
from evalbench.display.tables import Sheet
from evalbench.errors import UsageError
from evalbench.labelling.agreement import Costs, best_threshold, held_out_guesses, kappa
from evalbench.labelling.labelled_score import Labelled

_GOOD_KAPPA = 0.6  # Above this, Landis and Koch call agreement substantial.


class Calibration(Sheet):
    """A score against people's labels. Get one from `Experiment.calibrate`.

    Attributes:
        verdict: `"trust"` if the judge's agreement is clearly good (a kappa of 0.6 or more), `"distrust"` if it
            clearly is not, and otherwise `"unclear"`. Only the random sample counts.
        labelled: How many trials have both a score and a label.
        agreement: The share of those on which judge and people agree.
        kappa: Cohen's kappa: 0 is agreement by chance, and 1 is perfect.
        confusion: Counts, with people's labels down and the judge's across.
        threshold: The cut-off with the lowest cost of mistakes. At or above it means yes; infinity, always no.
        threshold_accuracy: Agreement when a threshold is chosen that way, cross-validated.
        threshold_cost: The mean cost of mistakes per trial, cross-validated.
        judge_variance: How much the judge's scores for the same output vary between repeats.
        df: A row for each variant. `mean` estimates what people would give over all its trials, with an interval from
            `low` to `high`. `judge` is the judge's own mean. `labels` counts the randomly drawn labels, and
            `labels_mean`, `labels_low` and `labels_high` use those alone.
    """

    def __init__(self, labelled: Labelled, costs: Costs) -> None:
        self._labelled = labelled
        self.labelled = len(labelled.positions)
        self.confusion = labelled.matrix
        self.agreement = float(self.confusion.to_numpy().trace() / self.labelled)
        self.kappa = kappa(self.confusion.to_numpy())
        self.verdict, self._advice = _verdict(labelled)
        self.judge_variance = labelled.judge_variance()
        self.df = labelled.estimates()
        self.threshold = self.threshold_accuracy = self.threshold_cost = math.nan
        if labelled.is_numeric:
            guesses = held_out_guesses(labelled.scores, labelled.truth, labelled.units, costs)
            self.threshold = best_threshold(labelled.scores, labelled.truth, costs)
            self.threshold_accuracy = float((guesses == labelled.truth).mean())
            self.threshold_cost = costs.mean(guesses, labelled.truth)

    def disagreements(self) -> pd.DataFrame:
        """The rows of `exp.df` on which judge and people differ, with what `people` said."""
        differing = self._labelled.verdicts.query("people != judge")
        return self._labelled.analysis.frame.loc[differing.index].assign(people=differing["people"])

    def chart(self) -> Any:
        """The reliability chart: how often people said yes, against the judge's score."""
        from evalbench.display.charts import intervals
        from evalbench.display.charts.output import offline

        if not self._labelled.is_numeric:
            raise UsageError("A reliability chart needs a pass/fail or numeric score. For labels, see .confusion.")
        return offline(intervals.reliability(self._labelled.reliability(), self._labelled.extremes))

    def _quotes(self) -> Sequence[str]:
        return ()

    def _sentences(self) -> Iterator[str]:
        labelled = self._labelled
        yield self._advice
        rate, low, high, _ = labelled.agreement(np.ones(self.labelled))
        given = len(set(labelled.sources))
        trials = "labelled trials" if given == self.labelled else f"trials, which share {given:,} labels"
        if labelled.analysis.clusters is not None:
            trials += f" in {count(len(set(labelled.units)), 'cluster')}"
        yield (
            f"It agrees with people on {rate:.1%} of {self.labelled:,} {trials} "
            f"(95% interval {low:.1%} to {high:.1%}); kappa is {number(self.kappa)}."
        )
        if labelled.saved_name is not None:
            yield from label_cautions(labelled.analysis, labelled.saved_name)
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
            yield f"Its scores of one and the same output have a standard deviation of {self.judge_variance**0.5:.3f}."

    def _tables(self) -> dict[str, pd.DataFrame]:
        counts = self.confusion.rename(index="People say {}".format, columns="Judge says {}".format)
        tables = {"Labelled trials": counts.rename_axis(index=None, columns=None)}
        if self.df["labels"].any():
            write = partial(number, is_rate=self._labelled.column.kind == "boolean")

            def estimate(mean: float, low: float, high: float) -> str:
                return "too few labels" if math.isnan(low) else f"{write(mean)} ({write(low)} to {write(high)})"

            rows = [
                (
                    write(row["judge"]),
                    estimate(row["mean"], row["low"], row["high"]),
                    estimate(row["labels_mean"], row["labels_low"], row["labels_high"]),
                    row["labels"],
                )
                for row in self.df.to_dict("records")
            ]
            columns = ["Judge", "People, from judge and labels", "People, from labels alone", "Labels"]
            assumed = "" if self._labelled.saved_name else ", if the labelled ones were drawn at random"
            title = f"Means over all trials, with 95% intervals{assumed}"
            tables[title] = pd.DataFrame(rows, self.df["variant"].tolist(), columns)
        return tables


def _verdict(labelled: Labelled) -> tuple[str, str]:
    name = labelled.column.name
    unclear = f"It is unclear whether to trust {name}"
    if not labelled.weights.any():
        return "unclear", f"{unclear}, because these labels are no random sample."
    _, low, high, by_chance = labelled.agreement(labelled.weights)
    needed = by_chance + _GOOD_KAPPA * (1 - by_chance)
    if labelled.verdicts["people"][labelled.weights > 0].nunique() == 1 and high > 0.9:
        return "unclear", f"{unclear}, because people gave every output in the sample the same label. Label more."
    if low >= needed:
        return "trust", f"You can trust {name}: it agrees with people far more often than chance would."
    if high < needed:
        return "distrust", f"Do not trust {name}: it disagrees with people too often. disagreements() shows where."
    return "unclear", f"{unclear}: there are too few labels to tell. Label more."
