"""The question that people's labels answer, and the trials that someone picked to label."""

from typing import Any

import pandas as pd

from evalbench._util.names import count
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.trial import TRIAL_COLUMNS
from evalbench.errors import UsageError

_KEY = ["case", "variant", "repeat"]


def label_question(results: Results, name: str, question: str | None) -> ScorerInfo:
    """The labels called `name`, which may be new. Their question is the `source`."""
    existing = next((scorer for scorer in results.scorers if scorer.name == name), None)
    if name in TRIAL_COLUMNS or (existing and not existing.is_labels):
        raise UsageError(f"The experiment already has a column {name!r}. Choose another name=.")
    if existing and question not in (None, existing.source):
        raise UsageError(
            f"The labels in {name!r} answer {existing.source!r}. For another question, choose another name=."
        )
    return existing or ScorerInfo(name, question or "Is this output good?", is_labels=True)


def positions_of(results: Results, rows: Any) -> set[int]:
    """By the columns that name a trial, since an index does not outlast a merge or a file."""
    if not isinstance(rows, pd.DataFrame) or not set(_KEY) <= set(rows.columns):
        raise UsageError("trials takes rows of exp.df, with their columns case, variant and repeat.")
    known = {(results.cases.ids[one.case], one.variant, str(one.repeat)): at for at, one in enumerate(results.trials)}
    keys = [(str(case), str(variant), str(repeat)) for case, variant, repeat in rows[_KEY].itertuples(index=False)]
    if strays := [key for key in keys if key not in known]:
        raise UsageError(
            f"{results.name!r} has no trial for {count(len(strays), 'row')} in trials, such as case {strays[0][0]!r} "
            f"of the variant {strays[0][1]!r}."
        )
    return {known[key] for key in keys}
