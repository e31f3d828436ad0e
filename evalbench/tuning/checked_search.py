"""Tuning by a search: split the cases, search on one side, and check the winner on the other."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Generic

from evalbench._util.formats import dollars
from evalbench.core.cases import Cases
from evalbench.engine.plan import Plan
from evalbench.errors import EvalbenchError, Unavailable, UsageError
from evalbench.store.experiments import Experiments
from evalbench.tuning.candidates import C
from evalbench.tuning.final_check import HELD_OUT, FinalCheck, count_looks, plan_final_check
from evalbench.tuning.runs import Runs, require_replies
from evalbench.tuning.search import Proposer, Search
from evalbench.tuning.sizes import FEWEST, Sizes, fewest_held_out

_ROUNDING = 1e-9


class CheckedSearch(Generic[C]):
    """The `plan` has the cases, the scorers and the settings. There is no `check` unless a candidate won the search."""

    def __init__(self, plan: Plan, original: C, proposer: Proposer[C], holdout: float, runs: Runs) -> None:
        """Raises `UsageError` if no gain could be shown."""
        if not plan.scorers:
            raise UsageError("improve needs a scorer, which says what better means.")
        self.plan = replace(plan, bound_scorers=plan.scorers)
        self.runs = runs
        self._proposer = proposer
        self._experiments = Experiments(runs.database)
        self._fewest = fewest_held_out(plan.scorers[0].info)
        self._sizes = Sizes.of(plan.cases, original, holdout, runs.max_trials, plan.settings.repeats, self._fewest)
        self.search = Search(self.plan, original, proposer, self._sizes, runs)
        self.check: FinalCheck | None = None

    def run(self) -> None:
        plan = self.plan
        runs = self.runs
        way_on = f"What was done is saved. To go on, {self.search.original.candidate.terms.way_on}."
        if plan.settings.resume and self._experiments.find(plan.name) is None:
            runs.listener.notice(f"No search is named {plan.name!r}, so there is nothing to resume. Starting it.")
        try:
            self.search.run()
            if self.search.best is not self.search.original:
                self.check = self._final_check(self._sizes.held_out)
        except KeyboardInterrupt:
            runs.finish("interrupted")
            runs.listener.notice(f"Interrupted. {way_on}")
            raise
        except Exception as error:
            runs.finish("stopped")
            if isinstance(error, Unavailable):
                error.args = (f"{error}\n{way_on}",)
                error.__notes__ = []
            elif runs.trials and isinstance(error, EvalbenchError):
                error.__notes__ = [] if isinstance(error, UsageError) else [way_on]  # In place of one step's advice.
            raise
        runs.finish("finished")

    def _final_check(self, held_out: Cases) -> FinalCheck | None:
        """It takes the trials and the money that are left. Its size is fixed before any of it is seen."""
        runs = self.runs
        original = self.search.original
        best = self.search.best
        case_cost = original.case_cost + best.case_cost
        affordable = runs.dollars_left / case_cost + _ROUNDING if case_cost else math.inf
        size = int(min(len(held_out), (runs.max_trials - runs.trials) // (2 * runs.settings.repeats), affordable))
        if size < self._fewest:
            return None
        begun = self._experiments.find(self.plan.name + HELD_OUT, since=self.search.results.created)
        plan = plan_final_check(
            replace(self.plan, cases=held_out.take(range(size))),
            {"original": original.candidate, "candidate": best.candidate},
            self._experiments.load(begun) if begun else None,
        )
        cases = list(plan.settings.only_cases or ())
        # In two steps, since the engine stops a run whose first 20 cases fail alike, as the original's may.
        for step in (cases[:FEWEST], cases[FEWEST:]):
            results = runs.run(plan, step, runs.dollars_left, "final check")
            require_replies([trial for trial in results.trials if trial.status != "not_run"])
            plan = replace(plan, settings=replace(plan.settings, experiment=results.id))
        return FinalCheck(
            results, count_looks(self._experiments, results, original.candidate.reads), original.candidate.terms
        )

    def notes(self) -> Iterator[str]:
        """What limited the search."""
        search = self.search
        runs = self.runs
        budget = self.runs.settings.budget
        has_winner = search.best is not search.original
        if budget is not None and round(runs.progress.spent or 0.0, 12) > budget:
            yield f"That is over the budget of {dollars(budget)}, because a call cost more than any before it."
        case_cost = max(entry.case_cost for entry in search.entries)
        if budget is not None and self.check is None and case_cost and (search.lacks_money or has_winner):
            needed = dollars(runs.max_trials // runs.settings.repeats * case_cost + search.rewriting_cost)
            trials = f"all {runs.max_trials:,} trials"
            yield f"At the highest cost seen so far, a budget of about {needed} would cover {trials}."
        if search.lacks_cases:
            yield "Other training cases may still fail. To search on more of them, raise max_trials and any budget."
        if search.findings and not has_winner and search.original.candidate.terms.fits_findings:
            yield f"Of the original's training cases: {search.findings[0].text}"
        if self._proposer.rewriter is not None:
            yield from self._proposer.rewriter.notes(lacks_money=search.lacks_money)
        yield from self._proposer.notes(search)
