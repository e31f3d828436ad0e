"""Results as flat DataFrames."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.frames import TEXT, frame, series
from evalbench._util.values import fit_for_xml
from evalbench.analysis.columns import ScoreColumn
from evalbench.core.results import Results
from evalbench.core.trial import Details


class Part(NamedTuple):
    """A kind of value that trials have. It becomes a column, unless an earlier part has taken the `name`."""

    name: str
    origin: Literal["trial", "score", "about a score", "logged", "data"] = "trial"


_OUTPUT = Part("output")
_TOOL_CALLS = Part("tool_calls")
_FIRST = [*map(Part, ("case", "variant", "repeat", "status", "output", "error"))]
_USAGE = [*map(Part, ("latency", "input_tokens", "output_tokens", "cost", "cached"))]
_REASONING, _FINISH_REASON, _WAIT, _EARLIER_ERRORS, TRACEBACK = _LAST = [
    *map(Part, ("output.reasoning", "output.finish_reason", "latency.wait", "error.earlier", "error.traceback"))
]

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
    values = part_values(results, scores, slice(None), map(detail_values, results.table.details()))
    ours = {name: values[part] for name, part in columns_of(values, scores).items()}
    for name in ours.keys() & {"error", "error.traceback", *(f"{score}.error" for score in scores)}:
        if all(isinstance(text, str | None) for text in ours[name]):  # A task may log a value under such a name.
            ours[name] = [text and fit_for_xml(_COLOUR_CODE.sub("", text)) for text in ours[name]]
    dtypes = _TRIAL_DTYPES | {one.title: "float64" for one in scores.values() if one.title and one.kind == "number"}
    data = frame({shown: results.cases.column(name) for name, shown in data_names(results, ours).items()})
    per_trial = data.take(np.arange(len(data)).repeat(len(results.variants) * results.repeats)).reset_index(drop=True)
    recorded = pd.DataFrame({name: series(values, dtypes.get(name)) for name, values in ours.items()})
    return pd.concat([per_trial, recorded], axis=1)


def detail_values(details: Details) -> dict[Part, Any]:
    """All that a trial's row takes from its details, so that these are read once."""
    values = {_OUTPUT: details.output, _TOOL_CALLS: []}
    if details.spans or details.reasoning or details.traceback:
        values |= {Part(f"output.{name}", "logged"): value for name, value in details.logged.items()}
        optional = {
            _TOOL_CALLS: details.tool_calls,
            _REASONING: details.thinking,
            _FINISH_REASON: details.finish_reason,
            _WAIT: sum(span.wait for span in details.spans) if details.usage else None,
            TRACEBACK: details.traceback,
        }
        values |= {part: value for part, value in optional.items() if value is not None}
    return values


def part_values(
    results: Results, scores: Mapping[str, ScoreColumn], rows: slice, details: Iterable[dict[Part, Any]]
) -> dict[Part, list[Any]]:
    """For these trials, given the `detail_values` of each. An optional part is there only if one of them has it."""
    table = results.table
    positions = np.arange(*rows.indices(len(results.table)))
    cases, variants, repeats = np.unravel_index(positions, results.shape)
    usage = table.usage[rows]
    columns: dict[Part, Iterable[Any]] = {
        Part("case"): map(results.cases.ids.__getitem__, cases.tolist()),
        Part("variant"): map(results.variant_names.__getitem__, variants.tolist()),
        Part("repeat"): repeats.tolist(),
        Part("status"): table.status[rows],
        Part("error"): table.error[rows],
        Part("latency"): (None if math.isnan(one) else one for one in table.latency[rows].tolist()),
        Part("input_tokens"): (one and one.input_tokens for one in usage),
        Part("output_tokens"): (one and one.output_tokens for one in usage),
        Part("cost"): (one and one.cost for one in usage),
        Part("cached"): (one is not None and one.is_cached for one in usage),
    }
    if any(table.earlier_errors[rows]):
        columns[_EARLIER_ERRORS] = (list(errors) or None for errors in table.earlier_errors[rows])
    columns |= {Part(column.title, "score"): column.values[rows] for column in scores.values() if column.title}
    for part, column, attribute in _score_parts(scores):
        if any(map(attrgetter(attribute), column.scores[rows].distinct())):
            columns[part] = map(attrgetter(attribute), column.scores[rows])
    values: dict[Part, list[Any]] = defaultdict(lambda: [None] * len(positions))
    values.update((part, list(column)) for part, column in columns.items())
    for at, row in enumerate(details):
        for part, value in row.items():
            values[part][at] = value
    return values


def columns_of(parts: Collection[Part], scores: Mapping[str, ScoreColumn]) -> dict[str, Part]:
    """The columns of `exp.df` that do not come from the data, in order, given the parts that any trial has."""
    titles = [Part(column.title, "score") for column in scores.values() if column.title]
    logged = [part for part in parts if part.origin == "logged"]
    columns: dict[str, Part] = {}
    for part in (
        *_FIRST,
        *titles,
        *(part for part, _, _ in _score_parts(scores)),
        *_USAGE,
        _TOOL_CALLS,
        *logged,
        *_LAST,
    ):
        if part in parts:
            columns.setdefault(part.name, part)
    return columns


def _score_parts(scores: Mapping[str, ScoreColumn]) -> Iterator[tuple[Part, ScoreColumn, str]]:
    for name, column in scores.items():
        for attribute in ("reason", "error") if column.metric else ("reason", "error", "metadata"):
            yield Part(f"{name}.{attribute}", "about a score"), column, attribute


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
            "logprobs": span.logprobs,
            "confidence": span.confidence,
        }
        for trial, details in zip(results.trials, results.table.details(), strict=True)
        for span in details.spans
    ]
    table = pd.DataFrame(
        rows, columns=["case", "variant", "repeat", "span", *_SPAN_FIELDS, *_USAGE_FIELDS, "cached"], dtype=object
    )
    dtypes = dict.fromkeys(table.columns.drop(["input", "output"]), "Int64")
    dtypes |= dict.fromkeys(["case", "variant", "kind", "name", "error", "finish_reason"], TEXT)
    dtypes |= dict.fromkeys(["start", "end", "seconds", "wait", "cost"], "float64")
    table = table.astype(dtypes | {"repeat": "int64", "span": "int64", "cached": "bool"})
    if any(row["logprobs"] for row in rows):
        table["logprobs"] = pd.Series([row["logprobs"] for row in rows], dtype=object)
        table["confidence"] = pd.Series([row["confidence"] for row in rows], dtype="float64")
    # With unit="s", pandas 2.2 reads uninitialised memory for each NaN, and sometimes raises.
    moments = {name: (table[name].to_numpy() * 1e6).round().astype("datetime64[us]") for name in ("start", "end")}
    return table.assign(**{name: pd.to_datetime(values, utc=True) for name, values in moments.items()})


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
