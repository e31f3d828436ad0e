"""How much a label says about a comparison, and how often the interval for people's verdict misses.

EVALBENCH_PUBLIC_DATA=... ./dev python -m benchmarks.people nq301|judges|designs [runs]
"""

import os
import sys
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from benchmarks.simulated import scored
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import against
from evalbench.analysis.output_pairs import OutputPairs
from evalbench.analysis.people import PeopleLabels
from evalbench.core.cases import Cases
from evalbench.core.results import Results, ScorerInfo, VariantInfo
from evalbench.core.table import TrialTable
from evalbench.core.trial import Details, Trial
from evalbench.labelling.batch import next_draw
from evalbench.stats.paired import paired_test


def analysis_of(outputs, judged=None, clusters=None):
    """From arrays of cases × variants × repeats."""
    size, variants, repeats = outputs.shape
    cases = Cases([str(case) for case in range(size)], {}, [], [])
    trials = [
        Trial(case, str(variant), repeat, "ok", source=Details(str(output)))
        for (case, variant, repeat), output in np.ndenumerate(outputs)
    ]
    scores = {} if judged is None else {"judge": judged}
    named = [VariantInfo(str(variant)) for variant in range(variants)]
    results = Results("", "", "", cases, named, [*map(ScorerInfo, scores)], repeats, table=TrialTable.of(trials))
    analysis = Analysis(scored(results, **scores))
    analysis.clusters = clusters
    return analysis


def looks(analysis, people, batches, seed, is_skipped=None):
    """The product's draws and estimates without the store: the differences after each batch of labels."""
    judge = next(iter(analysis.scores), None)
    labels = {}
    for size in batches:
        outputs = OutputPairs(analysis, labels)
        draw = next_draw(outputs, range(people.shape[1]), "human", size, judge, seed=str(seed))
        if draw not in analysis.results.pair_draws:
            analysis.results.pair_draws.append(draw)
        for output in outputs.lacking(draw.pairs):
            position = outputs.positions(output)[0]
            if is_skipped is None or not is_skipped.flat[position]:
                labels[position] = bool(people.flat[position])
        yield PeopleLabels(analysis, labels, "human", judge).differences(against(analysis, 0))


@dataclass(frozen=True)
class World:
    """Variants that give a case the same output, or else one that is as often good, less a share that is `spoiled`."""

    judge: str = "good"
    cases: int = 200
    batch: int = 30
    batches: int = 3
    variants: int = 2
    repeats: int = 1
    cluster_size: int = 1
    spoiled: float = 0.0
    skipped: float = 0.0
    """The share of the later variants' bad outputs that people will not label."""

    @property
    def difference(self):
        return -0.7 * 0.7 * self.spoiled

    def run(self, batches, seed):
        random = np.random.default_rng(seed)
        shape = (self.cases, self.variants, self.repeats)
        clusters = np.arange(self.cases) // self.cluster_size
        is_later = np.arange(self.variants)[:, None] > 0
        is_usual = random.random(shape) < 0.5
        # Each variant has its own luck with each cluster.
        luck = random.choice([0.45, 0.95], (clusters.max() + 1, self.variants, 1))[clusters]
        sound = np.where(is_usual, random.random((self.cases, 1, 1)) < 0.7, random.random(shape) < luck)
        is_same = (random.random((self.cases, 1, 1)) < 0.3) & np.ones(shape, dtype=bool)
        sound = np.where(is_same, sound[:, :1, :1], sound)
        outputs = np.where(is_same, "same", np.arange(sound.size).reshape(shape).astype(str))
        is_spoiled = is_later & ~is_same & (random.random(shape) < self.spoiled)
        people = sound & ~is_spoiled
        judged = {
            "good": people ^ (random.random(shape) < 0.1),
            "blind": sound,
            "partial": people | (is_later & (random.random(shape) < 0.6)),
            "useless": random.random(shape) < 0.5,
            "none": None,
        }[self.judge]
        analysis = analysis_of(outputs, judged, clusters if self.cluster_size > 1 else None)
        is_skipped = is_later & ~people & (random.random(shape) < self.skipped)
        return list(looks(analysis, people, batches, seed, is_skipped))


