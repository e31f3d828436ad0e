"""People's labels, the judge that they are set against, and what they are as numbers."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.booleans import as_boolean
from evalbench._util.values import tidy
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.errors import UsageError

Labels = dict[int, Any]
"""By the trial's position."""


def saved_labels(analysis: Analysis, name: str) -> Labels:
    """Those of the score with that name, if there is one."""
    if name not in analysis.scores:
        return {}
    scores = analysis.scores[name].scores
    given = np.flatnonzero(scores.flags(lambda score: score.value is not None))
    return {position: scores[position].value for position in given.tolist()}


def graded_score(analysis: Analysis, name: str) -> NumericScore:
    """Labels that are saved as text, as numbers. Grades and words for yes and no have a direction, and classes none.

    Beside a word such as "partly", it has no values: leaving those outputs out could turn a verdict.
    """
    column = analysis.scores[name]
    sample = analysis.label_samples[name]
    given = saved_labels(analysis, name)
    decided = without_undecided(given)
    scale = scale_of(decided, None)
    grades = []
    with suppress(UsageError):
        grades = [label_as_number(label, scale) for label in decided.values()]
    has_failed = analysis.has_status("failed")
    numbers = np.full(column.shape, np.nan)
    if len(grades) == len(given):
        numbers.flat[list(given)] = grades
        numbers[has_failed] = scale[0]
    weights = sample.weights(~np.isnan(numbers), analysis.has_status("ok"), has_failed)
    is_rate = set(grades) <= {0, 1}
    direction = True if grades else None
    return NumericScore(name, numbers, column.broken, scale, direction, is_rate, sample=sample, weights=weights)


def judge_score(analysis: Analysis, name: str) -> NumericScore:
    if not isinstance(name, str):
        raise UsageError(f"Give the judge by the name of its score, as in judge='correctness', not as {name!r}.")
    score = analysis.directed_score(name)
    if score.sample is not None:
        raise UsageError(f"{name!r} holds people's labels, so it cannot be the judge.")
    if score.sign < 0:
        raise UsageError(
            f"{name!r} is better when it is lower, so a pass from people could mean either. Ask them so that a pass is "
            "good, and use a judge that is better when it is higher, or none."
        )
    return score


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
    grades = pd.to_numeric(pd.Series([*map(str, labels.values())], dtype=object), errors="coerce")
    pairs = zip(labels.items(), grades.notna(), strict=True)
    decided = {at: label for (at, label), is_grade in pairs if is_grade or as_boolean(label) is not None}
    return decided if 2 * len(decided) > len(labels) else labels


def scale_of(labels: Mapping[int, Any], judge_scale: tuple[float, float] | None) -> tuple[float, float]:
    """The judge's, unless people gave grades on another. Then it is from 0 to 1, or as far as the grades go."""
    grades = pd.to_numeric(pd.Series([*map(str, labels.values())], dtype=object), errors="coerce")
    if judge_scale is not None and grades.dropna().between(*judge_scale).all():
        return judge_scale
    return float(np.nanmin([0, *grades])), float(np.nanmax([1, *grades]))
