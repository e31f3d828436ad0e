"""The three kinds of question that a judge can be asked, and how each reads an answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from evalbench._util.booleans import as_boolean
from evalbench._util.values import tidy
from evalbench.core.scores import Scale, ScoreValue
from evalbench.errors import UsageError

# TypeSafe's limits. They hold for chat models too, so that a judge can move between the two.
MOST_LABELS = 255
MOST_LEVELS = 10


@dataclass
class Question(ABC):
    text: str
    higher_is_better: bool = field(default=True, kw_only=True)

    @property
    def scale(self) -> Scale:
        return Scale(self.higher_is_better, (0.0, 1.0))

    @property
    @abstractmethod
    def options(self) -> dict[str, str | None]:
        """The answers on offer, each with what it means."""

    @abstractmethod
    def value_of(self, option: str) -> ScoreValue: ...

    def value_from(self, probabilities: Mapping[str, float]) -> ScoreValue:
        """The mean of the options' values, by their probabilities."""
        return sum(float(self.value_of(option) or 0) * share for option, share in probabilities.items())

    @property
    def worst(self) -> ScoreValue:
        """The score of an output that lacks the field to be judged."""
        values = [value for value in map(self.value_of, self.options) if isinstance(value, bool | float)]
        return (min if self.higher_is_better else max)(values, default=None)

    def option_meant(self, answer: Any) -> str | None:
        """The option that a model's answer spells, in whatever case or JSON type."""
        spelt = tidy(answer, ignore_case=True)
        matches = [option for option in self.options if tidy(option, ignore_case=True) in (spelt, spelt.rstrip("."))]
        return answer if answer in matches else matches[0] if len(matches) == 1 else None


@dataclass
class yes_no(Question):
    """A question for a judge. Its answer is true or false. With `logprobs=True` or Jev, it is the probability of yes.

    Args:
        text: The question.
        yes: What counts as yes, if that needs saying.
        no: What counts as no.
        higher_is_better: Pass `False` if yes is the bad answer.
    """

    _: KW_ONLY
    yes: str | None = None
    no: str | None = None

    @property
    def options(self) -> dict[str, str | None]:
        return {"yes": self.yes, "no": self.no}

    def value_of(self, option: str) -> bool:
        return option == "yes"

    def option_meant(self, answer: Any) -> str | None:
        return {True: "yes", False: "no", None: None}[as_boolean(answer, grades=False)]


@dataclass
class choice(Question):
    """A question for a judge, answered with one of some labels.

    Args:
        text: The question.
        labels: A dict from each label to what it means, or just a list of labels.
    """

    labels: Mapping[str, str | None] | Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.labels, str) or not 2 <= len(self.options) <= MOST_LABELS:
            raise UsageError(f"A choice takes from 2 to {MOST_LABELS} labels, in a list or a dict.")

    @property
    def options(self) -> dict[str, str | None]:
        described = self.labels if isinstance(self.labels, Mapping) else dict.fromkeys(self.labels)
        return {str(label): meaning for label, meaning in described.items()}

    def value_of(self, option: str) -> str:
        return option

    def value_from(self, probabilities: Mapping[str, float]) -> str:
        return max(probabilities, key=probabilities.__getitem__)


@dataclass
class level(Question):
    """A question for a judge, answered on an ordered rubric. The first level scores 0 and the last 1.

    Args:
        text: The question.
        levels: What each level means, from the lowest to the highest.
        higher_is_better: Pass `False` if the last level is the worst.
    """

    levels: Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.levels, str) or not 2 <= len(self.levels) <= MOST_LEVELS:
            raise UsageError(f"A rubric takes a list of 2 to {MOST_LEVELS} levels, the lowest first.")

    @property
    def options(self) -> dict[str, str | None]:
        return {str(number): meaning for number, meaning in enumerate(self.levels, 1)}

    def option_meant(self, answer: Any) -> str | None:
        """By its number, or by its text."""
        spelt = tidy(answer, ignore_case=True)
        by_text = [option for option, text in self.options.items() if tidy(text, ignore_case=True) == spelt]
        return super().option_meant(answer) or (by_text[0] if len(by_text) == 1 else None)

    def value_of(self, option: str) -> float:
        return (int(option) - 1) / (len(self.levels) - 1)
