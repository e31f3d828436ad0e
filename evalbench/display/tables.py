"""A few sentences and small tables, for results that need no more."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from evalbench._util.addresses import HIDDEN, URL, without_addresses
from evalbench._util.printing import Printable
from evalbench._util.reportable import Reportable, ReportOptions
from evalbench._util.secrets import redact
from evalbench.display.banner import Tone, banner_html, folded_html, result_html


class Sheet(Printable, Reportable):
    """Shows its sentences and then its tables, in a notebook and in a terminal.

    A notebook has two sentences in a banner, then the `_picture` or else the first table, and the rest folded.
    """

    _tone: Tone = "neutral"

    @abstractmethod
    def _sentences(self) -> Iterable[str]: ...

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        return {}

    def _picture(self) -> str:
        """HTML that quotes no data."""
        return ""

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
        return self._html(list(map(without_addresses, sentences)), renamed)

    def _repr_html_(self) -> str:
        return self._html(list(self._sentences()), self._tables())

    def _html(self, sentences: list[str], tables: Mapping[str, pd.DataFrame]) -> str:
        grids = {title: table.to_html(max_rows=60, max_cols=30, border=0) for title, table in tables.items()}
        picture = self._picture()
        if grids and not picture:
            title = next(iter(grids))
            picture = f'<p><strong>{escape(title)}</strong></p><div style="overflow-x:auto">{grids.pop(title)}</div>'
        parts = [banner_html(self._tone, *sentences[:2]), picture]
        parts += [folded_html(title, grid) for title, grid in grids.items()]
        if sentences[2:]:
            parts.append(folded_html("Details", "".join(f"<p>{escape(text)}</p>" for text in sentences[2:])))
        return result_html(parts)

    def __repr__(self) -> str:
        shown = (f"{title}\n{table.to_string(max_rows=60, max_cols=30)}" for title, table in self._tables().items())
        return redact("\n\n".join(filter(None, ["\n".join(self._sentences()), *shown])))


def _without_urls(label: object) -> object:
    """A grid names its variants after their models."""
    return URL.sub(HIDDEN, label) if isinstance(label, str) else label


def rows_html(rows: list[list[str]]) -> str:
    """A table of texts, whose first row is its header."""
    cells = (
        "".join(f'<{tag} dir="auto" style="text-align:start;padding:.3em .6em">{escape(cell)}</{tag}>' for cell in row)
        for tag, row in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f'<table style="table-layout:auto;width:max-content;max-width:max(100%,50em);margin-left:0">{body}</table>'
