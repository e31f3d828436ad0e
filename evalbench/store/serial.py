"""Results as JSON documents. The store and Parquet files share these, so they are part of both formats."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from itertools import starmap, zip_longest
from operator import eq
from typing import Any

from evalbench._util.codec import encode
from evalbench.types.results import Cases, Results, Scale, ScorerInfo, VariantInfo
from evalbench.types.trial import ModelCall, Score, ScorerResult, ToolCall, Trial

Document = dict[str, Any]

_TRIAL_FIELDS = ("status", "output", "error", "started", "latency")
_FIELDS = {kind: [field.name for field in fields(kind)] for kind in (ModelCall, ToolCall, Score)}


def dump_header(results: Results) -> Document:
    """All but the rows, the trials and the scorers."""
    cases = results.cases
    return {
        "id": results.id,
        "name": results.name,
        "created": results.created,
        "state": results.state,
        "repeats": results.repeats,
        "stops_early": results.stops_early,
        "notes": results.notes,
        "earlier_spend": results.earlier_spend,
        "variants": [asdict(variant) for variant in results.variants],
        "cases": {
            "columns": cases.columns,
            "inputs": cases.inputs,
            "expected": cases.expected,
            "id_column": cases.id_column,
            "cluster_by": cases.cluster_by,
        },
    }


def load_header(header: Document, ids: list[str], rows: list[Document], scorers: list[ScorerInfo]) -> Results:
    """Results whose trials have yet to be filled in."""
    parts: Document = {
        "cases": Cases(ids, rows, **header["cases"]),
        "variants": [VariantInfo(**variant) for variant in header["variants"]],
        "scorers": scorers,
    }
    return Results(**header | parts)


def dump_scorer(scorer: ScorerInfo) -> Document:
    return asdict(scorer)


def load_scorer(document: Document) -> ScorerInfo:
    scale = Scale(**document.pop("scale"))
    scales = {name: Scale(**part) for name, part in document.pop("scales").items()}
    return ScorerInfo(**document, scale=scale, scales=scales)


def dump_details(trial: Trial) -> Document:
    """The parts that most trials lack, each only if present."""
    details: Document = {}
    if trial.traceback:
        details["traceback"] = trial.traceback
    if trial.calls:
        details["calls"] = [_dump(call) for call in trial.calls]
    if trial.tool_calls:
        details["tool_calls"] = [_dump(call) for call in trial.tool_calls]
    if trial.logged_outputs:
        details["logged_outputs"] = trial.logged_outputs
    if trial.logged_scores:
        details["logged_scores"] = {name: _dump(score) for name, score in trial.logged_scores.items()}
    return details


def load_details(trial: Trial, details: Document) -> None:
    trial.traceback = details.get("traceback")
    trial.calls = tuple(ModelCall(**call) for call in details.get("calls", ()))
    trial.tool_calls = tuple(ToolCall(**call) for call in details.get("tool_calls", ()))
    trial.logged_outputs = details.get("logged_outputs")
    trial.logged_scores = _load_scores(details.get("logged_scores", {})) or None


def dump_trial(trial: Trial) -> Document:
    """All of it, for sending to another process."""
    gradings = {scorer: dump_grading(trial.scored[scorer]) for scorer in sorted(trial.scored)}
    return {name: getattr(trial, name) for name in _TRIAL_FIELDS} | dump_details(trial) | {"gradings": gradings}


def load_trial(document: Document, case: int, variant: str, repeat: int = 0) -> Trial:
    trial = Trial(case, variant, repeat, **{name: document[name] for name in _TRIAL_FIELDS})
    trial.scored = {scorer: load_grading(grading) for scorer, grading in document["gradings"].items()}
    load_details(trial, document)
    return trial


def dump_grading(grading: ScorerResult) -> Document:
    document: Document = {"scores": {name: _dump(score) for name, score in grading.scores.items()}}
    if grading.error:
        document["error"] = grading.error
    if grading.calls:
        document["calls"] = [_dump(call) for call in grading.calls]
    return document


def load_grading(document: Document) -> ScorerResult:
    calls = tuple(ModelCall(**call) for call in document.get("calls", ()))
    return ScorerResult(_load_scores(document["scores"]), document.get("error"), calls)


def _load_scores(documents: dict[str, Document]) -> dict[str, Score]:
    return {name: Score(score.pop("value", None), **score) for name, score in documents.items()}


def _dump(record: ModelCall | ToolCall | Score) -> Document:
    return {name: value for name in _FIELDS[type(record)] if (value := getattr(record, name)) is not None}


def same_results(left: Results, right: Results) -> bool:
    """Whether both would be saved alike. Unlike `==`, this takes NaN to equal NaN."""
    return all(starmap(eq, zip_longest(_as_saved(left), _as_saved(right))))


def _as_saved(results: Results) -> Iterator[str]:
    yield encode([dump_header(results), [dump_scorer(scorer) for scorer in results.scorers], results.cases.ids])
    yield from map(encode, results.cases.rows)
    yield from (encode(dump_trial(trial)) for trial in results.trials)
