"""Filling the parameters of tasks and scorers by name. Every mistake here is found before any call."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from evalbench._util.names import find_column, listing, loosely, suggest
from evalbench._util.values import as_given, plain
from evalbench.core.cases import Case, Cases
from evalbench.core.results import ScorerInfo
from evalbench.core.spans import Spans
from evalbench.core.trial import Trial
from evalbench.engine import arguments
from evalbench.engine.arguments import Source
from evalbench.errors import UsageError


@dataclass
class Parameters:
    """The names that a function or a template asks for."""

    required: list[str]
    optional: list[str] = field(default_factory=list)
    positional: list[str] = field(default_factory=list)
    takes_rest: bool = False
    preset: Collection[str] = ()
    takes_any_name: bool = False
    """Whether a lone name takes the lone input column, whatever either is called."""
    finds_input: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Parameters":
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise UsageError(f"Cannot see the parameters of {function!r}. Wrap it in a function.") from None
        wanted = cls([], takes_any_name=True, preset=function.keywords if isinstance(function, partial) else ())
        for parameter in parameters:
            required = parameter.default is parameter.empty
            if parameter.kind is parameter.VAR_KEYWORD:
                wanted.takes_rest = True
            elif parameter.kind is parameter.POSITIONAL_ONLY:
                if required:
                    wanted.required.append(parameter.name)
                    wanted.positional.append(parameter.name)
            elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in wanted.preset:
                (wanted.required if required else wanted.optional).append(parameter.name)
        return wanted

    @property
    def names(self) -> list[str]:
        return self.required + self.optional


@dataclass
class Bound:
    """A function, and where each of its arguments comes from."""

    function: Callable[..., Any]
    sources: dict[str, Source]
    positional: list[str]
    columns: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.is_async = inspect.iscoroutinefunction(self.function)
        self._copy = plain if _library_of(self.function) == "evalbench" else as_given

    def for_trial(self, row: Case, trial: Trial) -> "partial[Any]":
        values = {}
        for name, source in self.sources.items():
            value = source(row, trial)
            values[name] = value if type(value) in (str, Spans) else self._copy(value)
        leading = [values.pop(name) for name in self.positional] if self.positional else ()
        return partial(self.function, *leading, **values)


def bind_task(function: Callable[..., Any], wanted: Parameters, cases: Cases, who: str) -> Bound:
    allowed = [column for column in cases.columns if column != cases.expected]
    bound = Bound(function, {}, wanted.positional)

    def take(name: str, column: str) -> None:
        bound.sources[name] = arguments.column(column)
        bound.columns.add(column)

    for name in wanted.names:
        column = find_column(name, cases.columns)
        if cases.expected is not None and (column == cases.expected or (column is None and name == "expected")):
            raise UsageError(
                f"{who} asks for {name!r}, the expected answer, which only scorers may see. If the task "
                "really needs it, copy it to another column."
            )
        if column is None and name == "input" and wanted.finds_input:
            column = arguments.main_input(cases)
        if column is not None:
            take(name, column)
        elif name in ("row", "inputs"):  # LangSmith calls its targets with `inputs`.
            given = allowed if name == "row" else cases.inputs
            bound.sources[name] = arguments.columns(given)
            bound.columns.update(given)
    unfilled = [name for name in wanted.required if name not in bound.sources]
    if wanted.takes_any_name and not bound.sources and len(unfilled) == 1 == len(cases.inputs):
        take(unfilled[0], cases.inputs[0])
    elif unfilled:
        raise UsageError(f"{who} asks for {unfilled[0]!r}, which is not a column. {suggest(unfilled[0], allowed)}")
    if wanted.takes_rest:
        for column in allowed:
            if column not in {*bound.columns, *bound.sources, *wanted.preset}:
                take(column, column)
    return bound


def bind_scorer(
    function: Callable[..., Any], wanted: Parameters, cases: Cases, who: str, scorers: Sequence[ScorerInfo]
) -> Bound:
    """`scorers` are those whose scores this one may ask for."""
    ours = arguments.about_the_trial(cases, scorers)
    fallbacks = arguments.conventional(cases)
    if _library_of(function) == "openevals":
        ours |= arguments.unwrapped(cases)
    bound = Bound(function, {}, wanted.positional)
    for name in wanted.names:
        if name in ours:
            bound.sources[name] = ours[name]
        elif (column := find_column(name, cases.columns)) is not None:
            bound.sources[name] = arguments.column(column)
        elif name in fallbacks:
            bound.sources[name] = fallbacks[name]
        elif name in wanted.required:
            raise UsageError(f"{who} {_unfilled(name, cases, ours)}")
    if wanted.takes_rest:
        rest = {name: source for name, source in fallbacks.items() if name == "input"}
        rest |= {column: arguments.column(column) for column in cases.columns if column != cases.expected}
        rest |= {name: ours[name] for name in ("output", "expected") if name in ours}
        taken = {loosely(name) for name in (*bound.sources, *wanted.preset)}
        bound.sources |= {name: source for name, source in rest.items() if loosely(name) not in taken}
    return bound


def _unfilled(name: str, cases: Cases, ours: Collection[str]) -> str:
    if name in ("expected", "reference_outputs"):
        return f"needs the expected answer. Name the column with expected=. {suggest('expected', cases.columns)}"
    if name == "input":
        return f"needs the case's question, and cannot tell which of {listing(cases.inputs)} that is. Name its column."
    return f"asks for {name!r}, which nothing fills. {suggest(name, [*cases.columns, *ours])}"


def _library_of(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__module__", "")).partition(".")[0]
