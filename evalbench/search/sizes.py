"""Sharing out the cases, the trials and the money between the search and the final check."""

from dataclasses import dataclass

from evalbench._util.names import count, require_count
from evalbench.data.identity import occurrences
from evalbench.errors import UsageError
from evalbench.search.holdout import input_keys, quoted_in, split, unit_keys
from evalbench.tasks.prompt import Prompt
from evalbench.types.results import Cases

FEWEST = 6
"""Six gains and no loss are the least that a paired test finds significant."""
FINAL_SHARE = 0.4
_MOST_FOR_EXAMPLES = 300
RACES = 6
"""The search's trials would run this many prompts on all the race's cases. Weak ones take far fewer."""


@dataclass(frozen=True)
class Sizes:
    """Candidates race on the first `race` training cases. Trials are kept for the first `final` held-out ones."""

    training: Cases
    held_out: Cases
    race: int
    final: int

    @classmethod
    def of(cls, cases: Cases, prompt: Prompt, holdout: float, max_trials: int, repeats: int) -> "Sizes":
        """Raises `UsageError` if no gain could be shown."""
        require_count("max_trials", max_trials)
        if (runs := max_trials // repeats) < 4 * FEWEST:
            raise UsageError(
                f"max_trials={max_trials} is too few to show any gain. It takes {4 * FEWEST * repeats} to try one "
                f"candidate and check it, and {200 * repeats} for a fair search."
            )
        training, held_out = (_distinct(side, prompt) for side in split(cases, prompt, holdout))
        held_out = _unseen(_first(held_out, runs), prompt)
        units = len(set(unit_keys(held_out, input_keys(held_out, prompt))))
        if units < FEWEST or len(training) < FEWEST:
            kind = f"{count(units, 'value')} of {cases.cluster_by!r}" if cases.cluster_by else f"{units:,}"
            raise UsageError(
                f"There are too few cases to show any gain. Of {count(len(cases), 'case')}, holdout={holdout} keeps "
                f"back {kind} and leaves {len(training):,} for the search, without duplicates. Each side needs at "
                f"least {FEWEST}, and about 100 cases in all make a fair test."
            )
        final = min(len(held_out), max(FEWEST, int(runs * FINAL_SHARE / 2)))
        race = max(FEWEST, (runs - 2 * final) // RACES)
        return cls(_first(training, race + _MOST_FOR_EXAMPLES), held_out, min(race, len(training)), final)


def _distinct(cases: Cases, prompt: Prompt) -> Cases:
    """One of each set of duplicates, which would be paid for twice and counted as separate evidence.

    Each cluster gives one case before any gives a second, so that the first few cases span many clusters.
    """
    keys = input_keys(cases, prompt)
    units, firsts = unit_keys(cases, keys), [at for at, earlier in enumerate(occurrences(keys)) if not earlier]
    return cases.take([at for _, at in sorted(zip(occurrences(units[at] for at in firsts), firsts, strict=True))])


def _unseen(cases: Cases, prompt: Prompt) -> Cases:
    """Without those that the original prompt has as examples."""
    quoted = quoted_in(prompt, cases)
    return cases.take([at for at in range(len(cases)) if at not in quoted])


def _first(cases: Cases, most: int) -> Cases:
    return cases.take(range(min(len(cases), most)))
