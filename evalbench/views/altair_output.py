"""Altair charts that show with no network, without touching Altair's global settings."""

from functools import cache
from typing import Any

import vl_convert

from evalbench._util.values import fit_for_xml

_VEGA_LITE = "application/vnd.vegalite.v5+json"


def as_svg(chart: Any) -> str:
    return vl_convert.vegalite_to_svg(_without_control_codes(chart.to_dict()), allowed_base_urls=[])


def offline(chart: Any) -> Any:
    """The chart, shown live in JupyterLab and as an image elsewhere. Its edited copies show so too."""
    object.__setattr__(chart, "__class__", _offline_class(chart.__class__))  # Altair takes attributes as spec.
    return chart


def _without_control_codes(spec: Any) -> Any:
    """vl-convert aborts the whole process on a control character in a label."""
    if isinstance(spec, dict):
        return {key: _without_control_codes(part) for key, part in spec.items()}
    if isinstance(spec, list):
        return [_without_control_codes(part) for part in spec]
    return fit_for_xml(spec) if isinstance(spec, str) else spec


@cache
def _offline_class(kind: type) -> type:
    def bundle(chart: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {_VEGA_LITE: chart.to_dict(), "image/svg+xml": as_svg(chart), "text/plain": f"<{kind.__name__}>"}

    return type(kind.__name__, (kind,), {"_repr_mimebundle_": bundle})
