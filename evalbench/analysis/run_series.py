"""The runs of a history, with their cases matched to each other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from evalbench._util.arrays import Codes
from evalbench._util.git import commit_order, current_commit, known_commits, short_commit
from evalbench._util.values import as_text
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.pairing import matching_cases
from evalbench.core.cases import Cases
from evalbench.core.results import Results
from evalbench.errors import DataError, StoreError, UsageError

RunLoader = Callable[[], Results]
_MOST_TRIALS = 5_000_000


@dataclass
class Run:
    """`numbers` has, for each of its cases, the number that the case has in the whole series."""

    analysis: Analysis
    numbers: Codes
    label: str = ""
    has_mean: bool = True
    """Whether it has all the `shared` cases of its series."""

    @property
    def results(self) -> Results:
        return self.analysis.results

    @property
    def commit(self) -> str:
        """The one that it was made at, with or without further edits. It is blank if there is none."""
        return (self.results.commit or "").removesuffix("-dirty")

    @property
    def is_clean(self) -> bool:
        return self.results.commit == self.commit


@dataclass
class RunSeries:
    """`runs` are oldest first. `cases` has the data of every case once, in parts, in the order of their numbers."""

    runs: list[Run] = field(default_factory=list)
    cases: list[Cases] = field(default_factory=list)
    shared: Codes = field(default_factory=lambda: np.empty(0, np.intp))
    left_out: Counter[str] = field(default_factory=Counter)
    """How many runs, for each reason."""
    scores: set[str] = field(default_factory=set)
    """Those of the runs that lack the one that was asked for."""
    has_unknown_commits: bool = False
    edited_answers: int = 0
    """How many cases have had more than one expected answer."""


def run_series(loaders: Iterable[RunLoader], score: str | None) -> RunSeries:
    """The `loaders` are newest first. With no `score`, runs must have the primary one of the newest."""
    series = RunSeries()
    numbering = _Numbering(series.cases)
    runs = []
    trials = 0
    for load in loaders:
        if trials > _MOST_TRIALS:
            series.left_out["too old to fit in memory"] += 1
            continue
        try:
            results = load()
        except (StoreError, DataError):
            series.left_out["not readable"] += 1
            continue
        analysis = Analysis(_without_data(results))
        if results.state not in ("finished", "settled"):  # The cases that it reached are no random part of the data.
            series.left_out["unfinished"] += 1
            continue
        if score is None and analysis.primary is not None:
            score = analysis.primary.name
        if score not in analysis.numeric_scores:
            series.left_out["without the score"] += 1
            series.scores.update(analysis.numeric_scores)
            continue
        runs.append(Run(analysis, numbering.numbers(results.cases)))
        trials += len(results.table)
    ordered = _by_commit(runs[::-1], series)
    committed = _without_drafts(ordered)
    series.left_out["of edits that were not yet committed"] += len(ordered) - len(committed)
    whole = _without_reruns(committed)
    series.left_out["on only a part of the cases"] += len(committed) - len(whole)
    for run in reversed(whole):
        shared = np.intersect1d(series.shared, run.numbers, assume_unique=True) if series.runs else run.numbers
        if not len(shared):
            series.left_out["on other cases"] += 1
            continue
        series.runs.insert(0, run)
        if len(shared) < len(series.shared) / 2:  # One small run would shrink every mean to its cases.
            run.has_mean = False
        else:
            series.shared = shared
    _label(series.runs)
    series.edited_answers = numbering.edited_answers()
    return series


class _Numbering:
    """Gives a case the same number in every run. With another expected answer, it is another case."""

    def __init__(self, seen: list[Cases]) -> None:
        self._seen = seen
        self._numbers: dict[tuple[str, str], int] = defaultdict(count().__next__)
        self._previous: Cases | None = None
        self._later_ids: dict[str, str] = {}

    def numbers(self, cases: Cases) -> Codes:
        previous = self._previous
        if previous is not None and _id_source(previous) != _id_source(cases):
            self._later_ids = self._matched_ids(cases, previous)
        self._previous = cases
        ids = map(self._later_ids.get, cases.ids, cases.ids)
        answers = map(as_text, cases.column(cases.expected)) if cases.expected else [""] * len(cases)
        known = len(self._numbers)
        numbers = np.fromiter(map(self._numbers.__getitem__, zip(ids, answers, strict=True)), np.intp)
        self._seen.append(cases.take(np.flatnonzero(numbers >= known).tolist()))
        return numbers

    def edited_answers(self) -> int:
        return sum(answers > 1 for answers in Counter(id for id, _ in self._numbers).values())

    def _matched_ids(self, cases: Cases, later: Cases) -> dict[str, str]:
        try:
            matches = matching_cases(cases, later)
        except UsageError:  # They have no input column in common.
            return {}
        return {cases.ids[own]: self._later_ids.get(later.ids[at], later.ids[at]) for own, at in matches.items()}


def _id_source(cases: Cases) -> str | set[str]:
    return cases.id_column or set(cases.inputs)


def _without_data(results: Results) -> Results:
    """So that hundreds of runs fit in memory. Only metrics and labels read the data again."""
    cases = results.cases
    if any(scorer.metric or scorer.is_labels for scorer in results.scorers):
        return results
    clusters = {name: cells for name, cells in cases.values.items() if name == cases.cluster_by}
    return replace(results, cases=replace(cases, values=clusters))


def _by_commit(runs: list[Run], series: RunSeries) -> list[Run]:
    """In git's order, so that a run of an old commit or of another branch undoes no change."""
    order = commit_order()
    known = known_commits({run.commit for run in runs})
    kept = [run for run in runs if run.commit in order or run.commit not in known] or runs
    series.left_out["made on other branches"] += len(runs) - len(kept)
    if all(run.commit in order for run in kept):
        return sorted(kept, key=lambda run: order[run.commit])
    series.has_unknown_commits = any(run.commit and run.commit not in known for run in kept)
    first: dict[str, int] = {}
    places = [first.setdefault(run.commit, place) if run.commit else place for place, run in enumerate(kept)]
    return [kept[at] for at in np.argsort(places, kind="stable")]


def _without_drafts(runs: list[Run]) -> list[Run]:
    """Edits have been committed or discarded once a run of committed code follows them, or the folder has none."""
    clean = {run.commit: place for place, run in enumerate(runs) if run.is_clean}
    last = max(clean.values(), default=0)
    if current_commit() in clean:
        last = len(runs)
    return [run for place, run in enumerate(runs) if run.is_clean or run.commit not in clean or place > last]


def _without_reruns(runs: Iterable[Run]) -> list[Run]:
    """A run on a few of the cases before it, such as the failures, would shrink what all the runs share to those."""
    kept: list[Run] = []
    for run in runs:
        is_small = bool(kept) and len(run.numbers) < len(kept[-1].numbers) / 2
        if not (is_small and np.isin(run.numbers, kept[-1].numbers).all()):
            kept.append(run)
    return kept


def _label(runs: list[Run]) -> None:
    """By commit, or else by name, with as much of the id as tells runs apart."""
    labels = [short_commit(run.results.commit) if run.results.commit else run.results.name for run in runs]
    times = Counter(labels)
    for run, label in zip(runs, labels, strict=True):
        run.label = label if times[label] == 1 else f"{label} {run.results.id[:6]}"
