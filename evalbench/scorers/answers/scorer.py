"""What `number` and `math` share."""

from dataclasses import dataclass, replace

from evalbench.core.cases import Cases
from evalbench.models.model import Model
from evalbench.scorers.answers.model import AnswerReader
from evalbench.scorers.base import ScorerDescription
from evalbench.scorers.text import TextScorer


@dataclass(repr=False, kw_only=True)
class StatedAnswerScorer(TextScorer):
    """Scores the one answer that an output states."""

    model: str | Model | None = None
    reads_records = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reader = AnswerReader(self.model)

    def describe(self, cases: Cases) -> ScorerDescription:
        blocks = callable(self.extract) or self.model is not None
        return replace(super().describe(cases), blocks=blocks, prepare=self.reader.prepare)


def is_spreadsheet_error(text: str) -> bool:
    """Such as `#DIV/0!`. Its case gets no score."""
    return text.startswith("Err:") or (text.startswith("#") and text.endswith(("!", "?")))
