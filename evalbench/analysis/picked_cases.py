"""Whether a subset of an experiment's cases was picked by its results.

Cases that were picked because they failed do better when run again, even if nothing changed: regression to the mean.
"""

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench.analysis.analysis import Analysis
from evalbench.stats.units import Units

_BEYOND_CHANCE = 0.001


def picked_variants(analysis: Analysis, subset: Flags) -> list[int]:
    """The variants whose scores in the subset differ from their other ones by far more than chance."""
    if subset.all() or _is_a_category(analysis, subset):
        return []

    def differs(per_case: Floats) -> bool:
        inside, outside = (Units.of(np.where(side, per_case, np.nan), analysis.clusters) for side in (subset, ~subset))
        chance = min(_chance_so_low(sign * inside.values, sign * outside.values) for sign in (1, -1))
        return 2 * chance * len(analysis.directed) < _BEYOND_CHANCE

    variants = range(len(analysis.results.variants))
    return [at for at in variants if any(differs(score.per_case[:, at]) for score in analysis.directed)]


def _is_a_category(analysis: Analysis, subset: Flags) -> bool:
    """A hard topic has low scores too, but it was picked by the data."""
    covered: dict[str, set[int]] = {}
    for group in analysis.groups:
        if subset[group.cases].all():
            covered.setdefault(group.column, set()).update(group.cases.tolist())
    return any(len(cases) == subset.sum() for cases in covered.values())


def _chance_so_low(inside: Floats, outside: Floats) -> float:
    """Fisher's exact test on the share at or under each quartile, corrected for how many were tried."""
    from scipy.stats import hypergeom

    if not (len(inside) and len(outside)):
        return 1.0
    cuts = np.unique(np.quantile(inside, np.linspace(0, 1, 5), method="lower"))
    cuts = cuts[cuts < max(inside.max(), outside.max())]
    ours, theirs = ((values[:, None] <= cuts).sum(axis=0) for values in (inside, outside))
    chances = hypergeom.sf(ours - 1, len(inside) + len(outside), ours + theirs, len(inside))
    return float(np.min(chances * len(cuts), initial=1))
