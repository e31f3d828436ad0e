"""`evalbench demo`: the whole job on a small model, with no key."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import evalbench as eb

CAPITALS = Path(__file__).with_name("capitals.csv")


def demo(
    model: Annotated[str, typer.Option(help="Such as openai/gpt-6-luna or ollama/llama3.2.")] = "local",
    output: Annotated[Path, typer.Option(help="Where to save the results.")] = Path("evalbench-demo.parquet"),
    limit: Annotated[int | None, typer.Option(min=1, help="Use only this many cases.")] = None,
) -> None:
    """Compare two prompts on a quiz of capital cities, with a small model that runs on this machine."""
    if model == "local":
        print("Using SmolLM2-360M-Instruct on this machine. The first run downloads it (0.7 GB).", flush=True)
    plain = eb.Prompt("What is the capital of {{ country }}?", model=model, max_tokens=24)
    terse = plain.replace(template="What is the capital of {{ country }}? Reply with the city's name only.")
    experiment = eb.run(
        eb.load(CAPITALS, limit=limit),
        {"plain": plain, "terse": terse},
        scorers=[eb.scorers.contains(), eb.scorers.levenshtein()],
        expected="capital",
        name="demo",
    )
    saved = experiment.to_parquet(output)
    print(f"\n{experiment}\n\nSaved to {saved}. To look at every answer, start JupyterLab:\n")
    print(f"    {shlex.quote(sys.executable)} -m jupyterlab\n\nand run this in a new notebook:\n")
    print(f"    import evalbench as eb\n    eb.read_parquet({str(saved)!r})")
