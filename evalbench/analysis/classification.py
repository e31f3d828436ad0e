"""Outputs as predicted labels: the confusion matrix, precision, recall and F1."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench._util.names import require
from evalbench._util.values import printable, tidy
from evalbench.analysis.analysis import Analysis, reused
from evalbench.analysis.differences import Baselines
from evalbench.core.table import TrialTable
from evalbench.errors import UsageError
from evalbench.metrics.base import ANSWER, Metric
from evalbench.metrics.classification import f1
from evalbench.metrics.labels import ClassReader, classes_among, label_key
from evalbench.scorers.fields import NoAnswer, expected_field, field_of
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import TIE, holm

MOST_CLASSES = 200
OTHER, FAILED = "(other)", "(failed)"
_PERMUTATIONS = 3999
_MOST_BLOCKS = 256


class Predictions(NamedTuple):
    """Classes are numbers, and −1 is none of them. `guesses` and `weights` are cases × variants × repeats.

    `is_flattered` marks the variants whose right answers are known by the scorer alone, and whose wrong ones mostly
    name no class. Their precision cannot be known.
    """

    truth: Codes
    guesses: Codes
    weights: Floats
    is_flattered: Flags


class F1Loss(NamedTuple):
    variant: int
    baseline: int
    before: float
    after: float
    p_value: float


def confusion_matrix(analysis: Analysis, predicted: str | None = None, field: str | None = None) -> pd.DataFrame:
    """Counts of trials, with a row for each variant and expected label. A failed trial is a wrong answer."""
    results = analysis.results
    cases = analysis.results.cases
    if cases.expected is None:
        raise UsageError("A confusion matrix needs the right labels. Name their column with expected= in run.")
    if predicted is not None and predicted not in analysis.scores and predicted.startswith("output."):
        predicted, field = None, predicted
    elif predicted is not None and field is not None:
        raise UsageError("A confusion matrix takes its labels from a score or from field=, not from both.")
    labels: dict[str, str] = {}
    expected = (expected_field(value, field) for value in cases.column(cases.expected))
    truth = [labels.setdefault(label_key(value), printable(tidy(value))) for value in expected]
    labels.pop("", None)
    if len(labels) > MOST_CLASSES:
        raise UsageError(f"{cases.expected!r} has {len(labels):,} values. A confusion matrix takes {MOST_CLASSES}.")
    scores = None if predicted is None else analysis.scores[require(predicted, analysis.scores, "score")]
    if scores is not None and scores.metric is not None:
        answers = [(score.metadata or {}).get(ANSWER) for score in scores.scores]
    else:
        answers = _outputs(results.table, field) if scores is None else list(scores.values)
    reader = ClassReader(labels)
    counts: Counter[tuple[str, str, str]] = Counter()
    for position, trial in enumerate(results.trials):
        answer = answers[position]
        unscored = scores is not None and scores.scores[position].error is not None
        if trial.finished and truth[trial.case] and not unscored:
            guess = FAILED if trial.status == "failed" else labels.get(reader.get(answer) or "", OTHER)
            counts[trial.variant, truth[trial.case], guess] += 1
    classes = sorted(labels.values())
    columns = classes + [extra for extra in (OTHER, FAILED) if any(guess == extra for _, _, guess in counts)]
    index = pd.MultiIndex.from_product([results.variant_names, classes], names=["variant", "expected"])
    cells = [[counts[variant, label, guess] for guess in columns] for variant, label in index]
    return pd.DataFrame(cells, index, pd.Index(columns, name="predicted"))


def _outputs(table: TrialTable, field: str | None) -> list[Any]:
    if field is None:
        return [details.output for details in table.details()]
    answers, problems = [], []
    for status, details in zip(table.status, table.details(), strict=True):
        try:
            answers.append(field_of(details.output, details.logged, field))
        except NoAnswer as problem:
            answers.append(None)
            if status == "ok":
                problems.append(problem)
    if problems and len(problems) == table.has_status("ok").sum():
        raise UsageError(f"No output has the field {field!r}: {problems[0].args[0]}.")
    return answers


def mistakes(matrix: pd.DataFrame) -> pd.DataFrame:
    """The `trials` of each `variant` with an `expected` label and another `predicted` one, the commonest first."""
    cells = matrix.stack().rename("trials").reset_index()  # type: ignore[call-overload]
    wrong: pd.DataFrame = cells.query("trials > 0 and expected != predicted")
    return wrong.sort_values("trials", ascending=False, kind="stable")


def class_scores(matrix: pd.DataFrame) -> pd.DataFrame:
    """A row for each variant and label, and their plain average. A label never predicted has precision 0."""
    tables = []
    for variant, rows in matrix.groupby(level="variant", sort=False):
        counts = rows.to_numpy()
        labels = list(rows.index.get_level_values("expected"))
        right = counts.diagonal()
        support = counts.sum(axis=1)
        guessed = counts.sum(axis=0)[: len(labels)]
        shares = {
            "precision": right / np.maximum(guessed, 1),
            "recall": right / np.maximum(support, 1),
            "f1": 2 * right / np.maximum(guessed + support, 1),
        }
        table = {"variant": variant, "label": [*labels, "(macro average)"]}
        table |= {name: [*values, values.mean()] for name, values in shares.items()}
        tables.append(pd.DataFrame(table | {"trials": [*support, support.sum()]}))
    return pd.concat(tables, ignore_index=True)


def macro_f1_losses(analysis: Analysis, baselines: Baselines) -> list[F1Loss]:
    """The variants whose macro F1 clearly fell. Accuracy can rise while a classifier gives up its rare classes."""
    metrics = (Metric.restore(scorer) for scorer in analysis.results.scorers if scorer.metric)
    is_reported = any(isinstance(one, f1) and one.average == "macro" and one.positive is None for one in metrics)
    if not baselines or analysis.picked or is_reported:
        return []
    if (predictions := _predictions(analysis)) is None:
        return []
    tests = [
        test
        for variant, baseline in baselines.items()
        if (test := _test_macro_f1(predictions, analysis.clusters, variant, baseline))
    ]
    adjusted = holm([test.p_value for test in tests])
    return [test._replace(p_value=p) for test, p in zip(tests, adjusted, strict=True) if p < ALPHA]


def _test_macro_f1(predictions: Predictions, clusters: Codes | None, variant: int, baseline: int) -> F1Loss | None:
    """A paired permutation test, which swaps the two variants' predictions for whole cases or clusters."""
    truth, guesses, weights, is_flattered = predictions
    if is_flattered[baseline]:
        return None
    paired = (weights[:, variant].sum(axis=1) > 0) & (weights[:, baseline].sum(axis=1) > 0)
    if (guesses[paired, baseline] >= 0).sum() * 2 <= (weights[paired, baseline] > 0).sum():
        return None  # Most of the baseline's outputs are no labels.
    random = np.random.default_rng(0)
    classes = int(truth.max()) + 1
    units = np.arange(len(truth)) if clusters is None else clusters
    # Swapping random blocks of units is as valid, and takes the same time however many cases there are.
    blocks = (random.permutation(units.max() + 1) % _MOST_BLOCKS)[units]
    support = np.bincount(truth[paired], minlength=classes)

    def counts(side: int) -> Floats:
        """Blocks × (right, predicted) × classes."""
        table = np.zeros((blocks.max() + 1, 2, classes))
        case, repeat = np.nonzero(paired[:, None] & (guesses[:, side] >= 0))
        guess = guesses[case, side, repeat]
        weight = weights[case, side, repeat]
        np.add.at(table, (blocks[case], 0, guess), weight * (guess == truth[case]))
        np.add.at(table, (blocks[case], 1, guess), weight)
        return table[..., support > 0]

    def macro_f1(totals: Floats) -> Floats:
        right = totals[..., 0, :]
        predicted = totals[..., 1, :]
        return np.asarray((2 * right / (predicted + support[support > 0])).mean(axis=-1))

    old, new = counts(baseline), counts(variant)
    before = float(macro_f1(old.sum(axis=0)))
    after = float(macro_f1(new.sum(axis=0)))
    if after >= before:
        return F1Loss(variant, baseline, before, after, 1.0)
    moved = np.tensordot(random.integers(2, size=(_PERMUTATIONS, len(old))), new - old, axes=1)
    changes = macro_f1(new.sum(axis=0) - moved) - macro_f1(old.sum(axis=0) + moved)
    as_low = int((changes <= after - before + TIE).sum())
    return F1Loss(variant, baseline, before, after, min(1.0, 2 * (as_low + 1) / (_PERMUTATIONS + 1)))


