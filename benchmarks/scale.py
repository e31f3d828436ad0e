"""Time, memory and disk writes of large experiments: `python -m benchmarks.scale [GROUP...]`.

Each job runs in a fresh process with an empty store, and takes its steps one after another, as a user would.
"""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import pandas as pd
import psutil

ROOT = Path(__file__).parents[1]
LAST_RELEASE = "4527e0e"
Figures = dict[str, dict[str, float]]


class Job:
    """Two variants and two scorers. A third of the outputs fail the first scorer, and the second gives a number."""

    def __init__(self, trials: int, size: int) -> None:
        import evalbench as eb

        self.eb, self.size = eb, size
        numbers = range(trials // 2)
        self.data = pd.DataFrame({"question": [f"q{n}" for n in numbers], "topic": [f"t{n % 10}" for n in numbers]})
        self.variants = {name: answering(name, size) for name in "ab"}
        self.scorers = {"right": lambda output: output[0] != "0", "rating": lambda output: int(output[1:3]) / 100}
        self.name = f"{trials} trials"

    def run(self, **options: Any) -> None:
        self.experiment = self.eb.run(self.data, self.variants, self.scorers, name=self.name, progress=False, **options)

    def reopen(self) -> None:
        self.experiment = None
        self.experiment = self.eb.last()

    def compare(self) -> None:
        assert self.experiment.compare().verdict
        assert abs(self.experiment.summary()["mean"][0] - 2 / 3) < 0.1

    def diagnose(self) -> None:
        self.experiment.diagnose()

    def display(self) -> None:
        self.experiment._repr_html_()

    def to_parquet(self) -> None:
        self.experiment.to_parquet("results.parquet")

    def to_html(self) -> None:
        self.experiment.to_html("report.html")

    def read_parquet(self) -> None:
        self.experiment = None
        self.experiment = self.eb.read_parquet("results.parquet")

    def add_score(self) -> None:
        self.experiment.score(short=lambda output: len(output) < 40, progress=False)

    def add_variant(self) -> None:
        self.variants["c"] = answering("c", self.size)
        self.run(resume=True)


def answering(variant: str, size: int) -> Callable[[str], str]:
    """Each output is a different text, so that the store cannot share any."""

    def answer(question: str) -> str:
        from hashlib import md5

        digest = md5(f"{variant} {question}".encode()).hexdigest()
        start = f"{int(digest, 16) % 3}{int(digest, 16) % 100:02} "
        return (start + f"The answer to {question} is {digest}. " * (size // 50 + 1))[:size]

    return answer


def take_steps(trials: int, size: int, steps: list[str]) -> Figures:
    """For each step: its seconds, the megabytes that it wrote, and the process's peak memory so far."""
    job, figures, process = Job(trials, size), {}, psutil.Process()
    for module in ("scipy.stats", "pyarrow.parquet"):
        __import__(module)
    job.eb.run, job.eb.last  # noqa: B018  They load on first use.
    figures["imports"] = {"seconds": 0.0, "written": 0.0, "peak": process.memory_info().rss / 1e6}
    for step in steps:
        began, written = perf_counter(), process.io_counters().write_chars
        getattr(job, step)()
        figures[step] = {
            "seconds": perf_counter() - began,
            "written": (process.io_counters().write_chars - written) / 1e6,
            "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        }
    return figures


def measure(trials: int, size: int, *processes: str, source: Path = ROOT) -> Figures:
    """Each of `processes` names the steps of one process. They share a store."""
    figures: Figures = {}
    with TemporaryDirectory() as folder:
        environment = os.environ | {"EVALBENCH_HOME": folder, "PYTHONPATH": str(source)}
        for steps in processes:
            command = [sys.executable, __file__, "--steps", str(trials), str(size), *steps.split()]
            figures |= json.loads(subprocess.check_output(command, cwd=folder, env=environment).splitlines()[-1])
    return figures


def long_outputs() -> Iterator[str]:
    for trials, size in ((50_000, 20_000), (5_000, 200_000)):
        found = measure(trials, size, "run compare diagnose display to_parquet read_parquet to_html")
        peaks = ", ".join(f"{step} {one['peak']:.0f}" for step, one in found.items())
        yield f"{trials:,} trials of {size // 1000} kB, peak MB after each step: {peaks}"


@contextmanager
def last_release() -> Iterator[Path]:
    """A folder with its source."""
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", LAST_RELEASE, "evalbench"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        yield Path(folder)


def reopening() -> Iterator[str]:
    with last_release() as old:
        for name, source in (("now", ROOT), (LAST_RELEASE, old)):
            found = measure(500_000, 100, "run", "reopen compare", source=source)
            seconds = found["reopen"]["seconds"] + found["compare"]["seconds"]
            yield (
                f"500,000 trials, {name}: run in {found['run']['seconds']:.0f} s; reopened and compared in "
                f"{seconds:.2f} s and {found['compare']['peak']:.0f} MB, imports {found['imports']['peak']:.0f}"
            )


def many_trials() -> Iterator[str]:
    steps = "run reopen compare diagnose display to_parquet"
    small, large = (measure(trials, 1000, steps) for trials in (100_000, 1_000_000))
    for step in steps.split():
        before, after = small[step], large[step]
        yield (
            f"{step}: {before['seconds']:.2f} s and {before['peak']:.0f} MB for 100,000 trials of 1 kB, "
            f"{after['seconds']:.2f} s and {after['peak']:.0f} MB for 1,000,000"
        )
    before, after = (sum(one["seconds"] for one in found.values()) for found in (small, large))
    yield f"All the steps: {before:.1f} s and {after:.1f} s, which is {after / before:.1f} times as long"


def growing() -> Iterator[str]:
    steps = "run add_score add_variant"
    found = measure(100_000, 1000, steps)
    for step in steps.split():
        one = found[step]
        yield f"{step} on 100,000 trials of 1 kB: {one['written']:.0f} MB written in {one['seconds']:.1f} s"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--steps"]:
        print(json.dumps(take_steps(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])))
    else:
        for group in (long_outputs, reopening, many_trials, growing):
            for line in group() if group.__name__ in sys.argv or len(sys.argv) == 1 else ():
                print(line, flush=True)
