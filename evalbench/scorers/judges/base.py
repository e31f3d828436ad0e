"""The one interface to both kinds of judge."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalbench.core.scores import Score
from evalbench.errors import ModelError
from evalbench.models.backend import Answer, Call
from evalbench.models.gateway import fetch


class JudgeModel(ABC):
    """Puts a fixed set of questions to a model, all in one call."""

    @abstractmethod
    def prepare(self) -> None: ...

    @abstractmethod
    def call(self, state: Mapping[str, Any]) -> Call: ...

    @abstractmethod
    def read(self, answer: Answer) -> dict[str, Score]:
        """A score for each question, with an error where it got no usable answer."""

    def ask(self, state: Mapping[str, Any]) -> dict[str, Score]:
        return self.read(fetch(replace(self.call(state), check=self._require_every_answer)))

    def _require_every_answer(self, answer: Answer) -> None:
        for score in self.read(answer).values():
            if score.error:
                raise ModelError(score.error)
