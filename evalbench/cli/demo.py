"""`evalbench demo`: the whole job on a small model, with no key."""

import os
import shlex
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

import evalbench as eb
from evalbench._util.names import count

DELIVERIES = Path(__file__).with_name("deliveries.csv")  # Model-written.
QUESTION = "Message: {{ message }}\nWhat is the date in ISO format?"
STRICTLY = "Reply with the date only."
COMPARED_CASES = 20
FEWEST_TO_IMPROVE = 30
MAX_TRIALS = 100


def demo(
    model: Annotated[str, typer.Option(help="Such as openai/gpt-6-luna or ollama/llama3.2.")] = "local",
    output: Annotated[Path, typer.Option(help="Where to save the comparison.")] = Path("evalbench-demo.parquet"),
    limit: Annotated[int | None, typer.Option(min=1, help="Use only this many of the 100 cases.")] = None,
) -> None:
    """Compare two prompts, see why they fail, and find a better one, on a small model that runs on this machine."""
    data = eb.load(DELIVERIES, limit=limit)
    scorers = [eb.scorers.exact()]
    prompts = eb.grid({"plain": QUESTION, "strict": f"{QUESTION} {STRICTLY}"}, model=model)
    if model == "local":
        _say("Using SmolLM2-360M on this machine. It is downloaded once (0.7 GB).\n")
    _say("The task is to extract the delivery date from a made-up customer's message:")
    _say(f"  “{data['message'][0]}” → {data['date'][0]}")

    _say(f"\n1. Is my change better? The prompt strict adds “{STRICTLY}”")
    experiment = eb.run(data.head(COMPARED_CASES), prompts, scorers, expected="date", name="demo")
    experiment.to_parquet(output)
    for row in experiment.summary().itertuples():
        _say(f"  {row.variant}: {row.mean:.0%} exactly right")
    _say(experiment.compare().verdict)

    _say("\n2. Why do cases fail?")
    _say(_causes(experiment.diagnose()))

    _say("\n3. What should I change? A search tries to improve the prompt plain.")
    if len(data) < FEWEST_TO_IMPROVE:
        _say(f"Skipped: it needs {FEWEST_TO_IMPROVE} cases, so that some can be held out. Raise --limit.")
    else:
        better = eb.improve(
            data,
            prompts["plain"],
            scorers,
            expected="date",
            name="demo search",
            max_trials=MAX_TRIALS,
            progress=sys.stderr.isatty(),
        )
        _say(_outcome(better))

    print(f"\nNext, open the tutorials in JupyterLab:\n  {_program()} notebooks")
    print(f"Or read every reply of step 1 in a web page:\n  {_program()} report {shlex.quote(str(output))}")


def _causes(diagnosis: eb.Diagnosis) -> str:
    """The largest findings, and a failure that none of the findings covers."""
    findings = diagnosis.df.head(3).fillna({"variant": "both"})
    rest = diagnosis.unexplained
    lines = [f"- {row.variant}: {row.finding}" for row in findings.itertuples()]
    if len(rest):
        first = rest.iloc[0]
        reply = textwrap.shorten(
            str(first["output"] if first["status"] == "ok" else first["error"]), 70, placeholder="…"
        )
        lines.append(f"- No finding covers {count(len(rest), 'failure')}, such as “{reply}” for “{first['date']}”.")
    return "\n".join(lines) or "No case failed."


def _outcome(better: eb.Improvement[eb.Experiment]) -> str:
    """The verdict in `improve`'s own words, less its advice on options that the demo lacks, and what it changed."""
    wording = better._wording
    lines = [wording.headline, *wording.evidence(), wording.effort]
    if better.verdict == "better":
        changes = better.df.query("outcome == 'took the lead'")["change"]
        lines += ["The changes that helped, in order:", *(f"- {change}" for change in changes)]
    return "\n".join(lines)


def _program() -> str:
    """In a clone, `./dev` runs it through uv, and it is not on the shell's own path."""
    return "./dev evalbench" if "UV" in os.environ and Path("dev").is_file() else "evalbench"


def _say(text: str) -> None:
    for line in text.split("\n"):
        print(textwrap.fill(line, 80, subsequent_indent="  ", break_on_hyphens=False), flush=True)
