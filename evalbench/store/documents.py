"""Results as JSON documents. The store and Parquet files share these, so they are part of both formats."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from functools import cache
from itertools import starmap, zip_longest
from operator import eq
from typing import Any

from evalbench._util.codec import Reference, decode, encode, encode_redacted
from evalbench.core.cases import Cases
from evalbench.core.draws import Draw, DrawnPair, DrawnTrial, PairDraw
from evalbench.core.messages import Media, Message, Reasoning, Text, ToolCall, ToolResult, Usage
from evalbench.core.results import Payer, Payment, Results, ScorerInfo, VariantInfo
from evalbench.core.scores import Scale, Score, ScorerResult
from evalbench.core.spans import Span
from evalbench.core.trial import Details, Trial

Document = dict[str, Any]

_LONG_TEXT = 16_384
_PARTS = {"text": Text, "reasoning": Reasoning, "tool_call": ToolCall, "tool_result": ToolResult}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}
SUMMARY = ("usage", "user_usage", "is_cut_off", "calls_tools", "earlier_errors", "logged_scores")
_TRIAL_FIELDS = ("status", "error", "started", "ended", "latency")


class Contents(dict[str, str | bytes]):
    """Encoded values by their hash. Messages, long texts and media go here, and documents only refer to them."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, Reference]] = {}

    def shared(self, value: Any) -> Any:
        """`value`, with a reference in place of each message and each long text or bytes inside it."""
        kind = type(value)
        if kind is Media and not value.url:
            if value.digest not in self:
                self[value.digest] = value.data
            return value.reading(b"")
        if kind is Message or (kind in (str, bytes) and len(value) >= _LONG_TEXT):
            if id(value) not in self._known:
                text = encode_redacted(self._message(value) if kind is Message else value)
                reference = Reference(hashlib.sha256(text.encode()).hexdigest()[:32])
                self[reference] = text
                self._known[id(value)] = (value, reference)
            return self._known[id(value)][1]
        if isinstance(value, dict):
            return kind({key: self.shared(item) for key, item in value.items()})
        return kind(map(self.shared, value)) if kind in (list, tuple) else value

    def _message(self, message: Message) -> Document:
        parts = [
            self.shared(part if isinstance(part, Media) else {"type": _PART_NAMES[type(part)], **dump(part)})
            for part in message.parts
        ]
        return {"role": message.role, "parts": parts}


def resolver(encoded: Callable[[str], str | bytes]) -> Callable[[str], Any]:
    """The `look_up` for `decode`, given a function from a hash to its encoded value. Each is decoded once."""

    @cache
    def look_up(reference: str) -> Any:
        return load_content(encoded(reference), look_up)

    return look_up


def load_content(encoded: str | bytes, look_up: Callable[[str], Any]) -> Any:
    value = encoded if isinstance(encoded, bytes) else decode(encoded, look_up)
    if isinstance(value, dict):
        parts = (part if isinstance(part, Media) else _PARTS[part.pop("type")](**part) for part in value["parts"])
        return Message(value["role"], tuple(parts))
    return value


def dump(record: Any) -> Document:
    """A dataclass without the fields that are at their defaults."""
    return {
        name: value
        for name, default in _defaults(record.__class__)
        if (value := getattr(record, name)) is not default and (type(value) is not type(default) or value != default)
    }


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in fields(kind)]


def dump_header(results: Results) -> Document:
    """All but the rows, the trials, the scorers and the payments."""
    own = ("id", "name", "created", "repeats", "stops_early", "notes", "metadata", "commit")
    roles = ("columns", "inputs", "expected", "id_column", "cluster_by")
    return {name: getattr(results, name) for name in own} | {
        "state": "unfinished" if results.state == "running" else results.state,
        "variants": [asdict(variant) for variant in results.variants],
        "cases": {name: getattr(results.cases, name) for name in roles},
        "draws": dump_draws(results.draws),
        "pair_draws": dump_pair_draws(results.pair_draws),
        "stopped_early": results.stopped_early,
        "is_watched": results.is_watched,
    }


def load_header(header: Document, cases: Cases, scorers: list[ScorerInfo], payments: Sequence[Payment]) -> Results:
    """Results whose trials have yet to be filled in."""
    parts: Document = {
        "cases": cases,
        "variants": [VariantInfo(**_known_fields(VariantInfo, variant)) for variant in header["variants"]],
        "scorers": scorers,
        "payments": payments,
        "draws": load_draws(header.get("draws", [])),
        "pair_draws": load_pair_draws(header.get("pair_draws", [])),
    }
    return Results(**header | parts)


def dump_draws(draws: Iterable[Draw]) -> list[Document]:
    return [vars(draw) | {"trials": None if draw.trials is None else [*map(list, draw.trials)]} for draw in draws]


def load_draws(documents: list[Document]) -> list[Draw]:
    draws = []
    for one in documents:
        trials = None if one["trials"] is None else tuple(starmap(DrawnTrial, one["trials"]))
        draws.append(Draw(one["labels"], one["variant"], one["population"], trials))
    return draws


def dump_pair_draws(draws: Iterable[PairDraw]) -> list[Document]:
    dumped = []
    for draw in draws:
        pairs = [[case, list(outputs), *numbers, list(asked)] for case, outputs, *numbers, asked in draw.pairs]
        rest = [[case, list(outputs), share] for case, outputs, share in draw.rest]
        dumped.append(vars(draw) | {"variants": list(draw.variants), "pairs": pairs, "rest": rest})
    return dumped


