"""Ranked ids against the relevant ones, by the definitions of trec_eval."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

from evalbench._util.literals import as_structure
from evalbench._util.names import listing, require_count
from evalbench._util.parsing import as_list, read_json
from evalbench._util.values import plain, tidy
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.fields import NoAnswer, OutputScorer, final_reply, value_at
from evalbench.scorers.text import field_hint, quoted

BEST_POSSIBLE = "best_possible"
"""In a score's metadata: what a perfect ranking would get on the case."""

_ID_KEYS = ("id", "doc_id", "docid", "document_id", "corpus_id", "corpus-id", "_id", "id_")
_ID_PATHS = [f"{place}{key}" for place in ("", "metadata.", "node.") for key in _ID_KEYS]
_RELEVANCE_KEYS = ("relevance", "grade", "rel", "score")
_WHOLE_NUMBER = re.compile(r"\A(-?\d+)\.0\Z")
_BRACKETED = re.compile(r"\[([^\[\]]*+)\]")


@dataclass(repr=False)
class RankingScorer(OutputScorer):
    k: int | None = None
    _: KW_ONLY
    id: str | None = None
    needs_expected = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None:
            require_count("k", self.k)

    @property
    def name(self) -> str:
        measure = type(self).__name__.removesuffix("_at")
        return measure if self.k is None else f"{measure}_at_{self.k}"

    @abstractmethod
    def measure(self, gains: list[float], ideal: list[float]) -> float:
        """From the relevance of the first k results, and that of all relevant ids, the highest first."""

    def answer_in(self, output: Any, logged: Mapping[str, Any] | None) -> list[str]:
        ranking = _parsed(final_reply(super().answer_in(output, logged)))
        if ranking is None:
            raise NoAnswer("the output holds no ranking")
        if isinstance(ranking, set):
            raise NoAnswer("the output is a set, which has no order")
        if isinstance(ranking, dict) and not self._is_document(ranking):
            scores = {_key(key): score for key, score in ranking.items() if score is not None}
            if not all(map(_is_number, scores.values())):
                raise NoAnswer(f"the output is not a ranking{field_hint(ranking)}")
            return sorted(scores, key=lambda key: (scores[key], key), reverse=True)  # Ties go as in trec_eval.
        return list(dict.fromkeys(map(self._id_of, _items(ranking))))

    def check(self, answer: list[str] | None, expected: Any) -> Score | None:
        ranking = answer or []
        try:
            # One id may itself hold a comma.
            relevances = {_key(expected): 1.0} if _key(expected) in ranking else self._relevances(_parsed(expected))
        except (NoAnswer, TypeError, ValueError):
            return Score(None, error=f"The expected value {quoted(expected)} is not ids, or a dict of relevance by id.")
        if not relevances:
            return None
        relevant = {key: relevance for key, relevance in relevances.items() if self._is_relevant(relevance)}
        if not relevant:
            return Score(0.0, "no id is relevant to this case", {BEST_POSSIBLE: 0.0})
        top = ranking[: self.k]
        ideal = sorted(relevant.values(), reverse=True)
        value = self.measure([relevant.get(key, 0.0) for key in top], ideal)
        metadata = {BEST_POSSIBLE: self.measure(ideal[: self.k], ideal)}
        if ranking and all(" " in key for key in ranking) and not any(" " in key for key in relevances):
            return NoAnswer("the output holds text, and no ids").score(value, metadata)
        return Score(value, None if value == 1 else _where(relevant, ranking), metadata)

    def _is_relevant(self, relevance: float) -> bool:
        return relevance > 0

    def _relevances(self, expected: Any) -> dict[str, float]:
        if isinstance(expected, dict) and not self._is_document(expected):
            pairs: Iterable[tuple[Any, Any]] = expected.items()
        else:
            pairs = [(self._id_of(item), _relevance_of(item)) for item in _items(expected) if item is not None]
        # Parquet gives each case's dict the keys of every other, with nothing in them.
        return {
            _key(key): float(relevance)
            for key, relevance in pairs
            if relevance is not None and not math.isnan(float(relevance))
        }

    def _is_document(self, record: dict[Any, Any]) -> bool:
        return any(key in record for key in (self.id, *_ID_KEYS))

    def _id_of(self, item: Any) -> str:
        if _is_pair(item):
            item = item[0]
        if isinstance(item, str | int | float | Decimal | UUID):
            return _key(item)
        fields = getattr(item, "__dict__", None) or item
        for path in [self.id] if self.id else _ID_PATHS:
            with suppress(NoAnswer):
                if (found := value_at(fields, path)) is not None:
                    return _key(found)
        raise NoAnswer(f"the result {quoted(item)} has no {self.id or 'id'}. To say where its id is, pass id=")


