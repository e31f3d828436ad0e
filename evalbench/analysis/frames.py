"""Results as flat DataFrames."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from evalbench._util.frames import frame, series
from evalbench.analysis.columns import ScoreColumn
from evalbench.types.results import Results

Columns = dict[str, list[Any]]

_TRIAL_DTYPES = {
    "error": "str",
    "latency": "float64",
    "cost": "float64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
}


def trials_frame(results: Results, scores: Mapping[str, ScoreColumn]) -> pd.DataFrame:
    ours = result_columns(results, scores)
    dtypes = _TRIAL_DTYPES | {name: "float64" for name, column in scores.items() if column.kind == "number"}
    data = frame({shown: results.cases.column(name) for name, shown in data_names(results, ours).items()})
    per_trial = data.take([trial.case for trial in results.trials]).reset_index(drop=True)
    recorded = pd.DataFrame({name: series(values, dtypes.get(name)) for name, values in ours.items()})
    return pd.concat([per_trial, recorded], axis=1)


def result_columns(results: Results, scores: Mapping[str, ScoreColumn]) -> Columns:
    """The columns of `exp.df` that do not come from the data."""
    trials = results.trials
    columns: Columns = {"case": [results.cases.ids[trial.case] for trial in trials]}
    for name in ("variant", "repeat", "status", "output", "error"):
        columns[name] = [getattr(trial, name) for trial in trials]
    for name, column in scores.items():
        columns[name] = column.values
    for name, column in scores.items():
        for part in ("reason", "error", "metadata"):
            values = [getattr(score, part) for score in column.scores]
            if any(values):
                columns.setdefault(f"{name}.{part}", values)
    for name in ("latency", "input_tokens", "output_tokens", "cost", "cached"):
        columns[name] = [getattr(trial, name) for trial in trials]
    columns["tool_calls"] = [[asdict(call) for call in trial.tool_calls] for trial in trials]
    for name in dict.fromkeys(name for trial in trials for name in trial.logged_outputs or ()):
        columns.setdefault(f"output.{name}", [(trial.logged_outputs or {}).get(name) for trial in trials])
    if any(trial.traceback for trial in trials):
        columns.setdefault("error.traceback", [trial.traceback for trial in trials])
    return columns


def data_names(results: Results, ours: Collection[str], *, ignore_case: bool = False) -> dict[str, str]:
    """What each data column is called beside `ours`: `data.<name>` where the two clash."""
    spelling: Callable[[str], str] = str.lower if ignore_case else str
    reserved = set(map(spelling, ours))
    taken = reserved | set(map(spelling, results.cases.columns))
    names = {}
    for column in results.cases.columns:
        name = column
        while spelling(name) in (reserved if name == column else taken):
            name = f"data.{name}"
        taken.add(spelling(name))
        names[column] = name
    return names
