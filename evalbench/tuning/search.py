"""The search: each candidate races the best one so far, and is dropped as soon as it is not ahead."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from itertools import count as counting
from typing import Generic, Protocol

import numpy as np

from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.summary import cautious_mean
from evalbench.core.results import Results
from evalbench.diagnosis.findings.finding import Finding
from evalbench.engine.plan import Plan
from evalbench.engine.variants import Variant
from evalbench.errors import SetupError, UsageError
from evalbench.stats.paired import TIE
from evalbench.tuning.candidates import C
from evalbench.tuning.final_check import StrictAnalysis
from evalbench.tuning.performance import Performance
from evalbench.tuning.rewriter import Rewriter
from evalbench.tuning.runs import Runs, cost_of, require_replies, trials_on
from evalbench.tuning.sizes import FEWEST, FINAL_SHARE, RACES, Sizes

_NO_IDEAS = "there was nothing left to try"
_NO_MONEY = "the budget had no room for another candidate beside the final check"
_DROPPED = "dropped"
TOOK_THE_LEAD = "took the lead"
_TOO_COSTLY = "dropped: too costly for the budget"
_LARGEST_FIRST_STEP = 16  # The engine stops a run whose first 20 cases fail alike, as a weak prompt's may.
_FEWEST_TO_COMPARE = 3
_NOTE = (
    "These are the training cases of a search. Weak candidates were dropped early, and the winner was picked "
    "by these scores, so they flatter it. Go by the final check."
)


class Proposer(Protocol[C]):
    """Where a search gets its candidates. It sees only training cases."""

    @property
    def rewriter(self) -> Rewriter | None:
        """What makes its own model calls, if it has any."""

    def propose(self, best: Performance[C], earlier: Sequence[C], dollars: float) -> C | None:
        """One change to the best so far that gives none of the `earlier` ones, if there is any for `dollars`."""

    def follow_up(self, dropped: Performance[C]) -> C | None:
        """More of the same change, if the last candidate was dropped only because it did not go far enough."""

    def notes(self, search: "Search[C]") -> Iterator[str]:
        """What limited it, once the search has ended."""


@dataclass
class Entry(Generic[C]):
    """A candidate in the race. `score` and its `rival`'s `rival_score` are over the same `compared` cases."""

    candidate: C
    variant: str
    rival: "Entry[C] | None" = None
    compared: int = 0
    score: float = math.nan
    rival_score: float = math.nan
    outcome: str = ""
    is_refused: bool = False
    case_cost: float = 0.0
    """The most that one case has cost, with its repeats and judges."""


