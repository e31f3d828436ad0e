"""What experiments and comparisons share: how they are shown, charted and reported."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalbench._util.files import require_replaceable, write_text
from evalbench._util.printing import Printable
from evalbench._util.secrets import redact
from evalbench.core.results import Results
from evalbench.display.charts.request import ChartKind, ChartRequest
from evalbench.display.display import Display, TableOutput
from evalbench.display.text import overview_text
from evalbench.withholding.withheld import require_columns

if TYPE_CHECKING:
    from evalbench.display.explorer import Explorer


class Viewable(Printable, ABC):
    _store: Path | None

    @property
    @abstractmethod
    def _display(self) -> Display: ...

    @property
    def _runs(self) -> Sequence[Results]:
        """The runs that it shows."""
        return [self._display.analysis.results]

    def explore(self) -> "Explorer":
        """The interactive table as a live widget: it reaches every case, and hands the selection back.

            table = exp.explore()
            table                  # filter, search, tick cases
            table.selection        # in a later cell: their trials as a DataFrame

        Its filters and ticks are saved. Unlike the default table, it needs a running kernel and has no size limit.
        """
        from evalbench.display.explorer import Explorer
        from evalbench.display.explorer_state import SavedExplorer

        ids = [run.id for run in self._runs]
        display = replace(self._display, reads_all=True)
        return Explorer(display, SavedExplorer(display, self._store, ids) if self._store else None)

    def chart(
        self, kind: ChartKind = "scores", *, score: str | None = None, by: str | None = None, field: str | None = None
    ) -> Any:
        """Draw an Altair chart, which works offline and which you can edit.

        Args:
            kind: What to draw.

                - `"scores"`: means with intervals.
                - `"differences"`: paired changes from the baseline.
                - `"distribution"`: histograms, or shares of pass and fail or of labels.
                - `"slices"`: a heatmap of changes by group.
                - `"cost"` or `"latency"`: quality against cost or latency, with the Pareto frontier.
                - `"confusion"`: expected against predicted labels.
                - `"history"`: the saved runs of this name over time, on the cases that they share.
            score: The score to draw; by default all of them, or the primary one where only one fits.
                `"distribution"` also takes `"latency"`, `"cost"` and `"tokens"`.
            by: For `"slices"`, the column to group by.
            field: For `"confusion"`, a dotted path to the label in a structured output.
        """
        names = [run.name for run in self._runs]
        return ChartRequest(self._display, kind, score, by, field, names, self._store).chart()

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        note: str | None = None,
        variants: Sequence[str] | None = None,
        volume: int | None = None,
        columns: Sequence[str] | None = None,
        code: bool = False,
    ) -> Path:
        """Write a report: one file with the interactive table and charts, which needs no network.

        With any of the first four options, it opens with one page for a reader who decides: the recommendation, what
        it saves, how much worse it could be, and examples. The table and charts are then folded below.

        Args:
            title: The page's heading, such as the question that is to be decided.
            note: Your own words for the reader, as plain text.
            variants: Show only these. The first is the baseline.
            volume: How many requests there are in a month, to give costs for a month.
            columns: The data columns to include; by default, all. Outputs and scores always go in. Prompts, reasons,
                errors and traces can quote a hidden column, so they are hidden too, unless you also list `"prompt"`,
                `"reason"`, `"error"`, `"tool_calls"` or `"logged"`.
            code: Include tracebacks, and the source of functions as it is written.
        """
        from evalbench.sharing.decision import Reader
        from evalbench.sharing.report import reader_report_html, report_html

        target = Path(path).expanduser()
        require_replaceable(target)
        shown = self._shared_display(columns, code=code)
        reader = Reader(title, note, volume)
        if reader == Reader() and variants is None:
            return write_text(target, report_html(shown))
        return write_text(target, reader_report_html(self._display, reader, variants, columns, code=code))

    def _shared_display(self, columns: Sequence[str] | None, *, code: bool = False) -> Display:
        """The display of what may leave the machine."""
        analysis = self._display.analysis
        require_columns(columns, analysis.results.cases.columns, analysis.scores, "columns=")
        return self._display.shared(columns, code=code)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return TableOutput(self._display)._repr_mimebundle_()

    def _repr_html_(self) -> str:
        return self._display.html()

    def __repr__(self) -> str:
        return redact(overview_text(self._display.overview, *self._display.why))
