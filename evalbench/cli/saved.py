"""The commands that look at saved experiments."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import evalbench as eb
from evalbench._util.formats import aligned, number, one_line
from evalbench.api.saved import open_experiment
from evalbench.integrations.outcomes import unfinished


def history(
    name: Annotated[str | None, typer.Argument(help="Only the experiments of this name.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
) -> None:
    """List the saved experiments, newest first."""
    rows = [
        [
            *(run["id"], one_line(run["name"], 40), f"{run['created']:%Y-%m-%d %H:%M}", run["state"]),
            *(f"{run['cases']:,}", str(len(run["variants"])), f"{run['errors']:,}"),
            "" if pd.isna(run["mean"]) else one_line(f"{run['score']} {number(run['mean'])} ({run['best']})", 60),
        ]
        for run in eb.history(name).head(limit).to_dict("records")
    ]
    header = ["id", "name", "started (UTC)", "state", "cases", "variants", "errors", "best"]
    print(aligned([header, *rows]) if rows else "No experiment has been saved here yet.")


def compare(
    baseline: Annotated[str, typer.Argument(help="A saved experiment's name or id, or a Parquet file.")],
    other: Annotated[str, typer.Argument(help="The one to compare with it.")],
    on: Annotated[list[str] | None, typer.Option(help="A column that identifies a case. Repeatable.")] = None,
    html_report: Annotated[Path | None, typer.Option(help="Write an offline report.")] = None,
) -> None:
    """Compare two experiments. Exits 1 if a score is clearly worse or has gaps from errors, or a run is incomplete."""
    experiments = [open_experiment(baseline), open_experiment(other)]
    incomplete = list(filter(None, map(unfinished, experiments)))
    comparison = eb.compare(*experiments, on=on)
    print(comparison, *map(one_line, incomplete), sep="\n")
    if html_report is not None:
        print(f"\nWrote {comparison.to_html(html_report)}")
    analysis = comparison._analysis
    has_gaps = any(analysis.error_gaps(score).any() for score in analysis.directed)
    raise typer.Exit(1 if incomplete or has_gaps or (comparison.df["verdict"] == "worse").any() else 0)
