"""The default display: static HTML, which one inline script turns into the interactive table."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import number
from evalbench._util.media import Media, map_media
from evalbench._util.reportable import Recipe, ReportOptions
from evalbench._util.values import as_text, printable, shorten
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Baselines, against
from evalbench.analysis.passes import Passes
from evalbench.display.assets import inline_json, render, script
from evalbench.display.causes import Cause, Causes
from evalbench.display.conversations import preview
from evalbench.display.origins import AnalysisOutput, recipe
from evalbench.display.overview import Contrast, Overview, VerdictLine, contrast, overview
from evalbench.display.pool import Json
from evalbench.display.rows import SEARCHED, Rows
from evalbench.display.selection import Query, Selector
from evalbench.display.text import effect_sentences, means_table
from evalbench.display.traits import FILTERS, ORDERS, Traits
from evalbench.withholding.shareable import shared_analysis
from evalbench.withholding.withheld import without_names

NOTEBOOK_BYTES = 900_000
_MOST_VARIANTS_AS_BASELINE = 8
_MOST_VARIANTS_SIDE_BY_SIDE = 4
_MOST_STATIC_ROWS = 5
_MOST_SPANS_WHEN_SHORT_OF_ROOM = 100
_LONGEST_SOURCE = 20_000
_LONGEST_SHARED_LINE = 60
_LEAST_BYTES_OF_A_TRIAL = 40


@dataclass
class Display:
    """An experiment or a comparison, ready to be shown. `remarks` go above the usual warnings.

    `focus` is a variant whose cases to show at first, beside its baseline's alone. With `ranks`, many variants get
    a leaderboard. With `explains_regressions`, the findings are about those and not about failures. `advice` gives
    what the primary score's leaderboard says about cost. With `reads_all`, findings never come from a sample.
    """

    analysis: Analysis
    baselines: Baselines
    remarks: Sequence[str] = ()
    focus: int | None = None
    ranks: bool = False
    explains_regressions: bool = False
    advice: Callable[[Analysis], str] | None = None
    reads_all: bool = False

    @cached_property
    def overview(self) -> Overview:
        view = overview(self.analysis, self.baselines, self.remarks, ranks=self.ranks)
        if view.leaderboard and self.advice and (advice := self.advice(self.analysis)):
            view.notes.insert(0, advice)
        return view

    @property
    def banners(self) -> list[VerdictLine]:
        """For where nothing can be chosen."""
        primary = self.analysis.primary
        return self.overview.banners(self.overview.contrast, primary.name if primary else None)

    @cached_property
    def first_query(self) -> Query:
        primary = self.analysis.primary
        sort = "data" if primary is None else "drop" if self.baselines else "lowest"
        focus = self.focus
        if focus is None and len(self.overview.rows) > _MOST_VARIANTS_SIDE_BY_SIDE:
            by_interest = [line.variant for line in self.banners] + [place.variant for place in self.overview.places]
            focus = next((variant for variant in by_interest if variant in self.baselines), None)
        return Query(self.overview.contrast.baselines, primary.name if primary else None, focus, sort=sort)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """One for each choice of baseline, starting with the given one."""
        variants = len(self.overview.rows)
        # The number of tests grows with its square.
        others = [against(self.analysis, at) for at in range(variants) if variants <= _MOST_VARIANTS_AS_BASELINE]
        return [
            self.overview.contrast,
            *(contrast(self.analysis, one) for one in others if one and one != self.baselines),
        ]

    @cached_property
    def causes(self) -> Causes | None:
        """`DiagnosedDisplay` has some."""
        return None

    def explained(self, variant: int | None) -> list[int]:
        """The variants whose findings are shown when this one is chosen."""
        return list(range(len(self.overview.rows))) if variant is None else [variant]

    @property
    def why(self) -> tuple[str, list[Cause]]:
        """A title and the findings, for where nothing can be chosen."""
        return (self.causes.title, self.causes.top[self.first_query.variant]) if self.causes else ("", [])

    @cached_property
    def traits(self) -> Traits:
        findings = [(one.sentence, one.cases) for one in self.causes.all] if self.causes else []
        return Traits(self.analysis, [one.baselines for one in self.contrasts], findings)

    @cached_property
    def selector(self) -> Selector:
        return Selector(self.traits)

    @cached_property
    def layout(self) -> Json:
        """All that the table needs apart from its rows. `table/types.d.ts` describes it."""
        analysis = self.analysis
        cases = self.analysis.results.cases
        view = asdict(self.overview)
        for row in view["rows"]:
            row["source"] = shorten(row["source"], _LONGEST_SOURCE)
        del view["contrast"]
        return view | {
            "contrasts": [*map(self._contrast, self.contrasts)],
            "diagnosis": self.causes and self._diagnosis(self.causes),
            "query": asdict(self.first_query),
            "total": len(cases),
            "isShared": analysis.is_shared,
            "repeats": analysis.results.repeats,
            "columns": cases.columns,
            "inputs": [cases.columns.index(name) for name in telling_inputs(analysis)],
            "expected": None if cases.expected is None else cases.columns.index(cases.expected),
            "preamble": self._preamble[1],
            "hasIds": cases.id_column is not None,
            "traits": [[one.name, one.score, one.variant, one.baseline] for one in self.traits.all],
            "facets": [*map(asdict, self.traits.facets)],
            "filters": FILTERS,
            "orders": ORDERS,
            "searched": SEARCHED,
            "grades": [
                {
                    "name": column.name,
                    "title": column.title,
                    "kind": column.kind,
                    "hasMean": column.name in analysis.numeric_scores,
                    "sign": 1 if column.scale.higher_is_better else -1,
                    "wrong": _wrong(analysis, column.name),
                }
                for column in analysis.scores.values()
            ],
        }

    def shared(self, columns: Sequence[str] | None, *, code: bool) -> "Display":
        """The display of what may leave the machine."""
        analysis = shared_analysis(self.analysis, columns, code=code)
        remarks = [without_names(without_addresses(text), analysis.hidden_columns) for text in self.remarks]
        return replace(self, analysis=analysis, remarks=remarks)

    def rows(self, longest: int, most: int = sys.maxsize) -> Rows:
        return Rows(self.analysis, self._preamble, longest, most)

    def html(self, budget: int = NOTEBOOK_BYTES, page_size: int = 10) -> str:
        """At most about `budget` bytes, as a notebook stores them."""
        code = script("display/table/embed.js")
        telling = self.selector.most_telling(self.first_query).tolist()
        parts: dict[str, Any] = {
            "view": self.overview,
            "banners": self.banners,
            "means": means_table(self.overview),
            "effects": list(effect_sentences(self.overview)),
            "why": self.why,
            "is_shared": self.analysis.is_shared,
            "examples": self._examples(telling[:_MOST_STATIC_ROWS]),
            "script": code,
            # Outputs of several evalbench versions can share a notebook.
            "element": f"evalbench-{hashlib.sha256(code.encode()).hexdigest()[:8]}",
        }
        data: Json = self.layout | {"pageSize": page_size, "totals": self._totals()}
        room = budget - _stored_size(render("display/templates/display.html", data=inline_json(data), **parts))
        cases, pool = self._cases_that_fit(telling, room)
        if len(cases) == len(telling):
            data["totals"] = []
        whole = f'{inline_json(data | {"pool": pool}).removesuffix("}")},"cases":[{",".join(cases)}]}}'
        return printable(render("display/templates/display.html", data=whole, **parts))

    @property
    def _variant_choices(self) -> list[int | None]:
        variants = len(self.overview.rows)
        return [None, *range(variants)] if variants > 2 or self.focus is not None else [None]

    @cached_property
    def _preamble(self) -> tuple[str, str]:
        """The main input, and what all its cells start with, such as few-shot examples. Previews skip that."""
        column = next(iter(telling_inputs(self.analysis)), "")
        cells = self.analysis.results.cases.column(column) if column else []
        ends = zip(min(cells), max(cells), strict=False) if {type(cell) for cell in cells} == {str} else ()
        shared = "".join(pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], ends))[:_LONGEST_SOURCE]
        is_whole = shared in cells
        line = (shared[:-1] if is_whole else shared).rfind("\n") + 1
        # A long shared line goes too, up to a space or a Chinese full stop, unless that could split media's name.
        word = max(map(shared.rfind, " 。")) + 1
        return column, shared[
            : word if word - line > _LONGEST_SHARED_LINE and not (is_whole or "<" in shared[line:]) else line
        ]

    @cached_property
    def _finding_facets(self) -> dict[Cause, str]:
        names = (facet.name for facet in self.traits.facets if facet.kind == "Finding")
        return dict(zip(self.causes.all if self.causes else (), names, strict=True))

    def _contrast(self, one: Contrast) -> Json:
        """Its headlines are the banners for each score."""
        banners = {name: [*map(asdict, self.overview.banners(one, name))] for name in self.overview.scores}
        return asdict(one) | {"headlines": banners}

    def _diagnosis(self, found: Causes) -> Json:
        names = self._finding_facets
        return {
            "title": found.title,
            "score": found.score,
            "baselines": self.first_query.baselines if self.explains_regressions else None,
            "findings": {name: vars(one) | {"cases": len(one.cases)} for one, name in names.items()},
            "top": {"all" if at is None else at: [names[one] for one in top] for at, top in found.top.items()},
        }

    def _totals(self) -> list[Any]:
        """The counts among all the cases, for a page that holds only some of them."""
        rows = []
        for at, query in self._counted_queries():
            facet = next(iter(query.facets.values()), None)
            rows.append([at, query.score, query.variant, facet, list(self.selector.counts(query).values())])
        return rows

    def _counted_queries(self) -> Iterator[tuple[int, Query]]:
        """Each baseline, score and variant; each facet in the first view; and where alerts and findings lead."""
        first = self.first_query
        named = {facet.label: facet.name for facet in self.traits.facets if facet.column}
        for at, one in enumerate(self.contrasts):
            for score in dict.fromkeys([first.score, *(score.name for score in self.analysis.directed)]):
                yield from ((at, Query(one.baselines, score, variant)) for variant in self._variant_choices)
            for alert in (alert for alert in one.alerts if alert.column is not None):
                variant = alert.variant if alert.variant in self._variant_choices else None
                yield (
                    at,
                    Query(
                        one.baselines, first.score, variant, facets={"Slice": named[f"{alert.column}: {alert.value}"]}
                    ),
                )
        for facet in self.traits.facets:
            yield 0, replace(first, facets={facet.kind: facet.name})
        for variant, top in self.causes.top.items() if self.causes else ():
            for name in map(self._finding_facets.__getitem__, top):
                yield 0, replace(first, variant=variant, facets={"Finding": name})

    def _cases_that_fit(self, telling: list[int], room: int) -> tuple[list[str], list[Any]]:
        """Their JSON and their pool. If they do not all fit, long texts are cut, and then the least telling cases.

        Long traces are cut only where too few cases would be left.
        """
        _, variants, repeats = self.analysis.results.shape
        traits = self.traits.of_cases(telling[: max(room, 0) // (_LEAST_BYTES_OF_A_TRIAL * variants * repeats)])
        limits = [(max(room, 2), sys.maxsize), (2_000, sys.maxsize), (200, sys.maxsize)]
        for attempt, (longest, most) in enumerate([*limits, (200, _MOST_SPANS_WHEN_SHORT_OF_ROOM)]):
            if attempt == 0 and len(traits) < len(telling):
                continue
            rows = self.rows(longest, most)
            left = room
            cases: dict[int, str] = {}
            pool: list[Any] = []
            for case in rows.cases(telling, traits):
                added = rows.pool.entries[len(pool) :]
                text = inline_json(case)
                left -= _stored_size(f"[{text},{inline_json(added)}]")
                if left < 0:
                    break
                cases[case["position"]] = text
                pool += added
            if len(cases) == len(telling) or (attempt > 0 and len(cases) >= _MOST_STATIC_ROWS):
                break
        return [cases[position] for position in sorted(cases)], pool

    def _examples(self, cases: list[int]) -> list[list[str]]:
        """A header and a few rows, for where scripts do not run."""
        results = self.analysis.results
        columns = [*telling_inputs(self.analysis)[:1], *filter(None, [results.cases.expected])]
        focus = self.first_query.variant
        variants = results.variant_names
        if focus is not None and focus in self.baselines:
            variants = [variants[self.baselines[focus]], variants[focus]]
        table = [[*columns, *variants]]
        for case in cases:
            trials = (results.trials[results.position(case, variant)] for variant in variants)
            cells = [preview(results.cases.values[column][case], "user") for column in columns]
            if preamble := self._preamble[1]:
                cells[0] = "… " + cells[0].removeprefix(preamble)
            cells += [trial.error or preview(trial.output, "assistant") for trial in trials]
            table.append([shorten(cell, 160) for cell in cells])
        return table


@dataclass
class TableOutput(AnalysisOutput):
    """A display as the output of a cell."""

    display: Display
    budget: int = NOTEBOOK_BYTES

    def _repr_html_(self) -> str:
        return self.display.html(self.budget)

    def _reported(self) -> Analysis:
        return self.display.analysis

    def _report_html(self, options: ReportOptions) -> str:
        return self.display.shared(options.columns, code=options.code).html(self.budget)

    def _recipe(self) -> Recipe:
        display = self.display
        arguments = {name: getattr(display, name) for name in ("remarks", "focus", "ranks", "explains_regressions")}
        return recipe("table", display.analysis, display.baselines, arguments) | {"budget": self.budget}


def telling_inputs(analysis: Analysis) -> list[str]:
    """The input columns, with prose that tells the cases apart before ids and categories, and media last."""
    cases = analysis.results.cases

    def rank(column: str) -> tuple[bool, bool, bool]:
        sample = [as_text(row[column]) for row in cases.rows[:200]]
        media: list[Media] = []
        map_media([row[column] for row in cases.rows[:200]], media.append)
        return bool(media), len(set(sample)) <= len(sample) / 2, not any(" " in text for text in sample)

    return sorted(cases.inputs, key=rank)


def _wrong(analysis: Analysis, name: str) -> str | None:
    """What the filter for a score's wrong answers is called, if it tells them apart."""
    score = analysis.numeric_scores.get(name)
    if score is None or score.is_custom_metric:
        return None
    side = "Under" if score.sign > 0 else "Over"
    return "Wrong" if score.is_pass_fail else f"{side} {number(Passes(analysis, score).pass_mark)}"


def _stored_size(text: str) -> int:
    return len(json.dumps(text))
