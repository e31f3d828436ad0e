"""The plan of a run: one frozen value that says what to run, on what, and how."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from evalbench._util.arrays import Flags
from evalbench._util.names import require_count
from evalbench._util.secrets import without_credentials
from evalbench._util.values import jsonable, plain, printable, shorten
from evalbench.core.cases import Cases
from evalbench.core.results import Results, Role, ScorerInfo, StopEarly, default_name
from evalbench.core.trial import Trial
from evalbench.data.cases import make_cases
from evalbench.engine.scorers import BoundScorer, NamedScorers, bind_scorers, name_scorers
from evalbench.engine.variants import Variant, name_tasks, recorded_columns
from evalbench.errors import UsageError
from evalbench.metrics.base import Metric, Recorded
from evalbench.models.batches import has_batch_api
from evalbench.models.model import Model
from evalbench.models.prices import require_price
from evalbench.scorers.base import Scorer
from evalbench.scorers.judges.judge import judge
from evalbench.store.objects import Objects
from evalbench.tasks.base import Task
from evalbench.tasks.prompt import Prompt


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `run`, and a few that only evalbench's own callers set."""

    expected: str | None = "expected"
    name: str | None = None
    id: str | None = None
    repeats: int = 1
    concurrency: int = 16
    timeout: float | None = 600.0
    cache: bool = True
    resume: bool = False
    retry: Literal["failed"] | None = None
    cluster_by: str | None = None
    budget: float | None = None
    stop_early: StopEarly = False
    batch: bool = False
    executor: Any = None
    progress: bool = True
    metadata: Mapping[str, Any] | None = None

    experiment: str | None = None
    """The id of the saved experiment to go on with."""
    resume_since: str = ""
    """Resume no experiment that was created before this time."""
    only_cases: Collection[int] | None = None
    """Run tasks only on the cases at these positions."""
    fresh_tasks: bool = False
    """Only scorers use the cache."""
    is_job: bool = False
    """The user goes on working meanwhile, and so may look at the results, or edit what the tasks use."""
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_count("repeats", self.repeats)
        require_count("concurrency", self.concurrency)
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError(f"timeout is a number of seconds above 0, or None, not {self.timeout!r}.")
        if self.budget is not None and not (isinstance(self.budget, int | float) and self.budget >= 0):
            raise UsageError(f"budget is a number of dollars, not {self.budget!r}.")
        if not isinstance(self.metadata, Mapping | None):
            raise UsageError(
                f"metadata is a dict, such as {{'ticket': 'ML-42'}}, not {shorten(repr(self.metadata), 80)}."
            )
        if self.retry not in (None, "failed") or (self.retry and not self.resume):
            raise UsageError("To run the failed trials of a saved experiment again, pass resume=True, retry='failed'.")
        if self.stop_early not in (True, False, None, "best"):
            raise UsageError(f"stop_early is True, False or 'best', not {shorten(repr(self.stop_early), 80)}.")
        for name in ("cache", "resume", "batch", "progress"):
            if (value := getattr(self, name)) not in (True, False, None):
                hint = " To give a scorer that name, pass it in a dict." if callable(value) else ""
                raise UsageError(f"{name} is True or False, not {shorten(repr(value), 80)}.{hint}")
        if self.batch and (not self.cache or self.fresh_tasks):
            raise UsageError("A batch's replies are collected into the cache, so batch=True needs the cache to be on.")
        if self.batch and self.stop_early:
            raise UsageError("A batch is submitted whole, so batch=True cannot go with stop_early.")


class StopRule(Protocol):
    """Chooses the next trials from the results so far."""

    can_stop: bool

    def positions(self) -> Iterator[int]: ...

    def count(self, trial: Trial) -> None: ...


