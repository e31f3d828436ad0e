"""From the arguments of `run` and `score` to a runner. Nothing is saved until all of them have been checked."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.names import count
from evalbench._util.values import printable, shorten
from evalbench.data.cases import make_cases
from evalbench.engine.cluster import Cluster
from evalbench.engine.early_stop import check_can_stop
from evalbench.engine.estimating import Forecast, Forecaster
from evalbench.engine.recorder import Recorder
from evalbench.engine.resume import cases_to_resume, catch_up, check_variants, keep_paid_grades, with_variants
from evalbench.engine.runner import Runner
from evalbench.engine.scorers import BoundScorer, make_graders, split_scorers
from evalbench.engine.settings import Settings, require_count
from evalbench.engine.variants import Variant, name_tasks, recorded_columns
from evalbench.models.model import Model
from evalbench.models.prices import require_price
from evalbench.scorers.base import Scorer
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.store.replies import Replies
from evalbench.store.writer import Writer
from evalbench.tasks.base import Task
from evalbench.types.progress import ProgressListener
from evalbench.types.results import Cases, Results


def plan_run(
    data: pd.DataFrame,
    tasks: Any,
    scorers: Any,
    *,
    expected: str | None,
    name: str | None,
    id_column: str | None,
    cluster_by: str | None,
    repeats: int,
    resume: bool,
    stop_early: bool,
    notes: Sequence[str],
    settings: Settings,
    store: Path,
    listener: ProgressListener,
) -> Runner:
    require_count("repeats", repeats)
    named = name_tasks(tasks)
    name = printable(str(name)) if name else shorten(" vs ".join(named), 60)
    cases = make_cases(
        data, expected=expected, id_column=id_column, recorded=recorded_columns(named), cluster_by=cluster_by
    )
    experiments = Experiments(Database(store))
    saved = experiments.load(latest) if resume and (latest := experiments.find(name)) else None
    if saved is not None:
        saved.cases = cases = cases_to_resume(saved, cases)
    variants = [Variant(variant, task, cases) for variant, task in named.items()]
    labels = [scorer for scorer in saved.scorers if scorer.is_labels] if saved else []
    graders = make_graders(*split_scorers(scorers), cases, labels)
    descriptions = [variant.describe() for variant in variants]
    if saved is not None:
        check_variants(saved, descriptions, repeats)
    if stop_early:
        check_can_stop(len(variants), [grader.info for grader in graders])
    cluster = _prepare(variants, graders, settings)

    if saved is None:
        if resume:
            listener.notice(f"No experiment is named {name!r}, so there is nothing to resume. Starting it.")
        writer = experiments.add(
            Results(
                new_id(), name, now(), cases, descriptions, repeats=repeats, notes=list(notes), stops_early=stop_early
            )
        )
    else:
        saved.stops_early = stop_early and saved.state not in ("settled", "finished")
        saved.state = "unfinished"
        writer = experiments.writer(saved)
        reused = sum(trial.finished for trial in saved.trials)
        listener.notice(f"Resuming {name!r}: {count(reused, 'output')} reused, {len(saved.trials) - reused:,} to run.")
    recorder = Recorder(writer)
    if not settings.cache:
        keep_paid_grades(graders, recorder.results)
    recorder.begin([grader.info for grader in graders], [one.name for one in graders if one.keeps_paid], lead=True)
    return Runner(recorder, variants, graders, settings, listener, cluster)


def plan_scoring(
    results: Results,
    unnamed: Sequence[Any],
    named: Mapping[str, Any],
    *,
    settings: Settings,
    store: Path,
    listener: ProgressListener,
) -> Runner:
    writer = reopen(results, Experiments(Database(store)))
    graders = make_graders(unnamed, named, results.cases, results.scorers)
    cluster = _prepare([], graders, settings)
    recorder = Recorder(writer)
    recorder.begin([grader.info for grader in graders])
    return Runner(recorder, [], graders, settings, listener, cluster)


def plan_attempt(
    earlier: Results | None,
    name: str,
    cases: Cases,
    tasks: Mapping[str, Any],
    scorers: Any,
    limit: int,
    settings: Settings,
    store: Path,
    listener: ProgressListener,
) -> Runner:
    """Runs `tasks` on the first `limit` cases, as further variants of `earlier` if there is one."""
    variants = [Variant(variant, task, cases) for variant, task in tasks.items()]
    graders = make_graders(*split_scorers(scorers), cases)
    cluster = _prepare(variants, graders, settings)
    experiments = Experiments(Database(store))
    descriptions = [variant.describe() for variant in variants]
    with experiments.database.transaction():
        if earlier is None:
            results = Results(new_id(), name, now(), cases, descriptions, [grader.info for grader in graders])
        else:
            reopen(earlier, experiments)
            experiments.delete(earlier.id)  # The store keys trials by position, and a new variant moves them.
            results = with_variants(earlier, descriptions)
        recorder = Recorder(experiments.add(results))
    chosen = [trial for variant in tasks for trial in results.trials_of(variant) if trial.case < limit]
    chosen.sort(key=lambda trial: trial.case)
    return Runner(recorder, variants, graders, settings, listener, cluster, chosen)


def reopen(results: Results, experiments: Experiments) -> Writer:
    """Brings `results` and the store up to date with each other. A Parquet file may know more than the store."""
    if experiments.find(results.id) != results.id:
        return experiments.add(results)
    catch_up(results, experiments.load(results.id))
    writer = experiments.writer(results)
    writer.save_everything()
    return writer


def plan_forecast(
    data: pd.DataFrame,
    tasks: Any,
    scorers: Any,
    *,
    expected: str | None,
    id_column: str | None,
    repeats: int,
    cache: bool,
) -> list[Forecast]:
    require_count("repeats", repeats)
    named = name_tasks(tasks)
    cases = make_cases(data, expected=expected, id_column=id_column, recorded=recorded_columns(named))
    variants = [Variant(variant, task, cases) for variant, task in named.items()]
    graders = make_graders(*split_scorers(scorers), cases)
    _prepare(variants, graders, Settings())
    return Forecaster(cases, graders, Replies(Database()) if cache else None).forecast(variants, repeats)


def _prepare(variants: Sequence[Variant], graders: Sequence[BoundScorer], settings: Settings) -> Cluster | None:
    """The last checks: prices, keys, downloads, and whether the users' functions can go to the cluster."""
    for part in (*(variant.task for variant in variants), *(grader.scorer.unwrapped for grader in graders)):
        if (
            settings.budget is not None
            and isinstance(part, Task | Scorer)
            and isinstance(model := getattr(part, "model", None), str | Model)
        ):
            require_price(Model.of(model))
    for variant in variants:
        variant.prepare()
    for grader in graders:
        grader.scorer.prepare()
    if settings.executor is None:
        return None
    # Prompts, agents and built-in scorers mostly wait, and gain more from staying beside the cache and the limits.
    functions = [(variant.name, variant.task) for variant in variants if not isinstance(variant.task, Task)]
    functions += [(one.name, one.bound.function) for one in graders if not isinstance(one.scorer.unwrapped, Scorer)]
    return Cluster(settings.executor, functions)


def new_id() -> str:
    return secrets.token_hex(6)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
