"""Macro F1 with its paired interval, beside a loop of 2,000 scikit-learn calls.

./dev python -m benchmarks.metric_speed
"""

import os
import tempfile
from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import evalbench as eb

CASES, CLASSES, CALLS = 10_000, 77, 2_000


def main():
    random = np.random.default_rng(0)
    truth = random.integers(CLASSES, size=CASES)
    old, new = (
        np.where(random.random(CASES) < share, truth, random.integers(CLASSES, size=CASES)) for share in (0.8, 0.82)
    )
    data = pd.DataFrame({"n": range(CASES), "expected": truth, "old": old, "new": new})
    data[["expected", "old", "new"]] = "class " + data[["expected", "old", "new"]].astype(str)
    exp = eb.run(data, [eb.recorded("old"), eb.recorded("new")], [eb.metrics.f1()], progress=False)

    began = perf_counter()
    [row] = exp.compare().df.itertuples()
    ours = perf_counter() - began
    print(f"evalbench: {ours:.2f} s, {row.difference:+.4f} ({row.low:+.4f} to {row.high:+.4f})")

    # scikit-learn gets integers, which are its fastest form.
    began, changes = perf_counter(), []
    for drawn in random.integers(CASES, size=(CALLS // 2, CASES)):
        before, after = (f1_score(truth[drawn], outputs[drawn], average="macro") for outputs in (old, new))
        changes.append(after - before)
    theirs, (low, high) = perf_counter() - began, np.quantile(changes, [0.025, 0.975])
    print(f"scikit-learn: {theirs:.2f} s ({low:+.4f} to {high:+.4f}), {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
