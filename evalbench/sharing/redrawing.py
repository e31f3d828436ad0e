"""An output of a saved notebook, drawn again under a report's options."""

from pathlib import Path

from evalbench._util.reportable import Recipe, ReportCopy, ReportOptions
from evalbench.cascades.wording import leaderboard_advice
from evalbench.diagnosis.diagnosis import shared_diagnosis_html
from evalbench.diagnosis.top_findings import DiagnosedDisplay
from evalbench.display.charts.output import ChartOutput
from evalbench.display.charts.request import ChartRequest
from evalbench.display.display import Display, TableOutput
from evalbench.display.origins import reopen
from evalbench.errors import EvalbenchError, NotFound

QUOTES_HIDDEN_DATA = "it can show a hidden column or an address"


def redraw(copy: ReportCopy, options: ReportOptions, store: Path) -> str:
    """Raises an `EvalbenchError` that says why, if the output cannot be shown under these options."""
    is_allowed = copy.options == ReportOptions() and not options.hides(copy.quotes)
    lacks_code = options.code and copy.recipe is not None and copy.recipe["kind"] == "table"
    if copy.options == options or (is_allowed and not lacks_code):
        html = copy.html
    elif copy.recipe is None:
        html = copy.without_data
    else:
        try:
            html = _follow(copy.recipe, options, store)
        except EvalbenchError:
            if not is_allowed:
                raise
            html = copy.html
    if html is None:
        raise NotFound(QUOTES_HIDDEN_DATA)
    return html


def _follow(recipe: Recipe, options: ReportOptions, store: Path) -> str | None:
    analysis = reopen(recipe["origin"], store)
    arguments = recipe["arguments"]
    baselines = dict(recipe["baselines"])
    if recipe["kind"] == "table":
        display = DiagnosedDisplay(analysis, baselines, **arguments, advice=leaderboard_advice)
        return TableOutput(display, recipe["budget"])._report_html(options)
    if recipe["kind"] == "diagnosis":
        return shared_diagnosis_html(analysis, baselines or None, options, **arguments)
    request = ChartRequest(Display(analysis, baselines), **arguments)
    return ChartOutput(request.draw(), analysis.results.cases.columns, request.draw)._report_html(options)
