"""Joining a finished span to what its trial has recorded, so that no call counts twice.

One call may be seen by a framework, by the instrumentor of its SDK and by a wrapped client. The first record to be
complete stays the call, and the others stay steps.
"""

import math
import threading
from collections import defaultdict
from dataclasses import dataclass, replace

from evalbench.connectors.otel.conventions import Reading
from evalbench.core.messages import Message, Usage, total_usage
from evalbench.core.spans import Span
from evalbench.tracing.trace import Trace, add_tool_calls, is_unanswered


@dataclass
class Started:
    """It holds OpenTelemetry's `context` so that no other object can take that one's `id`."""

    span: Span
    merger: "Merger"
    context: object


class Merger:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._lock = threading.Lock()
        self._seen_by: defaultdict[int, set[str]] = defaultdict(set)
        self._last_input: list[Message] = []
        self._started: list[Started] = []

    def start(self, step: Span, context: object) -> Started:
        self._started.append(started := Started(self.trace.add(step), self, context))
        return started

    def finish(self, step: Span, reading: Reading) -> None:
        """Completes `step`, which has stood for the span since it began."""
        with self._lock:
            found = replace(reading.span, id=step.id, parent=step.parent, start=step.start)
            if found.kind == "step" or not self._is_recorded(found, reading.source):
                self._seen_by[step.id].add(reading.source)
                for field in ("input", "output", "usage", "finish_reason", "call_id", "name", "kind"):
                    setattr(step, field, getattr(found, field))
            step.error = found.error
            step.end = found.end
            if step.kind == "model":
                self._add_model_call(step)
            elif step.kind == "tool":
                self._replace_request(step)
            if reading.total is not None and not self._has_calls(step, reading.total.usage):
                self._count(self._add(reading.total, step.id))
            if reading.runs_every_tool:
                for request in filter(is_unanswered, self._inside(step, past_tools=False)):
                    self.trace.spans.remove(request)

    def _is_recorded(self, call: Span, source: str) -> bool:
        others = [other for other in self.trace.spans if other.kind == call.kind and _overlap(other, call)]
        if call.kind == "model" and others:
            related = [*self._inside(call, past_tools=False), *(one for one in others if one.id == call.parent)]
            # A failed attempt is not the call that then succeeded.
            nested = [one for one in related if one.kind == "model" and (one.usage or not call.usage)]
            if any(_agree(call.usage, usage) for usage in (*(one.usage for one in nested), *_sum(nested))):
                for one in nested:
                    self._seen_by[one.id].add(source)
                return True
            others = [one for one in others if one.error or one in self.trace.unreported]  # Not a `Prompt`'s calls.
        # Instrumentors that work by callbacks do not nest. Each of them sees a call only once.
        twins = [other for other in others if source not in self._seen_by[other.id] and _alike(other, call)]
        if twins:
            self._seen_by[min(twins, key=lambda twin: abs((twin.start or 0) - (call.start or 0))).id].add(source)
        return bool(twins)

    def _has_calls(self, step: Span, total: Usage | None) -> bool:
        """Whether the calls that an agent's span adds up are in the trace one by one."""
        during = [other for other in self.trace.spans if other.usage and _overlap(other, step)]
        return any(one.usage for one in self._inside(step)) or any(_agree(total, usage) for usage in _sum(during))

    def _add_model_call(self, call: Span) -> None:
        if call.input:  # Each turn of a conversation sends all the earlier ones again. The trace holds them once.
            shared = [old if old == new else new for old, new in zip(self._last_input, call.input, strict=False)]
            self._last_input = call.input = shared + call.input[len(shared) :]
        for message in reversed(call.input or () if self.trace.state == "running" else ()):
            if message.role == "assistant":
                break
            add_tool_calls(self.trace.spans, message)
        for request in add_tool_calls([], call.output) if call.output else ():
            self._add(request, call.parent)
        self._count(call)

    def _replace_request(self, call: Span) -> None:
        """The record that a model asked for a tool gives way to the record that it ran."""
        asked = [one for one in self.trace.spans if _may_ask_for(one, call)]
        if request := min(asked, key=lambda one: (not is_unanswered(one), one.input != call.input), default=None):
            call.call_id = call.call_id or request.call_id
            call.input = request.input
            self.trace.spans.remove(request)

    def _add(self, span: Span, parent: int | None) -> Span:
        self.trace.add(span).parent = parent
        return span

    def _count(self, call: Span) -> None:
        """Also after the trial has ended, since the money is spent all the same."""
        if call.usage is not None:
            self.trace.unreported.append(call)
            self.trace.pay(call.name, call.usage)

    def _inside(self, outer: Span, *, past_tools: bool = True) -> list[Span]:
        parents = {outer.id}
        found = []
        for span in self.trace.spans:
            if span.parent in parents:
                found.append(span)
                if past_tools or span.kind != "tool":
                    parents.add(span.id)
        return found


def _overlap(other: Span, span: Span) -> bool:
    return other.start is not None and other.start <= (span.end or 0) and (span.start or 0) <= (other.end or math.inf)


def _may_ask_for(request: Span, call: Span) -> bool:
    if request.kind != "tool" or request.name != call.name or request.start is not None:
        return False
    if None in (request.call_id, call.call_id):
        return is_unanswered(request)
    # Some models give every call the same id, so it may have been given another call's result.
    return request.call_id == call.call_id and (is_unanswered(request) or request.input == call.input)


def _sum(calls: list[Span]) -> list[Usage]:
    return list(filter(None, [total_usage(call.usage for call in calls)]))


def _agree(one: Usage | None, other: Usage | None) -> bool:
    """One count is enough, since libraries differ on whether cached and reasoning tokens are part of the counts."""
    if one is None or other is None or None in (one.input_tokens, other.input_tokens):
        return True
    return one.input_tokens == other.input_tokens or one.output_tokens == other.output_tokens != 0


def _alike(other: Span, call: Span) -> bool:
    if call.kind == "tool":
        return other.name == call.name
    if other.usage is None or call.usage is None:
        return bool(other.error and call.error)
    counts = {(usage.input_tokens, usage.output_tokens) for usage in (other.usage, call.usage)}
    return len(counts) == 1 and len({one.output.text.strip() for one in (other, call) if one.output}) <= 1
