"""A leaderboard in plain sentences and tags."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from evalbench._util.formats import number, number_range, signed
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import Difference
from evalbench.analysis.ranking import Standing, effects, standings

FEWEST_VARIANTS = 4
_MOST_VALUES = 4


@dataclass
class BoardRow:
    variant: int
    rank: int | None
    tags: list[str]


@dataclass
class Leaderboard:
    """`axes` has a sentence for each axis of a grid."""

    is_clear: bool
    text: str
    evidence: str
    places: list[BoardRow]
    axes: list[str]


def leaderboard(analysis: Analysis, score: NumericScore) -> Leaderboard | None:
    found = standings(analysis, score)
    ranked = [one for one in found if one.rank]
    if not ranked:
        return None
    leader, *others = ranked
    tied = [one for one in others if one.tied_with_best]
    is_clear = leader.tied_with_best and bool(others) and not tied
    name = leader.mean.variant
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
    places = [BoardRow(one.variant, one.rank, tags.get(one.variant, [])) for one in found]
    return Leaderboard(is_clear, text, evidence, places, list(_axes(analysis, score)))


def _close_ones(tied: Sequence[Standing]) -> str:
    names = " or ".join(one.mean.variant for one in tied) if len(tied) <= 2 else f"{len(tied)} others"
    return f"These cases cannot tell it from {names}." if tied else ""


def _risk(one: Standing, score: NumericScore) -> str:
    return "too few cases to tell" if math.isnan(one.max_drop) else _could_lose(one.max_drop, score)


def _effect(change: Difference) -> str:
    """An unclear one says what it could lose, so that it is not read as harmless."""
    text = f"{signed(change.difference, is_rate=change.score.is_rate)}, {change.verdict}"
    if change.verdict == "unclear" and change.possible_drop > 0:
        return f"{text}, {_could_lose(change.possible_drop, change.score)}"
    return text


def _could_lose(drop: float, score: NumericScore) -> str:
    return f"could be {signed(drop, is_rate=score.is_rate).removeprefix('+')} worse"


def _axes(analysis: Analysis, score: NumericScore) -> Iterator[str]:
    """With only one axis, its values are the variants themselves."""
    if max(len(variant.axes) for variant in analysis.results.variants) < 2:
        return
    for axis, group in groupby((one for one in effects(analysis, score) if one.change.cases), lambda one: one.axis):
        found = sorted(group, key=lambda one: -one.change.difference * score.sign)
        changes = [f"{one.value} ({_effect(one.change)})" for one in found]
        start = number(found[0].change.baseline_mean, is_rate=score.is_rate)
        if len(changes) > _MOST_VALUES + 1:
            changes[_MOST_VALUES:] = [f"and {len(changes) - _MOST_VALUES} more"]
        cases = found[0].change.cases
        where = f" over the {count(cases, 'case')} that all have," if cases < len(analysis.results.cases) else ""
        yield f"By {axis}, on average{where} against {found[0].first} at {start}: {'; '.join(changes)}."
