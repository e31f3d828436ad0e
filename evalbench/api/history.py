"""The list of saved experiments."""

from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from evalbench.analysis.scores import Analysis
from evalbench.analysis.summary import Mean, means
from evalbench.analysis.usage import usages
from evalbench.errors import StoreError
from evalbench.store.database import Database, default_path
from evalbench.store.experiments import Experiments, Listing
from evalbench.types.trial import total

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


def _overview(experiments: Experiments, entry: Listing) -> dict[str, Any]:
    if entry.overview is not None:
        return entry.overview
    analysis = Analysis(results := experiments.load(entry.id))
    all_means, primary = means(analysis), analysis.primary
    paying = [usage.spent for usage in usages(results) if usage.calls]
    overview = {
        "id": results.id,
        "name": results.name,
        "created": results.created,
        "state": results.state,
        "variants": results.variant_names,
        "cases": len(results.cases),
        "errors": int(analysis.lost.sum()),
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
