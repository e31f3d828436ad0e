"""What the explorer remembers in the store, by names and ids that still hold once the experiment has grown."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalbench.display.display import Display
from evalbench.display.selection import Query
from evalbench.errors import StoreError
from evalbench.store.opening import open_store
from evalbench.store.widgets import WidgetStates


class SavedExplorer:
    """An experiment and each of its comparisons have a state of their own."""

    def __init__(self, display: Display, store: Path, run_ids: Sequence[str]) -> None:
        results = display.analysis.results
        self._display = display
        self._ids = results.cases.ids
        self._variants = results.variant_names
        self._states = WidgetStates(open_store(store), "explorer")
        compared = f" against {display.contrasts[0].label}" * display.explains_regressions
        self._name = " ".join(run_ids) + compared

    def load(self) -> tuple[Query, list[int]]:
        """The query and the ticked cases. What is no longer there goes back to its default."""
        display = self._display
        first = self._display.first_query
        if (state := self._states.get(self._name)) is None:
            return first, []
        query = replace(
            first,
            baselines=next(
                (one.baselines for one in display.contrasts if one.label == state["baseline"]), first.baselines
            ),
            score=state["score"] if state["score"] in display.analysis.numeric_scores else first.score,
            variant=self._variants.index(state["variant"]) if state["variant"] in self._variants else None,
            facets={one.kind: one.name for one in display.traits.facets if state["facets"].get(one.kind) == one.label},
            **{name: state[name] for name in ("filter", "search", "sort")},
        )
        ticked = set(state["ticked"])
        return query, [case for case, id in enumerate(self._ids) if id in ticked]

    def save(self, query: Query, picked: list[int]) -> None:
        display = self._display
        state = vars(query) | {
            "baseline": next((one.label for one in display.contrasts if one.baselines == query.baselines), None),
            "variant": None if query.variant is None else self._variants[query.variant],
            "facets": {one.kind: one.label for one in display.traits.facets if one.name in query.facets.values()},
            "ticked": [self._ids[case] for case in picked if 0 <= case < len(self._ids)],
        }
        with suppress(StoreError):  # A read-only store can still be explored.
            self._states.put(self._name, state)
