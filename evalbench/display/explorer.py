"""The table as a live widget, which reaches every row and hands its selection back."""

import json
from dataclasses import asdict
from functools import cached_property
from typing import Any

import anywidget
import numpy as np
import pandas as pd
import traitlets

from evalbench._util.arrays import Flags
from evalbench._util.values import printable
from evalbench.display.assets import inline_json, script
from evalbench.display.display import Display, TableOutput
from evalbench.display.explorer_state import SavedExplorer
from evalbench.display.plain_view import PlainView
from evalbench.display.rows import searched_texts
from evalbench.display.selection import Query

_LONGEST_TEXT = 200_000
_PAGE_SIZE = 10
_NO_KERNEL = "No kernel answers the explorer, so this is the plain table. After a restart, run its cell again."


class Explorer(anywidget.AnyWidget):
    """The interactive table, with every case. `selection` has the chosen cases as a DataFrame.

    `picked` has the positions of the ticked cases. Set it to `[]` to clear them.
    """

    _esm = script("display/table/explorer.js")
    table = traitlets.Dict().tag(sync=True)
    query = traitlets.Dict().tag(sync=True)
    picked = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self, display: Display, saved: SavedExplorer | None = None) -> None:
        query, picked = saved.load() if saved else (display.first_query, [])
        super().__init__(table=_sendable(display.layout | {"pageSize": _PAGE_SIZE}), query=asdict(query), picked=picked)
        self._display, self._plain_view = display, PlainView(self, _NO_KERNEL)
        self.on_msg(self._answer)
        if saved:
            self.observe(lambda change: saved.save(Query(**self.query), self.picked), ["query", "picked"])

    @property
    def selection(self) -> pd.DataFrame:
        """The trials on show, as rows of `exp.df`: those of the cases that the filters and the search let through.

        If any of these cases are ticked, it has only those. If a variant is chosen, it has that and its baseline.
        """
        query = Query(**self.query)
        analysis = self._display.analysis
        cases = self._display.selector.select(query, self._found(query))
        if (is_ticked := np.isin(cases, self.picked)).any():
            cases = cases[is_ticked]
        positions = np.arange(len(analysis.results.trials)).reshape(analysis.results.shape)
        return analysis.frame.take(positions[cases][:, query.shown].ravel())

    def _found(self, query: Query) -> Flags | bool:
        if not (needle := query.search.strip().lower()):
            return True
        parts = [0, *(variant + 1 for variant in query.shown)]
        return np.array([any(needle in texts[part] for part in parts) for texts in self._texts])

    @cached_property
    def _texts(self) -> list[list[str]]:
        return list(searched_texts(self._display.analysis))

    def _answer(self, widget: Any, message: dict[str, Any], buffers: Any) -> None:
        display = self._display
        query = Query(**message["query"])
        found = self._found(query)
        rows = display.rows(_LONGEST_TEXT)
        cases = display.selector.select(query, found)
        counts = display.selector.counts(query, found)
        shown = cases[message["offset"] :][: message["limit"]].tolist()
        page = {
            "counts": counts,
            "totals": counts,
            "ticked": int(np.isin(cases, message["picked"]).sum()),
            "cases": list(rows.cases(shown, display.traits.of_cases(shown))),
            "pool": rows.pool.entries,
        }
        self.send({"id": message["id"], "page": _sendable(page)})

    def _ipython_display_(self) -> None:
        self._plain_view.show(TableOutput(self._display), "Explorer")


def _sendable(data: dict[str, Any]) -> Any:
    return json.loads(printable(inline_json(data)))
