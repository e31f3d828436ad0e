"""`evalbench run`."""

import subprocess
import sys
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated

import typer

from evalbench.api.experiment import Experiment
from evalbench.api.saved import open_experiment, previous_run
from evalbench.errors import UsageError
from evalbench.export.files import write_text
from evalbench.integrations import outcome_formats
from evalbench.integrations.outcomes import SuiteResult

DEFAULT_SUITE = Path("tests/test-cases")
_PROVIDER_ALIASES = {"grok": "xai", "google": "gemini", "hf": "huggingface"}


def run(
    path: Annotated[Path, typer.Argument(help="A folder of YAML tests and eval files, or one file.")] = DEFAULT_SUITE,
    pattern: Annotated[str | None, typer.Option(help="Only files that match this glob.")] = None,
    test: Annotated[list[str] | None, typer.Option("--test", "-t", help="Only tests with this in their name.")] = None,
    max_workers: Annotated[int | None, typer.Option(min=1, help="How many tests run at once. [default: 8]")] = None,
    sequential: Annotated[bool, typer.Option("--sequential", help="Run one at a time.")] = False,
    max_retries: Annotated[int, typer.Option(min=0, help="Retry failures. A pass is then reported as flaky.")] = 0,
    watch: Annotated[bool, typer.Option("--watch", help="Run again when a Python or YAML file changes.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every score, output and tool call.")] = False,
    judge_model: Annotated[str | None, typer.Option(envvar="EVAL_MODEL", help="Such as openai/gpt-6-luna.")] = None,
    judge_provider: Annotated[str | None, typer.Option(envvar="EVAL_PROVIDER", help="If the model names none.")] = None,
    config: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="The suite's config.")] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Compare usage and results with the last run.")] = False,
    coverage: Annotated[bool, typer.Option("--coverage", help="Show which behaviour is exercised.")] = False,
    baseline: Annotated[list[str] | None, typer.Option(help="A run or Parquet file to check for regressions.")] = None,
    html_report: Annotated[Path | None, typer.Option(help="Write an offline report.")] = None,
    parquet: Annotated[Path | None, typer.Option(help="Write the results, for use as a baseline.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the outcomes as JSON.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write the outcomes as JUnit XML.")] = None,
    langsmith: Annotated[bool, typer.Option("--langsmith", help="Export each suite to LangSmith.")] = False,
) -> None:
    """Run YAML tests and Python eval files. Exits 0 if all pass, 1 on failures, and 2 if nothing could run."""
    from evalbench.integrations.checking import Options, check, hold_to_baselines

    if watch:
        _watch(path)
    earlier = [experiment for given in baseline or () for experiment in _baselines(given)]
    judge = _judge(judge_model, judge_provider)
    suites = check(path, Options(pattern, test or (), 1 if sequential else max_workers, max_retries, judge, config))
    if earlier:
        hold_to_baselines(suites, earlier)
    for suite in suites:
        _print(suite, verbose=verbose, summary=summary, coverage=coverage)
    for target, write in ((json, outcome_formats.as_json), (junit, outcome_formats.as_junit)):
        if target is not None:
            write_text(target, write(suites))
    experiments = [experiment for suite in suites for experiment in suite.experiments]
    for target, export in ((html_report, Experiment.to_html), (parquet, Experiment.to_parquet)):
        for number, experiment in enumerate(experiments, 1):
            if target is not None:
                print("Wrote", export(experiment, _numbered(target, number)))
    for suite in suites if langsmith else ():
        for experiment in suite.experiments:
            print(experiment.to_langsmith(suite.langsmith_project))
    print(outcome_formats.totals(suites))
    raise typer.Exit(0 if all(outcome.is_good for suite in suites for outcome in suite.outcomes) else 1)


def _numbered(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}-{number}") if number > 1 else path


def _baselines(given: str) -> list[Experiment]:
    """For a file, also those that `--parquet` wrote beside it."""
    first = open_experiment(given)
    others = takewhile(Path.is_file, (_numbered(Path(given), number) for number in count(2)))
    return [first, *(open_experiment(str(file)) for file in others)]


def _print(suite: SuiteResult, *, verbose: bool, summary: bool, coverage: bool) -> None:
    parts = [outcome_formats.table(suite, verbose=verbose), *outcome_formats.details(suite, verbose=verbose)]
    for experiment in suite.experiments:
        parts += [repr(experiment)] if suite.name != experiment.name else experiment.notes
        if summary:
            parts.append(outcome_formats.against_last_run(experiment, previous_run(experiment)))
        if coverage:
            parts.append(repr(experiment.coverage()))
    print("\n" + "\n\n".join(parts) + "\n")


def _judge(model: str | None, provider: str | None) -> str | None:
    if provider is None:
        return model
    if model is None:
        raise UsageError("--judge-provider needs --judge-model: no model is ever chosen for you.")
    return f"{_PROVIDER_ALIASES.get(provider, provider)}/{model}"


def _watch(path: Path) -> None:
    """Each run is a new process, so that edits to imported modules take effect."""
    from watchfiles import DefaultFilter, watch

    command = [sys.executable, "-m", "evalbench.cli", *(word for word in sys.argv[1:] if word != "--watch")]
    ignoring = DefaultFilter()
    changes = watch(
        *{Path.cwd(), path if path.exists() else Path.cwd()},
        watch_filter=lambda change, file: file.endswith((".py", ".yaml", ".yml")) and ignoring(change, file),
        yield_on_timeout=True,
        rust_timeout=200,
    )
    # The first, empty, batch shows that the watcher is up, so no edit during the first run is missed.
    for number, changed in enumerate(changes):
        if changed or number == 0:
            subprocess.run(command, check=False)
            print("Watching for changes. Ctrl+C stops.", flush=True)
    raise typer.Exit
