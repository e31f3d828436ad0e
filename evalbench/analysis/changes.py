"""The cases on which a variant did better or worse than its baseline, with both outputs."""

from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.arrays import Flags, Floats
from evalbench._util.frames import frame
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import Baselines
from evalbench.analysis.frames import data_names
from evalbench.stats.paired import TIE

_COLUMNS = (
    *("case", "variant", "baseline_output", "output", "baseline_score", "score", "difference"),
    *("steady", "reason", "error"),
)


def gains(score: NumericScore, variant: int, baseline: int) -> Floats:
    """For each case, how much better the variant did. Rounding noise is no change."""
    gain = (score.per_case[:, variant] - score.per_case[:, baseline]) * score.sign
    return np.where(np.abs(gain) < TIE, 0, gain)


def is_flaky(score: NumericScore) -> Flags:
    """Cases × variants: whether the repeats disagree."""
    spread: Floats = np.fmax.reduce(score.numbers, axis=2) - np.fmin.reduce(score.numbers, axis=2)
    return spread > TIE


def changed_cases(analysis: Analysis, score: NumericScore, baselines: Baselines, direction: int) -> pd.DataFrame:
    """Improvements for a `direction` of 1, regressions for −1; the largest first."""
    results = analysis.results
    found = []
    for variant, baseline in baselines.items():
        gain = gains(score, variant, baseline)
        found += [(-abs(gain[case]), int(case), variant, baseline) for case in np.flatnonzero(gain * direction > 0)]
    found.sort()
    rows = [_row(analysis, score, case, variant, baseline, direction) for _, case, variant, baseline in found]
    data = {
        shown: [results.cases.values[column][case] for _, case, _, _ in found]
        for column, shown in data_names(results, _COLUMNS).items()
    }
    ours = {name: [row[position] for row in rows] for position, name in enumerate(_COLUMNS)}
    if results.repeats == 1:
        del ours["steady"]
    return frame(data | ours)


def _row(
    analysis: Analysis, score: NumericScore, case: int, variant: int, baseline: int, direction: int
) -> tuple[Any, ...]:
    """Of the repeats, it shows the two that are furthest apart."""
    results = analysis.results
    names = analysis.results.variant_names
    before, after = (score.numbers[case, column] * score.sign * direction for column in (baseline, variant))
    old = results.trials[results.position(case, names[baseline], int(np.nanargmin(before)))]
    position = results.position(case, names[variant], int(np.nanargmax(after)))
    new = results.trials[position]
    old_score, new_score = score.per_case[case, [baseline, variant]].tolist()
    return (
        *(results.cases.ids[case], new.variant, old.output, new.output, old_score, new_score, new_score - old_score),
        bool(np.nanmin(after) > np.nanmax(before)),
        analysis.scores[score.name].scores[position].reason,
        new.error,
    )
