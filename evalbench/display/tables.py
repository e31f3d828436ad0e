"""A few sentences and small tables, for results that need no more."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from evalbench._util.addresses import HIDDEN, URL, without_addresses
from evalbench._util.printing import Printable
from evalbench._util.reportable import Reportable, ReportOptions
from evalbench._util.secrets import redact
from evalbench.display.banner import Tone, banner_html, folded_html


class Sheet(Printable, Reportable):
    """Shows its sentences and then its tables, in a notebook and in a terminal.

    With a `_tone`, a notebook has the first two sentences in a banner, then the first table, and the rest folded.
    """

    _tone: Tone | None = None

    def _sentences(self) -> Iterable[str]:
        return ()

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        return {}

    def _sentences_without_data(self) -> Iterable[str]:
        """What a report keeps of it when it hides something that this quotes."""
        return ()

    def _report_html(self, options: ReportOptions) -> str | None:
        if not options.hides(self._quotes()):
            sentences = list(self._sentences())
            tables = self._tables()
        elif sentences := list(self._sentences_without_data()):
            tables = {}
        else:
            return None
        renamed = {title: table.rename(index=_without_urls) for title, table in tables.items()}
        return _sheet_html(map(without_addresses, sentences), renamed, self._tone)

    def _repr_html_(self) -> str:
        return _sheet_html(self._sentences(), self._tables(), self._tone)

    def __repr__(self) -> str:
        shown = (f"{title}\n{table.to_string(max_rows=60, max_cols=30)}" for title, table in self._tables().items())
        return redact("\n\n".join(filter(None, ["\n".join(self._sentences()), *shown])))


def _sheet_html(sentences: Iterable[str], tables: Mapping[str, pd.DataFrame], tone: Tone | None) -> str:
    said = list(sentences)
    paragraphs = [f"<p>{escape(sentence)}</p>" for sentence in said]
    grids = []
    for title, table in tables.items():
        cells = table.to_html(max_rows=60, max_cols=30)
        grids.append(f'<p><strong>{escape(title)}</strong></p><div style="overflow-x:auto">{cells}</div>')
    parts = paragraphs + grids
    if tone is not None:
        parts = [banner_html(tone, *said[:2]), *grids[:1]]
        if rest := paragraphs[2:] + grids[1:]:
            parts.append(folded_html("Details", "".join(rest)))
    return redact(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')


def _without_urls(label: object) -> object:
    """A grid names its variants after their models."""
    return URL.sub(HIDDEN, label) if isinstance(label, str) else label


def rows_html(rows: list[list[str]]) -> str:
    """A table of texts, whose first row is its header."""
    cells = (
        "".join(f'<{tag} style="text-align:left;padding:.3em .6em">{escape(cell)}</{tag}>' for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    return f'<table style="table-layout:auto;margin-left:0">{"".join(f"<tr>{row}</tr>" for row in cells)}</table>'
