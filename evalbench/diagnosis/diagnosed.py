"""Why trials fail, worked out from their outputs, spans and data, with no model.

A cause is seen in each trial that it covers, and a trial has at most one. A pattern holds across trials. Most patterns
are associations, which are tested and corrected together.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalbench._util.arrays import Codes
from evalbench._util.formats import number
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import Baselines
from evalbench.diagnosis.findings.causes import output_findings
from evalbench.diagnosis.findings.classes import narrowed
from evalbench.diagnosis.findings.errors import crashes
from evalbench.diagnosis.findings.failures import Failures
from evalbench.diagnosis.findings.finding import Finding
from evalbench.diagnosis.findings.labels import conflicting, outvoted
from evalbench.diagnosis.findings.lengths import input_lengths, long_inputs
from evalbench.diagnosis.findings.outputs import Outputs, class_labels
from evalbench.diagnosis.findings.ranking import ranked
from evalbench.diagnosis.findings.repeats import flaky
from evalbench.diagnosis.findings.significance import Association, Tester, significant
from evalbench.diagnosis.findings.slices import confusions, numeric_columns, weak_groups, weak_halves
from evalbench.diagnosis.findings.tools import tool_patterns

MOST_READ = 4000


@dataclass(eq=False)
class Diagnosed:
    failures: Failures
    findings: list[Finding]

    @cached_property
    def unexplained_trials(self) -> Codes:
        """The failures that were read, and that no finding covers."""
        return self._outside(self.findings)

    @property
    def unexplained(self) -> dict[int, tuple[int, int]]:
        """For each variant with failures: how many are in no finding, and of how many that were read."""
        return {
            side.variant: (int(np.isin(side.read, self.unexplained_trials).sum()), len(side.read))
            for side in self.failures.variants
        }

    @property
    def without_cause(self) -> Codes:
        """The failures that only patterns cover, if anything."""
        return self._outside(finding for finding in self.findings if finding.cause)

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the counts."""
        failures = self.failures
        score = self.failures.score
        notes = []
        if failures.baselines is not None and any(finding.subject for finding in self.findings):
            notes.append(
                "Rates leave out the cases on which the baseline had the worst score, as those cannot regress."
            )
        if failures.baselines is None and (failures.best_possible is not None or not score.is_pass_fail):
            side = f"{'under' if score.sign > 0 else 'over'} {number(failures.pass_mark)}"
            if failures.best_possible is not None:
                side = "under half of what a perfect ranking gets"
            way_on = "" if failures.analysis.is_shared else " threshold= sets another mark."
            notes.append(f"A trial counts as a failure if its {score.name} is {side}.{way_on}")
        if gaps := int(failures.analysis.error_gaps(score).sum()):
            notes.append(f"Left out: {count(gaps, 'trial')} that met an outage or could not be scored.")
        return notes

    def including(self, more: Iterable[Finding]) -> "Diagnosed":
        return Diagnosed(self.failures, ranked([*self.findings, *more], self.failures))

    def top(self, most: int) -> list[Finding]:
        """For a summary: the first few that say something new. An association is given for one variant only."""
        news: dict[object, Finding] = {}
        for finding in self.findings:
            if finding.restates is None:
                news.setdefault(finding.subject or finding, finding)
        return list(news.values())[:most]

    def _outside(self, findings: Iterable[Finding]) -> Codes:
        left = self.failures.read.flatten()
        for finding in findings:
            left[finding.trials] = False
        return np.flatnonzero(left)


def diagnose(
    analysis: Analysis,
    score: NumericScore,
    baselines: Baselines | None = None,
    *,
    threshold: float | None = None,
    most_read: int | None = MOST_READ,
) -> Diagnosed:
    """The failures on a score or, given baselines, the regressions.

    Of more than `most_read` failures, only those of random cases have their outputs read, and findings say so. A score
    with no value for any trial, such as a figure of the whole data set, gives way to the next.
    """
    score = next((one for one in (score, *analysis.directed) if not np.isnan(one.numbers).all()), score)
    failures = Failures(analysis, narrowed(analysis, score), baselines or None, most_read, threshold=threshold)
    return Diagnosed(failures, ranked(list(_findings(failures)), failures) if failures.variants else [])


def _findings(failures: Failures) -> Iterator[Finding]:
    labels = class_labels(failures)
    lengths = input_lengths(failures.analysis)
    numbers = numeric_columns(failures.analysis)
    every = [Outputs(side, labels) for side in failures.variants]
    tried: list[Association] = []
    for outputs in every:
        side = outputs.side
        yield from (*crashes(side), *output_findings(outputs), *flaky(side))
        tester = Tester(side, side.at_risk)
        tried += [*weak_groups(tester), *confusions(outputs), *long_inputs(tester, lengths), *tool_patterns(side)]
        tried += weak_halves(tester, numbers)
    yield from (*significant(tried), *outvoted(failures, every), *conflicting(failures))
