"""The playground without its panel: attempts at a prompt, and a part of the data that is kept from them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from evalbench.analysis.comparison import Difference, decide, difference
from evalbench.api.experiment import Experiment
from evalbench.data.cases import make_cases
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.runner import Runner
from evalbench.engine.scorers import bind_scorers, name_scorers
from evalbench.search.holdout import split
from evalbench.store.database import Database, default_path
from evalbench.store.experiments import Experiments
from evalbench.tasks.prompt import Prompt
from evalbench.types.progress import ProgressListener
from evalbench.types.results import Cases

_FEWEST_TO_HOLD_OUT = 5


class Attempts:
    def __init__(
        self,
        data: pd.DataFrame,
        first: Prompt,
        scorers: Any,
        *,
        expected: str | None,
        name: str,
        holdout: float,
        settings: Settings,
    ) -> None:
        everything = make_cases(data, expected=expected)
        bind_scorers(scorers := name_scorers(scorers), everything)  # To meet a mistake now, and not at the first click.
        self.cases, self.held_out = split(everything, first, holdout)
        if len(self.held_out) < _FEWEST_TO_HOLD_OUT or not len(self.cases):
            self.cases, self.held_out = split(everything, first, 0)
        self.prompts: dict[str, Prompt] = {}
        self.experiment: Experiment | None = None
        self.final_check: Experiment | None = None
        self._scorers, self._name, self._settings, self._store = scorers, name, settings, default_path()

    def name_of(self, prompt: Prompt) -> str:
        """A prompt that was tried before is that attempt again."""
        same = (
            name
            for name, tried in self.prompts.items()
            if (tried.source, tried.parameters) == (prompt.source, prompt.parameters)
        )
        return next(same, f"attempt {len(self.prompts) + 1}")

    def plan(self, prompt: Prompt, cases: int, listener: ProgressListener) -> Runner:
        """For the first `cases`, which are in a random order, so every attempt gets the same sample."""
        name, earlier = self.name_of(prompt), None if self.experiment is None else self.experiment.id
        runner = self._runner(
            self.cases, {name: prompt}, listener, name=self._name, experiment=earlier, first_cases=cases
        )
        self.prompts[name], self.experiment = prompt, Experiment(runner.results, self._store)
        return runner

    def plan_final_check(self, prompt: Prompt, listener: ProgressListener) -> Runner:
        """The first attempt against this prompt, on cases that none of the attempts has seen."""
        first = next(iter(self.prompts))
        variants = {first: self.prompts[first], self.name_of(prompt): prompt}
        runner = self._runner(self.held_out, variants, listener, name=f"{self._name}, held out")
        self.final_check = Experiment(runner.results, self._store)
        return runner

    def _runner(self, cases: Cases, prompts: dict[str, Prompt], listener: ProgressListener, **settings: Any) -> Runner:
        plan = Plan(cases, prompts, self._scorers, replace(self._settings, **settings))
        return Runner(plan, Database(self._store), listener)

    def looks(self) -> int:
        """How often these held-out cases have been run, also before a restart."""
        experiments = Experiments(Database(self._store))
        checks = (one.id for one in experiments.listings() if one.name == f"{self._name}, held out")
        return sum(experiments.load(id).cases.ids == self.held_out.ids for id in checks)

    def against(self, variant: int, baseline: int) -> Difference | None:
        if self.experiment is None or (primary := self.experiment._analysis.primary) is None:
            return None
        decide([found := difference(self.experiment._analysis, primary, variant, baseline)])
        return found

    def best_of(self, variants: list[int]) -> int:
        """By paired wins, since attempts that ran on different numbers of cases have means that do not compare."""
        best, *others = variants
        for challenger in others:
            if (found := self.against(challenger, best)) is not None and found.difference * found.score.sign > 0:
                best = challenger
        return best
