"""Filtering and sorting cases in Python, for what is too big to do in the page. `table/query.js` is its twin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalbench.analysis.changes import gains, is_flaky
from evalbench.analysis.scores import Analysis, Flags
from evalbench.analysis.units import Codes, Floats
from evalbench.views.conversations import searchable


@dataclass
class Query:
    """What the table's controls are set to. `variant` narrows the filters and the order to one variant."""

    baselines: list[int | None]
    score: str | None = None
    variant: int | None = None
    filter: str = "all"
    group: int | None = None
    search: str = ""
    sort: str = "data"
    finding: int | None = None


class Selector:
    def __init__(self, analysis: Analysis, findings: Sequence[Codes] = ()) -> None:
        self._analysis, self._findings = analysis, findings

    def select(self, query: Query) -> tuple[Codes, dict[str, int]]:
        """The matching cases in order, and how many each filter would give."""
        filters, orders = self._traits(query)
        within = np.ones(len(self._analysis.results.cases), dtype=bool)
        if query.group is not None:
            within &= np.isin(np.arange(len(within)), self._analysis.groups[query.group].cases)
        if query.finding is not None:
            within &= np.isin(np.arange(len(within)), self._findings[query.finding])
        if needle := query.search.strip().lower():
            within &= np.array([needle in text for text in self._searchable])
        cases = np.flatnonzero(within & filters[query.filter])
        ordered = cases[np.argsort(orders[query.sort][cases], kind="stable")]
        return ordered, {name: int((within & matches).sum()) for name, matches in filters.items()}

    def most_telling(self, query: Query) -> Codes:
        """Every case: regressions and failures by turns, then improvements, then the rest from the worst up."""
        filters, orders = self._traits(query)
        order = np.lexsort((orders["lowest"], orders["drop"]))
        turn = np.full(len(order), np.inf)
        for name, delay in (("improved", len(order)), ("failed", 0), ("regressed", 0)):
            members = order[filters[name][order]]
            turn[members] = np.arange(len(members)) + delay
        for cases in self._findings:
            turn[cases[:10]] = np.minimum(turn[cases[:10]], np.arange(len(cases[:10])))
        return order[np.argsort(turn[order], kind="stable")]

    def _traits(self, query: Query) -> tuple[dict[str, Flags], dict[str, Floats]]:
        analysis = self._analysis
        cases, variants, _ = analysis.results.shape
        shown = list(range(variants)) if query.variant is None else [query.variant]
        drop, gain, lowest = np.zeros(cases), np.zeros(cases), np.full(cases, np.inf)
        errors, flaky = analysis.lost.copy(), np.zeros(cases, dtype=bool)
        for column in analysis.scores.values():
            errors |= column.broken
        if query.score is not None:
            score = analysis.score(query.score)
            flaky |= is_flaky(score)[:, shown].any(axis=1)
            for variant in shown:
                lowest = np.fmin(lowest, score.per_case[:, variant] * score.sign)
                if (baseline := query.baselines[variant]) is not None:
                    change = gains(score, variant, baseline)
                    drop, gain = np.fmin(drop, change), np.fmax(gain, change)
        filters = {
            "all": np.ones(cases, dtype=bool),
            "regressed": drop < 0,
            "improved": gain > 0,
            "failed": np.asarray(errors[:, shown].any(axis=(1, 2))),
            "flaky": flaky,
        }

        def changes_first(wanted: Floats, other: Floats) -> Floats:
            """One kind of change by its size, then the other kind, then the unchanged, and last the unscored."""
            return np.select([wanted > 0, other > 0, lowest < np.inf], [-wanted, 1 / (1 + other), 2], 3)

        orders = {"drop": changes_first(-drop, gain), "gain": changes_first(gain, -drop)}
        return filters, orders | {"data": np.zeros(cases), "lowest": lowest}

    @cached_property
    def _searchable(self) -> list[str]:
        results = self._analysis.results
        texts = [
            [id, *map(searchable, row.values())] for id, row in zip(results.cases.ids, results.cases.rows, strict=True)
        ]
        for trial in results.trials:
            texts[trial.case] += [searchable(trial.output), trial.error or ""]
        return ["\n".join(parts).lower() for parts in texts]