@dataclass(frozen=True)
class Plan:
    """With no `tasks`, it scores the outputs that are saved. `earlier_scorers` are those that the experiment has."""

    cases: Cases
    tasks: Mapping[str, Any]
    given_scorers: NamedScorers
    settings: Settings
    earlier_scorers: Sequence[ScorerInfo] = ()
    resumed_scorers: Sequence[ScorerInfo] = ()
    stop_rule: Callable[[Results, Callable[[str], None]], StopRule] | None = None
    bound_scorers: list[BoundScorer] | None = None
    """Those of an earlier plan that this one goes on with, so that a scorer which keeps state is no new version."""
    objects: Objects = field(default_factory=dict)
    """The saved trials' outputs that have no saved form, where this process still has them."""

    @classmethod
    def of(cls, data: pd.DataFrame, tasks: Any, scorers: Any, settings: Settings) -> "Plan":
        """From the arguments of `run`."""
        named = name_tasks(tasks)
        cases = make_cases(
            data,
            expected=settings.expected,
            id_column=settings.id,
            recorded=recorded_columns(named),
            cluster_by=settings.cluster_by,
        )
        return cls(cases, named, name_scorers(scorers), settings)

    @property
    def name(self) -> str:
        return printable(str(self.settings.name)) if self.settings.name else default_name(self.tasks)

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(without_credentials(jsonable(plain(dict(self.settings.metadata or {})))))

    @cached_property
    def variants(self) -> list[Variant]:
        return [Variant(name, task, self.cases) for name, task in self.tasks.items()]

    @cached_property
    def scorers(self) -> list[BoundScorer]:
        return self.bound_scorers or bind_scorers(
            self.given_scorers, self.cases, self.earlier_scorers, self.resumed_scorers
        )

    @property
    def batchable(self) -> set[tuple[Role, str]]:
        """The tasks and judges whose calls can go in a batch. Running them twice changes nothing."""
        callers: set[tuple[Role, str]] = {("task", one.name) for one in self.variants if _can_batch(one.task)}
        return callers | {("scorer", one.name) for one in self.scorers if _can_batch(one.scorer.unwrapped)}

    @property
    def unbatchable_judges(self) -> list[str]:
        judges = [one for one in self.scorers if isinstance(one.scorer.unwrapped, judge)]
        return [one.name for one in judges if not _can_batch(one.scorer.unwrapped)]

    def to_run(self, results: Results) -> Flags:
        """Which of the experiment's trials are to be run."""
        is_done = results.table.has_status("ok") if self.settings.retry else results.table.finished
        is_chosen = np.zeros(results.shape, dtype=bool)
        cases = slice(None) if self.settings.only_cases is None else list(self.settings.only_cases)
        for position, name in enumerate(results.variant_names):
            is_chosen[cases, position] = name in self.tasks
        return is_chosen.ravel() & ~is_done

    def check(self) -> None:
        """Meet every mistake, unknown price, missing key and download before anything is saved or called."""
        parts = [*(variant.task for variant in self.variants), *(one.scorer.unwrapped for one in self.scorers)]
        if self.settings.stop_early:
            _check_can_stop(len(self.variants), [scorer.info for scorer in self.scorers])
        if self.settings.batch:
            _check_can_batch(self.variants)
        for part in parts if self.settings.budget is not None else ():
            if isinstance(part, Task | Scorer) and isinstance(model := getattr(part, "model", None), str | Model):
                require_price(Model.of(model))
        for variant in self.variants:
            if isinstance(variant.task, Task):
                variant.task.prepare(self.cases)
        for one in self.scorers:
            one.scorer.prepare()
            if isinstance(metric := one.scorer.unwrapped, Metric):
                metric.estimator(Recorded.before_a_run(self.cases))


def _can_batch(part: object) -> bool:
    if isinstance(part, Prompt):
        return part.code is None and has_batch_api(part.model)
    return isinstance(part, judge) and has_batch_api(part.model)


def _check_can_batch(variants: list[Variant]) -> None:
    for variant in variants:
        task = variant.task
        if _can_batch(task) or not variant.is_timed:
            continue
        if not isinstance(task, Prompt):
            reason = "it is not a Prompt, so its calls are not known before it runs"
        elif task.code is not None:
            reason = "it has tools, so each of its calls depends on the one before"
        else:
            reason = f"{task.model.name} is not reached through OpenAI's or Anthropic's own API"
        raise UsageError(f"{variant.name!r} cannot go in a batch, because {reason}.")


def _check_can_stop(variants: int, scorers: list[ScorerInfo]) -> None:
    if variants < 2 or not scorers:
        raise UsageError("stop_early needs two or more variants to compare, and a scorer.")
    if scorers[0].metric:
        raise UsageError(
            f"stop_early weighs the cases one by one, and {scorers[0].name} is a figure of all of them. Put a scorer "
            "such as exact() first. The metric is still reported."
        )
    if not all(map(math.isfinite, scorers[0].scale.range or ())):
        raise UsageError(f"stop_early needs a primary score with a range, and {scorers[0].name} has no upper end.")
