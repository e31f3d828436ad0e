"""An ordinary bootstrap for a user's own function, which cannot be given weights.

Its input is a table of pairs. Each has the trial whose case it is, and the trial whose answer it gets. They differ
where a failed trial borrows an answer, and in the unseen case.
"""

import hashlib
import inspect
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.arrays import Codes, Floats
from evalbench._util.frames import series
from evalbench._util.names import find_column, suggest
from evalbench._util.tracebacks import describe
from evalbench._util.values import as_text, plain
from evalbench.errors import UsageError
from evalbench.metrics.base import USAGE_COLUMNS, Estimator, Recorded
from evalbench.stats.bootstrap import ANSWERED, HIGHEST, LOWEST, UNDEFINED, Bootstrapped, Sample

_DRAWS = 599
_MOST_KINDS = 12
_MOST_SEEN_CASES = 50
_OUTPUT_NAMES = ("output", "outputs", "y_pred", "y_score", "predictions", "y2")
_EXPECTED_NAMES = ("expected", "y_true", "references", "y1")
_CASE, _ANSWER = 0, 1


class Columns:
    """The function, with a column of all the trials for each of its parameters."""

    def __init__(self, function: Callable[..., Any], name: str, recorded: Recorded, expected: list[Any] | None) -> None:
        self._function = function
        cases = recorded.cases
        self._columns: dict[str, tuple[Any, int]] = {}
        case_of = recorded.per_trial(np.arange(len(cases)))
        for wanted, parameter in inspect.signature(function).parameters.items():
            if wanted in _OUTPUT_NAMES:
                self._columns[wanted] = _without_gaps(recorded.answers), _ANSWER
            elif wanted in _EXPECTED_NAMES and expected is not None:
                self._columns[wanted] = _without_gaps(expected).take(case_of), _CASE
            elif parameter.default is not parameter.empty or parameter.kind is parameter.VAR_KEYWORD:
                continue
            elif wanted in USAGE_COLUMNS:
                self._columns[wanted] = series(recorded.usage(wanted).tolist(), "float64").array, _ANSWER
            elif (column := find_column(wanted, cases.columns)) is not None:
                self._columns[wanted] = series(cases.column(column)).array.take(case_of), _CASE
            else:
                known = ["output", *USAGE_COLUMNS, *cases.columns]
                hint = "Name its column with expected=." if wanted in _EXPECTED_NAMES else suggest(wanted, known)
                raise UsageError(f"The metric {name!r} asks for {wanted!r}, which nothing fills. {hint}")

    def __call__(self, pairs: Codes) -> float:
        arguments = {
            name: pd.Series(values.take(pairs[:, side]), name=name, copy=False)
            for name, (values, side) in self._columns.items()
        }
        if not isinstance(figure := plain(self._function(**arguments)), int | float):
            raise TypeError(f"a metric returns one number, not a {type(figure).__name__}")
        return float(figure)

    def or_nan(self, pairs: Codes) -> float:
        """For made-up samples, on which it may have no value: one with only one class, for example."""
        try:
            return self(pairs)
        except Exception:
            return math.nan


