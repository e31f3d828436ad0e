"""Sharing out the cases, the trials and the money between the search and the final check."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from evalbench._util.names import count, require_count
from evalbench.core.cases import Cases
from evalbench.core.identity import input_keys, occurrences
from evalbench.core.results import ScorerInfo
from evalbench.errors import UsageError
from evalbench.metrics.base import Metric
from evalbench.metrics.percentile import percentile
from evalbench.stats.intervals import ALPHA
from evalbench.tuning.candidates import Candidate
from evalbench.tuning.holdout import split, unit_keys

FEWEST = 6
"""Six gains and no loss are the least that a paired test finds significant."""
FINAL_SHARE = 0.4
_MOST_FOR_EXAMPLES = 300
RACES = 6
"""The search's trials would run this many candidates on all the race's cases. Weak ones take far fewer."""


@dataclass(frozen=True)
class Sizes:
    """Candidates race on the first `race` training cases. Trials are kept for the first `final` held-out ones."""

    training: Cases
    held_out: Cases
    race: int
    final: int

    @classmethod
    def of(
        cls, cases: Cases, original: Candidate, holdout: float, max_trials: int, repeats: int, fewest: int = FEWEST
    ) -> "Sizes":
        """Raises `UsageError` if no gain could be shown, which takes the `fewest` held-out cases or clusters."""
        require_count("max_trials", max_trials)
        runs = max_trials // repeats
        if runs < 4 * FEWEST:
            raise UsageError(
                f"max_trials={max_trials} is too few to show any gain. It takes {4 * FEWEST * repeats} to try one "
                f"candidate and check it, and {200 * repeats} for a fair search."
            )
        most_final = max(FEWEST, int(runs * FINAL_SHARE / 2))
        if fewest > most_final:
            raise UsageError(
                f"max_trials={max_trials} is too few to show any gain in this score. Its final check needs {fewest:,} "
                f"held-out cases, which takes max_trials={math.ceil(2 * fewest / FINAL_SHARE) * repeats}."
            )
        training, held_out = (_distinct(side, original.reads) for side in split(cases, original.reads, holdout))
        held_out = _first(held_out, runs)
        held_out = held_out.take(sorted(set(range(len(held_out))) - original.shows(held_out)))
        units = len(set(unit_keys(held_out, input_keys(held_out, original.reads))))
        if units < fewest or len(training) < FEWEST:
            kind = f"values of {cases.cluster_by!r}" if cases.cluster_by else "cases"
            clusters = f" with {count(units, 'value')} of {cases.cluster_by!r}" if cases.cluster_by else ""
            raise UsageError(
                f"There are too few cases to show any gain. Of {count(len(cases), 'case')}, holdout={holdout} keeps "
                f"back {count(len(held_out), 'case')}{clusters} and leaves {count(len(training), 'case')} for the "
                f"search, without duplicates. The search needs at least {FEWEST} cases, and the final check {fewest} "
                f"{kind}. About {max(100, 3 * fewest):,} cases in all make a fair test."
            )
        final = min(len(held_out), most_final)
        race = max(FEWEST, (runs - 2 * final) // RACES)
        return cls(_first(training, race + _MOST_FOR_EXAMPLES), held_out, min(race, len(training)), final)


def fewest_held_out(scorer: ScorerInfo) -> int:
    """A percentile's interval has no end on one side until a case beyond it has most likely been seen."""
    metric = Metric.restore(scorer) if scorer.metric else None
    if isinstance(metric, percentile):
        share = metric.q if metric.q < 1 else metric.q / 100
        return max(FEWEST, math.ceil(math.log(ALPHA / 2, max(share, 1 - share))))
    return FEWEST


def _distinct(cases: Cases, reads: Collection[str]) -> Cases:
    """One of each set of duplicates, which would be paid for twice and counted as separate evidence.

    Each cluster gives one case before any gives a second, so that the first few cases span many clusters.
    """
    keys = input_keys(cases, reads)
    units = unit_keys(cases, keys)
    firsts = [at for at, earlier in enumerate(occurrences(keys)) if not earlier]
    turns = occurrences(units[at] for at in firsts)
    return cases.take([at for _, at in sorted(zip(turns, firsts, strict=True))])


def _first(cases: Cases, most: int) -> Cases:
    return cases.take(range(min(len(cases), most)))
