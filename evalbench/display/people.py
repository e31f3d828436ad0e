"""People's verdict on a comparison, in plain sentences."""

import math
from collections.abc import Iterator

from evalbench._util.formats import number
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Difference
from evalbench.analysis.people import PeopleDifference
from evalbench.stats.intervals import ALPHA


def interest(verdict: str, gain: float) -> tuple[int, float]:
    """It is greatest for the best of the better variants, else the worst of the worse, else the most promising."""
    return {"better": (2, gain), "worse": (1, -gain), "unclear": (0, gain)}[verdict]


def how_to_draw(name: str | None, *, is_shared: bool = False) -> str:
    """For labels that give no verdict."""
    named = "" if name in (None, "human") else f", name={name!r}"
    way_on = "" if is_shared else f" eb.label(comparison{named}) draws them, and so do its to_label and to_excel."
    return (
        f"People's verdict needs more passes, fails or grades on pairs drawn from the outputs as they are now.{way_on}"
    )


def skipped(one: Difference) -> Iterator[str]:
    """For a verdict from samples of single outputs. One from pairs allows for any label on what was skipped."""
    sample = one.score.sample
    if sample is not None and one.people is None:
        lacking = ((sample.chances > 0) & ~one.score.known)[:, [one.baseline, one.variant]]
        if lacking.any():
            outputs = count(int(lacking.sum()), "output")
            yield f"People left {outputs} without a pass, a fail or a grade. Those may be unlike the others."


def claim(one: PeopleDifference, baseline: str, variant: str) -> str:
    direction = _direction(one)
    low, high = sorted(end * direction for end in one.test.interval)
    size = _amount(one, one.test.difference * direction)
    if one.is_rate:
        size += " point" if size in ("1", "−1") else " points"
    support = f"(95% interval {_amount(one, low)} to {_amount(one, high)}), from {count(one.labels, 'label')}"
    if one.verdict == "unclear":
        return f"It is unclear whether people would prefer {variant} to {baseline}: the change is {size} {support}."
    return f"People would score {variant} {size} {'higher' if direction > 0 else 'lower'} than {baseline} {support}."


def evidence(analysis: Analysis, one: PeopleDifference) -> str:
    """What the judge says, what is missing, and what would settle it."""
    said = []
    if not math.isnan(one.judged):
        judged = _amount(one, one.judged if one.verdict == "unclear" else abs(one.judged))
        if one.verdict != "unclear" and one.judged * _direction(one) < 0:
            judged += " higher" if one.judged > 0 else " lower"
        said.append(f"The judge alone says {judged}.")
    if one.skipped:
        said.append(f"The interval allows for any label on {count(one.skipped, 'skipped or new output')}.")
    if one.waiting:
        said.append(f"The latest batch has {count(one.waiting, 'output')} left to label.")
    if one.test.p_value < ALPHA <= one.p_adjusted:
        said.append("That is too little evidence where several variants are compared.")
    if not analysis.picked.isdisjoint([one.variant, one.baseline]):
        said.append("These cases were picked by one side's results. Run all the cases.")
    elif one.labels_needed is None and one.labels < one.differing and one.test.lacks_labels:
        said.append("Most of the doubt comes from the outputs that have no label, so label more.")
    elif one.labels_needed is None and one.labels < one.differing:
        said.append("More labels may yet settle it, but if the change stays as it is, it takes more cases to show it.")
    elif one.labels_needed is None:
        said.append("If the change stays as it is, it takes more cases to show it.")
    elif one.labels_needed > one.waiting:
        said.append(f"If the change stays as it is, about {count(one.labels_needed, 'more label')} would settle it.")
    return " ".join(said)


def _direction(one: PeopleDifference) -> int:
    """A clear loss is worded as so many points lower, and then its figures have no sign."""
    return -1 if one.test.difference < 0 and one.verdict != "unclear" else 1


def _amount(one: PeopleDifference, value: float) -> str:
    """A change in a rate is in whole points, unless that would hide which side of zero it is on."""
    if not one.is_rate:
        return number(value)
    points = value * 100
    return f"{points:z.{1 if 0.05 <= abs(points) < 1 else 0}f}".replace("-", "−")
