"""The many short runs of a search, with one budget and one progress report."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from time import monotonic

from evalbench.core.cases import Cases
from evalbench.core.progress import Progress, ProgressListener
from evalbench.core.results import Results, State
from evalbench.core.trial import Trial
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.trial_runner import TrialRunner
from evalbench.store.database import Database
from evalbench.tasks.prompt import Prompt


class Runs:
    """Counts work that was saved or cached as if it were new. A rerun then makes the same choices, and pays nothing.

    Attributes:
        trials: How many have been asked for.
        trials_run: Those of them that the budget let run.
        cost: What those and the rewrites cost, at their first price.
        progress: The total so far, whose `spent` is what was really paid.
        since: When the search began. A resume takes up no experiment from before then.
    """

    def __init__(
        self, settings: Settings, database: Database, listener: ProgressListener | None = None, max_trials: int = 0
    ) -> None:
        self.settings, self.database, self._listener = settings, database, listener
        self.trials, self.trials_run, self.cost, self.since = 0, 0, 0.0, ""
        self.progress = self._before = Progress(str(settings.name), "running", 0, max_trials, 0.0)
        self._began, self._counts_trials = monotonic(), True

    @property
    def dollars_left(self) -> float:
        return math.inf if self.settings.budget is None else self.settings.budget - self.cost

    def run(self, plan: Plan, cases: Collection[int], dollars: float, step: str) -> Results:
        """Runs the plan's tasks on the cases at those positions, within `dollars`."""
        budget = None if self.settings.budget is None else max(dollars, 0.0)
        plan = replace(plan, settings=replace(plan.settings, only_cases=frozenset(cases), budget=budget))
        self._before = replace(self.progress, name=f"{self.settings.name} ({step})", done=self.trials)
        self._counts_trials = bool(plan.given_scorers)
        runner = TrialRunner(plan, self, self.database.path)
        try:
            runner.complete()
        finally:
            asked = [trial for name in plan.tasks for trial in trials_on(runner.results, name, cases)]
            self.trials += len(asked) * self._counts_trials
            self.trials_run += sum(trial.status != "not_run" for trial in asked) * self._counts_trials
            self.cost += max(cost_of(asked), (self.progress.spent or 0.0) - (self._before.spent or 0.0))
        return runner.results

    def run_aside(
        self, name: str, cases: Cases, tasks: Mapping[str, Prompt], case: int, dollars: float, experiment: str | None
    ) -> Results:
        """Runs one case of an experiment that serves the search. It is not scored, and is no trial."""
        settings = replace(self.settings, name=f"{self.settings.name}, {name}", repeats=1, executor=None)
        settings = replace(settings, experiment=experiment, resume_since=self.since)
        return self.run(Plan(cases, tasks, [], settings), [case], dollars, name)

    def update(self, progress: Progress) -> None:
        before = self._before
        self.progress = replace(
            before,
            done=min(before.done + progress.done * self._counts_trials, before.total),
            seconds=monotonic() - self._began,
            errors=before.errors + progress.errors,
            last_error=progress.last_error or before.last_error,
            new_calls=before.new_calls + progress.new_calls,
            cached_calls=before.cached_calls + progress.cached_calls,
            spent=None if before.spent is None or progress.spent is None else before.spent + progress.spent,
            means=progress.means if self._counts_trials else before.means,
        )
        if self._listener is not None:
            self._listener.update(self.progress)

    def notice(self, message: str) -> None:
        """What one step has to say about resuming and budgets is not true of the whole."""

    def finish(self, state: State) -> None:
        total = self.trials_run if state == "finished" else self.progress.total
        done = self.trials_run if state == "finished" else self.progress.done
        self.progress = replace(self.progress, name=str(self.settings.name), state=state, done=done, total=total)
        if self._listener is not None:
            self._listener.update(self.progress)


def trials_on(results: Results, variant: str, cases: Iterable[int]) -> list[Trial]:
    return [results.trials[results.position(case, variant, n)] for case in cases for n in range(results.repeats)]


def cost_of(trials: Iterable[Trial]) -> float:
    """With their judges."""
    usages = (usage for trial in trials for usage in (trial.usage, *(one.usage for one in trial.scored.values())))
    return sum(usage.cost or 0.0 for usage in usages if usage)
