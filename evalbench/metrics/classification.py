"""F1, precision and recall."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, Self, get_args

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench._util.literals import as_structure
from evalbench._util.names import require, suggest
from evalbench._util.values import shorten
from evalbench.core.cases import Cases
from evalbench.errors import UsageError
from evalbench.metrics.base import Estimator, OutputMetric, Recorded
from evalbench.metrics.labels import ClassReader, are_indicators, class_key, label_key, label_set, positive_class
from evalbench.models.model import Model
from evalbench.scorers.answers.model import AnswerReader
from evalbench.scorers.base import ScorerDescription
from evalbench.stats.bootstrap import ANSWERED, HIGHEST, LOWEST, UNDEFINED, Bootstrapped, Sample, ratio, unseen

Average = Literal["macro", "micro", "weighted", "binary"]

MOST_CLASSES = 2000
_LONGEST_ANSWER = 2000
_MOST_STEPS = 1000
_LEAST_CAPTURED = 0.25
_UNPREDICTED = 0.05


@dataclass(repr=False)
class Classification(OutputMetric):
    average: Average = "macro"
    positive: Any = field(default=None, kw_only=True)
    labels: Sequence[Any] | None = field(default=None, kw_only=True)
    multilabel: bool = field(default=False, kw_only=True)
    model: str | Model | None = field(default=None, kw_only=True)

    version = 2
    per_trial_name = "correct"
    recall_weight = 0.5
    """Of the weighted harmonic mean that is precision at 0, recall at 1 and F1 halfway."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if str(self.average) == "samples":
            raise UsageError("The mean of each case's own figure is a score. Use eb.scorers.precision_recall().")
        require(str(self.average), get_args(Average), "average")
        if isinstance(self.labels, str):
            raise UsageError(f"labels is a list of classes. For one class, pass positive={self.labels!r}.")
        self.labels = None if self.labels is None else list(self.labels)
        self._answers = AnswerReader(self.model)
        self._classes: ClassReader | None = None

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(
            super().describe(cases),
            function=self._fitted_to(cases).__call__,
            blocks=callable(self.extract) or self.model is not None,
            prepare=self._answers.prepare,
        )

    def _fitted_to(self, cases: Cases) -> Self:
        """A copy that knows the data's classes."""
        expected = [as_structure(value) for value in self.expected_in(cases)]
        fitted = copy.copy(self)
        if not self.is_multilabel(expected):
            classes = set(map(label_key, {*expected, *(self.labels or ())})) - {""}
            fitted._classes = ClassReader(sorted(classes), self._answers)
        elif self.model is not None:
            raise UsageError("model= reads one class from each output, and these cases have several labels each.")
        return fitted

    def is_multilabel(self, expected: list[Any]) -> bool:
        return self.multilabel or any(isinstance(one, list | tuple | set | dict) for one in expected)

    def read(self, answer: Any, expected: Any) -> Any:
        if self._classes is not None and isinstance(answer, str | dict | list):
            answer = self._classes.read(answer)
        return shorten(answer, _LONGEST_ANSWER) if isinstance(answer, str) else answer

    def estimator(self, recorded: Recorded) -> Estimator:
        return ClassCounts(self, recorded)


@dataclass(repr=False)
class f1(Classification):
    """F1, the harmonic mean of precision and recall, over the whole data set.

    Outputs are class labels, or replies that state one, such as `Label: refund`. Letter case and a final full stop do
    not count, and an output that states none of the classes is a miss. If the expected answers are lists, each case has
    several labels, and so may each output.

    Args:
        average: `"macro"` counts every class equally, `"weighted"` by its number of cases, and `"micro"` every label.
            `"binary"` gives the figure of the positive class.
        positive: Measure only this class, in place of an average.
        labels: The classes to count. By default, those among the expected answers.
        multilabel: Read text such as `"billing, refund"` in the expected column as several labels.
        model: A chat model that reads the outputs which the rules cannot. It never sees the expected answer.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the label out of the output.
    """


@dataclass(repr=False)
class precision(Classification):
    """The share of a class's predictions that are right, or 0 if it has none. The arguments are those of `f1`."""

    recall_weight = 0.0


@dataclass(repr=False)
class recall(Classification):
    """The share of a class's cases that are found. The arguments are those of `f1`."""

    recall_weight = 1.0


