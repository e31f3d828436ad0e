"""How often `trend` finds a planted regression, how often it reports one that is not there, and how long it takes.

./dev python -m benchmarks.trend [histories]
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import evalbench as eb
from benchmarks.simulated import scored
from evalbench.analysis.history import History
from evalbench.analysis.run_series import run_series
from evalbench.core.cases import Cases
from evalbench.core.results import Results, ScorerInfo, VariantInfo
from evalbench.testsets.trend import Trend

FIRST_CASES = 100
NEW_CASES = 5
NOISE = {
    "10 flaky cases": lambda random: random.uniform(0.1, 0.9, 10),
    "1 case that fails one run in 15": lambda random: [1 - 1 / 15],
    "20 cases that fail one run in 20": lambda random: [0.95] * 20,
    "every case flaky": lambda random: random.beta(4, 1, FIRST_CASES),
}


def commit_of(run):
    return f"{run + 1:07x}".ljust(40, "0")


def simulate(seed, noise, runs=15, broken=0, at=None):
    """The trend of a growing set in which a tenth always fail, and the cases that broke `at` a run."""
    random = np.random.default_rng(seed)
    size = FIRST_CASES + NEW_CASES * (runs - 1)
    chances = (random.random(size) > 0.1).astype(float)
    flaky = NOISE[noise](random)
    chances[random.choice(size, len(flaky), replace=False)] = flaky
    passes = random.random((runs, size)) < chances
    planted = random.choice(np.flatnonzero(chances[: FIRST_CASES + NEW_CASES * ((at or 1) - 1)] == 1), broken, False)
    passes[at:, planted] = False

    def load(run):
        cases = Cases([str(case) for case in range(FIRST_CASES + NEW_CASES * run)], {}, [], [])
        results = Results(str(run), "help", "2026-01-01", cases, [VariantInfo("a")], [ScorerInfo("right")])
        return scored(replace(results, state="finished", commit=commit_of(run)), right=passes[run, : len(cases)])

    series = run_series([partial(load, run) for run in reversed(range(runs))], None)
    return Trend(History(series, None)), set(map(str, planted))


def false_alarms(histories, noise, runs=15):
    trends = (simulate(seed, noise, runs)[0] for seed in range(histories))
    return np.mean([len(one.changes) > 0 or (one.df["verdict"] != "unclear").any() for one in trends])


def detection(histories, broken, runs=range(3, 13)):
    """The shares of histories with just the right commit and with just the right cases, and of the cases named."""
    found = []
    for seed in range(histories):
        at = runs[seed % len(runs)]
        trend, planted = simulate(seed, "10 flaky cases", broken=broken, at=at)
        named = set(trend.changes["case"])
        is_right_commit = set(trend.changes["commit"]) == {commit_of(at)}
        found.append([is_right_commit, is_right_commit and named == planted, len(named & planted) / broken])
    return np.mean(found, axis=0)


def speed(flaky):
    """Processor seconds for 200 real runs of 1,000 cases, from the store and from Parquet files."""
    random = np.random.default_rng(0)
    data = [{"question": f"What is the answer to question number {n}?", "expected": str(n)} for n in range(1000)]
    folder = Path(os.environ["EVALBENCH_HOME"], name := f"{flaky} flaky")
    folder.mkdir()
    for run in range(200):
        wrong = {*np.flatnonzero(random.random(flaky) < 0.3), *(range(990, 1000) if run >= 120 else ())}
        answers = [row | {"answer": "no" if n in wrong else row["expected"]} for n, row in enumerate(data)]
        experiment = eb.run(answers, eb.recorded("answer"), eb.scorers.exact(), name=name, progress=False)
        experiment.to_parquet(folder / f"{run}.parquet")
    eb.trend(sorted(folder.iterdir())[:2])  # Imports are not timed.
    for source in (name, folder):
        began = time.process_time()
        eb.trend(source)
        yield time.process_time() - began


def main(histories=1000):
    for noise in NOISE:
        rates = ", ".join(f"{false_alarms(histories, noise, runs):.1%} of {runs} runs" for runs in (15, 5))
        print(f"No change, {noise}: one is reported in histories {rates}", flush=True)
    for broken, runs in ((1, range(3, 13)), (5, range(3, 13)), (5, [14])):
        commit, cases, named = detection(histories, broken, runs)
        print(
            f"{broken} broken in run {runs[0] + 1} to {runs[-1] + 1}: just the right commit in {commit:.1%}, and just "
            f"the right cases too in {cases:.1%}; {named:.1%} of the cases named",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as home:
        os.environ["EVALBENCH_HOME"] = home
        for flaky in (50, 900):
            store, files = speed(flaky)
            print(f"200 runs of 1,000 cases, {flaky} flaky: {store:.2f} s from the store, {files:.2f} s from files")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
