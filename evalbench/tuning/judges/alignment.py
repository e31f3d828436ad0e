"""Aligning a judge with people's labels, and the `Alignment` that tells how it went."""

from collections import Counter
from dataclasses import replace
from typing import Any

import pandas as pd

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench._util.values import as_text, shorten
from evalbench.analysis.analysis import Analysis
from evalbench.core.cases import Cases
from evalbench.core.results import Results
from evalbench.core.trial import Trial
from evalbench.display.progress import progress_listener
from evalbench.engine.plan import Plan, Settings
from evalbench.errors import UsageError
from evalbench.labelling.given_labels import align_labels
from evalbench.metrics.classification import recall
from evalbench.models.model import Model
from evalbench.models.prices import require_price
from evalbench.scorers.base import Declared
from evalbench.scorers.judges.judge import judge
from evalbench.scorers.judges.teaching import state_key
from evalbench.scorers.matching import exact
from evalbench.store.database import Database
from evalbench.tuning.checked_search import CheckedSearch
from evalbench.tuning.holdout import split
from evalbench.tuning.improvement import E, Improvement
from evalbench.tuning.judges.candidates import JudgeCandidate
from evalbench.tuning.judges.labels import GROUP, NOTE, PEOPLE, POSITION, STATE, labelled_cases
from evalbench.tuning.judges.proposer import JudgeProposer
from evalbench.tuning.rewriter import Rewriter
from evalbench.tuning.runs import Runs
from evalbench.tuning.sizes import FEWEST
from evalbench.tuning.wording import Rows

_TRIALS_PER_LABEL = 6
_MOST_TRIALS = 2000
_FEWEST_OF_A_VERDICT = 2
_DISPUTES_SHOWN = 10


class Alignment(Improvement[E]):
    """The `Improvement` that `Experiment.align` gives. Its `candidate` is a judge, and its cases are labels."""

    def __init__(self, checked: CheckedSearch[JudgeCandidate], analysis: Analysis, experiment_type: type[E]) -> None:
        super().__init__(checked, experiment_type)
        self._labelled = analysis
        search = checked.search
        chosen = search.best if self.verdict == "better" else search.original
        self._disputes = _disputes(search.results, chosen.variant)
        if checked.check is not None:
            side = "candidate" if self.verdict == "better" else "original"
            self._disputes += _disputes(checked.check.analysis.results, side)
        if self.candidate is not None:
            self._winner = _with_record(search.best.candidate, search.results.cases)
            self.candidate = self._winner.result
            self._chosen = self._winner if self.verdict == "better" else self._original

    @property
    def judge(self) -> judge:
        """The judge to use: the candidate if the verdict is `better`, and otherwise the original."""
        found: judge = self._chosen.result
        return found

    @property
    def disputed(self) -> pd.DataFrame:
        """The rows of `exp.df` on which `judge` and `people` still differ, with `judge.reason` and `people.note`.

        It is where to look for wrong labels. The judge's own examples are not among them.
        """
        disputes = sorted(self._disputes, key=lambda dispute: dispute[0][POSITION])
        said = {
            "people": [row[PEOPLE] for row, _ in disputes],
            "people.note": [row[NOTE] for row, _ in disputes],
            "judge": [trial.output for _, trial in disputes],
            "judge.reason": [_reason(trial) for _, trial in disputes],
        }
        return self._labelled.frame.take([row[POSITION] for row, _ in disputes]).assign(**said)

    def _tables(self, *, quotes_data: bool = True) -> dict[str, Rows]:
        tables = super()._tables(quotes_data=quotes_data)
        if not quotes_data or not self._disputes:
            return tables
        rows = [[*self._disputes[0][0][STATE], "people", "judge"]]
        for row, trial in self._disputes[:_DISPUTES_SHOWN]:
            said = [_with_reason(row[PEOPLE], row[NOTE]), _with_reason(trial.output or "no verdict", _reason(trial))]
            rows.append([one_line(as_text(value), 120) for value in (*row[STATE].values(), *said)])
        labels = Counter(row[PEOPLE] for row, _ in self._disputes).most_common()
        tally = ", ".join(f"{times:,} where people say {label}" for label, times in labels)
        return {f"Still disputed: {tally}": rows} | tables


