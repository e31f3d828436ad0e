"""All that the table can filter or sort cases by, worked out once and from all the data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench._util.formats import one_line
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.changes import gains, is_flaky
from evalbench.analysis.passes import Passes
from evalbench.core.spans import reports_error

FacetKind = Literal["Slice", "Tool", "Label", "Finding"]

FILTERS = ("regressed", "improved", "wrong", "errors", "flaky")
ORDERS = {
    "drop": ("regressed", "improved", "badness"),
    "gain": ("improved", "regressed", "badness"),
    "lowest": ("badness",),
    "data": (),
}
"""The traits to sort by, each from its largest size down."""


@dataclass
class Trait:
    """What `cases` have, each to a size above 0. If it names a score, variant or baseline, it holds only there."""

    name: str
    cases: Codes
    sizes: Floats
    score: str | None = None
    variant: int | None = None
    baseline: int | None = None


@dataclass
class Facet:
    """A choice that narrows the table to the cases with the trait of this `name`."""

    name: str
    kind: FacetKind
    label: str
    column: str | None = None


class Traits:
    """`contrasts` has each choice of baselines. `findings` has the sentence and the cases of each."""

    def __init__(
        self, analysis: Analysis, contrasts: Iterable[Sequence[int | None]], findings: Iterable[tuple[str, Codes]]
    ) -> None:
        self.size = len(analysis.results.cases)
        self.all: list[Trait] = []
        self.facets: list[Facet] = []
        for text, cases in findings:
            self.all.append(Trait(self._facet("Finding", text), cases, np.ones(len(cases))))
        for column, value, cases in analysis.groups:
            self.all.append(Trait(self._facet("Slice", f"{column}: {value}", column), cases, np.ones(len(cases))))
        for label, flags in _labels(analysis):
            self._add_for_variants(self._facet("Label", label), _in_any_repeat(flags))
        for label, flags in _tools(analysis):
            self._add_for_variants(self._facet("Tool", label), flags)
        self._add_for_variants("errors", _in_any_repeat(analysis.has_error))
        pairs = sorted({(at, one) for baselines in contrasts for at, one in enumerate(baselines) if one is not None})
        for score in analysis.directed:
            wrong = ~np.isnan(score.numbers) & ~Passes(analysis, score).passed & ~analysis.errors(score)
            self._add_for_variants("wrong", _in_any_repeat(wrong), score.name)
            self._add_for_variants("flaky", is_flaky(score), score.name)
            self._add_for_variants("badness", _badness(score), score.name)
            for variant, baseline in pairs:
                gain = gains(score, variant, baseline)
                self._add("improved", gain, score.name, variant, baseline)
                self._add("regressed", -gain, score.name, variant, baseline)

    def of_cases(self, cases: Sequence[int]) -> list[dict[int, float]]:
        """For each, its traits' positions in `all`, and their sizes."""
        found: dict[int, dict[int, float]] = {case: {} for case in cases}
        is_asked = np.isin(np.arange(self.size), cases)
        for at, trait in enumerate(self.all):
            asked = is_asked[trait.cases]
            for case, size in zip(trait.cases[asked].tolist(), trait.sizes[asked].tolist(), strict=True):
                found[case][at] = int(size) if size.is_integer() else float(f"{size:.6g}")
        return [found[case] for case in cases]

    def _facet(self, kind: FacetKind, label: str, column: str | None = None) -> str:
        """Its name says nothing of the data, so that a report can leave the facet out whole."""
        self.facets.append(Facet(f"facet{len(self.facets)}", kind, label, column))
        return self.facets[-1].name

    def _add_for_variants(self, name: str, sizes: Floats | Flags, score: str | None = None) -> None:
        for variant, column in enumerate(sizes.T):
            self._add(name, column, score, variant)

    def _add(self, name: str, sizes: Floats, score: str | None, variant: int, baseline: int | None = None) -> None:
        if len(cases := np.flatnonzero(sizes > 0)):
            self.all.append(Trait(name, cases, sizes[cases].astype(float), score, variant, baseline))


def _in_any_repeat(flags: Flags) -> Flags:
    return np.asarray(flags.any(axis=2))


def _badness(score: NumericScore) -> Floats:
    """1 for the best value, 2 for the next, and 0 for none."""
    ranks = np.unique(-score.per_case * score.sign, return_inverse=True)[1].reshape(score.per_case.shape)
    return np.where(np.isnan(score.per_case), 0.0, ranks + 1)


def _labels(analysis: Analysis) -> Iterator[tuple[str, Flags]]:
    """The values of label scores, and people's pass and fail."""
    for name, column in analysis.scores.items():
        if column.scorer.is_labels and column.kind == "boolean":
            yield from ((f"{name}: pass", column.numbers == 1), (f"{name}: fail", column.numbers == 0))
        for label, share in analysis.label_shares(name).items():
            yield f"{name}: {label}", share.numbers == 1


def _tools(analysis: Analysis) -> list[tuple[str, Flags]]:
    results = analysis.results
    used: dict[str, Flags] = defaultdict(lambda: np.zeros(results.shape[:2], dtype=bool))
    positions = np.flatnonzero(results.table.calls_tools.flags(bool))
    for position, details in zip(positions.tolist(), results.table.details(positions), strict=True):
        place = divmod(position // results.repeats, len(results.variants))
        for span in (span for span in details.spans if span.kind == "tool"):
            used[one_line(span.name, 80)][place] = True
            if span.error or reports_error(span.output):
                used["(any tool error)"][place] = True
    return sorted(used.items())
