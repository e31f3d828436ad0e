"""`evalbench run`."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from evalbench._util.files import require_replaceable, write_text
from evalbench.ci import outcome_formats
from evalbench.ci.baselines import CHECKED_NOTE, check_baselines, find_baselines, numbered
from evalbench.ci.job_summary import summarise_suites
from evalbench.ci.outcomes import SuiteResult
from evalbench.ci.required_cases import check_must_pass
from evalbench.errors import UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.gates import step_summary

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
    summary: Annotated[bool, typer.Option("--summary", help="Compare with the baseline or the last run.")] = False,
    coverage: Annotated[bool, typer.Option("--coverage", help="Show which behaviour is exercised.")] = False,
    baseline: Annotated[list[str] | None, typer.Option(help="A run or Parquet file to check for regressions.")] = None,
    must_pass: Annotated[list[str] | None, typer.Option(help="A query for cases that must pass. Repeatable.")] = None,
    html_report: Annotated[Path | None, typer.Option(help="Write an offline report.")] = None,
    parquet: Annotated[Path | None, typer.Option(help="Write the results, for use as a baseline.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write the outcomes as JSON.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write the outcomes as JUnit XML.")] = None,
    langsmith: Annotated[bool, typer.Option("--langsmith", help="Export each suite to LangSmith.")] = False,
) -> None:
    """Run YAML tests and Python eval files. Exits 0 if all pass, 1 on failures, and 2 if nothing could run."""
    from evalbench.ci.checking import CheckOptions, check

    targets = [target.expanduser().resolve() for target in (html_report, parquet, json, junit) if target]
    if len(set(targets)) < len(targets):
        raise UsageError("Two reports would be written to the same file. Give each a name of its own.")
    for file in filter(None, [html_report, junit]):
        require_replaceable(file)
    if json:
        require_replaceable(json, outcome_formats.is_json_report)
    if watch:
        _watch(path)
    earlier = [experiment for given in baseline or () for experiment in find_baselines(given)]
    judge = _judge(judge_model, judge_provider)
    workers = 1 if sequential else max_workers
    notes = [CHECKED_NOTE] if earlier else []
    with step_summary.paused():
        suites = check(path, CheckOptions(pattern, test or (), workers, max_retries, judge, config, notes))
        if earlier:
            check_baselines(suites, earlier)
        for query in must_pass or ():
            check_must_pass(suites, query)
    passed = all(outcome.is_good for suite in suites for outcome in suite.outcomes)
    for suite in suites:
        _print(suite, verbose=verbose, summary=summary, coverage=coverage)
    summarise_suites(suites)
    for target, write in ((json, outcome_formats.as_json), (junit, outcome_formats.as_junit)):
        if target is not None:
            write_text(target, write(suites))
    experiments = [experiment for suite in suites for experiment in suite.experiments]
    if (
        parquet
        and not passed
        and parquet.expanduser().resolve() in [Path(one).expanduser().resolve() for one in baseline or ()]
    ):
        print(f"Kept {parquet} as it was: it is the baseline, and this run failed.")
        parquet = None
    for target, export in ((html_report, Experiment.to_html), (parquet, Experiment.to_parquet)):
        for experiment, file in zip(experiments, numbered(target) if target else (), strict=False):
            print("Wrote", export(experiment, file))
    for suite in suites if langsmith else ():
        for experiment in suite.experiments:
            print(experiment.to_langsmith(suite.langsmith_project))
    print(outcome_formats.totals(suites))
    raise typer.Exit(0 if passed else 1)


def _print(suite: SuiteResult, *, verbose: bool, summary: bool, coverage: bool) -> None:
    parts = [outcome_formats.table(suite, verbose=verbose), *outcome_formats.details(suite, verbose=verbose)]
    parts += suite.remarks
    for experiment in suite.experiments:
        parts += [repr(experiment)] if suite.name != experiment.name else experiment.notes
        if baseline := suite.baselines.get(experiment.id):
            parts.append(f"The baseline is {baseline.id}, started {baseline.created:%Y-%m-%d %H:%M} UTC.")
        if summary:
            parts.append(outcome_formats.against_earlier(experiment, baseline))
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
