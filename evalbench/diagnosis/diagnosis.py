"""`Diagnosis`: why trials fail."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.addresses import without_addresses
from evalbench._util.frames import TEXT
from evalbench._util.names import count
from evalbench._util.printing import Printable
from evalbench._util.reportable import Recipe, ReportOptions, text_html
from evalbench._util.values import printable
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Baselines
from evalbench.diagnosis.diagnosed import Diagnosed, diagnose
from evalbench.diagnosis.findings.finding import Finding
from evalbench.diagnosis.peoples_notes import NotedTrials
from evalbench.diagnosis.theme_finder import ThemeFinder
from evalbench.diagnosis.themes import Theme, Themes
from evalbench.diagnosis.view import diagnosis_html, diagnosis_text
from evalbench.display.origins import AnalysisOutput, recipe
from evalbench.engine.plan import Settings
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.scorers.base import Scorer
from evalbench.scorers.judges.judge import State
from evalbench.withholding.shareable import shared_analysis


class Diagnosis(Printable, AnalysisOutput):
    """Findings about why trials fail, with the largest first. Leave it as the last line of a cell to see them.

    Get one from `Experiment.diagnose` or `Comparison.diagnose`.
    """

    def __init__(self, diagnosed: Diagnosed, themes: Themes | None = None, threshold: float | None = None) -> None:
        self._threshold = threshold
        self._without_themes = diagnosed
        self._diagnosed = diagnosed.including(themes.findings) if themes else diagnosed
        self._themes = themes
        self._analysis = diagnosed.failures.analysis
        self.notes = [*diagnosed.notes, *(themes.notes if themes else ())]
        """What counts as a failure, what was left out, and what the themes cost."""

    @property
    def df(self) -> pd.DataFrame:
        """A row for each finding: its `variant`, its `kind`, the `finding` as a sentence, and a `next_step`.

        `failures` is how many failures the finding covers, and `of` is how many the variant has in all. Only
        associations have a `p_adjusted`. A finding about labels applies to all the variants, so its `variant` is empty.
        """
        names = self._analysis.results.variant_names
        dtypes = {"variant": TEXT, "kind": TEXT, "finding": TEXT, "failures": "int64", "of": "int64"}
        dtypes |= {"p_adjusted": "float64", "next_step": TEXT}
        variants: dict[int | None, str] = dict(enumerate(map(printable, names)))
        rows = [
            (variants.get(one.variant), one.kind, one.text, one.failures, one.of, one.p_adjusted, one.next_step)
            for one in self._diagnosed.findings
        ]
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)

    def trials(self, i: int) -> pd.DataFrame:
        """The failures that finding `i` covers, as rows of the experiment's `df`. Themes add `theme.reason`."""
        finding = self._finding(i)
        rows = self._analysis.frame.take(finding.trials)
        if self._themes and finding in self._themes.findings:
            return rows.assign(**{"theme.reason": [self._themes.reasons[at] or "" for at in finding.trials]})
        return rows

    @property
    def unexplained(self) -> pd.DataFrame:
        """The failures that no finding covers, as rows of the experiment's `df`."""
        return self._analysis.frame.take(self._diagnosed.unexplained_trials)

    def judge(self, i: int, *, model: str | Model | None = None, state: State | None = None) -> Scorer:
        """A judge that asks whether an output makes the mistake of theme `i`, to track it in any run. Lower is better.

        Args:
            model: By default, the one that found the theme.
            state: What it sees, as for `scorers.judge`. By default, what the task read (or the question, beside a
                recorded output), the expected answer, the output and any tool calls.
        """
        themes, finding = self._theme(i, "makes a judge")
        return themes.judge(finding, model, state)

    def rename(self, i: int, name: str, description: str | None = None) -> "Diagnosis":
        """A copy in which the theme of finding `i` has this name, in every variant.

        Args:
            description: The mistake, in a sentence. The theme's judge reads it. By default it stays as it is.
        """
        return self._replacing([i], name, description)

    def merge(self, *findings: int, name: str | None = None, description: str | None = None) -> "Diagnosis":
        """A copy in which the themes of these findings are one: `diagnosis.merge(0, 3, name="Too long")`.

        Args:
            name: By default, that of the first.
            description: The mistake, in a sentence. By default, the themes' descriptions are joined.
        """
        if len(set(findings)) < 2:
            raise UsageError("merge takes the numbers of two or more findings, as in merge(0, 3).")
        return self._replacing(findings, name, description)

    def _replacing(self, findings: Sequence[int], name: str | None, description: str | None) -> "Diagnosis":
        chosen = [self._theme(i, "can be renamed or merged") for i in findings]
        old = list(dict.fromkeys(themes.findings[finding] for themes, finding in chosen))
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise UsageError(f"A theme's name is text, not {name!r}.")
        if description is None and len(old) > 1:
            description = " Or: ".join(theme.description or theme.name for theme in old)
        new = Theme(name or old[0].name, old[0].description if description is None else description, old[0].fix)
        return Diagnosis(self._without_themes, chosen[0][0].replacing(old, new), self._threshold)

    def _theme(self, i: int, use: str) -> tuple[Themes, Finding]:
        finding = self._finding(i)
        if finding.kind != "theme" or self._themes is None:
            raise UsageError(
                f"Finding {i} is of the kind {finding.kind!r}. Only a theme, from model= or notes=, {use}."
            )
        return self._themes, finding

    def _finding(self, i: int) -> Finding:
        findings = self._diagnosed.findings
        if not isinstance(i, Integral) or not -len(findings) <= i < len(findings):
            raise UsageError(f"There is no finding {i!r}. It has {count(len(findings), 'finding')}, numbered from 0.")
        return findings[i]

    def _reported(self) -> Analysis:
        return self._analysis

    def _report_html(self, options: ReportOptions) -> str:
        baselines = self._diagnosed.failures.baselines
        return shared_diagnosis_html(self._analysis, baselines, options, **self._arguments(), themes=self._themes)

    def _recipe(self) -> Recipe:
        return recipe("diagnosis", self._analysis, self._diagnosed.failures.baselines, self._arguments())

    def _arguments(self) -> dict[str, Any]:
        failures = self._diagnosed.failures
        return {
            "score": failures.score.name,
            "threshold": None if self._threshold is None else float(self._threshold),
            "has_themes": bool(self._themes),
            "noted": failures.source if isinstance(failures, NotedTrials) else None,
        }

    def _repr_html_(self) -> str:
        return diagnosis_html(self._diagnosed, self.notes)

    def __repr__(self) -> str:
        return diagnosis_text(self._diagnosed, self.notes)


