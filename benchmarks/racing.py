"""How many trials `stop_early="best"` needs, and how often it drops the best variant.

EVALBENCH_PUBLIC_DATA=... ./dev python -m benchmarks.racing [races]
"""

import os
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import evalbench as eb
from benchmarks.simulated import scored
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.early_stop import Race
from evalbench.core.cases import Cases
from evalbench.core.results import Results, ScorerInfo, VariantInfo


def results_of(passes, seed=0):
    """From cases × variants. The seed goes into the ids, and so gives another order."""
    cases = Cases([f"{seed} {case}" for case in range(len(passes))], {}, [], [])
    variants = [VariantInfo(str(variant)) for variant in range(passes.shape[1])]
    return Results("", "", "", cases, variants, [ScorerInfo("passed")])


def analysis_of(passes):
    return Analysis(scored(results_of(passes), passed=passes))


def race(passes, seed):
    """The stop rule without the engine: the trials that it asks for, and the variants that it keeps."""
    results = results_of(passes, seed)
    finished = scored(results, passed=passes).trials
    rule, trials = Race(results, print), 0
    for position in rule.positions():
        rule.count(finished[position])
        trials += 1
    return trials, rule._open


@cache
def gsm8k(folder):
    data = eb.load(Path(folder) / "gsm8k/example_model_solutions.jsonl")
    models = list(data.columns[2:])
    return data.assign(**{model: data[model].str["solution"] for model in models}), models


def race_gsm8k(folder, seed):
    """A whole run at the default concurrency, scored from the recorded solutions."""
    data, models = gsm8k(folder)
    data = data.assign(id=[f"{seed} {case}" for case in range(len(data))])
    variants = [eb.recorded(model) for model in models]
    exp = eb.run(
        data, variants, eb.scorers.number(), expected="ground_truth", id="id", stop_early="best", progress=False
    )
    table = exp.rank()
    return int(table["scored"].sum()), table.query("tied_with_best")["variant"].tolist()


def main(races=200):
    seeds, random = range(int(races)), np.random.default_rng(0)
    trials, kept = zip(*(race_gsm8k(os.environ["EVALBENCH_PUBLIC_DATA"], seed) for seed in seeds), strict=True)
    found = sum(one == ["175b_verification"] for one in kept)
    print(f"GSM8K: a median of {np.median(trials):.0f} of 5,276 trials. The best was alone in {found} of {races}.")
    for shares in ([0.501, 0.5], [0.501, *[0.5] * 9], np.linspace(0.75, 0.5, 10)):
        trials, kept = zip(*(race(random.random((500, len(shares))) < shares, seed) for seed in seeds), strict=True)
        print(
            f"{len(shares)} variants from {shares[0]:.1%} to {shares[-1]:.1%} on 500 cases: a median of "
            f"{np.median(trials) / 500 / len(shares):.0%} of the trials. The best was dropped in "
            f"{sum('0' not in one for one in kept)} of {races}."
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*sys.argv[1:])
