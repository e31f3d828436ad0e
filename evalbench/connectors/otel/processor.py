"""Finding the trial that an OpenTelemetry span belongs to, and its place in that trial."""

import sys
import threading
from functools import cache
from weakref import WeakValueDictionary

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import SpanContext, get_current_span

from evalbench.connectors.otel.conventions import name_of, read_span
from evalbench.connectors.otel.merging import Merger, Started
from evalbench.core.messages import Usage
from evalbench.core.spans import Span
from evalbench.models.prices import priced_by_name
from evalbench.models.requests import model_loop
from evalbench.tracing.trace import Place, current, locators

_SDK_MOST_ATTRIBUTES = 128


class TrialSpanProcessor(SpanProcessor):
    """A span begins as a step, since many instrumentors say what it was only when it ends."""

    def __init__(self) -> None:
        # By the context object, since span ids repeat when tasks seed `random`. An entry goes when its trace does.
        self._started: WeakValueDictionary[int, Started] = WeakValueDictionary()
        self._lock = threading.Lock()

    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        # evalbench sends its own requests from the model loop, and has recorded them already.
        if model_loop.is_current or id(span.context) in self._started:
            return
        place = self._within(span.parent, current.get())
        if place is None or place.trace.state == "ended":
            return
        trace = place.trace
        attributes = getattr(span, "_attributes", None)
        if getattr(attributes, "maxlen", None) == _SDK_MOST_ATTRIBUTES:
            # OpenInference spends several on each message, so a long conversation would push out its token counts.
            attributes.maxlen = sys.maxsize  # type: ignore[union-attr]
        step = Span("step", name_of(span), parent=place.parent, start=(span.start_time or 0) / 1e9)
        with self._lock:
            trace.foreign = trace.foreign or Merger(trace)
            self._started[id(span.context)] = trace.foreign.start(step, span.context)

    def on_end(self, span: ReadableSpan) -> None:
        started = self._started.get(id(span.context))
        if started is not None and started.span.end is None:
            started.merger.finish(started.span, read_span(span))

    def locate(self, place: Place | None) -> Place | None:
        return self._within(get_current_span().get_span_context(), place)

    def _within(self, context: SpanContext | None, place: Place | None) -> Place | None:
        """Code is inside both an OpenTelemetry span and a step, so the one that began later is the inner one."""
        if (started := self._started.get(id(context))) is None:
            return place
        trace = started.merger.trace
        if place is None or (place.trace is not trace and place.trace.state == "ended"):
            return Place(trace, started.span.id)  # A worker that was handed OpenTelemetry's context.
        return Place(trace, max(started.span.id, place.parent or 0)) if place.trace is trace else place


@cache
def the_processor() -> TrialSpanProcessor:
    """One for all providers, so that their spans nest, and so that adding it twice records nothing twice."""
    priced_by_name("gpt-4o", Usage(1, 1))  # Loading the price list would count as the first trial's latency.
    processor = TrialSpanProcessor()
    locators.append(processor.locate)
    return processor
