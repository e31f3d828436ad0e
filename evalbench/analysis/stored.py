"""Results, and the store that they are saved in."""

from dataclasses import replace
from pathlib import Path

from evalbench.analysis.analysis import Analysis
from evalbench.core.cases import Cases
from evalbench.core.results import Results
from evalbench.store.experiments import Experiments, SavedExperiment
from evalbench.store.importing import take_in
from evalbench.store.objects import objects_in, with_objects
from evalbench.store.opening import open_store


class StoredResults:
    """The part of an `Experiment` that features read and update. Its names are private only to keep them from users.

    There is no `store` for results from a file. `data` has all the cases, where it ran on one side of a split.
    """

    def __init__(self, results: Results, store: Path | None = None, data: Cases | None = None) -> None:
        self._store = store
        self._data = data
        self._take(results)

    def _take(self, results: Results) -> None:
        self._results = results
        self._analysis = Analysis(results)

    def _saved(self) -> SavedExperiment:
        """The experiment in its store. One that came from a file enters the store now."""
        experiments = Experiments(open_store(self._store))
        id = self._results.id
        is_from_file = self._store is None
        self._store = experiments.database.path
        if not is_from_file and experiments.find(id) == id:
            return experiments.open(id)
        saved = take_in(experiments, self._results)
        self._take(replace(self._results, id=saved.id))
        return saved

    def _reload(self) -> SavedExperiment:
        """Goes on with what the store has by now."""
        saved = self._saved()
        self._take(with_objects(saved.load(), objects_in(self._results)))
        return saved
