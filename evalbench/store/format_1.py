"""Reading what format 1 saved, from a store or a Parquet file."""

import re
import sqlite3
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid5

from evalbench._util.codec import decode
from evalbench._util.digests import without_dict_keys, without_presets
from evalbench._util.media import media_in
from evalbench._util.parsing import read_arguments
from evalbench._util.secrets import without_values
from evalbench._util.values import as_text
from evalbench.core.cases import Case, Cases, by_column
from evalbench.core.messages import Message, Part, Text, ToolCall, ToolResult, Usage, total_usage
from evalbench.core.results import Payer, Payment, Results, Role, scorer_version
from evalbench.core.scores import ScorerResult
from evalbench.core.spans import Span
from evalbench.core.trial import Details, Trial
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.documents import Document
from evalbench.store.experiments import Experiments
from evalbench.store.format_2 import complete_reads
from evalbench.store.importing import add_experiment
from evalbench.store.sent_runs import SHIFT, run_item

_EPOCH = datetime.fromtimestamp(0, UTC)
_QUERY = re.compile(r"\?[^\s']*=[^\s']*'\)$", re.MULTILINE)


def copy_store(database: Database, connection: sqlite3.Connection) -> None:
    """From the tables whose names start with `old_`."""
    connection.execute("INSERT INTO exports SELECT * FROM old_exports")
    sent_runs = defaultdict(list)
    for target, id, start in connection.execute("SELECT * FROM exports WHERE note LIKE '%+00:00'"):
        sent_runs[(datetime.fromisoformat(start) - _EPOCH) % SHIFT].append((target, id, start))
    for key, *listing in connection.execute(
        "SELECT key, id, name, created FROM old_experiments ORDER BY key"
    ).fetchall():
        try:
            results = _read_format_1(connection, key)
        except (ValueError, TypeError, LookupError, AttributeError):
            # It could not be opened before either. It stays listed as damaged, and the copy of the store has its rows.
            connection.execute("INSERT INTO experiments VALUES (NULL, ?1, ?2, ?3, '', NULL, ?2)", listing)
        else:
            add_experiment(Experiments(database), results, results.trials)
            _rename_sent_runs(connection, results, sent_runs)
    connection.executemany(
        "INSERT INTO replies (key, entry) VALUES (?, ?)",
        ((_reply_key(key), entry) for key, entry in connection.execute("SELECT key, entry FROM old_replies")),
    )


def _rename_sent_runs(connection: sqlite3.Connection, results: Results, sent: dict[timedelta, list[Any]]) -> None:
    """Format 1 listed a run under an id made from its case's position, and only its start tells the experiment."""
    for trial in results.trials if sent else ():
        for target, id, start in sent.get((datetime.fromtimestamp(trial.started or 0, UTC) - _EPOCH) % SHIFT, ()):
            if id == str(uuid5(UUID(target), f"{trial.case} {trial.repeat}")):
                row = [target, run_item(results, trial), f"{id} {start}"]
                connection.execute("INSERT OR REPLACE INTO exports VALUES (?, ?, ?)", row)
                connection.execute("DELETE FROM exports WHERE target = ? AND item = ?", [target, id])


def _reply_key(key: str) -> str:
    """The number of the sample moves from before the count of earlier sends to the end. Embeddings have neither."""
    *request, sample, times_sent = key.split(":") if ":" in key else ("", "")
    return ":".join([*request, times_sent, sample]) if request else key


def _read_format_1(connection: sqlite3.Connection, key: int) -> Results:
    def select(sql: str) -> list[Any]:
        return connection.execute(sql, [key]).fetchall()

    # A trial's id was its experiment's key times 2^32, plus its position.
    own = "BETWEEN ?1 << 32 AND ((?1 + 1) << 32) - 1"
    records: dict[int, Document] = defaultdict(lambda: {"gradings": {}})
    for id, *columns, output, details in select(
        f"SELECT id, status, started, latency, error, output, details FROM old_trials WHERE id {own}"
    ):
        records[id % 2**32] |= dict(zip(("status", "started", "latency", "error"), columns, strict=True))
        records[id % 2**32] |= {"output": decode(output), **decode(details or "{}")}
    for id, scorer, grading in select(f"SELECT * FROM old_gradings WHERE trial {own}"):
        records[id % 2**32]["gradings"][scorer] = decode(grading)
    [(header,)] = select("SELECT header FROM old_experiments WHERE key = ?")
    cases = select("SELECT id, data FROM old_cases WHERE experiment = ? ORDER BY position")
    scorers = [
        decode(text) for (text,) in select("SELECT definition FROM old_scorers WHERE experiment = ? ORDER BY rowid")
    ]
    return results_from_format_1(
        decode(header), [id for id, _ in cases], [decode(data) for _, data in cases], scorers, records
    )


