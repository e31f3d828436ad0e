"""Many variants at once: a leaderboard, and what each axis of a grid does on average."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import pandas as pd

from evalbench.analysis.analysis import Analysis, NumericScore, reused
from evalbench.analysis.differences import Difference, Sides, decide, difference
from evalbench.analysis.summary import Mean, mean_of, merits
from evalbench.core.results import VariantInfo
from evalbench.stats.intervals import ALPHA
from evalbench.stats.units import Units


@dataclass(frozen=True)
class Standing:
    """`cost` and `latency` are means per trial. A variant with no result has no `rank`.

    `tied_with_best` only says that nothing shows it to be worse. `max_drop` is how far it may trail the leader.
    """

    variant: int
    mean: Mean
    rank: int | None
    tied_with_best: bool
    cost: float
    latency: float
    pareto: bool
    max_drop: float


@reused
def standings(analysis: Analysis, score: NumericScore) -> list[Standing]:
    """Best first. In a race, those that were dropped come after the others, since their means are of fewer cases."""
    variants = range(len(analysis.results.variants))
    means = [mean_of(analysis, score, variant) for variant in variants]
    quality = merits(analysis, score)
    is_race = analysis.stopping == "best"
    beaten = _beaten(analysis, score, sorted(quality, key=quality.__getitem__, reverse=True))
    merit = {at: (is_race and at not in beaten, quality[at]) for at in quality}
    leader = max(merit, key=merit.__getitem__, default=0)
    behind = {at: difference(analysis, score, at, leader) for at in merit if at != leader}
    beaten |= {at for at, one in behind.items() if _may_lead_by_its_gaps(one)}
    drops = {at: one.possible_drop_among(len(behind)) for at, one in behind.items()}
    cost, latency = (
        [_rounded(Units.of(analysis.per_trial(name)[:, at].ravel()).mean) for at in variants]
        for name in ("cost", "latency")
    )
    front = pareto_front(list(merit.values()), [cost[at] for at in merit])
    on_front = {at for at, is_on in zip(merit, front, strict=True) if is_on}
    found = [
        Standing(
            at,
            means[at],
            rank=1 + sum(other > merit[at] for other in merit.values()) if at in merit else None,
            tied_with_best=at in merit and at not in beaten,
            cost=cost[at],
            latency=latency[at],
            pareto=at in on_front,
            max_drop=0.0 if at == leader and merit else drops.get(at, math.nan),
        )
        for at in variants
    ]
    return sorted(found, key=lambda one: one.rank or math.inf)


def best_first(analysis: Analysis, score: NumericScore) -> list[int]:
    """The variants in the order of `standings`. Only a race needs them compared for that."""
    if analysis.stopping == "best":
        return [one.variant for one in standings(analysis, score)]
    quality = merits(analysis, score)
    return sorted(range(len(analysis.results.variants)), key=lambda at: (at not in quality, -quality.get(at, 0)))


def pareto_front(qualities: Sequence[tuple[bool, float]], costs: Sequence[float]) -> list[bool]:
    """Whether no other matches it on both figures and beats it on one. An unknown cost is the highest."""
    prices = [math.inf if math.isnan(cost) else cost for cost in costs]
    points = list(zip(qualities, prices, strict=True))
    return [not any(other != one and other[0] >= one[0] and other[1] <= one[1] for other in points) for one in points]


def _rounded(mean: float) -> float:
    """Equal costs must not differ by how many of them were added up."""
    return float(f"{mean:.12g}")


def standings_table(found: Sequence[Standing]) -> pd.DataFrame:
    columns = ["variant", "mean", "low", "high", "rank", "tied_with_best", "cost", "latency", "pareto", "scored"]
    columns += ["max_drop", "mean_at_best"]
    rows = [[getattr(one.mean if hasattr(one.mean, name) else one, name) for name in columns] for one in found]
    return pd.DataFrame(rows, columns=columns).astype({"rank": "Int64"})


def _beaten(analysis: Analysis, score: NumericScore, variants: list[int]) -> set[int]:
    """Those that a comparison calls worse, whichever variant is its baseline. That takes in all that a race drops."""
    tested = cache(partial(difference, analysis, score))

    def family(variant: int, others: Iterable[int]) -> list[Difference]:
        return [tested(*sorted([variant, other])) for other in others if other != variant]

    def behind(one: Difference) -> int:
        return one.baseline if one.difference * score.sign > 0 else one.variant

    losers: set[int] = set()
    for variant in variants:
        # Once the best have had their turn, most variants can change nothing.
        if variant in losers and all(behind(one) == variant for one in family(variant, set(variants) - losers)):
            continue
        pairs = family(variant, variants)
        decide(pairs)
        losers |= {behind(one) for one in pairs if one.verdict != "unclear"}
    return set() if losers.issuperset(variants) else losers


def _may_lead_by_its_gaps(one: Difference) -> bool:
    """Whether it keeps up with the leader only as long as the trials that errors left unscored are ignored."""
    return one.gaps > 0 and one.worst_case.p_value < ALPHA and one.worst_case.difference * one.score.sign < 0


@dataclass
class Effect:
    """One value of an axis against its first, each averaged over the same settings of the other axes."""

    axis: str
    value: str
    first: str
    change: Difference


def effects(analysis: Analysis, score: NumericScore) -> list[Effect]:
    found = []
    for axis, by_value in _axes(analysis.results.variants):
        first, *others = by_value
        for value in others:
            change = Sides(analysis, score, by_value[value], by_value[first]).difference()
            found.append(Effect(axis, value, first, change))
    decide([one.change for one in found])
    return found


def effects_table(found: Sequence[Effect]) -> pd.DataFrame:
    columns = ["axis", "value", "mean", "baseline", "baseline_mean", "difference", "low", "high", "p_adjusted"]
    rows = []
    for one in found:
        change = one.change
        means = one.axis, one.value, change.baseline_mean + change.difference, one.first, change.baseline_mean
        test = change.difference, *change.test.interval, change.p_adjusted
        rows.append((*means, *test, change.verdict, change.cases, change.possible_drop))
    return pd.DataFrame(rows, columns=[*columns, "verdict", "cases", "max_drop"])


def _axes(variants: Sequence[VariantInfo]) -> Iterator[tuple[str, dict[str, list[int]]]]:
    """For each axis, the variants with each value. Settings of the other axes that lack a value stay out."""
    for axis in dict.fromkeys(axis for variant in variants for axis in variant.axes):
        by_others: dict[frozenset[tuple[str, str]], dict[str, int]] = defaultdict(dict)
        for position, variant in enumerate(variants):
            if axis in variant.axes:
                others = frozenset(item for item in variant.axes.items() if item[0] != axis)
                by_others[others].setdefault(variant.axes[axis], position)
        values = max(by_others.values(), key=len)
        complete = [one for one in by_others.values() if one.keys() >= values.keys()]
        yield axis, {value: [one[value] for one in complete] for value in values}
