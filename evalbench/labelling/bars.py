"""The bars that a judge must clear to be trusted, and how many labels it takes to tell."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Literal, NamedTuple

from evalbench._util.names import count
from evalbench.errors import UsageError
from evalbench.labelling.labelled_score import Labelled, Rate
from evalbench.stats.intervals import Z

_GOOD_KAPPA = 0.6  # Above this, Landis and Koch call agreement substantial.
_WHERE = "disagreements() shows where it goes wrong."


class Trust(NamedTuple):
    verdict: Literal["trust", "distrust", "unclear"]
    sentence: str
    labels_needed: int | None
    advice: str = ""


class _Bar(NamedTuple):
    """`needed` is the rate that clears it. For kappa, that is a rate of agreement."""

    measure: str
    minimum: str
    rate: Rate
    needed: float

    @property
    def growth(self) -> float:
        """How many times as many labels would put Wilson's interval on one side of the bar, at the same rate."""
        gap = self.rate.value - self.needed
        return Z**2 * self.needed * (1 - self.needed) / gap**2 / self.rate.size if gap else math.inf


def checked_bars(**minimums: float | None) -> dict[str, float]:
    """Those that were given, or else the usual one."""
    bars = {name: value for name, value in minimums.items() if value is not None}
    for name, value in bars.items():
        if not isinstance(value, Real) or not 0 < value < 1:
            raise UsageError(f"min_{name} must be above 0 and below 1, not {value!r}.")
    return bars or {"kappa": _GOOD_KAPPA}


def trust(labelled: Labelled, minimums: Mapping[str, float]) -> Trust:
    """Only the random sample counts."""
    name = labelled.column.name
    unclear = f"It is unclear whether to trust {name}"
    if not labelled.is_numeric and minimums.keys() & {"sensitivity", "specificity"}:
        raise UsageError(f"{name!r} gives labels, not yes or no, so it has no sensitivity or specificity.")
    if not labelled.weights.any():
        return Trust(
            "unclear",
            f"{unclear}, because these labels are not a random sample.",
            None,
            "eb.label(exp) draws a random sample.",
        )
    bars = [_bar(labelled, measure, minimum) for measure, minimum in minimums.items()]
    is_uniform = labelled.verdicts["people"][labelled.weights > 0].nunique() == 1
    if is_uniform and labelled.rate("agreement", labelled.weights).high > 0.9:
        return Trust(
            "unclear", f"{unclear}, because people gave every output in the sample the same label.", None, "Label more."
        )
    if missed := [bar for bar in bars if bar.rate.high < bar.needed]:
        return Trust("distrust", f"Do not trust {name}: {_claim(missed, 'under')}.", 0, _WHERE)
    if all(bar.rate.low >= bar.needed for bar in bars):
        return Trust("trust", f"You can trust {name}: {_claim(bars, 'at least')}.", 0)

    doubtful = [bar for bar in bars if not bar.rate.low >= bar.needed]
    failing = [bar.growth for bar in doubtful if bar.rate.value < bar.needed]
    growth = min(failing) if failing else max(bar.growth for bar in doubtful)
    sentence = f"{unclear}: there are too few labels to tell if {_claim(doubtful, 'at least')}."
    if not math.isfinite(growth):
        return Trust("unclear", sentence, None)
    needed = max(math.ceil(len(set(labelled.sources[labelled.weights > 0])) * (growth - 1)), 1)
    advice = f"About {count(needed, 'more label')} would settle it"
    if labelled.analysis.clusters is not None:
        advice += ", if they are in other clusters"
    if needed > labelled.analysis.has_status("ok").sum() - len(labelled.positions):
        advice += ", which takes more cases"
    return Trust("unclear", sentence, needed, f"{advice}.")


def _claim(bars: list[_Bar], relation: str) -> str:
    return " and ".join(f"its {bar.measure} is {relation} {bar.minimum}" for bar in bars)


def _bar(labelled: Labelled, measure: str, minimum: float) -> _Bar:
    if measure != "kappa":
        return _Bar(measure, f"{minimum * 100:g}%", labelled.rate(measure, labelled.weights), minimum)
    by_chance = labelled.chance_agreement()
    needed = by_chance + minimum * (1 - by_chance)
    return _Bar(measure, f"{minimum:g}", labelled.rate("agreement", labelled.weights), needed)
