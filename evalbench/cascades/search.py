"""The cheapest option that is proved to be within a margin of the baseline.

The options form series, each from cautious to bold. One series has a variant's thresholds and then that variant alone.
Two variants that must agree are a series of one. The series share the 5% chance of error equally, and each is tested in
order until an option fails. To accept any option that is too bad, a series must accept the first such one, so its other
thresholds cost nothing (Learn then Test, Angelopoulos et al., 2021). No score decides which options there are, or their
order, so all the cases can be used for the test.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, takewhile
from numbers import Real

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench._util.names import require
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Difference, Verdict, against, by_labels, compare, first_that_people_accept
from evalbench.analysis.ranking import best_first
from evalbench.cascades.quality import Quality, Scoring
from evalbench.cascades.replay import Measure, Replay, Rule, can_replay
from evalbench.errors import UsageError
from evalbench.stats.intervals import ALPHA, Z

_LEAST_SAVING = 0.01


@dataclass(eq=False)
class Option:
    """A rule, on the trials where it and the baseline can be compared. Its figures are worked out when asked for."""

    rule: Rule
    search: "Search"

    @cached_property
    def counted(self) -> Flags:
        search = self.search
        return search.replay.has_run(self.rule, search.baseline) & search.scoring.applies

    @property
    def cases(self) -> int:
        return int(self.counted.any(axis=1).sum())

    @cached_property
    def quality(self) -> Quality:
        return self.search.scoring.quality(self.search.replay.positions(self.rule), self.counted)

    @cached_property
    def low(self) -> float:
        """The lowest that its gain could be, at the level of one series."""
        if self is self.search.unchanged:
            return 0.0
        lowest, highest = self.search.score.bounds or (-math.inf, math.inf)
        return float(np.maximum(self.quality.bound.low(self.search.alpha), lowest - highest))

    @property
    def worst(self) -> float:
        """The same, as a difference in the score's own direction."""
        return self.low * self.search.score.sign or 0.0

    @property
    def handed_over(self) -> float:
        return float((self.search.replay.answerers(self.rule) == self.rule.then)[self.counted].mean())

    def usage(self, measure: Measure) -> tuple[float, float]:
        """The baseline's mean for a trial, and its own."""
        before, after = self._amounts(measure)
        return float(before.mean()), float(after.mean())

    @property
    def saving(self) -> float:
        return self._saving[0]

    @property
    def saves(self) -> bool:
        """Whether it clearly saves something. Two equal variants differ by chance, above all in latency."""
        return bool(self.counted.any()) and self.saving >= max(_LEAST_SAVING, Z * self._saving[1])

    @cached_property
    def _saving(self) -> tuple[float, float]:
        """The share, and its standard error."""
        before, after = self._amounts(self.search.measure)
        if not before.any():
            return 0.0, 0.0
        return float(1 - after.sum() / before.sum()), float((before - after).std() * len(before) ** 0.5 / before.sum())

    def _amounts(self, measure: Measure) -> tuple[Floats, Floats]:
        replay = self.search.replay
        has_run = replay.has_run(self.rule, self.search.baseline)
        before = replay.amounts_alone[measure][:, self.search.baseline]
        return before[has_run], replay.amounts(self.rule, measure)[has_run]


