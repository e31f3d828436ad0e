"""`dry_run`: the bill, before the run."""

from typing import Any

from evalbench.data.loading import load
from evalbench.display.estimate import Estimate
from evalbench.engine.forecast import Forecaster
from evalbench.engine.plan import Plan, Settings
from evalbench.experiment.run import Scorers, Tasks, run, with_parameters_of
from evalbench.store.opening import open_store


@with_parameters_of(run)
def dry_run(data: Any, task_or_variants: Tasks, scorers: Scorers = (), **options: Any) -> Estimate:
    """How many model calls `run` would take from the cache, how many it would make, and their rough cost.

    It takes the arguments of `run`, checks them as `run` does, and calls nothing. It counts the calls of prompts and
    judges, not those inside your own functions. It assumes four characters for each input token, and replies as long as
    the mean cached one, or else 200 tokens. Reasoning models can use many times that.
    """
    plan = Plan.of(load(data), task_or_variants, scorers, Settings(**options))
    return Estimate(Forecaster(plan, open_store()).forecast())
