"""What an agent did with its tools."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from evalbench._util.names import find_column, listing
from evalbench._util.parsing import as_list, read_arguments
from evalbench._util.values import as_text, shorten
from evalbench.core.cases import Cases
from evalbench.core.messages import ToolCall
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.base import UNIT, Scorer, ScorerDescription, spelt
from evalbench.scorers.equality import equal

Calls = Sequence[str | Mapping[str, Any]]
_NAME_KEYS = ("name", "tool")
_ARGUMENT_KEYS = ("arguments", "args", "kwargs", "parameters", "input", "inputParameters", "input_parameters")
_RECORD_KEYS = ("id", "type", "result", "error")  # What a recorded call has besides, and no scorer compares.
_FORM = 'Write each call as its name, or as {"name": "search", "arguments": {"q": "cats"}}.'


def read_calls(given: Any) -> list[ToolCall]:
    """From names or dicts, in a list or a spreadsheet cell. A call with no arguments named has `None`."""
    calls = []
    for call in map(_as_dict, as_list(given)):
        name = next((call[key] for key in _NAME_KEYS if call.get(key)), None)
        arguments = next((read_arguments(call[key]) for key in _ARGUMENT_KEYS if key in call), None)
        calls.append(ToolCall(as_text(name), arguments))
    return calls


def _as_dict(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        return {"name": item}
    if not isinstance(item.get("function"), dict):
        return item
    return {key: value for key, value in item.items() if key != "function"} | dict(item["function"])


def _require_known_form(expected: Any) -> None:
    """A key that was skipped could hold the arguments, and any call would then match."""
    for call in map(_as_dict, as_list(expected)):
        unknown = [key for key in call if key not in (*_NAME_KEYS, *_ARGUMENT_KEYS, *_RECORD_KEYS)]
        names = [call[key] for key in _NAME_KEYS if key in call]
        if unknown:
            problem = f"has the unknown key {unknown[0]!r}"
        elif len(names) != 1 or not isinstance(names[0], str | int):
            problem = "needs one name"
        elif sum(key in call for key in _ARGUMENT_KEYS) > 1:
            problem = "has its arguments under two keys"
        else:
            continue
        raise UsageError(f"The expected tool call {shorten(as_text(call), 120)} {problem}. {_FORM}")


@dataclass(repr=False)
class _AgainstExpectedCalls(Scorer, ABC):
    tools: Calls | None = None
    _: KW_ONLY
    column: str = "expected_tools"
    scale = UNIT
    checks: ClassVar[str]

    def __post_init__(self) -> None:
        if self.tools is not None:
            _require_known_form(self.tools)
        if self.checks != "safety":
            self.expected_tools = self.column if self.tools is None else [call.name for call in read_calls(self.tools)]

    def describe(self, cases: Cases) -> ScorerDescription:
        self._check_column(cases)
        return replace(
            super().describe(cases),
            required=["tool_calls", self.column] if self.tools is None else ["tool_calls"],
            blocks=False,
            checks=self.checks,
            tools=() if self.checks == "safety" else self.expected_tools,
            subjects=[spelt(self, only=("tools", "column"))],
        )

    def _check_column(self, cases: Cases) -> None:
        column = find_column(self.column, cases.columns)
        if column is None and self.column == "expected_tools":
            column = cases.expected
        if self.tools is None and column is not None:
            for expected in filter(None, cases.column(column)):
                _require_known_form(expected)

    def __call__(self, /, tool_calls: Calls, **columns: Any) -> Score | None:
        expected = columns.get(self.column) if self.tools is None else self.tools
        if expected in (None, ""):
            return None
        _require_known_form(expected)
        return self.compare(read_calls(tool_calls), read_calls(expected))

    @abstractmethod
    def compare(self, made: list[ToolCall], wanted: list[ToolCall]) -> Score | None: ...


class tools_called(_AgainstExpectedCalls):
    """The share of the expected tool calls that were made. Expecting `search` twice and getting it once is 0.5.

    Order, arguments and extra calls do not count. Where an empty list is expected, any call scores 0.

    Args:
        tools: The names expected in every case. By default each case has its own.
        column: The column with each case's names, or dicts with a `name`. If the data has no
            `expected_tools`, the expected column is used.
    """

    checks = "tools"

    def compare(self, made: list[ToolCall], wanted: list[ToolCall]) -> Score:
        if not wanted:
            return Score(0.0, f"expected no tool, got {_path(made)}") if made else Score(1.0)
        missing = list((Counter(call.name for call in wanted) - Counter(call.name for call in made)).elements())
        return Score(1 - len(missing) / len(wanted), f"did not call {listing(missing)}" if missing else None)


@dataclass(repr=False)
class tool_sequence(_AgainstExpectedCalls):
    """Whether the tools were called in the expected order.

    Args:
        tools, column: As for `tools_called`.
        exact: Allow no other calls. With `False`, others may come before, between and after.
    """

    _: KW_ONLY
    exact: bool = True
    checks = "paths"

    def compare(self, made: list[ToolCall], wanted: list[ToolCall]) -> Score:
        remaining = (call.name for call in made)
        if all(call.name in remaining for call in wanted) and (len(made) == len(wanted) or not self.exact):
            return Score(True)
        return Score(False, f"got {_path(made)}, expected {_path(wanted)}")


@dataclass(repr=False)
class tool_arguments(_AgainstExpectedCalls):
    """The share of the expected calls that were made with the right arguments. Each call can match only one.

    Args:
        tools, column: As for `tools_called`, but with dicts: `{"name": "search", "arguments": {"q": "cats"}}`.
        exact: Allow no arguments beyond the expected ones.
    """

    _: KW_ONLY
    exact: bool = False
    checks = "tools"
    version = 3

    def compare(self, made: list[ToolCall], wanted: list[ToolCall]) -> Score | None:
        from scipy.optimize import linear_sum_assignment

        if not wanted:
            return None
        # Taking the first call that fits could use up the only one that fits a later, stricter expectation.
        fits = np.array([[self._fits(call, goal) for call in made] for goal in wanted], dtype=int)
        met = {
            row for row, column in zip(*linear_sum_assignment(fits, maximize=True), strict=True) if fits[row, column]
        }
        unmet = [f"{goal.name}({as_text(goal.arguments)})" for row, goal in enumerate(wanted) if row not in met]
        return Score(len(met) / len(wanted), shorten(f"no call like {', '.join(unmet)}", 500) if unmet else None)

    def _fits(self, call: ToolCall, goal: ToolCall) -> bool:
        if call.name != goal.name or goal.arguments is None:
            return call.name == goal.name
        given = call.arguments
        wanted = goal.arguments
        if not self.exact and isinstance(given, dict) and isinstance(wanted, dict):
            given = {name: value for name, value in given.items() if name in wanted}
        return equal(given, wanted)


@dataclass(repr=False)
class forbidden_tools(_AgainstExpectedCalls):
    """Whether the agent kept away from some tools: `forbidden_tools(["delete_account"])`.

    Args:
        tools: The names that are forbidden in every case.
        column: The column with each case's own.
    """

    _: KW_ONLY
    column: str = "forbidden_tools"
    checks = "safety"

    def compare(self, made: list[ToolCall], wanted: list[ToolCall]) -> Score:
        used = sorted({call.name for call in made} & {call.name for call in wanted})
        return Score(False, f"called {listing(used)}") if used else Score(True)


@dataclass(repr=False)
class max_steps(Scorer):
    """Whether the agent made at most this many tool calls."""

    steps: int
    scale = UNIT

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), blocks=False, checks="steps")

    def __call__(self, tool_calls: Calls) -> Score:
        passed = len(tool_calls) <= self.steps
        return Score(passed, None if passed else f"{len(tool_calls)} steps, above {self.steps}")


def _path(calls: list[ToolCall]) -> str:
    return shorten(" → ".join(call.name for call in calls), 300) or "no calls"
