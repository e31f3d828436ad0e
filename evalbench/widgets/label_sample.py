"""The outputs that a person is asked to label, and their labels."""

import hashlib

from evalbench.api.experiment import Experiment
from evalbench.errors import UsageError
from evalbench.store.labels import attach_labels, save_label
from evalbench.types.results import ScorerInfo
from evalbench.types.scores import OWN_NAME, Score
from evalbench.types.trial import TRIAL_COLUMNS, Trial


class LabelSample:
    """Each distinct output of each case is as likely to be drawn as any other, and is shown once.

    The draw follows from the output itself, so labelling goes on where it was left, also after a rerun.
    """

    def __init__(self, experiment: Experiment, name: str, question: str | None, size: int) -> None:
        self._experiment, self._saved = experiment, experiment._saved()
        experiment._take(self._saved.load())
        self.results = results = experiment._results
        existing = next((scorer for scorer in results.scorers if scorer.name == name), None)
        if name in TRIAL_COLUMNS or (existing and not existing.is_labels):
            raise UsageError(f"The experiment already has a column {name!r}. Choose another name=.")
        self.question = existing.source if existing else question or "Is this output good?"
        if question not in (None, self.question):
            raise UsageError(
                f"The labels in {name!r} answer {self.question!r}. For another question, choose another name=."
            )
        self._labels = ScorerInfo(name, self.question, is_labels=True)
        outputs: dict[bytes, Trial] = {}
        for trial in results.trials:
            if trial.status == "ok":
                draw = hashlib.sha256(
                    f"{results.name} {results.cases.ids[trial.case]} {trial.output_hash}".encode()
                ).digest()
                if draw not in outputs or name in trial.scored:
                    outputs[draw] = trial
        if not outputs:
            raise UsageError("No trial has an output to label.")
        self.trials = [outputs[draw] for draw in sorted(outputs)[:size]]

    def get(self, trial: Trial) -> Score:
        result = trial.scored.get(self._labels.name)
        return Score(None) if result is None else result.scores[OWN_NAME]

    def put(self, trial: Trial, label: Score) -> None:
        saved, experiment = self._saved, self._experiment
        save_label(saved.database, self.results, self._labels, trial, label)
        attach_labels(saved.database, saved.key, self.results)
        if experiment._results is not self.results:  # It has been scored or has grown since.
            attach_labels(saved.database, saved.key, experiment._results)
        experiment._changed()
