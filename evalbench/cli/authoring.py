"""The commands that set up a suite and add tests to it."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from evalbench._util.files import write_text
from evalbench._util.formats import one_line
from evalbench._util.values import as_text
from evalbench.cli.run import DEFAULT_SUITE, run
from evalbench.connectors.evalview.discovery import USUAL_PORTS, find_agent
from evalbench.errors import UsageError

_CONFIG = Path(".evalview/config.yaml")


def quickstart(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path("quickstart")) -> None:
    """Write a small agent with real tools and a suite for it, and run that. It needs no key."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty. Run it with `evalbench run {folder}`, or name another folder.")
    files = Path(__file__).with_name("quickstart_files")
    shutil.copytree(files, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    print(f"Wrote an agent and its tests to {folder}. Edit them, and run them again with: evalbench run {folder}")
    run(folder, coverage=True)


def connect(
    url: Annotated[str | None, typer.Argument(help="The agent's server or endpoint.")] = None,
    port: Annotated[
        list[int] | None, typer.Option(help="A port to try on 127.0.0.1, in place of the usual ones.")
    ] = None,
    output: Annotated[Path, typer.Option(help="The config file to write.")] = _CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
) -> None:
    """Find a running agent and write its config. It sends GET requests only, so it starts no work."""
    import yaml

    if output.exists() and not force:
        raise UsageError(f"{output} exists. Pass --force to replace it.")
    candidates = [url] if url else [f"http://127.0.0.1:{number}" for number in port or USUAL_PORTS]
    if (config := find_agent(candidates)) is None:
        raise UsageError(f"Found no agent at {', '.join(candidates)}. Start it, or give the full URL of its endpoint.")
    write_text(output, yaml.safe_dump(config, sort_keys=False))
    print(f"Found an agent ({config['adapter']}) at {config['endpoint']}, and wrote {output}.")


def record(
    query: Annotated[list[str] | None, typer.Option(help="What to ask. Without it, type queries.")] = None,
    output: Annotated[Path, typer.Option(help="The folder for the tests.")] = DEFAULT_SUITE,
    config: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="The agent's config.")] = None,
) -> None:
    """Send queries to the agent, and write a test for each from what it did."""
    from evalbench.suites.recording import record_queries

    failures = 0
    for trial, file in record_queries(query or _typed_queries(), output, config):
        if file is None:
            failures += 1
            print(f"No test written: {one_line(trial['error'], 500)}")
        else:
            tools = " → ".join(call["name"] for call in trial["tool_calls"]) or "none"
            print(f"{one_line(as_text(trial['output']), 500)}\n  tools: {one_line(tools)}\n  wrote {file}")
    raise typer.Exit(1 if failures else 0)


def expand(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The YAML test to vary.")],
    model: Annotated[str, typer.Option(help="The model that writes, such as openai/gpt-6-luna or local.")],
    count: Annotated[int, typer.Option(min=1, help="How many variations.")] = 5,
    focus: Annotated[str | None, typer.Option(help="What to vary, in your own words.")] = None,
    output_dir: Annotated[Path | None, typer.Option(help="By default, beside the test.")] = None,
) -> None:
    """Have a model write variations of a test. They are marked as generated, and expect no particular answer."""
    from evalbench.connectors.evalview.writing import save_variations

    written = save_variations(file, output_dir or file.parent, model=model, count=count, focus=focus)
    print(*(f"Wrote {path}" for path in written), f"{len(written)} of the {count} asked for.", sep="\n")


def _typed_queries() -> Iterator[str]:
    print("Type a query and press Enter. An empty line ends.", file=sys.stderr)
    with suppress(EOFError):
        yield from iter(lambda: input("> ").strip(), "")
