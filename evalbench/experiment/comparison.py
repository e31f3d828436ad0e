"""`Comparison`: variants against a baseline."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from evalbench._util.names import require, require_column
from evalbench.analysis import changes
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import (
    Baselines,
    compare,
    damaged,
    differences_table,
    scan,
    slices_table,
    usage_changes_table,
)
from evalbench.analysis.groups import find_groups
from evalbench.core.results import Results
from evalbench.diagnosis.diagnosis import Diagnosis, make_diagnosis
from evalbench.diagnosis.top_findings import DiagnosedDisplay
from evalbench.display.display import Display
from evalbench.display.text import source_diff
from evalbench.engine.plan import Settings
from evalbench.errors import UsageError
from evalbench.experiment.viewable import Viewable
from evalbench.models.model import Model


class Comparison(Viewable):
    """Variants against a baseline, case by case. Leave it as the last line of a cell to see it.

    Get one from `Experiment.compare` or `compare`.
    """

    def __init__(
        self,
        analysis: Analysis,
        baselines: Baselines,
        notes: Sequence[str] = (),
        store: Path | None = None,
        runs: Sequence[Results] = (),
    ) -> None:
        self._analysis = analysis
        self._baselines = baselines
        self._store = store
        self._compared = runs
        self.notes = list(notes)
        """What was left out or differs between the experiments: unpaired cases, changed inputs and labels."""

    @property
    def df(self) -> pd.DataFrame:
        """A row for each other variant and each pass/fail or numeric score.

        `difference` is the variant's mean minus the baseline's over the paired `cases`, with a 95% interval from `low`
        to `high`. `verdict` is `better`, `worse` or `unclear`. It is based on `p_adjusted`, and is `unclear` if the
        scores that are missing because of errors (`gaps`) could overturn it. `detectable` is about the smallest
        difference that this many cases can reliably show. `left_out` counts the cases that two experiments scored
        against different labels, or with different scorers. `max_drop` is the most that the variant could lose, by the
        interval with all of those and all the gaps counted against it.
        """
        return differences_table(self._analysis, compare(self._analysis, self._baselines))

    @property
    def verdict(self) -> str:
        """The result on the primary score, and any clear loss in macro F1, in plain sentences."""
        contrast = self._display.overview.contrast
        finding = contrast.headlines[self._analysis.score(None).name]
        return " ".join([finding.text, finding.evidence, *(one.text for one in contrast.alerts if one.column is None)])

    @property
    def diff(self) -> str:
        """A unified diff of the prompts or source code, and settings. Show it with `print`.

        It covers the texts that a function reads, such as a prompt in a constant, and names other values that changed.
        """
        return source_diff(self._analysis.results, self._baselines)

    def regressions(self, score: str | None = None, *, variant: str | None = None) -> pd.DataFrame:
        """The cases that got worse, the largest drop first, with `baseline_output` beside `output`.

        With repeats, `steady` is true where every repeat is worse than every one of the baseline's. The other cases may
        just be flaky.

        Args:
            score: The score to use. By default, the primary one.
            variant: List only this variant's cases.
        """
        return self._changed(score, variant, -1)

    def improvements(self, score: str | None = None, *, variant: str | None = None) -> pd.DataFrame:
        """The cases that got better, laid out as in `regressions`."""
        return self._changed(score, variant, 1)

    def diagnose(
        self,
        score: str | None = None,
        *,
        model: str | Model | None = None,
        budget: float | None = None,
        concurrency: int = Settings.concurrency,
        progress: bool = True,
    ) -> Diagnosis:
        """Say why the cases in `regressions` got worse. The arguments are those of `Experiment.diagnose`."""
        settings = Settings(budget=budget, concurrency=concurrency, progress=progress)
        return make_diagnosis(self._analysis, score, self._baselines, model, settings, self._store)

    def slices(
        self, score: str | None = None, *, by: str | Sequence[str] | None = None, all: bool = False
    ) -> pd.DataFrame:
        """The groups of cases where a variant got worse, corrected for how many groups were tried.

        Each row has a `column` and a `value`, followed by the columns of `df`. The greatest loss is first.

        Args:
            score: The score to use. By default, the primary one.
            by: The columns to group by. By default, every column of short values that repeat.
            all: Give every group, whatever its verdict.
        """
        analysis = self._analysis
        cases = self._analysis.results.cases
        named = [require_column(name, cases.columns, "by=") for name in ([by] if isinstance(by, str) else by or ())]
        groups = find_groups(cases, named) if named else analysis.groups
        found = scan(analysis, analysis.score(score), self._baselines, groups)
        analysis.require_computed([analysis.score(score)])
        return slices_table(analysis, found if all else damaged(found))

    def usage(self) -> pd.DataFrame:
        """The change in cost, tokens and latency: each a mean per trial, in dollars and seconds."""
        return usage_changes_table(self._analysis, self._baselines)

    @property
    def _runs(self) -> Sequence[Results]:
        return self._compared or super()._runs

    def _changed(self, score: str | None, variant: str | None, direction: int) -> pd.DataFrame:
        analysis = self._analysis
        baselines = self._baselines
        numeric = analysis.directed_score(score)
        if numeric.is_custom_metric:
            raise UsageError(f"{numeric.name!r} is a figure of all the cases, and says nothing of one. Name a score.")
        if variant is not None:
            compared = {analysis.results.variant_names[position]: position for position in baselines}
            position = compared[require(variant, compared, "compared variant")]
            baselines = {position: baselines[position]}
        return changes.changed_cases(analysis, numeric, baselines, direction)

    @cached_property
    def _display(self) -> Display:
        return DiagnosedDisplay(self._analysis, self._baselines, self.notes, explains_regressions=True)
