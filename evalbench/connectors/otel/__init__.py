"""OpenTelemetry's spans as the spans of a trial."""

from typing import TYPE_CHECKING

from evalbench.errors import UsageError

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import SpanProcessor


def span_processor() -> "SpanProcessor":
    """An OpenTelemetry span processor that puts your framework's spans into the trial that made them.

        provider = TracerProvider()
        provider.add_span_processor(eb.span_processor())

    Spans that follow the GenAI or OpenInference conventions become model calls, with their tokens and cost, and tool
    calls. All others become steps. A call counts once, however many spans, wrapped clients and results report it.
    Spans outside a trial are ignored. It needs the "otel" extra.
    """
    try:
        import opentelemetry.sdk.trace  # noqa: F401
    except ImportError:
        raise UsageError(
            'span_processor needs the "otel" extra. In the evalbench checkout: pip install ".[otel]"'
        ) from None
    from evalbench.connectors.otel.processor import the_processor

    return the_processor()
