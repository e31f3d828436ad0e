"""The data with the right answers that people gave while labelling."""

from contextlib import suppress
from typing import Any

import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.literals import read_literal
from evalbench._util.names import require
from evalbench.analysis.analysis import Analysis
from evalbench.core.cases import Cases
from evalbench.core.identity import digests
from evalbench.core.scores import CORRECTION
from evalbench.errors import UsageError


def corrected_data(analysis: Analysis, name: str, data: Cases | None = None) -> pd.DataFrame:
    """`data` is what the experiment's cases were taken from, if they are only a part of it."""
    corrections = _corrections(analysis, name)
    cases = analysis.results.cases
    if data is not None:
        inputs = set(cases.inputs) & set(data.inputs)
        own = digests(cases.rows, inputs)
        by_inputs = {own[case]: text for case, text in corrections.items()}
        corrections = {at: by_inputs[key] for at, key in enumerate(digests(data.rows, inputs)) if key in by_inputs}
        cases = data
    columns = {column: cases.column(column) for column in cases.columns}
    answers = columns.setdefault(cases.expected or "expected", [None] * len(cases))
    kinds = set(map(type, answers)) - {type(None)}
    for case, text in corrections.items():
        answers[case] = text if kinds <= {str} else _as_value(text)
    return frame(columns)


def corrected_cases(analysis: Analysis) -> set[int]:
    """Those for which people gave a right answer, under any question."""
    columns = (column for column in analysis.scores.values() if column.scorer.is_labels)
    given = (pair for column in columns for pair in zip(analysis.results.trials, column.scores, strict=True))
    return {trial.case for trial, score in given if (score.metadata or {}).get(CORRECTION)}


def _corrections(analysis: Analysis, name: str) -> dict[int, str]:
    results = analysis.results
    require(name, [scorer.name for scorer in results.scorers if scorer.is_labels], "column of labels")
    given: dict[int, str] = {}
    for trial, score in zip(results.trials, analysis.scores[name].scores, strict=True):
        text = (score.metadata or {}).get(CORRECTION, "").strip()
        if text and given.setdefault(trial.case, text) != text:
            raise UsageError(
                f"Case {results.cases.ids[trial.case]!r} has two corrected answers, {given[trial.case]!r} and "
                f"{text!r}. To change one, pass that case's rows of exp.df to eb.label as trials=."
            )
    return given


def _as_value(text: str) -> Any:
    """Where the answers are numbers, truth values or lists, so is a correction that spells one."""
    with suppress(ValueError):
        return read_literal(text.lower() if text in ("True", "False") else text)
    return text
