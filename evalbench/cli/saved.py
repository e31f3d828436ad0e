"""The commands that look at saved experiments."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

import evalbench as eb
from evalbench._util.formats import aligned, number_range, one_line
from evalbench._util.git import short_commit
from evalbench._util.values import as_text
from evalbench.ci.outcomes import unfinished
from evalbench.experiment.saved import open_experiment
from evalbench.gates.checks import check_blind_spots
from evalbench.gates.gate import check_lost_cases
from evalbench.gates.required_cases import check_required, requirements
from evalbench.gates.step_summary import summarise_text


def history(
    name: Annotated[str | None, typer.Argument(help="Only the experiments of this name.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
) -> None:
    """List the saved experiments, newest first."""
    rows = [_history_row(run) for run in eb.history(name).head(limit).to_dict("records")]
    header = ["id", "name", "started (UTC)", "state", "cases", "variants", "errors", "best", "notes"]
    print(aligned([header, *rows]) if rows else "No experiment has been saved here yet.")


def _history_row(run: dict[Any, Any]) -> list[str]:
    if run["state"] == "damaged":
        return [run["id"], one_line(run["name"], 40), "", "damaged", "", "", "", "", ""]
    mean = number_range(run["mean"], run["mean_at_best"])
    best = "" if pd.isna(run["mean"]) else one_line(f"{run['score']} {mean} ({run['best']})", 60)
    if run["scored"] < run["cases"]:
        best += f", on {run['scored']:,.0f} of {run['cases']:,} cases"
    commit = [] if pd.isna(run["commit"]) else [short_commit(run["commit"])]
    notes = [*commit, *(f"{name}={as_text(value)}" for name, value in run["metadata"].items())]
    return [
        *(run["id"], one_line(run["name"], 40), f"{run['created']:%Y-%m-%d %H:%M}", run["state"]),
        *(f"{run['cases']:,}", str(len(run["variants"])), f"{run['errors']:,}", best, one_line(", ".join(notes), 60)),
    ]


def compare(
    baseline: Annotated[str, typer.Argument(help="A saved experiment's name, id or name@commit, or a file.")],
    other: Annotated[str, typer.Argument(help="The one to compare with it.")],
    on: Annotated[list[str] | None, typer.Option(help="A column that identifies a case. Repeatable.")] = None,
    must_pass: Annotated[list[str] | None, typer.Option(help="A query for cases that must pass. Repeatable.")] = None,
    html_report: Annotated[Path | None, typer.Option(help="Write an offline report.")] = None,
) -> None:
    """Compare two experiments. Exits 1 if a score is clearly worse, or the comparison is incomplete or biased."""
    experiments = [open_experiment(baseline), open_experiment(other)]
    comparison = eb.compare(*experiments, on=on)
    analysis = comparison._analysis
    problems = list(filter(None, map(unfinished, experiments)))
    problems += [check.text for check in check_blind_spots(analysis, comparison._baselines)]
    older, newer = (experiment._analysis for experiment in experiments)
    lost = len(older.results.cases) - len(analysis.results.cases)
    problems += [check.text for check in check_lost_cases(lost, older.results.cases, newer.results.cases)]
    for query in must_pass or ():
        [required] = requirements(newer, query, {})
        checks = check_required(newer, required, dict(enumerate(newer.results.variant_names)))
        problems += [check.text for check in checks if not check.passed]
    remarks = [one_line(problem, 400) for problem in problems]
    print(comparison, *remarks, sep="\n")
    text = "\n".join([repr(comparison), *remarks])
    summarise_text("evalbench compare", text)
    if html_report is not None:
        print(f"\nWrote {comparison.to_html(html_report)}")
    has_gaps = any(analysis.error_gaps(score).any() for score in analysis.directed)
    raise typer.Exit(1 if problems or has_gaps or (comparison.df["verdict"] == "worse").any() else 0)
