"""The notes that people wrote while labelling, as what is to be diagnosed."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evalbench._util.arrays import Flags
from evalbench._util.formats import one_line
from evalbench._util.names import require
from evalbench._util.values import tidy
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.core.identity import folded
from evalbench.diagnosis.findings.failures import Failures
from evalbench.diagnosis.themes import Theme, Themes


@dataclass(eq=False)
class NotedTrials(Failures):
    """A trial counts as a failure if it has a note in the score `source`, and not a pass. `notes` go by position."""

    source: str = ""
    notes: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, analysis: Analysis, source: str) -> "NotedTrials":
        scores = analysis.scores[require(source, analysis.scores, "score")].scores
        positions = np.flatnonzero(scores.flags(lambda score: tidy(score.reason) and score.value is not True)).tolist()
        numbers = np.ones(analysis.results.shape)
        numbers.flat[positions] = 0
        score = NumericScore(f"{source}.reason", numbers, np.zeros_like(numbers, bool), (0.0, 1.0), True, True)
        return cls(analysis, score, source=source, notes={at: scores[at].reason or "" for at in positions})

    @property
    def noun(self) -> str:
        return "note"

    @cached_property
    def failed(self) -> Flags:
        return np.asarray(self.score.numbers == 0)

    def equal_notes(self) -> list[list[int]]:
        """The positions in groups. Letter case, spacing and a closing mark do not count."""
        groups = defaultdict(list)
        for position, note in self.notes.items():
            groups[folded(note).rstrip(".!。")].append(position)
        return list(groups.values())

    def themes(self) -> Themes:
        members = {Theme(one_line(self.notes[group[0]], 300)): group for group in self.equal_notes()}
        return Themes(self, members, self.notes, notes=["Equal notes were grouped. With model=, so are similar ones."])
