"""Measures `align`.

python -m benchmarks.align local    # a 1.7B judge on NQ301. It is slow, and a rerun uses its cache
python -m benchmarks.align null     # how often a gain is claimed for a judge that answers at random

The first needs EVALBENCH_PUBLIC_DATA. NQ301's labels are by Kamalloo et al. (2023).
"""

import json
import os
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import evalbench as eb

MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
LABELS, OTHER_QUESTIONS, NULL_RUNS = 100, 120, 200


def nq301() -> pd.DataFrame:
    """One answer to each question, in a random order."""
    folder = Path(os.environ["EVALBENCH_PUBLIC_DATA"], "nq_open")
    people = pd.read_csv(folder / "NQ301_human.tsv", sep="\t")
    references = pd.read_csv(folder / "NQ301_systems.csv").groupby("question")["answers"].first()
    people = people[people["Question"].isin(references.index)]
    rows = people.dropna(subset=["Model answer", "Acceptable?"]).sample(frac=1, random_state=0).drop_duplicates("id")
    columns = {
        "question": rows["Question"],
        "expected": rows["Question"].map(references),
        "reply": rows["Model answer"],
        "human": rows["Acceptable?"] == "Yes",
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


def local() -> None:
    data = nq301()
    judge = eb.scorers.correctness(model=MODEL, input="question", logprobs=True)
    found = eb.run(data[:LABELS], eb.recorded("reply")).align(judge, "human", timeout=None)
    print(found, flush=True)
    others = data[LABELS : LABELS + OTHER_QUESTIONS]
    judges = {"original": judge, "candidate": found.candidate or judge}
    for name, one in judges.items():
        scores = eb.run(others, eb.recorded("reply"), {name: one}, timeout=None).df
        errors = (scores[name].astype(float) >= 0.5) != scores["human"]
        print(f"The {name} errs on {errors.sum()} of {len(errors)} other questions.", flush=True)


def null() -> None:
    from tests.support.server import Server

    server = Server()
    checked = claimed = 0
    for seed in range(NULL_RUNS):

        def respond(request: object, seed: int = seed) -> str:
            answer = random.Random(f"{seed} {request.body}").choice(["yes", "no"])
            return json.dumps({"judge": {"reason": "None.", "answer": answer}})

        server.respond = respond
        labels = random.Random(seed).choices([True, False], [0.7, 0.3], k=LABELS)
        data = [{"question": f"{seed} {n}", "reply": f"{seed} {n}", "human": label} for n, label in enumerate(labels)]
        with TemporaryDirectory() as os.environ["EVALBENCH_HOME"]:
            exp = eb.run(data, eb.recorded("reply"), progress=False)
            found = exp.align(eb.scorers.judge("Is it right?", model=server.model()), "human", progress=False)
        checked += found.final_check is not None
        claimed += found.verdict == "better"
        server.seen.clear()
    server.close()
    print(f"Of {NULL_RUNS} runs, a candidate won the search in {checked}, and a gain was claimed in {claimed}.")


if __name__ == "__main__":
    {"local": local, "null": null}[sys.argv[1]]()
