"""What became of each case over a series of runs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from evalbench._util.arrays import Floats
from evalbench.analysis.history import History
from evalbench.display.case_names import case_names

Status = Literal["broken", "unclear", "flaky", "mended", "never passed"]


class CaseHistory(NamedTuple):
    """`shares` has the share of its repeats that passed in each run. `since` is the run of its latest flip."""

    id: str
    title: str
    line: str
    status: Status
    shares: Floats
    since: int | None
    changes: dict[int, bool]
    """The runs at which it flipped by more than noise, and whether it began to pass there."""


def case_histories(history: History) -> Iterator[CaseHistory]:
    """Of the cases that have ever failed, apart from those that the newest run no longer has."""
    if history.cases is None:
        return
    shares, flips, is_change = history.cases
    lines = list(history.lines)
    newest = [history.runs[max(runs)].numbers for runs in history.lines.values()]
    current = np.concatenate([numbers + line * history.size for line, numbers in enumerate(newest)])
    starts = np.cumsum([0, *map(len, history.series.cases)])
    for row in current[(shares[current] < 1).any(axis=1)].tolist():
        line, number = divmod(row, history.size)
        part = int(np.searchsorted(starts, number, side="right")) - 1
        cases = history.series.cases[part]
        position = int(number - starts[part])
        own = slice(*np.searchsorted(flips.case, [row, row + 1]))
        runs = flips.run[own]
        changes = dict(zip(runs[is_change[own]].tolist(), flips.passes[own][is_change[own]].tolist(), strict=True))
        since = int(runs[-1]) if len(runs) else None
        status = _status(shares[row], len(runs) - len(changes), None if since is None else changes.get(since))
        [title] = case_names(cases, [position])
        yield CaseHistory(cases.ids[position], title, lines[line], status, shares[row], since, changes)


def _status(shares: Floats, noisy_flips: int, began_to_pass: bool | None) -> Status:
    """`began_to_pass` is `None` unless its latest flip was more than noise. Two flips may be a break and its repair."""
    if began_to_pass is not None:
        return "mended" if began_to_pass else "broken"
    if noisy_flips > 2 or ((shares > 0) & (shares < 1)).any():
        return "flaky"
    return "unclear" if noisy_flips else "never passed"
