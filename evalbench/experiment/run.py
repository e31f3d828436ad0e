"""`run`, `arun` and `start`."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Literal, ParamSpec, TypeVar

from evalbench.analysis.early_stop import stop_rule
from evalbench.data.loading import load
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.runner import require_sync_context
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.job import Job
from evalbench.tasks.base import Task

P = ParamSpec("P")
T = TypeVar("T")
AnyTask = Task | Callable[..., Any]
Tasks = AnyTask | Sequence[AnyTask] | Mapping[str, AnyTask]
Scorers = Callable[..., Any] | Sequence[Callable[..., Any]] | Mapping[str, Callable[..., Any]]


_imposed: ContextVar[Mapping[str, Any]] = ContextVar("evalbench_imposed")


@contextmanager
def imposing(**settings: Any) -> Iterator[None]:
    """Settings that override those of the runs inside the block, which may be in a user's script.

    `on_finish` is called with each of their experiments, also one that was stopped.
    A setting of `None` is left to the run.
    """
    token = _imposed.set({**_imposed.get({}), **{name: value for name, value in settings.items() if value is not None}})
    try:
        yield
    finally:
        _imposed.reset(token)


def run(
    data: Any,
    task_or_variants: Tasks,
    scorers: Scorers = (),
    *,
    expected: str | None = "expected",
    name: str | None = None,
    id: str | None = None,
    repeats: int = 1,
    concurrency: int = Settings.concurrency,
    timeout: float | None = Settings.timeout,
    cache: bool = True,
    resume: bool = False,
    retry: Literal["failed"] | None = None,
    cluster_by: str | None = None,
    budget: float | None = None,
    stop_early: bool | Literal["best"] = False,
    batch: bool = False,
    executor: Any = None,
    progress: bool = True,
    metadata: Mapping[str, Any] | None = None,
) -> Experiment:
    """Run each variant on each case, score the outputs, and save everything as it comes.

        exp = eb.run(
            "questions.csv",
            {"plain": eb.Prompt("{{ question }}", model="local"), "mine": my_function},
            scorers=[eb.scorers.contains()],
            expected="answer",
        )

    Parameters of tasks and scorers are filled by name. A task may ask for any column but the expected one,
    or for `row`. A scorer may also ask for `output`, `expected`, `tool_calls`, `trace`, `logged`, `latency`,
    `cost` and the earlier scorers' `scores`. It returns a bool, a number, a label, a `Score`, a dict of those,
    or `None`.

    A task that raises or times out gets the worst score. If it was a model that did not answer in time, the trial is
    `unavailable` instead, and has no score. After an interrupt, `eb.last()` has what was done.

    Args:
        data: A DataFrame, a list of dicts, or anything that `load` takes.
        task_or_variants: A function (sync or async), a `Prompt` or `recorded(column)`; or a dict of those
            by name. The first is the baseline.
        scorers: A list, or a dict by name. The first is the primary score.
        expected: The column of right answers, which tasks never see.
        name: For `load_experiment` and `resume`. By default it is made from the variants' names.
        id: A column that identifies each case. By default a hash of the inputs does.
        repeats: How many independent trials to run for each case and variant.
        concurrency: How many tasks run at once, 16 by default. The same number of scorers run beside them.
        timeout: Seconds allowed for each call of a task or scorer, 600 by default. Waiting for a rate limit does not
            count.
        cache: Reuse the replies to identical model calls. Your own code is never cached.
        resume: Continue the latest experiment of this name, if there is one, and run only what it lacks. Cases may be
            added, removed or corrected, and variants and repeats added.
        retry: `"failed"`, with `resume`, also runs the failed trials again. Their first errors stay on record.
        cluster_by: A column whose equal values mark cases that are not independent, such as questions on
            one document. Intervals and verdicts then count the clusters.
        budget: The most dollars to spend on tasks and judges. The run then stops, with everything saved.
        stop_early: Take the cases in a random order, and stop each variant once its comparison with the first
            is settled on the primary score. `resume=True` runs the rest. `"best"` races the variants: it drops each
            one once another clearly beats it.
        batch: Send the calls of prompts, and then those of judges, through OpenAI's or Anthropic's batch API. It costs
            half, and each step can take up to a day. After an interrupt or a restart, `resume=True` collects them.
        executor: A `dask.distributed.Client`, to run your own tasks and scorers on its workers.
        progress: Show progress while running.
        metadata: Your own notes, such as `{"ticket": "ML-42"}`. They are saved with the git commit, shown in
            `history()`, and exported.
    """
    require_sync_context()
    settings = Settings(
        expected=expected,
        name=name,
        id=id,
        repeats=repeats,
        concurrency=concurrency,
        timeout=timeout,
        cache=cache,
        resume=resume,
        retry=retry,
        cluster_by=cluster_by,
        budget=budget,
        stop_early=stop_early,
        batch=batch,
        executor=executor,
        progress=progress,
        metadata=metadata,
    )
    return Job(_plan(data, task_or_variants, scorers, settings), _on_finish()).wait()


def with_parameters_of(source: Callable[P, Any]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Shows type checkers and Shift-Tab the parameters that a function takes as `**options`."""

    def copy(function: Any) -> Any:
        returns = inspect.signature(function).return_annotation
        function.__signature__ = inspect.signature(source).replace(return_annotation=returns)
        return function

    return copy


@with_parameters_of(run)
async def arun(data: Any, task_or_variants: Tasks, scorers: Scorers = (), **options: Any) -> Experiment:
    """The async form of `run`, with the same arguments.

    Async tasks and scorers run on the caller's event loop, so they can use clients and locks that belong to
    it. Cancelling it stops the run as an interrupt does.
    """
    return await Job(_plan(data, task_or_variants, scorers, Settings(**options)), _on_finish())._run_here()


@with_parameters_of(run)
def start(data: Any, task_or_variants: Tasks, scorers: Scorers = (), **options: Any) -> Job:
    """Begin a run in the background, and return its `Job` at once. It takes the arguments of `run`.

        job = eb.start(data, {"old": old, "new": new}, [judge])
        job.experiment.diagnose()   # in another cell, while it runs
        exp = job.wait()

    In a notebook, its output fills in by itself, and has a Stop button. The cases run in a random order, and until all
    have run the verdict allows for being looked at any number of times. If you redefine something that a task or a
    scorer uses, the job stops rather than mix two versions.
    """
    job = Job(_plan(data, task_or_variants, scorers, Settings(**options, is_job=True)), _on_finish())
    job._start_in_background()
    return job


def _plan(data: Any, tasks: Tasks, scorers: Scorers, settings: Settings) -> Plan:
    imposed = {name: value for name, value in _imposed.get({}).items() if name != "on_finish"}
    return replace(Plan.of(load(data), tasks, scorers, replace(settings, **imposed)), stop_rule=stop_rule)


def _on_finish() -> Callable[[Experiment], None] | None:
    return _imposed.get({}).get("on_finish")
