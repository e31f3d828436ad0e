"""People's labels as numbers."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.arrays import Flags, Floats
from evalbench._util.booleans import as_boolean
from evalbench._util.values import tidy
from evalbench.core.column import Column
from evalbench.core.scores import GRADES, Score
from evalbench.errors import UsageError

PASS_OR_FAIL = (0.0, 1.0)


class Grades(NamedTuple):
    """For each trial. Those that are `undecided` have a word such as "partly", and no number."""

    numbers: Floats
    undecided: Flags
    scale: tuple[float, float]


def read_grades(scores: Column[Score]) -> Grades | None:
    """Labels that are saved as text. There are none if those are classes, or on different scales."""
    has_label = scores.flags(lambda score: score.value is not None)
    labels = without_undecided({at: scores[at].value for at in np.flatnonzero(has_label).tolist()})
    numbers = np.full(len(scores), np.nan)
    try:
        scale = scale_of(labels, scores.distinct())
        numbers[list(labels)] = [label_as_number(label, scale) for label in labels.values()]
    except UsageError:
        return None
    return Grades(numbers, has_label & np.isnan(numbers), scale)


def label_as_number(label: Any, extremes: tuple[float, float]) -> float:
    """On a scale with these ends."""
    text = tidy(label, ignore_case=True)
    lowest, highest = extremes
    with suppress(ValueError):
        if lowest <= float(text) <= highest:
            return float(text)
    is_yes = as_boolean(label)
    if is_yes is not None and not text.isdecimal():  # 0 is no grade on a scale from 1 to 5.
        return highest if is_yes else lowest
    raise UsageError(f"The label {label!r} is not yes or no, or a number from {lowest:g} to {highest:g}.")


def without_undecided(labels: Mapping[int, Any]) -> Mapping[int, Any]:
    """Among passes, fails or grades, a word such as "unsure" counts as a skip."""
    pairs = zip(labels.items(), _as_grades(labels.values()).notna(), strict=True)
    decided = {at: label for (at, label), is_grade in pairs if is_grade or as_boolean(label) is not None}
    return decided if 2 * len(decided) > len(labels) else labels


def scale_of(
    labels: Mapping[int, Any], saved: Iterable[Score], judge_scale: tuple[float, float] | None = None
) -> tuple[float, float]:
    """The one that the `saved` labels record, or the judge's if they fit it, or from 0 to 1 and as far as they go."""
    recorded = recorded_scales(saved)
    if len(recorded) > 1:
        raise UsageError("These labels were given on different scales, so they cannot be compared.")
    if recorded:
        return recorded.pop()
    grades = _as_grades(labels.values()).dropna()
    if judge_scale is not None and grades.between(*judge_scale).all():
        return judge_scale
    return float(min([0, *grades])), float(max([1, *grades]))


def scale_of_choices(choices: Iterable[str]) -> tuple[float, float] | None:
    grades = _as_grades(choices).dropna()
    return (float(grades.min()), float(grades.max())) if grades.nunique() > 1 else None


def recorded_scales(labels: Iterable[Score]) -> set[tuple[float, float]]:
    """A word for yes or no tells its own."""
    scales = set()
    for label in labels:
        if grades := (label.metadata or {}).get(GRADES):
            scales.add((grades[0], grades[1]))
        elif as_boolean(label.value) is not None and not tidy(label.value).isdecimal():
            scales.add(PASS_OR_FAIL)
    return scales


def _as_grades(labels: Iterable[Any]) -> "pd.Series[float]":
    return pd.to_numeric(pd.Series([*map(str, labels)], dtype=object), errors="coerce")
