"""People's labels, and the judge that they are set against."""

from typing import Any

import numpy as np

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
