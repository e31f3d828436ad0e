"""pass@k and pass^k: the chance that any, or that every one, of k tries succeeds."""

from collections import Counter
from math import comb

import numpy as np
import pandas as pd

from evalbench.analysis.scores import Analysis, NumericScore
from evalbench.errors import UsageError


def pass_rates(analysis: Analysis, score: NumericScore) -> pd.DataFrame:
    """The unbiased estimators of Chen et al. (2021) and Yao et al. (2024), over cases with at least k tries."""
    if not score.is_pass_fail:
        raise UsageError(f"pass@k needs a pass/fail score, and {score.name!r} has values in between.")
    best = score.extremes[score.sign > 0]
    rows = []
    for variant, name in enumerate(analysis.results.variant_names):
        numbers = score.numbers[:, variant]
        tries, passes = (~np.isnan(numbers)).sum(axis=1), (numbers == best).sum(axis=1)
        if analysis.results.repeats == 1 and analysis.clusters is not None:
            tries, passes = (np.bincount(analysis.clusters, counts).astype(int) for counts in (tries, passes))
        records = Counter(zip(tries.tolist(), passes.tolist(), strict=True))
        for k in range(1, int(tries.max()) + 1):
            enough = {record: cases for record, cases in records.items() if record[0] >= k}
            total = sum(enough.values())
            none = sum(cases * comb(n - passed, k) / comb(n, k) for (n, passed), cases in enough.items())
            every = sum(cases * comb(passed, k) / comb(n, k) for (n, passed), cases in enough.items())
            rows.append((name, score.name, k, 1 - none / total, every / total, total))
    return pd.DataFrame(rows, columns=["variant", "score", "k", "pass@k", "pass^k", "cases"])
