"""Which trials count as passes on a score that may be any number."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.scorers.ranking import BEST_POSSIBLE


@dataclass(eq=False)
class Passes:
    """Flags are cases × variants × repeats."""

    analysis: Analysis
    score: NumericScore
    _: KW_ONLY
    threshold: float | None = None

    @cached_property
    def pass_mark(self) -> float:
        """The middle of the score's range or, where it has none, the value that parts the worst quarter off."""
        score = self.score
        if self.threshold is not None:
            return self.threshold
        if score.bounds is not None and np.isfinite(score.bounds).all():
            return sum(score.bounds) / 2
        seen = score.numbers[~np.isnan(score.numbers)] * score.sign
        if not seen.size:
            return 0.0
        better = seen[seen > seen.min()]
        return float(
            max(np.quantile(seen, 0.25, method="higher"), better.min() if better.size else seen[0]) * score.sign
        )

    @cached_property
    def best_possible(self) -> Floats | None:
        """For each trial, if a ranking score cannot reach 1 on some cases and no threshold was given."""
        column = self.analysis.scores.get(self.score.name)
        if self.threshold is not None or self.score.is_rate or column is None:
            return None
        best = column.scores.array(lambda score: (score.metadata or {}).get(BEST_POSSIBLE, 1), float)
        return best.reshape(self.score.numbers.shape) if (best < 1).any() else None

    @cached_property
    def passed(self) -> Flags:
        mark = self.pass_mark if self.best_possible is None else self.pass_mark * self.best_possible
        is_good = (self.score.numbers - mark) * self.score.sign >= 0
        return np.asarray(is_good & ~self.analysis.has_status("failed"))
