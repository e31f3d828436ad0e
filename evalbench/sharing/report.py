"""One offline HTML file with the table and the charts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from evalbench._util.names import count
from evalbench._util.values import printable
from evalbench.analysis.differences import against
from evalbench.analysis.subsets import with_variants
from evalbench.display.assets import render
from evalbench.display.charts import distributions, heatmaps, intervals
from evalbench.display.charts.output import as_svg, themed
from evalbench.display.display import Display
from evalbench.errors import UsageError
from evalbench.sharing.decision import Reader, decision_html, describe_alone, recommend

REPORT_BYTES = 50_000_000


def report_html(display: Display, title: str | None = None, lead: str = "", details: str = "") -> str:
    """With a `lead`, that HTML comes first, and the table and charts are folded below it, after the `details`."""
    results = display.analysis.results
    created = datetime.fromisoformat(results.created).strftime("%Y-%m-%d at %H:%M UTC")
    table = display.html(REPORT_BYTES, page_size=20)
    parts = {"lead": lead, "details": details, "table": table, "charts": list(_charts(display))}
    return printable(render("sharing/report.html", title=title or results.name, created=created, **parts))


def reader_report_html(
    display: Display, reader: Reader, variants: Sequence[str] | None, columns: Sequence[str] | None, *, code: bool
) -> str:
    """A report that opens with a recommendation between the `variants`, or all of them. Nothing is withheld yet."""
    analysis = display.analysis
    baselines = display.baselines
    whole = display.shared(columns, code=code)
    cautions = [*whole.remarks, *whole.analysis.results.notes]
    baseline = 0
    if variants is not None:
        if isinstance(variants, str) or not variants:
            raise UsageError(f"variants is a list of names with the baseline first, not {variants!r}.")
        baseline, *others = chosen = [*map(analysis.variant, dict.fromkeys(variants))]
        baselines = dict.fromkeys(others, baseline)
        subset = with_variants(analysis, chosen)
        remarks = list(display.remarks)
        if left_out := len(analysis.results.variants) - len(chosen):
            remarks.append(
                f"This table leaves out {count(left_out, 'variant')}, and its verdicts do not allow for that."
            )
        display = replace(display, analysis=subset, baselines=against(subset, 0), remarks=remarks)
    advice = recommend(analysis, baselines, columns) if baselines else describe_alone(analysis, baseline, columns)
    advice = replace(advice, method=[*advice.method, *cautions])
    return report_html(display.shared(columns, code=code), reader.title, decision_html(advice, reader))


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
