"""How often the metrics' intervals hold the true figure, and how often identical variants get a verdict.

    ./dev python -m benchmarks.metric_coverage [runs]

Each setting draws its cases from a seeded population. The true figure is that of 100,000 cases, or 10,000 sentences.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

import evalbench as eb
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import difference
from evalbench.analysis.summary import mean_of
from evalbench.core.results import Results, VariantInfo
from evalbench.core.scores import OWN_NAME, ScorerResult
from evalbench.core.table import TrialTable
from evalbench.core.trial import Trial
from evalbench.data.cases import make_cases
from evalbench.engine.scorers import bind_scorers


def classes(shares, recalls):
    """The baseline finds each class as often as `recalls` says, its twin too, and the third variant a little more."""
    shares, recalls = np.array(shares) / np.sum(shares), np.array(recalls)

    def draw(random, size):
        truth = random.choice(len(shares), size, p=shares)
        hardness, outputs = random.random(size), []
        for gain in (0, 0, 0.08):
            luck = np.where(random.random(size) < 0.5, hardness, random.random(size))
            wrong = random.choice(len(shares), size, p=shares)
            wrong = np.where(wrong == truth, (truth + 1) % len(shares), wrong)
            outputs.append(np.where(luck < recalls[truth] + gain, truth, wrong))
        return truth, outputs

    return draw


def scores(share, separation):
    def draw(random, size):
        truth, shared = (random.random(size) < share).astype(int), random.normal(size=size)
        return truth, [
            truth * (separation + gain) + (shared + random.normal(size=size)) / 2**0.5 for gain in (0, 0, 0.4)
        ]

    return draw


def numbers(noise, freedom):
    def draw(random, size):
        truth = random.standard_t(freedom, size)
        return truth, [truth + noise * share * random.standard_t(freedom, size) for share in (1, 1, 0.8)]

    return draw


def latencies(random, size):
    hardness = random.normal(size=size)
    return np.zeros(size), [np.exp((hardness + random.normal(size=size)) / 2) * share for share in (1, 1, 0.8)]


def sentences(random, size):
    truth = [random.integers(500, size=length) for length in random.integers(4, 30, size)]
    hardness = random.beta(2, 5, size)

    def text(words):
        return " ".join(f"w{word}" for word in words)

    def spoil(words, share):
        return text(np.where(random.random(len(words)) < share, 999, words)[: len(words) - random.integers(2)])

    return np.array([*map(text, truth)]), [np.array([*map(spoil, truth, hardness * share)]) for share in (1, 1, 0.8)]


@eb.metric(range=(0, 1))
def balanced_accuracy(output, expected):
    output, expected = output.to_numpy(), expected.to_numpy()
    return np.mean([(output[expected == label] == label).mean() for label in np.unique(expected)])


@eb.metric(higher_is_better=False)
def rmse(output, expected):
    return ((output.to_numpy() - expected.to_numpy()) ** 2).mean() ** 0.5


@dataclass
class Setting:
    name: str
    metric: Callable
    draw: Callable
    sizes: tuple[int, ...] = (50, 200)
    copies: int = 1
    """Each case is there this often, as one cluster."""


RARE = classes([0.6, 0.35, 0.05], [0.9, 0.85, 0.5])
MANY = classes(1 / np.arange(1, 78), np.linspace(0.9, 0.5, 77))
SETTINGS = [
    Setting("macro F1, a class of 5%", eb.metrics.f1(), RARE),
    Setting("macro precision, a class of 5%", eb.metrics.precision(), RARE),
    Setting("macro recall, a class of 5%", eb.metrics.recall(), RARE),
    Setting("weighted F1, a class of 5%", eb.metrics.f1("weighted"), RARE),
    Setting("micro F1, a class of 5%", eb.metrics.f1("micro"), RARE),
    Setting("F1 of a class of 5%", eb.metrics.f1(positive=2), RARE),
    Setting("precision of a class of 5%", eb.metrics.precision(positive=2), RARE),
    Setting("macro F1, 10 classes", eb.metrics.f1(), classes([1] * 10, [0.8] * 10)),
    Setting("macro F1, 77 skewed classes", eb.metrics.f1(), MANY, (50, 200, 1000)),
    Setting("macro precision, 77 skewed classes", eb.metrics.precision(), MANY, (200, 1000)),
    Setting("macro recall, 77 skewed classes", eb.metrics.recall(), MANY, (200, 1000)),
    Setting("macro F1, clusters of 5 copies", eb.metrics.f1(), RARE, (12, 50), copies=5),
    Setting("AUC near 0.85", eb.metrics.auc(), scores(0.5, 1.5)),
    Setting("AUC near 0.96, 5% positive", eb.metrics.auc(), scores(0.05, 2.5)),
    Setting("Pearson near 0.7", eb.metrics.correlation(), numbers(1, 1000)),
    Setting("Pearson near 0.96, heavy tails", eb.metrics.correlation(), numbers(0.3, 5)),
    Setting("Spearman near 0.7", eb.metrics.correlation("spearman"), numbers(1, 5)),
    Setting("median latency", eb.metrics.percentile("latency", 50), latencies),
    Setting("95th percentile of latency", eb.metrics.percentile("latency", 95), latencies),
    Setting("BLEU", eb.metrics.bleu(), sentences, (50,)),
    Setting("chrF", eb.metrics.chrf(), sentences, (50,)),
    Setting("own balanced accuracy, a class of 5%", balanced_accuracy, RARE, (50,)),
    Setting("own RMSE", rmse, numbers(1, 1000), (50,)),
]


def analysis_of(metric, truth, outputs, copies=1):
    """What a run would give, without the run, which would take most of the time."""
    truth, outputs = truth.repeat(copies), [one.repeat(copies).tolist() for one in outputs]
    data = pd.DataFrame({"case": range(len(truth)), "cluster": np.arange(len(truth)) // copies, "expected": truth})
    cases = make_cases(data, cluster_by="cluster" if copies > 1 else None)
    [scorer] = bind_scorers([("figure", metric)], cases)
    results = Results("", "", "", cases, [VariantInfo(str(at)) for at in range(len(outputs))], [scorer.info])
    trials = []
    for case, variant in product(range(len(cases)), range(len(outputs))):
        output = outputs[variant][case]
        result = ScorerResult({OWN_NAME: metric(output, cases.values["expected"][case])})
        latency = output if isinstance(output, float) else None
        trials.append(Trial(case, str(variant), 0, "ok", latency=latency, scored={"figure": result}))
    return Analysis(replace(results, table=TrialTable.of(trials)))


def true_figures(setting, size=100_000):
    """A function of the classes in a sample, since a macro average is over the classes that the data has."""
    truth, outputs = setting.draw(np.random.default_rng(0), size // 10 if setting.draw is sentences else size)
    outputs, metric = [outputs[0], outputs[2]], setting.metric
    if metric in (balanced_accuracy, rmse) or (getattr(metric, "average", "") == "macro" and metric.positive is None):
        if metric is rmse:
            return lambda seen: [((one - truth) ** 2).mean() ** 0.5 for one in outputs]
        from sklearn.metrics import precision_recall_fscore_support

        part = {"precision": 0, "f1": 2}.get(metric.name, 1)
        each = [precision_recall_fscore_support(truth, one)[part] for one in outputs]
        return lambda seen: [one[np.unique(seen)].mean() for one in each]
    analysis = analysis_of(metric, truth, outputs)
    figures = [mean_of(analysis, analysis.primary, variant).mean for variant in (0, 1)]
    return lambda seen: figures


def simulate(setting, size, runs, figures):
    """The shares of runs with the figure in its interval, the change in its own, a false verdict and a true one."""
    random, outcomes = np.random.default_rng(size), []
    while len(outcomes) < runs:
        truth, outputs = setting.draw(random, size)
        try:
            analysis = analysis_of(setting.metric, truth, outputs, setting.copies)
            score = analysis.primary
        except eb.errors.UsageError:  # The sample lacks the class in question, and a run would be refused.
            continue
        before, after = figures(truth)
        mean, same, other = mean_of(analysis, score, 0), *(difference(analysis, score, at, 0).test for at in (1, 2))
        holds_change = other.interval[0] <= after - before <= other.interval[1]
        outcomes.append((mean.low <= before <= mean.high, holds_change, same.p_value < 0.05, other.p_value < 0.05))
    return np.mean(outcomes, axis=0)


def main(runs=300, only=""):
    print("| Metric | Cases | Coverage | Paired coverage | False verdicts | Power |\n|---|--:|--:|--:|--:|--:|")
    for setting in (one for one in SETTINGS if only in one.name):
        figures = true_figures(setting)
        for size in setting.sizes:
            shares = " | ".join(f"{share:.1%}" for share in simulate(setting, size, int(runs), figures))
            print(f"| {setting.name} | {size * setting.copies:,} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
