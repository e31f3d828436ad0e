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
        self._runs = checked.runs
        self._notes = list(checked.notes())
        self._analysis = analysis
        self._terms: Terms = checked.search.original.candidate.terms
        self._has_winner = checked.search.best is not checked.search.original
        self._tested = sum(entry.compared > 0 for entry in checked.search.entries[1:])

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
        so_unchanged = f"so {self._terms.attribute} is the original"
        if self._check is not None:
            claim = {
                "better": f"The new {subject} is better",
                "worse": "The candidate won the search, but is worse than the original",
                "unclear": "It is unclear whether the candidate is better",
            }
            return f"{claim[self.tone]}: {self._check.change} that the search never saw."
        if self._has_winner:
            return f"It is unclear whether the candidate is better, {so_unchanged}."
        if self._search.lacks_money and not self._tested:
            return f"The budget was too small to test a candidate, {so_unchanged}."
        return f"No better {subject} was found, {so_unchanged}."

    def evidence(self) -> Iterator[str]:
        """What goes under the headline."""
        cases = f"{self._terms.unit}s"
        if self._check is not None:
            yield from self._check.evidence()
            if not self._check.is_better:
                yield f"So {self._terms.attribute} is still the original. The search's winner is in .candidate."
        elif self._has_winner:
            yield "The budget had too little left for a final check. The search's winner is in .candidate."
        elif self._tested:
            within = " within the budget" if self._search.lacks_money else ""
            yield f"No candidate beat it on the training {cases}{within}, so the held-out {cases} were not run."

    def damage(self) -> Iterator[str]:
        """To any other score."""
        if self._check is None:
            return
        for other in self._check.differences[1:]:
            if other.verdict == "worse":
                yield f"The candidate is worse on {other.score.name}: {evidence(self._check.analysis, other)}"

    @property
    def effort(self) -> str:
        tried = count(self._tested, "candidate")
        trials = count(self._runs.trials_run, "trial")
        spent = round(self._runs.progress.spent or 0.0, 12)
        cost = f" This call spent {dollars(spent)}." if spent else ""
        return f"The search tested {tried} and ended because {self._search.ending}. It all took {trials}.{cost}"

    def details(self, options: ReportOptions | None = None) -> Iterator[str]:
        """With `options`, they quote only what may leave the machine."""

        def shown(whole: Analysis) -> Analysis:
            return whole if options is None else shared_analysis(whole, options.columns, code=False)

        if self._check is not None:
            yield from _final_details(shown(self._check.analysis))
        yield self.effort
        analysis = shown(self._analysis)
        if not analysis.hidden_columns:
            yield from self._notes
        yield from (f"In the search, {problem}" for problem in scorer_errors(analysis))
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
                added = f"{signed(one.score - one.rival_score, is_rate=is_rate)} on {one.rival.variant}"
            figures = [f"{one.compared:,}", number(one.score, is_rate=is_rate), added]
            rows.append([one_line(cell, 120) for cell in (one.variant, one.candidate.reason, *figures, one.outcome)])
        kept = [rows[0], *(row for row in rows if row[-1] == TOOK_THE_LEAD)]
        tables = {f"What each change added, on the training {cases}": [row[:-1] for row in kept]} if kept[1:] else {}
        tables[f"The search, on the training {cases}"] = rows
        if quotes_data:
            return tables
        return {title: [[row[0], *row[2:5]] for row in table] for title, table in tables.items()}


def _final_details(analysis: Analysis) -> Iterator[str]:
    yield from (f"In the final check, {warning}" for warning in warnings(analysis))
    changes = {name: usage_change(analysis, name, 1, 0) for name in _USAGE if analysis.has(name)}
    parts = [
        f"{_USAGE[name](after)} (was {_USAGE[name](before).split()[0]})"
        for name, (before, after) in changes.items()
        if before + after > 0
    ]
    if parts:
        yield f"Per trial, the candidate takes {'; '.join(parts)}."
