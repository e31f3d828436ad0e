"""One offline HTML file with the table and the charts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from evalbench._util.values import printable
from evalbench.display.assets import render
from evalbench.display.charts import distributions, heatmaps, intervals
from evalbench.display.charts.output import as_svg, themed
from evalbench.display.display import Display
from evalbench.errors import UsageError

REPORT_BYTES = 50_000_000


def report_html(display: Display) -> str:
    results = display.analysis.results
    created = datetime.fromisoformat(results.created).strftime("%Y-%m-%d at %H:%M UTC")
    table = display.html(REPORT_BYTES, page_size=20)
    return printable(
        render("sharing/report.html", title=results.name, created=created, table=table, charts=list(_charts(display)))
    )


def _charts(display: Display) -> Iterator[str]:
    analysis = display.analysis
    baselines = display.baselines
    primary = display.analysis.primary
    drawings: list[Callable[[], Any]] = [
        partial(intervals.scores, analysis),
        partial(intervals.differences, analysis, baselines),
    ]
    if primary is not None and not primary.is_custom_metric:
        drawings.append(partial(heatmaps.slices, analysis, baselines))
        if not primary.is_pass_fail:
            drawings.append(partial(distributions.distribution, analysis))
    for name, least in (("cost", 0), ("latency", 0.001)):
        if baselines and (analysis.per_trial(name) > least).any():
            drawings.append(partial(intervals.tradeoff, analysis, name))
    for draw in drawings:
        with suppress(UsageError):  # The chart does not apply to this experiment.
            yield as_svg(themed(draw()))