def _key(id: Any) -> str:
    """pandas writes 7 as 7.0 as soon as its column has a gap."""
    return _WHOLE_NUMBER.sub(r"\1", tidy(id))


def _parsed(value: Any) -> Any:
    """Text becomes the structure that it spells or holds. A lone id stays text, so `1e5` is not 100000."""
    if not isinstance(value := as_structure(plain(value)), str):
        return value
    with suppress(ValueError):
        if isinstance(spelt := read_json(value, allow_fence=True), list | dict):
            return spelt
    if bracketed := [found for found in _BRACKETED.findall(value) if " " in value or value.startswith("[")]:
        value = bracketed[-1] if "," in bracketed[-1] else ",".join(bracketed)  # "Best: [3, 1]" or "[3] > [1]"
    ids = as_list(f"{value}\n," if "\n" in value.strip() else f"{value},")
    return [key for one in ids if (key := one.strip("\"', "))] or None


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not math.isnan(value)


def _is_pair(item: Any) -> bool:
    """An id or a document with its score. A list of two whole numbers may as well be two ids."""
    if not (isinstance(item, list | tuple) and len(item) == 2 and _is_number(item[1])):
        return False
    return isinstance(item, tuple) or not all(isinstance(part, int) for part in item)


def _relevance_of(item: Any) -> Any:
    if isinstance(item, dict):
        return next((item[key] for key in _RELEVANCE_KEYS if key in item), 1)
    return item[1] if _is_pair(item) else 1


def _where(relevant: Mapping[str, float], ranking: list[str]) -> str:
    ranks = {key: rank for rank, key in enumerate(ranking, 1) if key in relevant}
    missing = sorted(relevant.keys() - ranks.keys())
    parts: dict[str, list[Any]] = {"relevant at ranks": list(ranks.values()), "missing": missing}
    return "; ".join(f"{what}: {listing(items, 10)}" for what, items in parts.items() if items)


@dataclass(repr=False)
class _BinaryScorer(RankingScorer):
    _: KW_ONLY
    min_relevance: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if self.k is None and name.endswith("_at"):
            raise UsageError(f"{name} needs the number of results to look at, as in {name}(5).")
        if self.min_relevance is not None and self.min_relevance <= 0:
            raise UsageError(f"min_relevance must be above 0, not {self.min_relevance!r}.")

    def _is_relevant(self, relevance: float) -> bool:
        return relevance > 0 if self.min_relevance is None else relevance >= self.min_relevance


class recall_at(_BinaryScorer):
    """The share of the relevant ids that are among the first `k` results. `recall_at(5)` is called `recall_at_5`.

    The output is a list of ids or of documents, the best first, or a dict of scores by id. A repeated id counts once,
    in its first place, and 7 is the same id as "7". The expected value is one id, a list or set of them, or a dict of
    relevance levels by id. A case with none gets no score.

    Args:
        k: How many results to look at.
        id: The dotted path to a document's id, such as `"metadata.source"`. By default, `id`, `doc_id` or the like.
        min_relevance: The lowest level that counts as relevant. By default, any above 0.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    def measure(self, gains: list[float], ideal: list[float]) -> float:
        return sum(map(bool, gains)) / len(ideal)


class precision_at(_BinaryScorer):
    """The share of the first `k` places that hold a relevant id. A shorter ranking is still divided by `k`.

    `precision_at(5)` is called `precision_at_5`. The inputs and arguments are those of `recall_at`.
    """

    def measure(self, gains: list[float], ideal: list[float]) -> float:
        return sum(map(bool, gains)) / (self.k or 1)


class mrr(_BinaryScorer):
    """1 ÷ the rank of the first relevant id, or 0 if there is none. Its mean is the mean reciprocal rank.

    `mrr(10)` looks at the first ten results only, and is called `mrr_at_10`. The inputs and arguments are those of
    `recall_at`.
    """

    def measure(self, gains: list[float], ideal: list[float]) -> float:
        return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)


class ndcg(RankingScorer):
    """Normalised discounted cumulative gain: 1 if the first `k` results are the most relevant ids, in order.

    An id's gain is its relevance level, divided by log₂(rank + 1). `ndcg(10)` is called `ndcg_at_10`, and `ndcg()`
    looks at the whole ranking. The inputs, `id` and `field` are those of `recall_at`.
    """

    def measure(self, gains: list[float], ideal: list[float]) -> float:
        return _discounted(gains) / _discounted(ideal[: self.k])


def _discounted(gains: list[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