class Resampler(Estimator):
    """`estimates` has every one made so far, as plain data. They serve once the function is gone."""

    estimates: dict[str, list[Any]]

    def __init__(
        self,
        function: Columns | None,
        recorded: Recorded,
        expected: list[Any] | None,
        higher_is_better: bool,
        estimates: dict[str, list[Any]],
    ) -> None:
        self._function = function
        self._answers = recorded.answers
        self.estimates = dict(estimates)
        self._worst = LOWEST if higher_is_better else HIGHEST
        self._expected = recorded.per_trial(series(expected or [""] * len(recorded.cases), "object").to_numpy())
        self._has_answer = np.array([answer is not None for answer in recorded.answers])
        self.applies = np.array([value is not None for value in self._expected])

    def estimate(self, sample: Sample) -> Bootstrapped:
        if (key := self._key(sample)) not in self.estimates:
            if self._function is None:
                self.problem = "its function has not run since the restart. Pass the metric to .score() again"
                return UNDEFINED
            try:
                with warnings.catch_warnings(action="ignore"):
                    value, *draws = self._resample(self._function, sample)
            except Exception as error:
                self.problem = f"its function raised {describe(error).rstrip('.')}"
                if isinstance(error, TypeError) and isinstance(self._expected[sample.trials[0]], str):
                    self.problem += ". The expected answers are text; eb.load(..., dtype=...) makes numbers of them"
                return UNDEFINED
            self.estimates[key] = [value, *(np.asarray(side, "<f8").tobytes() for side in draws)]
        value, lows, highs = self.estimates[key]
        return Bootstrapped(value, np.frombuffer(lows, "<f8"), np.frombuffer(highs, "<f8"))

    def per_trial(self, sample: Sample) -> Floats:
        return np.full(len(sample.trials), np.nan)

    def _resample(self, function: Columns, sample: Sample) -> Bootstrapped:
        pairs = self._filled(function, sample)
        if not math.isfinite(value := function(pairs)):
            return UNDEFINED
        effects = {one: function.or_nan(np.vstack([pairs, one])) for one in self._unseen_cases(pairs)}
        unseen = sorted(effects, key=lambda one: np.nan_to_num(effects[one], nan=value))
        size = round(sample.unit_size * len(pairs) / sample.weights.sum())
        random = np.random.default_rng(0)
        units = int(sample.units.max()) + 1
        draws = []
        for times in random.poisson(size=_DRAWS) * size:
            drawn = pairs.repeat(np.bincount(random.integers(units, size=units), minlength=units)[sample.units], axis=0)
            low = function.or_nan(np.vstack([drawn, np.tile(unseen[0], (times, 1))]))
            draws.append((low, function.or_nan(np.vstack([drawn, np.tile(unseen[-1], (times, 1))])) if times else low))
        return Bootstrapped(value, *np.array(draws).T)

    def _filled(self, function: Columns, sample: Sample) -> Codes:
        """Trials without an answer borrow the one that moves the figure furthest, kind by kind of expected answer."""
        pairs = np.column_stack([sample.trials] * 2)
        fill = np.where((sample.fill == ANSWERED) & ~self._has_answer[sample.trials], self._worst, sample.fill)
        if not fill.any():
            return pairs
        if not self._has_answer.any():
            return pairs[:0]
        answers = [kind[0] for kind in _kinds(np.flatnonzero(self._has_answer), self._answers)]
        pairs[fill != ANSWERED, _ANSWER] = answers[0]
        for direction in {LOWEST, HIGHEST} & set(fill.tolist()):
            for trials in _kinds(sample.trials[fill == direction], self._expected):
                rows = np.isin(sample.trials, trials)
                figures = []
                for answer in answers:
                    pairs[rows, _ANSWER] = answer
                    figures.append(np.nan_to_num(function.or_nan(pairs) * direction, nan=-np.inf))
                pairs[rows, _ANSWER] = answers[int(np.argmax(figures))]
        return pairs

    def _unseen_cases(self, pairs: Codes) -> Iterator[tuple[int, int]]:
        """Some that were seen and, where the expected answers are classes, each class with each kind of answer."""
        yield from map(tuple, pairs[:: max(len(pairs) // _MOST_SEEN_CASES, 1)].tolist())
        if len({as_text(value) for value in self._expected[pairs[:, _CASE]]}) <= len(set(pairs[:, _CASE])) / 4:
            cases = _kinds(pairs[:, _CASE], self._expected)
            answers = _kinds(pairs[:, _ANSWER], self._answers)
            yield from ((case[0], answer[0]) for case in cases for answer in answers)

    def _key(self, sample: Sample) -> str:
        """The same for the same answers to the same cases, in whichever experiment or order."""
        rows = sorted(
            f"{unit} {fill} {as_text(self._answers[trial])!a} {as_text(self._expected[trial])!a}"
            for trial, unit, fill in zip(sample.trials, sample.units, sample.fill, strict=True)
        )
        return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:24]


def _kinds(trials: Codes, values: Sequence[Any]) -> list[Codes]:
    """At most a dozen groups of close numbers or equal labels. The lowest and the highest number each lead one."""
    picked = [values[trial] for trial in trials]
    if all(isinstance(value, int | float) for value in picked) and len(set(picked)) > _MOST_KINDS:
        *groups, last = np.array_split(trials[np.argsort(picked, kind="stable")], _MOST_KINDS)
        return [*groups, last[::-1]]
    _, codes, counts = np.unique(np.array([*map(as_text, picked)], object), return_inverse=True, return_counts=True)
    rarity = np.minimum(np.argsort(np.argsort(counts, kind="stable")), _MOST_KINDS - 1)[codes]
    return [trials[rarity == kind] for kind in np.unique(rarity)]


def _without_gaps(values: list[Any]) -> Any:
    """The function never sees a gap, so one should not change the column's type."""
    present = next((value for value in values if value is not None), None)
    full = [present if value is None else value for value in values]
    return series(full, "float64" if set(map(type, full)) == {int, float} else None).array
