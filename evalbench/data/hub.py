"""Hugging Face datasets."""

from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.names import listing, suggest
from evalbench.data.records import records_frame
from evalbench.errors import DataError


def is_dataset(source: object) -> bool:
    """Tells without importing `datasets`, which is slow to load."""
    return any(kind.__module__.startswith("datasets.") for kind in type(source).__mro__)


def from_dataset(dataset: Any, limit: int | None, split: str | None = None) -> pd.DataFrame:
    """Class labels arrive as their names: those are what a model can be asked for."""
    if isinstance(dataset, dict):
        dataset = dataset[_choose_split(list(dataset), split)]
    rows = list(islice(dataset.with_format(None), limit))
    for column, feature in (dataset.features or {}).items():
        if names := getattr(feature, "names", None):
            for row in rows:
                # Test splits mark a withheld label with -1.
                row[column] = None if row[column] is None or row[column] < 0 else names[row[column]]
    return records_frame(rows, "The dataset")


def from_folder(path: Path, limit: int | None, split: str | None = None) -> pd.DataFrame:
    from datasets import load_from_disk

    try:
        dataset = load_from_disk(str(path))
    except FileNotFoundError:
        raise DataError(f"{path} is a folder, but not one that save_to_disk wrote. Name a file in it.") from None
    return from_dataset(dataset, limit, split)


def from_hub(name: str, limit: int | None, split: str | None = None, config: str | None = None) -> pd.DataFrame:
    from datasets import load_dataset

    try:
        dataset = load_dataset(name, config, split=split, streaming=limit is not None)
    except Exception as error:
        raise DataError(f"{name!r} is not a file, and loading it from Hugging Face failed: {error}") from error
    return from_dataset(dataset, limit)


def _choose_split(splits: list[str], wanted: str | None) -> str:
    if wanted is None and len(splits) != 1:
        raise DataError(f"The dataset has the splits {listing(splits)}. Choose one with split=.")
    if wanted is not None and wanted not in splits:
        raise DataError(f"The dataset has no split {wanted!r}. {suggest(wanted, splits)}")
    return wanted or splits[0]
