"""`@metric`: a user's own figure."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, overload

import pandas as pd

from evalbench._util.names import name_of
from evalbench.core.cases import Cases
from evalbench.core.results import ScorerInfo
from evalbench.errors import UsageError
from evalbench.metrics.base import Estimator, OutputMetric, Recorded
from evalbench.metrics.labels import label_key
from evalbench.metrics.resampling import Columns, Resampler
from evalbench.scorers.base import Declared, Scorer, ScorerDescription, scorer
from evalbench.scorers.fields import NoAnswer

Function = Callable[..., Any]

_NUMERAL = re.compile(r"-?[0-9]{1,100}(\.[0-9]+)?(e[-+]?[0-9]{1,2})?")

_functions: dict[str, Function] = {}
"""By version, those that this process has run. Code is never loaded from a store or a file."""


@overload
def metric(
    function: Function,
    /,
    *,
    name: str | None = ...,
    higher_is_better: bool = ...,
    range: tuple[float, float] | None = ...,
    field: str | None = ...,
) -> Scorer: ...
@overload
def metric(
    *,
    name: str | None = ...,
    higher_is_better: bool = ...,
    range: tuple[float, float] | None = ...,
    field: str | None = ...,
) -> Callable[[Function], Scorer]: ...
def metric(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    higher_is_better: bool = True,
    range: tuple[float, float] | None = None,
    field: str | None = None,
) -> Any:
    """Make a metric of your own from a function that takes whole columns and returns a number.

        @eb.metric(higher_is_better=False)
        def rmse(output, expected):
            return ((output - expected) ** 2).mean() ** 0.5

    Each parameter is filled by name with a pandas Series that has an item for each trial: `output`, `expected`,
    `latency`, `cost`, `tokens` or a data column. scikit-learn's `y_true`, `y_pred` and `y_score` work too.

    The function is called about 1,000 times for each variant. A failed trial, or an output of `None` or NaN, gets
    whichever of the other outputs makes the figure worst.

    Args:
        name: By default, the function's name.
        higher_is_better: Pass `False` for an error or a distance.
        range: The lowest and highest possible figure.
        field: Pass this field of each output in place of the whole.
    """

    def declare(wrapped: Function) -> Scorer:
        if not callable(wrapped):
            raise UsageError(f"metric takes a function. To name one, write @metric(name={wrapped!r}).")
        declared = Declared(Custom(wrapped, field=field), name)
        declared.__doc__ = wrapped.__doc__
        return scorer(declared, name=name, higher_is_better=higher_is_better, range=range)

    return declare if function is None else declare(function)


@dataclasses.dataclass(repr=False)
class Custom(OutputMetric):
    """Once restored, it has `compute` only if this process has run it, and otherwise the `estimates` that it saved."""

    compute: Function | None = None
    of_version: str = ""
    estimates: dict[str, list[Any]] = dataclasses.field(default_factory=dict, repr=False)

    scale = Scorer.scale

    def __post_init__(self) -> None:
        super().__post_init__()
        self.compute = self.compute or _functions.get(self.of_version)

    @property
    def name(self) -> str:
        return name_of(self.compute, "metric")

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), checks="output")

    def read(self, answer: Any, expected: Any) -> Any:
        # pandas would skip a NaN, and so leave the hard cases out.
        if pd.isna(answer) is True or (isinstance(answer, float) and math.isinf(answer)):
            raise NoAnswer(f"the output is {answer}")
        return answer

    def estimator(self, recorded: Recorded) -> Estimator:
        expected = None if recorded.cases.expected is None else self.expected_in(recorded.cases)
        if expected is not None:
            answers, expected = _alike(recorded.answers, expected)
            recorded = recorded._replace(answers=answers)
        function = self.compute and Columns(self.compute, self.name, recorded, expected)
        return Resampler(function, recorded, expected, self.scale.higher_is_better, self.estimates)

    def definition(self, version: str) -> dict[str, Any]:
        assert self.compute is not None
        _functions[version] = self.compute
        return {"kind": Custom.__name__, "settings": {"field": self.field, "of_version": version}}


def _alike(answers: list[Any], expected: list[Any]) -> tuple[list[Any], list[Any]]:
    """Where one side has numbers and the other spells them, as a CSV file does, both as numbers.

    The few outputs that are no number are then no answer.
    """
    given = [_as_number(value) for value in answers]
    wanted = [_as_number(value) for value in expected]
    has_numbers = any(isinstance(value, int | float) for value in (*answers, *expected))
    if has_numbers and 2 * _known(given) >= _known(answers) and _known(wanted) == _known(expected):
        return given, wanted
    return answers, expected


def _as_number(value: Any) -> float | None:
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    if _NUMERAL.fullmatch(key := label_key(value)):
        return int(key) if key.lstrip("-").isdigit() else float(key)
    return None


def _known(values: list[Any]) -> int:
    return sum(value is not None for value in values)


def with_estimates_of(newest: ScorerInfo, scorers: list[ScorerInfo]) -> dict[str, Any]:
    """The newest definition of a metric, with what every experiment saved of the same version."""
    if not newest.is_custom_metric:
        return newest.metric
    same = (one.metric["settings"].get("estimates", {}) for one in scorers if one.version == newest.version)
    return with_estimates(newest.metric, {key: saved for estimates in same for key, saved in estimates.items()})


def with_estimates(definition: dict[str, Any], estimates: Mapping[str, list[Any]]) -> dict[str, Any]:
    return definition | {"settings": definition["settings"] | {"estimates": estimates}}
