"""Some of an experiment's variants, as an experiment of their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evalbench._util.arrays import Codes
from evalbench.analysis.analysis import Analysis
from evalbench.core.results import ScorerInfo, VariantInfo, default_name


def with_variants(analysis: Analysis, chosen: Sequence[int]) -> Analysis:
    results = analysis.results
    variants = [results.variants[at] for at in chosen]
    subset = with_trials(analysis, variants, results.positions[:, chosen], results.scorers)
    subset.picked = {place for place, at in enumerate(chosen) if at in analysis.picked}
    subset.left_out = {name: flags[:, chosen] for name, flags in analysis.left_out.items()}
    return subset


def with_trials(
    analysis: Analysis, variants: list[VariantInfo], positions: Codes, scorers: Sequence[ScorerInfo]
) -> Analysis:
    """`positions` is cases × `variants` × repeats, and says which trial takes each place."""
    results = analysis.results
    names = [variant.name for variant in variants]
    has_own_name = results.name != default_name(results.variant_names)
    subset = Analysis(
        replace(
            results,
            name=results.name if has_own_name else default_name(names),
            variants=variants,
            scorers=[scorer for scorer in scorers if set(scorer.variants) <= set(names)],
            payments=[one for one in results.payments if one.payer.role != "task" or one.payer.name in names],
            draws=[draw for draw in results.draws if draw.variant in names],
            table=results.table.take(np.ravel(positions)),
        )
    )
    subset.stopping = analysis.stopping
    return subset
