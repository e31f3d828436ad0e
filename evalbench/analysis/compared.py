"""Saved experiments that are compared, as they are now."""

from collections.abc import Sequence

from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import against
from evalbench.analysis.labels import Labels, saved_labels
from evalbench.analysis.pairing import Paired, pair
from evalbench.analysis.stored import StoredResults


class Compared:
    """One experiment, whose `baseline` is a variant, or several, whose cases are paired `on` some columns."""

    def __init__(
        self, experiments: Sequence[StoredResults], baseline: str | None = None, on: str | Sequence[str] | None = None
    ) -> None:
        self.experiments = experiments
        self._baseline = baseline
        self._on = on
        self._analyses = [one._analysis for one in experiments]
        self._paired = self._pair()

    @property
    def paired(self) -> Paired:
        """It follows the experiments as they gain labels and scores."""
        analyses = [one._analysis for one in self.experiments]
        if analyses != self._analyses:
            self._analyses = analyses
            self._paired = self._pair()
        return self._paired

    @property
    def analysis(self) -> Analysis:
        return self.paired.analysis

    def origin(self, position: int) -> tuple[int, int]:
        """Which experiment has the trial, and its position there."""
        results = self.analysis.results
        case, name, repeat = results.place(position)
        variants = [(side, own) for side, one in enumerate(self.experiments) for own in one._results.variant_names]
        side, variant = variants[results.variant_names.index(name)]
        return side, self.experiments[side]._results.position(self.paired.rows[side][case], variant, repeat)

    def labels(self, name: str) -> Labels:
        """Also where only some of the experiments have any, so that they are no score of the comparison yet."""
        found = {}
        variants = iter(self.analysis.results.variant_names)
        for experiment, rows in zip(self.experiments, self.paired.rows, strict=True):
            names = {own: next(variants) for own in experiment._results.variant_names}
            cases = {row: case for case, row in enumerate(rows)}
            for position, label in saved_labels(experiment._analysis, name).items():
                row, variant, repeat = experiment._results.place(position)
                if row in cases:
                    found[self.analysis.results.position(cases[row], names[variant], repeat)] = label
        return found

    def _pair(self) -> Paired:
        if len(self._analyses) > 1:
            return pair(self._analyses, self._on)
        [analysis] = self._analyses
        baseline = 0 if self._baseline is None else analysis.variant(self._baseline)
        return Paired(analysis, against(analysis, baseline), [], [range(len(analysis.results.cases))])
