"""What the playground shows of an attempt or of the final check: a few sentences and the usual display."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import against
from evalbench.core.trial import Trial
from evalbench.diagnosis.diagnosed import Diagnosed
from evalbench.diagnosis.top_findings import DiagnosedDisplay
from evalbench.display import notes
from evalbench.display.display import Display
from evalbench.display.overview import Overview, VerdictLine
from evalbench.display.verdicts import claim, evidence
from evalbench.tuning.final_check import FinalCheck
from evalbench.tuning.playground.attempts import Attempts


class _Display(DiagnosedDisplay):
    """Without the advice that is meant for `run`. Most attempts run on a sample, so `remarks` tell of real gaps."""

    @cached_property
    def overview(self) -> Overview:
        usual = super().overview
        gaps = set(notes.gaps(self.analysis.results))
        return replace(usual, warnings=[warning for warning in usual.warnings if warning not in gaps])

    @cached_property
    def diagnosed(self) -> Diagnosed | None:
        diagnosed = super().diagnosed
        for finding in diagnosed.findings if diagnosed else ():
            if finding.advises_resume:
                finding.next_step = "Open a case to see the whole error. After a fix to the prompt, press Run."
        return diagnosed

    def explained(self, variant: int | None) -> list[int]:
        """An attempt's own findings, without those of its baseline."""
        return super().explained(None) if variant is None else [variant]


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


def outcome(attempts: Attempts) -> tuple[list[str], Display | None]:
    state = attempts.reload()
    check = attempts.final_check
    name = state.shown
    if state.shows_final_check and check is not None:
        quoted = attempts.quoted_by(check._results.variant_names, check._results.cases)
        gaps = _gaps("The final check", [one for one in check._results.trials if one.case not in quoted], "Final check")
        sentences = ["Final check, on cases that no attempt has seen."]
        if quoted:
            sentences.append(f"It leaves out the {count(len(quoted), 'case')} that a prompt quotes.")
        checked = FinalCheck(attempts.current(check).results, attempts.looks)
        sentences += _unscored(attempts, checked.analysis, "Final check")
        return sentences, _CheckDisplay(checked.analysis, against(checked.analysis, 0), gaps, check=checked)
    if attempts.experiment is None or name is None:
        return [], None
    analysis = attempts.current(attempts.experiment)
    baseline = attempts.baseline_of(name)
    examples = attempts.examples_in(state.attempts[name], analysis.results.cases)
    asked = [trial for trial in analysis.results.trials_of(name)[: state.sizes[name]] if trial.case not in examples]
    position = analysis.variant(name)
    baselines = {} if baseline is None else {position: analysis.variant(baseline)}
    display = _Display(
        analysis, baselines, _gaps(name, asked, "Run"), focus=position if len(state.attempts) > 1 else None
    )
    return [*_sentences(attempts, analysis, name, len(examples), baselines.get(position))], display


def _sentences(attempts: Attempts, analysis: Analysis, name: str, examples: int, baseline: int | None) -> Iterator[str]:
    texts = attempts.state.attempts[name]
    yield from _unscored(attempts, analysis, "Run")
    yield from (f"{name} is a suggestion: {one.reason}" for one in attempts.state.suggestions if one.texts == texts)
    if examples:
        yield f"It is not scored on the {count(examples, 'case')} that it quotes."
    found = attempts.against_best(analysis, name)
    if found is not None and found.baseline != baseline and found.cases:
        yield f"Against the best of the others: {claim(analysis, found)} {evidence(analysis, found)}"


def _unscored(attempts: Attempts, analysis: Analysis, button: str) -> Iterator[str]:
    if sum(not scorer.is_labels for scorer in analysis.results.scorers) < len(attempts.scorers):
        yield f"The cell's scorers or expected answers have changed. Press {button} to score the saved outputs again."


def _gaps(title: str, asked: Sequence[Trial], button: str) -> list[str]:
    if not (gaps := [trial for trial in asked if not trial.finished]):
        return []
    reason = next((f" {one_line(trial.error, 300)}" for trial in gaps if trial.error), "")
    return [f"{title} has no result for {len(gaps):,} of {count(len(asked), 'trial')}. Press {button} again.{reason}"]