class Search:
    """Takes the arguments of `Experiment.cheapest`."""

    def __init__(
        self,
        analysis: Analysis,
        max_drop: float,
        baseline: str | None = None,
        score: str | None = None,
        measure: Measure = "cost",
        costs: Mapping[str, float] | None = None,
    ) -> None:
        self.analysis = analysis
        self.score = analysis.directed_score(score)
        self.max_drop = max_drop
        self.measure = measure
        self._check(costs or {})
        ranked = self._ranked() if baseline is None else [analysis.variant(baseline)]
        self.baseline = first_that_people_accept(analysis, ranked, self.score)
        self.leader = ranked[0]
        """It would be the baseline, but for people's labels."""
        self._baselines = against(analysis, self.baseline)
        others = list(self._baselines)
        # In a job, wrong answers may be the slow ones. So a trial that later ones have overtaken counts as a gap.
        is_late = np.sum([analysis.overtaken(self.score, [self.baseline, at]) for at in others], axis=0) > 0
        self.replay = Replay(analysis, is_late, {analysis.variant(name): cost for name, cost in (costs or {}).items()})
        self.scoring = Scoring(analysis, is_late, self.score, self.baseline)
        self.unchanged = Option(Rule((self.baseline,)), self)
        self._check_baseline()
        self.unpriced = [at for at in others if not self.replay.is_known(measure, at)]
        priced = {at: Option(Rule((at,)), self) for at in others if at not in self.unpriced}
        too_low = {one.variant for one in self._by_labels("worse") if abs(one.difference) > max_drop}
        self.rejected = [at for at, option in priced.items() if at in too_low and option.saves]
        """The cheaper ones that people rule out. The score has missed their faults, so it proves nothing of them."""
        self.alone = [option for at, option in priced.items() if at not in self.rejected and option.counted.any()]
        self.cheaper = sorted((option for option in self.alone if option.saves), key=lambda option: -option.saving)
        self.series = [series for series in self._series() if series]
        self.alpha = ALPHA / max(len(self.series), 1)
        self.proved = [option for series in self.series for option in takewhile(self._passes, series)]
        # Of those that save the same, the last of a series is the simplest.
        self.chosen = max(reversed(self.proved), key=lambda option: round(option.saving, 9), default=self.unchanged)

    @property
    def options(self) -> list[Option]:
        """The baseline, the variants that save nothing, and all that do."""
        costly = [option for option in self.alone if option not in self.cheaper]
        return [self.unchanged, *costly, *(option for series in self.series for option in series)]

    @cached_property
    def promising(self) -> tuple[Option, int] | None:
        """Where nothing is proved: the option that would save most for each case that it needs, and that number."""
        needs = {}
        for series in () if self.proved else self.series:
            most = 0.0
            for option in series:  # It can be proved only after those before it.
                growth = option.quality.bound.growth_to_rule_out(self.max_drop, self.alpha)
                most = max(most, option.cases * max(growth, 1.1))
                if not math.isfinite(most):
                    break
                needs[option] = most
        if not needs:
            return None
        best = max(reversed(needs), key=lambda option: option.saving / needs[option])
        step = 10 ** max(math.floor(math.log10(needs[best])) - 1, 0)
        return best, math.ceil(needs[best] / step) * step

    @property
    def considered(self) -> Option:
        """The choice, or where that is the baseline, the alternative that came closest."""
        if self.proved:
            return self.chosen
        if self.promising:
            return self.promising[0]
        return max(self.cheaper, key=lambda option: option.quality.bound.difference, default=self.unchanged)

    @cached_property
    def labelled(self) -> list[Difference]:
        """What people's labels say of the option that is `considered`, against the baseline."""
        if not self.analysis.label_samples or self.considered is self.unchanged:
            return []
        return by_labels(compare(self.replay.beside(self.considered.rule, self.baseline), {1: 0}), self.score)

    @property
    def disputed(self) -> list[int]:
        """The variants that one set of labels puts clearly over the baseline, and another clearly under it."""
        better = {one.variant for one in self._by_labels("better")}
        return sorted({one.variant for one in self._by_labels("worse")} & better)

    @cached_property
    def can_cascade(self) -> bool:
        column = self.analysis.scores[self.score.name]
        return can_replay(column.scorer)

    @cached_property
    def with_tools(self) -> list[int]:
        """The cheaper variants that cannot go first: handing over does not undo a call of a tool."""
        results = self.analysis.results
        calls_tools = results.table.calls_tools.flags(bool).reshape(results.shape)
        return [option.rule.first[0] for option in self.cheaper if calls_tools[:, option.rule.first].any()]

    @property
    def without_confidence(self) -> list[int]:
        """The cheaper variants that have none."""
        variants = [option.rule.first[0] for option in self.cheaper]
        return [variant for variant in variants if np.isnan(self.replay.confidences(variant)).all()]

    @property
    def _steps(self) -> int:
        """How many thresholds to try: fewer where each is slow to test."""
        if self.score.metric is not None:
            return 20
        return 100 if len(self.analysis.results.cases) <= 2000 else 40

    def _ranked(self) -> list[int]:
        best, *others = best_first(self.analysis, self.score)
        return [best, *(at for at in others if self.score.known[:, at].any())]

    def _by_labels(self, verdict: Verdict) -> list[Difference]:
        found = compare(self.analysis, self._baselines) if self.analysis.label_samples else []
        return [one for one in by_labels(found, self.score) if one.verdict == verdict]

    def _series(self) -> Iterator[list[Option]]:
        starters = []
        for alone in self.cheaper:
            [variant] = alone.rule.first
            limits = []
            if self.can_cascade and variant not in self.with_tools:
                starters.append(variant)
                limits = thresholds(self.replay.confidences(variant), self._steps)
            options = (Option(Rule((variant,), self.baseline, limit), self) for limit in limits)
            yield [*(option for option in options if option.saves), alone]
        for pair in combinations(starters, 2):
            option = Option(Rule(pair, self.baseline), self)
            yield [option] if option.saves else []

    def _passes(self, option: Option) -> bool:
        return option.quality.bound.rules_out(self.max_drop, self.alpha)

    def _check(self, costs: Mapping[str, float]) -> None:
        score = self.score
        require(str(self.measure), ("cost", "latency"), "thing to save")
        lowest, highest = score.bounds or (-math.inf, math.inf)
        if not (isinstance(self.max_drop, Real) and 0 <= self.max_drop < highest - lowest):
            raise UsageError(
                f"max_drop is the loss that you accept on {score.name}, in its own units, not {self.max_drop!r}. For 2 "
                "points of a pass rate, pass 0.02."
            )
        if not isinstance(costs, Mapping) or not all(
            isinstance(cost, Real) and 0 <= cost < math.inf for cost in costs.values()
        ):
            raise UsageError(
                f"costs has the dollars for one trial by variant, as in {{'small': 0.001}}, not {costs!r}."
            )
        if len(self.analysis.results.variants) < 2:
            raise UsageError("There is only one variant. Run a cheaper one beside it, as in {'large': a, 'small': b}.")
        if score.sample is not None and (self.analysis.has_status("ok") & ~score.known).any():
            raise UsageError(f"{score.name} has labels for only some outputs. Name a score that all have, with score=.")

    def _check_baseline(self) -> None:
        name = self.analysis.results.variant_names[self.baseline]
        if not self.score.known[:, self.baseline].any():
            raise UsageError(f"{name!r} has no result on {self.score.name}, so it cannot be the baseline.")
        if not self.replay.is_known(self.measure, self.baseline):
            remedy = (
                f"Pass the dollars for one trial, as in costs={{{name!r}: 0.01}}, or save='latency'."
                if self.measure == "cost"
                else "Recorded outputs and replies from a batch have none."
            )
            raise UsageError(f"The {self.measure} of {name!r} is unknown, so no saving can be worked out. {remedy}")
        if self.score.metric is not None and math.isnan(self.unchanged.quality.baseline_mean):
            problem = self.score.metric.estimator.problem or "these cases give no figure"
            raise UsageError(f"{self.score.name} cannot be computed for {name!r}: {problem}.")


def thresholds(confidences: Floats, steps: int) -> list[float]:
    """From the highest down, so that each keeps about an equal share more. They are as short as can be to write."""
    known = confidences[np.isfinite(confidences)]
    if not len(known):
        return []
    distinct = np.unique(known)
    found = []
    for value in np.unique(np.quantile(known, np.arange(steps) / steps, method="lower"))[::-1].tolist():
        place = np.searchsorted(distinct, value)
        next_lower = distinct[place - 1] if place else -math.inf
        shorter = (math.floor(value * 10**digits) / 10**digits for digits in range(16))
        found.append(next((limit for limit in shorter if next_lower < limit <= value), value))
    return found
