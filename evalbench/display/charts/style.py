"""What all charts share: the theme, sizes, axes, and the order and names of variants."""

from collections.abc import Callable, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.ranking import best_first
from evalbench.display.charts.names import short_names
from evalbench.display.leaderboard import FEWEST_VARIANTS
from evalbench.errors import UsageError

WIDTH = 430
"""With its labels, so that a chart fits a notebook in half a laptop's screen."""
BLUE, GREEN, RED, GRAY = "#4c82e6", "#22a05a", "#e5534b", "#8a919e"

_INK = "currentColor"
_LINE = "rgba(128,128,128,0.25)"
_GUIDE = {"labelColor": _INK, "titleColor": _INK, "labelFontSize": 11, "titleFontWeight": "normal", "labelLimit": 260}
THEME: dict[str, Any] = {
    "background": "transparent",
    "view": {"stroke": None},
    "title": {"color": _INK, "subtitleColor": _INK, "anchor": "start", "frame": "bounds", "limit": WIDTH},
    "axis": _GUIDE | {"gridColor": _LINE, "domainColor": GRAY, "tickColor": GRAY},
    "legend": _GUIDE | {"orient": "bottom"},
    "header": _GUIDE,
    "text": {"color": _INK},
}
"""Text takes the page's colour and the other colours suit any page, so one theme serves light and dark."""


class Variants:
    """Their names as a chart shows them. Many are listed by their rank on `score`, and a few as they were given."""

    def __init__(self, analysis: Analysis, score: NumericScore | None) -> None:
        self.names = names = analysis.results.variant_names
        self.short = short_names(names)
        if score is not None and score.higher_is_better is not None and len(names) >= FEWEST_VARIANTS:
            self.names = [names[variant] for variant in best_first(analysis, score)]
        self.order = [self.short[name] for name in self.names]
        self.room = room_beside(self.order)

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(label=table["variant"].map(self.short))

    def axis(self) -> Any:
        return alt.Y("label:N").sort(self.order).title(None)


def room_beside(labels: Sequence[str]) -> int:
    """The width that is left for the plot."""
    return WIDTH - 20 - round(5.6 * max(map(len, labels), default=0))


def score_axis(channel: Callable[[str], Any], field: str, score: NumericScore, sign: str = "") -> Any:
    """A format with no precision gets as many digits as tell the ticks apart."""
    labels = {"format": sign + ("%" if score.is_rate else ",f")}
    if sign and score.is_rate:
        labels["labelExpr"] = "replace(datum.label, '%', ' pts')"
    return channel(f"{field}:Q").title(score.name).axis(**labels, tickCount=4)


def numbers(*fields: str) -> list[Any]:
    return [alt.Tooltip(f"{field}:Q", format=".4~r") for field in fields]


def titled(text: str, *remarks: str) -> Any:
    shown = [remark for remark in remarks if remark]
    return alt.Title(text, subtitle=shown) if shown else text


def part_of(shown: Sequence[str], whole: Sequence[str], which: str, noun: str) -> str:
    return f"The {which} {len(shown)} of {len(whole):,} {noun}" if len(shown) < len(whole) else ""


def require_data(table: pd.DataFrame, column: str, lack: str) -> pd.DataFrame:
    """Its rows that have a value. Vega can hang on a chart with none."""
    if (known := table.dropna(subset=column)).empty:
        raise UsageError(f"There is nothing to draw: {lack}.")
    return known


def finite(table: pd.DataFrame) -> pd.DataFrame:
    """An interval with no end, as a high percentile of few cases has, runs past all the other numbers."""
    values = table[["low", "high", "difference" if "difference" in table else "mean"]].to_numpy(float)
    seen = values[np.isfinite(values)]
    lowest, highest = (seen.min(), seen.max()) if len(seen) else (0, 0)
    low, high = values[:, :2].clip(2 * lowest - highest, 2 * highest - lowest).T
    return table.assign(low=low, high=high)
