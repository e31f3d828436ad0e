"""The many short runs of a search, with one budget and one progress report."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from time import monotonic

from evalbench.core.progress import Progress, ProgressListener
from evalbench.core.results import Results, State
from evalbench.core.trial import Trial
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.trial_runner import TrialRunner
from evalbench.errors import Unavailable
from evalbench.store.database import Database

_MANY_TRIALS = 100


class Runs:
    """Counts work that was saved or cached as if it were new. A rerun then makes the same choices, and pays nothing.

    Attributes:
        trials: How many have been asked for.
        trials_run: Those of them that the budget let run.
        cost: What those and the proposals cost, at their first price.
        progress: The total so far, whose `spent` is what was really paid.
    """

    def __init__(self, settings: Settings, database: Database, listener: ProgressListener, max_trials: int) -> None:
        self.settings = settings
        self.database = database
        self.listener = listener
        self.max_trials = max_trials
        self.trials = self.trials_run = 0
        self.cost = 0.0
        self.progress = self._before = Progress(str(settings.name), "running", 0, max_trials, 0.0)
        self._began = monotonic()
        self._has_warned = False

    @property
    def dollars_left(self) -> float:
        return math.inf if self.settings.budget is None else self.settings.budget - self.cost

    def run(self, plan: Plan, cases: Collection[int], dollars: float, step: str) -> Results:
        """Runs the plan's tasks on the cases at those positions, within `dollars`."""
        budget = None if self.settings.budget is None else max(dollars, 0.0)
        plan = replace(plan, settings=replace(plan.settings, only_cases=frozenset(cases), budget=budget))
        self._before = replace(self.progress, name=f"{self.settings.name} ({step})", done=self.trials)
        spent_before = self.progress.spent or 0.0
        runner = TrialRunner(plan, self, self.database.path)
        try:
            runner.complete()
        finally:
            asked = [trial for name in plan.tasks for trial in trials_on(runner.results, name, cases)]
            self.trials += len(asked)
            self.trials_run += sum(trial.status != "not_run" for trial in asked)
            self.cost += max(cost_of(asked), (self.progress.spent or 0.0) - spent_before)
        if any(trial.calls_tools for trial in asked):
            self.warn("The task calls tools")
        elif any(trial.status == "ok" for trial in asked) and not any(trial.usage for trial in asked):
            self.warn("The task records no model call, so no cache or budget covers it (see eb.wrap)")
        return runner.results

    def warn(self, cause: str) -> None:
        """Once, before a long search. Tools are never cached, and may act on the world."""
        if self.max_trials >= _MANY_TRIALS and not self._has_warned:
            self._has_warned = True
            self.listener.notice(
                f"{cause}. This search will run it up to {self.max_trials:,} times. If it sends, buys or changes "
                "anything real, interrupt it now."
            )

    def update(self, progress: Progress) -> None:
        """Adds a step to the total. Of a proposer's model calls, only the calls and their cost count."""
        before = self._before
        self.progress = replace(
            before,
            seconds=monotonic() - self._began,
            errors=before.errors + progress.errors,
            last_error=progress.last_error or before.last_error,
            new_calls=before.new_calls + progress.new_calls,
            cached_calls=before.cached_calls + progress.cached_calls,
            spent=None if before.spent is None or progress.spent is None else before.spent + progress.spent,
        )
        if progress.unit == before.unit:
            done = min(before.done + progress.done, before.total)
            self.progress = replace(self.progress, done=done, means=progress.means)
        if progress.state != "running":
            self._before = self.progress
        self.listener.update(self.progress)

    def notice(self, message: str) -> None:
        """What one step has to say about resuming and budgets is not true of the whole."""

    def finish(self, state: State) -> None:
        self.progress = replace(self.progress, name=str(self.settings.name), state=state)
        if state == "finished":
            self.progress = replace(self.progress, done=self.trials_run, total=self.trials_run)
        self.listener.update(self.progress)


def trials_on(results: Results, variant: str, cases: Iterable[int]) -> list[Trial]:
    return [results.trials[results.position(case, variant, n)] for case in cases for n in range(results.repeats)]


def cost_of(trials: Iterable[Trial]) -> float:
    """With their judges."""
    usages = (usage for trial in trials for usage in (trial.usage, *(one.usage for one in trial.scored.values())))
    return sum(usage.cost or 0.0 for usage in usages if usage)


def require_replies(trials: Sequence[Trial]) -> None:
    """An outage must not pass for a weak candidate."""
    errors = [
        trial.error
        if trial.status == "unavailable"
        else next((one.error for one in trial.scored.values() if one.is_unavailable), None)
        for trial in trials
    ]
    if errors and all(errors):
        raise Unavailable(f"A model is not answering, so the search stopped. {errors[0]}")
