"""`Trend`: how scores and cases changed from commit to commit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from evalbench._util.addresses import HIDDEN, URL
from evalbench._util.digests import digest
from evalbench._util.formats import one_line, signed
from evalbench._util.names import count
from evalbench._util.printing import Printable
from evalbench._util.reportable import Reportable, ReportOptions
from evalbench._util.secrets import redact
from evalbench.analysis.differences import Verdict
from evalbench.analysis.history import History, Point
from evalbench.display.assets import render
from evalbench.display.banner import banner_html, folded_html, result_html
from evalbench.display.case_names import some_of
from evalbench.display.charts.history import history_chart
from evalbench.display.charts.output import ChartOutput, inline_html, offline
from evalbench.testsets.case_histories import CaseHistory, Status, case_histories

_MOST_ROWS = 50
_RUNS_IN_A_ROW = 20
_TITLES: dict[Status, str] = {
    "broken": "Broken",
    "unclear": "Flipped, which may be noise",
    "flaky": "Flaky",
    "mended": "Mended",
    "never passed": "Never passed",
}


class _Change(NamedTuple):
    """A run at which a line got better or worse, with the cases that flipped that way."""

    point: Point
    verdict: Verdict
    cases: list[CaseHistory]


class Trend(Printable, Reportable):
    """Scores and cases over a series of runs. Leave it as the last line of a cell to see the latest change and a chart.

    Get one from `trend`.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._cases = sorted(case_histories(history), key=lambda case: get_args(Status).index(case.status))
        self._changes = self._find_changes()
        self._rescored = _rescored_runs(history)
        self.notes = list(self._notes())
        """Which runs were left out, and where a scorer changed."""

    @property
    def df(self) -> pd.DataFrame:
        """A row for each run, variant and score, oldest first, with the run's `id` and `commit`.

        The `mean`, and the other columns of `Experiment.summary`, are of the cases that all the runs share.
        `difference` is from the results before, on every case that has one. `verdict` is `better` or `worse` where the
        change is more than noise.
        """
        order = np.argsort([point.run for point in self._history.points], kind="stable")
        return self._history.table().take(order).reset_index(drop=True)

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each time that a `case` began to fail or to pass by more than noise, oldest first.

        `change` says which, and `commit` and `run`, an experiment's id, say when. Retired cases are left out.
        """
        rows = []
        for point, verdict, cases in self._changes:
            results = self._history.runs[point.run].results
            for case in cases:
                rows.append((case.id, point.mean.variant, results.commit, results.id, _began(verdict)))
        return pd.DataFrame(rows, columns=["case", "variant", "commit", "run", "change"])

    @property
    def cases(self) -> pd.DataFrame:
        """A row for each `case` that has ever failed, with its `failures` in so many `runs`.

        Its `status` is `broken` or `mended` if its latest flip, at `commit`, was more than noise. Otherwise it is
        `flaky` if it flipped three times or its repeats disagree, `unclear` if it flipped less, or `never passed`.
        """
        runs = self._history.runs
        variants = {point.line: point.mean.variant for point in self._history.main_points}
        rows = []
        for case in self._cases:
            commit = None if case.since is None else runs[case.since].results.commit
            counts = [int((case.shares < 1).sum()), int((case.shares >= 0).sum())]
            rows.append((case.id, variants[case.line], case.status, commit, *counts))
        return pd.DataFrame(rows, columns=["case", "variant", "status", "commit", "failures", "runs"])

    def chart(self) -> Any:
        """The Altair chart of the scores, which works offline and which you can edit."""
        chart = history_chart(self._history)
        return offline(chart, ChartOutput(chart, redraw=lambda _: history_chart(self._history, is_shared=True)))

    def _find_changes(self) -> list[_Change]:
        flipped = defaultdict(list)
        for case in self._cases:
            for run, passes in case.changes.items():
                flipped[case.line, run, "better" if passes else "worse"].append(case)
        changes = []
        verdicts: list[Verdict] = ["better", "worse"]
        for point in sorted(self._history.points, key=lambda point: point.run):
            for verdict in verdicts:
                cases = flipped[point.line, point.run, verdict] if point.score.name == self._history.score.name else []
                if cases or point.verdict == verdict:
                    changes.append(_Change(point, verdict, cases))
        return changes

    def _lead(self) -> _Change | None:
        """The latest regression that has not been undone, or else the latest change."""

        def stands(change: _Change) -> bool:
            point = change.point
            if change.cases:
                return any(case.status == "broken" and case.since == point.run for case in change.cases)
            later = (one.point for one in self._changes if one.verdict == "better" and one.point.run > point.run)
            return not any((one.line, one.score.name) == (point.line, point.score.name) for one in later)

        def interest(change: _Change) -> tuple[bool, int, int]:
            return change.verdict == "worse" and stands(change), change.point.run, len(change.cases)

        return max(self._changes, key=interest, default=None)

    def _banner(self, *, names_cases: bool) -> tuple[Verdict, str, str]:
        counts = Counter(case.status for case in self._cases)
        asides = []
        if counts["flaky"]:
            asides.append(f"{count(counts['flaky'], 'case is', 'cases are')} flaky.")
        if counts["unclear"]:
            asides.append(f"{count(counts['unclear'], 'case')} flipped, which may be noise.")
        lead = self._lead()
        if lead is None:
            runs = len(self._history.runs)
            has_tests = any(point.test and not np.isnan(point.test.p_value) for point in self._history.points)
            if not has_tests:
                return "unclear", f"There is nothing to compare in {count(runs, 'run')}.", " ".join(asides)
            return "unclear", f"No change in {runs:,} runs is more than noise.", " ".join(asides)
        point = lead.point
        assert point.test is not None
        change = signed(point.test.difference, is_rate=point.score.is_rate)
        evidence = [f"{point.score.name} moved by {change} there, on {count(point.tested_cases, 'case')}."]
        if (point.score.name, point.run) in self._rescored:
            evidence.append("Its scorer changed there too.")
        if len(self._changes) > 1:
            broken = f", which leave {count(counts['broken'], 'case')} broken" if counts["broken"] else ""
            evidence.append(f"It is one of {len(self._changes):,} changes{broken}.")
        return lead.verdict, self._claim(lead, names_cases=names_cases), " ".join([*evidence, *asides])

    def _claim(self, change: _Change, *, names_cases: bool) -> str:
        point, verdict, cases = change
        where = f"at {one_line(self._history.runs[point.run].label)}"
        if point.line:
            where += f" in {one_line(point.line)}"
        if not cases:
            return f"{point.score.name} got {verdict} {where}."
        who = f"Case {cases[0].title}" if len(cases) == 1 and names_cases else count(len(cases), "case")
        return f"{who} {_began(verdict)} {where}."

    def _notes(self) -> Iterator[str]:
        history = self._history
        for reason, runs in (+history.series.left_out).items():
            yield f"{count(runs, 'run is', 'runs are')} left out: {reason}."
        if history.series.has_unknown_commits:
            yield "Git lacks some of these commits here, so they are in the order of their runs, from whatever branch."
        if small := sum(not run.has_mean for run in history.runs):
            yield f"{count(small, 'run has', 'runs have')} no mean, with under half of the later runs' cases."
        if gaps := {point.run for point in history.main_points if abs(point.mean.mean_at_best - point.mean.mean) > 0}:
            yield f"Errors left trials without a score in {count(len(gaps), 'run')}. They count against the mean."
        if edited := history.series.edited_answers:
            yield f"The expected answer was edited in {count(edited, 'case')}. Each edit starts a new history."
        for score, run in self._rescored:
            yield f"The scorer behind {score!r} changed at {one_line(history.runs[run].label)}."
        if history.cases is None:
            yield f"{history.score.name} has no range, so no single case passes or fails it."

    def _by_status(self) -> dict[str, list[CaseHistory]]:
        groups = defaultdict(list)
        for case in self._cases:
            groups[_TITLES[case.status]].append(case)
        return groups

    def _row(self, case: CaseHistory) -> dict[str, Any]:
        has_date = case.since is not None and case.status != "flaky"
        return {
            "title": f"{case.title} in {case.line}" if case.line else case.title,
            "shares": [None if np.isnan(share) else share for share in case.shares[-_RUNS_IN_A_ROW:].tolist()],
            "since": self._history.runs[case.since or 0].label if has_date else "",
        }

    def _html(self, *, names_cases: bool, is_shared: bool) -> str:
        def shown(text: str) -> str:
            return URL.sub(HIDDEN, text) if is_shared else text

        verdict, claim, evidence = self._banner(names_cases=names_cases)
        parts = [banner_html(verdict, shown(claim), evidence)]
        if any(not np.isnan(point.mean.mean) for point in self._history.points):
            parts.append(inline_html(history_chart(self._history, is_shared=is_shared)))
        if len(self._changes) > 1:
            claims = [shown(self._claim(change, names_cases=names_cases)) for change in reversed(self._changes)]
            parts.append(folded_html(f"All changes ({len(claims):,})", "<br>".join(map(escape, claims))))
        for title, cases in self._by_status().items() if names_cases else ():
            rows = [self._row(case) for case in cases[:_MOST_ROWS]]
            body = render("testsets/trend_cases.html", rows=rows, size=len(cases), shown=shown)
            parts.append(folded_html(f"{title} ({len(cases):,})", body))
        parts += [f'<div style="opacity:.75">{escape(note)}</div>' for note in self.notes]
        return result_html(parts)

    def _quotes(self) -> Sequence[str]:
        return list(dict.fromkeys(name for cases in self._history.series.cases for name in cases.columns))

    def _report_html(self, options: ReportOptions) -> str:
        return self._html(names_cases=not options.hides(self._quotes()), is_shared=True)

    def _repr_html_(self) -> str:
        return self._html(names_cases=True, is_shared=False)

    def __repr__(self) -> str:
        _, claim, evidence = self._banner(names_cases=True)
        lines = [f"{claim} {evidence}".strip()]
        for title, cases in self._by_status().items():
            lines.append(f"{title}: {some_of([one_line(self._row(case)['title']) for case in cases], 10)}")
        return redact("\n".join([*lines, *self.notes]))


def _began(verdict: Verdict) -> str:
    return "began to pass" if verdict == "better" else "began to fail"


def _rescored_runs(history: History) -> list[tuple[str, int]]:
    """Each score and run at which the scorer's code, settings or scale are not those of the run before."""
    found = []
    for score in history.scores:
        columns = [run.analysis.scores.get(score.name) for run in history.runs]
        versions = [(at, (digest(one.scorer.source), one.scale)) for at, one in enumerate(columns) if one]
        found += [(score.name, run) for (_, old), (run, new) in pairwise(versions) if old != new]
    return found
