"""The outputs that a person is asked to label, and their labels."""

from evalbench.analysis.label_sample import label_question, random_order
from evalbench.api.experiment import Experiment
from evalbench.errors import UsageError
from evalbench.store.labels import Label, attach_labels, save_labels
from evalbench.types.scores import OWN_NAME, Score
from evalbench.types.trial import Trial


class LabelSample:
    """Each distinct output of each case is as likely to be drawn as any other, and is shown once.

    The draw follows from the output itself, so labelling goes on where it was left, also after a rerun.
    """

    def __init__(self, experiment: Experiment, name: str, question: str | None, size: int) -> None:
        self._experiment, self._saved = experiment, experiment._saved()
        experiment._take(self._saved.load())
        self.results = results = experiment._results
        self._labels = label_question(results, name, question)
        self.question = self._labels.source
        if not (outputs := random_order(results)):
            raise UsageError("No trial has an output to label.")
        same = ([results.trials[position] for position in positions] for positions in outputs[:size])
        self.trials = [max(trials, key=lambda trial: name in trial.scored) for trials in same]

    def get(self, trial: Trial) -> Score:
        result = trial.scored.get(self._labels.name)
        return Score(None) if result is None else result.scores[OWN_NAME]

    def put(self, trial: Trial, label: Score) -> None:
        saved, experiment = self._saved, self._experiment
        given = Label(trial, label.value, label.reason, (label.metadata or {}).get("correction"), is_random=True)
        save_labels(saved.database, self.results, self._labels, [given])
        attach_labels(saved.database, saved.key, self.results)
        if experiment._results is not self.results:  # It has been scored or has grown since.
            attach_labels(saved.database, saved.key, experiment._results)
        experiment._changed()
