"""A leaderboard in plain sentences and tags, and what each axis of a grid does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from evalbench._util.formats import number_range, signed
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.ranking import Standing, effects, standings
from evalbench.display.verdicts import change_text

FEWEST_VARIANTS = 4


@dataclass
class BoardRow:
    """For a variant of a grid, `values` has one for each of the leaderboard's axes."""

    variant: int
    rank: int | None = None
    tags: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)


@dataclass
class AxisEffect:
    """A value against the `first` of its axis. `bar` has the interval's ends and the change, with no change at 0.5."""

    axis: str
    first: str
    value: str
    verdict: str
    text: str
    bar: list[float]


@dataclass
class Leaderboard:
    """With only one axis, its values are the variants themselves, so there are then no `axes` or `effects`."""

    is_clear: bool
    text: str
    evidence: str
    places: list[BoardRow]
    axes: list[str]
    effects: list[AxisEffect]


def leaderboard(analysis: Analysis, score: NumericScore) -> Leaderboard | None:
    found = standings(analysis, score)
    ranked = [one for one in found if one.rank]
    if not ranked:
        return None
    leader, *others = ranked
    tied = [one for one in others if one.tied_with_best]
    is_clear = leader.tied_with_best and bool(others) and not tied
    name = leader.mean.variant
    settings = [variant.axes for variant in analysis.results.variants]
    axes = max((list(own) for own in settings if len(own) > 1), key=len, default=list[str]())
    figure = number_range(leader.mean.mean, leader.mean.mean_at_best, is_rate=score.is_rate)
    if is_clear and not any(analysis.error_gaps(score)[:, one.variant].any() for one in others):
        text = f"{name} is the best of {len(ranked)} variants on {score.name}, at {figure}."
        evidence = "All the others are clearly worse."
    elif is_clear:
        text = f"{name} leads on {score.name} at {figure}."
        evidence = "All the others are clearly worse, if the trials that errors left unscored count against them."
    else:
        text = f"{name} leads on {score.name} at {figure}, but is not clearly the best."
        evidence = _close_ones(tied) if others else "No other variant has a result."
    tags = {one.variant: [_risk(one, score)] for one in tied}
    tags[leader.variant] = ["best" if is_clear else "leads"]
    values = [[own[axis] for axis in axes] if own.keys() == set(axes) else [] for own in settings]
    places = [BoardRow(one.variant, one.rank, tags.get(one.variant, []), values[one.variant]) for one in found]
    return Leaderboard(is_clear, text, evidence, places, axes, list(_effects(analysis, score)) if axes else [])


def _close_ones(tied: Sequence[Standing]) -> str:
    """Names with commas, as a grid's have, would not read as a list."""
    names = [one.mean.variant for one in tied]
    others = count(len(tied), "other variant") if len(tied) > 2 or ", " in "".join(names) else " or ".join(names)
    return f"These cases cannot tell it from {others}." if tied else ""


def _risk(one: Standing, score: NumericScore) -> str:
    return "too few cases to tell" if math.isnan(one.max_drop) else f"{_could_lose(one.max_drop, score)} than #1"


def _could_lose(drop: float, score: NumericScore) -> str:
    return f"could be {signed(drop, is_rate=score.is_rate).removeprefix('+')} worse"


def _effects(analysis: Analysis, score: NumericScore) -> Iterator[AxisEffect]:
    """An unclear one says what it could lose, so that it is not read as harmless."""
    found = [one for one in effects(analysis, score) if one.change.cases]
    ends = [abs(end) for one in found for end in (*one.change.test.interval, one.change.difference)]
    reach = max(filter(math.isfinite, ends), default=0) or 1
    for one in found:
        change = one.change
        text = change_text(change, is_of_fewer_cases=change.cases < len(analysis.results.cases))
        if change.verdict == "unclear" and change.possible_drop > 0:
            text += f", {_could_lose(change.possible_drop, score)}"
        low, high = change.test.interval
        bar = np.nan_to_num(np.clip(np.array([low, change.difference, high]) / (2 * reach) + 0.5, 0, 1), nan=0.5)
        yield AxisEffect(one.axis, one.first, one.value, change.verdict, text, bar.tolist())
