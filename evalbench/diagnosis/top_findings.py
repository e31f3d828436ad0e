"""The top findings of the diagnosis, as they appear under a verdict."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from evalbench._util.formats import one_line
from evalbench.diagnosis.diagnosed import MOST_READ, Diagnosed, diagnose
from evalbench.diagnosis.findings.finding import Finding
from evalbench.display.causes import Cause, Causes
from evalbench.display.display import Display
from evalbench.errors import NotFound, StoreError

_MOST = 3


class DiagnosedDisplay(Display):
    """A display that also says why trials fail."""

    @cached_property
    def diagnosed(self) -> Diagnosed | None:
        if (primary := self.analysis.primary) is None:
            return None
        baselines = self.baselines if self.explains_regressions else None
        try:
            return diagnose(self.analysis, primary, baselines, most_read=None if self.reads_all else MOST_READ)
        except (StoreError, NotFound):  # The verdict needs no output, and stands where they cannot be read.
            return None

    @cached_property
    def causes(self) -> Causes | None:
        if self.diagnosed is None:
            return None
        return _causes(self.diagnosed, {one: self.explained(one) for one in self._variant_choices})


def _causes(diagnosed: Diagnosed, shown: Mapping[int | None, Collection[int]]) -> Causes:
    failures = diagnosed.failures
    results = failures.analysis.results
    _, variants, repeats = results.shape

    def cause(one: Finding) -> Cause:
        label = one_line(results.variant_names[one.variant], 80) if one.variant is not None and variants > 1 else ""
        next_step = "" if failures.analysis.is_shared else one.next_step
        return Cause(label, one.text, next_step, np.unique(one.trials // (variants * repeats)))

    def top(some: Collection[int]) -> list[Cause]:
        about_them = [one for one in diagnosed.findings if one.variant is None or one.variant in some]
        return [worded[one] for one in replace(diagnosed, findings=about_them).top(_MOST)]

    worded = {one: cause(one) for one in diagnosed.findings}
    title = f"Why {'cases regress' if failures.baselines else 'trials fail'} on {failures.score.name}"
    if failures.analysis.hidden_columns:
        title += ", going by the columns that are shown"
    return Causes(title, failures.score.name, {choice: top(some) for choice, some in shown.items()})
