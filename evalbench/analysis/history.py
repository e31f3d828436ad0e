"""Scores over a series of runs: their means on the cases that all have, and the changes that are more than noise."""

from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench._util.names import suggest, unique
from evalbench.analysis.analysis import NumericScore
from evalbench.analysis.differences import Verdict
from evalbench.analysis.pairing import predecessors
from evalbench.analysis.passes import Passes
from evalbench.analysis.run_series import Run, RunSeries
from evalbench.analysis.summary import Mean, if_comparable, mean_of
from evalbench.errors import UsageError
from evalbench.stats.flips import Flips, find_flips
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import Bootstrap, PairedTest, holm, paired_test
from evalbench.stats.units import average_repeats


@dataclass
class Point:
    """One variant's score in one run. `test` compares each case with its latest result before that."""

    run: int
    line: str
    variant: int
    score: NumericScore
    mean: Mean
    test: PairedTest | None = None
    tested_cases: int = 0
    verdict: Verdict = "unclear"


class CaseResults(NamedTuple):
    """`shares` has a row for each line and case, a column for each run, and the share of the repeats that passed."""

    shares: Floats
    flips: Flips
    is_change: Flags


class History:
    """With no `score`, it has all the newest run's scores. Single cases are followed on the first."""

    def __init__(self, series: RunSeries, score: str | None) -> None:
        if not series.runs:
            advice = f" {suggest(score, series.scores)}" if score and series.scores else ""
            raise UsageError(
                f"There is nothing to draw: no finished run has {repr(score) if score else 'a score'}.{advice}"
            )
        self.series = series
        self.runs = series.runs
        self.size = sum(map(len, series.cases))
        newest = self.runs[-1].analysis
        others = [one for one in newest.directed[1:] if one.sample is None and not one.is_custom_metric]
        self.score = newest.score(score)
        self.scores = [self.score] if score else [self.score, *others]
        self.lines = _lines(self.runs)
        self.points = [point for one in self.scores for line in self.lines for point in self._points(one.name, line)]
        self._decide()

    def _points(self, name: str, line: str) -> list[Point]:
        points: list[Point] = []
        latest = np.full(self.size, np.nan)
        for position, variant in self.lines[line].items():
            run = self.runs[position]
            score = run.analysis.numeric_scores.get(name)
            if score is None:
                continue
            mean = if_comparable(run.analysis, mean_of(run.analysis, score, variant, self._shared_in(run)))
            point = Point(position, line, variant, score, mean)
            numbers = np.where(run.analysis.unknown_failures(score), np.nan, score.counted.numbers)
            values = average_repeats(numbers[:, variant])
            if points and score.higher_is_better is not None:
                differences = values - latest[run.numbers]
                point.test = self._test(points[-1], point, differences)
                point.tested_cases = point.mean.scored if score.metric else int((~np.isnan(differences)).sum())
            latest[run.numbers] = np.where(np.isnan(values), latest[run.numbers], values)
            points.append(point)
        return points

    def _shared_in(self, run: Run) -> Codes:
        return np.flatnonzero(np.isin(run.numbers, self.series.shared if run.has_mean else []))

    def _test(self, before: Point, after: Point, differences: Floats) -> PairedTest | None:
        old = self.runs[before.run]
        new = self.runs[after.run]
        if before.score.metric and after.score.metric:
            if not (old.has_mean and new.has_mean):
                return None
            theirs, _ = old.analysis.estimate(before.score.metric, before.variant, self._shared_in(old))
            ours, units = new.analysis.estimate(after.score.metric, after.variant, self._shared_in(new))
            return Bootstrap(ours, theirs, units)
        extremes = [*before.score.extremes, *after.score.extremes]
        return paired_test(
            differences,
            new.analysis.clusters,
            max(max(extremes) - min(extremes), np.nanmax(np.abs(differences), initial=0)),
            is_pass_fail=before.score.is_pass_fail and after.score.is_pass_fail,
            is_bounded=after.score.bounds == after.score.extremes,
        )

    def _decide(self) -> None:
        """Half of the allowance for false alarms goes to the means, and half to the flips of single cases."""
        tested = [(point, point.test) for point in self.points if point.test is not None]
        for (point, test), p_adjusted in zip(tested, holm([test.p_value for _, test in tested]), strict=True):
            if p_adjusted < ALPHA / 2:
                point.verdict = "better" if test.difference * point.score.sign > 0 else "worse"
        if self.cases is None:
            return
        _, flips, is_change = self.cases
        gains = np.zeros((len(self.lines), len(self.runs)), int)
        np.add.at(gains, (flips.case // self.size, flips.run), np.where(flips.passes, 1, -1) * is_change)
        by_line = dict(zip(self.lines, gains, strict=True))
        for point in self.main_points:
            gain = by_line[point.line][point.run]
            if gain and point.verdict == "unclear":
                point.verdict = "better" if gain > 0 else "worse"

    @property
    def main_points(self) -> list[Point]:
        return [point for point in self.points if point.score.name == self.score.name]

    @cached_property
    def cases(self) -> CaseResults | None:
        """`None` if nothing says which values of the score are passes."""
        points = self.main_points
        if not all(point.score.has_pass_mark for point in points):
            return None
        first_row = {line: position * self.size for position, line in enumerate(self.lines)}
        shares = np.full((len(self.lines) * self.size, len(self.runs)), np.nan)
        units = np.arange(self.size)
        changed = np.zeros((len(self.runs), 2), bool)
        for point in points:
            run = self.runs[point.run]
            passed = np.where(np.isnan(point.score.numbers), np.nan, Passes(run.analysis, point.score).passed)
            shares[first_row[point.line] + run.numbers, point.run] = average_repeats(passed[:, point.variant])
            changed[point.run] |= [point.verdict == "worse", point.verdict == "better"]
            clusters = run.analysis.clusters
            if clusters is not None:
                units[run.numbers] = run.numbers[np.unique(clusters, return_index=True)[1]][clusters]
        return CaseResults(shares, *find_flips(shares, np.tile(units, len(self.lines)), changed))

    def table(self) -> pd.DataFrame:
        """A row for each of the `points`."""
        rows = []
        for point in self.points:
            results = self.runs[point.run].results
            difference = np.nan if point.test is None else point.test.difference
            run = [results.id, results.name, results.created, results.commit]
            rows.append([*run, *asdict(point.mean).values(), difference, point.verdict])
        columns = ["id", "name", "created", "commit", *(field.name for field in fields(Mean)), "difference", "verdict"]
        table = pd.DataFrame(rows, columns=columns)
        return table.assign(created=pd.to_datetime(table["created"], utc=True, format="ISO8601"))


def _lines(runs: list[Run]) -> dict[str, dict[int, int]]:
    """For each line, the runs that it goes through and its variant in each. A line has its newest name."""
    names = [run.results.name for run in runs]
    has_variants = any(len(run.results.variants) > 1 for run in runs)
    has_several_series = 1 < len(set(names)) < len(names)
    lines: dict[str, dict[int, int]] = defaultdict(dict)
    later: dict[str, dict[str, str]] = defaultdict(dict)  # For each series, the newest name of each later variant.
    for position in reversed(range(len(runs))):
        variants = runs[position].results.variant_names
        series = names[position] if has_several_series else ""
        inherited = {old: later[series][new] for new, old in predecessors(variants, list(later[series])).items()}
        later[series] = {name: inherited.get(name) or unique(name, inherited.values()) for name in variants}
        for variant, name in enumerate(later[series].values()):
            parts = [series] if series else []
            if has_variants:
                parts.append(name)
            lines[": ".join(parts)][position] = variant
    ordered = sorted(lines, key=lambda line: min(lines[line].items()))
    return {line: dict(sorted(lines[line].items())) for line in ordered}
