"""The top findings of the diagnosis, as they appear under a verdict."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from evalbench._util.formats import one_line
from evalbench.analysis.diagnosis import Diagnosed
from evalbench.analysis.diagnosis.findings import Finding
from evalbench.analysis.units import Codes

_MOST = 3


@dataclass
class Cause:
    """`label` names the variant, where there are several. `cases` counts those that the finding covers."""

    kind: str
    variant: int | None
    label: str
    text: str
    next_step: str
    cases: int


def title(diagnosed: Diagnosed) -> str:
    failures = diagnosed.failures
    return f"Why {'cases regress' if failures.baselines else 'trials fail'} on {failures.score.name}"


def top(diagnosed: Diagnosed, variants: Collection[int]) -> list[Finding]:
    """Of the findings about these variants, or about the data."""
    shown = [one for one in diagnosed.findings if one.variant is None or one.variant in variants]
    return replace(diagnosed, findings=shown).top(_MOST)


def cause(diagnosed: Diagnosed, finding: Finding) -> Cause:
    names = diagnosed.failures.analysis.results.variant_names
    label = one_line(names[finding.variant], 80) if finding.variant is not None and names[1:] else ""
    cases = len(cases_of(diagnosed, finding))
    return Cause(finding.kind, finding.variant, label, finding.text, finding.next_step, cases)


def cases_of(diagnosed: Diagnosed, finding: Finding) -> Codes:
    _, variants, repeats = diagnosed.failures.analysis.results.shape
    return np.unique(finding.trials // (variants * repeats))