class ClassCounts(Estimator):
    """Sparse tables of trials × classes. The last column is for predictions that are no class."""

    def __init__(self, metric: Classification, recorded: Recorded) -> None:
        expected = [as_structure(value) for value in metric.expected_in(recorded.cases)]
        known = [value for value in expected if value is not None]
        self._metric = metric
        self.applies = recorded.per_trial([value is not None for value in expected])
        self._is_multilabel = metric.is_multilabel(known)
        self._is_indicator = self._is_multilabel and are_indicators(known)
        self._read_text = cache(self._read)
        truth, guesses = ([*map(self._labels_in, values)] for values in (expected, recorded.answers))
        if not self._is_multilabel:
            classes = set().union(*truth) - {""}
            guesses = [{class_key(key, classes) for key in guess} for guess in guesses]
        of_trial = recorded.per_trial(np.arange(len(truth)))
        self._is_right = np.array([guess == truth[case] for guess, case in zip(guesses, of_trial, strict=True)])
        self._columns = {key: column for column, key in enumerate(self._classes(set().union(*truth) - {""}))}
        self._truth, self._guesses = self._table(truth)[of_trial], self._table(guesses)
        self._hits = self._truth.multiply(self._guesses).tocsr()

    def estimate(self, sample: Sample) -> Bootstrapped:
        metric = self._metric
        truth = self._truth[sample.trials]
        is_answered = sample.fill == ANSWERED
        support = sample.sums(truth)
        ideal = sample.sums(truth, sample.fill == HIGHEST)
        hits, predicted = (
            sample.sums(table[sample.trials], is_answered) + ideal for table in (self._hits, self._guesses)
        )
        if not support[:, :-1].any():
            return UNDEFINED
        is_micro = metric.average == "micro" and metric.positive is None
        counted = np.append(support[:, :-1].any(axis=0) | (metric.labels is not None), False)
        if is_micro:
            counted = np.append(np.ones(len(self._columns), dtype=bool), metric.labels is None)
        sums = np.stack([hits, predicted, support], axis=1)[:, :, counted]
        if (sample.fill == LOWEST).any():
            sums[:, 1] += self._wrong_predictions(sample, sums.sum(axis=0), counted)
        if is_micro:
            return self._bootstrap(sample, sums.sum(axis=2, keepdims=True), np.array([sample.unit_size]))
        return self._bootstrap(sample, sums, self._unit_sizes(sample, truth)[counted])

    def per_trial(self, sample: Sample) -> Floats:
        return np.asarray(self._is_right[sample.trials] & (sample.fill == ANSWERED))

    def mistakes(self) -> tuple[Flags, Flags] | None:
        """The trials that could lower the figure, and those that do. `None` if that is any wrong answer."""
        metric = self._metric
        weight = self._metric.recall_weight
        if metric.positive is None and metric.labels is None and metric.average != "binary" and weight < 1:
            return None
        expected, given, found = (table[:, :-1].sum(axis=1) for table in (self._truth, self._guesses, self._hits))
        can_miss = (expected > 0) & (weight > 0)
        can_add = (expected < len(self._columns)) & (weight < 1)
        return can_miss | can_add, (can_miss & (found < expected)) | (can_add & (found < given))

    def _bootstrap(self, sample: Sample, sums: Floats, sizes: Floats) -> Bootstrapped:
        """`sums` is blocks × (hits, predicted, support) × classes.

        The unseen case is shared among the classes. A class that was never predicted has a precision that one unseen
        hit should not lift to 1.
        """
        classes = sums.shape[2]
        (_, predicted, support) = sums.sum(axis=0)
        is_pooled = self._metric.average in ("micro", "weighted") and self._metric.positive is None
        # A small class's precision and recall rest on fewer trials than its F1, so they need more of it.
        sharing = 1 if is_pooled else 0.75 if self._metric.recall_weight == 0.5 else 0.5
        cases = unseen(classes, classes**-sharing) * sizes
        floor = np.where(predicted == 0, _UNPREDICTED * support, 0)

        def figure(totals: Floats) -> Floats:
            hits, predicted, support = np.split(totals, 3, axis=-1)
            return np.asarray(self._terms(hits, predicted, support, floor).sum(axis=-1))

        miss = [0, 1, 1] if is_pooled else [0, 1, 0] if self._metric.recall_weight == 0 else [0, 0, 1]
        low = np.hstack([part * cases for part in miss])
        high = np.tile(cases, 3)
        return sample.bootstrap(sums.reshape(len(sums), -1), figure, low, high, self._captured(support / sizes))

    def _captured(self, units: Floats) -> float | None:
        """The draws of a class with n units have (n − 1) ÷ (n + 1) of its variance. The smallest classes vary most."""
        if len(units) == 1:
            return None
        units = np.maximum(units, 1)
        variances = units if self._metric.average == "weighted" else 1 / units
        return max(float(np.average((units - 1) / (units + 1), weights=variances)), _LEAST_CAPTURED)

    def _terms(self, hits: Floats, predicted: Floats, support: Floats, floor: Any = 0) -> Floats:
        """What each class adds to the average."""
        weight = self._metric.recall_weight
        figures = ratio(hits, np.maximum(weight * support + (1 - weight) * predicted, floor))
        if self._metric.average == "weighted":
            return figures * ratio(support, support.sum(axis=-1, keepdims=True))
        return figures / int(support.shape[-1])

    def _wrong_predictions(self, sample: Sample, totals: Floats, counted: Any) -> Floats:
        """Blocks × classes: what failed trials predict. With no prediction at all, a crash would raise precision."""
        is_failed = sample.fill == LOWEST
        failed = sample.sums(np.ones((len(is_failed), 1)), is_failed)
        could_be_wrong = failed - sample.sums(self._truth[sample.trials], is_failed)
        if self._is_multilabel:
            could_be_wrong[:, -1:] = failed * self._guesses[:, [-1]].max()
            return could_be_wrong[:, counted]
        # Each has one label, and gives it to the class that loses most. A class loses less from each further one.
        steps = min(math.ceil(failed.sum() / sample.weights[is_failed].min() - 1e-9), _MOST_STEPS)
        room = could_be_wrong[:, counted].sum(axis=0)
        added = np.minimum(np.linspace(0, failed.sum(), steps + 1)[:, None], room)
        losses = -np.diff(self._terms(totals[0], totals[1] + added, totals[2]), axis=0)
        if self._metric.average == "micro":
            losses = np.diff(added, axis=0)
        chosen = np.argsort(-losses.ravel(), kind="stable")[:steps] % len(room)
        given = added[np.bincount(chosen, minlength=len(room)), np.arange(len(room))]
        return np.asarray(could_be_wrong[:, counted] * ratio(given, room))

    @staticmethod
    def _unit_sizes(sample: Sample, truth: Any) -> Floats:
        """For each class, how many of its cases a cluster holds where it holds any."""
        from scipy.sparse import csr_array

        counts = csr_array((sample.weights, (sample.units, np.arange(len(sample.units))))) @ truth
        return np.maximum(ratio(counts.power(2).sum(axis=0), counts.sum(axis=0)), 1)

    def _labels_in(self, value: Any) -> set[str]:
        return self._read_text(value) if isinstance(value, str) else self._read(value)

    def _read(self, value: Any) -> set[str]:
        if self._is_multilabel:
            return label_set(value, is_indicator=self._is_indicator)
        return {label_key(value[0] if isinstance(value, list) and len(value) == 1 else value)}

    def _classes(self, seen: set[str]) -> list[str]:
        metric = self._metric
        if not seen:
            raise UsageError(f"{metric.name} needs expected labels, and all of them are blank.")
        if metric.positive is not None or metric.average == "binary":
            classes = [positive_class(metric.positive, seen, metric.name)]
        else:
            classes = sorted(seen if metric.labels is None else set(map(label_key, metric.labels)))
        if seen.isdisjoint(classes):
            name = next(iter(classes), "")
            raise UsageError(f"{metric.name}: no case has the expected label {name!r}. {suggest(name, seen)}")
        if len(classes) > MOST_CLASSES:
            raise UsageError(
                f"{metric.name} takes up to {MOST_CLASSES:,} classes, and the expected answers have {len(classes):,}. "
                "For free text, use eb.scorers.token_f1()."
            )
        return classes

    def _table(self, label_sets: list[set[str]]) -> Any:
        from scipy.sparse import csr_array

        other = len(self._columns)
        columns = [self._columns.get(key, other) for labels in label_sets for key in labels]
        rows = np.repeat(np.arange(len(label_sets)), [*map(len, label_sets)])
        return csr_array((np.ones(len(rows)), (rows, np.array(columns, dtype=int))), shape=(len(label_sets), other + 1))
