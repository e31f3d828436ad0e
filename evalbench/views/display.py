"""The default display: static HTML, which one inline script turns into the interactive table."""

import hashlib
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from evalbench._util.values import as_text, printable, shorten
from evalbench.analysis.comparison import Baselines, against
from evalbench.analysis.diagnosis import Diagnosed, diagnose
from evalbench.analysis.diagnosis.findings import Finding
from evalbench.analysis.scores import Analysis
from evalbench.analysis.units import Codes
from evalbench.views import causes
from evalbench.views.assets import inline_json, render, script
from evalbench.views.conversations import preview
from evalbench.views.overview import Overview, contrast, overview
from evalbench.views.pool import Json
from evalbench.views.rows import Rows
from evalbench.views.selection import Query, Selector

NOTEBOOK_BYTES = 900_000
_MOST_VARIANTS_AS_BASELINE = 8
_MOST_VARIANTS_SIDE_BY_SIDE = 4
_MOST_STATIC_ROWS = 5
_MOST_SPANS_WHEN_SHORT_OF_ROOM = 100
_LONGEST_SOURCE = 20_000


@dataclass
class Display:
    """An experiment or a comparison, ready to be shown. `remarks` go above the usual warnings.

    `focus` is a variant whose cases to show at first, beside its baseline's alone. With `ranks`, many variants get
    a leaderboard. With `explains_regressions`, the findings are about those and not about failures.
    """

    analysis: Analysis
    baselines: Baselines
    remarks: Sequence[str] = ()
    focus: int | None = None
    ranks: bool = False
    explains_regressions: bool = False

    @cached_property
    def overview(self) -> Overview:
        return overview(self.analysis, self.baselines, self.remarks, ranks=self.ranks)

    @cached_property
    def first_query(self) -> Query:
        primary = self.analysis.primary
        sort = "data" if primary is None else "drop" if self.baselines else "lowest"
        focus = self.focus
        if focus is None and len(self.overview.rows) > _MOST_VARIANTS_SIDE_BY_SIDE:
            focus = next((place.variant for place in self.overview.places if place.variant in self.baselines), None)
        return Query(self.overview.contrast.baselines, primary.name if primary else None, focus, sort=sort)

    @cached_property
    def diagnosed(self) -> Diagnosed | None:
        if (primary := self.analysis.primary) is None:
            return None
        return diagnose(self.analysis, primary, self.baselines if self.explains_regressions else None)

    @cached_property
    def top_findings(self) -> dict[int | None, list[Finding]]:
        """For each choice of variant, about those that it puts on show."""
        variants = range(len(self.overview.rows))
        shown: dict[int | None, Sequence[int]] = {None: variants}
        if len(variants) > 2 or self.focus is not None:
            shown |= {one: [one, self.baselines.get(one, one)] for one in variants}
        return {choice: causes.top(self.diagnosed, some) for choice, some in shown.items()} if self.diagnosed else {}

    @cached_property
    def findings(self) -> dict[Finding, Codes]:
        """All that the table may show, with their cases."""
        tops = [finding for top in self.top_findings.values() for finding in top]
        return {finding: causes.cases_of(self.diagnosed, finding) for finding in tops if self.diagnosed}

    @cached_property
    def why(self) -> tuple[str, list[causes.Cause]]:
        """A title and the findings, for where nothing can be chosen."""
        if (diagnosed := self.diagnosed) is None:
            return "", []
        top = self.top_findings[self.first_query.variant]
        return causes.title(diagnosed), [causes.cause(diagnosed, finding) for finding in top]

    @cached_property
    def _diagnosis(self) -> Json | None:
        if (diagnosed := self.diagnosed) is None:
            return None
        numbers = {finding: number for number, finding in enumerate(self.findings)}
        return {
            "title": causes.title(diagnosed),
            "score": diagnosed.failures.score.name,
            "baselines": self.first_query.baselines if self.explains_regressions else None,
            "findings": [asdict(causes.cause(diagnosed, finding)) for finding in numbers],
            "top": {
                "all" if choice is None else str(choice): [numbers[finding] for finding in top]
                for choice, top in self.top_findings.items()
            },
        }

    @cached_property
    def layout(self) -> Json:
        """All that the table needs apart from its rows."""
        analysis, cases, view = self.analysis, self.analysis.results.cases, asdict(self.overview)
        for row, variant in zip(view["rows"], analysis.results.variants, strict=True):
            row |= {"source": shorten(row["source"], _LONGEST_SOURCE), "isCode": variant.is_code}
        others = [against(analysis, baseline) for baseline in range(len(view["rows"]))]
        if len(others) > _MOST_VARIANTS_AS_BASELINE:
            others = []  # The number of tests grows with its square.
        contrasts = [
            view.pop("contrast"),
            *(asdict(contrast(analysis, one)) for one in others if one and one != self.baselines),
        ]
        return view | {
            "contrasts": contrasts,
            "diagnosis": self._diagnosis,
            "query": asdict(self.first_query),
            "total": len(cases),
            "repeats": analysis.results.repeats,
            "columns": cases.columns,
            "inputs": [cases.columns.index(name) for name in _telling_inputs(analysis)],
            "expected": None if cases.expected is None else cases.columns.index(cases.expected),
            "preamble": _preamble(analysis),
            "usedColumns": analysis.results.used_columns,  # `export/saved_tables.py` edits all this JSON.
            "idColumn": cases.id_column,
            "hasIds": cases.id_column is not None,
            "groups": [[group.column, group.value] for group in analysis.groups],
            "grades": [
                {
                    "name": column.name,
                    "title": column.title,
                    "kind": column.kind,
                    "sign": 1 if column.scale.higher_is_better else -1,
                }
                for column in analysis.scores.values()
            ],
        }

    def html(self, budget: int = NOTEBOOK_BYTES, page_size: int = 10) -> str:
        """At most about `budget` bytes, as a notebook stores them."""
        code = script("embed.js")
        telling = Selector(self.analysis, [*self.findings.values()]).most_telling(self.first_query).tolist()
        parts: dict[str, Any] = {
            "view": self.overview,
            "why": self.why,
            "examples": self._examples(telling[:_MOST_STATIC_ROWS]),
            "script": code,
            # Outputs of several evalbench versions can share a notebook.
            "element": f"evalbench-{hashlib.sha256(code.encode()).hexdigest()[:8]}",
        }
        data = self.layout | {"pageSize": page_size}
        room = budget - _stored_size(render("display.html", data=inline_json(data), **parts))
        data |= self._cases_that_fit(telling, room)
        return printable(render("display.html", data=inline_json(data), **parts))

    def _cases_that_fit(self, telling: list[int], room: int) -> Json:
        """All of them whole if they fit. Otherwise long texts are cut, and then the least telling cases.

        Long traces are cut only where too few cases would be left.
        """
        limits = [(max(room, 2), sys.maxsize), (2_000, sys.maxsize), (200, sys.maxsize)]
        for attempt, (longest, most) in enumerate([*limits, (200, _MOST_SPANS_WHEN_SHORT_OF_ROOM)]):
            rows, left = Rows(self.analysis, [*self.findings.values()], longest, most), room
            cases: list[Json] = []
            pool: list[Any] = []
            for position in telling:
                case, added = rows.case(position), rows.pool.entries[len(pool) :]
                if (left := left - _stored_size(inline_json([case, added]))) < 0:
                    break
                cases.append(case)
                pool += added
            if len(cases) == len(telling) or (attempt > 0 and len(cases) >= _MOST_STATIC_ROWS):
                break
        return {"cases": sorted(cases, key=lambda case: case["position"]), "pool": pool}

    def _examples(self, cases: list[int]) -> list[list[str]]:
        """A header and a few rows, for where scripts do not run."""
        results = self.analysis.results
        columns = [*_telling_inputs(self.analysis)[:1], *filter(None, [results.cases.expected])]
        focus, variants = self.first_query.variant, results.variant_names
        if focus is not None and focus in self.baselines:
            variants = [variants[self.baselines[focus]], variants[focus]]
        table = [[*columns, *variants]]
        for case in cases:
            trials = (results.trials[results.position(case, variant)] for variant in variants)
            cells = [preview(results.cases.rows[case][column], "user") for column in columns]
            cells += [trial.error or preview(trial.output, "assistant") for trial in trials]
            table.append([shorten(cell, 160) for cell in cells])
        return table


def _telling_inputs(analysis: Analysis) -> list[str]:
    """The input columns, with prose that tells the cases apart before ids and categories."""
    cases = analysis.results.cases

    def rank(column: str) -> tuple[bool, bool]:
        sample = [as_text(row[column]) for row in cases.rows[:200]]
        return len(set(sample)) <= len(sample) / 2, not any(" " in text for text in sample)

    return sorted(cases.inputs, key=rank)


def _preamble(analysis: Analysis) -> str:
    """Whole lines that every case's main input starts with, such as few-shot examples. Previews skip them."""
    texts = [
        as_text(value) for column in _telling_inputs(analysis)[:1] for value in analysis.results.cases.column(column)
    ]
    first, last = (pick(texts, default="").splitlines(keepends=True)[:-1] for pick in (min, max))
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    return "".join(line for line, _ in shared)[:_LONGEST_SOURCE]


def _stored_size(text: str) -> int:
    return len(json.dumps(text))
