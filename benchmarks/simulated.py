"""Results that are made up without a run, for simulations."""

from dataclasses import replace

import numpy as np

from evalbench.core.column import Column
from evalbench.core.scores import OWN_NAME, Score, ScorerResult


def scored(results, **values):
    """Every trial has an output, and each scorer's values are in the order of the trials."""
    columns = {}
    for name, numbers in values.items():
        distinct, codes = np.unique(np.ravel(numbers), return_inverse=True)
        columns[name] = Column(codes, [ScorerResult({OWN_NAME: Score(value)}) for value in distinct.tolist()])
    table = replace(results.table, status=Column.filled("ok", len(results.table)), scored=columns)
    return replace(results, table=table)
