"""Applying a query to the traits of all the cases. `table/cases/query.js` does the same to those in a page."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.display.traits import FILTERS, ORDERS, Trait, Traits


@dataclass
class Query:
    """What the table's controls are set to. `facets` has the name of at most one of each kind."""

    baselines: list[int | None]
    score: str | None = None
    variant: int | None = None
    filter: str = "all"
    facets: dict[str, str] = field(default_factory=dict)
    search: str = ""
    sort: str = "data"

    @property
    def shown(self) -> list[int]:
        """The variants on show: all of them, or one beside its baseline."""
        if self.variant is None:
            return list(range(len(self.baselines)))
        return [one for one in (self.baselines[self.variant], self.variant) if one is not None]

    def admits(self, trait: Trait) -> bool:
        return (
            trait.score in (None, self.score)
            and (trait.variant is None or self.variant in (None, trait.variant))
            and (trait.variant is None or trait.baseline in (None, self.baselines[trait.variant]))
        )


class Selector:
    def __init__(self, traits: Traits) -> None:
        self._traits = traits
        self._named: dict[str, list[Trait]] = defaultdict(list)
        for trait in traits.all:
            self._named[trait.name].append(trait)

    def select(self, query: Query, found: Flags | bool = True) -> Codes:
        """The matching cases in order, of those that the search `found`."""
        cases = np.flatnonzero(self._within(query, found) & (query.filter == "all" or self._has(query.filter, query)))
        keys = [-self._sizes(name, query)[cases] for name in reversed(ORDERS[query.sort])]
        return cases[np.lexsort([cases, *keys])]

    def counts(self, query: Query, found: Flags | bool = True) -> dict[str, int]:
        """How many cases each filter would give."""
        within = self._within(query, found)
        return {"all": int(within.sum())} | {name: int((within & self._has(name, query)).sum()) for name in FILTERS}

    def most_telling(self, query: Query) -> Codes:
        """Every case. The filters and the findings take turns, in which regressions come most often."""
        order = self.select(Query(query.baselines, query.score, query.variant, sort="drop"))
        paces = {"regressed": 1, "errors": 2, "wrong": 5, "improved": 5, "flaky": 10}
        paces |= {facet.name: 5 for facet in self._traits.facets if facet.kind == "Finding"}
        turn = np.full(self._traits.size, np.inf)
        for name, pace in paces.items():
            members = order[self._has(name, query)[order]]
            turn[members] = np.minimum(turn[members], np.arange(len(members)) * pace + pace - 1)
        return order[np.argsort(turn[order], kind="stable")]

    def _within(self, query: Query, found: Flags | bool) -> Flags:
        within = np.full(self._traits.size, found)
        for name in query.facets.values():
            within &= self._has(name, query)
        return within

    def _has(self, name: str, query: Query) -> Flags:
        flags = np.zeros(self._traits.size, dtype=bool)
        for trait in filter(query.admits, self._named[name]):
            flags[trait.cases] = True
        return flags

    def _sizes(self, name: str, query: Query) -> Floats:
        """For each case, the largest among the traits of that name."""
        sizes = np.zeros(self._traits.size)
        for trait in filter(query.admits, self._named[name]):
            sizes[trait.cases] = np.maximum(sizes[trait.cases], trait.sizes)
        return sizes
