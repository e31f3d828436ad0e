"""What `exp.cheapest` saves, how often it breaks its promise, and how long it takes.

EVALBENCH_PUBLIC_DATA=... ./dev python -m benchmarks.cascades [savings] [promise] [kinds] [speed] [local]

`local` runs two real models for a quarter of an hour, and only if it is named. It keeps their replies in your store.
"""

import os
import random
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import process_time
from unittest.mock import patch

import numpy as np
import pandas as pd

import evalbench as eb
from benchmarks.simulated import scored
from evalbench.analysis.analysis import Analysis
from evalbench.cascades.search import Search
from evalbench.core.cases import Cases
from evalbench.core.column import Column
from evalbench.core.messages import Usage
from evalbench.core.results import Results, ScorerInfo, VariantInfo
from evalbench.core.scores import OWN_NAME, Scale, Score, ScorerResult
from evalbench.core.spans import Span
from evalbench.core.trial import Details
from evalbench.metrics.base import ANSWER

RUNS = int(os.environ.get("RUNS", "400"))


@dataclass
class World:
    """All the cases that there are, so that the true drop of a rule is known. Arrays are cases × variants.

    The last variant is the baseline. The score is macro F1 if there are `labels`. Neighbours form clusters.
    """

    outputs: np.ndarray
    scores: np.ndarray
    confidences: np.ndarray
    costs: list[float]
    labels: np.ndarray | None = None
    cluster: int = 1
    repeats: int = 1

    def search(self, size, max_drop, rng, *, replace_cases=True, names_baseline=True):
        block = self.cluster * self.repeats
        starts = rng.choice(len(self.outputs) // block, size // self.cluster, replace=replace_cases) * block
        rows = (starts[:, None] + np.arange(block)).reshape(-1, self.repeats)
        return Search(self._analysis(rows), max_drop, str(len(self.costs) - 1) if names_baseline else None)

    def true_drop(self, search):
        """Worked out apart from the product's own replay."""
        rule = search.chosen.rule
        first = rule.first[0]
        keeps = (self.outputs[:, rule.first] == self.outputs[:, [first]]).all(axis=1)
        if rule.min_confidence is not None:
            keeps &= self.confidences[:, first] >= rule.min_confidence
        return self._figure(np.full(len(keeps), search.baseline)) - self._figure(
            np.where(keeps, first, search.baseline)
        )

    def _figure(self, variants):
        rows = np.arange(len(variants))
        if self.labels is None:
            return self.scores[rows, variants].mean()
        given = self.outputs[rows, variants]
        hits = np.bincount(given, given == self.labels)
        return np.mean(2 * hits / (np.bincount(given) + np.bincount(self.labels)))

    def _analysis(self, rows):
        def per_trial(values):
            return values[rows].transpose(0, 2, 1).ravel()

        size = len(rows)
        values = {"group": (np.arange(size) // self.cluster).tolist()}
        cases = Cases([*map(str, range(size))], values, [], [], cluster_by="group" if self.cluster > 1 else None)
        variants = [VariantInfo(str(at)) for at in range(len(self.costs))]
        scorer = ScorerInfo("score", scale=Scale(range=(0.0, 1.0)))
        results = scored(Results("", "", "", cases, variants, [scorer], self.repeats), score=per_trial(self.scores))
        outputs = per_trial(self.outputs).tolist()
        details = [
            Details(output, [Span("step", "confidence", output=confidence, is_logged=True)])
            for output, confidence in zip(outputs, per_trial(self.confidences).tolist(), strict=True)
        ]
        usage = Column(
            np.tile(np.arange(len(variants)).repeat(self.repeats), size), [Usage(cost=c) for c in self.costs]
        )
        results = replace(results, table=replace(results.table, source=Column.of(details), usage=usage))
        if self.labels is not None:
            results = _with_f1(results, outputs, self.labels[rows[:, 0]])
        return Analysis(results)


def _with_f1(results, outputs, labels):
    cases = replace(results.cases, values=results.cases.values | {"label": labels.tolist()}, expected="label")
    scorer = replace(results.scorers[0], metric=eb.metrics.f1().definition(""))
    answers = [ScorerResult({OWN_NAME: Score(None, metadata={ANSWER: label})}) for label in range(max(outputs) + 1)]
    table = replace(results.table, scored={"score": Column(np.array(outputs), answers)})
    return replace(results, cases=cases, scorers=[scorer], table=table)


def simulated(drops, *, accuracy=0.9, is_informative=False, flips=0.0, cluster=1, repeats=1, kind="pass"):
    """Cheap variants that are each worse than the baseline by one of the `drops`.

    They are right on a share of `flips` where the baseline is wrong. A cluster's cases are much alike, and so are a
    case's repeats.
    """
    rng = np.random.default_rng(0)
    size = 30_000
    block = cluster * repeats

    def draws(columns):
        shared = rng.random((size // block, columns)).repeat(block, axis=0)
        return np.where(rng.random((size, columns)) < 0.8, shared, rng.random((size, columns)))

    drops = np.array([*drops, 0])
    flips = np.array([*[flips] * (len(drops) - 1), 0])
    luck = draws(len(drops))
    is_easy = draws(1) < accuracy
    is_right = np.where(is_easy, luck > (drops + flips) / accuracy, luck < flips / max(1 - accuracy, 1e-9))
    labels = rng.choice(3, size, p=[0.6, 0.3, 0.1])
    outputs = np.where(is_right, labels[:, None], (labels[:, None] + rng.integers(1, 3, is_right.shape)) % 3)
    confidences = 1 / (1 + np.exp(-rng.normal(size=is_right.shape) - 1.5 * is_informative * is_right))
    scores = is_right * rng.beta(40, 1, is_right.shape) if kind == "bounded" else is_right
    costs = [*np.linspace(0.02, 0.1, len(drops) - 1), 1.0]
    return World(outputs, scores, confidences, costs, labels if kind == "f1" else None, cluster, repeats)


def outcomes(world, size, max_drop, runs, **options):
    """For each run: the saving, and whether the true drop is beyond `max_drop` and beyond the stated bound."""
    rng = np.random.default_rng(1)
    rows = []
    for _ in range(runs):
        search = world.search(size, max_drop, rng, **options)
        drop = world.true_drop(search)
        rows.append((search.chosen.saving, drop > max_drop, drop > -search.chosen.low))
    return pd.DataFrame(rows, columns=["saving", "broken", "uncovered"])


def report(name, found):
    print(
        f"| {name} | {found['saving'].median():.1%} | {(found['saving'] > 0).mean():.0%} | "
        f"{found['broken'].mean():.1%} | {found['uncovered'].mean():.1%} | {len(found):,} |",
        flush=True,
    )


def bargain(folder, name):
    """The cheap model costs 6% of the one that gave the labels."""
    data = pd.read_csv(Path(folder) / f"bargain/{name}.csv")
    yes = data["proxy_score"].to_numpy()
    outputs = np.column_stack([yes >= 0.5, data["label"]]).astype(int)
    confidences = np.column_stack([np.maximum(yes, 1 - yes), np.full(len(yes), np.nan)])
    return World(outputs, outputs == outputs[:, 1:], confidences, [0.06, 1.0])


def mmlu_pro(folder):
    """The costs of the two models that the data's notes do not price are made up."""
    data = pd.read_csv(Path(folder) / "mmlu_pro/answers.csv").fillna("")
    outputs = data.iloc[:, 3:].to_numpy(object)
    is_right = outputs == data[["answer"]].to_numpy(object)
    return World(outputs, is_right, np.full(outputs.shape, np.nan), [0.02, 0.03, 0.3, 0.06, 1.0])


def savings():
    """Cases are drawn with replacement, so that the whole file gives the true drop."""
    folder = os.environ["EVALBENCH_PUBLIC_DATA"]
    for name in ("court_opinion", "reviews", "wiki_talk", "screenplay"):
        world = bargain(folder, name)
        report(f"BARGAIN's {name}, 500 cases, 5 points", outcomes(world, 500, 0.05, RUNS))
        report("The same, without replacement", outcomes(world, 500, 0.05, RUNS // 5, replace_cases=False))
    world = mmlu_pro(folder)
    for size in (1000, 3000):
        report(f"MMLU-Pro, {size:,} cases, 2 points", outcomes(world, size, 0.02, RUNS // 5))
    whole = outcomes(world, len(world.outputs), 0.02, 1, replace_cases=False)
    report("MMLU-Pro, all 11,963 cases, 2 points", whole)


def promise():
    """Most cheap variants here are a little too bad, which is where a test errs most."""
    for max_drop in (0.05, 0.1, 0.2):
        world = simulated([max_drop + 0.005] * 11)
        name = f"12 variants, 80 cases, {max_drop * 100:.0f} points, meaningless confidence"
        report(name, outcomes(world, 80, max_drop, RUNS // 2))
    world = simulated([0.105] * 11, flips=0.05)
    report("The same at 10 points, against the leader", outcomes(world, 80, 0.1, RUNS // 2, names_baseline=False))


def kinds():
    """The same for one cheap variant, which has the whole 5% to itself, on each kind of score and of unit."""
    worlds = {
        "meaningless confidence": simulated([0.06], flips=0.04),
        "useful confidence": simulated([0.2], flips=0.04, is_informative=True),
        "a bounded score": simulated([0.06], kind="bounded"),
        "3 repeats": simulated([0.06], flips=0.04, repeats=3),
        "clusters of 5": simulated([0.06], flips=0.04, cluster=5),
        "macro F1": simulated([0.06], flips=0.04, kind="f1"),
    }
    for name, world in worlds.items():
        size = 1000 if world.cluster > 1 else 300
        report(f"2 variants, {size:,} cases, 5 points, {name}", outcomes(world, size, 0.05, RUNS // 2))


def speed():
    """A real run, read back from its store. Every option passes, so none is skipped."""
    import scipy.optimize  # noqa: F401  Any verdict has loaded it.

    def answer(case, variant):
        rng = random.Random(case * 10 + variant)
        eb.agents.log_usage(cost=1.0 if variant == 9 else 0.01 * (variant + 1))
        eb.log_output("confidence", rng.random())
        return "right" if rng.random() < 0.9 else "wrong"

    data = {"case": range(10_000), "expected": ["right"] * 10_000}
    variants = {str(variant): partial(answer, variant=variant) for variant in range(10)}
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, EVALBENCH_HOME=folder):
        exp = eb.load_experiment(eb.run(data, variants, eb.scorers.exact(), progress=False).id)
        start = process_time()
        choice = exp.cheapest(0.05, baseline="9")
        seconds = process_time() - start
        print(f"10 variants on 10,000 cases: {seconds:.2f} s of processor time for {len(choice.df)} options.")


def sums(count):
    rng = random.Random(0)
    answers = {}
    while len(answers) < count:
        if rng.random() < 0.6:
            a, b = (rng.randint(2, rng.choice([20, 99, 999])) for _ in range(2))
            answers[f"{a} + {b}"] = str(a + b)
        else:
            a, b = rng.randint(2, 9), rng.randint(2, rng.choice([12, 30, 99]))
            answers[f"{a} * {b}"] = str(a * b)
    return pd.DataFrame({"question": list(answers), "expected": list(answers.values())}).sample(frac=1, random_state=0)


def local():
    """Chooses on 400 sums, and runs the choice on 170 others. Prices are in proportion to the models' sizes."""
    turns = []
    for question, answer in [("14 + 27", "41"), ("6 * 13", "78"), ("305 + 48", "353")]:
        turns += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    turns.append({"role": "user", "content": "{{ question }}"})
    prompts = {}
    for size, price in {"1.7B": 1.7, "360M": 0.36}.items():
        model = eb.Model(f"local/HuggingFaceTB/SmolLM2-{size}-Instruct", slots=1, price=(price, price))
        prompts[size] = eb.Prompt(
            turns, system="Answer with the number only.", model=model, max_tokens=5, logprobs=True
        )
    run = partial(eb.run, scorers=eb.scorers.exact(), progress=False)
    data = sums(700)
    exp = run(data[:400], prompts, name="sums")
    choice = exp.cheapest(0.05)
    print(choice, exp.cheapest(0.05, save="latency"), sep="\n\n", flush=True)
    for name, cases in {"The same cases": data[:400], "New cases": data[400:570]}.items():
        check = run(cases, {"1.7B": prompts["1.7B"], "cascade": choice.task}, name=name)
        print(name, check.compare(), check.usage().to_string(), sep="\n\n", flush=True)


if __name__ == "__main__":
    print("| Cases | Median saving | Saves at all | Beyond max_drop | Beyond low | Runs |\n|---|--:|--:|--:|--:|--:|")
    parts = {part.__name__: part for part in (savings, promise, kinds, speed, local)}
    for name in sys.argv[1:] or ["savings", "promise", "kinds", "speed"]:
        parts[name]()
