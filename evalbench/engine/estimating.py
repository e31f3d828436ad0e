"""What a run would call and pay, worked out without running anything of the user's."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from evalbench._util.values import plain
from evalbench.data.identity import digests, occurrences
from evalbench.engine.scorers import BoundScorer
from evalbench.engine.variants import Variant
from evalbench.models.backend import Call
from evalbench.models.gateway import cache_key
from evalbench.models.model import Model
from evalbench.models.prices import USUAL_REPLY_TOKENS, cost_of, size_of_request
from evalbench.models.replies import Body, Tokens, read_tokens
from evalbench.scorers.judges.judge import judge
from evalbench.tasks.prompt import Prompt
from evalbench.tracing.scope import ReplyCache, Role, RunScope, Scope
from evalbench.types.results import Cases
from evalbench.types.trial import Trial


@dataclass
class Forecast:
    """For one variant or judge. `new` has each call's model, input tokens and limit on output tokens."""

    role: Role
    name: str
    is_known: bool = True
    cached: int = 0
    new: list[tuple[Model, int, float]] = field(default_factory=list)
    cached_reply_tokens: list[int] = field(default_factory=list)

    @property
    def cost(self) -> float:
        seen = self.cached_reply_tokens or [USUAL_REPLY_TOKENS]
        usual = sum(seen) / len(seen)
        costs = [cost_of(model, Tokens(given, round(min(usual, limit)))) for model, given, limit in self.new]
        return math.nan if not self.is_known or None in costs else sum(filter(None, costs))


class Forecaster:
    def __init__(self, cases: Cases, graders: Sequence[BoundScorer], cache: ReplyCache | None) -> None:
        self._cases, self._cache, self._planned = cases, cache, set[str]()
        self._occurrences = occurrences(digests(cases.rows, cases.inputs))
        self._judges = [
            (grader, scorer, Forecast("scorer", grader.name))
            for grader in graders
            if isinstance(scorer := grader.scorer.unwrapped, judge)
        ]

    def forecast(self, variants: Sequence[Variant], repeats: int) -> list[Forecast]:
        tasks = [Forecast("task", one.name, isinstance(one.task, Prompt) or not one.is_timed) for one in variants]
        for variant, tally in zip(variants, tasks, strict=True):
            for case in range(len(self._cases)):
                for repeat in range(repeats):
                    with suppress(Exception):  # The trial would fail, and then no judge is called.
                        self._grade(self._run(variant, Trial(case, variant.name, repeat, "ok"), tally))
        return tasks + [tally for _, _, tally in self._judges]

    def _run(self, variant: Variant, trial: Trial, tally: Forecast) -> Trial:
        """Where the output is not known yet, it is a stand-in of the usual length that is like no other."""
        trial.output = f"{trial.case} {trial.variant} " + "word" * USUAL_REPLY_TOKENS
        values = variant.bound.for_trial(self._cases.rows[trial.case], trial).keywords
        if isinstance(variant.task, Prompt):
            scope = Scope(RunScope(), "task", lambda: (trial.repeat, variant.occurrence(trial.case)))
            if (reply := self._look_up(variant.task.call(**values), scope, tally)) is not None:
                trial.output = plain(variant.task.read(reply))
        elif not variant.is_timed:
            [trial.output] = values.values()
        return trial

    def _grade(self, trial: Trial) -> None:
        scope = Scope(RunScope(), "scorer", lambda: (trial.repeat, self._occurrences[trial.case]))
        for grader, scorer, tally in self._judges:
            if (
                call := scorer.call(**grader.bound.for_trial(self._cases.rows[trial.case], trial).keywords)
            ) is not None:
                self._look_up(call, scope, tally)

    def _look_up(self, call: Call, scope: Scope, tally: Forecast) -> Body | None:
        key = cache_key(call, scope)
        answer = None if self._cache is None else self._cache.get(key)
        if answer is not None or (self._cache is not None and key in self._planned):
            tally.cached += 1
        else:
            self._planned.add(key)
            tally.new.append((call.model, *size_of_request(call.model, call.body)))
        if answer is not None and (tokens := read_tokens(answer["reply"])):
            tally.cached_reply_tokens.append(tokens.output)
        return None if answer is None else dict(answer["reply"])
