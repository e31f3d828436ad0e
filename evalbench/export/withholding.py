"""Results without the data that should not leave the machine."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from evalbench._util.names import find_column, require_column
from evalbench._util.values import as_text
from evalbench.types.results import Cases, Results
from evalbench.types.scores import Score, ScorerResult
from evalbench.types.spans import Span
from evalbench.types.trial import TRIAL_COLUMNS, Details, Trial, changing

QUOTING = ("prompt", "reason", "error", "tool_calls", "logged")
"""What can quote any column, and so goes out only if it is named or no column is withheld."""

_SPANS_NAMED = {"model": "prompt", "tool": "tool_calls", "step": "logged"}
_ERROR_TYPE = re.compile(r"\w*(Error|Exception)(?=:|$)")


def only_columns(results: Results, columns: Sequence[str] | None, scores: Collection[str]) -> Results:
    """`columns` are the data columns to keep. Outputs and scores always stay."""
    if columns is None:
        return results
    named = [columns] if isinstance(columns, str) else columns
    known = results.cases.columns
    ours = {name for name in named if name in (*QUOTING, *TRIAL_COLUMNS, *scores) and not find_column(name, known)}
    kept = {require_column(name, known, "columns=") for name in named if name not in ours}
    if kept == set(known):
        return results
    trials = [*map(_withholder(ours), results.trials)]
    return replace(results, cases=_cases(results.cases, kept), trials=trials)


def error_type(text: str) -> str:
    return kind[0] if (kind := _ERROR_TYPE.match(text)) else "Error"


def _cases(cases: Cases, kept: set[str]) -> Cases:
    columns = [name for name in cases.columns if name in kept]
    rows = [{name: row[name] for name in columns} for row in cases.rows]
    cluster_by = cases.cluster_by
    if cluster_by is not None and cluster_by not in kept:
        # Intervals need the clusters, but not their names.
        numbers: dict[str, int | None] = {"": None}
        for row, value in zip(rows, cases.column(cluster_by), strict=True):
            row[cluster_by] = numbers.setdefault(as_text(value), len(numbers))
    has_id = cases.id_column in kept
    return Cases(
        ids=cases.ids if has_id else [str(number) for number in range(1, len(cases) + 1)],
        rows=rows,
        columns=columns,
        inputs=[name for name in cases.inputs if name in kept],
        expected=cases.expected if cases.expected in kept else None,
        id_column=cases.id_column if has_id else None,
        cluster_by=cluster_by,
    )


def _withholder(named: Collection[str]) -> Callable[[Trial], Trial]:
    error, source = partial(_error, named), changing(partial(_details, named))
    shared: dict[int, Mapping[str, ScorerResult]] = {}  # Trials that share their scores go on doing so.

    def scores(given: Mapping[str, Score]) -> dict[str, Score]:
        return {
            name: score if "reason" in named else replace(score, reason=None, metadata=None, error=error(score.error))
            for name, score in given.items()
        }

    def trial(one: Trial) -> Trial:
        if id(one.scored) not in shared:
            shared[id(one.scored)] = {
                name: replace(result, scores=scores(result.scores), error=error(result.error))
                for name, result in one.scored.items()
            }
        return replace(
            one,
            error=error(one.error),
            earlier_errors=tuple(error(text) or "" for text in one.earlier_errors),
            source=source(one.source),
            logged_scores=one.logged_scores and scores(one.logged_scores),
            scored=shared[id(one.scored)],
        )

    return trial


def _details(named: Collection[str], details: Details) -> Details:
    def span(one: Span) -> Span:
        one = replace(one, error=_error(named, one.error))
        if _SPANS_NAMED[one.kind] in named:
            return one
        # A step's name can be made from the data too.
        return replace(one, name=one.name if one.kind == "model" else "step", input=None, output=None)

    left_out = {
        one.id: one.parent
        for one in details.spans
        if _SPANS_NAMED[one.kind] not in named and (one.kind == "tool" or one.is_logged)
    }
    spans = [span(one) for one in details.spans if one.id not in left_out]
    for one in spans:
        while one.parent in left_out:
            one.parent = left_out[one.parent]
    return Details(
        details.output,
        spans,
        details.traceback if "error" in named else None,
        details.reasoning if "prompt" in named else None,
    )


def _error(named: Collection[str], text: str | None) -> str | None:
    return text if "error" in named or text is None else error_type(text)
