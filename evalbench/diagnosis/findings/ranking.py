"""Merging findings that overlap, and putting them in order."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from evalbench.diagnosis.findings.failures import Failures
from evalbench.diagnosis.findings.finding import Finding
from evalbench.diagnosis.findings.significance import is_much_higher

_MOST = 0.75
_MOST_NAMED = 2


def ranked(findings: Sequence[Finding], failures: Failures) -> list[Finding]:
    """By the failures that each covers, except that a pattern never comes before the cause that it restates."""
    totals = failures.failed.sum(axis=(0, 2))
    is_read = failures.read.ravel()
    covered = np.zeros(is_read.size, dtype=bool)
    for one in findings:
        covered[one.trials] |= not one.is_last_resort
    findings = [one for one in findings if not one.is_last_resort or covered[one.trials].mean() < _MOST]
    causes = [one for one in findings if one.cause]
    cause_of = np.full(is_read.size, -1)
    for number, cause in enumerate(causes):
        cause_of[cause.trials] = number

    def size(one: Finding) -> float:
        """A count in a sample stands for more."""
        return float(one.failures * (totals.sum() if one.variant is None else totals[one.variant]) / one.of)

    patterns = _merged([one for one in findings if not one.cause and one.failures], failures.noun)
    for pattern in patterns:
        known = cause_of[pattern.trials[is_read[pattern.trials]]]
        if (known >= 0).sum() * 2 > len(known):
            pattern.restates = causes[np.bincount(known[known >= 0]).argmax()]
            pattern.next_step = f"Most of these have a known cause, so start there. {pattern.restates.next_step}"
    return sorted(
        [*causes, *patterns], key=lambda one: (one.is_last_resort, -min(size(one), size(one.restates or one)))
    )


def _merged(patterns: Sequence[Finding], noun: str) -> list[Finding]:
    """An association that is part of a clearer one is named in that one's sentence. Mixed-up classes go last."""
    kept: list[Finding] = []
    parts: dict[Finding, list[tuple[bool, int, str]]] = defaultdict(list)
    for one in sorted((one for one in patterns if one.subject), key=lambda one: (one.members is None, one.p_adjusted)):
        if (whole := next((other for other in kept if _is_part(one, other)), None)) is None:
            kept.append(one)
        else:
            parts[whole].append((one.members is None, int(np.isin(one.trials, whole.trials).sum()), one.subject))
    for whole, merged in parts.items():
        named = (f"{shared:,} {subject}" for _, shared, subject in sorted(merged, reverse=True)[:_MOST_NAMED])
        whole.text += f" Their {whole.failures:,} {noun}s include {', and '.join(named)}."
    return [*kept, *(one for one in patterns if not one.subject)]


def _is_part(one: Finding, other: Finding) -> bool:
    """Whether the other has most of its failures, and it makes no difference among the other's trials."""
    if one.variant != other.variant or (other.is_last_resort and not one.is_last_resort):
        return False
    shared = np.isin(one.trials, other.trials).sum()
    if shared < _MOST * one.failures:
        return False
    if one.members is None or other.members is None or shared >= _MOST * other.failures:
        return True
    inside = np.isin(one.members, other.members).sum()
    return not is_much_higher(shared / inside, (other.failures - shared) / (len(other.members) - inside))
