"""`evalbench report`: a notebook or an experiment as one offline page."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evalbench._util.names import require_column
from evalbench.api.saved import open_experiment
from evalbench.export.files import require_replaceable, write_text
from evalbench.export.saved_tables import share_table
from evalbench.export.withholding import QUOTING
from evalbench.types.trial import TRIAL_COLUMNS


def report(
    source: Annotated[str, typer.Argument(help="A notebook, a Parquet file, or a saved experiment's name or id.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The HTML file to write.")] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Run the notebook first.")] = False,
    code: Annotated[bool, typer.Option("--code", help="Keep code and tracebacks in the page.")] = False,
    column: Annotated[list[str] | None, typer.Option(help="Include only this data column. Repeatable.")] = None,
) -> None:
    """Write one HTML file that works with no network."""
    path = Path(source)
    if path.suffix.lower() == ".ipynb":
        from evalbench.views.notebooks import notebook_html

        require_replaceable(output := (output or path.with_suffix(".html")).expanduser())
        named, found = column or [], [*QUOTING, *TRIAL_COLUMNS]

        def share(table: dict[str, Any]) -> None:
            found.extend([*table["columns"], *table["scores"]])
            share_table(table, named, code=code)

        html = notebook_html(path, share, execute=execute, keep_code=code)
        for name in named:
            require_column(name, found, "--column")
        written = write_text(output, html)
    else:
        experiment = open_experiment(source)
        default = path.with_suffix(".html") if path.is_file() else Path(f"{experiment.id}.html")
        written = experiment.to_html(output or default, columns=column, code=code)
    print(f"Wrote {written}")
