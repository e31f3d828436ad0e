"""One score against people's labels."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.arrays import Flags, Floats
from evalbench._util.names import require
from evalbench._util.values import printable, tidy
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.draws import with_unknown_share
from evalbench.analysis.grades import label_as_number
from evalbench.errors import UsageError
from evalbench.labelling.agreement import corrected_mean
from evalbench.labelling.given_labels import align_labels, name_of_saved
from evalbench.stats.intervals import UNKNOWN, Interval, mean_interval, wilson
from evalbench.stats.units import Units, average_repeats

_BINS = 10


class Rate(NamedTuple):
    """How often judge and people agree, with a 95% interval, and how many independent labels that rests on."""

    value: float
    low: float
    high: float
    size: float


class Labelled:
    """The trials that have both a score and a label. Numbers at or above `threshold` count as yes.

    `weights` says how many trials each stands for, which is 0 outside the random sample. Only saved labels have a
    record of their draw, so all others are taken to be one sample. Trials with equal `units` are not independent.
    `taught` counts the labels that are left out because their cases taught the judge, or one of its `rivals`.
    """

    def __init__(
        self, analysis: Analysis, score: str, source: Any, threshold: float | None, rivals: Sequence[str] = ()
    ) -> None:
        every_label = align_labels(analysis, source)
        is_taught = np.sum([analysis.taught(judge) for judge in (score, *rivals)], axis=0) > 0
        labels = {at: label for at, label in every_label.items() if not is_taught[analysis.results.place(at)[0]]}
        self.taught = len(every_label) - len(labels)
        saved = name_of_saved([analysis], source)
        self.saved_name = saved
        self._sample = None if saved is None else analysis.label_samples[saved]
        self.analysis = analysis
        self.column = analysis.scores[require(score, analysis.scores, "score")]
        trials = analysis.results.trials
        self.positions = [
            at for at in sorted(labels) if trials[at].status == "ok" and self.column.values[at] is not None
        ]
        # People's labels hold for every trial of a case with the same output, but each was given only once.
        given = [(trials[at].case, trials[at].output_hash) if saved else at for at in self.positions]
        self.sources = pd.factorize(pd.Series(given, dtype=object))[0]
        if len(set(given)) < 2:
            besides = f", apart from the {self.taught:,} that taught it" if self.taught else ""
            raise UsageError(f"Fewer than two trials have both a label and a score for {score!r}{besides}.")
        self.labels = [labels[position] for position in self.positions]
        self._cases = np.array([trials[at].case for at in self.positions])
        self.units = self.sources if analysis.clusters is None else analysis.clusters[self._cases]
        chances = np.ones(len(given)) if self._sample is None else self._sample.chances.ravel()[self.positions]
        self.weights = np.divide(1, chances, out=np.zeros(len(chances)), where=chances > 0)
        self.is_numeric = self.column.kind != "label"
        self.extremes = (0.0, 1.0)
        if self.is_numeric:  # Without a declared range, a failed trial's value may lie outside the judge's scale.
            scored = np.where(analysis.has_status("ok"), self.column.numbers, np.nan)
            self.extremes = replace(analysis.score(score), numbers=scored).extremes
        self.threshold = sum(self.extremes) / 2 if threshold is None else threshold

    def rate(self, measure: str, weights: Floats) -> Rate:
        """The `agreement`, or that where people said yes (`sensitivity`) or no (`specificity`)."""
        people = self.verdicts["people"].to_numpy()
        counts = weights > 0
        if measure != "agreement":
            counts &= self.is_numeric & (people == ("yes" if measure == "sensitivity" else "no"))
        if not counts.any():
            return Rate(math.nan, *UNKNOWN, math.nan)
        agreed = Units.of(np.where(counts, people == self.verdicts["judge"].to_numpy(), np.nan), self.units, weights)
        return Rate(agreed.mean, *wilson(agreed.mean, agreed.effective_size), agreed.effective_size)

    def chance_agreement(self) -> float:
        """In the random sample, if judge and people both only guessed."""
        weights = pd.Series(self.weights / self.weights.sum(), self.positions)
        people, judge = (weights.groupby(self.verdicts[who]).sum() for who in ("people", "judge"))
        return float((people * judge).sum())

    def agreed(self) -> "pd.Series[float]":
        """1 or 0 for each trial of the random sample, by its position."""
        return (self.verdicts["people"] == self.verdicts["judge"])[self.weights > 0].astype(float)

    @cached_property
    def scores(self) -> Floats:
        return self.column.numbers.ravel()[self.positions]

    @cached_property
    def values(self) -> Floats:
        """The labels on the score's own scale."""
        return np.array([label_as_number(label, self.extremes) for label in self.labels])

    @property
    def truth(self) -> Flags:
        return self.values >= sum(self.extremes) / 2

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """What `people` and the `judge` said, by the trial's position."""
        if self.is_numeric:
            judge, people = (np.where(said, "yes", "no") for said in (self.scores >= self.threshold, self.truth))
            return pd.DataFrame({"people": people, "judge": judge}, self.positions)
        said = [self.column.values[position] for position in self.positions]
        spellings = {tidy(label, ignore_case=True): label for label in self.column.values if label is not None}
        given = [spellings.get(tidy(label, ignore_case=True), printable(tidy(label))) for label in self.labels]
        return pd.DataFrame({"people": given, "judge": said}, self.positions)

    @cached_property
    def matrix(self) -> pd.DataFrame:
        classes = ["yes", "no"] if self.is_numeric else sorted(set(self.verdicts.to_numpy().ravel()))
        counts = pd.crosstab(self.verdicts["people"], self.verdicts["judge"])
        return counts.reindex(index=classes, columns=classes, fill_value=0)

    def reliability(self) -> pd.DataFrame:
        """For each tenth of the scale: the judge's mean, and how often people said yes."""
        lowest, highest = self.extremes
        bins = np.minimum((self.scores - lowest) / (highest - lowest or 1) * _BINS, _BINS - 1).astype(int)
        rows = []
        for members in (bins == number for number in np.unique(bins)):
            said = Units.of(np.where(members, self.truth, np.nan), self.units)
            rows.append(
                (self.scores[members].mean(), said.mean, *wilson(said.mean, said.effective_size), members.sum())
            )
        return pd.DataFrame(rows, columns=["judge", "people", "low", "high", "trials"])

    def estimates(self) -> pd.DataFrame:
        """For each variant: the judge's mean, and people's as corrected from it and from the labels alone."""
        columns = ["variant", "judge", "mean", "low", "high", "labels", "labels_mean", "labels_low", "labels_high"]
        names = self.analysis.results.variant_names if self.is_numeric else []
        return pd.DataFrame([(name, *self._estimate(variant)) for variant, name in enumerate(names)], columns=columns)

    def judge_variance(self) -> float:
        """The mean variance of the judge's scores for one output, over the outputs that it scored more than once."""
        scores: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
        for trial, value in zip(self.analysis.results.trials, self.column.values, strict=True):
            if trial.status == "ok" and value is not None:
                scores[trial.case, trial.variant, tidy(trial.output)].append(value)
        repeated = [values for values in scores.values() if len(values) > 1]
        if not repeated or not self.is_numeric:
            return math.nan
        return float(np.mean([np.var(values, ddof=1) for values in repeated]))

    def _estimate(self, variant: int) -> tuple[float, ...]:
        analysis = self.analysis
        lowest, highest = self.extremes
        numbers = self.column.numbers[:, variant]
        failed = analysis.has_status("failed")[:, variant]
        own = (np.unravel_index(self.positions, self.column.shape)[1] == variant) & (self.weights > 0)
        judged = Units.of(average_repeats(np.where(failed, np.nan, numbers)), analysis.clusters)
        units = self._cases if analysis.clusters is None else self.units
        alone = Units.of(self.values[own], units[own], self.weights[own])
        size = alone.effective_size if len(alone) else 0
        scores = self.scores[own]
        values = self.values[own]
        weights = self.weights[own]
        corrected, interval = corrected_mean(judged, scores, values, weights, size, highest - lowest)
        # A failed trial is the worst by anyone's judgement, so it needs no label.
        worst = Units.of(numbers[failed])
        share = len(worst) / max(int((~np.isnan(numbers)).sum()), 1)

        def overall(*means: float) -> list[float]:
            from_failures = worst.mean * share if share else 0.0
            return [float(np.clip(mean, lowest, highest)) * (1 - share) + from_failures for mean in means]

        labels_alone = overall(alone.mean, *self._widened(mean_interval(alone, self.column.bounds), variant))
        labels = len(set(self.sources[own]))
        return *overall(judged.mean, corrected, *self._widened(interval, variant)), labels, *labels_alone

    def _widened(self, interval: Interval, variant: int) -> Interval:
        """For the outputs that these figures say nothing of: some skipped ones, and any that the judge failed on."""
        if self._sample is not None:
            interval = self._sample.widened(interval, variant, self.extremes)
        outputs = int(self.analysis.has_status("ok")[:, variant].sum())
        return with_unknown_share(interval, int(self.column.broken[:, variant].sum()) / max(outputs, 1), self.extremes)
