"""The top of a display, worded once for the interactive table, static HTML and plain text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from evalbench._util.formats import MISSING, dollars, duration, number, number_range, one_line, percent
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.classification import macro_f1_losses
from evalbench.analysis.differences import Baselines, Difference, Slice, compare, damaged, scan, usage_change
from evalbench.analysis.people import has_drawn_pairs
from evalbench.analysis.summary import Mean, mean_of
from evalbench.display import notes, verdicts
from evalbench.display.banner import Tone
from evalbench.display.leaderboard import FEWEST_VARIANTS, BoardRow, Leaderboard, leaderboard
from evalbench.stats.units import Units

_MOST_ALERTS = 3
_MOST_LABELS = 4
_USAGE_LABELS = {"latency": "mean latency", "tokens": "mean tokens", "cost": "cost / 1k trials"}


@dataclass
class Cell:
    """`bar` has the interval's ends and the mean, each placed from 0 to 1 among the column's intervals.

    For a label score, `value` has the shares of the commonest labels.
    """

    value: str
    interval: str
    counts: str
    bar: tuple[float, float, float] | None
    has_gaps: bool = False


@dataclass
class VariantRow:
    variant: str
    source: str
    cells: list[Cell]
    usage: dict[str, str]


@dataclass
class VerdictLine:
    """`variant` is the one that it is about."""

    verdict: Tone
    text: str
    evidence: str
    variant: int | None = None


@dataclass
class Alert:
    """`column` and `value` name the slice, if it is about one, and `variant` is the one that got worse."""

    text: str
    column: str | None = None
    value: str | None = None
    variant: int | None = None


@dataclass
class Contrast:
    """Everything that depends on which variant is the baseline. Lists have an item for each variant."""

    label: str
    baselines: list[int | None]
    headlines: dict[str, VerdictLine]
    people: list[str]
    """The scores whose headlines are people's verdicts, which stand under any other."""
    alerts: list[Alert]
    changes: list[dict[str, VerdictLine]]
    usage: list[dict[str, str]]

    @property
    def leading(self) -> list[VerdictLine]:
        """The primary score's headline, and then people's."""
        return [self.headlines[name] for name in dict.fromkeys([*islice(self.headlines, 1), *self.people])]


@dataclass
class Overview:
    title: str
    size: str
    scores: list[str]
    rows: list[VariantRow]
    contrast: Contrast
    warnings: list[str]
    notes: list[str]
    leaderboards: dict[str, Leaderboard]
    """By score. There are none unless there are many variants, and nobody asked for one baseline."""

    @property
    def leaderboard(self) -> Leaderboard | None:
        """The primary score's."""
        return self.leaderboards.get(next(iter(self.contrast.headlines), ""))

    @property
    def places(self) -> list[BoardRow]:
        """The variants in the order in which to list them."""
        board = self.leaderboard
        return board.places if board else [BoardRow(variant) for variant in range(len(self.rows))]

    def banners(self, contrast: Contrast, score: str | None) -> list[VerdictLine]:
        """The one verdict on a score, and then people's."""
        lines = [self._verdict(contrast, score), *(contrast.headlines[one] for one in contrast.people if one != score)]
        return [line for line in lines if line]

    def _verdict(self, contrast: Contrast, score: str | None) -> VerdictLine | None:
        """Where no variant stands out as the best, a clear loss is the news. But a grid's baseline is just a corner."""
        if score not in self.scores:
            return None
        if len(self.rows) == 1:
            value = self.rows[0].cells[self.scores.index(score)].value
            text = f"{self.rows[0].variant} {'has no score' if value == MISSING else f'scores {value}'} on {score}."
            return VerdictLine("neutral", text, "")
        headline = contrast.headlines.get(score)
        board = self.leaderboards.get(score)
        if board is None or score in contrast.people:
            return headline
        if headline and headline.verdict == "worse" and not (board.is_clear or board.axes):
            return headline
        tone: Tone = "better" if board.is_clear else "unclear"
        return VerdictLine(tone, board.text, board.evidence, board.places[0].variant)


