"""A few sentences and small tables, for results that need no more."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from evalbench._util.printing import Printable


class Sheet(Printable):
    """Shows its sentences and then its tables, in a notebook and in a terminal."""

    def _sentences(self) -> Iterable[str]:
        return ()

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        return {}

    def _repr_html_(self) -> str:
        parts = [f"<p>{escape(sentence)}</p>" for sentence in self._sentences()]
        for title, table in self._tables().items():
            parts.append(f"<p><strong>{escape(title)}</strong></p>{table.to_html(max_rows=60, max_cols=30)}")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def __repr__(self) -> str:
        shown = (f"{title}\n{table.to_string(max_rows=60, max_cols=30)}" for title, table in self._tables().items())
        return "\n\n".join(filter(None, ["\n".join(self._sentences()), *shown]))


def rows_html(rows: list[list[str]]) -> str:
    """A table of texts, whose first row is its header."""
    cells = (
        "".join(f'<{tag} style="text-align:left;padding:.3em .6em">{escape(cell)}</{tag}>' for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    return f'<table style="table-layout:auto;margin-left:0">{"".join(f"<tr>{row}</tr>" for row in cells)}</table>'
