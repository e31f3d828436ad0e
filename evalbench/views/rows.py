"""Cases as the JSON that the interactive table shows."""

import json
import sys
from collections import defaultdict
from typing import Any

from evalbench._util.formats import duration
from evalbench._util.values import jsonable
from evalbench.analysis.scores import Analysis
from evalbench.analysis.units import Codes
from evalbench.types.trial import Trial
from evalbench.views.conversations import as_conversation, preview
from evalbench.views.pool import Json, Pool
from evalbench.views.timeline import timeline, usage_figures, waiting


class Rows:
    """Cases refer to `pool` for their traces and conversations. `most` limits a trial's spans and messages."""

    def __init__(self, analysis: Analysis, findings: list[Codes], longest: int, most: int = sys.maxsize) -> None:
        self._analysis, self._most, self.pool = analysis, most, Pool(longest, most)
        self._findings = [set(cases.tolist()) for cases in findings]
        self._groups_of: dict[int, list[int]] = defaultdict(list)
        for number, group in enumerate(analysis.groups):
            for case in group.cases.tolist():
                self._groups_of[case].append(number)

    def case(self, case: int) -> Json:
        results = self._analysis.results
        starts = (results.position(case, variant) for variant in results.variant_names)
        cells = [results.cases.rows[case][column] for column in results.cases.columns]
        return {
            "position": case,
            "id": results.cases.ids[case],
            "data": [self._text(cell) for cell in cells],
            "conversations": {
                column: self.pool.add_conversation(messages)
                for column, messages in enumerate(map(as_conversation, cells))
                if messages
            },
            "groups": self._groups_of.get(case, []),
            "findings": [number for number, cases in enumerate(self._findings) if case in cases],
            "trials": [[self._trial(start + repeat) for repeat in range(results.repeats)] for start in starts],
        }

    def _trial(self, position: int) -> Json:
        trial, columns = self._analysis.results.trials[position], self._analysis.scores.values()
        scores = {column.name: column.scores[position] for column in columns}
        optional = {
            "output": self._text(trial.output, "assistant"),
            "conversation": self.pool.add_conversation(as_conversation(trial.output)),
            "reasoning": self.pool.add(trial.reasoning),
            "finish": (reply := trial.last_reply) and reply.finish_reason,
            "error": self._text(trial.error),
            "traceback": self._text(trial.details.traceback),
            "usage": " · ".join(_usage(trial)),
            "reasons": {name: self._text(score.reason) for name, score in scores.items() if score.reason},
            "faults": {name: self._text(score.error) for name, score in scores.items() if score.error},
            "timeline": timeline(trial.spans, self.pool, self._most) if trial.spans else None,
        }
        always = {"status": trial.status, "scores": [column.values[position] for column in columns]}
        return always | {name: part for name, part in optional.items() if part not in (None, "", {})}

    def _text(self, value: Any, role: str = "user") -> str:
        self.pool.add_media(value)
        text = preview(value, role)
        if isinstance(value, dict | list) and len(text) > 60 and not as_conversation(value):
            text = json.dumps(jsonable(value), ensure_ascii=False, indent=2)
        return self.pool.cut(text)


def _usage(trial: Trial) -> list[str]:
    return [
        *([] if trial.latency is None else [duration(trial.latency)]),
        *waiting(trial.spans[0].wait if len(trial.spans) == 1 else 0),
        *usage_figures(trial.usage),
        *(["cached"] if trial.cached else []),
        *([f"try {len(trial.earlier_errors) + 1}"] if trial.earlier_errors else []),
    ]
