"""Runs every measurement, or those named as arguments, and prints a Markdown table of them with their targets."""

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

ROUNDS = int(os.environ.get("ROUNDS", "3"))
Line = tuple[str, str, str, bool | None]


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
    phoenix = measure("trivial", "phoenix", "sync")["seconds"] * 100
    for kind in ("sync", "async"):
        names = ("evalbench", "pydantic_evals", "langsmith", "bare_pool")
        ours, pydantic, smith, floor = (measure("trivial", name, kind)["seconds"] * 100 for name in names)
        peers = f"pydantic-evals {pydantic:.0f}, LangSmith {smith:.0f}, Phoenix {phoenix:.0f}, bare pool {floor:.1f}"
        found = f"{ours:.0f} µs a trial; {peers}"
        met = ours <= min(pydantic / 3, smith / 3, phoenix / 2)
        yield f"10,000 trivial trials, {kind} task", found, "⅓ of pydantic-evals and LangSmith, ½ of Phoenix", met
    rerun = measure("cached", url)
    found = f"{rerun['seconds'] * 100:.0f} µs a trial, {rerun['calls']:.0f} calls"
    yield (
        "10,000 cached prompts",
        found,
        f"no call; {pydantic:.0f} µs",
        not rerun["calls"] and rerun["seconds"] * 100 <= pydantic,
    )


def calls(url: str) -> Iterator[Line]:
    for at_once in (64, 256):
        ideal = -(-2000 // at_once) * 0.2
        names = ("evalbench", "pydantic_evals", "langsmith", "bare_pool")
        ours, pydantic, smith, pool = (
            measure("model_calls", name, url, "echo-200-9999", 2000, at_once)["seconds"] / ideal for name in names
        )
        found = f"{ours:.2f} × ideal; pydantic-evals {pydantic:.2f}, LangSmith {smith:.2f}, bare pool {pool:.2f}"
        work = f"2,000 calls of 200 ms, {at_once} at once"
        if at_once == 64:
            yield work, found, "1.12 × ideal", ours <= 1.12
        else:
            yield work, found, "1.7 × faster than the best peer", min(pydantic, smith) / ours >= 1.7
            yield "the same", f"{ours:.2f} × ideal", "1.35 × ideal", ours <= 1.35
    ratio = measure("model_calls", "evalbench", url, "echo-200-20", 600, 64)["seconds"] / (600 / 20 * 0.2)
    yield (
        "600 calls, 64 at once, to a server that takes 20",
        f"{ratio:.2f} × ideal, no row lost",
        "1.35 × ideal",
        ratio <= 1.35,
    )


def scale(url: str) -> Iterator[Line]:
    small, large = measure("scale", 10_000), measure("scale", 100_000)
    memory = large.pop("MB")
    for stage, seconds in large.items():
        growth = seconds / small[stage]
        yield (
            f"100,000 trials of 1 kB: {stage}",
            f"{seconds:.2f} s, {growth:.1f} × the time for 10,000",
            "12 ×",
            growth <= 12,
        )
    yield "100,000 trials of 1 kB: peak memory", f"{memory:.0f} MB", "1 GB", memory < 1000


def media(url: str) -> Iterator[Line]:
    found = measure("images", url)
    text = f"a store of {found['store']:.0f} MB for {found['images']:.0f} MB of images, in {found['seconds']:.0f} s"
    yield "200 images of 1 MB, 3 variants", text, "250 MB", found["store"] < 250


def imports(url: str) -> Iterator[Line]:
    statements = ("import pandas", "import evalbench", "import evalbench as eb; eb.run, eb.Prompt, eb.scorers")
    pandas, bare, used = (measure("importing", statement, rounds=7)["seconds"] for statement in statements)
    found = f"{bare * 1000:.0f} ms; {used / pandas:.2f} × pandas once run, Prompt and scorers have loaded"
    yield "import evalbench", found, "1.5 × pandas", used <= 1.5 * pandas


def cluster(url: str) -> Iterator[Line]:
    threads, dask = (measure("cpu_bound", where)["seconds"] for where in ("threads", "dask"))
    yield "100 CPU-bound scorings", f"{dask:.1f} s on two Dask workers, {threads:.1f} s on threads", "", None


def main() -> None:
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("pydantic-evals", "langsmith", "arize-phoenix-evals", "openai")
    )
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}, {packages}\n")
    print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    with subprocess.Popen([sys.executable, "-m", "benchmarks.server"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            for group in (overhead, calls, scale, media, imports, cluster):
                for *cells, met in group(url) if group.__name__ in sys.argv or len(sys.argv) == 1 else ():
                    print("|", " | ".join([*cells, {True: "yes", False: "**no**", None: ""}[met]]), "|", flush=True)
        finally:
            server.terminate()


main()