class Search(Generic[C]):
    """Never sees a held-out case. Its choices follow from the results alone, so a resume retraces them for free.

    Attributes:
        entries: The original, then each candidate in the order of trying.
        ending: Why the search ended.
        findings: The latest diagnosis of a candidate that was in the lead.
        lacks_cases: Whether it ran out of failures while training cases outside the race were left.
    """

    results: Results

    def __init__(self, plan: Plan, original: C, proposer: Proposer[C], sizes: Sizes, runs: Runs) -> None:
        self._proposer = proposer
        self._runs = runs
        self._training = sizes.training
        self._final = sizes.final
        self._most_trials = runs.max_trials - 2 * sizes.final * plan.settings.repeats
        cases = sizes.training.take(range(sizes.race))
        self._plan = replace(plan, cases=cases, settings=replace(plan.settings, notes=[_NOTE]))
        self._first_step = min(max(FEWEST, sizes.race // 4), _LARGEST_FIRST_STEP)
        self.best = self.original = Entry(original, "original")
        self.entries = [self.original]
        self.ending = ""
        self.findings: list[Finding] = []
        self.lacks_cases = False

    @property
    def lacks_money(self) -> bool:
        return self.ending == _NO_MONEY or any(entry.outcome == _TOO_COSTLY for entry in self.entries)

    @property
    def found_nothing(self) -> bool:
        """Whether every idea was tried, and none beat the original."""
        return self.best is self.original and self.ending == _NO_IDEAS and not self.lacks_money

    @property
    def rewriting_cost(self) -> float:
        return self._proposer.rewriter.cost if self._proposer.rewriter else 0.0

    def run(self) -> None:
        self.ending = self._search()

    def _search(self) -> str:
        if not self._measure_original():
            return _NO_MONEY
        size = len(self._plan.cases)
        terms = self.original.candidate.terms
        while self._runs.trials + size * self.results.repeats <= self._most_trials:
            spare = self._spare_dollars(self.best) - size * self.best.case_cost
            if spare < 0:
                return _NO_MONEY
            performance = self._performance(self.best)
            self.findings = performance.findings
            if not performance.failures:
                scored = count(len(performance.ranked), f"training {terms.unit}")
                if unscored := len(performance.unscored):
                    return (
                        f"the best {terms.subject} had no failure in {scored}, and no score in {unscored:,}. Have the "
                        "scorer fail a reply that it cannot read"
                    )
                self.lacks_cases = size < len(self._training)
                return f"the best {terms.subject} had no failure in the {scored} that it was tried on"
            candidate = self._follow_up() or self._propose(performance, spare)
            if candidate is None:
                return _NO_IDEAS
            entry = Entry(candidate, self._name(candidate), self.best)
            self.entries.append(entry)
            try:
                entry.outcome = self._race(entry, performance)
            except SetupError as refusal:  # One candidate may ask for too many tokens. Two refusals are no accident.
                if self.entries[-2].is_refused:
                    raise
                entry.is_refused = True
                entry.outcome = f"refused: {refusal}"
        return "it had used its share of max_trials"

    def _performance(self, entry: Entry[C]) -> Performance[C]:
        return Performance(entry.candidate, self.results, entry.variant, self._training)

    def _follow_up(self) -> C | None:
        """A change may be taken further without end, so two other ideas always keep their turn."""
        needed = (self._first_step + 2 * len(self._plan.cases)) * self.results.repeats
        if self.entries[-1].outcome != _DROPPED or self._runs.trials + needed > self._most_trials:
            return None
        return self._proposer.follow_up(self._performance(self.entries[-1]))

    def _propose(self, best: Performance[C], dollars: float) -> C | None:
        cost_before = self.rewriting_cost
        candidate = self._proposer.propose(best, [entry.candidate for entry in self.entries], dollars)
        self._runs.cost += self.rewriting_cost - cost_before
        return candidate

    def _measure_original(self) -> bool:
        """The first few cases tell what a case costs, and so how long a race the budget allows."""
        entry = self.original
        cases = self._plan.cases
        shown = entry.candidate.shows(cases)
        unseen = [case for case in range(len(cases)) if case not in shown] or [0]
        first = unseen[: self._first_step]
        is_whole = self._run(entry, first)
        if is_whole and math.isnan(self._original_score(first)) and self._no_score_because():
            unseen = first
        budget = self._runs.settings.budget
        if is_whole and entry.case_cost and budget is not None:
            size = min(len(cases), max(first[-1] + 1, int(budget * (1 - FINAL_SHARE) / RACES / entry.case_cost)))
            self._plan = replace(self._plan, cases=cases.take(range(size)))
            unseen = [case for case in unseen if case < size]
        is_whole = is_whole and self._run(entry, unseen[len(first) :])
        entry.compared = sum(trial.finished for trial in trials_on(self.results, entry.variant, unseen))
        entry.compared //= self.results.repeats
        if entry.compared:
            entry.score = self._original_score(unseen)
        if is_whole and math.isnan(entry.score):
            raise UsageError(
                f"No training case got a score, so there is nothing to improve. {self._no_score_because()}"
            )
        return is_whole

    def _original_score(self, cases: Sequence[int]) -> float:
        """NaN if none of them was scored."""
        analysis = Analysis(self.results)
        entry = self.original
        score = analysis.primary
        is_scored = score is not None and score.known[list(cases), analysis.variant(entry.variant)].any()
        return self._scores([entry], cases)[0] if is_scored else math.nan

    def _no_score_because(self) -> str:
        """Empty if the scorer only said that it does not apply."""
        analysis = Analysis(self.results)
        if analysis.primary is None:
            return "A scorer must give a pass, a fail or a number."
        return next((score.error for score in analysis.scores[analysis.primary.name].scores if score.error), "")

    def _race(self, entry: Entry[C], performance: Performance[C]) -> str:
        """Each step doubles the cases. Returns the outcome."""
        cases = self._plan.cases
        shown = entry.candidate.shows(cases)
        ranked = performance.ranked
        # Examples were picked by the rival's results on the cases up to the last of them, so those would be unfair.
        last_example = max(shown.intersection(ranked), default=-1) if entry.candidate.picks_cases else -1
        shared = [case for case in _race_order(performance) if case > last_example and case not in shown]
        if len(shared) < _FEWEST_TO_COMPARE:
            return "not run: too few cases are left to try it on"
        others = sorted(set(range(len(cases))) - shown - set(shared))
        for end in self._steps(len(shared)):
            if not self._run(entry, shared[entry.compared : end], then=len(shared) - end + len(others)):
                return _TOO_COSTLY
            if not self._is_ahead(entry, shared[:end], performance.score.sign):
                return _DROPPED
        if not self._run(entry, others):
            return _TOO_COSTLY
        unscored = [case for case in performance.unscored if case not in shown and case not in shared]
        if unscored and not self._is_ahead(entry, shared + unscored, performance.score.sign):
            return _DROPPED
        self.best = entry
        return TOOK_THE_LEAD

    def _is_ahead(self, entry: Entry[C], cases: Sequence[int], sign: int) -> bool:
        entry.compared = len(cases)
        entry.score, entry.rival_score = self._scores([entry, self.best], cases)
        return (entry.score - entry.rival_score) * sign > TIE

    def _steps(self, cases: int) -> Iterator[int]:
        end = self._first_step
        while end * 1.5 <= cases:
            yield end
            end *= 2
        yield cases

    def _run(self, entry: Entry[C], cases: Sequence[int], then: int = 0) -> bool:
        """False if the budget has no room for these cases and `then` more. One case runs first, to tell the cost."""
        if self._runs.settings.budget is not None and not entry.case_cost and len(cases) > 1:
            if not self._run_step(entry, cases[:1]):
                return False
            cases = cases[1:]
        if (len(cases) + then) * entry.case_cost > self._spare_dollars(entry):
            return False
        return not cases or self._run_step(entry, cases)

    def _run_step(self, entry: Entry[C], cases: Sequence[int]) -> bool:
        plan = replace(self._plan, tasks={entry.variant: entry.candidate.task})
        dollars = min(self._spare_dollars(entry), self._spare_dollars(self.best))
        self.results = results = self._runs.run(plan, cases, dollars, entry.variant)
        self._plan = replace(self._plan, settings=replace(plan.settings, experiment=results.id))
        entry.case_cost = max(entry.case_cost, *(cost_of(trials_on(results, entry.variant, [at])) for at in cases))
        if len(cases) > 1:
            require_replies(trials_on(results, entry.variant, cases))
        return results.state != "out of budget"

    def _scores(self, entries: list[Entry[C]], cases: Sequence[int]) -> list[float]:
        """A scorer's error counts as the best score for the candidate in the lead, and as the worst for another.

        A case that one of them lost to an outage is left out, since that says nothing of the reply.
        """
        analysis = StrictAnalysis(self.results)
        score = analysis.score(None)
        variants = [analysis.variant(entry.variant) for entry in entries]
        chosen = np.array(cases)
        gaps = analysis.error_gaps(score)
        lost = analysis.lost
        chosen = chosen[~(gaps & lost)[chosen][:, variants].all(axis=2).any(axis=1)]
        signs = (-score.sign if entry is self.best else score.sign for entry in entries)
        return [
            cautious_mean(analysis, score, variant, gaps & ~lost, sign, chosen) if len(chosen) else math.nan
            for variant, sign in zip(variants, signs, strict=True)
        ]

    def _spare_dollars(self, winner: Entry[C]) -> float:
        """What the search may still spend, if the final check is to be of `winner`."""
        if (budget := self._runs.settings.budget) is None:
            return math.inf
        pair = self.original.case_cost + (winner.case_cost or self.original.case_cost)
        share = budget * FINAL_SHARE
        reserved = min(self._final * pair, max(share, FEWEST * pair)) if pair else share
        return self._runs.dollars_left - reserved

    def _name(self, candidate: C) -> str:
        """On a resume, the name that this candidate already has."""
        saved = {info.name: info.description for info in self.results.variants}
        saved |= {entry.variant: "" for entry in self.entries}
        description = Variant(candidate.name, candidate.task, self._plan.cases).info.description
        names = chain([candidate.name], (f"{candidate.name} {number}" for number in counting(2)))
        return next(name for name in names if saved.get(name, description) == description)


def _race_order(performance: Performance[C]) -> list[int]:
    """The rival's weak cases are at least half of any first few, so that a better prompt has room to show it."""
    good = set(performance.successes)
    weak = [case for case in performance.ranked if case not in good]
    weight = max(len(weak), len(good))
    places = {case: (at + 1) / weight for at, case in enumerate(weak)}
    places |= {case: (at + 1) / len(good) for at, case in enumerate(performance.successes)}
    return sorted(places, key=places.__getitem__)
