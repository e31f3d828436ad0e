"""Altair charts that show in our theme and with no network, without touching Altair's global settings."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import vl_convert
from IPython.display import display

from evalbench._util.addresses import URL
from evalbench._util.reportable import FixedOutput, Recipe, Reportable, ReportOptions
from evalbench._util.secrets import redact
from evalbench._util.values import fit_for_xml
from evalbench.display.charts.style import THEME
from evalbench.errors import UsageError

_VEGA_LITE = "application/vnd.vegalite.v5+json"


def as_svg(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(_cleaned(spec), allowed_base_urls=[])


def themed(chart: Any, **config: Any) -> dict[str, Any]:
    """Its spec. The theme is added only now, because Altair cannot join charts that have one. The user's own wins."""
    spec = chart.to_dict()
    theme = THEME | config
    own = spec.get("config", {})
    merged = {name: theme[name] | part for name, part in own.items() if isinstance(theme.get(name), dict)}
    return dict(spec, config=theme | own | merged)


def image_html(chart: Any) -> str:
    """Only inline SVG can take the page's colours, so the image brings its own background."""
    image = base64.b64encode(as_svg(themed(chart, background="white")).encode()).decode()
    return f'<img class="evalbench-chart" alt="A chart" style="max-width:100%" src="data:image/svg+xml;base64,{image}">'


def inline_html(chart: Any) -> str:
    """As SVG in the page's own colours, which shrinks to fit."""
    return as_svg(themed(chart)).replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1)


@dataclass(frozen=True)
class ChartOutput(Reportable):
    """A chart as the output of a cell. One that the user has edited cannot be drawn again, and has no `redraw`."""

    chart: Any
    quotes: Sequence[str] = ()
    redraw: Callable[[ReportOptions], Any] | None = None
    recipe: Callable[[], Recipe] | None = None

    def _quotes(self) -> Sequence[str]:
        return self.quotes

    def _recipe(self) -> Recipe | None:
        return self.recipe() if self.recipe else None

    def _report_html(self, options: ReportOptions) -> str | None:
        has_addresses = URL.search(json.dumps(self.chart.to_dict().get("datasets"), default=str))
        if not (has_addresses or options.hides(self.quotes)):
            return image_html(self.chart)
        try:
            return image_html(self.redraw(options)) if self.redraw else None
        except UsageError:  # It is about a hidden column.
            return None


def offline(chart: Any, output: ChartOutput | None = None) -> Any:
    """The chart, shown live in JupyterLab and as an image elsewhere. So are its edited copies and its joins."""
    kind: type = getattr(type(chart), "_altair_class", type(chart))
    # Altair takes attributes as spec, and a copy keeps only the class.
    own = type(kind.__name__, (_offline_class(kind),), {"_output": output or ChartOutput(chart)})
    object.__setattr__(chart, "__class__", own)
    return chart


def _output_of(chart: Any) -> ChartOutput:
    first = getattr(type(chart), "_output", None) or ChartOutput(chart)
    return first if first.chart is chart else ChartOutput(chart, first.quotes)


def _cleaned(spec: Any) -> Any:
    """Without keys, or control characters in labels, on which vl-convert aborts the whole process."""
    if isinstance(spec, dict):
        return {key: _cleaned(part) for key, part in spec.items()}
    if isinstance(spec, list):
        return [_cleaned(part) for part in spec]
    return fit_for_xml(redact(spec)) if isinstance(spec, str) else spec


def _show(chart: Any) -> None:
    """JupyterLab takes no CSS from a spec, so a second output lets the chart shrink. Below half size it scrolls."""
    bundle = chart._repr_mimebundle_()
    display(bundle, metadata=_output_of(chart)._report_metadata(), raw=True)
    width = int(re.findall(r'width="(\d+)', bundle["image/svg+xml"])[0])
    marker = f"evalbench-chart-{width}"
    embed = f".jp-OutputArea-child:has(+ * .{marker}) .vega-embed"
    rules = (
        f"{embed},{embed} svg.marks{{max-width:100%;height:auto}}{embed} svg.marks{{min-width:{width // 2}px}}"
        f".jp-OutputArea-child:has(.{marker}){{display:none}}"
    )
    display(
        {"text/html": f'<style class="{marker}">{rules}</style>'}, metadata=FixedOutput("")._report_metadata(), raw=True
    )


@cache
def _offline_class(kind: type) -> type:
    def bundle(chart: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Only inline SVG can take the page's colours, so the image brings its own background."""
        image = as_svg(themed(chart, background="white"))
        live = {"usermeta": {"embedOptions": {"renderer": "svg"}}} | _cleaned(themed(chart))
        return {_VEGA_LITE: live, "image/svg+xml": image, "text/plain": f"<{kind.__name__}>"}

    def join(name: str) -> Any:
        def joined(chart: Any, other: Any) -> Any:
            both = getattr(kind, name)(chart, other)
            return offline(both, ChartOutput(both, [*_output_of(chart).quotes, *_output_of(other).quotes]))

        return joined

    joins = {name: join(name) for name in ("__or__", "__and__", "__add__")}
    members = {"_repr_mimebundle_": bundle, "_ipython_display_": _show, "_altair_class": kind}
    return type(kind.__name__, (kind,), members | joins)