def results_from_format_1(
    header: Document, ids: list[str], rows: list[Case], scorers: list[Document], records: dict[int, Document]
) -> Results:
    """From the documents of a store or a Parquet file. `records` has the trials by their position."""
    earlier_spend = header.pop("earlier_spend")
    fingerprints = [scorer.pop("fingerprint") for scorer in scorers]
    cases = Cases(ids, by_column(rows, header["cases"]["columns"]), **header["cases"])
    results = documents.load_header(header, cases, [documents.load_scorer(scorer) for scorer in scorers], [])
    for variant in results.variants:
        variant.is_code = "its code" not in variant.fingerprint  # Only a `Task` has that part.
        variant.fingerprint = without_dict_keys(variant.fingerprint)
        variant.source = without_presets(variant.source) if variant.is_code else _QUERY.sub("')", variant.source)
        extras = {name: value for name, value in variant.parameters.items() if name.startswith("extra_")}
        variant.parameters |= without_values(extras)
    for scorer, fingerprint in zip(results.scorers, fingerprints, strict=True):
        scorer.source = without_presets(scorer.source)
        scorer.version = scorer_version(scorer, fingerprint) if fingerprint else ""
    complete_reads(results)

    trials, payments = [], []
    for position, record in sorted(records.items()):
        trials.append(_trial(results.trials[position], record))
        callers: list[tuple[Role, str, Document]] = [("scorer", name, one) for name, one in record["gradings"].items()]
        callers.append(("task", trials[-1].variant, record))
        for role, name, caller in callers:
            paid = (call for call in caller.get("calls", ()) if not call["cached"])
            payments += [Payment(Payer(role, name, call["model"]), _usage(call)) for call in paid]
    for role, amounts in earlier_spend.items():
        payments += [Payment(Payer(role, name, ""), Usage(0, 0, amount, calls=0)) for name, amount in amounts.items()]
    return replace(results, payments=payments).with_trials(trials)


def _trial(blank: Trial, record: Document) -> Trial:
    """Format 1 knew how long each model call took, but not when anything happened."""
    spans = [_model_span(call) for call in record.get("calls", ())]
    spans += [
        Span(
            "tool",
            call["name"],
            input=call.get("arguments"),
            output=call.get("result"),
            error=call.get("error"),
            call_id=call.get("id"),
        )
        for call in record.get("tool_calls", ())
    ]
    spans += [
        Span("step", name, output=value, is_logged=True) for name, value in record.get("logged_outputs", {}).items()
    ]
    for number, span in enumerate(spans, 1):
        span.id = number
    scored = {}
    for name, grading in record["gradings"].items():
        scores = documents.load_result({"scores": grading["scores"]}).scores
        scored[name] = ScorerResult(scores, grading.get("error"), total_usage(map(_usage, grading.get("calls", ()))))
    facts = {name: record[name] for name in ("status", "started", "latency", "error")}
    trial = blank._replace(**facts, **documents.load_summary(record), scored=scored)
    return trial.with_details(Details(record["output"], tuple(spans), record.get("traceback")))


def _usage(call: Document) -> Usage:
    given, written, cost = (call.get(name) for name in ("input_tokens", "output_tokens", "cost"))
    return Usage(given, written, cost, call.get("cached_tokens", 0), cached_calls=int(call["cached"]))


def _model_span(call: Document) -> Span:
    prompt = call.get("prompt")
    reply = call.get("reply")
    return Span(
        "model",
        call["model"],
        input=None
        if prompt is None
        else [_message(turn) for turn in (prompt if isinstance(prompt, list) else [prompt])],
        output=None if reply is None else Message("assistant", (Text(reply),)),
        usage=_usage(call),
        finish_reason=call.get("finish_reason"),
        duration=call["seconds"] or None,
    )


def _message(turn: Any) -> Message:
    """Prompts were kept as they were sent. What is not a plain Chat Completions message stays, as its JSON."""
    if not isinstance(turn, dict) or "role" not in turn:
        return Message("user", (Text(as_text(turn)),))
    content = turn.get("content")
    if turn["role"] == "tool":
        return Message("tool", (ToolResult(turn.get("tool_call_id"), content),))
    parts: list[Part] = []
    for part in content if isinstance(content, list) else filter(None, [content]):
        known = part if isinstance(part, dict) else {"text": part}
        image = known.get("image_url")
        url = image.get("url") if isinstance(image, dict) else image
        parts.append(media_in(url) if url else Text(as_text(known.get("text", part))))
    for call in turn.get("tool_calls") or ():
        function = call.get("function", call)
        parts.append(ToolCall(function.get("name", ""), read_arguments(function.get("arguments")), call.get("id")))
    return Message(turn["role"], tuple(parts))
