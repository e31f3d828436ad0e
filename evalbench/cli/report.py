"""`evalbench report`: a notebook or an experiment as one offline page."""

from pathlib import Path
from typing import Annotated

import typer

from evalbench.api.saved import open_experiment
from evalbench.export.files import write_text


def report(
    source: Annotated[str, typer.Argument(help="A notebook, a Parquet file, or a saved experiment's name or id.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The HTML file to write.")] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Run the notebook first.")] = False,
    code: Annotated[bool, typer.Option("--code", help="Keep the notebook's code in the page.")] = False,
    column: Annotated[list[str] | None, typer.Option(help="Include only this data column. Repeatable.")] = None,
) -> None:
    """Write one HTML file that works with no network."""
    path = Path(source)
    if path.suffix.lower() == ".ipynb":
        from evalbench.views.notebooks import notebook_html

        if column:
            raise typer.BadParameter("A notebook's outputs go in whole.", param_hint="--column")
        written = write_text(output or path.with_suffix(".html"), notebook_html(path, execute=execute, keep_code=code))
    else:
        experiment = open_experiment(source)
        default = path.with_suffix(".html") if path.is_file() else Path(f"{experiment.id}.html")
        written = experiment.to_html(output or default, columns=column)
    print(f"Wrote {written}")
