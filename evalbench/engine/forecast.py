"""What a plan would call and pay, worked out without running anything of the user's."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeGuard

from evalbench._util.values import plain
from evalbench.core.messages import Completion
from evalbench.core.results import Role
from evalbench.core.trial import Details, Trial
from evalbench.engine.plan import Plan
from evalbench.engine.variants import Variant
from evalbench.models.backend import Call
from evalbench.models.batches import PRICE_SHARE
from evalbench.models.gateway import cache_key, replay
from evalbench.models.prices import USUAL_REPLY_TOKENS, estimate_usage
from evalbench.scorers.judges.judge import judge
from evalbench.store.batches import SavedBatches
from evalbench.store.database import Database
from evalbench.store.replies import Replies
from evalbench.tasks.prompt import Prompt
from evalbench.tracing.trace import Origin


@dataclass
class Forecast:
    """For one variant or judge: the calls that the cache would answer, and the `new` ones."""

    role: Role
    name: str
    is_known: bool = True
    price_share: float = 1.0
    cached: int = 0
    new: list[Call] = field(default_factory=list)
    cached_reply_tokens: list[int] = field(default_factory=list)

    @property
    def cost(self) -> float:
        seen = self.cached_reply_tokens or [USUAL_REPLY_TOKENS]
        usual = sum(seen) / len(seen)
        costs = [estimate_usage(call.model, call.body, usual).cost for call in self.new]
        return math.nan if not self.is_known or None in costs else self.price_share * sum(filter(None, costs))


class Forecaster:
    def __init__(self, plan: Plan, database: Database) -> None:
        plan.check()
        self._plan = plan
        self._planned = SavedBatches(database).keys()  # Those are paid for already.
        self._cache = Replies(database, plan.cases.ids, is_dry_run=True) if plan.settings.cache else None
        self._judges = [
            (one.bound, inner, Forecast("scorer", one.name))
            for one in plan.scorers
            if isinstance(inner := one.scorer.unwrapped, judge)
        ]

    def forecast(self) -> list[Forecast]:
        plan = self._plan
        tasks = [Forecast("task", one.name, _is_one_call(one.task) or not one.is_timed) for one in plan.variants]
        for variant, forecast in zip(plan.variants, tasks, strict=True):
            for case in range(len(plan.cases)):
                for repeat in range(plan.settings.repeats):
                    with suppress(Exception):  # The trial would fail, and then no judge is called.
                        self._score(self._run(variant, Trial(case, variant.name, repeat, "ok"), forecast))
        forecasts = tasks + [forecast for _, _, forecast in self._judges]
        batched = plan.batchable if plan.settings.batch else set()
        for forecast in forecasts:
            if (forecast.role, forecast.name) in batched:
                forecast.price_share = PRICE_SHARE
        return forecasts

    def _run(self, variant: Variant, trial: Trial, forecast: Forecast) -> Trial:
        """Where the output is not known yet, it is a stand-in of the usual length that is like no other."""
        output = f"{trial.case} {trial.variant} " + "word" * USUAL_REPLY_TOKENS
        values = variant.bound.for_trial(self._plan.cases.rows[trial.case], trial).keywords
        if _is_one_call(variant.task):
            if (completion := self._look_up(variant.task.call(**values), trial, [], forecast)) is not None:
                output = plain(variant.task.read(completion))
        elif not variant.is_timed:
            [output] = values.values()
        return trial.with_details(Details(output))

    def _score(self, trial: Trial) -> None:
        sent: list[str] = []
        for bound, scorer, forecast in self._judges:
            if (call := scorer.call(**bound.for_trial(self._plan.cases.rows[trial.case], trial).keywords)) is not None:
                self._look_up(call, trial, sent, forecast)

    def _look_up(self, call: Call, trial: Trial, sent: list[str], forecast: Forecast) -> Completion | None:
        if self._cache is None:
            forecast.new.append(call)
            return None
        origin = Origin(forecast.role, forecast.name, self._plan.cases.ids[trial.case], trial.repeat, sent)
        answer = replay(call, self._cache.get(key := cache_key(call, origin, self._cache)))
        if answer is None and key not in self._planned:
            self._planned.add(key)
            forecast.new.append(call)
            return None
        forecast.cached += 1
        completion = None if answer is None else answer.completion
        if completion is not None and completion.usage.output_tokens is not None:
            forecast.cached_reply_tokens.append(completion.usage.output_tokens)
        return completion


def _is_one_call(task: object) -> TypeGuard[Prompt]:
    """What a tool will return is not known without running it."""
    return isinstance(task, Prompt) and task.code is None
