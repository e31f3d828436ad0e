"""`expect`: assertions for outputs that are never exactly the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evalbench import scorers
from evalbench._util.names import unique
from evalbench._util.values import as_text, plain
from evalbench.engine.one_off import score_once
from evalbench.errors import UsageError
from evalbench.models.embedders import Embeddings
from evalbench.scorers.similarity import check_fraction
from evalbench.scorers.text import quoted
from evalbench.tracing.trace import current_trace
from evalbench.types.scores import Score

_ROUNDING = 1e-9


@dataclass(frozen=True)
class expect:
    """Assert something about an output, and record the score if a run or a marked test is under way.

        eb.expect(answer).to_be_relative_close_to("The capital is Paris.")
        eb.expect(answer).to_pass(eb.scorers.token_f1(), expected="Paris", min=0.5)

    Each matcher raises an `AssertionError` that says why, or else returns this, so that they can be chained.
    """

    value: Any

    def to_be_relative_close_to(self, expected: Any, *, max_distance: float = 0.1) -> "expect":
        """At most this many edits for each character of the longer text. Case and spaces count."""
        from rapidfuzz.distance.Levenshtein import normalized_distance

        __tracebackhide__ = True
        check_fraction("max_distance", max_distance)
        distance = normalized_distance(as_text(plain(self.value)), as_text(expected))
        return self._check("relative_distance", _distance(distance, expected), None, max_distance)

    def to_be_absolute_close_to(self, expected: Any, *, max_distance: int = 3) -> "expect":
        """At most this many characters to insert, delete or replace. Case and spaces count."""
        from rapidfuzz.distance.Levenshtein import distance

        __tracebackhide__ = True
        edits = distance(as_text(plain(self.value)), as_text(expected))
        return self._check("edit_distance", _distance(edits, expected), None, max_distance)

    def to_be_semantic_close_to(
        self, expected: Any, *, min_similarity: float = 0.8, model: Embeddings = "local"
    ) -> "expect":
        """At least this cosine similarity between the embeddings. See `scorers.semantic`."""
        __tracebackhide__ = True
        check_fraction("min_similarity", min_similarity)
        return self.to_pass(scorers.semantic(model=model), expected=expected, min=min_similarity)

    def to_be_more_similar_to(
        self, expected: Any, *, than: str | Sequence[str], model: Embeddings = "local"
    ) -> "expect":
        """Nearer in meaning to `expected` than to each of the texts in `than`."""
        __tracebackhide__ = True
        return self.to_pass(scorers.more_similar(than, model=model), expected=expected)

    def to_pass(
        self, scorer: Callable[..., Any], *, min: float | None = None, max: float | None = None, **values: Any
    ) -> "expect":
        """Any scorer: a pass/fail one must pass, and a numeric one must lie within `min` and `max`.

        Args:
            **values: What else the scorer asks for, such as `expected="Paris"` or `context=...`.
        """
        __tracebackhide__ = True
        scores = score_once(scorer, self.value, values)
        for name, score in scores.items():
            self._record(name, score)
        for name, score in scores.items():
            self._assert(name, score, min, max)
        return self

    def _check(self, name: str, score: Score, least: float | None, most: float | None) -> "expect":
        __tracebackhide__ = True
        self._record(name, score)
        self._assert(name, score, least, most)
        return self

    def _record(self, name: str, score: Score) -> None:
        if (trace := current_trace()) is not None:
            trace.scores[unique(name, trace.scores)] = score
            trace.output = self.value if trace.output is None else trace.output

    def _assert(self, name: str, score: Score, least: float | None, most: float | None) -> None:
        __tracebackhide__ = True
        value = score.value
        if value is None:
            problem = f"has no grade: {score.error or 'the scorer does not apply'}"
        elif isinstance(value, bool) and least is None and most is None:
            problem = "" if value == (score.higher_is_better is not False) else "failed"
        elif isinstance(value, str) or (least is None and most is None):
            raise UsageError(f"{name} gives {value!r}, which is no pass or fail. Bound a number with min= or max=.")
        elif least is not None and value < least - _ROUNDING:
            problem = f"is {value:.3g}, below the minimum of {least:g}"
        else:
            problem = (
                f"is {value:.3g}, above the maximum of {most:g}"
                if most is not None and value > most + _ROUNDING
                else ""
            )
        if problem:
            reason = f"\n  reason: {score.reason}" if score.reason else ""
            raise AssertionError(f"{name} {problem}\n  output: {quoted(plain(self.value))}{reason}")


def _distance(distance: float, expected: Any) -> Score:
    return Score(float(distance), f"expected {quoted(expected)}" if distance else None, higher_is_better=False)