def shared_diagnosis_html(
    whole: Analysis,
    baselines: Baselines | None,
    options: ReportOptions,
    *,
    score: str,
    threshold: float | None,
    has_themes: bool,
    noted: str | None = None,
    themes: Themes | None = None,
) -> str:
    """The diagnosis is made again from what may leave the machine."""
    analysis = shared_analysis(whole, options.columns, code=False)
    if noted is None:
        diagnosed = diagnose(analysis, analysis.score(score), baselines, threshold=threshold, most_read=None)
    elif analysis.hidden_columns:
        return text_html("The themes of people's notes were left out, because a note can quote a hidden column.")
    else:
        diagnosed = Diagnosed(NotedTrials.of(analysis, noted), [])
    notes = diagnosed.notes
    if analysis.hidden_columns:
        notes.append("These findings go by the columns that are shown.")
        if has_themes:
            notes.append("The themes were left out, because the model that wrote them read the hidden columns.")
    elif themes:
        diagnosed = diagnosed.including(replace(one, text=without_addresses(one.text)) for one in themes.findings)
        notes += map(without_addresses, themes.notes)
    return diagnosis_html(diagnosed, notes)


def make_diagnosis(
    analysis: Analysis,
    score: str | None,
    baselines: Baselines | None,
    model: str | Model | None,
    settings: Settings,
    store: Path | None,
    threshold: float | None = None,
) -> Diagnosis:
    if (numeric := analysis.score(score)).higher_is_better is None:
        raise UsageError(f"{score!r} is a label, so no trial fails on it.")
    if threshold is not None and not (isinstance(threshold, Real) and threshold == threshold):
        raise UsageError(f"threshold is the worst score that still passes, not {threshold!r}.")
    diagnosed = diagnose(analysis, numeric, baselines, threshold=threshold, most_read=None)
    if model is None:
        return Diagnosis(diagnosed, None, threshold)
    return Diagnosis(diagnosed, ThemeFinder(diagnosed, Model.of(model), store, settings).find(), threshold)


def diagnose_notes(
    analysis: Analysis, source: str, model: str | Model | None, settings: Settings, store: Path | None
) -> Diagnosis:
    noted = NotedTrials.of(analysis, source)
    if not noted.notes:
        raise UsageError(f"No label in {source!r} has a note, apart from passes. In eb.label, press n to write one.")
    diagnosed = Diagnosed(noted, [])
    if model is None:
        return Diagnosis(diagnosed, noted.themes())
    return Diagnosis(diagnosed, ThemeFinder(diagnosed, Model.of(model), store, settings).find())
