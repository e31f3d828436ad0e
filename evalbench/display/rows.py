"""Cases as the JSON that the interactive table shows, and the texts of theirs that a search covers."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from evalbench._util.formats import duration
from evalbench._util.values import jsonable
from evalbench.analysis.analysis import Analysis
from evalbench.core.table import TrialTable
from evalbench.core.trial import Details
from evalbench.display.conversations import as_conversation, preview, texts_in
from evalbench.display.pool import Json, Pool
from evalbench.display.timeline import timeline, usage_figures, waiting

SEARCHED = ("output", "error", "reasons", "faults", "scores", "tools")
"""The parts of a trial whose texts a search covers. Its `search` points to more, in the pool."""


class Rows:
    """Cases refer to `pool` for their traces and conversations. `most` limits a trial's spans and messages.

    `preamble` is a column, and the start that all its cells share and that is therefore left off.
    """

    def __init__(self, analysis: Analysis, preamble: tuple[str, str], longest: int, most: int = sys.maxsize) -> None:
        self._analysis = analysis
        self._most = most
        self.pool = Pool(longest, most, renders_markdown=analysis.is_shared)
        self._skipped = {preamble[0]: len(preamble[1])}

    def cases(self, cases: Sequence[int], traits: Iterable[dict[int, float]]) -> Iterator[Json]:
        """As many as there are traits for. The pool grows as each is made."""
        return map(self._case, cases, traits, _trials(self._analysis, cases))

    def _case(self, case: int, traits: dict[int, float], trials: list[list[tuple[int, Details]]]) -> Json:
        results = self._analysis.results
        row = results.cases.rows[case]
        cells = [row[column] for column in results.cases.columns]
        for cell in cells:
            self.pool.add_media(cell)
        conversations = {at: messages for at, messages in enumerate(map(as_conversation, cells)) if messages}
        return {
            "position": case,
            "id": results.cases.ids[case],
            "data": [self.pool.cut(_text(row[name])[self._skipped.get(name, 0) :]) for name in results.cases.columns],
            "conversations": {at: self.pool.add_conversation(messages) for at, messages in conversations.items()},
            "search": self.pool.find(text for at in conversations for text in texts_in(cells[at])),
            "traits": traits,
            "trials": [[self._trial(*one) for one in repeats] for repeats in trials],
        }

    def _trial(self, position: int, details: Details) -> Json:
        """Empty parts are left out."""
        table = self._analysis.results.table
        pool = self.pool
        pool.add_media(details.output)
        parts = _searched_parts(self._analysis, position, details, pool.cut)
        parts["status"] = table.status[position]
        if usage := _usage(table, position, details):
            parts["usage"] = usage
        if type(details.output) is str and not (details.spans or details.traceback or details.reasoning):
            return parts
        more = {
            "conversation": pool.add_conversation(as_conversation(details.output)),
            "reasoning": pool.add(details.thinking),
            "finish": details.finish_reason,
            "traceback": pool.cut(details.traceback or ""),
            "timeline": timeline(details.spans, pool, self._most) if details.spans else None,
            "search": pool.find(_traced_texts(details)),
        }
        return parts | {name: part for name, part in more.items() if part not in (None, "", [])}


def searched_texts(analysis: Analysis) -> Iterator[list[str]]:
    """For each case, in lower case: that of its data, and then one for each variant."""

    def of_trials(trials: list[tuple[int, Details]]) -> Iterator[str]:
        for position, details in trials:
            yield from _strings(_searched_parts(analysis, position, details, str))
            yield from _traced_texts(details)

    cases = analysis.results.cases
    for case, variants in enumerate(_trials(analysis, range(len(cases)))):
        cells = [cases.values[column][case] for column in cases.columns]
        own = [*map(_text, cells), *(text for cell in cells if as_conversation(cell) for text in texts_in(cell))]
        if cases.id_column:
            own.append(cases.ids[case])
        yield ["\n".join(texts).lower() for texts in (own, *map(of_trials, variants))]


def _trials(analysis: Analysis, cases: Sequence[int]) -> Iterator[list[list[tuple[int, Details]]]]:
    """For each case, those of each variant, with their positions."""
    positions = analysis.results.positions[np.asarray(cases, dtype=np.intp)]
    details = analysis.results.table.details(positions.ravel())
    for variants in positions:
        yield [[(position, next(details)) for position in repeats] for repeats in variants.tolist()]


def _searched_parts(analysis: Analysis, position: int, details: Details, cut: Callable[[str], str]) -> Json:
    """Those of `SEARCHED` that it has."""
    parts: Json = {}
    if output := _text(details.output, "assistant"):
        parts["output"] = cut(output)
    if error := analysis.results.table.error[position]:
        parts["error"] = cut(error)
    values = []
    for column in analysis.scores.values():
        score = column.scores[position]
        if score.reason:
            parts.setdefault("reasons", {})[column.name] = cut(score.reason)
        if score.error:
            parts.setdefault("faults", {})[column.name] = cut(score.error)
        values.append(column.values[position])
    parts["scores"] = values
    if details.spans and details.calls_tools:
        parts["tools"] = list(dict.fromkeys(span.name for span in details.spans if span.kind == "tool"))
    return parts


def _traced_texts(details: Details) -> Iterator[str]:
    """Prompts are left out, since their template would match in every case."""
    if as_conversation(details.output):
        yield from texts_in(details.output)
    for span in details.spans:
        values = (span.error,) if span.kind == "model" else (span.input, span.output, span.error)
        yield from (text for value in values if value is not None for text in texts_in(value))


def _strings(value: Any) -> Iterable[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _text(value: Any, role: str = "user") -> str:
    text = value if isinstance(value, str) else preview(value, role)
    if isinstance(value, dict | list) and len(text) > 60 and not as_conversation(value):
        return json.dumps(jsonable(value), ensure_ascii=False, indent=2)
    return text


def _usage(table: TrialTable, position: int, details: Details) -> str:
    latency = table.latency.item(position)
    usage = table.usage[position]
    tries = len(table.earlier_errors[position]) + 1
    parts = [] if math.isnan(latency) else [duration(latency)]
    parts += waiting(details.spans[0].wait) if len(details.spans) == 1 else []
    parts += usage_figures(usage)
    if usage and usage.is_cached:
        parts.append("cached")
    return " · ".join([*parts, f"try {tries}"] if tries > 1 else parts)
