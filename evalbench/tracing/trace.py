"""The spans of one call of a task or a scorer, and how running code finds them."""

import itertools
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from evalbench.core.messages import Message, ToolCall, ToolResult, Usage
from evalbench.core.results import Payer, Role
from evalbench.core.scores import Score
from evalbench.core.spans import Span
from evalbench.tracing.clock import Clock
from evalbench.tracing.context import ReplyCache, RunContext

OUTSIDE_TRIALS = "(outside any trial)"


@dataclass(slots=True)
class Origin:
    """Who is calling: a variant or a scorer, on which case and repeat. It is what tells one sample from another.

    `sent` lists the requests made so far, since the same one made twice asks for a second sample. A task that
    `is_judge` gets the samples that a scorer would, so that trying a judge and scoring with it pay only once.
    """

    role: Role
    name: str
    case: str | None = None
    repeat: int = 0
    sent: list[str] = field(default_factory=list)
    is_judge: bool = False


class Trace:
    """Collects what one call of a task or a scorer does. Any thread may add to it."""

    __slots__ = (
        "_ids",
        "clock",
        "foreign",
        "is_timed",
        "origin",
        "output",
        "paid",
        "run",
        "scores",
        "spans",
        "state",
        "unreported",
        "user_usage",
        "was_denied",
    )

    def __init__(self, run: RunContext, origin: Origin, timeout: float | None = None) -> None:
        self.run = run
        self.origin = origin
        self.clock = Clock(timeout)
        self.spans: list[Span] = []
        self.scores: dict[str, Score] = {}
        self.output: Any = None
        self.paid = 0.0
        self.user_usage: Usage | None = None  # Of a simulated user.
        # Calls seen by a wrapped client or another tracing library, which a framework's result may report once more.
        self.unreported: list[Span] = []
        # An abandoned call has timed out or outlived its run, and may make no more model calls.
        self.state: Literal["running", "ended", "abandoned"] = "running"
        # Whether the run was stopping, and refused it a model call.
        self.was_denied = False
        # A reply from a batch has no time of its own.
        self.is_timed = True
        # What another tracing library needs to remember for as long as the trace lives.
        self.foreign: Any = None
        self._ids = itertools.count(1)

    @property
    def cache(self) -> ReplyCache | None:
        """Where no case is known, nothing tells a rerun from a wish for another sample, so nothing is cached."""
        is_fresh = not self.origin.case or (self.run.fresh_tasks and self.origin.role == "task")
        return None if is_fresh else self.run.cache

    def add(self, span: Span) -> Span:
        """Number the span, and put it inside the step that the calling code is in."""
        place = here()
        span.id = next(self._ids)
        if span.parent is None and place is not None and place.trace is self:
            span.parent = place.parent
        self.spans.append(span)
        return span

    def pay(self, model: str, usage: Usage) -> None:
        self.paid += usage.cost or 0.0
        self.run.pay(Payer(self.origin.role, self.origin.name, model), usage)

    def finished_spans(self) -> tuple[Span, ...]:
        """Code that timed out may still be running, so its open spans are closed in a copy."""
        return tuple(
            replace(span, end=time.time(), error="It had not finished when the trial ended.")
            if span.start is not None and span.end is None
            else span
            for span in self.spans
        )


def add_tool_calls(spans: list[Span], message: Message) -> list[Span]:
    """Give the message's tool results to the calls among `spans`, and return new spans for the calls that it makes."""
    new: list[Span] = []
    for part in message.parts:
        if isinstance(part, ToolCall):
            new.append(Span("tool", part.name, input=part.arguments, call_id=part.id))
        elif isinstance(part, ToolResult):
            # Some models give every call the same id, so it goes to the first that is still waiting.
            for span in (*spans, *new):
                if is_unanswered(span) and span.call_id == part.id:
                    span.output, span.error = (None, str(part.content)) if part.is_error else (part.content, None)
                    break
    return new


def is_unanswered(span: Span) -> bool:
    """Whether it is a tool call that a model asked for, and of which nothing more is known."""
    return span.kind == "tool" and span.start is None and span.output is None and span.error is None


class Place(NamedTuple):
    """Where running code is: in which trace, and inside which of its spans."""

    trace: Trace
    parent: int | None = None


current: ContextVar[Place | None] = ContextVar("evalbench_place", default=None)
active_runs: list[RunContext] = []
# Another tracing library may know better where running code is, such as inside one of its own spans.
locators: list[Callable[[Place | None], Place | None]] = []


def here() -> Place | None:
    place = current.get()
    for locate in locators:
        place = locate(place)
    return place


def current_trace() -> Trace | None:
    place = here()
    return None if place is None else place.trace


def paying_trace() -> Trace:
    """The trace that a model call belongs to. Outside a trial it is one that nobody reads.

    A thread that was started before the trial, such as a queue's worker, cannot be traced to it. The run that the user
    is waiting for pays for its calls all the same. A job in the background does not, since they may be any cell's.
    """
    trace = current_trace()
    if trace is not None and trace.state != "ended":
        return trace
    awaited = [run for run in active_runs.copy() if run.is_awaited]
    is_main = threading.current_thread() is threading.main_thread()
    return Trace(awaited[-1] if awaited and not is_main else RunContext(), Origin("task", OUTSIDE_TRIALS))
