"""Only the cases and scores of Parquet files, which is some ten times faster to read than all of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from evalbench._util import fast_json
from evalbench.analysis.run_series import RunLoader
from evalbench.core.results import Results
from evalbench.core.table import TrialTable
from evalbench.core.trial import Status, Trial
from evalbench.data.text import refuse_lfs_pointer
from evalbench.errors import DataError
from evalbench.sharing.parquet import FORMAT, RECORD, ResultsFile
from evalbench.store.documents import Document, load_result, load_scores


def file_loaders(paths: Sequence[Path]) -> list[RunLoader]:
    """Newest first, and one for each experiment. Those of files that cannot be opened come last, and raise."""
    created = {}
    unreadable = {}
    for path in paths:
        try:
            refuse_lfs_pointer(path)
            header = ResultsFile(path).header
            created[header["created"], header["id"]] = path
        except DataError as error:
            unreadable[path] = error
    if not created:
        raise next(iter(unreadable.values()))
    newest_first = [created[key] for key in sorted(created, reverse=True)]
    return [partial(_read_scores, path) for path in (*newest_first, *unreadable)]


def _read_scores(path: Path) -> Results:
    file = ResultsFile(path)
    try:
        # Labels go by outputs, and metrics may read anything.
        if file.metadata["format"] < FORMAT or any(
            one["is_labels"] or one["metric"] for one in file.metadata["scorers"]
        ):
            return file.read()
        results = file.without_trials()
        records = file.column(RECORD)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path} as Parquet: {error}") from None
    # Most trials have one of a few outcomes, so each of those is loaded once.
    code_of: dict[str, int] = {}
    codes = []
    trials: list[Trial] = []
    for outcome in map(_outcome, map(fast_json.loads, records)):
        codes.append(code_of.setdefault(repr(outcome), len(code_of)))
        if len(code_of) > len(trials):
            trials.append(_trial(*outcome))
    return replace(results, table=TrialTable.of(trials).take(np.array(codes)))


def _outcome(record: Document) -> list[Any]:
    for result in record["scored"].values():
        result.pop("usage", None)
        for score in result["scores"].values():
            score.pop("reason", None)
    return [record["status"], record.get("logged_scores", {}), record["scored"]]


def _trial(status: Status, logged: Document, scored: Document) -> Trial:
    results = {name: load_result(result) for name, result in scored.items()}
    return Trial(0, "", 0, status, logged_scores=load_scores(logged), scored=results)
