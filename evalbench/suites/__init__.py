"""YAML test suites, from Python: read them, run them, and write new tests from trials.

suite = eb.load("tests/test-cases")
eb.suites.run(suite)
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench.connectors.evalview.agents import SuiteAgent
from evalbench.connectors.evalview.files import files_under, is_test_file
from evalbench.connectors.evalview.reading import read_config, read_suite
from evalbench.connectors.evalview.scoring import suite_checks
from evalbench.connectors.evalview.writing import save
from evalbench.data.loading import load
from evalbench.errors import UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.run import imposing
from evalbench.experiment.run import run as run_experiment
from evalbench.models.model import Model

__all__ = ["run", "save"]

_NO_JUDGE = (
    "No judge was named, so output quality comes from each test's own checks, and the default hallucination and "
    "safety checks did not run."
)


def run(
    suite: str | os.PathLike[str] | pd.DataFrame,
    agent: Any = None,
    *,
    judge: str | Model | None = None,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Experiment:
    """Run a YAML suite as `evalbench run` does. The primary score is `passed`, and `score` is out of 100.

    The agent is called afresh each time. Only the judge's replies are cached.

    Args:
        suite: A folder or a file of tests, or the DataFrame that `load` makes of one.
        agent: A task, or a dict of them, in place of the agent that the config names. It may ask for `query`
            and `context`.
        judge: The model that scores quality, hallucination and safety. By default, the config's `judge`.
        config: The config file. By default, the nearest `config.yaml` or `.evalview/config.yaml`.
        **options: As for `eb.run`, such as `name`, `repeats` and `concurrency`.
    """
    config_path = None if config is None else Path(config)
    if config_path is not None and not isinstance(suite, pd.DataFrame):  # Its weights go into the rows.
        suite = read_suite(list(filter(is_test_file, files_under(Path(suite).expanduser()))), config_path)
    return run_tests(load(suite), agent, judge, config_path, (), **options)


def run_tests(
    tests: pd.DataFrame,
    agent: Any,
    judge: str | Model | None,
    config_path: Path | None,
    notes: Sequence[str],
    **options: Any,
) -> Experiment:
    if not {"name", "query", "min_score", "file"} <= set(tests.columns) or tests.empty:
        raise UsageError("These are not YAML tests: each needs a name, input.query and thresholds.min_score.")
    files = tests["file"].tolist()
    settings, _ = read_config(Path(files[0]), config_path)
    if agent is None:
        agent = SuiteAgent(files, config_path)
        options.setdefault("timeout", agent.timeout)
    options.setdefault(
        "name", settings.name or Path(os.path.commonpath([Path(file).resolve().parent for file in files])).name
    )
    if judge is None and len({read_config(Path(file), config_path)[0].judge for file in files}) > 1:
        raise UsageError("The tests' configs differ in their judge. Run each folder by itself, or name one for all.")
    model = judge or settings.judge
    with imposing(fresh_tasks=True, notes=notes if model else (*notes, _NO_JUDGE)):
        return run_experiment(
            tests, agent, suite_checks(Model.of(model) if model else None), id="name", expected=None, **options
        )
