"""Inspect's logs, as `.eval` archives and as JSON."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from evalbench._util import fast_json
from evalbench._util.media import Media, media_in
from evalbench._util.names import count
from evalbench._util.values import as_text
from evalbench.connectors.logs.log import Json, Log, scored, with_extras
from evalbench.core.cases import Case
from evalbench.core.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult, Usage, total_usage
from evalbench.core.results import State, VariantInfo
from evalbench.core.scores import ScorerResult
from evalbench.core.spans import Span
from evalbench.core.trial import Details, Trial
from evalbench.errors import DataError

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # The archives are compressed with Zstandard.

_VERSION = 2
_ATTACHMENT = "attachment://"
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}
_STATES: dict[str, State] = {"success": "finished", "error": "stopped", "cancelled": "interrupted"}
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length"}


def read_archive(path: Path) -> Log:
    try:
        with zipfile.ZipFile(path) as archive:
            names = dict.fromkeys(archive.namelist())  # A sample that was run again is there twice.
            header = fast_json.loads(archive.read("header.json" if "header.json" in names else "_journal/start.json"))
            return read(header, (fast_json.loads(archive.read(name)) for name in names if name.startswith("samples/")))
    except zipfile.BadZipFile as error:
        raise DataError(f"{path.name} is cut short, or is no log of Inspect: {error}.") from None


def read(header: Json, samples: Iterable[Json]) -> Log:
    if header["version"] != _VERSION:
        raise DataError(f"This log of Inspect has version {header['version']}, and evalbench reads version {_VERSION}.")
    spec = header["eval"]
    variant = _variant(header)
    log = Log(
        "Inspect",
        spec.get("eval_id") or spec["run_id"] + spec["task_id"],
        f"{spec['task']} ({variant.name})",
        datetime.fromisoformat(spec["created"]),
        [variant],
        state=_STATES.get(header.get("status", ""), "unfinished"),
        totals={(variant.name, name): total for name, total in _totals(header.get("results") or {})},
        why_totals_differ="It leaves out samples with errors, and may reduce epochs by other means than their average.",
    )
    if revision := spec.get("revision"):
        log.commit = revision["commit"] + ("-dirty" if revision.get("dirty") else "")
    order = {id: position for position, id in enumerate(spec["dataset"].get("sample_ids") or ())}
    read_samples = [((order.get(one["id"], 0), one["epoch"]), _row(one), _trial(one, variant.name)) for one in samples]
    found = {row["id"] for _, row, _ in read_samples}
    total = len(order) or spec["dataset"].get("samples") or len(found)  # Older logs do not list the ids.
    if found.union(order) <= set(range(1, total + 1)):  # Inspect numbers the samples that have no id.
        log.number_column = "id"
    else:
        log.id_column = "id"
    fatal_error = (header.get("error") or {}).get("message")
    for _, row, trial in sorted(read_samples, key=lambda sample: sample[0]):
        if trial.status == "failed" and log.state != "finished" and trial.error != fatal_error:
            trial = trial._replace(status="unavailable")  # It may only have been cancelled.
        log.add(row["id"], row, trial)
    if log.state != "finished":
        log.notes.append(f"Inspect did not finish this run. The log has {len(found):,} of {count(total, 'sample')}.")
    return log


def _variant(header: Json) -> VariantInfo:
    """Settings other than numbers can hold keys."""
    model = header["eval"]["model"]
    plan = header.get("plan") or {}
    settings = header["eval"].get("model_generate_config", {}) | plan.get("config", {})
    numbers = {name: value for name, value in settings.items() if isinstance(value, int | float)}
    steps = [f"{step['solver']}({as_text(step['params'])})" for step in plan.get("steps", ())]
    return VariantInfo(model, "\n".join(steps), {"model": model, **numbers}, is_code=True)


def _totals(results: Json) -> Iterator[tuple[str, float]]:
    """Of two with one name, the first comes last and so counts."""
    for score in reversed(results.get("scores", ())):
        if metric := score["metrics"].get("accuracy") or score["metrics"].get("mean"):
            yield score["name"], metric["value"]


def _row(sample: Json) -> Case:
    attachments = sample.get("attachments")
    question = _resolved(sample["input"], attachments)
    if not isinstance(question, str):  # Each message has a random id, which is no part of the case.
        question = [{"role": turn["role"], "content": _content(_message(turn))} for turn in question]
    row = {"id": sample["id"], "input": question, "expected": sample["target"] or None}
    if sample.get("choices"):
        row["choices"] = sample["choices"]
    return with_extras(row, sample.get("metadata") or {})


def _content(message: Message) -> Any:
    media = message.only(Media)
    return [message.text, *media] if media else message.text


def _trial(sample: Json, variant: str) -> Trial:
    spans, grading = _spans(sample)
    error = sample.get("error") or {}
    results = dict(_scores(sample.get("scores") or {}, grading))
    is_failed = bool(error) and not results
    choices = _resolved(sample["output"].get("choices"), sample.get("attachments"))
    output = sample["output"].get("completion") or (_message(choices[0]["message"]).text if choices else "")
    trial = Trial(
        0,
        variant,
        0,
        "failed" if is_failed else "ok",
        error.get("message"),
        _moment(sample.get("started_at")),
        _moment(sample.get("completed_at")),
        sample.get("working_time"),
        scored=results,
    )
    return trial.with_details(Details(None if is_failed else output, spans, error.get("traceback")))


def _scores(scores: Json, grading: dict[str, list[Usage | None]]) -> Iterator[tuple[str, ScorerResult]]:
    """A scorer may give several values, which go by their own names unless those are taken."""
    names = set(scores)
    for scorer, score in scores.items():
        usage = total_usage(grading.get(scorer, ()))
        values = score["value"] if isinstance(score["value"], dict) else {scorer: score["value"]}
        for key, value in values.items():
            name = f"{scorer}.{key}" if key in names and key != scorer else key
            names.add(name)
            result = scored(_value(value), score.get("explanation"))
            yield name, replace(result, usage=usage) if usage else result
            usage = None


def _value(value: Any) -> Any:
    """As Inspect's own metrics read it, but a text that they would count as 0 is a label."""
    if not isinstance(value, str):
        return as_text(value) if isinstance(value, list) else value
    with suppress(ValueError):
        return float(value)
    return _GRADES.get(value, _WORDS.get(value.lower(), value))


