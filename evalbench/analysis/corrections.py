"""The data with the right answers that people gave while labelling."""

from contextlib import suppress
from typing import Any

import pandas as pd

from evalbench._util.frames import frame
from evalbench._util.literals import read_literal
from evalbench._util.names import require
from evalbench.analysis.scores import Analysis
from evalbench.errors import UsageError
from evalbench.types.scores import CORRECTION


def corrected_data(analysis: Analysis, name: str) -> pd.DataFrame:
    results, cases = analysis.results, analysis.results.cases
    require(name, [scorer.name for scorer in results.scorers if scorer.is_labels], "column of labels")
    columns = {column: cases.column(column) for column in cases.columns}
    answers = columns.setdefault(cases.expected or "expected", [None] * len(cases))
    kinds = set(map(type, answers)) - {type(None)}
    given: dict[int, str] = {}
    for trial, score in zip(results.trials, analysis.scores[name].scores, strict=True):
        if text := (score.metadata or {}).get(CORRECTION, "").strip():
            if given.setdefault(trial.case, text) != text:
                raise UsageError(
                    f"Case {cases.ids[trial.case]!r} has two corrected answers, {given[trial.case]!r} and {text!r}. "
                    "To change one, pass that case's rows of exp.df to eb.label as trials=."
                )
            answers[trial.case] = text if kinds <= {str} else _as_value(text)
    return frame(columns)


def _as_value(text: str) -> Any:
    """Where the answers are numbers, truth values or lists, so is a correction that spells one."""
    with suppress(ValueError):
        return read_literal(text.lower() if text in ("True", "False") else text)
    return text