def overview(analysis: Analysis, baselines: Baselines, remarks: Sequence[str] = (), *, ranks: bool = False) -> Overview:
    results = analysis.results
    cases, variants, repeats = analysis.results.shape
    size = [count(cases, "case"), count(variants, "variant"), *([count(repeats, "repeat")] if repeats > 1 else [])]
    clusters = "" if analysis.clusters is None else f", in {count(int(analysis.clusters.max()) + 1, 'cluster')}"
    columns = [
        _cells(analysis, analysis.score(name)) if name in analysis.numeric_scores else _label_cells(analysis, name)
        for name in analysis.scores
    ]
    rows = [
        VariantRow(info.name, info.description, [cells[variant] for cells in columns], _usage(analysis, variant))
        for variant, info in enumerate(results.variants)
    ]
    ranked = analysis.directed if ranks and variants >= FEWEST_VARIANTS else []
    return Overview(
        results.name,
        " × ".join(size) + clusters,
        list(analysis.scores),
        rows,
        contrast(analysis, baselines),
        [*remarks, *results.notes, *notes.warnings(analysis)],
        list(filter(None, [notes.spending(analysis)])),
        {score.name: board for score in ranked if (board := leaderboard(analysis, score))},
    )


def contrast(analysis: Analysis, baselines: Baselines) -> Contrast:
    names = analysis.results.variant_names
    differences = compare(analysis, baselines)
    headlines = {}
    people = []
    for name in dict.fromkeys(one.score.name for one in differences):
        lead, claim, evidence = verdicts.headline(analysis, [one for one in differences if one.score.name == name])
        headlines[name] = VerdictLine(lead.verdict, claim, evidence, lead.variant)
        is_rejected = lead.score.sample is not None and lead.score is not analysis.primary and lead.verdict == "worse"
        if is_rejected or has_drawn_pairs(analysis, name):
            people.append(name)
    changes: list[dict[str, VerdictLine]] = [{} for _ in names]
    for one in differences:
        text = verdicts.change_text(one, is_of_fewer_cases=one.is_of_fewer_cases)
        changes[one.variant][one.score.name] = VerdictLine(one.verdict, text, verdicts.evidence(analysis, one))
    # Of a variant that is worse anyway, a loss in macro F1 says nothing new.
    worse = {one.variant for one in differences if one.score is analysis.primary and one.verdict == "worse"}
    f1_losses = (loss for loss in macro_f1_losses(analysis.whole, baselines) if loss.variant not in worse)
    losses = [Alert(verdicts.f1_loss(analysis, loss)) for loss in f1_losses]
    used = set(baselines.values())
    return Contrast(
        names[min(used)] if len(used) == 1 else "each one's namesake" if used else "none",
        [baselines.get(variant) for variant in range(len(names))],
        headlines,
        people,
        [*losses[:_MOST_ALERTS], *_alerts(analysis, baselines, differences)],
        changes,
        [_usage_changes(analysis, variant, baselines.get(variant)) for variant in range(len(names))],
    )


def _cells(analysis: Analysis, score: NumericScore) -> list[Cell]:
    means = [mean_of(analysis, score, variant) for variant in range(len(analysis.results.variants))]
    ends = [end for mean in means for end in (mean.low, mean.high) if math.isfinite(end)]
    return [_cell(mean, score, (min(ends, default=0), max(ends, default=0))) for mean in means]


