"""Outputs that are JSON or lists."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from evalbench._util.literals import as_structure
from evalbench._util.names import listing
from evalbench._util.parsing import as_list, read_json
from evalbench._util.values import shorten, tidy
from evalbench.core.cases import Cases
from evalbench.core.scores import OWN_NAME, Score
from evalbench.models.schemas import Schema
from evalbench.scorers.base import UNIT, ScorerDescription
from evalbench.scorers.equality import equal, json_data
from evalbench.scorers.fields import NoAnswer, OutputScorer

_ABSENT = object()


def _not_json(error: ValueError) -> NoAnswer:
    return NoAnswer(f"the output is not JSON ({error})")


@dataclass(repr=False, kw_only=True)
class valid_json(OutputScorer):
    """Whether the whole output parses as JSON, as it would have to for the code that reads it.

    Args:
        allow_fence: Accept JSON in a Markdown code fence.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    allow_fence: bool = False

    def check(self, answer: Any, expected: Any) -> Score:
        try:
            read_json(answer, allow_fence=self.allow_fence)
        except ValueError as error:
            return _not_json(error).score(False)
        return Score(True)


@dataclass(repr=False)
class json_schema(OutputScorer):
    """Whether the output is JSON that fits a schema. The reason names the field that does not.

    Args:
        schema: A JSON Schema as a dict, or a pydantic model.
        allow_fence: Accept JSON in a Markdown code fence.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    schema: Mapping[str, Any] | type
    _: KW_ONLY
    allow_fence: bool = False
    version = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._schema = Schema(self.schema)

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), blocks=True)

    def check(self, answer: Any, expected: Any) -> Score:
        try:
            value = read_json(answer, allow_fence=self.allow_fence)
        except ValueError as error:
            return _not_json(error).score(False)
        problem = self._schema.problem(json_data(value))
        return Score(problem is None, problem)


@dataclass(repr=False, kw_only=True)
class json_match(OutputScorer):
    """The share of the expected object's fields that the output has right. Extra fields do not count.

    Nested fields go by their path, such as `address.city`. A list must match as a whole, in order. Either
    side may be a dict or JSON text, and `"1"` is not `1`. A `Decimal` equals its number, and a date its ISO text.

    Args:
        only: The paths to check. By default, all.
        per_field: Also give each field a pass/fail score of its own, named by its path.
        ignore_case: Ignore letter case in text values.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    only: Sequence[str] | None = None
    per_field: bool = False
    ignore_case: bool = False
    needs_expected = True
    version = 2

    def check(self, answer: Any, expected: Any) -> dict[str, Score] | Score | None:
        if expected in (None, ""):
            return None
        wanted = {path: value for path, value in _leaves(self._read(as_structure(expected))) if self._checks(path)}
        if not wanted:
            return None
        try:
            given = dict(_leaves(self._read(answer)))
            lack = None
        except ValueError as error:
            given = {}
            lack = _not_json(error)
        if not lack and given.keys().isdisjoint(wanted):
            lack = NoAnswer(f"the output lacks {listing(wanted, 10)}")
        fields = {path: self._field(given.get(path, _ABSENT), value) for path, value in wanted.items()}
        wrong = [
            f"{path}: {one.reason if path in given else 'missing'}" for path, one in fields.items() if not one.value
        ]
        share = 1 - len(wrong) / len(fields)
        whole = lack.score(share) if lack else Score(share, shorten("; ".join(wrong), 500) or None)
        return {OWN_NAME: whole} | fields if self.per_field else whole

    def _read(self, value: Any) -> Any:
        try:
            return read_json(value, allow_fence=True)
        except ValueError:
            if self.field is None:
                raise
            return value  # A field may be plain text.

    def _checks(self, path: str) -> bool:
        names = [self.only] if isinstance(self.only, str) else self.only
        return names is None or any(f"{path}.".startswith(f"{name}.") for name in names)

    def _field(self, given: Any, wanted: Any) -> Score:
        if given is _ABSENT:
            return NoAnswer("the field is missing").score(False)
        if equal(given, wanted, self.ignore_case):
            return Score(True)
        return Score(False, f"got {shorten(repr(given), 80)}, expected {shorten(repr(wanted), 80)}")


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    else:
        yield path or "(whole)", value


@dataclass(repr=False, kw_only=True)
class precision_recall(OutputScorer):
    """Three scores for a list against the expected list: `f1`, `precision` and `recall`.

    Order does not count, and repeats do. Text is read as a JSON list, or else as an item on each line or
    between commas. An empty list is perfect against an empty one, and scores 0 against any other.

    Args:
        ignore_case: Let `paris` match `Paris`.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    ignore_case: bool = True
    needs_expected = True
    version = 2

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), scales=dict.fromkeys(["f1", "precision", "recall"], UNIT))

    def check(self, answer: Any, expected: Any) -> dict[str, Score] | None:
        if expected is None:
            return None
        given = self._items(answer)
        wanted = self._items(expected)
        right = (given & wanted).total()
        either = given.total() + wanted.total()
        extra, missing = (listing(items, 10) for items in (given - wanted, wanted - given))
        return {
            "f1": Score(2 * right / either if either else 1.0),
            "precision": Score(
                right / given.total() if given else float(not wanted), f"extra: {extra}" if extra else None
            ),
            "recall": Score(
                right / wanted.total() if wanted else float(not given), f"missing: {missing}" if missing else None
            ),
        }

    def _items(self, value: Any) -> Counter[str]:
        texts = (
            tidy(json.dumps(item, sort_keys=True) if isinstance(item, dict) else item, self.ignore_case)
            for item in json_data(as_list(value))
        )
        return Counter(filter(None, texts))
