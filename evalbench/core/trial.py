"""One trial and everything recorded about it."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from evalbench._util.codec import encode
from evalbench._util.literals import as_structure
from evalbench.core.messages import Usage, total_usage
from evalbench.core.scores import Score, ScorerResult
from evalbench.core.spans import Span

Status = Literal["ok", "failed", "unavailable", "not_run"]

MAX_TRIAL_BYTES = 32 * 2**20

TRIAL_COLUMNS = (
    *("case", "variant", "repeat", "status", "output", "error"),
    *("latency", "input_tokens", "output_tokens", "cost", "cached", "tool_calls"),
)


class Details(NamedTuple):
    """The large parts of a trial. `reasoning` is what stood between reasoning tags in the output."""

    output: Any = None
    spans: Sequence[Span] = ()
    traceback: str | None = None
    reasoning: str | None = None

    @property
    def usage(self) -> Usage | None:
        return total_usage(span.usage for span in self.spans) if self.spans else None

    @property
    def is_cut_off(self) -> bool:
        return any(span.finish_reason == "length" for span in self.spans)

    @property
    def calls_tools(self) -> bool:
        return any(span.kind == "tool" for span in self.spans)

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        return [
            {"name": span.name, "arguments": span.input, "result": span.output, "error": span.error, "id": span.call_id}
            for span in self.spans
            if span.kind == "tool"
        ]

    @property
    def logged(self) -> dict[str, Any]:
        logged = {span.name: span.output for span in self.spans if span.is_logged}
        confidence = self.confidence
        return logged if confidence is None else {"confidence": confidence} | logged

    @property
    def confidence(self) -> float | None:
        """That of the only reply which has one or, among several, of the only one that says the output."""
        replies = [span for span in self.spans if span.confidence is not None]
        if len(replies) > 1:
            replies = [span for span in replies if span.output and _says(span.output.text, self.output)]
        values = {span.confidence for span in replies}
        return values.pop() if len(values) == 1 and self.output is not None else None

    @property
    def answer(self) -> tuple[Any, Any]:
        """The output, and the confidence that was logged or else the model's."""
        return self.output, self.logged.get("confidence")

    @property
    def last_reply(self) -> Span | None:
        return next((span for span in reversed(self.spans) if span.kind == "model" and span.output is not None), None)

    @property
    def finish_reason(self) -> str | None:
        reply = self.last_reply
        return reply.finish_reason if reply else None

    @property
    def output_hash(self) -> str:
        """Stands for what a person who labels the trial sees: its output, and the tools that it called."""
        seen = [self.output, [[call["name"], call["arguments"]] for call in self.tool_calls]]
        return hashlib.sha256(encode(seen).encode()).hexdigest()[:32]

    @property
    def thinking(self) -> str | None:
        """What the model thought on its way to the output, whether that came in the output or apart from it."""
        reply = self.last_reply
        return self.reasoning or (reply and reply.output.reasoning) or None


def _says(text: str, output: Any) -> bool:
    return text.strip() == output.strip() if isinstance(output, str) else bool(as_structure(text) == output)


Reader = Callable[[Sequence[int]], Iterable[Details]]
"""Reads the details of some rows of a store."""
Source = Details | Reader


class Trial(NamedTuple):
    """One case × one variant × one repeat. `case` is a position in the experiment's cases.

    Details may stay on disk: `source` is then the function that reads them from the trial's `row` in the store.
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
    calls_tools: bool = False
    logged_scores: Mapping[str, Score] | None = None
    earlier_errors: tuple[str, ...] = ()
    """Of the attempts that failed before this one."""
    scored: Mapping[str, ScorerResult] = MappingProxyType({})
    """By scorer."""
    source: Source = Details()
    row: int = 0

    @property
    def details(self) -> Details:
        if isinstance(self.source, Details):
            return self.source
        [details] = self.source([self.row])
        return details

    def with_details(self, details: Details) -> "Trial":
        """A copy that has them, and what their spans show."""
        return self._replace(
            source=details, usage=details.usage, is_cut_off=details.is_cut_off, calls_tools=details.calls_tools
        )

    def with_result(self, scorer: str, result: ScorerResult) -> "Trial":
        return self._replace(scored={**self.scored, scorer: result})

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
        return self.details.tool_calls

    @property
    def logged(self) -> dict[str, Any]:
        return self.details.logged

    @property
    def output_hash(self) -> str:
        return self.details.output_hash

    @property
    def output_tokens(self) -> int | None:
        return self.usage.output_tokens if self.usage else None

    @property
    def cost(self) -> float | None:
        return self.usage.cost if self.usage else None