def measure(world, runs):
    """The shares of runs in which the first interval covers, in which all do, and in which any look has a verdict."""
    first, every, verdicts = ([], [], [])
    for seed in range(runs):
        found = world.run([world.batch] * world.batches, seed)
        covers = [low <= world.difference <= high for low, high in (look[0].test.interval for look in found)]
        first.append(covers[0])
        every.append(all(covers))
        verdicts.append(any(one.verdict != "unclear" for look in found for one in look))
    return np.mean(first), np.mean(every), np.mean(verdicts)


JUDGES = {
    "A good judge": World(),
    "A judge that favours one variant": World("partial"),
    "A useless judge": World("useless"),
    "No judge": World("none"),
    "A loss of 10 points that the judge never sees": World("blind", spoiled=0.2),
}
DESIGNS = {
    "Three repeats": World(cases=100, repeats=3),
    "10 clusters of 20": World(cluster_size=20),
    "Four variants, in batches of 60": World(variants=4, batch=60),
    "40 cases": World(cases=40),
    "100 cases, in six batches to the end": World(cases=100, batches=6),
    "Half of one side's bad outputs skipped": World(skipped=0.5),
}


def nq301(folder):
    """For each two systems: their outputs, people's labels and GPT-4's."""
    data = pd.read_csv(Path(folder) / "nq_open/NQ301_systems.csv", keep_default_na=False)
    tables = [data.pivot(index="question", columns="system", values=name) for name in ("prediction", "human", "gpt4")]
    for systems in combinations(tables[0].columns, 2):
        outputs, people, judged = (table[list(systems)].to_numpy()[:, :, None] for table in tables)
        yield outputs, people.astype(bool), judged.astype(bool)


def worth(outputs, people, judged, labels, runs):
    """The coverage, and how many labels on random pairs give the median width: by a t interval, and by `compare`."""
    changes = np.diff(people[:, :, 0].astype(float))[:, 0]
    widths, covers, usual = ([], [], [])
    for seed in range(runs):
        # Each run takes new cases from these, since the interval is about more cases than it has seen.
        cases = np.random.default_rng(seed).integers(len(changes), size=len(changes))
        [[found]] = looks(analysis_of(outputs[cases], judged[cases]), people[cases], [labels], seed)
        low, high = found.test.interval
        widths.append(high - low)
        covers.append(low <= changes.mean() <= high)
        low, high = paired_test(changes[cases[:labels]], None, 1.0, is_pass_fail=True).interval
        usual.append(high - low)
    by_t = 2 * stdtrit(labels - 1, 0.975) * changes.std() / np.sqrt(labels)
    return np.mean(covers), *(2 * labels * (width / np.median(widths)) ** 2 for width in (by_t, np.median(usual)))


def main(part, runs=400):
    runs = int(runs)
    for labels in (30, 60) if part == "nq301" else ():
        pairs = nq301(os.environ["EVALBENCH_PUBLIC_DATA"])
        coverage, by_t, by_compare = np.transpose([worth(*pair, labels, runs) for pair in pairs])
        print(
            f"NQ301, {labels} labels: coverage {coverage.mean():.1%} (least {coverage.min():.1%}). As narrow as "
            f"{np.median(by_t):.0f} labels on random pairs by a t interval ({by_t.min():.0f} to {by_t.max():.0f}), "
            f"and {np.median(by_compare):.0f} by compare's own.",
            flush=True,
        )
    for name, world in {"judges": JUDGES, "designs": DESIGNS}.get(part, {}).items():
        first, every, verdicts = measure(world, runs)
        false = "" if world.spoiled else f", and a false verdict in {verdicts:.1%}"
        print(f"{name}: the first look covers {first:.1%}, all {every:.1%}{false}.", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
