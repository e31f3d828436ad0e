"""One trial and everything recorded about it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "failed", "unavailable", "not_run"]
ScoreValue = bool | float | str | None

TRIAL_COLUMNS = (
    *("case", "variant", "repeat", "status", "output", "error"),
    *("latency", "input_tokens", "output_tokens", "cost", "cached", "tool_calls"),
)
OWN_NAME = ""
"""The key in `ScorerResult.scores` of a lone grade, which takes its scorer's name."""


@dataclass(slots=True)
class Score:
    """A grade with the reason for it. Return one from a scorer: `Score(False, "names the wrong city")`.

    Args:
        value: A bool, a number, a label, or `None` for "does not apply".
        reason: Shown beside the grade, and in the column `<name>.reason`.
        metadata: Anything else worth keeping, such as a judge's probabilities.
        error: Why there is no grade. It leaves a gap, as when the scorer raises.
        higher_is_better: The direction of a score that a task logs. A scorer declares it with `@scorer`.
    """

    value: ScoreValue
    reason: str | None = None
    metadata: dict[str, Any] | None = None
    error: str | None = None
    higher_is_better: bool | None = None


@dataclass(slots=True)
class ToolCall:
    """One use of a tool by the system under test."""

    name: str
    arguments: Any = None
    result: Any = None
    error: str | None = None
    id: str | None = None


@dataclass(slots=True)
class ModelCall:
    """One answered request to a model. A cache hit carries the first call's time and cost."""

    model: str
    seconds: float = 0.0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    cached: bool = False
    finish_reason: str | None = None
    prompt: Any = None
    reply: str | None = None
    cached_tokens: int | None = None


@dataclass(slots=True)
class ScorerResult:
    """What one scorer made of one trial."""

    scores: dict[str, Score]
    error: str | None = None
    calls: Sequence[ModelCall] = ()


PASSED, FAILED = (ScorerResult({OWN_NAME: Score(value)}) for value in (True, False))
"""Most gradings are a bare pass or fail, and no grading is changed once it is made, so those are shared."""


@dataclass(slots=True)
class Trial:
    """One case × one variant × one repeat. `case` is a position in the experiment's cases."""

    case: int
    variant: str
    repeat: int
    status: Status = "not_run"
    output: Any = None
    error: str | None = None
    traceback: str | None = None
    started: float | None = None
    latency: float | None = None
    calls: Sequence[ModelCall] = ()
    tool_calls: Sequence[ToolCall] = ()
    logged_outputs: Mapping[str, Any] | None = None
    logged_scores: Mapping[str, Score] | None = None
    scored: dict[str, ScorerResult] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        """Whether the task had its chance. Running a failed trial again would be best-of-two."""
        return self.status in ("ok", "failed")

    @property
    def input_tokens(self) -> float | None:
        return total(call.input_tokens for call in self.calls) if self.calls else None

    @property
    def output_tokens(self) -> float | None:
        return total(call.output_tokens for call in self.calls) if self.calls else None

    @property
    def tokens(self) -> float | None:
        return total([self.input_tokens, self.output_tokens])

    @property
    def cost(self) -> float | None:
        return total(call.cost for call in self.calls) if self.calls else None

    @property
    def cached(self) -> bool:
        return bool(self.calls) and all(call.cached for call in self.calls)


def total(amounts: Iterable[float | None]) -> float | None:
    """The sum, which is unknown if any part is."""
    result: float = 0
    for amount in amounts:
        if amount is None:
            return None
        result += amount
    return result


def spent(calls: Iterable[ModelCall]) -> float | None:
    """The dollars really paid for these calls."""
    return total(call.cost for call in calls if not call.cached)
