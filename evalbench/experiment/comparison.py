"""`Comparison`: variants against a baseline."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.names import require, require_column
from evalbench.analysis import changes
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.compared import Compared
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
from evalbench.labelling.batch import next_batch
from evalbench.labelling.given_labels import GivenLabels
from evalbench.labelling.people_verdict import PeopleVerdict
from evalbench.labelling.review import AddedLabels, add_labels, write_pairs_workbook
from evalbench.models.model import Model


class Comparison(Viewable):
    """Variants against a baseline, case by case. Leave it as the last line of a cell to see it.

    Get one from `Experiment.compare` or `compare`. It follows its experiments as they gain labels and scores.
    """

    _shown: Display | None = None

    def __init__(self, compared: Compared) -> None:
        self._compared = compared
        self._store = next((one._store for one in compared.experiments if one._store), None)

    @property
    def notes(self) -> list[str]:
        """What was left out or differs between the experiments: unpaired cases, changed inputs and labels."""
        return list(self._compared.paired.notes)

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
        """The result on the primary score, people's verdict, and any clear loss in macro F1, in plain sentences."""
        self._analysis.score(None)
        contrast = self._display.overview.contrast
        said = [text for line in contrast.leading for text in (line.text, line.evidence) if text]
        return " ".join([*said, *(one.text for one in contrast.alerts if one.column is None)])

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

    def to_label(self, n: int | None = None, judge: str | None = None, *, name: str = "human") -> pd.DataFrame:
        """The rows of `exp.df` whose labels say most about this comparison. The draw is saved.

            rows = comparison.to_label(60, judge="correctness")
            exp.add_labels(rows.assign(label=[...]))

        Outputs that are equal, or have a label already, are left out. A case's rows stand together, in a random order.
        Until its last case has a label, you get the rest of the same batch. After that, you get the next one.

        Args:
            n: The most labels to ask for, by default 60.
            judge: The score of a judge that was asked the same question. Cases are drawn more often where it is unsure.
            name: The score that will hold the labels.
        """
        batch = next_batch(self._compared, name, None, n, judge)
        return self._analysis.frame.iloc[[position for group in batch.unlabelled for position in group]].copy()

    def to_excel(
        self,
        path: str | os.PathLike[str],
        question: str | None = None,
        *,
        sample: int | None = None,
        judge: str | None = None,
        labels: Sequence[str] | None = None,
        name: str = "human",
        columns: Sequence[str] | None = None,
    ) -> Path:
        """Write the outputs of `to_label` as a blind workbook, with each case's side by side in one row.

        `sample` and `judge` are the `n` and `judge` of `to_label`. The others are as in `Experiment.to_excel`.
        """
        for experiment in self._compared.experiments:
            experiment._reload()
        shown = self._shared_display(columns)
        target = Path(path).expanduser()
        write_pairs_workbook(
            self._compared, shown, target, question, sample=sample, judge=judge, labels=labels, name=name
        )
        return target

    def add_labels(
        self, source: Any, *, name: str | None = None, labels: Sequence[str] | None = None, **options: Any
    ) -> AddedLabels:
        """As `Experiment.add_labels`, but each label goes to whichever of the compared experiments gave its output."""
        return add_labels(self._compared, source, name, labels, options)

    def calibrate(self, judge: str | None, labels: GivenLabels = "human") -> PeopleVerdict:
        """Estimate the difference as people would score it, from their labels on the outputs of `to_label`.

        It corrects the judge's difference by the judge's mistakes on those. A poor judge only makes the interval wider.

        Args:
            judge: The judge's score, or `None` to go by the labels alone.
            labels: People's answers to the judge's question, as for `Experiment.calibrate`.
        """
        return PeopleVerdict(self._compared, judge, labels)

    @property
    def _analysis(self) -> Analysis:
        return self._compared.analysis

    @property
    def _baselines(self) -> Baselines:
        return self._compared.paired.baselines

    @property
    def _runs(self) -> Sequence[Results]:
        return [one._results for one in self._compared.experiments]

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

    @property
    def _display(self) -> Display:
        if self._shown is None or self._shown.analysis is not self._analysis:
            self._shown = DiagnosedDisplay(self._analysis, self._baselines, self.notes, explains_regressions=True)
        return self._shown
