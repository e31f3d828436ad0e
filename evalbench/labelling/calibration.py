"""`Calibration`: whether a judge can be trusted."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.formats import number
from evalbench._util.names import count
from evalbench.display.banner import Tone
from evalbench.display.notes import label_cautions
from evalbench.display.tables import Sheet
from evalbench.errors import UsageError
from evalbench.labelling.agreement import Costs, best_threshold, held_out_guesses, kappa
from evalbench.labelling.bars import trust
from evalbench.labelling.labelled_score import Labelled

_TONES: dict[str, Tone] = {"trust": "better", "distrust": "worse", "unclear": "unclear"}


class Calibration(Sheet):
    """A score against people's labels. Get one from `Experiment.calibrate`.

    Attributes:
        verdict: `"trust"` if the judge clearly reaches every bar that was set (by default a kappa of 0.6), `"distrust"`
            if it clearly misses one, and otherwise `"unclear"`. Only the random sample counts.
        labels_needed: About how many more labels would give a verdict, if the judge goes on as it has. It is 0 if there
            is one, and `None` if nothing can be said.
        labelled: How many trials have both a score and a label.
        agreement: The share of those on which judge and people agree.
        kappa: Cohen's kappa: 0 is agreement by chance, and 1 is perfect.
        sensitivity: How often the judge says yes where people do.
        specificity: How often it says no where people do.
        confusion: Counts, with people's labels down and the judge's across.
        threshold: The cut-off with the lowest cost of mistakes. At or above it means yes; infinity, always no.
        threshold_accuracy: Agreement when a threshold is chosen that way, cross-validated.
        threshold_cost: The mean cost of mistakes per trial, cross-validated.
        judge_variance: How much the judge's scores for the same output vary between repeats.
        df: A row for each variant. `mean` estimates what people would give over all its trials, with an interval from
            `low` to `high`. `judge` is the judge's own mean. `labels` counts the randomly drawn labels, and
            `labels_mean`, `labels_low` and `labels_high` use those alone.
    """

    def __init__(self, labelled: Labelled, costs: Costs, bars: Mapping[str, float]) -> None:
        self._labelled = labelled
        self.labelled = len(labelled.positions)
        self.confusion = labelled.matrix
        self.agreement = float(self.confusion.to_numpy().trace() / self.labelled)
        self.kappa = kappa(self.confusion.to_numpy())
        self.sensitivity = labelled.rate("sensitivity", np.ones(self.labelled)).value
        self.specificity = labelled.rate("specificity", np.ones(self.labelled)).value
        self._trust = trust(labelled, bars)
        self.verdict = self._trust.verdict
        self.labels_needed = self._trust.labels_needed
        self._tone = _TONES[self.verdict]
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
        yield self._trust.sentence
        rate, low, high, _ = labelled.rate("agreement", np.ones(self.labelled))
        given = len(set(labelled.sources))
        trials = "labelled trials" if given == self.labelled else f"trials, which share {given:,} labels"
        if labelled.analysis.clusters is not None:
            trials += f" in {count(len(set(labelled.units)), 'cluster')}"
        evidence = [
            f"It agrees with people on {rate:.1%} of {self.labelled:,} {trials} "
            f"(95% interval {low:.1%} to {high:.1%}); kappa is {number(self.kappa)}."
        ]
        if labelled.taught:
            evidence.append(
                f"That leaves out {count(labelled.taught, 'labelled trial')} of the cases that taught a judge."
            )
        if self._trust.advice:
            evidence.append(self._trust.advice)
        if labelled.saved_name is not None:
            evidence += label_cautions(labelled.analysis, labelled.saved_name)
        yield " ".join(evidence)
        for measure, answer in (("sensitivity", "yes"), ("specificity", "no")):
            rate, low, high, _ = labelled.rate(measure, np.ones(self.labelled))
            if not math.isnan(rate):
                yield f"Where people say {answer}, so does it on {rate:.1%} ({measure}; {low:.1%} to {high:.1%})."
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