def align(
    analysis: Analysis,
    scorer: Any,
    labels: Any,
    database: Database,
    settings: Settings,
    model: str | Model | None,
    max_trials: int | None,
    holdout: float,
) -> CheckedSearch[JudgeCandidate]:
    scorer = _as_judge(scorer)
    column = analysis.scores.get(labels) if isinstance(labels, str) else None
    given = align_labels(analysis, labels)
    notes = {position: column.scores[position].reason for position in given} if column else {}
    cases, verdicts = labelled_cases(analysis, scorer, given, notes)
    cases = _without_taught_held_out(cases, scorer, holdout)
    _require_enough(cases, holdout)
    original = JudgeCandidate(scorer, verdicts, scorer.teaching)
    settings = replace(settings, name=f"align {next(iter(scorer.questions))}", expected=PEOPLE, cluster_by=GROUP)
    scorers = [("balanced agreement", recall()), ("agreement", exact())]
    plan = Plan(cases, {"original": original.task}, scorers, settings)
    plan.check()
    scorer.describe(analysis.results.cases).prepare()
    if settings.budget is not None:
        require_price(scorer.model)
    if max_trials is None:
        max_trials = min(_TRIALS_PER_LABEL * len(cases), _MOST_TRIALS)
    runs = Runs(settings, database, progress_listener(settings.progress), max_trials)
    rewriter = None if model is None else Rewriter(model, database, settings, runs)
    checked = CheckedSearch(plan, original, JudgeProposer(rewriter), holdout, runs)
    checked.run()
    if checked.check is not None:  # One verdict for all would otherwise beat a judge that is worse than chance.
        checked.check.chance = 1 / len(set(checked.check.analysis.results.cases.column(PEOPLE)))
    return checked


def _as_judge(scorer: Any) -> judge:
    while isinstance(scorer, Declared):
        scorer = scorer.wrapped
    if not isinstance(scorer, judge):
        example = "eb.scorers.correctness(model=...)"
        raise UsageError(f"align takes the judge itself, such as {example}, not {shorten(repr(scorer), 80)}.")
    if len(scorer.questions) > 1:
        raise UsageError("Labels answer one question, and this judge asks several. Make a judge of that one.")
    return scorer


def _without_taught_held_out(cases: Cases, scorer: judge, holdout: float) -> Cases:
    """With another `holdout` or other clusters, labels that taught the judge before could check it now."""
    taught_by = scorer.teaching.taught_by.split()
    held_out = split(cases, [STATE], holdout).held_out
    seen = {row[GROUP] for row in held_out.rows if state_key(row[STATE], scorer.state) in taught_by}
    return cases.take([case for case, group in enumerate(cases.column(GROUP)) if group not in seen])


def _require_enough(cases: Cases, holdout: float) -> None:
    """Without two verdicts on each side, a judge that always gave the same one would look perfect."""
    if len(cases) > 1 and len(verdicts := set(cases.column(PEOPLE))) == 1:
        raise UsageError(f"Every label says {verdicts.pop()}. To align a judge, also label outputs of another kind.")
    for name, side in zip(("teaching", "the final check"), split(cases, [STATE], holdout), strict=True):
        counts = Counter(side.column(PEOPLE))
        groups = len(set(side.column(GROUP)))
        if groups < FEWEST or sum(times >= _FEWEST_OF_A_VERDICT for times in counts.values()) < 2:
            tally = ", ".join(f"{times} {verdict}" for verdict, times in counts.most_common()) or "none"
            raise UsageError(
                f"There are too few labels to align a judge. Of the {count(len(cases), 'label')} that it applies to, "
                f"holdout={holdout} leaves {tally} for {name}, in {count(groups, 'case')}. Each side needs {FEWEST} "
                f"cases, and {_FEWEST_OF_A_VERDICT} labels each of two kinds. About 100 labels make a fair test."
            )


def _with_record(candidate: JudgeCandidate, training: Cases) -> JudgeCandidate:
    """Every label that the search ran had a part in choosing it."""
    keys = {state_key(state, candidate.original.state) for state in training.column(STATE)}
    taught_by = " ".join(sorted({*keys, *candidate.teaching.taught_by.split()}))
    return candidate.taught(candidate.name, candidate.reason, taught_by=taught_by)


def _disputes(results: Results, variant: str) -> list[tuple[dict[str, Any], Trial]]:
    """A judge that gave no verdict does not agree."""
    trials = ((results.cases.rows[trial.case], trial) for trial in results.trials_of(variant) if trial.finished)
    return [(row, trial) for row, trial in trials if trial.output != row[PEOPLE]]


def _reason(trial: Trial) -> str | None:
    return trial.error or trial.logged.get("reason")


def _with_reason(verdict: str, reason: str | None) -> str:
    return f"{verdict}: {reason}" if reason else verdict
