"""An evaluator of pydantic-evals as a scorer. That library is imported only once one of its evaluators is given."""

import builtins
import inspect
import json
from collections.abc import Awaitable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from evalbench._util.names import listing
from evalbench._util.secrets import is_secret_name
from evalbench._util.values import jsonable, plain, snapshot
from evalbench.core.cases import Cases
from evalbench.core.messages import total_usage
from evalbench.core.scores import Scale, Score
from evalbench.core.spans import Span
from evalbench.errors import UsageError
from evalbench.scorers.base import Scorer, ScorerDescription

_CONVENTIONS = ("gen_ai.", "llm.", "logfire.", "openinference.", "pydantic_ai.")
_KEPT = (
    *("gen_ai.operation.name", "gen_ai.agent.name", "gen_ai.request.model"),
    *("gen_ai.tool.name", "gen_ai.tool.call.arguments"),
)


def is_evaluator(given: Any) -> bool:
    return _is(given, "Evaluator")


def _is(given: Any, name: str) -> bool:
    return any(kind.__name__ == name and kind.__module__.startswith("pydantic_evals.") for kind in type(given).__mro__)


@dataclass(repr=False)
class PydanticEvaluator(Scorer):
    """`settings` is there for the fingerprint, which does not look into an evaluator."""

    evaluator: Any
    settings: list[Any] = field(init=False)

    def __post_init__(self) -> None:
        given = self.evaluator
        self.settings = [vars(given) | given.build_serialization_arguments(), given.get_evaluator_version()]
        if _is(given, "Equals") or _is(given, "Contains"):
            self.evaluator = replace(given, value=plain(given.value))  # As the output is.
        elif _is(given, "GEval"):
            self.scale = Scale(range=(float(given.score_range[0]), float(given.score_range[1])))
        elif _is(given, "IsInstance") and not hasattr(builtins, given.type_name):
            raise UsageError(f"{self!r} cannot pass: outputs are saved as plain values, without their classes.")
        elif _is(given, "HasMatchingSpan"):
            asked = (name for name in _attributes_in(given.query) if name.startswith(_CONVENTIONS))
            if lost := [name for name in asked if name not in _KEPT]:
                raise UsageError(f"{self.name} asks for {listing(lost)}. Of those, a trace has only {listing(_KEPT)}.")

    @property
    def name(self) -> str:
        return str(self.evaluator.get_default_evaluation_name())

    def describe(self, cases: Cases) -> ScorerDescription:
        required = ["output"]
        if _is(self.evaluator, "EqualsExpected") or getattr(self.evaluator, "include_expected_output", False):
            required.append("expected")
        if _is(self.evaluator, "MaxDuration"):
            required.append("latency")
        optional = ["case", "inputs", "input", "metadata", "expected", "latency", "logged", "trace"]
        return replace(super().describe(cases), required=required, optional=optional)

    def __call__(self, **given: Any) -> Any:
        from pydantic_evals.evaluators import EvaluatorContext

        if given["latency"] is None and _is(self.evaluator, "MaxDuration"):
            return None
        inputs = given["inputs"]
        trace = given["trace"]
        is_lone = "input" in given and isinstance(inputs, dict) and len(inputs.keys() - {"metadata"}) == 1
        if not isinstance(trace, list) or not all(isinstance(span, Span) for span in trace):
            raise UsageError("The column 'trace' hides the trial's own trace from this evaluator. Rename the column.")
        context: Any = EvaluatorContext(
            name=given["case"],
            inputs=given["input"] if is_lone else inputs,
            metadata=given.get("metadata"),
            expected_output=given.get("expected"),
            output=given["output"],
            duration=given["latency"],
            _span_tree=_span_tree(trace),
            attributes=given["logged"],
            metrics=_metrics(trace),
        )
        returned = self.evaluator.evaluate(context)
        return self._read_later(returned) if inspect.isawaitable(returned) else self._read(returned)

    async def _read_later(self, returned: Awaitable[Any]) -> Any:
        return self._read(await returned)

    def _read(self, returned: Any) -> Any:
        scores = {
            name: Score(given.value, given.reason) if _is(given, "EvaluationReason") else Score(given)
            for name, given in (returned if isinstance(returned, Mapping) else {self.name: returned}).items()
        }
        return scores[self.name] if list(scores) == [self.name] else scores

    def __repr__(self) -> str:
        hidden = {one.name for one in fields(self.evaluator) if not one.repr or is_secret_name(one.name)}
        given = self.evaluator.build_serialization_arguments().items()
        shown = (f"{name}={jsonable(snapshot(value))!r}" for name, value in given if name not in hidden)
        return f"{type(self.evaluator).__name__}({', '.join(shown)})"


def _attributes_in(query: Any) -> Iterator[str]:
    for name, value in query.items():
        if name in ("has_attributes", "has_attribute_keys"):
            yield from value
        elif isinstance(value, Mapping | list):
            for inner in value if isinstance(value, list) else [value]:
                yield from _attributes_in(inner)


def _metrics(trace: list[Span]) -> dict[str, float]:
    if (usage := total_usage(span.usage for span in trace)) is None:
        return {}
    counts = {name: getattr(usage, name) for name in ("input_tokens", "output_tokens", "cost")}
    return {"requests": usage.calls} | {name: count for name, count in counts.items() if count is not None}


def _span_tree(trace: list[Span]) -> Any:
    """The trace under the names that pydantic-ai gives its spans, whichever framework made it."""
    from pydantic_evals.otel import SpanNode, SpanTree

    if any(span.kind != "step" for span in trace) and not any(span.name.startswith("invoke_agent") for span in trace):
        trace = [*trace, Span("step", "invoke_agent")]  # Without one, its evaluators take the agent to be untraced.
    nodes = []
    start = 0.0
    for span in trace:
        name, attributes = _as_genai(span)
        start = span.start or start  # A span with no time keeps its place.
        began = datetime.fromtimestamp(start, UTC)
        nodes.append(
            SpanNode(
                name=name,
                trace_id=0,
                span_id=span.id,
                parent_span_id=span.parent,
                start_timestamp=began,
                end_timestamp=began + timedelta(seconds=span.seconds or 0),
                attributes=attributes,
                status="error" if span.error else "unset",
            )
        )
    tree = SpanTree()
    tree.add_spans(nodes)
    return tree


def _as_genai(span: Span) -> tuple[str, dict[str, Any]]:
    operation, _, agent = span.name.partition(" ")
    if span.kind == "model":
        return f"chat {span.name}", {"gen_ai.operation.name": "chat", "gen_ai.request.model": span.name}
    if span.kind == "tool":
        call = {"gen_ai.tool.name": span.name, "gen_ai.tool.call.arguments": json.dumps(jsonable(span.input))}
        return f"execute_tool {span.name}", {"gen_ai.operation.name": "execute_tool"} | call
    if operation == "invoke_agent":
        return span.name, {"gen_ai.operation.name": operation, "gen_ai.agent.name": agent}
    return span.name, span.input if isinstance(span.input, dict) else {}
