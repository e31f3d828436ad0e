"""Cases as the JSON that the interactive table shows, and the texts of theirs that a search covers."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from evalbench._util.formats import duration
from evalbench._util.values import jsonable
from evalbench.analysis.analysis import Analysis
from evalbench.core.trial import Trial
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

    def case(self, case: int, traits: dict[int, float]) -> Json:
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
            "trials": [[*map(self._trial, positions)] for positions in _positions(self._analysis, case)],
        }

    def _trial(self, position: int) -> Json:
        trial = self._analysis.results.trials[position]
        self.pool.add_media(trial.output)
        parts = _searched_parts(self._analysis, position)
        parts |= {name: self.pool.cut(parts[name]) for name in ("output", "error")}
        parts |= {
            name: {key: self.pool.cut(text) for key, text in parts[name].items()} for name in ("reasons", "faults")
        }
        parts |= {
            "status": trial.status,
            "conversation": self.pool.add_conversation(as_conversation(trial.output)),
            "reasoning": self.pool.add(trial.reasoning),
            "finish": trial.details.finish_reason,
            "traceback": self.pool.cut(trial.details.traceback or ""),
            "usage": " · ".join(_usage(trial)),
            "timeline": timeline(trial.spans, self.pool, self._most) if trial.spans else None,
            "search": self.pool.find(_traced_texts(trial)),
        }
        return {name: part for name, part in parts.items() if name == "scores" or part not in (None, "", {}, [])}


def searched_texts(analysis: Analysis, case: int) -> list[str]:
    """In lower case: that of the case's data, and then one for each variant."""
    cases = analysis.results.cases
    cells = [cases.values[column][case] for column in cases.columns]
    own = [*map(_text, cells), *(text for cell in cells if as_conversation(cell) for text in texts_in(cell))]

    def of_trial(position: int) -> Iterator[str]:
        yield from _strings(_searched_parts(analysis, position))
        yield from _traced_texts(analysis.results.trials[position])

    variants = ([text for one in positions for text in of_trial(one)] for positions in _positions(analysis, case))
    if cases.id_column:
        own.append(cases.ids[case])
    return ["\n".join(texts).lower() for texts in (own, *variants)]


def _positions(analysis: Analysis, case: int) -> list[range]:
    """Of each variant's trials."""
    results = analysis.results
    starts = (results.position(case, variant) for variant in results.variant_names)
    return [range(start, start + results.repeats) for start in starts]


def _searched_parts(analysis: Analysis, position: int) -> Json:
    trial = analysis.results.trials[position]
    columns = analysis.scores.values()
    scores = {column.name: column.scores[position] for column in columns}
    parts = (
        _text(trial.output, "assistant"),
        trial.error or "",
        {name: score.reason for name, score in scores.items() if score.reason},
        {name: score.error for name, score in scores.items() if score.error},
        [column.values[position] for column in columns],
        list(dict.fromkeys(span.name for span in trial.spans if span.kind == "tool")),
    )
    return dict(zip(SEARCHED, parts, strict=True))


def _traced_texts(trial: Trial) -> Iterator[str]:
    """Prompts are left out, since their template would match in every case."""
    if as_conversation(trial.output):
        yield from texts_in(trial.output)
    for span in trial.spans:
        values = (span.error,) if span.kind == "model" else (span.input, span.output, span.error)
        yield from (text for value in values if value is not None for text in texts_in(value))


def _strings(value: Any) -> Iterable[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _text(value: Any, role: str = "user") -> str:
    text = preview(value, role)
    if isinstance(value, dict | list) and len(text) > 60 and not as_conversation(value):
        return json.dumps(jsonable(value), ensure_ascii=False, indent=2)
    return text


def _usage(trial: Trial) -> list[str]:
    return [
        *([] if trial.latency is None else [duration(trial.latency)]),
        *waiting(trial.spans[0].wait if len(trial.spans) == 1 else 0),
        *usage_figures(trial.usage),
        *(["cached"] if trial.usage and trial.usage.is_cached else []),
        *([f"try {len(trial.earlier_errors) + 1}"] if trial.earlier_errors else []),
    ]
