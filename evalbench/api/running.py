"""`run` and `arun`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from evalbench._util.collector import collecting_seldom
from evalbench.api.experiment import Experiment
from evalbench.data.loading import load
from evalbench.engine.driving import adrive, drive, require_sync_context
from evalbench.engine.labelling import inherit_labels
from evalbench.engine.planning import plan_run
from evalbench.engine.runner import Runner
from evalbench.engine.settings import Settings
from evalbench.store.database import default_path
from evalbench.tasks.base import Task
from evalbench.views.progress import progress_listener

AnyTask = Task | Callable[..., Any]
Tasks = AnyTask | Sequence[AnyTask] | Mapping[str, AnyTask]
Scorers = Callable[..., Any] | Sequence[Callable[..., Any]] | Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class _Imposed:
    fresh_tasks: bool = False
    concurrency: int | None = None
    notes: Sequence[str] = ()
    on_finish: Callable[[Experiment], object] | None = None


_imposed = ContextVar("evalbench_imposed", default=_Imposed())  # noqa: B039


@contextmanager
def imposing(**settings: Any) -> Iterator[None]:
    """What a gate imposes on the runs inside the block, which may be in a user's script."""
    token = _imposed.set(replace(_imposed.get(), **settings))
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
    cluster_by: str | None = None,
    budget: float | None = None,
    stop_early: bool = False,
    executor: Any = None,
    progress: bool = True,
) -> Experiment:
    """Run each variant on each case, score the outputs, and save everything as it comes.

        exp = eb.run(
            "questions.csv",
            {"plain": eb.Prompt("{{ question }}", model="local"), "mine": my_function},
            scorers=[eb.scorers.contains()],
            expected="answer",
        )

    Parameters of tasks and scorers are filled by name. A task may ask for any column but the expected one,
    or for `row`. A scorer may also ask for `output`, `expected`, `tool_calls`, `logged`, `latency` and
    `cost`, and returns a bool, a number, a label, a `Score`, a dict of those, or `None`.

    A task that raises or times out gets the worst score. After an interrupt, `eb.last()` has what was done.

    Args:
        data: A DataFrame, a list of dicts, or anything that `load` takes.
        task_or_variants: A function (sync or async), a `Prompt` or `recorded(column)`; or a dict of those
            by name. The first is the baseline.
        scorers: A list, or a dict by name. The first is the primary score.
        expected: The column of right answers, which tasks never see.
        name: For `load_experiment` and `resume`. By default it is made from the variants' names.
        id: A column that identifies each case. By default a hash of the inputs does.
        repeats: How many independent trials to run for each case and variant.
        concurrency: How many tasks run at once. As many outputs can be scored meanwhile.
        timeout: Seconds allowed for each call of a task or scorer, not counting rate limits.
        cache: Reuse the replies to identical model calls. Your own code is never cached.
        resume: Take up the latest experiment of this name, if there is one, and run only what it lacks.
        cluster_by: A column whose equal values mark cases that are not independent, such as questions on
            one document. Intervals and verdicts then count the clusters.
        budget: The most dollars to spend on tasks and judges. The run then stops, with everything saved.
        stop_early: Take the cases in a random order, and stop each variant once its comparison with the first
            is settled on the primary score. `resume=True` runs the rest.
        executor: A `dask.distributed.Client`, to run your own tasks and scorers on its workers.
        progress: Show progress while running.
    """
    arguments = locals()
    require_sync_context()
    with collecting_seldom():
        runner = _plan(**arguments)
        drive(runner)
    return _finished(runner)


async def arun(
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
    cluster_by: str | None = None,
    budget: float | None = None,
    stop_early: bool = False,
    executor: Any = None,
    progress: bool = True,
) -> Experiment:
    """`run`, to be awaited, with the same arguments.

    Async tasks and scorers run on the caller's event loop, so they can use clients and locks that belong to
    it. Cancelling it stops the run as an interrupt does.
    """
    arguments = locals()
    with collecting_seldom():
        runner = _plan(**arguments)
        await adrive(runner)
    return _finished(runner)


def _finished(runner: Runner) -> Experiment:
    inherit_labels(runner.results, runner.store)
    experiment = Experiment(runner.results, runner.store)
    if (on_finish := _imposed.get().on_finish) is not None:
        on_finish(experiment)
    return experiment


def _plan(
    data: Any,
    task_or_variants: Tasks,
    *,
    id: str | None,
    concurrency: int,
    timeout: float | None,
    cache: bool,
    budget: float | None,
    executor: Any,
    progress: bool,
    **design: Any,
) -> Runner:
    imposed = _imposed.get()
    settings = Settings(imposed.concurrency or concurrency, timeout, cache, imposed.fresh_tasks, budget, executor)
    return plan_run(
        load(data),
        task_or_variants,
        id_column=id,
        notes=imposed.notes,
        settings=settings,
        store=default_path(),
        listener=progress_listener(progress),
        **design,
    )
