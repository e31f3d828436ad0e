"""Outputs as predicted labels: the confusion matrix, precision, recall and F1."""

from collections import Counter

import numpy as np
import pandas as pd

from evalbench._util.names import require
from evalbench._util.values import printable, tidy
from evalbench.analysis.scores import Analysis
from evalbench.errors import UsageError

MOST_CLASSES = 200
OTHER, FAILED = "(other)", "(failed)"


def confusion_matrix(analysis: Analysis, predicted: str | None = None) -> pd.DataFrame:
    """Counts of trials, with a row for each variant and expected label. A failed trial is a wrong answer."""
    results, cases = analysis.results, analysis.results.cases
    if cases.expected is None:
        raise UsageError("A confusion matrix needs the right labels. Name their column with expected= in run.")
    labels: dict[str, str] = {}
    truth = [labels.setdefault(_key(value), printable(tidy(value))) for value in cases.column(cases.expected)]
    labels.pop("", None)
    if len(labels) > MOST_CLASSES:
        raise UsageError(f"{cases.expected!r} has {len(labels):,} values. A confusion matrix takes {MOST_CLASSES}.")
    scores = None if predicted is None else analysis.scores[require(predicted, analysis.scores, "score")]
    counts: Counter[tuple[str, str, str]] = Counter()
    for position, trial in enumerate(results.trials):
        answer = trial.output if scores is None else scores.values[position]
        ungraded = scores is not None and scores.scores[position].error is not None
        if trial.finished and truth[trial.case] and not ungraded:
            guess = FAILED if trial.status == "failed" else labels.get(_key(answer), OTHER)
            counts[trial.variant, truth[trial.case], guess] += 1
    classes = sorted(labels.values())
    columns = classes + [extra for extra in (OTHER, FAILED) if any(guess == extra for _, _, guess in counts)]
    index = pd.MultiIndex.from_product([results.variant_names, classes], names=["variant", "expected"])
    cells = [[counts[variant, label, guess] for guess in columns] for variant, label in index]
    return pd.DataFrame(cells, index, pd.Index(columns, name="predicted"))


def class_scores(matrix: pd.DataFrame) -> pd.DataFrame:
    """A row for each variant and label, and their plain average. A label never predicted has precision 0."""
    tables = []
    for variant, rows in matrix.groupby(level="variant", sort=False):
        counts, labels = rows.to_numpy(), list(rows.index.get_level_values("expected"))
        right, support, guessed = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)[: len(labels)]
        shares = {
            "precision": right / np.maximum(guessed, 1),
            "recall": right / np.maximum(support, 1),
            "f1": 2 * right / np.maximum(guessed + support, 1),
        }
        table = {"variant": variant, "label": [*labels, "(macro average)"]}
        table |= {name: [*values, values.mean()] for name, values in shares.items()}
        tables.append(pd.DataFrame(table | {"trials": [*support, support.sum()]}))
    return pd.concat(tables, ignore_index=True)


def _key(label: object) -> str:
    return tidy(label, ignore_case=True).removesuffix(".")
