"""Groups of cases on which a variant got worse, whatever happened overall."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from evalbench.analysis.comparison import Baselines, Difference, decide, difference, differences_table
from evalbench.analysis.groups import Group
from evalbench.analysis.scores import Analysis, NumericScore


class Slice(NamedTuple):
    group: Group
    change: Difference


def scan(analysis: Analysis, score: NumericScore, baselines: Baselines, groups: Sequence[Group]) -> list[Slice]:
    """Every group for every variant, the greatest loss first, corrected for how many were tried."""
    slices = [
        Slice(group, difference(analysis, score, variant, baseline, group.cases))
        for variant, baseline in baselines.items()
        for group in groups
    ]
    slices = [one for one in slices if one.change.cases]
    decide([one.change for one in slices])
    return sorted(slices, key=lambda one: one.change.difference * score.sign)


def damaged(slices: Sequence[Slice]) -> list[Slice]:
    return [one for one in slices if one.change.verdict == "worse"]


def slices_table(analysis: Analysis, slices: Sequence[Slice]) -> pd.DataFrame:
    table = differences_table(analysis, [one.change for one in slices])
    table.insert(0, "column", [one.group.column for one in slices])
    table.insert(1, "value", [one.group.value for one in slices])
    return table
