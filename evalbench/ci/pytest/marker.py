"""The marker's arguments, and the cases that they give a test."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import pytest

from evalbench._util.names import find_column, suggest
from evalbench._util.secrets import redact
from evalbench._util.values import as_text, plain
from evalbench.ci.pytest import MARKER
from evalbench.core.scores import Score
from evalbench.data.cases import make_cases
from evalbench.data.loading import load
from evalbench.engine.arguments import main_input
from evalbench.errors import UsageError
from evalbench.gates.expect import shortfall
from evalbench.gates.required_cases import MustPass

_CASE = f"{MARKER}_case"


@dataclass
class Marking:
    """The marker's arguments. Those on a test win over those on its class or module."""

    inputs: Mapping[str, Any] = field(default_factory=dict)
    expected: Any = None
    cases: Any = None
    scorers: Any = ()
    min: Mapping[str, float] = field(default_factory=dict)
    max: Mapping[str, float] = field(default_factory=dict)
    suite: str | None = None
    min_scores: Mapping[str, float] = field(default_factory=dict)
    must_pass: MustPass | None = None
    langsmith_project: str | None = None

    @classmethod
    def of(cls, node: pytest.Item) -> "Marking":
        markers = list(node.iter_markers(MARKER))
        given = {name: value for marker in reversed(markers) for name, value in marker.kwargs.items()}
        if any(marker.args for marker in markers):
            raise UsageError("The evalbench marker takes keywords only, as in inputs={...}.")
        for name in given.keys() - cls.__dataclass_fields__.keys():
            raise UsageError(f"The evalbench marker has no {name!r}. {suggest(name, cls.__dataclass_fields__)}")
        for name in ("min", "max", "min_scores"):
            bounds = given.get(name, {})
            if not (isinstance(bounds, Mapping) and all(isinstance(bound, Real) for bound in bounds.values())):
                raise UsageError(f'{name} has a number for each score, as in {name}={{"f1": 0.5}}, not {bounds!r}.')
        return cls(**given)

    @property
    def row(self) -> dict[str, Any]:
        return dict(self.inputs) | ({} if self.expected is None else {"expected": self.expected})

    def failures(self, scores: Mapping[str, Score]) -> Iterator[str]:
        """Why these scores fail their test. One that is in `min_scores` answers only to the bounds that it is given."""
        for name, score in scores.items():
            least = self.min.get(name)
            most = self.max.get(name)
            is_bounded = least is not None or most is not None
            if score.error:
                yield f"{name} could not score: {score.error}"
            elif not is_bounded and (name in self.min_scores or isinstance(score.value, str)):
                continue
            elif not is_bounded and isinstance(score.value, float):
                bound = f"{'min' if score.higher_is_better else 'max'}={{{name!r}: ...}}"
                yield f"{name} gives {score.value:.3g}, which is no pass or fail. Add {bound} to the marker."
            elif score.value is not None:
                problem = shortfall(score, least, most)
                if problem:
                    yield f"{name} {problem}" + (f": {score.reason}" if score.reason else "")
        if not any(score.error for score in scores.values()):
            for name in (self.min.keys() | self.max.keys()) - scores.keys():
                yield f"The marker bounds {name!r}, which none of its scorers gives. {suggest(name, scores)}"


def parametrize(metafunc: pytest.Metafunc) -> None:
    """A test for each case, with its parameters filled by name from the case's columns."""
    marking = Marking.of(metafunc.definition)
    if marking.cases is None:
        rows = [marking.row]
        aliases: dict[str, str] = {}
        labels: list[Any] = [pytest.HIDDEN_PARAM]
    else:
        cases = make_cases(load(marking.cases), expected=marking.expected or "expected")
        rows = [
            {"expected" if name == cases.expected else name: value for name, value in row.items()} for row in cases.rows
        ]
        aliases = {cases.expected: "expected"} if cases.expected else {}
        titles = cases.column(main_input(cases) or cases.columns[0])
        labels = [
            f"{' '.join(redact(as_text(title)).split())[:30]}-{id[:4]}{id[16:]}"
            for title, id in zip(titles, cases.ids, strict=True)
        ]
    columns = {name: name for name in rows[0]} | aliases
    asked = {
        name: columns[found]
        for name in inspect.signature(metafunc.function).parameters
        if (found := find_column(name, columns))
    }
    wants_all = "inputs" in metafunc.fixturenames and "inputs" not in asked and bool(rows[0])
    if marking.cases is not None and not asked and not wants_all:
        raise UsageError(f"{metafunc.function.__name__} has cases, but no parameter named like a column, or `inputs`.")

    def arguments(row: dict[str, Any]) -> list[Any]:
        inputs = {name: value for name, value in row.items() if name != "expected"}
        return list(plain([*(row[column] for column in asked.values()), *([inputs] if wants_all else [])]))

    if asked or wants_all:
        tests = [
            pytest.param(*arguments(row), id=label, marks=getattr(pytest.mark, _CASE)(row=row))
            for row, label in zip(rows, labels, strict=True)
        ]
        metafunc.parametrize([*asked, *(["inputs"] if wants_all else [])], tests)


def row_of(item: pytest.Function, marking: Marking) -> dict[str, Any]:
    """The test's case, with the parameters that `parametrize` gave it."""
    case = item.get_closest_marker(_CASE)
    row = dict(marking.inputs) | case.kwargs["row"] if case else marking.row
    known = [*row, "inputs", str(marking.expected)] if case else []
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return dict(plain(row | {name: value for name, value in parameters.items() if not find_column(name, known)}))
