"""`improve`."""

from collections.abc import Mapping
from typing import Any

from evalbench.data.loading import load
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.runner import require_sync_context
from evalbench.errors import UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.run import Scorers
from evalbench.models.model import Model
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.improvement import Improvement, improve_prompt


def improve(
    data: Any,
    prompt: Prompt,
    scorers: Scorers,
    *,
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
) -> Improvement:
    """Search for a better prompt, and check the winner on cases that the search never saw.

        better = eb.improve("sums.csv", eb.Prompt("{{ question }}", model="local"), [eb.scorers.exact()])
        better.verdict, better.prompt

    It tries examples from the training cases, and changes that the failures suggest, such as more tokens or an
    instruction about the format. Each candidate is compared with the best prompt so far, and is dropped as soon as it
    is not ahead. Only the winner and the original then run on the held-out cases, and the verdict comes from those
    alone.

    Args:
        data, expected, id, repeats, concurrency, timeout, cache, executor, progress, metadata: As for `run`.
        prompt: The `Prompt` to start from.
        scorers: As for `run`. The first is the score to improve.
        model: A model that also rewrites the prompt, from its failures and the scorers' reasons.
        max_trials: The most trials for the search and the final check together.
        holdout: About what share of the cases to keep from the search.
        name: The search is saved under it, and the final check as "<name>, held out". By default "improve".
        resume: Continue the latest search of this name, and run only what it lacks.
        cluster_by: A column whose equal values mark cases that are not independent. They are held out together.
        budget: The most dollars to spend on prompts, judges and rewrites. A part is kept for the final check.
    """
    require_sync_context()
    if not isinstance(prompt, Prompt):
        raise UsageError("improve starts from a Prompt, as in eb.Prompt('{{ question }}', model='local').")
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
    plan = Plan.of(load(data), {"original": prompt}, scorers, settings)
    return Improvement(improve_prompt(plan, prompt, model, max_trials, holdout), Experiment)
