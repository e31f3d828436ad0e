"""A search and its final check, in sentences and tables."""

from collections.abc import Callable, Iterator
from typing import Any

from evalbench._util.formats import dollars, number, one_line, signed
from evalbench._util.names import count
from evalbench._util.reportable import ReportOptions
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import usage_change
from evalbench.display.banner import Tone
from evalbench.display.notes import scorer_errors, warnings
from evalbench.display.verdicts import evidence
from evalbench.tuning.candidates import Terms
from evalbench.tuning.checked_search import CheckedSearch
from evalbench.tuning.search import TOOK_THE_LEAD
from evalbench.withholding.shareable import shared_analysis

Rows = list[list[str]]
"""The first is the header."""

_USAGE: dict[str, Callable[[float], str]] = {
    "input_tokens": "{:,.0f} input tokens".format,
    "output_tokens": "{:,.0f} output tokens".format,
    "cost": dollars,
}


class Wording:
    """`analysis` is that of the search."""

    def __init__(self, checked: CheckedSearch[Any], analysis: Analysis) -> None:
        self._search = checked.search
        self._check = checked.check
        self._notes = list(checked.notes())
        self._analysis = analysis
        self._terms: Terms = checked.search.original.candidate.terms
        self._has_winner = checked.search.best is not checked.search.original
        self._tested = sum(entry.compared > 0 for entry in checked.search.entries[1:])
        self._ending = f"The search tested {count(self._tested, 'candidate')} and ended because {self._search.ending}."
        spent = round(checked.runs.progress.spent or 0.0, 12)
        cost = f" This call spent {dollars(spent)}." if spent else ""
        self.effort = f"It all took {count(checked.runs.trials_run, 'trial')}.{cost}"

    @property
    def tone(self) -> Tone:
        if self._check is None:
            return "unclear"
        if self._check.is_better:
            return "better"
        return "worse" if self._check.differences[0].verdict == "worse" else "unclear"

    @property
    def headline(self) -> str:
        subject = self._terms.subject
        if self._check is not None:
            claim = {
                "better": f"The new {subject} is better",
                "worse": "The candidate won the search, but is worse than the original",
                "unclear": "It is unclear whether the candidate is better",
            }
            return f"{claim[self.tone]}: {self._check.change}."
        if self._has_winner:
            return "It is unclear whether the candidate is better: the budget had too little left for a final check."
        if self._search.lacks_money and not self._tested:
            return "The budget was too small to test a candidate."
        return f"No better {subject} was found."

    def evidence(self, *, names_attributes: bool = True) -> Iterator[str]:
        """What goes under the headline. The reader of a report has no use for attributes."""
        yield from self._check.evidence() if self._check else [self._ending]
        if names_attributes and self.tone != "better":
            winner = ", and .candidate has the change" if self._has_winner else ""
            yield f"So {self._terms.attribute} is the original{winner}."

    def title_of_change(self, part: str) -> str:
        """It says what was done to that part, on the way from the original to the winner."""
        reasons = [
            one_line(one.candidate.reason, 120)
            for one in self._search.entries
            if one.outcome == TOOK_THE_LEAD
            and one.rival
            and one.candidate.texts[part] != one.rival.candidate.texts[part]
        ]
        changes = "The change" if len(reasons) == 1 else f"The {len(reasons)} changes"
        return f"{changes}{part and f' to {part}'}: {' · '.join(reasons)}"

    def damage(self) -> Iterator[str]:
        """To any other score."""
        if self._check is None:
            return
        for other in self._check.differences[1:]:
            if other.verdict == "worse":
                yield f"The candidate is worse on {other.score.name}: {evidence(self._check.analysis, other)}"

    def warnings(self, options: ReportOptions | None = None) -> Iterator[str]:
        """With `options`, they quote only what may leave the machine."""
        if self._check is not None:
            yield from (f"In the final check, {one}" for one in warnings(_shown(self._check.analysis, options)))
        yield from (f"In the search, {problem}" for problem in scorer_errors(_shown(self._analysis, options)))

    def notes(self, options: ReportOptions | None = None) -> Iterator[str]:
        if self._check is not None:
            yield from _usage(self._check.analysis)
            yield self._ending
        yield self.effort
        analysis = _shown(self._analysis, options)
        if not analysis.hidden_columns:
            yield from self._notes
        if analysis.primary is not None and analysis.primary.broken.any():
            yield "The search counts a missing score as the worst score for a candidate, and as the best for its rival."

    def tables(self, *, quotes_data: bool) -> dict[str, Rows]:
        """By title. A change or an outcome can quote the data."""
        primary = self._analysis.primary
        is_rate = bool(primary and primary.is_rate)
        cases = f"{self._terms.unit}s"
        rows = [[self._terms.subject, "change", cases, primary.name if primary else "score", "added", "outcome"]]
        for one in self._search.entries:
            added = ""
            if one.rival and one.compared:
                added = f"{signed(one.score - one.rival_score, is_rate=is_rate)} over {one.rival.variant}"
            figures = [f"{one.compared:,}", number(one.score, is_rate=is_rate), added]
            rows.append([one_line(cell, 120) for cell in (one.variant, one.candidate.reason, *figures, one.outcome)])
        shown = rows if quotes_data else [[row[0], *row[2:5]] for row in rows]
        return {f"The search, on the training {cases}": shown}


def _shown(whole: Analysis, options: ReportOptions | None) -> Analysis:
    return whole if options is None else shared_analysis(whole, options.columns, code=False)


def _usage(analysis: Analysis) -> Iterator[str]:
    changes = {name: usage_change(analysis, name, 1, 0) for name in _USAGE if analysis.has(name)}
    parts = [
        f"{_USAGE[name](after)} (was {_USAGE[name](before).split()[0]})"
        for name, (before, after) in changes.items()
        if before + after > 0
    ]
    if parts:
        yield f"Per trial, the candidate takes {'; '.join(parts)}."
