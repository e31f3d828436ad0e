"""Altair charts that show with no network, without touching Altair's global settings."""

import re
from functools import cache
from typing import Any

import vl_convert

_VEGA_LITE = "application/vnd.vegalite.v5+json"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_svg(chart: Any) -> str:
    return vl_convert.vegalite_to_svg(_fit_for_xml(chart.to_dict()), allowed_base_urls=[])


def offline(chart: Any) -> Any:
    """The chart, shown live in JupyterLab and as an image elsewhere. Its edited copies show so too."""
    object.__setattr__(chart, "__class__", _offline_class(chart.__class__))  # Altair takes attributes as spec.
    return chart


def _fit_for_xml(spec: Any) -> Any:
    """vl-convert aborts the whole process on a control character in a label."""
    if isinstance(spec, dict):
        return {key: _fit_for_xml(part) for key, part in spec.items()}
    if isinstance(spec, list):
        return [_fit_for_xml(part) for part in spec]
    return _NOT_XML.sub("\ufffd", spec) if isinstance(spec, str) else spec


@cache
def _offline_class(kind: type) -> type:
    def bundle(chart: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {_VEGA_LITE: chart.to_dict(), "image/svg+xml": as_svg(chart), "text/plain": f"<{kind.__name__}>"}

    return type(kind.__name__, (kind,), {"_repr_mimebundle_": bundle})
