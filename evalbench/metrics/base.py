"""What every metric has: a scorer that records each trial's answer, and an estimator that sums those up."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench._util.values import plain
from evalbench.core.cases import Cases
from evalbench.core.results import ScorerInfo
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.scorers.answers.reader import read_answer
from evalbench.scorers.base import UNIT, Scorer, ScorerDescription
from evalbench.scorers.fields import NoAnswer, Unread, expected_field
from evalbench.scorers.matching import exact
from evalbench.scorers.numbers import NUMBERS
from evalbench.scorers.text import Extract, field_hint
from evalbench.stats.bootstrap import Bootstrapped, Sample

ANSWER = "answer"
"""The key in a recorded score's metadata."""
USAGE_COLUMNS = ("latency", "cost", "tokens", "input_tokens", "output_tokens")
_LARGEST = 1e150
_NOT_SAVED = ("extract", "model")


class Recorded(NamedTuple):
    """What a metric is computed from. The trials are in the order of the cases, with as many for each."""

    cases: Cases
    answers: list[Any]
    """For each trial, what `OutputMetric.read` gave, or `None`."""
    has_output: Flags
    usage: Callable[[str], Floats]
    """One of `USAGE_COLUMNS`, for each trial."""

    @classmethod
    def before_a_run(cls, cases: Cases) -> "Recorded":
        return cls(
            cases, [None] * len(cases), np.zeros(len(cases), dtype=bool), lambda name: np.full(len(cases), np.nan)
        )

    def per_trial(self, per_case: Any) -> Any:
        return np.repeat(per_case, len(self.answers) // len(self.cases), axis=0)


class Estimator(ABC):
    """A metric with one experiment's answers in arrays, ready to be computed on any sample of them."""

    applies: Flags
    """The trials that can count. A case with a blank expected answer has none."""
    problem: str | None = None
    """Why a figure could not be computed."""
    estimates: Mapping[str, list[Any]] = {}
    """Those that must be saved, because a reader could not compute them again."""

    @abstractmethod
    def estimate(self, sample: Sample) -> Bootstrapped: ...

    @abstractmethod
    def per_trial(self, sample: Sample) -> Floats:
        """How well each trial did, for finding the cases behind a figure."""


@dataclasses.dataclass(repr=False)
class Metric(Scorer, ABC):
    """The base of the metrics. As a scorer it only records answers, so a verdict never has to read the outputs."""

    scale = UNIT
    per_trial_name: ClassVar[str | None] = None
    """What `Estimator.per_trial` gives. Its column in `exp.df` is `<metric>.<this>`."""
    _kinds: ClassVar[dict[str, type["Metric"]]] = {}

    def __init_subclass__(cls) -> None:
        Metric._kinds[cls.__name__] = cls

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), blocks=False, checks="correctness")

    @abstractmethod
    def estimator(self, recorded: Recorded) -> Estimator:
        """Raises `UsageError` if the data does not suit this metric."""

    def definition(self, version: str) -> dict[str, Any]:
        """What is saved with an experiment, from which `restore` makes the metric again."""
        names = (field.name for field in dataclasses.fields(self) if field.name not in _NOT_SAVED)
        return {"kind": type(self).__name__, "settings": {name: plain(getattr(self, name)) for name in names}}

    @staticmethod
    def restore(scorer: ScorerInfo) -> "Metric":
        metric = Metric._kinds[scorer.metric["kind"]](**scorer.metric["settings"])
        metric.scale = scorer.scale
        return metric


@dataclasses.dataclass(repr=False)
class OutputMetric(Metric):
    """A metric of the outputs, or of the part of each that `field` and then `extract` pick."""

    field: str | None = dataclasses.field(default=None, kw_only=True)
    extract: Extract | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._reader = exact(field=self.field, extract=self.extract)

    @abstractmethod
    def read(self, answer: Any, expected: Any) -> Any:
        """The little that the figure needs of one answer, as plain data."""

    def describe(self, cases: Cases) -> ScorerDescription:
        required = ["output"] if self.field is None else ["output", "logged"]
        return replace(super().describe(cases), required=required, blocks=callable(self.extract))

    def __call__(self, output: Any = None, expected: Any = None, logged: Mapping[str, Any] | None = None) -> Score:
        try:
            answer = self.read(self._reader.answer_in(output, logged), expected_field(expected, self.field))
        except NoAnswer as reason:
            return reason.score(None)
        return Score(None, metadata={ANSWER: answer})

    def expected_in(self, cases: Cases) -> list[Any]:
        """For each case, with `None` for a blank."""
        if cases.expected is None:
            raise UsageError(f"{self.name} needs the expected answers. Name their column with expected=.")
        values = (expected_field(value, self.field) for value in cases.column(cases.expected))
        return [None if isinstance(value, str) and not value.strip() else value for value in values]


def read_number(answer: Any, *, percent: float = 1) -> float:
    """`percent` is what 1% counts as."""
    number: Any = answer
    if not isinstance(answer, int | float):
        try:
            found = read_answer(answer, NUMBERS)
        except Unread as reason:
            raise Unread(f"{reason}{field_hint(answer) or '. To pick the number, pass extract='}") from None
        is_percent = found.after.lstrip(" \\").startswith(("%", "％", "percent"))
        number = found.value * Fraction(str(percent)) if is_percent else found.value
    if not abs(number) < _LARGEST:
        raise NoAnswer("the output holds no number")
    return float(number)
