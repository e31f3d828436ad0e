"""A leaderboard in plain sentences and tags."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from evalbench._util.formats import number, signed
from evalbench._util.names import count
from evalbench.analysis.ranking import Standing, effects, standings
from evalbench.analysis.scores import Analysis, NumericScore

FEWEST_VARIANTS = 4
_MOST_VALUES = 4


@dataclass
class Place:
    variant: int
    rank: int | None
    tags: list[str]


@dataclass
class Leaderboard:
    """`axes` has a sentence for each axis of a grid."""

    is_clear: bool
    text: str
    evidence: str
    places: list[Place]
    axes: list[str]


def leaderboard(analysis: Analysis, score: NumericScore) -> Leaderboard | None:
    found = standings(analysis, score)
    ranked, tied = [one for one in found if one.rank], [one for one in found if one.tied_with_best]
    if not ranked:
        return None
    best, costs_differ = ranked[0], len({one.cost for one in ranked if one.cost >= 0}) > 1
    figure = number(best.mean.mean, is_rate=score.is_rate)
    if len(tied) == 1 < len(ranked):
        text = f"{best.mean.variant} is the best of {len(ranked)} variants on {score.name}, at {figure}."
        evidence = ["All the others are clearly worse, allowing for how many there are."]
    else:
        text = f"{best.mean.variant} leads on {score.name} at {figure}, but is not clearly the best."
        evidence = list(_ties(tied, len(ranked))) if len(ranked) > 1 else ["No other variant has a result."]
    places = [Place(one.variant, one.rank, _tags(one, tied, costs_differ)) for one in found]
    return Leaderboard(len(tied) == 1, text, " ".join(evidence), places, list(_axes(analysis, score)))


def _ties(tied: Sequence[Standing], ranked: int) -> Iterator[str]:
    best, *others = tied
    names = [one.mean.variant for one in others]
    yield f"It cannot be told from {' or '.join(names) if len(names) <= 2 else f'{len(names)} others'}."
    if fewer := sum(_has_fewer_cases(one, best) for one in others):
        yield f"{count(fewer, 'variant has', 'variants have')} a score on fewer cases, which lowers a rank."
    if worse := ranked - len(tied):
        yield f"{count(worse, 'variant is', 'variants are')} clearly worse."
    cheapest = min(
        (one for one in tied if one.cost >= 0 and not _has_fewer_cases(one, best)),
        key=lambda one: one.cost,
        default=best,
    )
    if cheapest.cost < 0.9 * best.cost:
        yield f"Of the tied ones, {cheapest.mean.variant} is cheapest, at {1 - cheapest.cost / best.cost:.0%} less."


def _has_fewer_cases(one: Standing, best: Standing) -> bool:
    return one.mean.scored < 0.9 * best.mean.scored


def _tags(one: Standing, tied: Sequence[Standing], costs_differ: bool) -> list[str]:
    if one.tied_with_best and _has_fewer_cases(one, tied[0]):
        return ["too few cases to tell"]
    tags = ["best" if len(tied) == 1 else "tied for best"] * one.tied_with_best
    return tags + ["best for its cost"] * (one.pareto and costs_differ and one.rank != 1)


def _axes(analysis: Analysis, score: NumericScore) -> Iterator[str]:
    """With only one axis, its values are the variants themselves."""
    if max(len(variant.axes) for variant in analysis.results.variants) < 2:
        return
    for axis, group in groupby((one for one in effects(analysis, score) if one.change.cases), lambda one: one.axis):
        found = sorted(group, key=lambda one: -one.change.difference * score.sign)
        changes = [
            f"{one.value} ({signed(one.change.difference, is_rate=score.is_rate)}, {one.change.verdict})"
            for one in found
        ]
        start = number(found[0].change.baseline_mean, is_rate=score.is_rate)
        if len(changes) > _MOST_VALUES + 1:
            changes[_MOST_VALUES:] = [f"and {len(changes) - _MOST_VALUES} more"]
        cases = found[0].change.cases
        where = f" over the {count(cases, 'case')} that all have," * (cases < len(analysis.results.cases))
        yield f"By {axis}, on average{where} against {found[0].first} at {start}: {'; '.join(changes)}."
