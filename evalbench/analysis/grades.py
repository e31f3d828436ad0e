"""People's labels as numbers."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.booleans import as_boolean
from evalbench._util.values import tidy
from evalbench.errors import UsageError


def label_as_number(label: Any, extremes: tuple[float, float]) -> float:
    """On a scale with these ends."""
    text = tidy(label, ignore_case=True)
    lowest, highest = extremes
    with suppress(ValueError):
        if lowest <= float(text) <= highest:
            return float(text)
    is_yes = as_boolean(label)
    if is_yes is not None and not text.isdecimal():  # 0 is no grade on a scale from 1 to 5.
        return highest if is_yes else lowest
    raise UsageError(f"The label {label!r} is not yes or no, or a number from {lowest:g} to {highest:g}.")


def without_undecided(labels: Mapping[int, Any]) -> Mapping[int, Any]:
    """Among passes, fails or grades, a word such as "unsure" counts as a skip."""
    grades = pd.to_numeric(pd.Series([*map(str, labels.values())], dtype=object), errors="coerce")
    pairs = zip(labels.items(), grades.notna(), strict=True)
    decided = {at: label for (at, label), is_grade in pairs if is_grade or as_boolean(label) is not None}
    return decided if 2 * len(decided) > len(labels) else labels


def scale_of(labels: Mapping[int, Any], judge_scale: tuple[float, float] | None) -> tuple[float, float]:
    """The judge's, unless people gave grades on another. Then it is from 0 to 1, or as far as the grades go."""
    grades = pd.to_numeric(pd.Series([*map(str, labels.values())], dtype=object), errors="coerce")
    if judge_scale is not None and grades.dropna().between(*judge_scale).all():
        return judge_scale
    return float(np.nanmin([0, *grades])), float(np.nanmax([1, *grades]))