def _label_cells(analysis: Analysis, name: str) -> list[Cell]:
    def cell(variant: int) -> Cell:
        means = {label: mean_of(analysis, share, variant) for label, share in analysis.label_shares(name).items()}
        given = sorted((label for label in means if means[label].mean > 0), key=lambda label: -means[label].mean)
        shares = [f"{one_line(label, 24)} {percent(means[label].mean)}" for label in given[:_MOST_LABELS]]
        if len(given) > _MOST_LABELS:
            shares.append(f"{len(given) - _MOST_LABELS} more")
        return Cell(" · ".join(shares) or MISSING, "", next(map(_counts, means.values()), ""), None)

    return [cell(variant) for variant in range(len(analysis.results.variants))]


def _counts(mean: Mean) -> str:
    counts = f"n={mean.cases:,}" if mean.scored == mean.cases else f"n={mean.scored:,} of {mean.cases:,}"
    return counts + (f", {count(mean.errors, 'error')}" if mean.errors else "")


def _cell(mean: Mean, score: NumericScore, scale: tuple[float, float]) -> Cell:
    low, high = (number(end, is_rate=score.is_rate) for end in (mean.low, mean.high))
    value = number_range(mean.mean, mean.mean_at_best, is_rate=score.is_rate)
    counts = _counts(mean)
    if math.isnan(mean.low):
        return Cell(value, "", counts, None)
    parts = (mean.low, mean.mean, mean.high)
    start, middle, end = (min(max((part - scale[0]) / (scale[1] - scale[0] or 1), 0), 1) for part in parts)
    has_gaps = mean.errors > 0 or mean.scored < mean.cases
    return Cell(value, f"{low.removesuffix('%')} to {high}", counts, (start, middle, end), has_gaps)


def _usage(analysis: Analysis, variant: int) -> dict[str, str]:
    """Means per trial, for whichever of them any variant has."""
    formats: dict[str, Callable[[float], str]] = {
        "latency": duration,
        "tokens": "{:,.0f}".format,
        "cost": lambda cost: dollars(cost * 1000),
    }
    shown = {}
    for name, write in formats.items():
        if analysis.has(name) or (name == "cost" and analysis.has("tokens")):
            mean = Units.of(analysis.per_trial(name)[:, variant].ravel()).mean
            shown[_USAGE_LABELS[name]] = MISSING if math.isnan(mean) and name != "cost" else write(mean)
    return shown


def _usage_changes(analysis: Analysis, variant: int, baseline: int | None) -> dict[str, str]:
    changes = {}
    for name, least in {"latency": 0.001, "tokens": 0, "cost": 0}.items():
        if (
            baseline is None
            or (analysis.has_status("not_run")[:, [baseline, variant]].all(axis=2).sum(axis=1) == 1).any()
        ):
            break  # They ran on different cases, so no ratio would be that of the means on show.
        before, after = usage_change(analysis, name, variant, baseline)
        if before > least:
            ratio = after / before
            changes[_USAGE_LABELS[name]] = (
                f"{ratio:.1f}×".replace(".0×", "×") if ratio >= 2 else f"{round(ratio - 1, 2):+z.0%}".replace("-", "−")
            )
    return changes


def _alerts(analysis: Analysis, baselines: Baselines, differences: Sequence[Difference]) -> list[Alert]:
    """Slices that got worse, unless they only share in a loss that the headline already tells of."""
    primary = analysis.primary
    if primary is None or primary.is_custom_metric:
        return []
    overall = {one.variant: one for one in differences if one.score is primary}

    def stands_out(change: Difference) -> bool:
        whole = overall[change.variant]
        low, high = change.test.interval
        return whole.verdict != "worse" or not low <= whole.difference <= high

    def alert(one: Slice) -> Alert:
        if one.group.column in analysis.hidden_columns:
            return Alert(verdicts.damage(analysis, one), variant=one.change.variant)
        return Alert(verdicts.damage(analysis, one), one.group.column, one.group.value, one.change.variant)

    groups = analysis.whole.groups  # Hiding a column must not hide that a variant got worse.
    found = (one for one in damaged(scan(analysis, primary, baselines, groups)) if stands_out(one.change))
    return [*map(alert, islice(found, _MOST_ALERTS))]
