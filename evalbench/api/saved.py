"""Finding, reopening and deleting saved experiments."""

import os
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench.analysis.measures import Measured
from evalbench.analysis.summary import Mean, means
from evalbench.analysis.usage import usages
from evalbench.api.experiment import Experiment
from evalbench.core.errors import NotFound, StoreError, UsageError
from evalbench.core.names import listing
from evalbench.core.trial import total
from evalbench.store.database import Database, default_path
from evalbench.store.experiments import Experiments, Listing
from evalbench.store.replies import Replies

_RUN_COLUMNS = [
    "id",
    "name",
    "created",
    "state",
    "variants",
    "cases",
    "errors",
    "spent",
    "score",
    "best",
    "mean",
]


def history(name: str | None = None, *, scores: bool = False) -> pd.DataFrame:
    """The saved experiments, newest first, each with its primary `score`, `best` variant and that one's `mean`.

    Args:
        name: Only the experiments of this name.
        scores: Give a row for each experiment, variant and score instead, as in `Experiment.summary`.
    """
    overviews = []
    if default_path().exists():
        experiments = Experiments(Database())
        overviews = [_overview(experiments, entry) for entry in experiments.listings() if name in (None, entry.name)]
    if scores:
        columns = [*_RUN_COLUMNS[:3], *(field.name for field in fields(Mean))]
        table = pd.DataFrame([overview | mean for overview in overviews for mean in overview["means"]], columns=columns)
    else:
        table = pd.DataFrame(overviews, columns=_RUN_COLUMNS)
    return table.assign(created=pd.to_datetime(table["created"], utc=True))


def last() -> Experiment:
    """The experiment that was started most recently, even if it was interrupted."""
    return _open(None)


def load_experiment(name_or_id: str) -> Experiment:
    """The saved experiment with this id, or the latest one with this name. `history()` lists them."""
    return _open(name_or_id)


def read_parquet(path: str | os.PathLike[str]) -> Experiment:
    """The experiment that `to_parquet` wrote. It enters the store only if you score it further."""
    from evalbench.export import parquet

    return Experiment(parquet.read(Path(path).expanduser()))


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
    return Replies(Database()).clear() if default_path().exists() else 0


def _experiments() -> Experiments:
    if not default_path().exists():
        raise NotFound(f"No experiment has been saved in {default_path().parent} yet.")
    return Experiments(Database())


def _open(name_or_id: str | None) -> Experiment:
    experiments = _experiments()
    return Experiment(experiments.load(experiments.require(name_or_id)), experiments.database.path)


def _overview(experiments: Experiments, entry: Listing) -> dict[str, Any]:
    if entry.overview is not None:
        return entry.overview
    measured = Measured(results := experiments.load(entry.id))
    all_means, primary = means(measured), measured.primary
    paying = [usage.spent for usage in usages(results) if usage.calls]
    overview = {
        "id": results.id,
        "name": results.name,
        "created": results.created,
        "state": results.state,
        "variants": results.variant_names,
        "cases": len(results.cases),
        "errors": int(measured.lost.sum()),
        "spent": total(paying) if paying else None,
        "means": [asdict(mean) for mean in all_means],
    }
    if primary and (ranked := [mean for mean in all_means if mean.score == primary.name and mean.scored]):
        best = (max if primary.higher_is_better else min)(ranked, key=lambda mean: mean.mean)
        overview |= {"score": best.score, "best": best.variant, "mean": best.mean}
    if results.state != "unfinished":
        with suppress(StoreError):  # A read-only store can still be listed.
            experiments.save_overview(results.id, overview)
    return overview
