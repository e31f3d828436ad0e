"""An experiment as arrays of numbers, each cases × variants × repeats."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from operator import is_
from typing import Any, TypeVar, TypeVarTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench._util.names import require
from evalbench.analysis.columns import ScoreColumn, score_columns
from evalbench.analysis.draws import DrawnSample, drawn_sample
from evalbench.analysis.frames import trials_frame
from evalbench.analysis.grades import PASS_OR_FAIL, read_grades
from evalbench.analysis.groups import Group, find_groups
from evalbench.analysis.metrics import MetricTrials
from evalbench.core.results import Results, StopEarly
from evalbench.core.scores import TAUGHT
from evalbench.core.trial import Status
from evalbench.errors import UsageError
from evalbench.stats.anytime import launch_order
from evalbench.stats.bootstrap import Bootstrapped
from evalbench.stats.intervals import widening
from evalbench.stats.units import Units, average_repeats, cluster_codes

MOST_LABELS = 20

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


@dataclass
class NumericScore:
    """A score as numbers. A label score gives one for each label, `tone=polite`, which has no direction.

    A metric's figure comes from `metric`. Its `numbers` only say how well each trial did, where that can be said.
    """

    name: str
    numbers: Floats
    broken: Flags
    bounds: tuple[float, float] | None
    higher_is_better: bool | None
    is_rate: bool
    metric: MetricTrials | None = None
    sample: DrawnSample | None = None
    """For people's labels. Any label says how its own trial did, but only those of the sample speak for others."""
    weights: Floats | None = None
    """With a `sample`: how many trials each one stands for, which is 0 outside it."""

    @cached_property
    def counted(self) -> "NumericScore":
        """The score with only the values that means and differences may rest on."""
        if self.weights is None:
            return self
        return replace(self, numbers=np.where(self.weights > 0, self.numbers, np.nan))

    @cached_property
    def known(self) -> Flags:
        return ~np.isnan(self.numbers) if self.metric is None else self.metric.counted

    @cached_property
    def per_case(self) -> Floats:
        """Cases × variants."""
        return average_repeats(self.numbers)

    @property
    def is_custom_metric(self) -> bool:
        return self.metric is not None and self.metric.scorer.is_custom_metric

    @property
    def sign(self) -> int:
        """Multiply a difference by this to make a gain positive."""
        return -1 if self.higher_is_better is False else 1

    @property
    def has_pass_mark(self) -> bool:
        """Whether a value is a pass or a fail by itself, and not only beside the others."""
        return self.higher_is_better is not None and self.bounds is not None and bool(np.isfinite(self.bounds).all())

    @cached_property
    def is_pass_fail(self) -> bool:
        return self.bounds is not None and bool((np.isin(self.numbers, self.bounds) | np.isnan(self.numbers)).all())

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest possible value or, where nothing limits it, the ones seen."""
        seen = self.numbers[~np.isnan(self.numbers)]
        lowest, highest = self.bounds or (-np.inf, np.inf)
        return (
            float(lowest if np.isfinite(lowest) else seen.min() if seen.size else 0),
            float(highest if np.isfinite(highest) else seen.max() if seen.size else 0),
        )


class Analysis:
    """Results, with what every analysis derives from them worked out once."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.picked: set[int] = set()
        """Across experiments: the variants by whose results the shared cases seem to have been picked."""
        self.left_out: dict[str, Flags] = {}
        """Across experiments, for each score: the cases × variants whose scores are out of date."""
        self.paired_from: tuple[list[Results], str | Sequence[str] | None] | None = None
        """Across experiments: those experiments, and the columns that were named to pair their cases."""
        self._whole: Analysis | None = None
        self._error_gaps: dict[str, Flags] = {}
        self._per_trial: dict[str, Floats] = {}
        self._latest: dict[object, tuple[tuple[Any, ...], Any]] = {}

    @cached_property
    def scores(self) -> dict[str, ScoreColumn]:
        columns = score_columns(self.results, None if self._whole is None else self._whole.scores)
        for name, flags in self.left_out.items():
            if (metric := columns[name].metric) is not None:
                metric.counted[flags] = False
            columns[name].values = columns[name].values.where(flags.repeat(self.results.repeats), None)
        return columns

    def with_results(self, results: Results) -> "Analysis":
        """For the same trials with some data withheld, which must not change any verdict."""
        other = Analysis(results)
        other.picked = self.picked
        other.left_out = self.left_out
        other._whole = self
        other.clusters = self.clusters
        other.launch_positions = self.launch_positions
        other.label_samples = self.label_samples
        other.is_interim = self.is_interim
        return other

    @property
    def whole(self) -> "Analysis":
        """The same, with nothing withheld."""
        return self._whole or self

    @property
    def is_shared(self) -> bool:
        """Whether it is what may leave the machine, and so is for a reader who may have no Python."""
        return self._whole is not None

    @property
    def hidden_columns(self) -> list[str]:
        return [name for name in self.whole.results.cases.columns if name not in self.results.cases.columns]

    @cached_property
    def frame(self) -> pd.DataFrame:
        return trials_frame(self.results, self.scores)

    @cached_property
    def numeric_scores(self) -> dict[str, NumericScore]:
        found = {}
        for name, column in self.scores.items():
            for score in (*self._graded(column), *_numeric_scores(column)):
                score.sample = score.sample or self.label_samples.get(name)
                if score.sample is not None:
                    score.weights = score.sample.weights(score.known, self.has_status("ok"), self.has_status("failed"))
                found[score.name] = score
        return found

    def _graded(self, column: ScoreColumn) -> list[NumericScore]:
        """People's labels in text, if they are grades or words for yes and no. An undecided one could be anything."""
        is_text = column.scorer.is_labels and column.kind == "label"
        grades = read_grades(self.whole.scores[column.name].scores) if is_text else None
        if grades is None:
            return []
        numbers = np.where(self.has_status("failed"), grades.scale[0], grades.numbers.reshape(column.shape))
        is_rate = grades.scale == PASS_OR_FAIL and bool((np.isin(numbers, PASS_OR_FAIL) | np.isnan(numbers)).all())
        sample = self.label_samples[column.name]
        undecided = grades.undecided.reshape(column.shape) & (sample.chances > 0)
        sample = replace(sample, unexplained=sample.unexplained | undecided)
        return [NumericScore(column.name, numbers, column.broken, grades.scale, True, is_rate, sample=sample)]

    @cached_property
    def label_samples(self) -> dict[str, DrawnSample]:
        """For each score that holds people's labels."""
        columns = [column for column in self.scores.values() if column.scorer.is_labels]
        return {column.name: drawn_sample(self.results, column.scorer.name) for column in columns}

    @cached_property
    def primary(self) -> NumericScore | None:
        return next(iter(self.directed), None)

    @cached_property
    def directed(self) -> list[NumericScore]:
        """The scores on which a variant can be better or worse."""
        return [score for score in self.numeric_scores.values() if score.higher_is_better is not None]

    def has_status(self, *statuses: Status) -> Flags:
        return self.results.table.has_status(*statuses).reshape(self.results.shape)

    @cached_property
    def stopping(self) -> StopEarly:
        """The early stop that the tests must allow for. An earlier run's counts until every trial has run."""
        results = self.results
        earlier = results.stopped_early if self.has_status("not_run").any() else False
        return results.stops_early or earlier or self.is_interim

    @cached_property
    def is_interim(self) -> bool:
        """Whether this is one look among any number: at a run in progress, or at a job that was cut short."""
        results = self.results
        is_whole = results.state == "finished" and not self.has_status("not_run").any()
        return results.state == "running" or (results.is_watched and not is_whole)

    def overtaken(self, score: NumericScore, variants: Sequence[int]) -> Flags:
        """The trials of these variants that have no result yet, though a case that was launched later has.

        They are not a random few: wrong answers may take longer than right ones.
        """
        found = np.zeros(self.results.shape, dtype=bool)
        if not self.is_interim or score.sample is not None:
            return found
        is_paired = score.known[:, variants].sum(axis=2).all(axis=1)
        is_due = self.launch_positions <= self.launch_positions[is_paired].max(initial=-1)
        is_waiting = self.has_status("not_run")
        column = self.scores.get(score.name)
        if column is not None and column.scorer in self.results.scorers:
            has_result = self.results.table.results_of(column.scorer.name).flags(bool).reshape(found.shape)
            is_waiting = is_waiting | (self.has_status("ok") & ~has_result)
        found[:, variants] = is_waiting[:, variants] & is_due[:, None, None]
        return found

    @cached_property
    def lost(self) -> Flags:
        """Where the task gave no output because of an error."""
        return self.has_status("failed", "unavailable")

    @cached_property
    def has_error(self) -> Flags:
        """Where the task or any scorer met an error."""
        return np.asarray(np.any([self.lost, *(column.broken for column in self.scores.values())], axis=0))

    @cached_property
    def output_hashes(self) -> NDArray[np.object_]:
        """Equal for the trials that a person would see as the same. It is `None` where there is no output."""
        answered = np.flatnonzero(self.results.table.has_status("ok"))
        hashes = np.full(self.results.shape, None)
        hashes.flat[answered] = [details.output_hash for details in self.results.table.details(answered)]
        return hashes

    @cached_property
    def groups(self) -> list[Group]:
        return find_groups(self.results.cases)

    @cached_property
    def clusters(self) -> Codes | None:
        return cluster_codes(self.results.cases)

    def score(self, name: str | None) -> NumericScore:
        """The score of that name, or else the primary one."""
        if name is None:
            if self.primary is None:
                raise UsageError("This needs a pass/fail or numeric score, and there is none. Add one with .score().")
            return self.primary
        return self.numeric_scores[require(name, self.numeric_scores, "score")]

    def label_shares(self, name: str) -> dict[str, NumericScore]:
        """For a label score, each label and the score that says which trials have it."""
        shares = (one for one in self.numeric_scores.values() if one.higher_is_better is None)
        return {one.name.removeprefix(f"{name}="): one for one in shares if one.name.startswith(f"{name}=")}

    def directed_score(self, name: str | None) -> NumericScore:
        is_label = name in self.scores and name not in self.numeric_scores
        if is_label or self.score(name).higher_is_better is None:
            raise UsageError(f"{name!r} is a label, so it cannot get better or worse.")
        return self.score(name)

    def variant(self, name: str) -> int:
        names = self.results.variant_names
        return names.index(require(name, names, "variant"))

    def in_launch_order(self, per_case: Floats, cases: Codes | slice) -> Units:
        """The units among `cases` as an early stop read them, each weighing its share of the largest cluster."""
        codes = np.arange(len(self.results.cases)) if self.clusters is None else self.clusters
        units = Units.of(per_case, self.launch_ranks[cases])
        return Units(units.values, units.weights / np.bincount(codes).max())

    @cached_property
    def launch_positions(self) -> Codes:
        """Each case's place in the order of a run that stops early."""
        return np.argsort(launch_order(self.results.cases.ids, self.clusters))

    @cached_property
    def launch_ranks(self) -> Codes:
        """The cases of one cluster share a rank."""
        ranks = self.launch_positions
        return ranks if self.clusters is None else ranks[np.unique(self.clusters, return_index=True)[1]][self.clusters]

    def case_means(
        self, score: NumericScore, variant: int, cases: Codes | slice, gaps: Flags | None, fill: int
    ) -> tuple[Floats, Floats | None]:
        """Each case's mean and, for a sample of labels, how many cases it stands for."""
        numbers = score.counted.numbers[cases, variant]
        is_gap = np.zeros(numbers.shape, dtype=bool) if gaps is None else gaps[cases, variant]
        numbers = np.where(is_gap, score.extremes[fill > 0], numbers)
        if score.weights is None:
            return average_repeats(numbers), None
        weights = np.where(is_gap, 1, score.weights[cases, variant])
        totals = weights.sum(axis=1)
        tries = (is_gap | self.has_status("ok", "failed")[cases, variant]).sum(axis=1)
        return np.nansum(numbers * weights, axis=1) / np.where(totals, totals, np.nan), totals / np.maximum(tries, 1)

    def estimate(
        self, metric: MetricTrials, variant: int, cases: Codes | slice, unknown: Flags | None = None, fill: int = 0
    ) -> tuple[Bootstrapped, int]:
        """A metric's figure and draws, and the number of units behind them."""
        positions = np.arange(len(self.results.cases))[cases]
        sample = metric.sample(variant, positions, self.launch_ranks[positions], unknown, fill)
        units = int(sample.units.max(initial=-1)) + 1
        return metric.estimate(sample).widened(widening(units, is_anytime=bool(self.stopping))), units

    def on_group(self, score: NumericScore, cases: Codes) -> tuple[NumericScore, Codes | slice]:
        """The score and the cases that give a group's figure.

        Among the cases of one expected class, nothing can be wrongly given that class, so F1 and precision would
        flatter. Its figure comes from all the cases.
        """
        label = None if score.metric is None else score.metric.class_of(cases)
        if score.metric is None or label is None or math.isnan(self._any_figure(score.metric, cases)):
            return score, cases
        with suppress(UsageError):  # Text that lists several labels is no class.
            return replace(score, metric=score.metric.for_class(label)), slice(None)
        return score, cases

    def _any_figure(self, metric: MetricTrials, cases: Codes) -> float:
        """NaN for the cases of a class that the metric does not count."""
        variant = int(metric.counted[cases].sum(axis=(0, 2)).argmax())
        return self.estimate(metric, variant, cases)[0].value

    def require_computed(self, scores: Iterable[NumericScore]) -> None:
        """For a table of slices, which has no place to say why a figure is missing."""
        for score in scores:
            problem = None if score.metric is None else score.metric.estimator.problem
            if problem:
                raise UsageError(f"{score.name} cannot be computed on groups of cases: {problem}.")

    def errors(self, score: NumericScore) -> Flags:
        """A sample of people's labels leaves out the trials with no output, so those are no errors of its."""
        return self.lost | score.broken if score.sample is None else score.broken

    def error_gaps(self, score: NumericScore) -> Flags:
        """Where an error, and not "does not apply", left the score without a value."""
        if score.name not in self._error_gaps:
            gaps = self.errors(score) & ~score.known
            self._error_gaps[score.name] = gaps & ~self.out_of_date(score)[:, :, None]
        return self._error_gaps[score.name]

    def unread(self, score: NumericScore) -> Flags:
        """Where the scorer could not make out the output's answer, and so counted it as wrong."""
        column = self.scores.get(score.name)
        return column.unread if column else np.zeros(self.results.shape, dtype=bool)

    def taught(self, judge: str | None) -> Flags:
        """The cases with a label that taught this judge, as its scores say. It looks too good on those."""
        column = self.whole.scores.get(judge or "")
        if column is None:
            return np.zeros(len(self.results.cases), dtype=bool)
        marks = column.scores.flags(lambda score: (score.metadata or {}).get(TAUGHT))
        return np.asarray(marks.reshape(self.results.shape).any(axis=(1, 2)))

    def out_of_date(self, score: NumericScore) -> Flags:
        return self.left_out.get(score.name, np.zeros(self.results.shape[:2], dtype=bool))

    def unknown_failures(self, score: NumericScore) -> Flags:
        """Failed trials that have the worst value seen, because no worst value is known. They may be worse."""
        flags = self.has_status("failed")
        return flags & (score.name in self.scores and self.scores[score.name].open_ended)

    def has(self, name: str) -> bool:
        return not np.isnan(self.per_trial(name)).all()

    def per_trial(self, name: str) -> Floats:
        """A number that every trial has a place for, such as its latency.

        A trial that failed is left out where it is below the mean of its variant's others, or crashing would look fast.
        """
        if name not in self._per_trial:
            values = self.results.numbers(name)
            is_ok = self.has_status("ok")
            answered = np.where(is_ok, values, np.nan)
            usual = average_repeats(answered.transpose(1, 0, 2).reshape(values.shape[1], -1))
            self._per_trial[name] = np.where(~is_ok & ~(values >= usual[:, None]), np.nan, values)
        return self._per_trial[name]


