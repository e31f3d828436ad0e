"""Quality against cost, for all the options of a search."""

from typing import Any

import altair as alt
import pandas as pd

from evalbench.cascades.wording import Wording
from evalbench.display.charts.names import short_names
from evalbench.display.charts.style import BLUE, GRAY, GREEN, RED, WIDTH, numbers, score_axis, titled
from evalbench.display.losses import amount

_MOST_LABELS = 6
_COLOURS = {"chosen": BLUE, "proved": GREEN, "not proved": GRAY}


def options_chart(words: Wording) -> Any:
    """Options can have different cases, so each is placed by its saving and its difference from the baseline."""
    search = words.search
    score = search.score
    chosen = search.chosen
    level = search.unchanged.quality.baseline_mean
    limit = level - search.max_drop * score.sign
    table = _points(words, level)
    x = alt.X("share:Q").title(f"{search.measure}, as a share of the baseline's").axis(format="%", tickCount=5)
    x = x.scale(zero=True, nice=False, padding=14)
    y = score_axis(alt.Y, "mean", score).scale(zero=False, nice=False, padding=18)

    def one_row(**values: float) -> Any:
        return alt.Chart(pd.DataFrame([values]))

    worst = one_row(share=1 - chosen.saving, mean=level + chosen.quality.difference, end=level + chosen.worst)
    base = alt.Chart(table).encode(x, y)
    labels = base.encode(text="label:N")
    colour = alt.Color("state:N").title(None).scale(domain=[*_COLOURS], range=[*_COLOURS.values()])
    points = base.mark_circle(opacity=1).encode(
        colour, size=alt.Size("size:Q").scale(None), tooltip=["option:N", *numbers("mean", "share")]
    )
    layers = [
        one_row(mean=limit).mark_rule(color=RED, strokeDash=[4, 3]).encode(y),
        base.mark_line(color=GRAY, strokeWidth=1, opacity=0.5)
        .encode(detail="series:N")
        .transform_filter("datum.series"),
        worst.mark_rule(color=BLUE, strokeWidth=2).encode(x, y, y2="end:Q"),
        points,
        labels.mark_text(align="left", dx=9).transform_filter("datum.share < 0.7"),
        labels.mark_text(align="right", dy=-12).transform_filter("datum.share >= 0.7"),
    ]
    title = titled(
        f"{score.name} against {search.measure}",
        f"The dashed line is {amount(search.max_drop, score)} worse than the baseline",
        "The blue bar is how bad the choice could be" if search.proved else "",
    )
    return alt.layer(*layers, title=title, width=WIDTH - 50, height=230)


def _points(words: Wording, level: float) -> pd.DataFrame:
    """The choice comes last, so that it is drawn on top."""
    search = words.search
    short = short_names(words.names)
    series = {option: place for place, options in enumerate(search.series, 1) for option in options}
    proved = {search.unchanged, *search.proved}
    rows = []
    for option in sorted(search.options, key=lambda option: option is search.chosen):
        is_alone = option.rule.then is None
        is_key = option is search.unchanged or option.rule.first == search.chosen.rule.first
        has_label = is_alone and (is_key or len(words.names) <= _MOST_LABELS)
        state = "chosen" if option is search.chosen else "proved" if option in proved else "not proved"
        rows.append(
            {
                "option": words.name(option),
                "label": short[words.name(option)] if has_label else "",
                "share": 1 - option.saving,
                "mean": level + option.quality.difference,
                "series": series.get(option, 0),
                "state": state,
                "size": 130 if state == "chosen" else 60 if is_alone else 22,
            }
        )
    return pd.DataFrame(rows).dropna()
