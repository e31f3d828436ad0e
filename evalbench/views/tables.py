"""A few sentences and small tables, for results that need no more."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd


def sheet_html(sentences: Iterable[str], tables: Mapping[str, pd.DataFrame]) -> str:
    parts = [f"<p>{escape(sentence)}</p>" for sentence in sentences]
    parts += [
        f"<p><strong>{escape(title)}</strong></p>{table.to_html(max_rows=60, max_cols=30)}"
        for title, table in tables.items()
    ]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def sheet_text(sentences: Iterable[str], tables: Mapping[str, pd.DataFrame]) -> str:
    shown = (f"{title}\n{table.to_string(max_rows=60, max_cols=30)}" for title, table in tables.items())
    return "\n\n".join(filter(None, ["\n".join(sentences), *shown]))
