"""Limits on an output's length and on a trial's cost and latency."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from evalbench._util.formats import dollars, duration
from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.base import UNIT, Scorer, ScorerDescription, spelt
from evalbench.scorers.fields import OutputScorer


@dataclass(repr=False, kw_only=True)
class length(OutputScorer):
    """Whether the output's length lies within limits, both of which count as inside.

    Args:
        min: The least length.
        max: The greatest length.
        unit: `"characters"`, or `"words"` as separated by spaces.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    min: int | None = None
    max: int | None = None
    unit: Literal["characters", "words"] = "characters"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min is None and self.max is None:
            raise UsageError("length needs a limit, as in length(max=200).")
        if self.unit not in ("characters", "words"):
            raise UsageError(f"unit is 'characters' or 'words', not {self.unit!r}.")

    def check(self, answer: Any, expected: Any) -> Score:
        text = as_text(answer).strip()
        size = len(text.split() if self.unit == "words" else text)
        if self.min is not None and size < self.min:
            return Score(False, f"{size:,} {self.unit}, below {self.min:,}")
        if self.max is not None and size > self.max:
            return Score(False, f"{size:,} {self.unit}, above {self.max:,}")
        return Score(True)


class _UsageLimit(Scorer):
    scale = UNIT

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), blocks=False, subjects=[spelt(self, only=())])


@dataclass(repr=False)
class max_cost(_UsageLimit):
    """Whether the trial cost at most this many dollars. An unknown cost is a scorer error, never a pass."""

    dollars: float

    def __call__(self, cost: float | None) -> Score:
        if cost is None:
            return Score(None, error="The trial's cost is unknown, so the limit cannot be checked.")
        passed = cost <= self.dollars
        return Score(passed, None if passed else f"cost {dollars(cost)}, above {dollars(self.dollars)}")


@dataclass(repr=False)
class max_latency(_UsageLimit):
    """Whether the trial took at most this many seconds. A cached reply counts as long as it first took."""

    seconds: float

    def __call__(self, latency: float | None) -> Score:
        if latency is None:
            return Score(None, error="The trial's latency is unknown, so the limit cannot be checked.")
        passed = latency <= self.seconds
        return Score(passed, None if passed else f"took {duration(latency)}, above {duration(self.seconds)}")
