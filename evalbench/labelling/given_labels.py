"""People's labels, lined up with an experiment's trials."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pandas as pd

from evalbench._util.names import count, find_column, listing, require, require_column, suggest
from evalbench._util.values import plain, tidy
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.labels import Labels
from evalbench.errors import UsageError

GivenLabels: TypeAlias = "str | Mapping[str, str] | pd.Series[Any] | pd.DataFrame"

_LABEL_COLUMNS = ("label", "human", "labels")


def align_labels(analysis: Analysis, labels: Any) -> Labels:
    """Blanks mean that a trial has no label, and are left out."""
    results = analysis.results
    if isinstance(labels, str) and labels in analysis.scores:
        given = {position: score.value for position, score in enumerate(analysis.scores[labels].scores)}
    elif isinstance(labels, str | Mapping):
        given = _from_data(analysis, labels)
    elif isinstance(labels, pd.Series):
        if not labels.index.isin(range(len(results.trials))).all():
            raise UsageError("A Series of labels must have the index of exp.df.")
        given = dict(zip(labels.index, labels, strict=True))
    elif isinstance(labels, pd.DataFrame):
        given = _from_frame(analysis, labels)
    else:
        raise UsageError(f"labels is a column's name or a DataFrame, not {type(labels).__name__}.")
    return {int(position): plain(label) for position, label in given.items() if not _is_blank(label)}


def name_of_saved(analyses: Iterable[Analysis], source: Any) -> str | None:
    """The name of the labels in the store that `source` stands for, by name or as their column of `exp.df`."""
    name = source.name if isinstance(source, pd.Series) else source
    for analysis in analyses:
        column = analysis.scores.get(name) if isinstance(name, str) else None
        if column is None or not column.scorer.is_labels:
            continue
        if isinstance(source, str) or all(column.values[at] == label for at, label in source.dropna().items()):
            return column.name
    return None


def _is_blank(label: Any) -> bool:
    return pd.isna(label) is True or not tidy(plain(label))


def _from_data(analysis: Analysis, labels: str | Mapping[str, str]) -> Labels:
    """A label is about one output. A data column can name that only if each case has a single output."""
    results = analysis.results
    if isinstance(labels, str):
        if find_column(labels, results.cases.columns) is None:
            known = [*analysis.scores, *results.cases.columns]
            raise UsageError(f"No score or column is named {labels!r}; eb.label makes labels. {suggest(labels, known)}")
        if len(results.variants) > 1:
            raise UsageError(
                f"Say whose outputs {labels!r} is about: labels={{{results.variant_names[0]!r}: {labels!r}}}."
            )
        labels = {results.variant_names[0]: labels}
    found = {}
    for variant, name in labels.items():
        require(variant, results.variant_names, "variant")
        for case, label in enumerate(results.cases.column(require_column(name, results.cases.columns, "labels"))):
            first = results.position(case, variant)
            if any(
                trial.output != results.trials[first].output
                for trial in results.trials[first : first + results.repeats]
            ):
                raise UsageError(
                    "The repeats differ in their outputs, so pass a DataFrame with case, variant and repeat."
                )
            found[first] = label
    return found


def _from_frame(analysis: Analysis, labels: pd.DataFrame) -> Labels:
    trials = analysis.frame
    extra = [name for name in labels.columns if name not in trials.columns]
    named = [name for name in extra if str(name).lower() in _LABEL_COLUMNS] or extra
    if len(named) != 1:
        raise UsageError(
            f"The labels need one column that exp.df lacks, or one called 'label'; not {listing(extra) or 'none'}."
        )
    shared = [name for name in labels.columns if name in trials.columns]
    keys: list[str] = [name for name in ("case", "variant", "repeat") if name in shared] if "case" in shared else shared
    if not keys:
        raise UsageError("The labels need columns that say which trial each is for, such as case and variant.")
    positions: dict[tuple[str, ...], list[int]] = {}
    for position, key in enumerate(_keys(trials, keys)):
        positions.setdefault(key, []).append(position)
    found: Labels = {}
    strays = 0
    for key, label in zip(_keys(labels, keys), labels[named[0]], strict=True):
        matches = positions.get(key, [])
        if len({tidy(analysis.results.trials[position].output) for position in matches}) > 1:
            raise UsageError(f"{listing(keys)} do not single out one output. Add the columns case, variant and repeat.")
        if not matches:
            strays += 1
        elif not _is_blank(label) and found.setdefault(matches[0], label) != label:
            raise UsageError(f"The trial with {dict(zip(keys, key, strict=True))} has two different labels.")
    if strays:
        raise UsageError(f"No trial matches {count(strays, 'label')}, going by {listing(keys)}.")
    return found


def _keys(table: pd.DataFrame, columns: list[str]) -> list[tuple[str, ...]]:
    """As text, since labels often come back from a spreadsheet."""
    texts = (["" if _is_blank(value) else tidy(plain(value)) for value in table[name]] for name in columns)
    return list(zip(*texts, strict=True))
