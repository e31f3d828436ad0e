"""The commands, gathered into one program."""

import sys
from io import TextIOWrapper
from typing import Any, TextIO

import typer

from evalbench._util.secrets import redact
from evalbench.cli.authoring import connect, expand, quickstart, record
from evalbench.cli.demo import demo
from evalbench.cli.notebooks import notebooks
from evalbench.cli.report import report
from evalbench.cli.run import run
from evalbench.cli.saved import compare, history
from evalbench.errors import EvalbenchError

BAD_USAGE = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (demo, quickstart, run, connect, record, expand, history, compare, report):
    app.command()(command)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(notebooks)


@app.callback()
def _about() -> None:
    """Evaluate LLM prompts and agents."""


class _Redacting:
    """An output stream that shows no key in use, whether evalbench or the user's own code prints it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="replace")  # A log in a legacy encoding has no ✓ or →.
    sys.stdout, sys.stderr = _Redacting(sys.stdout), _Redacting(sys.stderr)
    try:
        app()
    except (EvalbenchError, OSError) as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(BAD_USAGE)
