"""What any tool's log holds, and how that becomes `Results`."""

import hashlib
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from evalbench._util.formats import number
from evalbench._util.names import unique
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.summary import mean_of
from evalbench.core.cases import Case
from evalbench.core.column import Column
from evalbench.core.results import IMPORTED_FROM, Results, ScorerInfo, State, VariantInfo
from evalbench.core.scores import OWN_NAME, Scale, Score, ScorerResult
from evalbench.core.trial import Trial
from evalbench.data.cases import make_cases
from evalbench.data.records import records_frame
from evalbench.errors import DataError

Json = dict[str, Any]
_ROUNDING = 1e-6


@dataclass
class Log:
    """`totals` has the tool's own mean for each variant and score. `why_totals_differ` says how it counts."""

    tool: str
    run_id: str
    name: str
    created: datetime
    variants: list[VariantInfo]
    id_column: str | None = None
    number_column: str | None = None
    """A column that only counts the samples. It is no part of a case, since one new sample would shift the rest."""
    state: State = "finished"
    commit: str | None = None
    notes: list[str] = field(default_factory=list)
    scales: dict[str, Scale] = field(default_factory=dict)
    totals: dict[tuple[str, str], float] = field(default_factory=dict)
    why_totals_differ: str = ""
    _positions: dict[Hashable, int] = field(default_factory=dict)
    _rows: list[Case] = field(default_factory=list)
    _trials: list[Trial] = field(default_factory=list)
    _tries: Counter[tuple[int, str]] = field(default_factory=Counter)

    def add(self, key: Hashable, row: Case, trial: Trial) -> None:
        """Trials of one variant with the same `key` are repeats of a case. This fills in their case and repeat."""
        case = self._positions.setdefault(key, len(self._rows))
        if case == len(self._rows):
            self._rows.append(row)
        started = self.created.timestamp() if trial.started is None else trial.started
        self._trials.append(trial._replace(case=case, repeat=self._tries[case, trial.variant], started=started))
        self._tries[case, trial.variant] += 1

    def results(self) -> Results:
        if not self._trials:
            raise DataError(f"This log of {self.tool} has no samples.")
        names = dict.fromkeys(name for trial in self._trials for name in trial.scored)
        numbers = [self.number_column] if self.number_column else []
        cases = make_cases(records_frame(self._rows, "The log"), id_column=self.id_column, recorded=numbers)
        results = Results(
            hashlib.sha256(ascii([self.tool, self.run_id]).encode()).hexdigest()[:12],
            self.name,
            self.created.astimezone(UTC).isoformat(timespec="microseconds"),
            cases,
            self.variants,
            [ScorerInfo(name, scale=self.scales.get(name, Scale())) for name in names],
            repeats=max(self._tries.values()),
            state=self.state,
            metadata={IMPORTED_FROM: self.tool},
            commit=self.commit,
        ).with_trials(self._trials)
        results = replace(results, table=replace(results.table, scored=dict(_score_columns(results))))
        return replace(results, notes=[*self.notes, *self._differences(Analysis(results))])

    def _differences(self, analysis: Analysis) -> Iterator[str]:
        for (variant, name), total in self.totals.items():
            if (score := analysis.numeric_scores.get(name)) is None:
                continue
            mean = mean_of(analysis, score, analysis.variant(variant)).mean
            if not math.isclose(mean, total, abs_tol=_ROUNDING):
                theirs, ours = (number(value, is_rate=score.is_rate) for value in (total, mean))
                yield f"{self.tool} gives {variant} {theirs} on {name}, and not {ours}. {self.why_totals_differ}"


def scored(value: Any, reason: str | None = None) -> ScorerResult:
    is_number = isinstance(value, int | float)
    if is_number:
        value = float(value) if math.isfinite(value) else None
    return ScorerResult({OWN_NAME: Score(value, reason or None)})


def with_extras(row: Case, extras: Mapping[str, Any]) -> Case:
    """The user's own fields, under other names where they clash with those of `row`."""
    for name, value in extras.items():
        row[unique(name, row) if name in row else name] = value
    return row


def _score_columns(results: Results) -> Iterator[tuple[str, Column[ScorerResult | None]]]:
    """A score of only 0 and 1 is pass/fail. One that an output lacks does not apply, unless an error came first."""
    table = results.table
    for name, column in table.scored.items():
        values = {result.scores[OWN_NAME].value for result in column.present()} - {None}
        if values <= {0, 1}:
            column = column.map(_as_pass_or_fail)
        is_missing = table.has_status("ok") & ~column.flags(bool)
        column = column.where(is_missing, scored(None))
        yield name, column.where(is_missing & table.error.flags(bool), ScorerResult({}, "An error came first."))


def _as_pass_or_fail(result: ScorerResult | None) -> ScorerResult | None:
    if result is None or (score := result.scores[OWN_NAME]).value is None:
        return result
    return ScorerResult({OWN_NAME: Score(bool(score.value), score.reason)}, usage=result.usage)
