"""Altair charts that show in our theme and with no network, without touching Altair's global settings."""

import re
from functools import cache
from typing import Any

import vl_convert
from IPython.display import display

from evalbench._util.values import fit_for_xml
from evalbench.views.charts.style import THEME

_VEGA_LITE = "application/vnd.vegalite.v5+json"


def as_svg(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(_without_control_codes(spec), allowed_base_urls=[])


def themed(chart: Any, **config: Any) -> dict[str, Any]:
    """Its spec. The theme is added only now, because Altair cannot join charts that have one. The user's own wins."""
    spec = chart.to_dict()
    theme, own = THEME | config, spec.get("config", {})
    merged = {name: theme[name] | part for name, part in own.items() if isinstance(theme.get(name), dict)}
    return dict(spec, config=theme | own | merged)


def offline(chart: Any) -> Any:
    """The chart, shown live in JupyterLab and as an image elsewhere. So are its edited copies and its joins."""
    if not hasattr(type(chart), "_is_offline"):
        object.__setattr__(chart, "__class__", _offline_class(chart.__class__))  # Altair takes attributes as spec.
    return chart


def _without_control_codes(spec: Any) -> Any:
    """vl-convert aborts the whole process on a control character in a label."""
    if isinstance(spec, dict):
        return {key: _without_control_codes(part) for key, part in spec.items()}
    if isinstance(spec, list):
        return [_without_control_codes(part) for part in spec]
    return fit_for_xml(spec) if isinstance(spec, str) else spec


def _show(chart: Any) -> None:
    """JupyterLab takes no CSS from a spec, so a second output lets the chart shrink. Below half size it scrolls."""
    display(bundle := chart._repr_mimebundle_(), raw=True)
    width = int(re.findall(r'width="(\d+)', bundle["image/svg+xml"])[0])
    marker = f"evalbench-chart-{width}"
    embed = f".jp-OutputArea-child:has(+ * .{marker}) .vega-embed"
    rules = (
        f"{embed},{embed} svg.marks{{max-width:100%;height:auto}}{embed} svg.marks{{min-width:{width // 2}px}}"
        f".jp-OutputArea-child:has(.{marker}){{display:none}}"
    )
    display({"text/html": f'<style class="{marker}">{rules}</style>'}, raw=True)


@cache
def _offline_class(kind: type) -> type:
    def bundle(chart: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Only inline SVG can take the page's colours, so the image brings its own background."""
        image = as_svg(themed(chart, background="white"))
        live = {"usermeta": {"embedOptions": {"renderer": "svg"}}} | themed(chart)
        return {_VEGA_LITE: live, "image/svg+xml": image, "text/plain": f"<{kind.__name__}>"}

    def join(name: str) -> Any:
        return lambda chart, other: offline(getattr(kind, name)(chart, other))

    joins = {name: join(name) for name in ("__or__", "__and__", "__add__")}
    members = {"_repr_mimebundle_": bundle, "_ipython_display_": _show, "_is_offline": True}
    return type(kind.__name__, (kind,), members | joins)
