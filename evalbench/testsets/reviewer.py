"""`review`: keeping, editing or dropping cases by keyboard."""

from typing import Any

import pandas as pd
import traitlets

from evalbench._util.booleans import as_boolean
from evalbench._util.digests import digest
from evalbench._util.names import listing
from evalbench._util.reportable import FixedOutput
from evalbench._util.values import as_text
from evalbench.data.cases import PASSAGE, cell_values
from evalbench.data.loading import load
from evalbench.display.assets import script
from evalbench.display.panel import Controls, Panel
from evalbench.display.pool import Json
from evalbench.errors import StoreError, UsageError
from evalbench.store.opening import open_store
from evalbench.store.widgets import WidgetStates

_EDITABLE = ("question", "expected")
_SHOWN = {"question": "question", "expected": "expected", "quote": "quote", "source": "source", "passage": PASSAGE}


class _ReviewerControls(Controls):
    _esm = script("testsets/reviewer.js")
    cases = traitlets.Dict().tag(sync=True)
    saved = traitlets.Dict().tag(sync=True)


class Reviewer(Panel):
    """The panel for going through cases. Get one from `review`."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        texts = {
            name: [*map(as_text, cell_values(table[column]))] if column in table else [""] * len(table)
            for name, column in _SHOWN.items()
        }
        cases = [dict(zip(texts, row, strict=True)) for row in zip(*texts.values(), strict=True)]
        self._states = WidgetStates(open_store(), "reviewed case")
        self._keys = [digest(as_text(case)) for case in cases]
        self._marks: list[Json] = [self._states.get(key) or {} for key in self._keys]
        self._controls = _ReviewerControls()
        super().__init__("review panel", self._controls)
        self._controls.show(cases={"items": cases}, saved={"marks": self._marks})

    @property
    def df(self) -> pd.DataFrame:
        """The cases with your edits, and without those that you dropped. `reviewed` is true for those that you kept."""
        table = self._table.copy()
        for column in _EDITABLE:
            pairs = zip(self._marks, table[column].tolist(), strict=True)
            table[column] = [mark.get(column, original) for mark, original in pairs]
        before = table["reviewed"].tolist() if "reviewed" in table else [False] * len(table)
        decisions = [mark.get("decision") for mark in self._marks]
        table["reviewed"] = [
            now == "keep" or as_boolean(old) is True for now, old in zip(decisions, before, strict=True)
        ]
        return table.loc[[decision != "drop" for decision in decisions]].reset_index(drop=True)

    def _act(self, message: Json) -> None:
        """`change` has any of `decision`, `question` and `expected` for the case at `index`."""
        index = message["index"]
        self._marks[index] |= message["change"]
        problem = None
        try:
            self._states.put(self._keys[index], self._marks[index])
        except StoreError as error:
            problem = f"That is in .df, but will be lost at a restart. {error}"
        self._controls.show(saved={"marks": self._marks, "answered": message.get("id"), "problem": problem})
        self._update_plain_view()

    def _plain_output(self) -> FixedOutput:
        decisions = [mark.get("decision") for mark in self._marks]
        counts = f"{decisions.count('keep'):,} kept and {decisions.count('drop'):,} dropped"
        return FixedOutput(f"<p>{counts}, of {len(decisions):,} cases.</p>")


def review(cases: Any) -> Reviewer:
    """Keep, edit or drop each case from `generate` by keyboard, beside the passage that it came from.

        panel = eb.review(cases)
        panel
        panel.df.to_csv("cases.csv", index=False)    # in a later cell

    Each decision is saved at once, and stays with its case. Call it again to go on where you left off.

    Args:
        cases: Anything that `load` takes, with the columns `question` and `expected`.
    """
    table = load(cases)
    if table.empty or not all(column in table for column in _EDITABLE):
        raise UsageError(
            f"review needs cases with a question and an expected column, and got {listing(table.columns)}."
        )
    return Reviewer(table)
