"""Runs every measurement, or those named as arguments, and prints a Markdown table of them."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.server import serving

ROUNDS = int(os.environ.get("ROUNDS", "3"))
Line = tuple[str, str]


def measure(work: str, *arguments: object, rounds: int = ROUNDS) -> dict[str, float]:
    """The median over fresh processes, each with an empty store."""
    results = []
    for _ in range(rounds):
        with TemporaryDirectory() as folder:
            environment = os.environ | {"EVALBENCH_HOME": folder, "PYTHONPATH": str(Path(__file__).parents[1])}
            command = [sys.executable, "-m", "benchmarks.works", work, *map(str, arguments)]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        results.append(json.loads(done.stdout.splitlines()[-1]))
        if not results[-1].get("is_right", True):
            sys.exit(f"{work} {arguments} got the wrong mean.")
    return {key: median(result[key] for result in results) for key in results[0]}


def overhead(url: str) -> Iterator[Line]:
    def microseconds(runner: str, kind: str, concurrency: int) -> float:
        return measure("trivial", runner, url, kind, concurrency)["seconds"] * 100

    phoenix = microseconds("phoenix", "sync", 1)
    for kind in ("sync", "async"):
        ours, floor = (microseconds(name, kind, 16) for name in ("evalbench", "bare_pool"))
        pydantic, smith = (
            min(microseconds(name, kind, concurrency) for concurrency in (1, 16))
            for name in ("pydantic_evals", "langsmith")
        )
        peers = f"pydantic-evals {pydantic:.0f}, LangSmith {smith:.0f}, Phoenix {phoenix:.0f}, bare pool {floor:.1f}"
        yield f"10,000 trivial trials, {kind} task", f"{ours:.0f} µs a trial; {peers}"
    rerun = measure("cached", url)
    yield "10,000 cached prompts", f"{rerun['seconds'] * 100:.0f} µs a trial, {rerun['calls']:.0f} calls"


def calls(url: str) -> Iterator[Line]:
    for at_once in (64, 256):
        ideal = -(-2000 // at_once) * 0.2
        names = ("evalbench", "pydantic_evals", "langsmith", "bare_pool")
        ours, pydantic, smith, pool = (
            measure("model_calls", name, url, "echo-200-9999", 2000, at_once)["seconds"] / ideal for name in names
        )
        found = f"{ours:.2f} × ideal; pydantic-evals {pydantic:.2f}, LangSmith {smith:.2f}, bare pool {pool:.2f}"
        yield f"2,000 calls of 200 ms, {at_once} at once", found
        ratio = measure("claude_calls", url, at_once)["seconds"] / ideal
        yield "The same through pydantic-ai", f"{ratio:.2f} × ideal"
    ratio = measure("model_calls", "evalbench", url, "echo-200-20", 600, 64)["seconds"] / (600 / 20 * 0.2)
    yield "600 calls, 64 at once, to a server that takes 20", f"{ratio:.2f} × ideal, no row lost"


def media(url: str) -> Iterator[Line]:
    found = measure("images", url)
    text = f"a store of {found['store']:.0f} MB for {found['images']:.0f} MB of images, in {found['seconds']:.0f} s"
    yield "200 images of 1 MB, 3 variants", text


def imports(url: str) -> Iterator[Line]:
    statements = ("import pandas", "import evalbench", "import evalbench as eb; eb.run, eb.Prompt, eb.scorers")
    pandas, bare, used = (measure("importing", statement, rounds=7)["seconds"] for statement in statements)
    found = f"{bare * 1000:.0f} ms; {used / pandas:.2f} × pandas once run, Prompt and scorers have loaded"
    yield "import evalbench", found


def cluster(url: str) -> Iterator[Line]:
    threads, dask = (measure("cpu_bound", where)["seconds"] for where in ("threads", "dask"))
    yield "100 CPU-bound scorings", f"{dask:.1f} s on two Dask workers, {threads:.1f} s on threads"


def main() -> None:
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("pydantic-evals", "langsmith", "arize-phoenix-evals", "openai")
    )
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}, {packages}\n")
    print("| Work | Measured |\n|---|---|")
    with serving() as url:
        for group in (overhead, calls, media, imports, cluster):
            for work, found in group(url) if group.__name__ in sys.argv or len(sys.argv) == 1 else ():
                print(f"| {work} | {found} |", flush=True)


main()
