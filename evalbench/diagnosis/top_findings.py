"""The top findings of the diagnosis, as they appear under a verdict."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from evalbench._util.arrays import Codes
from evalbench._util.formats import one_line
from evalbench.diagnosis.diagnosed import Diagnosed
from evalbench.diagnosis.findings.finding import Finding

_MOST = 3


@dataclass(eq=False)
class Cause:
    """`label` names the variant, where there are several."""

    kind: str
    label: str
    text: str
    next_step: str
    cases: Codes

    @property
    def sentence(self) -> str:
        return f"{self.label}: {self.text}" if self.label else self.text


@dataclass
class Causes:
    """`top` has, for each choice of variant, the findings about the variants that it puts on show."""

    title: str
    score: str
    top: dict[int | None, list[Cause]]

    @property
    def all(self) -> list[Cause]:
        return list(dict.fromkeys(cause for top in self.top.values() for cause in top))


def causes(diagnosed: Diagnosed, shown: Mapping[int | None, Collection[int]]) -> Causes:
    failures = diagnosed.failures
    results = failures.analysis.results
    _, variants, repeats = results.shape

    def cause(one: Finding) -> Cause:
        label = one_line(results.variant_names[one.variant], 80) if one.variant is not None and variants > 1 else ""
        return Cause(one.kind, label, one.text, one.next_step, np.unique(one.trials // (variants * repeats)))

    def top(some: Collection[int]) -> list[Cause]:
        about_them = [one for one in diagnosed.findings if one.variant is None or one.variant in some]
        return [worded[one] for one in replace(diagnosed, findings=about_them).top(_MOST)]

    worded = {one: cause(one) for one in diagnosed.findings}
    title = f"Why {'cases regress' if failures.baselines else 'trials fail'} on {failures.score.name}"
    if failures.analysis.hidden_columns:
        title += ", going by the columns that are shown"
    return Causes(title, failures.score.name, {choice: top(some) for choice, some in shown.items()})
