"""`evalbench report`: a notebook or an experiment as one offline page."""

import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evalbench._util.files import require_replaceable, write_text
from evalbench._util.names import count
from evalbench._util.reportable import ReportOptions
from evalbench.experiment.saved import open_experiment
from evalbench.store.database import default_path


def report(
    source: Annotated[str, typer.Argument(help="A notebook, a Parquet file, another tool's log, or a saved run.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The HTML file to write.")] = None,
    execute: Annotated[bool, typer.Option("--execute", help="Run the notebook first.")] = False,
    code: Annotated[bool, typer.Option("--code", help="Keep code and tracebacks in the page.")] = False,
    column: Annotated[list[str] | None, typer.Option(help="Include only this data column. Repeatable.")] = None,
) -> None:
    """Write one HTML file that works with no network."""
    path = Path(source)
    if path.suffix.lower() == ".ipynb":
        written = _report_notebook(
            path, output or path.with_suffix(".html"), ReportOptions(column or None, code), execute
        )
    else:
        experiment = open_experiment(source)
        default = path.with_suffix(".html") if path.is_file() else Path(f"{experiment.id}.html")
        written = experiment.to_html(output or default, columns=column, code=code)
    print(f"Wrote {written}")


def _report_notebook(path: Path, output: Path, options: ReportOptions, execute: bool) -> Path:
    from evalbench.sharing.notebook_report import notebook_page
    from evalbench.sharing.redrawing import QUOTES_HIDDEN_DATA, redraw

    require_replaceable(output := output.expanduser())
    draw = partial(redraw, options=options, store=default_path(path.parent))
    page = notebook_page(path, options, draw, execute=execute)
    for reason, outputs in Counter(page.left_out).items():
        print(f"Left out {count(outputs, 'output')}: {reason}.", file=sys.stderr)
    if not execute and set(page.left_out) - {QUOTES_HIDDEN_DATA}:
        print("--execute runs the notebook, and draws them afresh.", file=sys.stderr)
    if options.columns and page.others:
        own = count(page.others, "output")
        print(f"--column does not apply to what your own code printed or displayed. Check its {own}.", file=sys.stderr)
    return write_text(output, page.html)
