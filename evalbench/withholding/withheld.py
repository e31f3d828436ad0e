"""What `columns=` hides: the other data columns, and whatever can quote them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from evalbench._util.names import find_column, require_column
from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.core.spans import Span
from evalbench.core.trial import TRIAL_COLUMNS

QUOTING = ("prompt", "reason", "error", "tool_calls", "logged")
"""What can quote any column, and so goes out only if it is named or no column is withheld."""

_SPANS_NAMED = {"model": "prompt", "tool": "tool_calls", "step": "logged"}
_ERROR_TYPE = re.compile(r"\w*(Error|Exception)(?=:|$)")


def require_columns(columns: Sequence[str] | None, known: Sequence[str], scores: Collection[str], option: str) -> None:
    """A misspelt name would hide the column that was meant."""
    for name in _as_list(columns or ()):
        if name not in (*QUOTING, *TRIAL_COLUMNS, *scores):
            require_column(name, known, option)


def _as_list(columns: Sequence[str]) -> Sequence[str]:
    return [columns] if isinstance(columns, str) else columns


class Withheld:
    """`columns` are the data columns and the `QUOTING` parts to keep. Outputs and scores always stay."""

    def __init__(self, cases: Cases, columns: Sequence[str] | None) -> None:
        named = cases.columns if columns is None else _as_list(columns)
        kept = {find_column(name, cases.columns) for name in named}
        self._cases = cases
        self.columns = [name for name in cases.columns if name not in kept]
        self._parts = {name for name in named if not find_column(name, cases.columns)}

    def hides(self, part: str) -> bool:
        """Whether this one of `QUOTING` is hidden."""
        return bool(self.columns) and part not in self._parts

    def cases(self) -> Cases:
        cases, hidden = self._cases, self.columns
        if not hidden:
            return cases
        columns = [name for name in cases.columns if name not in hidden]
        values = {name: cases.column(name) for name in columns}
        cluster_by = cases.cluster_by
        if cluster_by is not None and cluster_by in hidden:
            # Intervals need the clusters, but not their names.
            numbers: dict[str, int | None] = {"": None}
            values[cluster_by] = [numbers.setdefault(as_text(cell), len(numbers)) for cell in cases.column(cluster_by)]
        has_id = cases.id_column in columns
        return Cases(
            ids=cases.ids if has_id else [str(number) for number in range(1, len(cases) + 1)],
            values=values,
            columns=columns,
            inputs=[name for name in cases.inputs if name in columns],
            expected=cases.expected if cases.expected in columns else None,
            id_column=cases.id_column if has_id else None,
            cluster_by=cluster_by,
        )

    def error(self, text: str) -> str:
        if not self.hides("error"):
            return text
        kind = _ERROR_TYPE.match(text)
        return kind[0] if kind else "Error"

    def score(self, score: Score) -> Score:
        return replace(score, reason=None, metadata=None) if self.hides("reason") else score

    def note(self, text: str) -> str:
        return without_names(text, self.columns)

    def spans(self, spans: Sequence[Span]) -> list[Span]:
        """Tool calls and logged values go whole, since their names can be made from the data."""
        hidden = {kind for kind, part in _SPANS_NAMED.items() if self.hides(part)}
        left_out = {one.id: one.parent for one in spans if one.kind in hidden and (one.kind == "tool" or one.is_logged)}
        kept = []
        for one in (one for one in spans if one.id not in left_out):
            parent = one.parent
            while parent in left_out:
                parent = left_out[parent]
            if one.kind in hidden:
                one = replace(
                    one, name=one.name if one.kind == "model" else "step", input=None, output=None, logprobs=None
                )
            kept.append(one if parent == one.parent else replace(one, parent=parent))
        return kept

    def hides_template(self, reads: Collection[str] | None) -> bool:
        """Its examples can quote the columns that it reads and the expected answers, also of cases from elsewhere."""
        quotable = self._cases.columns if reads is None else [*reads, self._cases.expected]
        return self.hides("prompt") and any(name in self.columns for name in quotable)


def without_names(note: str, columns: Collection[str]) -> str:
    """Notes put a column's name in quotes."""
    for name in columns:
        note = note.replace(repr(name), "[hidden]")
    return note
