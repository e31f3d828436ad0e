"""Listing, reopening and deleting saved experiments."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from evalbench._util.names import listing
from evalbench.analysis.saved_runs import history_table
from evalbench.data.text import refuse_lfs_pointer
from evalbench.errors import NotFound, UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.store.database import default_path
from evalbench.store.experiments import Experiments
from evalbench.store.opening import open_store
from evalbench.store.replies import Replies


def last() -> Experiment:
    """The experiment that was started most recently, even if it was interrupted."""
    return _open(None)


def load_experiment(name_or_id: str) -> Experiment:
    """The saved experiment with this id, or the latest one with this name. `history()` lists them.

    `"support@b30f51c"` is the latest run of that name at that git commit. The commit alone will do if only one name was
    run there. A run with uncommitted changes is chosen only if there is no other.
    """
    experiments = _experiments()
    return _open(experiments.find(name_or_id) or experiments.find_by_commit(name_or_id) or name_or_id)


def read_parquet(path: str | os.PathLike[str]) -> Experiment:
    """The experiment that `to_parquet` wrote. It enters your store when you `.save()`, score or label it."""
    from evalbench.sharing import parquet

    file = Path(path).expanduser()
    refuse_lfs_pointer(file)
    return Experiment(parquet.read(file))


def import_run(path: str | os.PathLike[str]) -> Experiment:
    """The results of Inspect, promptfoo or lm-evaluation-harness as an experiment, to compare, diagnose or report.

        eb.compare(eb.import_run("logs/before.eval"), eb.import_run("logs/after.eval"))

    It has their scores, repeats, errors, usage and conversations. Where the tool's own total is not the mean of these,
    `.notes` gives both. It enters your store when you `.save()`, score or label it.

    Args:
        path: Inspect's `.eval` or JSON log, or promptfoo's JSON output. For the harness, one task's `samples_*.jsonl`,
            or the `results_*.json` beside those for all the tasks.
    """
    from evalbench.connectors.logs.reading import read_log

    return Experiment(read_log(Path(path).expanduser()))


def history(name: str | None = None, *, scores: bool = False) -> pd.DataFrame:
    """The saved experiments, newest first, each with its primary `score`, `best` variant and that one's `mean`.

    `scored` is how many of the `cases` the mean covers, and `errors` counts the trials that failed, were unavailable or
    could not be scored. There is no mean where trials failed on a score that has no worst value to give them. An
    experiment that cannot be read has the `state` `damaged`. `mean_at_best` is as in `Experiment.summary`, and `commit`
    and `metadata` are as on an `Experiment`.

    Args:
        name: Only the experiments of this name.
        scores: Give a row for each experiment, variant and score instead, as in `Experiment.summary`.
    """
    return history_table(name, scores=scores)


def open_experiment(source: str) -> Experiment:
    """A Parquet file, another tool's log, or a saved experiment's name or id."""
    if source.lower().endswith((".eval", ".json", ".jsonl")) and Path(source).expanduser().exists():
        return import_run(source)
    return read_parquet(source) if source.lower().endswith(".parquet") else load_experiment(source)


def finished_runs(name: str) -> Iterator[Experiment]:
    """The experiments of that name that ran to their end, newest first."""
    return map(load_experiment, history(name).query("state in ('finished', 'settled')")["id"])


def delete_experiment(experiment: Experiment | str) -> None:
    """Delete one saved experiment for good. Cached model replies stay; see `clear_cache`.

    Args:
        experiment: The experiment, its id, or its name if no other has that name.
    """
    wanted = experiment.id if isinstance(experiment, Experiment) else experiment
    experiments = _experiments()
    namesakes = [entry.id for entry in experiments.listings() if entry.name == wanted]
    if len(namesakes) > 1:
        raise UsageError(f"Several experiments are called {wanted!r}. Give an id: {listing(namesakes)}.")
    experiments.delete(experiments.require(str(wanted)))


def clear_cache() -> int:
    """Forget every cached model reply, and return how many there were. Saved experiments stay."""
    return Replies(open_store()).clear() if default_path().exists() else 0


def _experiments() -> Experiments:
    if not default_path().exists():
        raise NotFound(f"No experiment has been saved in {default_path().parent} yet.")
    return Experiments(open_store())


def _open(name_or_id: str | None) -> Experiment:
    experiments = _experiments()
    return Experiment(experiments.load(experiments.require(name_or_id)), experiments.database.path)
