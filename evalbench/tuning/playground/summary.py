"""What the playground shows of an attempt or of the final check: the usual display, and any advice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import against
from evalbench.core.trial import Trial
from evalbench.diagnosis.diagnosed import Diagnosed
from evalbench.diagnosis.top_findings import DiagnosedDisplay
from evalbench.display import notes
from evalbench.display.display import Display
from evalbench.display.overview import Contrast, Overview, VerdictLine
from evalbench.display.verdicts import claim
from evalbench.tuning.final_check import FinalCheck
from evalbench.tuning.playground.attempts import Attempts
from evalbench.tuning.playground.press import Press


class Advice(NamedTuple):
    """A button. Its `work` is about what is on show, whatever the editor holds by then."""

    label: str
    work: Callable[[Press], object]


class _Display(DiagnosedDisplay):
    """Without the advice that is meant for `run`, or a choice of baseline: the panel has its own of both."""

    @cached_property
    def overview(self) -> Overview:
        usual = super().overview
        gaps = set(notes.gaps(self.analysis.results))
        return replace(usual, warnings=[warning for warning in usual.warnings if warning not in gaps])

    @cached_property
    def contrasts(self) -> list[Contrast]:
        return [self.overview.contrast]

    @cached_property
    def diagnosed(self) -> Diagnosed | None:
        diagnosed = super().diagnosed
        for finding in diagnosed.findings if diagnosed else ():
            finding.next_step = ""
        return diagnosed


@dataclass(kw_only=True)
class _CheckDisplay(_Display):
    """It claims a gain only where `improve` would."""

    check: FinalCheck

    @cached_property
    def overview(self) -> Overview:
        view = super().overview
        primary = next(iter(self.check.differences), None)
        if primary is not None and primary.verdict == "better" and not self.check.is_better:
            text = claim(self.analysis, replace(primary, verdict="unclear"))
            name = primary.score.name
            view.contrast.headlines[name] = VerdictLine("unclear", text, " ".join(self.check.evidence()))
            view.contrast.changes[primary.variant][name].verdict = "unclear"
        return view


def outcome(attempts: Attempts) -> tuple[Display | None, Advice | None]:
    state = attempts.reload()
    check = attempts.final_check
    name = state.shown
    if attempts.experiment is None or name is None:
        return None, None
    texts = state.attempts[name]
    if state.shows_final_check and check is not None:
        quoted = attempts.quoted_by(check._results.variant_names, check._results.cases)
        checked = FinalCheck(attempts.current(check).results, attempts.looks)
        analysis: Analysis = checked.analysis
        asked = [trial for trial in check._results.trials if trial.case not in quoted]
        remarks, advice = _missing(attempts, analysis, asked, partial(attempts.run_final_check, texts))
        if quoted:
            remarks.append(f"The final check leaves out the {count(len(quoted), 'case')} that a prompt quotes.")
        baselines = against(analysis, 0)
        return _CheckDisplay(analysis, baselines, remarks, max(baselines, default=None), check=checked), advice
    analysis = attempts.current(attempts.experiment)
    baseline = attempts.baseline_of(name)
    quoted = attempts.examples_in(texts, analysis.results.cases)
    asked = [trial for trial in analysis.results.trials_of(name)[: state.sizes[name]] if trial.case not in quoted]
    remarks, advice = _missing(attempts, analysis, asked, partial(attempts.run, texts, state.sizes[name]))
    position = analysis.variant(name)
    baselines = {} if baseline is None else {position: analysis.variant(baseline)}
    display = _Display(analysis, baselines, remarks, focus=position if len(state.attempts) > 1 else None)
    for row in display.layout["rows"]:  # A report makes its own layout, so these quotes of the prompts stay here.
        row["note"] = state.changes.get(row["variant"])
    if baseline and not advice and min(state.sizes[name], state.sizes[baseline]) < len(attempts.cases):
        advice = Advice(f"Compare on all {len(attempts.cases):,}", partial(attempts.run_on_all, [baseline, name]))
    return display, advice


def _missing(
    attempts: Attempts, analysis: Analysis, asked: Sequence[Trial], repeat: Callable[[Press], object]
) -> tuple[list[str], Advice | None]:
    """The results or scores that are lacking, which to `repeat` the run would give."""
    if gaps := [trial for trial in asked if not trial.finished]:
        reason = next((f" {one_line(trial.error, 300)}" for trial in gaps if trial.error), "")
        remark = f"There is no result for {len(gaps):,} of {count(len(asked), 'trial')}.{reason}"
        return [remark], Advice(f"Run the missing {len(gaps):,}", repeat)
    if sum(not scorer.is_labels for scorer in analysis.results.scorers) < len(attempts.scorers):
        return ["The cell's scorers or expected answers have changed."], Advice("Score the outputs again", repeat)
    return [], None
