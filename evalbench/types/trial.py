"""One trial and everything recorded about it."""

import hashlib
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, Literal

from evalbench._util.codec import encode
from evalbench.types.messages import Usage, total_usage
from evalbench.types.scores import Score, ScorerResult
from evalbench.types.spans import Span

Status = Literal["ok", "failed", "unavailable", "not_run"]
_UNSCORED: Mapping[str, ScorerResult] = {}

TRIAL_COLUMNS = (
    *("case", "variant", "repeat", "status", "output", "error"),
    *("latency", "input_tokens", "output_tokens", "cost", "cached", "tool_calls"),
)


@dataclass(frozen=True, slots=True)
class Details:
    """The large parts of a trial. `reasoning` is what stood between reasoning tags in the output."""

    output: Any = None
    spans: Sequence[Span] = ()
    traceback: str | None = None
    reasoning: str | None = None


Source = Details | Callable[[int], Details]


@dataclass(slots=True)
class Trial:
    """One case × one variant × one repeat. `case` is a position in the experiment's cases.

    The fields are all that a verdict needs. Details may stay on disk: `source` is then the function that reads them
    from `source_key`, each time that they are asked for. `row` is the trial's row in the store.
    """

    case: int
    variant: str
    repeat: int
    status: Status = "not_run"
    error: str | None = None
    started: float | None = None
    ended: float | None = None
    latency: float | None = None
    usage: Usage | None = None
    user_usage: Usage | None = None
    is_cut_off: bool = False
    logged_scores: Mapping[str, Score] | None = None
    scored: Mapping[str, ScorerResult] = field(default_factory=lambda: _UNSCORED)
    """By scorer. Trials share these, so one is replaced and never changed."""
    source: Source = Details()
    source_key: int = 0
    row: int = 0
    earlier_errors: tuple[str, ...] = ()
    """Of the attempts that failed before this one."""

    @property
    def details(self) -> Details:
        return self.source if isinstance(self.source, Details) else self.source(self.source_key)

    @details.setter
    def details(self, details: Details) -> None:
        self.source = details
        if details.spans:
            self.usage = total_usage(span.usage for span in details.spans)
            self.is_cut_off = any(span.finish_reason == "length" for span in details.spans)

    def __copy__(self) -> "Trial":
        return Trial(*_field_values(self))  # Several times faster than the default, or `replace`.

    def set_result(self, scorer: str, result: ScorerResult) -> None:
        self.scored = {**self.scored, scorer: result}

    def drop_results(self, scorers: Container[str]) -> None:
        if any(name in scorers for name in self.scored):
            self.scored = {name: result for name, result in self.scored.items() if name not in scorers}

    @property
    def finished(self) -> bool:
        """Whether the task had its chance. Running a failed trial again is best-of-two, so it must be asked for."""
        return self.status in ("ok", "failed")

    @property
    def output(self) -> Any:
        return self.details.output

    @property
    def spans(self) -> Sequence[Span]:
        return self.details.spans

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        return [
            {"name": span.name, "arguments": span.input, "result": span.output, "error": span.error, "id": span.call_id}
            for span in self.spans
            if span.kind == "tool"
        ]

    @property
    def logged(self) -> dict[str, Any]:
        return {span.name: span.output for span in self.spans if span.is_logged}

    @property
    def last_reply(self) -> Span | None:
        return next((span for span in reversed(self.spans) if span.kind == "model" and span.output is not None), None)

    @property
    def reasoning(self) -> str | None:
        """What the model thought on its way to the output."""
        return self.details.reasoning or ((reply := self.last_reply) and reply.output.reasoning) or None

    @property
    def output_hash(self) -> str:
        """Stands for what a person who labels the trial sees: its output, and the tools that it called."""
        seen = [self.output, [[call["name"], call["arguments"]] for call in self.tool_calls]]
        return hashlib.sha256(encode(seen).encode()).hexdigest()[:32]

    @property
    def input_tokens(self) -> int | None:
        return self.usage.input_tokens if self.usage else None

    @property
    def output_tokens(self) -> int | None:
        return self.usage.output_tokens if self.usage else None

    @property
    def tokens(self) -> int | None:
        given, written = self.input_tokens, self.output_tokens
        return None if given is None or written is None else given + written

    @property
    def cost(self) -> float | None:
        return self.usage.cost if self.usage else None

    @property
    def cached(self) -> bool:
        return self.usage is not None and self.usage.cached_calls == self.usage.calls > 0


_field_values = attrgetter(*(field.name for field in fields(Trial)))


def changing(change: Callable[[Details], Details]) -> Callable[[Source], Source]:
    """`change` for trials' sources. Details that are on disk stay there, and are changed when they are read."""

    @cache
    def when_read(read: Callable[[int], Details]) -> Callable[[int], Details]:
        return lru_cache(maxsize=1)(lambda key: change(read(key)))

    return lambda source: change(source) if isinstance(source, Details) else when_read(source)
