"""Runs over time, each on the cases that all of them have."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalbench.analysis.analysis import Analysis
from evalbench.analysis.pairing import matching_cases
from evalbench.analysis.summary import Mean, mean_of
from evalbench.core.cases import Cases
from evalbench.errors import StoreError, UsageError


class RunMean(NamedTuple):
    id: str
    name: str
    created: str
    mean: Mean


class SharedHistory(NamedTuple):
    """`cases` is how many the means are of, and `left_out` counts the runs that have no mean."""

    means: list[RunMean]
    cases: int
    left_out: int


def shared_history(ids: Sequence[str], load: Callable[[str], Analysis], score: str) -> SharedHistory:
    """`ids` are newest first. Each run is loaded twice, so that they are never all in memory.

    A run is left out if it lacks the score, shares no case with the newer ones, or was cut short. The cases that it
    reached are then no random part of the data.
    """
    newest: Cases | None = None
    shared: set[int] = set()
    matches: dict[str, dict[int, int]] = {}
    for id in ids:
        with suppress(StoreError, UsageError):  # It is damaged, or has no input column in common.
            analysis = load(id)
            if analysis.results.state not in ("finished", "settled") or score not in analysis.numeric_scores:
                continue
            if newest is None:
                newest = analysis.results.cases
                shared = set(range(len(newest)))
            if shared & (found := matching_cases(newest, analysis.results.cases)).keys():
                matches[id] = found
                shared.intersection_update(found)
    means = []
    for id, found in matches.items():
        analysis = load(id)
        cases = np.array(sorted(found[case] for case in shared))
        results = analysis.results
        for variant in range(len(results.variants)):
            mean = if_comparable(analysis, mean_of(analysis, analysis.score(score), variant, cases))
            means.append(RunMean(id, results.name, results.created, mean))
    return SharedHistory(means, len(shared), len(ids) - len(matches))


def if_comparable(analysis: Analysis, mean: Mean) -> Mean:
    """The worst value that one run saw may be better than what another run got on the cases that failed here."""
    unknown = analysis.unknown_failures(analysis.score(mean.score))[:, analysis.variant(mean.variant)]
    if not unknown.any():
        return mean
    return replace(mean, mean=np.nan, mean_at_best=np.nan, low=np.nan, high=np.nan, stderr=np.nan)
