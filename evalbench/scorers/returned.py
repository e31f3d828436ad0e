"""From whatever a scorer returns to named scores, also as LangSmith, openevals and autoevals return them."""

from collections.abc import Mapping
from typing import Any

from evalbench._util.names import unique
from evalbench._util.values import printable
from evalbench.core.results import ScorerInfo
from evalbench.core.scores import OWN_NAME, Score, read_score

_RECORD_KEYS = {
    *("key", "name", "score", "value", "comment", "reason", "reasoning", "metadata", "error"),
    *("correction", "evaluator_info", "feedback_config", "source_run_id", "target_run_id", "extra"),
}


def read_scores(returned: Any, scorer: ScorerInfo, *, is_named: bool) -> dict[str, Score]:
    """Another library's lone record brings a name of its own, which yields to one that the user chose."""
    if returned is None:
        return {}
    if type(returned) in (bool, float, int, str, Score):
        return {OWN_NAME: read_score(returned, scorer.scale)}
    values: Any = _foreign_scores(returned)
    if values is None:
        values = returned if isinstance(returned, Mapping) else {OWN_NAME: returned}
    elif is_named and len(values) == 1:
        values = {OWN_NAME: values.popitem()[1]}
    return {
        printable(str(name)): read_score(value, scorer.scales.get(name, scorer.scale)) for name, value in values.items()
    }


def _foreign_scores(returned: Any) -> dict[str, Score] | None:
    """`None` if this is not one of their records, or a list of them."""
    if isinstance(returned, Mapping) and set(returned) == {"results"}:
        returned = returned["results"]
    records = [_record(item) for item in (returned if isinstance(returned, list) else [returned])]
    if not records or None in records:
        return None
    scores: dict[str, Score] = {}
    for record in filter(None, records):
        # openevals calls every judge's key "score", which says nothing.
        key = record.get("key") or record.get("name") or "score"
        scores[unique(OWN_NAME if key == "score" and len(records) == 1 else str(key), scores)] = _score(record)
    return scores


def _record(item: Any) -> Mapping[str, Any] | None:
    if isinstance(item, Mapping):
        has_score = "score" in item or ("key" in item and "value" in item)
        return (
            item
            if has_score and ("key" in item or set(item) <= _RECORD_KEYS) and not isinstance(item.get("score"), Score)
            else None
        )
    if hasattr(item, "score") and (hasattr(item, "key") or hasattr(item, "name")):
        return {name: getattr(item, name) for name in _RECORD_KEYS if hasattr(item, name)}
    return None


def _score(record: Mapping[str, Any]) -> Score:
    metadata = dict(record.get("metadata") or {})
    reason = record.get("comment") or record.get("reason") or record.get("reasoning") or metadata.pop("rationale", None)
    value = record.get("value") if record.get("score") is None else record["score"]
    return Score(value, reason, metadata or None, str(record["error"]) if record.get("error") else None)
