"""The commands, gathered into one program."""

import sys

import typer

from evalbench.cli.demo import demo
from evalbench.cli.report import report
from evalbench.core.errors import EvalbenchError

BAD_USAGE = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (demo, report):
    app.command()(command)


@app.callback()
def _about() -> None:
    """Evaluate LLM prompts and agents."""


def main() -> None:
    try:
        app()
    except EvalbenchError as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(BAD_USAGE)
