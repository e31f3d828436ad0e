"""What `number` and `math` share."""

from dataclasses import dataclass

from evalbench.models.model import Model
from evalbench.scorers.answers.model import AnswerReader
from evalbench.scorers.text import TextScorer


@dataclass(repr=False, kw_only=True)
class StatedAnswerScorer(TextScorer):
    """Scores the one answer that an output states."""

    model: str | Model | None = None
    reads_records = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reader = AnswerReader(self.model)
        self.blocks = self.blocks or self.model is not None

    def prepare(self) -> None:
        self.reader.prepare()


def is_spreadsheet_error(text: str) -> bool:
    """Such as `#DIV/0!`. Its case gets no score."""
    return text.startswith("Err:") or (text.startswith("#") and text.endswith(("!", "?")))
