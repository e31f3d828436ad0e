"""Missing scores, which a search would otherwise learn to exploit."""

from evalbench._util.arrays import Flags
from evalbench.analysis.analysis import Analysis, NumericScore


class StrictAnalysis(Analysis):
    """A scorer that gives one prompt's reply no score, where it scores another's, leaves a gap as an error does."""

    def error_gaps(self, score: NumericScore) -> Flags:
        is_scored = score.known.sum(axis=(1, 2), keepdims=True) > 0
        skipped: Flags = self.has_status("ok") & ~score.known & is_scored
        return super().error_gaps(score) | skipped
