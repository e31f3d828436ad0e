"""Cases, trials and scores in the shapes that LangSmith takes."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid5

from evalbench._util.values import jsonable, printable, shorten
from evalbench.types.messages import Usage
from evalbench.types.results import Cases
from evalbench.types.scores import Score, ScoreValue
from evalbench.types.spans import Span
from evalbench.types.trial import Trial

Payload = dict[str, Any]

LARGEST_SCORE = 99_999.9999
_LONGEST_KEY = 180
_RUN_TYPES = {"model": "llm", "tool": "tool", "step": "chain"}
_OLDEST = timedelta(hours=20)
_SHIFT = timedelta(hours=12)


def strict(value: Any) -> Any:
    """JSON data with no NaN and no lone surrogate, either of which would get a whole batch refused."""
    value = jsonable(value)
    if isinstance(value, dict):
        return {printable(key): strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    return printable(value) if isinstance(value, str) else value


def inputs_of(cases: Cases, case: int) -> Payload:
    names = [name for name in cases.columns if name in cases.inputs or name == cases.id_column]
    return dict(strict({name: cases.rows[case][name] for name in names}))


def example(cases: Cases, case: int) -> Payload:
    reference = (
        {} if cases.expected is None else {"outputs": strict({cases.expected: cases.rows[case][cases.expected]})}
    )
    return {"inputs": inputs_of(cases, case)} | reference


def acceptable_start(trial: Trial) -> datetime:
    """LangSmith refuses runs over a day old. Moving them by whole half days gives a retry the same times."""
    start = datetime.fromtimestamp(trial.started or 0, UTC)
    overdue = datetime.now(UTC) - _OLDEST - start
    return start + _SHIFT * max(0, -(-overdue // _SHIFT))


def runs(trial: Trial, id: UUID, inputs: Payload, links: Payload) -> list[Payload]:
    """The trial's run, then one for each span, under its parent. Usage is on the model calls only."""
    start = acceptable_start(trial)
    started = trial.started or 0
    ended = trial.ended or started + (trial.latency or 0)

    def moment(seconds: float) -> datetime:
        return start + timedelta(seconds=seconds - started)

    metadata = {"repeat": trial.repeat, "started": datetime.fromtimestamp(started, UTC).isoformat()}
    output = {"outputs": _as_object(trial.output, "output")} if trial.status == "ok" else {}
    root = _run(id, None, trial.variant, "chain", start, moment(ended)) | links | output
    root |= {"inputs": inputs, "error": strict(trial.details.traceback or trial.error), "extra": {"metadata": metadata}}
    by_span: dict[int | None, Payload] = {None: root}
    for span in trial.spans:
        parent = by_span.get(span.parent, root)
        times = moment(span.start or ended), moment(span.end or ended)
        run = _run(uuid5(id, str(span.id - 1)), parent, span.name, _RUN_TYPES[span.kind], *times)
        by_span[span.id] = run | {"session_id": links["session_id"]} | strict(_details(span))
    return list(by_span.values())


def feedback(name: str, value: ScoreValue, score: Score) -> Payload | None:
    """A number that LangSmith's four decimals or its range would spoil goes as a value too, or instead."""
    if value is None:
        return None
    fields: Payload = {"key": shorten(name, _LONGEST_KEY), "comment": score.reason}
    if isinstance(value, str) or abs(value) > LARGEST_SCORE:
        fields["value"] = value
    else:
        fields |= {"score": value} | ({"value": value} if value and not round(value, 4) else {})
    if (correction := (score.metadata or {}).get("correction")) is not None:
        fields["correction"] = {"output": correction}
    return dict(strict(fields))


def fingerprint(payload: Payload | None) -> str:
    return "" if payload is None else hashlib.sha256(json.dumps(payload, sort_keys=True).encode()).hexdigest()[:32]


def _run(id: UUID, parent: Payload | None, name: str, kind: str, start: datetime, end: datetime) -> Payload:
    order = f"{start:%Y%m%dT%H%M%S%fZ}{id}"
    family = {"trace_id": id, "dotted_order": order}
    if parent is not None:
        family = {
            "trace_id": parent["trace_id"],
            "parent_run_id": parent["id"],
            "dotted_order": f"{parent['dotted_order']}.{order}",
        }
    return {"id": id, "name": printable(name), "run_type": kind, "start_time": start, "end_time": end} | family


def _details(span: Span) -> Payload:
    if span.kind != "model":
        return {
            "inputs": _as_object(span.input, "input"),
            "outputs": _as_object(span.output, "output"),
            "error": span.error,
        }
    used = span.usage or Usage()
    usage: Payload = {} if used.cost is None else {"total_cost": used.cost}
    if used.input_tokens is not None and used.output_tokens is not None:
        tokens = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}
        usage |= tokens | {"total_tokens": sum(tokens.values())}
    return {
        "inputs": {"messages": [{"role": one.role, "content": one.text} for one in span.input]} if span.input else {},
        "outputs": {"role": "assistant", "content": span.output.text} if span.output else {},
        "error": span.error,
        "extra": {"metadata": {"ls_model_name": span.name, "cached": bool(used.cached_calls), "usage_metadata": usage}},
    }


def _as_object(value: Any, key: str) -> Payload:
    return dict(strict(value if isinstance(value, dict) else {key: value}))
