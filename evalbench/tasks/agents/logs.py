"""Putting what an agent did on the current trial's record."""

from typing import Any

from evalbench._util.values import plain
from evalbench.models.replies import Tokens
from evalbench.tasks.agents.frameworks import read_result, read_transcript
from evalbench.tasks.agents.traces import Trace
from evalbench.tracing.scope import Scope, current
from evalbench.types.trial import ToolCall


def absorb(returned: Any, scope: Scope) -> Any:
    """The output to save: a framework result's final answer, or else what the task returned."""
    if returned is None or type(returned) is str:
        return returned
    result = returned if isinstance(returned, Trace) else read_result(returned)
    if (trace := result or read_transcript(returned)) is not None:
        scope.tool_calls = trace.tool_calls or scope.tool_calls
        scope.calls = scope.calls or trace.calls  # Calls through a wrapped client are already counted.
        scope.logged_outputs = plain(trace.extras) | scope.logged_outputs
    return returned if result is None else result.answer


def final_answer(result: Any) -> Any:
    """The last thing an agent said, from a framework's result or a list of messages. Anything else, as it is.

    A task that returns a plain list of messages keeps that as its output, so score its answer with
    `eb.scorers.contains(extract=eb.agents.final_answer)`.
    """
    trace = read_result(result) or read_transcript(result)
    return result if trace is None else trace.answer


def log_tool_call(name: str, arguments: Any = None, result: Any = None, error: str | None = None) -> None:
    """Record a tool call from inside a task, for the tool scorers and the table. Outside a run, it does nothing."""
    if (scope := current.get()) is not None:
        scope.tool_calls.append(ToolCall(name, plain(arguments or {}), plain(result), error and str(error)))


def log_usage(
    input_tokens: int = 0, output_tokens: int = 0, *, model: str | None = None, cost: float | None = None
) -> None:
    """Record a model call that evalbench cannot see, from inside a task or a scorer.

    Args:
        model: Its name, which gives the price if that is public.
        cost: What it cost in dollars, if you know.
    """
    if (scope := current.get()) is not None:
        trace = Trace()
        trace.add_usage(Tokens(input_tokens, output_tokens) if input_tokens or output_tokens else None, model, cost)
        scope.calls += trace.calls
