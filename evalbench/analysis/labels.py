"""People's labels, and the judge that they are set against."""

from contextlib import suppress
from typing import Any

import numpy as np

from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.grades import label_as_number, scale_of, without_undecided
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
