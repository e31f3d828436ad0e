"""Results as flat DataFrames."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pandas as pd

from evalbench._util.frames import TEXT, frame, series
from evalbench._util.values import fit_for_xml
from evalbench.analysis.columns import ScoreColumn
from evalbench.types.results import Results

Columns = dict[str, list[Any]]

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_SPAN_FIELDS = (
    "parent",
    "kind",
    "name",
    "start",
    "end",
    "seconds",
    "wait",
    "input",
    "output",
    "error",
    "finish_reason",
)
_USAGE_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens", "cost")
_TRIAL_DTYPES = {
    "error": TEXT,
    "latency": "float64",
    "cost": "float64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
}


def trials_frame(results: Results, scores: Mapping[str, ScoreColumn]) -> pd.DataFrame:
    ours = result_columns(results, scores)
    for name in ours.keys() & {"error", "error.traceback", *(f"{score}.error" for score in scores)}:
        if all(isinstance(text, str | None) for text in ours[name]):  # A task may log a value under such a name.
            ours[name] = [text and fit_for_xml(_COLOUR_CODE.sub("", text)) for text in ours[name]]
    dtypes = _TRIAL_DTYPES | {one.title: "float64" for one in scores.values() if one.title and one.kind == "number"}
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
    columns |= {column.title: column.values for column in scores.values() if column.title}
    for name, column in scores.items():
        for part in ("reason", "error") if column.metric else ("reason", "error", "metadata"):
            values = [getattr(score, part) for score in column.scores]
            if any(values):
                columns.setdefault(f"{name}.{part}", values)
    for name in ("latency", "input_tokens", "output_tokens", "cost", "cached"):
        columns[name] = [getattr(trial, name) for trial in trials]
    columns["tool_calls"] = [trial.tool_calls for trial in trials]
    logged = [trial.logged for trial in trials]
    for name in dict.fromkeys(name for values in logged for name in values):
        columns.setdefault(f"output.{name}", [values.get(name) for values in logged])
    optional: Columns = {
        "output.reasoning": [trial.reasoning for trial in trials],
        "output.finish_reason": [(reply := trial.last_reply) and reply.finish_reason for trial in trials],
        "latency.wait": [sum(span.wait for span in trial.spans) if trial.usage else None for trial in trials],
        "error.earlier": [list(trial.earlier_errors) or None for trial in trials],
        "error.traceback": [trial.details.traceback for trial in trials],
    }
    for name, values in optional.items():
        if any(value is not None for value in values):
            columns.setdefault(name, values)
    return columns


def spans_frame(results: Results) -> pd.DataFrame:
    rows = [
        {
            "case": results.cases.ids[trial.case],
            "variant": trial.variant,
            "repeat": trial.repeat,
            "span": span.id,
            **{name: getattr(span, name) for name in _SPAN_FIELDS},
            **{name: span.usage and getattr(span.usage, name) for name in _USAGE_FIELDS},
            "cached": bool(span.usage and span.usage.cached_calls),
        }
        for trial in results.trials
        for span in trial.spans
    ]
    table = pd.DataFrame(
        rows, columns=["case", "variant", "repeat", "span", *_SPAN_FIELDS, *_USAGE_FIELDS, "cached"], dtype=object
    )
    dtypes = dict.fromkeys(table.columns.drop(["input", "output"]), "Int64")
    dtypes |= dict.fromkeys(["case", "variant", "kind", "name", "error", "finish_reason"], TEXT)
    dtypes |= dict.fromkeys(["start", "end", "seconds", "wait", "cost"], "float64")
    table = table.astype(dtypes | {"repeat": "int64", "span": "int64", "cached": "bool"})
    return table.assign(**{name: pd.to_datetime(table[name], unit="s", utc=True) for name in ("start", "end")})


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
