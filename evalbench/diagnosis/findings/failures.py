"""Which trials count as failures, and which of them a diagnosis reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evalbench._util.arrays import Codes, Flags
from evalbench._util.names import count
from evalbench._util.values import as_text
from evalbench.analysis.changes import gains
from evalbench.analysis.differences import Baselines
from evalbench.analysis.passes import Passes
from evalbench.core.scores import Score
from evalbench.diagnosis.findings.finding import Finding, Kind
from evalbench.stats.paired import TIE

_PASSES_READ = 60


@dataclass(eq=False)
class Failures(Passes):
    """The failures of every variant or, given baselines, their regressions. Flags are cases × variants × repeats."""

    baselines: Baselines | None = None
    most_read: int | None = None

    @cached_property
    def at_risk(self) -> Flags:
        """The trials that could have failed. Nothing regresses from the worst value."""
        score = self.score
        scored = ~np.isnan(self.score.numbers)
        if self.baselines is None:
            return scored
        could = np.zeros(score.per_case.shape, dtype=bool)
        for variant, baseline in self.baselines.items():
            could[:, variant] = (score.per_case[:, baseline] - score.extremes[score.sign < 0]) * score.sign > TIE
        return scored & could[:, :, None]

    @cached_property
    def failed(self) -> Flags:
        if self.baselines is None:
            return self.at_risk & ~self.passed
        score = self.score
        worse = np.zeros_like(self.at_risk)
        for variant, baseline in self.baselines.items():
            drops = (score.numbers[:, variant] - score.per_case[:, [baseline]]) * score.sign < -TIE
            worse[:, variant] = drops & (gains(score, variant, baseline) < 0)[:, None]
        return worse

    @property
    def noun(self) -> str:
        if self.baselines is None:
            return "failure"
        return "regression" if self.analysis.results.repeats == 1 else "regressed trial"

    @cached_property
    def variants(self) -> list["VariantFailures"]:
        """Those that have any."""
        return [VariantFailures(self, int(variant)) for variant in np.flatnonzero(self.failed.any(axis=(0, 2)))]

    @cached_property
    def read(self) -> Flags:
        """The failures whose outputs are read."""
        return self.failed & self.sampled_cases(self.failed)[:, None, None]

    def sampled_cases(self, trials: Flags) -> Flags:
        """Every case or, if there are too many of these trials to read, random ones."""
        chosen = np.ones(len(trials), dtype=bool)
        if self.most_read is not None and trials.sum() > self.most_read:
            sizes = trials.sum(axis=(1, 2))[self._shuffled]
            chosen[self._shuffled] = sizes.cumsum() - sizes < self.most_read
        return chosen

    @cached_property
    def _shuffled(self) -> Codes:
        return np.random.default_rng(0).permutation(len(self.analysis.results.cases))

    @cached_property
    def scorer_columns(self) -> list[str] | None:
        column = self.analysis.scores.get(self.score.name)
        return column.scorer.columns if column else None

    @cached_property
    def expected(self) -> str | None:
        """The column of expected answers, if the score may depend on it."""
        name = self.analysis.results.cases.expected
        read = self.scorer_columns
        return name if read is None or name in read else None

    @cached_property
    def expected_answers(self) -> list[Any]:
        """For each case, if there are any. `multiple_choice` says which option an index or a text means."""
        if not self.expected:
            return []
        results = self.analysis.results
        column = self.analysis.scores.get(self.score.name)
        positions = np.flatnonzero(column.scores.flags(lambda score: score.metadata)).tolist() if column else []
        said = ((results.place(position)[0], self.metadata(position)) for position in positions)
        labels = {case: found["expected"] for case, found in said if found.keys() == {"answer", "expected"}}
        answers = self.analysis.results.cases.column(self.expected)
        return [as_text(labels.get(case)) or None for case in range(len(answers))] if labels else answers

    def answer_read(self, position: int) -> str:
        """What the scorer took the output's answer to be, if it says. A metric only records the output."""
        return "" if self.score.metric else as_text(self.metadata(position).get("answer"))

    def metadata(self, position: int) -> dict[str, Any]:
        return self.recorded(position).metadata or {}

    def recorded(self, position: int) -> Score:
        column = self.analysis.scores.get(self.score.name)
        return column.scores[position] if column else Score(None)


@dataclass(eq=False)
class VariantFailures:
    """One variant's part. Flags are cases × repeats."""

    whole: Failures
    variant: int

    @property
    def failed(self) -> Flags:
        return self.whole.failed[:, self.variant]

    @property
    def at_risk(self) -> Flags:
        return self.whole.at_risk[:, self.variant]

    @cached_property
    def total(self) -> int:
        return int(self.failed.sum())

    @cached_property
    def read(self) -> Codes:
        return self.positions(self.whole.read[:, self.variant])

    @cached_property
    def some_passes(self) -> Codes:
        """Enough of them to show what a passing output looks like."""
        passes = self.positions(self.whole.passed[:, self.variant] & ~self.failed)
        return passes[:: -(-len(passes) // _PASSES_READ) or 1]

    def positions(self, flags: Flags) -> Codes:
        _, variants, repeats = self.whole.failed.shape
        case, repeat = np.nonzero(flags)
        return np.asarray((case * variants + self.variant) * repeats + repeat)

    def share(self, part: int, of: int) -> str:
        """`3 of 7 failures`."""
        noun = self.whole.noun
        if of < self.total:
            return f"{part:,} of {of:,} {noun}s sampled from {self.total:,}"
        if part == of:
            return {1: f"The only {noun}", 2: f"Both {noun}s"}.get(of, f"All {count(of, noun)}")
        return f"{part:,} of {count(of, noun)}"

    def finding(self, kind: Kind, cause: str, trials: list[int], claim: str, next_step: str, of: int) -> Finding:
        """`claim` goes on from `3 of 7 failures`."""
        text = f"{self.share(len(trials), of)} {claim}"
        return Finding(kind, self.variant, text, next_step, np.array(trials, dtype=np.intp), of, cause=cause)
