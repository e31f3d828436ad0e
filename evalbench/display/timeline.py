"""A trial's spans as the rows of its timeline."""

from collections import defaultdict
from collections.abc import Sequence

from evalbench._util.formats import dollars, duration
from evalbench.core.messages import Usage, total_usage
from evalbench.core.spans import Span
from evalbench.display.pool import Json, Pool

_SHORTEST_WAIT = 0.05  # Less than this is the overhead of any call.


def timeline(spans: Sequence[Span], pool: Pool, most: int) -> Json:
    """At most `most` spans, each before those inside it. Times are seconds since the first start."""
    nested = _depth_first(spans)
    totals = {span.id: span.usage for span in spans}
    for span, depth in reversed(nested):
        if depth and span.parent is not None:
            totals[span.parent] = total_usage([totals[span.parent], totals[span.id]])
    times = [time for span in spans for time in (span.start, span.end) if time is not None]
    first = min(times, default=0.0)
    last = max(times, default=0.0)
    return {
        "spans": [_row(span, totals[span.id], first, pool) | {"depth": depth} for span, depth in nested[:most]],
        "seconds": round(last - first, 6),
        "length": duration(last - first),
        "leftOut": max(len(spans) - most, 0),
    }


def usage_figures(usage: Usage | None) -> list[str]:
    if usage is None:
        return []
    given = usage.input_tokens
    written = usage.output_tokens
    tokens = [] if given is None or written is None else [f"{given + written:,.0f} tokens"]
    return [*tokens, *([dollars(usage.cost)] if usage.cost else [])]


def waiting(seconds: float) -> list[str]:
    return [f"waited {duration(seconds)}"] if seconds >= _SHORTEST_WAIT else []


def _depth_first(spans: Sequence[Span]) -> list[tuple[Span, int]]:
    known = {span.id for span in spans}
    children = defaultdict(list)
    for span in reversed(spans):
        children[span.parent if span.parent in known else None].append(span)
    nested = []
    stack = [(span, 0) for span in children[None]]
    while stack:
        span, depth = stack.pop()
        nested.append((span, depth))
        stack += [(child, depth + 1) for child in children.pop(span.id, ())]
    return nested


def _row(span: Span, total: Usage | None, first: float, pool: Pool) -> Json:
    usage = span.usage
    waited = waiting(span.wait)
    has_counts = usage is not None and usage.input_tokens is not None and usage.output_tokens is not None
    row = {
        "kind": "logged" if span.is_logged else span.kind,
        "name": pool.cut(span.name),
        "start": None if span.start is None else round(span.start - first, 6),
        "end": None if span.end is None else round(span.end - first, 6),
        "wait": round(span.wait, 6) if waited else None,
        "waited": next(iter(waited), None),
        "time": None if span.seconds is None else duration(span.seconds),
        "usage": " · ".join(usage_figures(total)) or None,
        "tokens": _token_counts(usage) if usage and has_counts else None,
        "cached": True if usage and usage.cached_calls else None,
        "finish": span.finish_reason,
        "input": pool.add(span.input),
        "output": pool.add(span.output),
        "error": pool.add(span.error),
    }
    return {name: part for name, part in row.items() if part is not None}


def _token_counts(usage: Usage) -> str:
    read = f" ({usage.cache_read_tokens:,} from the provider's cache)" if usage.cache_read_tokens else ""
    reasoning = f" ({usage.reasoning_tokens:,} of reasoning)" if usage.reasoning_tokens else ""
    return f"{usage.input_tokens:,} tokens in{read}, {usage.output_tokens:,} out{reasoning}"
