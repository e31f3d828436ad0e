"""The table as a live widget, which reaches every row and hands its selection back."""

import json
from typing import Any

import anywidget
import pandas as pd
import traitlets

from evalbench._util.values import printable
from evalbench.views.assets import inline_json, script
from evalbench.views.display import Display
from evalbench.views.rows import Rows
from evalbench.views.selection import Query, Selector

_LONGEST_TEXT = 200_000
_PAGE_SIZE = 10


class Explorer(anywidget.AnyWidget):
    """The interactive table, with every case. `selection` has the chosen cases as a DataFrame."""

    _esm = script("explorer.js")
    table = traitlets.Dict().tag(sync=True)
    picked = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self, display: Display) -> None:
        super().__init__(table=_sendable(display.layout | {"pageSize": _PAGE_SIZE}))
        self._display, self._query = display, display.first_query
        self._selector = Selector(display.analysis, [*display.findings.values()])
        self.on_msg(self._answer)

    @property
    def selection(self) -> pd.DataFrame:
        """The trials of the ticked cases or, if none is ticked, of all that the filters and search let through."""
        cases = self.picked or self._selector.select(self._query)[0].tolist()
        _, variants, repeats = self._display.analysis.results.shape
        size = variants * repeats
        return self._display.analysis.frame.take([case * size + trial for case in cases for trial in range(size)])

    def _answer(self, widget: Any, message: dict[str, Any], buffers: Any) -> None:
        self._query = Query(**message["query"])
        cases, counts = self._selector.select(self._query)
        shown = cases[message["offset"] :][: message["limit"]].tolist()
        rows = Rows(self._display.analysis, [*self._display.findings.values()], _LONGEST_TEXT)
        page = {"counts": counts, "cases": [*map(rows.case, shown)], "pool": rows.pool.entries}
        self.send({"id": message["id"], "page": _sendable(page)})

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        """With the self-contained table alongside, for exports and viewers that have no widgets."""
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return data | {"text/html": self._display.html(), "text/plain": "Explorer"}, metadata


def _sendable(data: dict[str, Any]) -> Any:
    return json.loads(printable(inline_json(data)))
