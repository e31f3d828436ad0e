"""Something that happened in a trial."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from evalbench.core.messages import Usage

SpanKind = Literal["model", "tool", "step"]
_ERROR_TEXT = re.compile(r"\W{0,3}\w*(?:error|exception)\W?:(?! ?(?:null|none|false|\"\"))", re.IGNORECASE)


@dataclass(slots=True)
class Span:
    """A model call, a tool call or a step of your own.

    Attributes:
        id: Its number within the trial. Spans are numbered in the order in which they became known.
        parent: The `id` of the span that it happened in, if any.
        start, end: Seconds since 1970. Both are `None` for what an agent only reported afterwards, and they are
            equal for what was logged at one moment.
        wait: How many of those seconds went to evalbench's queueing and back-off.
        input, output: For a model, a list of messages and a message. For a tool, its arguments and its result.
        usage: A model call's tokens and cost.
        duration: The seconds that it took, where its times do not tell: a reply from the cache has its first call's.
        call_id: The id that a model gave to a tool call.
        is_logged: Whether it holds a value that was kept with `log_output`.
        logprobs: Each token of a model's reply with its log-probability, if the call asked for them.
        confidence: The probability of the answer in that reply.
    """

    kind: SpanKind
    name: str
    id: int = 0
    parent: int | None = None
    start: float | None = None
    end: float | None = None
    wait: float = 0.0
    input: Any = None
    output: Any = None
    error: str | None = None
    usage: Usage | None = None
    finish_reason: str | None = None
    duration: float | None = None
    call_id: str | None = None
    is_logged: bool = False
    logprobs: list[list[Any]] | None = None
    confidence: float | None = None

    @property
    def seconds(self) -> float | None:
        """How long it took without the waiting, if that is known."""
        if self.duration is not None or self.start is None or self.end is None or self.start == self.end:
            return self.duration
        return max(self.end - self.start - self.wait, 0.0)


class Spans(list[Span]):
    """A trial's spans, which a scorer gets as they are and not as plain values."""


def reports_error(result: object) -> bool:
    """Many tools return their error for the model to read, and do not raise it."""
    return bool(
        result.get("error") if isinstance(result, dict) else isinstance(result, str) and _ERROR_TEXT.match(result[:80])
    )
