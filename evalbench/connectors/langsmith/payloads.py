"""Cases, trials and scores in the shapes that LangSmith takes."""

import hashlib
import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid5

from evalbench._util.secrets import redact
from evalbench._util.values import jsonable, printable, shorten
from evalbench.connectors.langsmith.messages import chat_messages
from evalbench.core.cases import Cases
from evalbench.core.messages import Usage
from evalbench.core.scores import Score, ScoreValue
from evalbench.core.spans import Span
from evalbench.core.trial import Trial
from evalbench.models.providers import PROVIDERS
from evalbench.store.sent_runs import SHIFT

Payload = dict[str, Any]

LARGEST_SCORE = 99_999.9999
_LONGEST_KEY = 180
_RUN_TYPES = {"model": "llm", "tool": "tool", "step": "chain"}
_OLDEST = timedelta(hours=20)
_TICK = timedelta(microseconds=1)


def strict(value: Any) -> Any:
    """JSON data with no key. It also has no NaN or lone surrogate, which would get a whole batch refused."""
    value = jsonable(value)
    if isinstance(value, dict):
        return {strict(key): strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    return printable(redact(value)) if isinstance(value, str) else value


def inputs_of(cases: Cases, case: int) -> Payload:
    names = [name for name in cases.columns if name in cases.inputs or name == cases.id_column]
    return dict(strict({name: cases.values[name][case] for name in names}))


def example(cases: Cases, case: int) -> Payload:
    reference = (
        {} if cases.expected is None else {"outputs": strict({cases.expected: cases.values[cases.expected][case]})}
    )
    return {"inputs": inputs_of(cases, case)} | reference


def acceptable_start(trial: Trial) -> datetime:
    """LangSmith refuses runs over a day old. Moving them by whole half days gives a retry the same times."""
    start = datetime.fromtimestamp(trial.started or 0, UTC)
    overdue = datetime.now(UTC) - _OLDEST - start
    return start + SHIFT * max(0, -(-overdue // SHIFT))


def runs(trial: Trial, id: UUID, inputs: Payload, links: Payload) -> list[Payload]:
    """The trial's run, then one for each span, after its parent. Usage is on the model calls only."""
    start = acceptable_start(trial)
    started = datetime.fromtimestamp(trial.started or 0, UTC)

    def moment(seconds: float) -> datetime:
        return datetime.fromtimestamp(seconds, UTC) + (start - started)

    end = moment(trial.ended) if trial.ended else start + timedelta(seconds=trial.latency or 0)
    metadata = {"repeat": trial.repeat, "started": started.isoformat()}
    output = {"outputs": _as_object(trial.output, "output")} if trial.status == "ok" else {}
    root = _run(id, None, trial.variant, "chain", start, end) | links | output
    root |= {"inputs": inputs, "error": strict(trial.details.traceback or trial.error), "extra": {"metadata": metadata}}
    known = {span.id for span in trial.spans}
    children = defaultdict(list)
    for span in trial.spans:
        children[span.parent if span.parent in known else None].append(span)
    tree: list[tuple[int | None, Payload]] = [(None, root)]
    for parent_id, parent in tree:
        latest = parent["start_time"]
        for span in children[parent_id]:
            if span.start is None:  # LangSmith needs a time, and orders by it.
                begin = latest + _TICK
                finish = begin + timedelta(seconds=span.duration or 0)
            else:
                # Its clock may differ from its parent's, and LangSmith's order needs the parent to start first.
                begin = max(moment(span.start), parent["start_time"])
                finish = moment(span.end) if span.end else end
            latest = max(latest, begin)
            run = _run(uuid5(id, str(span.id)), parent, span.name, _RUN_TYPES[span.kind], begin, max(begin, finish))
            tree.append((span.id, run | {"session_id": links["session_id"]} | strict(_details(span))))
    return [run for _, run in tree]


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
    return {"id": id, "name": strict(name), "run_type": kind, "start_time": start, "end_time": end} | family


def _details(span: Span) -> Payload:
    metadata: Payload = {"times_recorded": False} if span.start is None else {}
    if span.kind == "model":
        inputs = {"messages": [one for message in span.input for one in chat_messages(message)]} if span.input else {}
        replies = chat_messages(span.output) if span.output else []
        outputs = {"choices": [{"message": reply, "finish_reason": span.finish_reason} for reply in replies]}
        metadata |= _model_metadata(span)
    else:
        inputs = _as_object(span.input, "input")
        outputs = _as_object(span.output, "output")
        metadata |= {"tool_call_id": span.call_id} if span.call_id else {}
    return {"inputs": inputs, "outputs": outputs, "error": span.error, "extra": {"metadata": metadata}}


def _model_metadata(span: Span) -> Payload:
    """A reply from the cache has the tokens and cost of its first call, as everywhere in evalbench."""
    used = span.usage or Usage()
    usage: Payload = {} if used.cost is None else {"total_cost": used.cost}
    if used.input_tokens is not None and used.output_tokens is not None:
        tokens = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}
        usage |= tokens | {"total_tokens": sum(tokens.values())}
    if used.cache_read_tokens or used.cache_write_tokens:
        usage["input_token_details"] = {"cache_read": used.cache_read_tokens, "cache_creation": used.cache_write_tokens}
    if used.reasoning_tokens:
        usage["output_token_details"] = {"reasoning": used.reasoning_tokens}
    provider, _, name = span.name.partition("/")
    model = {"ls_provider": provider, "ls_model_name": name} if name and provider in PROVIDERS else {}
    times = {"seconds": span.seconds, "wait": span.wait, "cached": bool(used.cached_calls)}
    return {"ls_model_name": span.name, "usage_metadata": usage} | model | times


def _as_object(value: Any, key: str) -> Payload:
    return dict(strict(value if isinstance(value, dict) else {key: value}))
