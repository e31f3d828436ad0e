"""What an agent says that it did, and how that joins what the trial has already recorded."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from evalbench._util.values import plain, printable
from evalbench.core.messages import Completion, Message, Usage, total_usage
from evalbench.core.spans import Span
from evalbench.models.prices import priced_by_name
from evalbench.tracing.trace import Trace, add_tool_calls, current_trace

_UNNAMED_MODEL = "agent"


@dataclass
class Report:
    """It comes when the agent is done, so its spans have no times.

    `logged` are values to keep beside the answer. `error` says why the agent did not get as far as an answer.
    """

    answer: Any = None
    spans: list[Span] = field(default_factory=list)
    logged: dict[str, Any] = field(default_factory=dict)
    error: Exception | None = None

    def require_answer(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.answer

    def add_messages(self, messages: Iterable[Message]) -> None:
        """The answer is the last thing that the assistant said."""
        for message in messages:
            self.spans += add_tool_calls(self.spans, message)
            if message.role == "assistant" and message.text:
                self.answer = message.text

    def add_completion(self, completion: Completion, given: list[Message] | None = None, reply: object = None) -> None:
        """`given` is what the model was told, and `reply` its JSON, where those are known."""
        name = completion.model or _UNNAMED_MODEL
        usage = priced_by_name(name, completion.usage, reply)
        self.spans.append(
            Span(
                "model",
                name,
                input=given,
                output=completion.message,
                usage=usage,
                finish_reason=completion.finish_reason,
            )
        )
        self.add_messages([completion.message])

    def add_usage(self, usage: Usage, model: Any = None) -> None:
        """For calls of which no more is known."""
        name = model if isinstance(model, str) else _UNNAMED_MODEL
        if usage.input_tokens or usage.output_tokens or usage.cost is not None:
            self.spans.append(Span("model", name, usage=priced_by_name(name, usage)))

    def add_rest_of(self, total: Any) -> None:
        """The tokens in a framework's total that no call so far accounts for. Their model and price are unknown."""
        calls = [span.usage for span in self.spans if span.usage]
        given = total.input_tokens - sum(call.input_tokens or 0 for call in calls)
        written = total.output_tokens - sum(call.output_tokens or 0 for call in calls)
        self.add_usage(Usage(max(given, 0), max(written, 0)))

    def add_tool_call(self, name: str, arguments: Any, result: Any = None, error: str | None = None) -> None:
        self.spans.append(Span("tool", printable(name), input=arguments, output=result, error=error))

    def record(self, trace: Trace, *, since: int = 0) -> None:
        """Add what the trace lacks, so that nothing counts twice. Only its spans from `since` on can be the same."""
        tool_calls = [span for span in trace.spans[since:] if span.kind == "tool"]
        for span in self.spans:
            if span.usage is not None:
                if (usage := _not_yet_counted(span, span.usage, trace)) is not None:
                    trace.add(replace(span, usage=usage))
                    trace.pay(span.name, usage)
            elif (known := _same_tool_call(span, tool_calls)) is None:
                trace.add(span)
            elif known.output is None and known.error is None:
                known.output = span.output
                known.error = span.error
        own = {span.name for span in trace.spans if span.is_logged and span.start is not None}
        for name, value in self.logged.items():
            if name not in own:
                trace.add(Span("step", name, output=plain(value), is_logged=True))


def _not_yet_counted(span: Span, usage: Usage, trace: Trace) -> Usage | None:
    """A wrapped client may have seen the same call or, where only a sum is reported, some of the calls in it."""
    tokens = usage.input_tokens, usage.output_tokens
    for seen in trace.unreported:
        if seen.usage is not None and (seen.usage.input_tokens, seen.usage.output_tokens) == tokens:
            trace.unreported.remove(seen)
            return None
    for at, seen in enumerate(trace.unreported):
        # With no time of its own, it is the sum that an agent's span gave for its calls.
        if seen.start is None and seen.usage:
            left = (seen.usage.input_tokens or 0) - (usage.input_tokens or 0)
            if left >= 0:
                trace.unreported[at] = replace(seen, usage=replace(seen.usage, input_tokens=left))
                return None
    counted = total_usage(seen.usage for seen in trace.unreported) if span.output is None else None
    if counted is None or counted.input_tokens is None or (usage.input_tokens or 0) < counted.input_tokens:
        return usage
    trace.unreported.clear()
    rest = Usage(
        (usage.input_tokens or 0) - counted.input_tokens,
        max((usage.output_tokens or 0) - (counted.output_tokens or 0), 0),
    )
    return priced_by_name(span.name, rest) if rest.input_tokens else None


def _same_tool_call(span: Span, candidates: list[Span]) -> Span | None:
    """Takes it out of `candidates`. A call that was logged has no id, and may spell its arguments in another way."""
    alike = [one for one in candidates if one.name == span.name and one.call_id in (None, span.call_id)]
    same = next((one for one in alike if one.input == span.input), next(iter(alike), None))
    candidates[:] = [one for one in candidates if one is not same]
    return same


def log_usage(
    input_tokens: int = 0, output_tokens: int = 0, *, model: str | None = None, cost: float | None = None
) -> None:
    """Record a model call that evalbench cannot see, from inside a task or a scorer.

    Args:
        model: Its name, which gives the price if that is public.
        cost: What it cost in dollars, if you know.
    """
    has_tokens = input_tokens or output_tokens
    name = model or _UNNAMED_MODEL
    now = time.time()
    trace = current_trace()
    if trace is not None and (has_tokens or cost is not None):
        usage = priced_by_name(name, Usage(input_tokens, output_tokens, cost) if has_tokens else Usage(cost=cost))
        trace.add(Span("model", name, start=now, end=now, usage=usage))
        trace.pay(name, usage)
