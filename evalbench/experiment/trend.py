"""`trend`: the runs of one name, or a folder of Parquet files, over time."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from evalbench._util.names import suggest
from evalbench.analysis.history import History
from evalbench.analysis.run_series import RunLoader, run_series
from evalbench.analysis.saved_runs import saved_loaders, saved_names
from evalbench.errors import NotFound, UsageError
from evalbench.sharing.parquet_scores import file_loaders
from evalbench.testsets.trend import Trend

Source = str | os.PathLike[str]


def trend(name_or_files: Source | Iterable[Source], score: str | None = None) -> Trend:
    """Follow scores and cases from commit to commit: which changes are more than noise, and which cases are flaky.

        eb.trend("support")            # the saved runs of this name
        eb.trend("artifacts").changes  # or the Parquet files that CI wrote

    Runs are in the order of their commits, and those on other branches than the current one are left out. Their means
    are of the cases that they share, so a growing test set moves no line. Changes are looked for among all the cases.

    Args:
        name_or_files: A name that was given to `run`. Or files from `to_parquet`: a folder, a glob or a list.
        score: The one score to follow. By default all are drawn, and single cases are followed on the primary one.
    """
    return Trend(History(run_series(_loaders(name_or_files), score), score))


def _loaders(source: Source | Iterable[Source]) -> list[RunLoader]:
    saved = saved_loaders([source], None) if isinstance(source, str) else []
    if saved:
        return saved
    places = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if not places:
        raise UsageError("trend was given no files.")
    return file_loaders([file for place in places for file in _files(place)])


def _files(place: object) -> list[Path]:
    if not isinstance(place, str | os.PathLike):
        raise UsageError(f"trend takes the name of some runs, or Parquet files, not {type(place).__name__}.")
    path = Path(place).expanduser()
    if path.is_file():
        return [path]
    found = path.rglob("*.parquet") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = sorted(file for file in found if file.is_file())
    if not files:
        advice = suggest(str(place), saved_names())
        raise NotFound(f"{str(place)!r} is no saved run's name, and leads to no Parquet file. {advice}")
    return files
