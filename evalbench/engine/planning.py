"""From the arguments of `run` and `score` to a runner. Nothing is saved until all of them have been checked."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench.core.names import count
from evalbench.core.progress import Watcher
from evalbench.core.results import Results
from evalbench.core.values import printable, shorten
from evalbench.data.cases import make_cases
from evalbench.engine.graders import make_graders, split_scorers
from evalbench.engine.recorder import Recorder
from evalbench.engine.resume import cases_to_resume, catch_up, check_variants
from evalbench.engine.runner import Runner, Settings, require_count
from evalbench.engine.variants import Variant, name_tasks, recorded_columns
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments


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
    notes: Sequence[str],
    settings: Settings,
    store: Path,
    watcher: Watcher,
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
    graders = make_graders(*split_scorers(scorers), cases)
    descriptions = [variant.describe() for variant in variants]
    if saved is not None:
        check_variants(saved, descriptions, repeats)
    for variant in variants:
        variant.prepare()
    for grader in graders:
        grader.scorer.prepare()

    if saved is None:
        writer = experiments.add(
            Results(new_id(), name, now(), cases, descriptions, repeats=repeats, notes=list(notes))
        )
    else:
        saved.state = "unfinished"
        writer = experiments.writer(saved)
        reused = sum(trial.finished for trial in saved.trials)
        watcher.notice(f"Resuming {name!r}: {count(reused, 'output')} reused, {len(saved.trials) - reused:,} to run.")
    recorder = Recorder(writer)
    recorder.begin([grader.info for grader in graders], keep_others=False)
    return Runner(recorder, variants, graders, settings, experiments.database, watcher)


def plan_scoring(
    results: Results,
    unnamed: Sequence[Any],
    named: Mapping[str, Any],
    *,
    settings: Settings,
    store: Path,
    watcher: Watcher,
) -> Runner:
    experiments = Experiments(Database(store))
    is_stored = experiments.find(results.id) == results.id
    if is_stored:
        catch_up(results, experiments.load(results.id))
    graders = make_graders(unnamed, named, results.cases, results.scorers)
    for grader in graders:
        grader.scorer.prepare()
    if is_stored:
        writer = experiments.writer(results)
        writer.save_everything()  # A Parquet file may know more than the store does.
    else:
        writer = experiments.add(results)
    recorder = Recorder(writer)
    recorder.begin([grader.info for grader in graders], keep_others=True)
    return Runner(recorder, [], graders, settings, experiments.database, watcher)


def new_id() -> str:
    return secrets.token_hex(6)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
