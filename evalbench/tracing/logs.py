"""Putting values on the current trial's record. Outside a run these do nothing."""

import time
from typing import Any

from evalbench._util.values import plain, printable
from evalbench.core.scores import Scale, Score, ScoreValue, read_score
from evalbench.core.spans import Span
from evalbench.tracing.trace import current_trace, is_unanswered

_UNNAMED: Any = object()


def log_score(
    name: str, value: ScoreValue | Score, reason: str | None = None, *, higher_is_better: bool = True
) -> None:
    """Record a score from inside a task, such as `log_score("documents_found", len(documents))`.

    It becomes a score column like any other. Outside a run this does nothing, so the task still works
    when you call it yourself.
    """
    score = read_score(value, Scale())
    score.reason = reason or score.reason
    if not higher_is_better:
        score.higher_is_better = False
    if (trace := current_trace()) is not None:
        trace.scores[str(name)] = score


def log_output(name: Any, value: Any = _UNNAMED) -> None:
    """Keep an intermediate result from inside a task, such as `log_output("context", documents)`.

    It appears in `exp.df` as `output.<name>`, also when the task fails later on, and a scorer with a
    `logged` parameter gets all of them as a dict. With no name, `log_output(answer)` sets the output itself,
    for a test or a task that returns nothing. Outside a run this does nothing.
    """
    if (trace := current_trace()) is None:
        return
    if value is _UNNAMED:
        trace.output = name
    else:
        now = time.time()
        trace.add(Span("step", printable(str(name)), start=now, end=now, output=plain(value), is_logged=True))


def log_tool_call(name: str, arguments: Any = None, result: Any = None, error: str | None = None) -> None:
    """Record a tool call from inside a task, for the tool scorers and the trace. Outside a run, it does nothing.

    If a model asked for this call through `eb.chat` or a wrapped client, this completes that record.
    """
    if (trace := current_trace()) is None:
        return
    given = plain(arguments or {})
    asked = [span for span in trace.spans if is_unanswered(span) and span.name == name]
    span = next((span for span in asked if span.input == given), asked[0] if asked else None)
    span = span or trace.add(Span("tool", printable(str(name))))
    span.start = span.end = time.time()
    span.input = span.input if arguments is None and span.input is not None else given
    span.output = plain(result)
    span.error = str(error) if error else None
