"""The final check: the original against the search's winner, once, on the held-out cases."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalbench._util.arrays import Codes
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Difference, compare
from evalbench.analysis.summary import cautious_mean
from evalbench.core.cases import Cases
from evalbench.core.results import Results
from evalbench.engine.plan import Plan
from evalbench.stats.intervals import ALPHA
from evalbench.store.experiments import Experiments
from evalbench.tuning.gaps import StrictAnalysis
from evalbench.tuning.looks import HELD_OUT, looks
from evalbench.tuning.runs import Runs
from evalbench.tuning.search import Search, require_replies
from evalbench.tuning.sizes import FEWEST, fewest_held_out

_ROUNDING = 1e-9


@dataclass(frozen=True)
class FinalCheck:
    """`looks` counts this check and the different ones before it on any of its cases."""

    analysis: Analysis
    looks: int

    @cached_property
    def differences(self) -> list[Difference]:
        """The candidate minus the original, the primary score first."""
        return compare(self.analysis, {1: 0})

    @property
    def cases(self) -> Codes:
        """Those where each prompt has a primary score, or an error in its place."""
        score = self.analysis.score(None)
        return np.flatnonzero((score.known | self.analysis.error_gaps(score)).sum(axis=2).all(axis=1))

    @property
    def means(self) -> tuple[float, float]:
        """The original's and the candidate's primary score, with every gap from an error against the candidate."""
        analysis, primary = self.analysis, self.differences[0]
        if not primary.gaps:
            return primary.baseline_mean, primary.baseline_mean + primary.difference
        score, gaps = primary.score, analysis.error_gaps(primary.score)
        before = cautious_mean(analysis, score, 0, gaps, -score.sign, self.cases)
        return before, cautious_mean(analysis, score, 1, gaps, score.sign, self.cases)

    @property
    def has_open_gaps(self) -> bool:
        """Whether trials lack a score that could have been anything, so that no worst case is known."""
        return any(one.gaps and one.score.bounds != one.score.extremes for one in self.differences[:1])

    @property
    def is_better(self) -> bool:
        """With Bonferroni's correction for the looks."""
        return not self.has_open_gaps and any(
            one.verdict == "better" and max(one.p_adjusted, one.p_if_gaps_go_against) * self.looks < ALPHA
            for one in self.differences[:1]
        )


def run_final_check(search: Search, plan: Plan, held_out: Cases, runs: Runs, max_trials: int) -> FinalCheck | None:
    """It takes the trials and the money that are left. Its size is fixed before any of it is seen."""
    original, best = search.original, search.best
    affordable = runs.dollars_left / cost + _ROUNDING if (cost := original.case_cost + best.case_cost) else math.inf
    size = int(min(len(held_out), (max_trials - runs.trials) // (2 * plan.settings.repeats), affordable))
    if best is original or size < fewest_held_out(plan.scorers[0].info):
        return None
    plan = replace(
        plan,
        cases=held_out.take(range(size)),
        tasks={"original": original.candidate.prompt, "candidate": best.candidate.prompt},
        settings=replace(plan.settings, name=f"{plan.name}{HELD_OUT}", resume=False),
    )
    experiment = _begun(plan, runs) if runs.settings.resume else None
    # In two steps, since the engine stops a run whose first 20 cases fail alike, as the original's may.
    for cases in (range(FEWEST), range(FEWEST, size)):
        step = replace(plan, settings=replace(plan.settings, experiment=experiment))
        results = runs.run(step, cases, runs.dollars_left, "final check")
        experiment = results.id
        require_replies([trial for trial in results.trials if trial.case < cases.stop])
    return FinalCheck(StrictAnalysis(results), looks(runs.database, results, original.candidate.prompt))


def _begun(plan: Plan, runs: Runs) -> str | None:
    """The search's own check of these prompts on these cases. Any other stays as it is, as the record of a look."""
    experiments = Experiments(runs.database)
    if (id := experiments.find(plan.name, runs.since)) is None:
        return None
    saved: Results = experiments.load(id)
    prompts = [one.description for one in saved.variants] == [one.info.description for one in plan.variants]
    scorers = [one.version for one in saved.scorers if not one.is_labels] == [one.info.version for one in plan.scorers]
    is_same = (saved.cases.ids, saved.repeats) == (plan.cases.ids, plan.settings.repeats)
    return id if prompts and scorers and is_same else None