@reused  # A display tries every variant as the baseline.
def _predictions(analysis: Analysis) -> Predictions | None:
    """Reads no output unless the expected answers are few, short and repeated."""
    results = analysis.results
    cases = analysis.results.cases
    expected = [] if cases.expected is None else cases.column(cases.expected)
    classes = {key: code for code, key in enumerate(classes_among(expected))}
    if not classes:
        return None
    reader = ClassReader(classes)
    codes = {value: classes.get(label_key(value), -1) for value in set(expected)}
    truth = np.array([codes[value] for value in expected])
    guesses = np.full(results.shape, -1)
    answered = np.flatnonzero(results.table.has_status("ok"))
    guesses.flat[answered] = [classes.get(reader.get(one) or "", -1) for one, _ in results.table.answers(answered)]
    is_flattered = np.zeros(len(results.variants), dtype=bool)
    score = analysis.primary
    if score and score.is_pass_fail and score.sign > 0:
        read = analysis.scores[score.name].scorer.columns
        reworded = (guesses < 0) & (score.numbers == score.extremes[1])
        if (read is None or cases.expected in read) and reworded.any():
            # A right answer in other words is still right.
            guesses = np.where(reworded, truth[:, None, None], guesses)
            wrong = (guesses != truth[:, None, None]) & analysis.has_status("ok")
            unread = (wrong & (guesses < 0)).sum(axis=(0, 2))
            is_flattered = reworded.any(axis=(0, 2)) & (unread * 2 > wrong.sum(axis=(0, 2)))
    counted = analysis.has_status("ok", "failed") & (truth >= 0)[:, None, None]
    return Predictions(truth, guesses, counted / np.maximum(counted.sum(axis=2, keepdims=True), 1), is_flattered)
