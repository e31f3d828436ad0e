"""Merging findings that overlap, and putting them in order."""

from collections.abc import Sequence

import numpy as np

from evalbench.analysis.diagnosis.failures import Failures
from evalbench.analysis.diagnosis.findings import Finding

_SAME = 0.8


def ranked(findings: Sequence[Finding], failures: Failures) -> list[Finding]:
    """By the failures that each covers, except that a pattern never comes before the cause that it restates."""
    totals, is_read = failures.failed.sum(axis=(0, 2)), failures.read.ravel()
    causes = [one for one in findings if one.cause]
    cause_of = np.full(is_read.size, -1)
    for number, cause in enumerate(causes):
        cause_of[cause.trials] = number

    def size(one: Finding) -> float:
        """A count in a sample stands for more."""
        return float(one.failures / one.of * (totals.sum() if one.variant is None else totals[one.variant]))

    patterns = _merged([one for one in findings if not one.cause and one.failures])
    for pattern in patterns:
        known = cause_of[pattern.trials[is_read[pattern.trials]]]
        if (known >= 0).sum() * 2 > len(known):
            pattern.restates = causes[np.bincount(known[known >= 0]).argmax()]
    return sorted([*causes, *patterns], key=lambda one: -round(min(size(one), size(one.restates or one)), 6))


def _merged(patterns: Sequence[Finding]) -> list[Finding]:
    """Of two associations with much the same failures, the clearer one stays and names the other."""
    kept = [one for one in patterns if not one.subject]
    named: set[Finding] = set()
    for one in sorted((one for one in patterns if one.subject), key=lambda one: one.p_adjusted):
        rivals = (other for other in kept if other.subject and other.variant == one.variant)
        if (twin := next((other for other in rivals if _overlap(one, other) >= _SAME), None)) is None:
            kept.append(one)
        elif twin not in named:
            twin.text += f" These are much the same failures as the ones {one.subject}."
            named.add(twin)
    return kept


def _overlap(one: Finding, other: Finding) -> float:
    return len(np.intersect1d(one.trials, other.trials, assume_unique=True)) / max(one.failures, other.failures)
