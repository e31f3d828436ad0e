"""How one candidate did on the training cases. It is all that a new candidate is made from."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any, Generic

import numpy as np

from evalbench._util.names import find_column
from evalbench._util.values import as_text
from evalbench.analysis.analysis import Analysis
from evalbench.core.cases import Case, Cases
from evalbench.core.results import Results
from evalbench.core.trial import Trial
from evalbench.diagnosis.diagnosed import diagnose
from evalbench.diagnosis.findings.finding import Finding
from evalbench.metrics.labels import classes_among
from evalbench.tuning.candidates import C

_MOST_CLASSES = 30


class Performance(Generic[C]):
    """`cases` are all the training cases, of which `results` has the first. Cases are named by their positions.

    Attributes:
        experiment: The id of the one that has the trials.
        ranked: The cases that the candidate has a score for, the worst first.
        failures: Those that could have scored better, the worst first.
        successes: Those in the better half of the score's range, the best first.
        unscored: The cases where a scorer's error left a reply without a score.
    """

    def __init__(self, candidate: C, results: Results, variant: str, cases: Cases) -> None:
        self.candidate = candidate
        self.cases = cases
        self.experiment = results.id
        shown = candidate.shows(results.cases)
        positions = results.positions[:, results.variant_names.index(variant)]
        positions[list(shown)] = -1
        table = results.table.take(positions.ravel())
        self._analysis = Analysis(replace(results, variants=[results.variant(variant)], table=table))
        self.score = score = self._analysis.score(None)
        self._merits = score.numbers[:, 0] * score.sign
        merits = score.per_case[:, 0] * score.sign
        worst, best = sorted(value * score.sign for value in score.extremes)
        if np.isnan(merits).all():  # A user's own metric says nothing of single cases.
            merits = np.where(self._analysis.has_status("ok")[:, 0].any(axis=1), -np.inf, np.nan)
        is_bounded = score.bounds is not None and np.isfinite(score.bounds[score.sign > 0])
        self.ranked: list[int] = [at for at in np.argsort(merits, kind="stable").tolist() if not np.isnan(merits[at])]
        self.failures = [at for at in self.ranked if merits[at] < best or not is_bounded]
        self.successes = [at for at in reversed(self.ranked) if merits[at] > (worst + best) / 2]
        gaps = self._analysis.error_gaps(score) & ~self._analysis.lost
        self.unscored: list[int] = np.flatnonzero(gaps[:, 0].any(axis=1)).tolist()

    @cached_property
    def findings(self) -> list[Finding]:
        return diagnose(self._analysis, self.score).findings

    @property
    def answers(self) -> list[Any]:
        """The expected answers of all the training cases."""
        return [answer for answer in map(self.expected, range(len(self.cases))) if as_text(answer)]

    @cached_property
    def classes(self) -> list[str]:
        """The expected answers, if they are a few short classes that recur."""
        classes = sorted(classes_among(self.answers).values())
        return classes if len(classes) <= _MOST_CLASSES else []

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in self._analysis.results.trials if trial.finished]

    def trial(self, case: int, *, best: bool) -> Trial:
        """The case's best or worst repeat."""
        results = self._analysis.results
        merits = self._merits[case] * (1 if best else -1)
        return results.trials[case * results.repeats + int(np.nan_to_num(merits, nan=-np.inf).argmax())]

    def values(self, case: int) -> dict[str, Any]:
        return values_for(self.candidate.reads, self.cases.rows[case])

    def expected(self, case: int) -> Any:
        return self.cases.values[self.cases.expected][case] if self.cases.expected else None


def values_for(reads: Collection[str], row: Case) -> dict[str, Any]:
    """What a task reads of a case."""
    return {name: row[find_column(name, row) or name] for name in reads}