def reused(work: Callable[[Analysis, *Arguments], T]) -> Callable[[Analysis, *Arguments], T]:
    """The analysis keeps the latest result, for a call with the very same objects. Nobody may change that result."""

    @wraps(work)
    def once(analysis: Analysis, *arguments: *Arguments) -> T:
        latest = analysis._latest.get(work)
        if latest is None or not all(map(is_, arguments, latest[0])):
            latest = analysis._latest[work] = arguments, work(analysis, *arguments)
        result: T = latest[1]
        return result

    return once


def _numeric_scores(column: ScoreColumn) -> list[NumericScore]:
    if column.kind != "label":
        is_rate = column.kind == "boolean" and not column.metric
        direction = column.scale.higher_is_better
        return [
            NumericScore(column.name, column.numbers, column.broken, column.bounds, direction, is_rate, column.metric)
        ]
    labels = column.values.array(lambda value: value, object).reshape(column.shape)
    gaps = column.values.flags(lambda value: value is None).reshape(column.shape)
    common = Counter(value for value in column.values if value is not None).most_common(MOST_LABELS)
    shares = {str(label): labels == label for label, _ in sorted(common)}
    if (rare := ~gaps & ~np.any(list(shares.values()), axis=0)).any():
        shares["(other)"] = rare
    return [
        NumericScore(f"{column.name}={label}", np.where(gaps, np.nan, has_it), column.broken, (0.0, 1.0), None, True)
        for label, has_it in shares.items()
    ]
