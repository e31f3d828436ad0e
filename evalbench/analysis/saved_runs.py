"""The saved experiments as a table, and the runs of one name."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalbench.analysis.analysis import Analysis
from evalbench.analysis.run_series import RunLoader
from evalbench.analysis.summary import Mean, if_comparable, means, merits
from evalbench.analysis.usage import usages
from evalbench.errors import StoreError
from evalbench.store.database import default_path
from evalbench.store.experiments import Experiments, Listing
from evalbench.store.opening import open_store

_RUN_COLUMNS = ["id", "name", "created", "state", "variants", "cases", "errors", "spent"]
_BEST_COLUMNS = ["score", "best", "mean", "mean_at_best", "scored"]
_OVERVIEW_VERSION = 2
_NOTE_COLUMNS = ["commit", "metadata"]


def history_table(name: str | None, *, scores: bool) -> pd.DataFrame:
    overviews: list[dict[str, Any]] = []
    if default_path().exists():
        experiments = Experiments(open_store())
        overviews = [
            {"metadata": {}} | _overview(experiments, entry)
            for entry in experiments.listings()
            if name in (None, entry.name)
        ]
    if scores:
        columns = [*_RUN_COLUMNS[:3], *(field.name for field in fields(Mean)), *_NOTE_COLUMNS]
        table = pd.DataFrame([overview | mean for overview in overviews for mean in overview["means"]], columns=columns)
    else:
        table = pd.DataFrame(overviews, columns=_RUN_COLUMNS + _BEST_COLUMNS + _NOTE_COLUMNS)
    return table.assign(created=pd.to_datetime(table["created"], utc=True))


def _overview(experiments: Experiments, entry: Listing) -> dict[str, Any]:
    if entry.overview is not None and entry.overview.get("version") == _OVERVIEW_VERSION:
        return entry.overview
    try:
        overview = _summarise(Analysis(experiments.load(entry.id)))
    except (StoreError, ValueError, TypeError, LookupError):  # A damaged value may load, and fail only when it is used.
        blank = {"variants": [], "cases": 0, "errors": 0, "means": []}
        return {"id": entry.id, "name": entry.name, "state": "damaged", **blank}
    if overview["state"] not in ("running", "unfinished"):
        with suppress(StoreError):  # A read-only store can still be listed.
            experiments.save_overview(entry.id, overview)
    return overview


def _summarise(analysis: Analysis) -> dict[str, Any]:
    results = analysis.results
    primary = analysis.primary
    all_means = [if_comparable(analysis, mean) for mean in means(analysis)]
    paying = [usage.spent for usage in usages(results) if usage.calls]
    overview = {
        "version": _OVERVIEW_VERSION,
        "id": results.id,
        "name": results.name,
        "created": results.created,
        "state": results.state,
        "variants": results.variant_names,
        "cases": len(results.cases),
        "errors": int(analysis.has_error.sum()),
        "spent": sum(paying) if paying else None,
        "commit": results.commit,
        "metadata": results.metadata,
        "means": [asdict(mean) for mean in all_means],
    }
    ranked = [mean for mean in all_means if primary and mean.score == primary.name and pd.notna(mean.mean)]
    if primary and ranked:
        merit = merits(analysis, primary)
        best = max(ranked, key=lambda mean: merit.get(analysis.variant(mean.variant), -np.inf))
        overview |= {"score": best.score, "best": best.variant, "scored": best.scored}
        overview |= {"mean": best.mean, "mean_at_best": best.mean_at_best}
    return overview


def saved_loaders(names: Collection[str], store: Path | None) -> list[RunLoader]:
    """For each saved run of these names, newest first, a function that loads it."""
    if not (store or default_path()).exists():
        return []
    experiments = Experiments(open_store(store))
    return [partial(experiments.load, entry.id) for entry in experiments.listings() if entry.name in names]


def saved_names() -> list[str]:
    listings = Experiments(open_store()).listings() if default_path().exists() else []
    return list(dict.fromkeys(entry.name for entry in listings))
