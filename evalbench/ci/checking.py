"""What `evalbench run` does: YAML suites and eval files, with retries."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import pandas as pd

from evalbench import suites
from evalbench._util.tracebacks import describe
from evalbench._util.user_files import run_file
from evalbench.ci.outcomes import Outcome, SuiteResult, outcomes_of, unfinished
from evalbench.connectors.evalview.files import files_under, is_eval_file, is_test_file
from evalbench.connectors.evalview.reading import read_config, read_suite
from evalbench.core.results import timestamp
from evalbench.display.notes import warnings
from evalbench.errors import UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.run import imposing


@dataclass
class CheckOptions:
    pattern: str | None = None
    tests: Sequence[str] = ()
    workers: int | None = None
    retries: int = 0
    judge: str | None = None
    config: Path | None = None
    notes: Sequence[str] = ()


def check(path: Path, options: CheckOptions) -> list[SuiteResult]:
    """One suite for all the YAML tests under `path`, and one for each eval file."""
    if not path.exists():
        raise UsageError(f"There is no {path}. To get a suite that runs, try: evalbench quickstart")
    files = [file for file in files_under(path) if options.pattern is None or file.resolve().match(options.pattern)]
    tests = read_suite([file for file in files if is_test_file(file)], options.config)
    if not tests.empty:
        tests = tests[[_is_chosen(options, row["name"], Path(row["file"]).stem) for _, row in tests.iterrows()]]
    scripts = [
        file
        for file in files
        if (is_eval_file(file) or (file == path and file.suffix == ".py")) and _is_chosen(options, file.stem)
    ]
    if tests.empty and not scripts:
        narrowed = " that match" if options.pattern or options.tests else ""
        raise UsageError(
            f"Nothing ran: {path} has no YAML tests or eval files (eval_*.py, *_eval.py, *.eval.py){narrowed}."
        )
    results = []
    try:
        if not tests.empty:
            results.append(_run_suite(tests, options))
        for script in scripts:
            results.append(_run_script(script, options))
    except KeyboardInterrupt:  # The reports are still written, so that CI does not show those of an earlier run.
        results.append(SuiteResult(str(path), [Outcome("the whole run", "error", "It was interrupted.")], []))
    idle = [result for result in results if result.outcomes[0].status == "passed" and not result.experiments]
    if len(idle) == len(results):
        raise UsageError(f"Nothing ran: {scripts[0]} never calls eb.run.")
    for result in idle:
        result.outcomes = [Outcome(result.name, "error", "It is named like an eval file, but never calls eb.run.")]
    return results


def _is_chosen(options: CheckOptions, *names: str) -> bool:
    return not options.tests or any(wanted.lower() in name.lower() for wanted in options.tests for name in names)


def _run_suite(tests: pd.DataFrame, options: CheckOptions) -> SuiteResult:
    def attempt(chosen: pd.DataFrame, **settings: str) -> Experiment:
        concurrency = options.workers or 8
        return suites.run_tests(
            chosen, None, options.judge, options.config, options.notes, concurrency=concurrency, **settings
        )

    # The saved experiment keeps the first attempts. Keeping the best of several would flatter the agent.
    first = attempt(tests)
    outcomes = {outcome.name: outcome for outcome in outcomes_of(first)}
    for retry in range(1, options.retries + 1):
        if failing := [name for name, outcome in outcomes.items() if not outcome.is_good]:
            for again in outcomes_of(attempt(tests[tests["name"].isin(failing)], name=f"{first.name}, retry {retry}")):
                if again.is_good:
                    outcomes[again.name].status = "flaky"
    project = read_config(Path(tests["file"].iloc[0]), options.config)[0].langsmith_project
    return SuiteResult(first.name, list(outcomes.values()), [first], project)


def _run_script(script: Path, options: CheckOptions) -> SuiteResult:
    result = _run_script_once(script, options)
    [outcome] = result.outcomes
    retries = (_run_script_once(script, options) for _ in range(options.retries))
    if not outcome.is_good and any(again.outcomes[0].is_good and again.experiments for again in retries):
        outcome.status = "flaky"
    return result


def _run_script_once(script: Path, options: CheckOptions) -> SuiteResult:
    """It passes if it raises nothing (so its gates pass), its experiments are whole, and no trial has an error."""
    returned: list[Experiment] = []
    outcome = Outcome(script.name, "passed")
    began = perf_counter()
    defined = {}
    try:
        with imposing(
            fresh_tasks=True,
            resume_since=timestamp(),
            concurrency=options.workers,
            notes=options.notes,
            on_finish=returned.append,
        ):
            defined = run_file(script, "__main__")
    except AssertionError as failure:
        outcome.status = "failed"
        outcome.cause = str(failure) or describe(failure)
    except (Exception, SystemExit) as error:
        if not isinstance(error, SystemExit) or error.code:
            outcome.status = "error"
            outcome.cause = f"{describe(error)}\n{_place(error, script)}"
    experiments = list({experiment.id: experiment for experiment in returned}.values())  # A resume replaces its start.
    problems = [problem for experiment in experiments for problem in _problems(experiment)] if outcome.is_good else []
    if problems:
        outcome.status = "error"
        outcome.cause = "\n".join(problems)
    outcome.latency = perf_counter() - began
    return SuiteResult(script.name, [outcome], experiments, defined.get("LANGSMITH_PROJECT"))


def _problems(experiment: Experiment) -> list[str]:
    """A gate on scores that passed has already weighed an experiment's errors."""
    if cause := unfinished(experiment):
        return [cause]
    analysis = experiment._analysis
    return list(warnings(analysis)) if analysis.has_error.any() and not experiment._passed_a_gate else []


def _place(error: BaseException, script: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(script)]
    return f"in {script}, line {lines[-1]}" if lines else ""
