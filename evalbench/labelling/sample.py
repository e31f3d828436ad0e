"""The outputs that a person is asked to label, their labels, and how far that person has come."""

from typing import Any

import pandas as pd

from evalbench._util.digests import digest
from evalbench.analysis.draws import chances_of_first, random_order
from evalbench.analysis.stored import StoredResults
from evalbench.errors import UsageError
from evalbench.labelling.questions import label_question, positions_of, save_draw, saved_label
from evalbench.store.labels import Label, save_labels, with_labels
from evalbench.store.widgets import WidgetStates


class LabelSample:
    """The first `size` outputs in the random order, of all or of a `subset`. Each is known by its index."""

    def __init__(
        self, experiment: StoredResults, name: str, question: str | None, size: int | None, subset: pd.DataFrame | None
    ) -> None:
        self._experiment = experiment
        self._saved = experiment._reload()
        self._is_random = subset is None
        results = experiment._results
        self.question = label_question(results, name, question)
        outputs = random_order(results)
        if subset is not None:
            wanted = positions_of(results, subset)
            outputs = [chosen for output in outputs if (chosen := [at for at in output if at in wanted])]
        if not outputs:
            raise UsageError("No trial has an output to label.")
        if subset is None:
            save_draw(experiment, name, chances_of_first(outputs, size), is_blind=True)
        self.results = results = experiment._results
        same = ([results.trials[at] for at in output] for output in outputs[:size])
        self.trials = [max(trials, key=lambda trial: name in trial.scored) for trials in same]
        self._places = WidgetStates(self._saved.database, "labeller")
        shown = [(results.cases.ids[trial.case], trial.output_hash) for trial in self.trials]
        self._key = digest(ascii([results.name, name, shown]))

    @property
    def place(self) -> int:
        """Where the person left this very sample, or else its first output that has no label."""
        unlabelled = (index for index in range(len(self.trials)) if self.get(index).value is None)
        saved = self._places.get(self._key)
        return next(unlabelled, 0) if saved is None else int(saved)

    @place.setter
    def place(self, index: int) -> None:
        self._places.put(self._key, index)

    def get(self, index: int) -> Label:
        shown = self.trials[index]
        trial = self.results.trials[self.results.position(shown.case, shown.variant, shown.repeat)]
        return saved_label(trial, self.question.name, is_random=self._is_random)

    def change(self, index: int, **parts: Any) -> None:
        """Sets the `value`, `note` or `correction`, and keeps the other parts as the store has them now."""
        database = self._saved.database
        key = self._saved.key
        experiment = self._experiment
        with database.transaction():
            self.results = with_labels(database, key, self.results)
            save_labels(database, key, self.results, self.question, [self.get(index)._replace(**parts)])
        self.results = with_labels(database, key, self.results)
        experiment._take(with_labels(database, key, experiment._results))
