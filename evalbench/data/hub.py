"""Hugging Face datasets."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.media import Media
from evalbench._util.names import listing, suggest
from evalbench.data.records import records_frame
from evalbench.errors import DataError

_FILES = ("Image", "Audio", "Pdf")


def is_dataset(source: object) -> bool:
    """Tells without importing `datasets`, which is slow to load."""
    return any(kind.__module__.startswith("datasets.") for kind in type(source).__mro__)


def from_dataset(dataset: Any, limit: int | None, split: str | None = None) -> pd.DataFrame:
    """Class labels arrive as their names: those are what a model can be asked for."""
    if isinstance(dataset, dict):
        dataset = dataset[_choose_split(list(dataset), split)]
    features = dataset.features or {}
    dataset = dataset.with_format(None)
    for name, feature in features.items():
        undecoded = _undecoded(feature)
        if undecoded == feature:
            continue
        if type(feature).__name__ not in _FILES and hasattr(dataset, "to_iterable_dataset"):
            dataset = dataset.to_iterable_dataset()  # Casting a nested column would otherwise copy the whole dataset.
        dataset = dataset.cast_column(name, undecoded)
    rows = list(islice(dataset, limit))
    for row in rows:
        row |= {name: _cell(row[name], features[name]) for name in features}
    return records_frame(rows, "The dataset")


def _undecoded(feature: Any) -> Any:
    """It gives the files themselves, which need no decoder and are far smaller than their pixels or samples."""
    if type(feature).__name__ in _FILES:
        return type(feature)(decode=False)
    if isinstance(feature, dict):
        return {name: _undecoded(part) for name, part in feature.items()}
    return replace(feature, feature=_undecoded(feature.feature)) if hasattr(feature, "feature") else feature


def _cell(value: Any, feature: Any) -> Any:
    kind = type(feature).__name__
    if value is None:
        return None
    if kind == "ClassLabel":
        return None if value < 0 else feature.names[value]  # Test splits mark a withheld label with -1.
    if kind in _FILES and isinstance(value, dict):
        media = Media(value["bytes"] or _open(value["path"]))
        return media.to_pil() if kind == "Image" else media
    if isinstance(feature, dict) and isinstance(value, dict):
        return {name: _cell(item, feature.get(name)) for name, item in value.items()}
    return [_cell(item, feature.feature) for item in value] if hasattr(feature, "feature") else value


def _open(path: str) -> bytes:
    """A streamed dataset names its files by addresses that only `datasets` can read."""
    from datasets.utils.file_utils import xopen

    with xopen(path, "rb") as file:
        return bytes(file.read())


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