def load_pair_draws(documents: list[Document]) -> list[PairDraw]:
    draws = []
    for one in documents:
        parts = ([case, tuple(outputs), *numbers, tuple(asked)] for case, outputs, *numbers, asked in one["pairs"])
        pairs = tuple(starmap(DrawnPair, parts))
        rest = tuple((case, tuple(outputs), share) for case, outputs, share in one["rest"])
        tuples: Document = {"variants": tuple(one["variants"]), "pairs": pairs, "rest": rest}
        draws.append(PairDraw(**one | tuples))
    return draws


def _known_fields(kind: Any, document: Document) -> Document:
    """An earlier release may have saved a field that is no longer used."""
    return {name: document[name] for name, _ in _defaults(kind) if name in document}


def load_scorer(document: Document) -> ScorerInfo:
    scales = {name: Scale(**part) for name, part in document["scales"].items()}
    parts: Document = {"scale": Scale(**document["scale"]), "scales": scales}
    return ScorerInfo(**document | parts)


def dump_payments(payments: Iterable[Payment]) -> list[Any]:
    """Those of one payer in one run are added up."""
    totals: dict[tuple[Payer, str], Usage] = {}
    for payer, usage, run in payments:
        totals[payer, run] = totals[payer, run] + usage if (payer, run) in totals else usage
    return [[*payer, dump(totals[payer, run]), run] for payer, run in sorted(totals)]


def load_payments(rows: list[Any]) -> list[Payment]:
    """Format 2 did not name the run."""
    return [Payment(Payer(role, name, model), Usage(**usage), *run) for role, name, model, usage, *run in rows]


def dump_summary(trial: Trial) -> Document:
    """What a verdict needs and most trials lack, each part only if it is there."""
    summary: Document = {} if trial.usage is None else {"usage": dump(trial.usage)}
    if trial.user_usage:
        summary["user_usage"] = dump(trial.user_usage)
    if trial.is_cut_off:
        summary["is_cut_off"] = True
    if trial.calls_tools:
        summary["calls_tools"] = True
    if trial.earlier_errors:
        summary["earlier_errors"] = list(trial.earlier_errors)
    if trial.logged_scores:
        summary["logged_scores"] = {name: dump(score) for name, score in trial.logged_scores.items()}
    return summary


def load_summary(summary: Document) -> dict[str, Any]:
    """The fields of a `Trial` that `SUMMARY` names."""
    return {
        "usage": _load_usage(summary),
        "user_usage": _load_usage(summary, "user_usage"),
        "is_cut_off": summary.get("is_cut_off", False),
        "calls_tools": summary.get("calls_tools", False),
        "earlier_errors": tuple(summary.get("earlier_errors", ())),
        "logged_scores": load_scores(summary.get("logged_scores", {})) or None,
    }


def dump_details(details: Details, contents: Contents) -> Document:
    """All but the output."""
    document: Document = {name: text for name in ("traceback", "reasoning") if (text := getattr(details, name))}
    if details.spans:
        document["spans"] = [_dump_span(span, contents) for span in details.spans]
    return document


def load_details(output: Any, document: Document) -> Details:
    spans = tuple(Span(**span | {"usage": _load_usage(span)}) for span in document.get("spans", ()))
    return Details(output, spans, document.get("traceback"), document.get("reasoning"))


def dump_result(result: ScorerResult) -> Document:
    scores = {name: dump(score) for name, score in result.scores.items()}
    return dump(result) | {"scores": scores} | ({"usage": dump(result.usage)} if result.usage else {})


def load_result(document: Document) -> ScorerResult:
    parts: Document = {"scores": load_scores(document["scores"]), "usage": _load_usage(document)}
    return ScorerResult(**document | parts)


def dump_record(trial: Trial, details: Details) -> Document:
    """A trial that stands by itself, apart from its key and its output. `contents` holds what it refers to."""
    contents = Contents()
    document = dump_details(details, contents)
    scored = {name: dump_result(trial.scored[name]) for name in sorted(trial.scored)}
    own = {name: getattr(trial, name) for name in _TRIAL_FIELDS}
    return own | dump_summary(trial) | {"scored": scored, "details": document, "contents": dict(contents)}


def load_record(
    case: int, variant: str, repeat: int, output: Any, record: Document, files: Mapping[str, bytes] = {}
) -> Trial:
    """`files` has the media that was taken out of the record's contents."""
    look_up = resolver(lambda reference: record["contents"].get(reference) or files[reference])
    details = load_details(output, decode(encode(record["details"]), look_up) if record["details"] else {})
    facts = {name: record[name] for name in _TRIAL_FIELDS} | load_summary(record)
    facts["calls_tools"] = details.calls_tools  # Format 2 did not say.
    scored = {name: load_result(result) for name, result in record["scored"].items()}
    return Trial(case, variant, repeat, **facts, scored=scored, source=details)


def same_results(left: Results, right: Results) -> bool:
    """Whether both would be saved alike. Unlike `==`, this takes NaN to equal NaN."""
    return all(starmap(eq, zip_longest(_as_saved(left), _as_saved(right))))


def _as_saved(results: Results) -> Iterator[str]:
    scorers = [*map(asdict, results.scorers)]
    yield encode_redacted([dump_header(results), scorers, dump_payments(results.payments), results.cases.ids])
    yield from map(encode_redacted, results.cases.rows)
    for trial, details in zip(results.trials, results.table.details(), strict=True):
        yield encode_redacted([details.output, dump_record(trial, details)])


def _dump_span(span: Span, contents: Contents) -> Document:
    document = dump(span) | ({"usage": dump(span.usage)} if span.usage else {})
    return document | {name: contents.shared(document[name]) for name in ("input", "output") if name in document}


def _load_usage(document: Document, key: str = "usage") -> Usage | None:
    return Usage(**document[key]) if key in document else None


def load_scores(documents: dict[str, Document]) -> dict[str, Score]:
    return {name: Score(**{"value": None} | score) for name, score in documents.items()}
