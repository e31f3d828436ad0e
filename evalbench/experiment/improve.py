"""`improve`."""

from collections.abc import Callable, Mapping
from typing import Any

from evalbench.data.loading import load
from evalbench.engine.plan import Settings
from evalbench.engine.runner import require_sync_context
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.run import Scorers
from evalbench.models.model import Model
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.improvement import Improvement
from evalbench.tuning.tasks import improve_task


def improve(
    data: Any,
    task: Prompt | Callable[..., Any],
    scorers: Scorers,
    *,
    tune: Mapping[str, str | Prompt] | None = None,
    model: str | Model | None = None,
    max_trials: int = 200,
    holdout: float = 0.4,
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
    executor: Any = None,
    progress: bool = True,
    metadata: Mapping[str, Any] | None = None,
) -> Improvement[Experiment]:
    """Search for better prompts, and check the winner on cases that the search never saw.

        better = eb.improve("sums.csv", eb.Prompt("{{ question }}", model="local"), [eb.scorers.exact()])
        better.verdict, better.prompt

        better = eb.improve(cases, pipeline, [judge], tune={"rewrite": REWRITE, "answer": ANSWER})
        better.values, better.task

    It tries examples from the training cases, and changes that the failures suggest, such as more tokens or an
    instruction about the format. Each candidate is compared with the best one so far, and is dropped as soon as it
    is not ahead. Only the winner and the original then run on the held-out cases, and the verdict comes from those
    alone.

    Args:
        data, expected, id, repeats, concurrency, timeout, cache, executor, progress, metadata: As for `run`.
        task: The `Prompt` to start from, or a function.
        scorers: As for `run`. The first is the score to improve.
        tune: For a function, the keyword arguments to tune, each with the `Prompt` or string to start from. A string
            may be an instruction, a template or a tool's description. It needs `model`, and keeps its placeholders.
        model: A model that also rewrites the prompts, from the failures' traces and the scorers' reasons.
        max_trials: The most trials for the search and the final check together.
        holdout: About what share of the cases to keep from the search.
        name: The search is saved under it, and the final check as "<name>, held out". By default "improve".
        resume: Continue the latest search of this name, and run only what it lacks.
        cluster_by: A column whose equal values mark cases that are not independent. They are held out together.
        budget: The most dollars to spend on the task, judges and rewrites. A part is kept for the final check.
    """
    require_sync_context()
    settings = Settings(
        expected=expected,
        name=name or "improve",
        id=id,
        repeats=repeats,
        concurrency=concurrency,
        timeout=timeout,
        cache=cache,
        resume=resume,
        cluster_by=cluster_by,
        budget=budget,
        executor=executor,
        progress=progress,
        metadata=metadata,
    )
    checked = improve_task(load(data), task, scorers, tune, settings, model, max_trials, holdout)
    return Improvement(checked, Experiment)