def _spans(sample: Json) -> tuple[list[Span], dict[str, list[Usage | None]]]:
    """The solver's model and tool calls, and the usage of each scorer's model calls."""
    attachments = sample.get("attachments")
    pool = [_message(turn) for turn in _resolved((sample.get("events_data") or {}).get("messages", []), attachments)]
    spans: list[Span] = []
    grading: dict[str, list[Usage | None]] = {}
    scorer = None
    for event in sample.get("events", ()):
        kind = event["event"]
        if kind in ("span_begin", "step") and event.get("type") == "scorer":
            scorer = event["name"]
        elif kind == "model" and scorer:
            grading.setdefault(scorer, []).append(_usage(event))
        elif kind in ("model", "tool") and not scorer:
            call = _resolved(event, attachments)
            span = _model_span(call, pool) if kind == "model" else _tool_span(call)
            span.id = len(spans)
            span.start = _moment(event["timestamp"])
            span.end = _moment(event.get("completed")) or span.start
            spans.append(span)
    return spans, grading


def _model_span(event: Json, pool: list[Message]) -> Span:
    span = Span("model", event["model"], error=event.get("error"), usage=_usage(event))
    pooled = [message for start, end in event.get("input_refs") or () for message in pool[start:end]]
    span.input = pooled or [*map(_message, event["input"])]
    if event["output"].get("choices") and not span.error:
        choice = event["output"]["choices"][0]
        span.output = _message(choice["message"])
        span.finish_reason = _FINISH_REASONS.get(choice["stop_reason"], choice["stop_reason"])
    return span


def _tool_span(event: Json) -> Span:
    error = (event.get("error") or {}).get("message")
    output = event["result"]
    return Span("tool", event["function"], input=event["arguments"], output=output, error=error, call_id=event["id"])


def _usage(event: Json) -> Usage | None:
    """Inspect counts cached tokens apart from the other input tokens."""
    usage = event["output"].get("usage")
    if usage is None:
        return None if event.get("error") else Usage()
    read = usage.get("input_tokens_cache_read") or 0
    written = usage.get("input_tokens_cache_write") or 0
    return Usage(
        usage["input_tokens"] + read + written,
        usage["output_tokens"],
        usage.get("total_cost"),
        read,
        written,
        usage.get("reasoning_tokens") or 0,
        cached_calls=int(event.get("cache") == "read"),
    )


def _message(turn: Json) -> Message:
    content = turn["content"]
    parts: list[Part] = [Text(content)] if isinstance(content, str) else [*map(_part, content)]
    if turn["role"] == "tool":
        text = Message("tool", tuple(parts)).text
        error = (turn.get("error") or {}).get("message")
        return Message("tool", (ToolResult(turn.get("tool_call_id"), error or text, bool(error)),))
    parts += [ToolCall(call["function"], call["arguments"], call["id"]) for call in turn.get("tool_calls") or ()]
    return Message(turn["role"], tuple(parts))


def _part(content: Json) -> Part:
    kind = content["type"]
    if kind == "text":
        return Text(content["text"])
    if kind == "reasoning":
        return Reasoning((content.get("summary") if content.get("redacted") else content["reasoning"]) or "")
    if kind in ("image", "audio", "document") and content[kind].startswith("data:"):  # A path is never opened.
        return media_in(content[kind])
    return Text(f"[{kind}]")


def _resolved(value: Any, attachments: Json | None) -> Any:
    """Long texts are kept once in a sample, and referred to."""
    if not attachments:
        return value
    if isinstance(value, dict):
        return {name: _resolved(item, attachments) for name, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    return value


def _moment(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None
