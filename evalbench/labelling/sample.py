"""The outputs that a person is asked to label, their labels, and how far that person has come."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evalbench._util.digests import digest
from evalbench.analysis.compared import Compared
from evalbench.analysis.draws import chances_of_first, random_order
from evalbench.analysis.stored import StoredResults
from evalbench.core.results import ScorerInfo
from evalbench.errors import UsageError
from evalbench.labelling.batch import NOTHING_TO_LABEL, next_batch
from evalbench.labelling.questions import label_question, positions_of, save_draw, saved_label
from evalbench.store.labels import Label, save_labels, with_labels
from evalbench.store.widgets import WidgetStates


class LabelSample:
    """Each output is known by its index. `groups` has the positions of the trials that are shown together."""

    def __init__(
        self, compared: Compared, question: ScorerInfo, groups: Sequence[Sequence[int]], *, is_random: bool
    ) -> None:
        self.question = question
        self._is_random = is_random
        self._experiments = compared.experiments
        self._stores = [one._saved() for one in compared.experiments]
        self._labelled = [one._results for one in compared.experiments]
        self.results = compared.analysis.results
        self.trials = [self.results.trials[position] for group in groups for position in group]
        self.groups = [number for number, group in enumerate(groups) for _ in group]
        self._origins = [compared.origin(position) for group in groups for position in group]
        self._places = WidgetStates(self._stores[0].database, "labeller")
        shown = [(self.results.cases.ids[trial.case], trial.output_hash) for trial in self.trials]
        self._key = digest(ascii([self.results.name, question.name, shown]))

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
        side, position = self._origins[index]
        return saved_label(self._labelled[side].trials[position], self.question.name, is_random=self._is_random)

    def change(self, index: int, **parts: Any) -> None:
        """Sets the `value`, `note` or `correction`, and keeps the other parts as the store has them now."""
        side, _ = self._origins[index]
        database = self._stores[side].database
        key = self._stores[side].key
        experiment = self._experiments[side]
        with database.transaction():
            self._labelled[side] = with_labels(database, key, self._labelled[side])
            save_labels(database, key, self._labelled[side], self.question, [self.get(index)._replace(**parts)])
        self._labelled[side] = with_labels(database, key, self._labelled[side])
        experiment._take(with_labels(database, key, experiment._results))


def sample_of_outputs(
    experiment: StoredResults, name: str, question: str | None, size: int | None, subset: pd.DataFrame | None
) -> LabelSample:
    """The first `size` outputs in the random order, of all or of a `subset`."""
    experiment._reload()
    results = experiment._results
    asked = label_question([results], name, question)
    outputs = random_order(results)
    if subset is not None:
        wanted = positions_of(results, subset)
        outputs = [chosen for output in outputs if (chosen := [at for at in output if at in wanted])]
    if not outputs:
        raise UsageError("No trial has an output to label.")
    if subset is None:
        save_draw(experiment, name, chances_of_first(outputs, size), is_blind=True)
    groups = [[max(output, key=lambda at: name in results.trials[at].scored)] for output in outputs[:size]]
    return LabelSample(Compared([experiment]), asked, groups, is_random=subset is None)


def sample_of_pairs(
    compared: Compared, name: str, question: str | None, size: int | None, judge: str | None
) -> LabelSample:
    """The next batch, after the earlier ones."""
    batch = next_batch(compared, name, question, size, judge)
    if not batch.drawn:
        raise UsageError(NOTHING_TO_LABEL)
    return LabelSample(compared, batch.question, batch.drawn, is_random=False)
