"""Outputs that are JSON or lists."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from evalbench._util.names import listing
from evalbench._util.parsing import as_list, read_json
from evalbench._util.values import shorten, tidy
from evalbench.models.schemas import Schema
from evalbench.scorers.base import UNIT, Scorer
from evalbench.types.results import Scale
from evalbench.types.trial import OWN_NAME, Score

_ABSENT = object()


@dataclass(repr=False, kw_only=True)
class valid_json(Scorer):
    """Whether the whole output parses as JSON, as it would have to for the code that reads it.

    Args:
        allow_fence: Accept JSON in a Markdown code fence.
    """

    allow_fence: bool = False
    scale, blocks = UNIT, False

    def __call__(self, output: Any) -> Score:
        try:
            read_json(output, allow_fence=self.allow_fence)
        except ValueError as error:
            return Score(False, f"not JSON: {error}")
        return Score(True)


@dataclass(repr=False)
class json_schema(Scorer):
    """Whether the output is JSON that fits a schema. The reason names the field that does not.

    Args:
        schema: A JSON Schema as a dict, or a pydantic model.
        allow_fence: Accept JSON in a Markdown code fence.
    """

    schema: Mapping[str, Any] | type
    _: KW_ONLY
    allow_fence: bool = False
    scale = UNIT

    def __post_init__(self) -> None:
        self._schema = Schema(self.schema)

    def __call__(self, output: Any) -> Score:
        try:
            value = read_json(output, allow_fence=self.allow_fence)
        except ValueError as error:
            return Score(False, f"not JSON: {error}")
        problem = self._schema.problem(value)
        return Score(problem is None, problem)


@dataclass(repr=False, kw_only=True)
class json_match(Scorer):
    """The share of the expected object's fields that the output has right. Extra fields do not count.

    Nested fields go by their path, such as `address.city`. A list must match as a whole, in order. Either
    side may be a dict or JSON text, and `"1"` is not `1`.

    Args:
        only: The paths to check. By default, all.
        per_field: Also give each field a pass/fail score of its own, named by its path.
        ignore_case: Ignore letter case in text values.
    """

    only: Sequence[str] | None = None
    per_field: bool = False
    ignore_case: bool = False
    scale, blocks = UNIT, False

    def __call__(self, output: Any, expected: Any) -> dict[str, Score] | Score | None:
        if expected in (None, ""):
            return None
        wanted = {path: value for path, value in _leaves(read_json(expected, allow_fence=True)) if self._checks(path)}
        if not wanted:
            return None
        try:
            given = dict(_leaves(read_json(output, allow_fence=True)))
        except ValueError:
            given = {}
        fields = {path: self._field(given.get(path, _ABSENT), value) for path, value in wanted.items()}
        wrong = [f"{path}: {score.reason}" for path, score in fields.items() if not score.value]
        whole = Score(1 - len(wrong) / len(fields), shorten("; ".join(wrong), 500) or None)
        return {OWN_NAME: whole} | fields if self.per_field else whole

    def _checks(self, path: str) -> bool:
        names = [self.only] if isinstance(self.only, str) else self.only
        return names is None or any(f"{path}.".startswith(f"{name}.") for name in names)

    def _field(self, given: Any, wanted: Any) -> Score:
        if given is _ABSENT:
            return Score(False, "missing")
        if comparable(given, self.ignore_case) == comparable(wanted, self.ignore_case):
            return Score(True)
        return Score(False, f"got {shorten(repr(given), 80)}, expected {shorten(repr(wanted), 80)}")


def comparable(value: Any, ignore_case: bool = False) -> Any:
    """JSON data in a form that can be hashed, in which 1 equals 1.0 but not true."""
    if isinstance(value, dict):
        return frozenset((key, comparable(item, ignore_case)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(comparable(item, ignore_case) for item in value)
    if isinstance(value, bool):
        return bool, value
    return tidy(value, ignore_case) if isinstance(value, str) else value


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    else:
        yield path or "(whole)", value


@dataclass(repr=False, kw_only=True)
class precision_recall(Scorer):
    """Three scores for a list against the expected list: `f1`, `precision` and `recall`.

    Order does not count, and repeats do. Text is read as a JSON list, or else as an item on each line or
    between commas. An empty list is perfect against an empty one, and scores 0 against any other.

    Args:
        ignore_case: Let `paris` match `Paris`.
    """

    ignore_case: bool = True
    scale, blocks = UNIT, False

    @property
    def scales(self) -> Mapping[str, Scale]:
        return dict.fromkeys(["f1", "precision", "recall"], UNIT)

    def __call__(self, output: Any, expected: Any) -> dict[str, Score] | None:
        if expected is None:
            return None
        given, wanted = self._items(output), self._items(expected)
        right, either = (given & wanted).total(), given.total() + wanted.total()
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
            for item in as_list(value)
        )
        return Counter(filter(None, texts))
