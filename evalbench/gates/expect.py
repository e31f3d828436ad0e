"""`expect`: assertions for outputs that are never exactly the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evalbench import scorers
from evalbench._util.names import unique
from evalbench._util.reasoning import split_reasoning
from evalbench._util.values import as_text, plain
from evalbench.core.scores import Score
from evalbench.engine.single_trial import score_once
from evalbench.errors import UsageError
from evalbench.models.embedders import Embeddings
from evalbench.scorers.similarity import check_fraction
from evalbench.scorers.text import quoted
from evalbench.tracing.trace import current_trace

_ROUNDING = 1e-9


@dataclass(frozen=True)
class expect:
    """Assert something about an output, and record the score if a run or a marked test is under way.

        eb.expect(answer).to_be_relative_close_to("The capital is Paris.")
        eb.expect(answer).to_pass(eb.scorers.token_f1(), expected="Paris", min=0.5)

    Each method raises an `AssertionError` that says what is wrong, or else returns this object, so that you can chain
    calls. Reasoning between tags such as `<think>` is no part of what is checked.
    """

    value: Any

    def to_be_relative_close_to(self, expected: Any, *, max_distance: float = 0.1) -> "expect":
        """Assert at most `max_distance` edits for each character of the longer text. Case and spaces count."""
        from rapidfuzz.distance.Levenshtein import normalized_distance

        __tracebackhide__ = True
        check_fraction("max_distance", max_distance)
        distance = normalized_distance(as_text(self._answer()), as_text(expected))
        return self._check("relative_distance", _distance(distance, expected), None, max_distance)

    def to_be_absolute_close_to(self, expected: Any, *, max_distance: int = 3) -> "expect":
        """Assert at most `max_distance` inserted, deleted or replaced characters. Case and spaces count."""
        from rapidfuzz.distance.Levenshtein import distance

        __tracebackhide__ = True
        edits = distance(as_text(self._answer()), as_text(expected))
        return self._check("edit_distance", _distance(edits, expected), None, max_distance)

    def to_be_semantic_close_to(
        self, expected: Any, *, min_similarity: float = 0.8, model: Embeddings = "local"
    ) -> "expect":
        """Assert that the embeddings have a cosine similarity of at least `min_similarity`. See `scorers.semantic`."""
        __tracebackhide__ = True
        check_fraction("min_similarity", min_similarity)
        return self.to_pass(scorers.semantic(model=model), expected=expected, min=min_similarity)

    def to_be_more_similar_to(
        self, expected: Any, *, than: str | Sequence[str], model: Embeddings = "local"
    ) -> "expect":
        """Assert that the output is nearer in meaning to `expected` than to each of the texts in `than`."""
        __tracebackhide__ = True
        return self.to_pass(scorers.more_similar(than, model=model), expected=expected)

    def to_pass(
        self, scorer: Callable[..., Any], *, min: float | None = None, max: float | None = None, **values: Any
    ) -> "expect":
        """Assert that a pass/fail scorer passes, or that a numeric score lies between `min` and `max`.

        Args:
            **values: What else the scorer asks for, such as `expected="Paris"` or `context=...`.
        """
        __tracebackhide__ = True
        scores = score_once(scorer, self._answer(), values)
        for name, score in scores.items():
            self._record(name, score)
        for name, score in scores.items():
            self._assert(name, score, min, max)
        return self

    def _answer(self) -> Any:
        __tracebackhide__ = True
        value = plain(self.value)
        reasoning, answer = split_reasoning(value) if type(value) is str else (None, value)
        if reasoning is not None and not answer:
            raise AssertionError("There is no answer: the output is all reasoning.")
        return answer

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
        if isinstance(value, str) or (isinstance(value, float) and least is None and most is None):
            raise UsageError(f"{name} gives {value!r}, which is no pass or fail. Bound a number with min= or max=.")
        if problem := shortfall(score, least, most):
            reason = f"\n  reason: {score.reason}" if score.reason else ""
            raise AssertionError(f"{name} {problem}\n  output: {quoted(self._answer())}{reason}")


def shortfall(score: Score, least: float | None, most: float | None) -> str | None:
    """How the score misses its bounds or, where it has none, that it is a fail."""
    if (value := score.value) is None:
        return f"has no score: {score.error or 'the scorer does not apply'}"
    if isinstance(value, str):
        return f"is {value!r}, which is no number"
    if least is None and most is None:
        return None if value == (score.higher_is_better is not False) else "failed"
    if least is not None and value < least - _ROUNDING:
        return f"is {value:.3g}, below the minimum of {least:g}"
    if most is not None and value > most + _ROUNDING:
        return f"is {value:.3g}, above the maximum of {most:g}"
    return None


def _distance(distance: float, expected: Any) -> Score:
    return Score(float(distance), f"expected {quoted(expected)}" if distance else None, higher_is_better=False)
