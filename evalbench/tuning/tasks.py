"""Starting a search from what `improve` was given: a prompt, or a function and the arguments to tune."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from evalbench._util.names import listing
from evalbench._util.values import shorten
from evalbench.display.progress import progress_listener
from evalbench.engine.plan import Plan, Settings
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.models.prices import require_price
from evalbench.store.opening import open_store
from evalbench.tasks.grid import require_arguments
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.checked_search import CheckedSearch
from evalbench.tuning.functions.candidates import FunctionCandidate, Part
from evalbench.tuning.functions.proposer import FunctionProposer
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.proposer import PromptProposer
from evalbench.tuning.rewriter import Rewriter
from evalbench.tuning.runs import Runs


def improve_task(
    data: pd.DataFrame,
    task: Any,
    scorers: Any,
    tune: Mapping[str, str | Prompt] | None,
    settings: Settings,
    model: str | Model | None,
    max_trials: int,
    holdout: float,
) -> CheckedSearch[Any]:
    original = _original(task, tune, has_rewriter=model is not None)
    plan = Plan.of(data, {"original": original.task}, scorers, settings)
    plan.check()
    prompts = [one for one in (task, *(tune or {}).values()) if isinstance(one, Prompt)]
    for prompt in prompts if tune else ():
        prompt._chat.prepare()
        if settings.budget is not None:
            require_price(prompt.model)
    runs = Runs(settings, open_store(), progress_listener(settings.progress), max_trials)
    rewriter = None if model is None else Rewriter(model, runs.database, settings, runs)
    checked: CheckedSearch[Any]
    if isinstance(original, PromptCandidate):
        checked = CheckedSearch(plan, original, PromptProposer(rewriter), holdout, runs)
    else:
        checked = CheckedSearch(plan, replace(original, reads=_reads(plan)), FunctionProposer(rewriter), holdout, runs)
    if model is None and (strings := [name for name, value in (tune or {}).items() if isinstance(value, str)]):
        runs.listener.notice(
            f"Only a model can rewrite a string, so {listing(strings)} will stay the same. See model=."
        )
    if any(prompt.code for prompt in prompts):
        runs.warn("The task has tools")
    checked.run()
    return checked


def _original(task: Any, tune: Any, *, has_rewriter: bool) -> PromptCandidate | FunctionCandidate:
    if isinstance(task, Prompt):
        if tune:
            raise UsageError("A Prompt is improved whole, so leave out tune=. That is for the arguments of a function.")
        if not task.variables:
            raise UsageError("The prompt reads no column, so every case is the same. Add one, as in {{ question }}.")
        return PromptCandidate(task)
    if not callable(task):
        raise UsageError(
            "improve starts from a function or a Prompt, as in eb.Prompt('{{ question }}', model='local')."
        )
    return FunctionCandidate(task, _parts(task, tune, has_rewriter=has_rewriter))


def _parts(function: Callable[..., Any], tune: Any, *, has_rewriter: bool) -> dict[str, Part]:
    if not tune or not isinstance(tune, Mapping):
        raise UsageError(
            "Say which of the function's keyword arguments to tune, each with the string or Prompt to start from, as "
            "in tune={'instructions': 'Answer briefly.'}."
        )
    require_arguments(function, tune, "improve")
    for name, value in tune.items():
        if not isinstance(value, str | Prompt):
            raise UsageError(f"tune takes strings and Prompts, and {name!r} is {shorten(repr(value), 80)}.")
    if not has_rewriter and all(isinstance(value, str) for value in tune.values()):
        raise UsageError("Only a model can rewrite a string. Pass one, as in model='openai/gpt-6-luna'.")
    return {name: value if isinstance(value, str) else PromptCandidate(value) for name, value in tune.items()}


def _reads(plan: Plan) -> list[str]:
    """An id would hide duplicates, so it counts only if the function reads nothing else."""
    columns = plan.variants[0].bound.columns
    if not columns:
        raise UsageError("The function reads no column, so every case is the same. Name a parameter after one.")
    return sorted(columns.intersection(plan.cases.inputs) or columns)
