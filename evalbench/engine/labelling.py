"""People's labels, saved one by one as a score of their own."""

import hashlib
from pathlib import Path

from evalbench._util.codec import encode
from evalbench.engine.planning import reopen
from evalbench.errors import UsageError
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.types.results import Results, ScorerInfo
from evalbench.types.trial import OWN_NAME, TRIAL_COLUMNS, Score, ScorerResult, Trial


class LabelBook:
    """`sample` is the same random trials each time, so labelling goes on where it was left, and can grow."""

    def __init__(self, results: Results, store: Path, name: str, question: str | None, size: int) -> None:
        self._results, self._name = results, name
        self._writer = reopen(results, Experiments(Database(store)))
        if name in TRIAL_COLUMNS or any(scorer.name == name and not scorer.is_labels for scorer in results.scorers):
            raise UsageError(f"The experiment already has a column {name!r}. Choose another name=.")
        asked = next((scorer.source for scorer in results.scorers if scorer.name == name), None)
        self.question = asked or question or "Is this output good?"
        if question not in (None, self.question):
            raise UsageError(f"The labels in {name!r} answer {asked!r}. For another question, choose another name=.")
        answered = [trial for trial in results.trials if trial.status == "ok"]
        if not answered:
            raise UsageError("No trial has an output to label.")
        self.sample = sorted(answered, key=self._draw)[:size]

    def get(self, trial: Trial) -> Score:
        grading = trial.scored.get(self._name)
        return Score(None) if grading is None else grading.scores[OWN_NAME]

    def put(self, trial: Trial, score: Score) -> None:
        trial.scored[self._name] = ScorerResult({OWN_NAME: score})
        with self._writer.database.transaction():
            if all(scorer.name != self._name for scorer in self._results.scorers):
                self._results.scorers.append(ScorerInfo(self._name, self.question, is_labels=True))
                self._writer.add_scorer(self._results.scorers[-1])
            self._writer.save_gradings([(trial, self._name)])
            self._writer.mark_changed()

    def _draw(self, trial: Trial) -> bytes:
        return hashlib.sha256(f"{self._results.name} {trial.case} {trial.variant} {trial.repeat}".encode()).digest()


def inherit_labels(results: Results, store: Path) -> None:
    """Running a cell again makes a new experiment. If it gave the very same outputs, people's labels still hold."""
    experiments = Experiments(Database(store))
    if any(scorer.is_labels for scorer in results.scorers) or (id := experiments.last_labelled(results.name)) is None:
        return
    earlier = experiments.load(id)
    if _outputs(earlier) != _outputs(results):
        return
    taken = {scorer.name for scorer in results.scorers}
    for scorer in earlier.scorers:
        if scorer.is_labels and scorer.name not in taken:
            results.scorers.append(scorer)
            for old, new in zip(earlier.trials, results.trials, strict=True):
                if scorer.name in old.scored:
                    new.scored[scorer.name] = old.scored[scorer.name]
    experiments.writer(results).save_everything()


def _outputs(results: Results) -> list[str]:
    rows = results.cases.rows
    return [
        encode(
            [rows[trial.case], trial.variant, trial.output, [[call.name, call.arguments] for call in trial.tool_calls]]
        )
        for trial in results.trials
    ]
