"""All the trials of an experiment, with a column for each fact."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, overload

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench.core.column import Column
from evalbench.core.messages import Usage
from evalbench.core.scores import Score, ScorerResult
from evalbench.core.trial import Details, Reader, Source, Status, Trial

_BLANK = Trial(0, "", 0)
_ARRAYS = {"started": float, "ended": float, "latency": float, "row": np.intp}
_READ_TOGETHER = 256


@dataclass(frozen=True, eq=False)
class TrialTable:
    """Immutable. The columns are the fields of `Trial`, apart from those that a trial's position tells.

    `scored` has a column for each scorer, with `None` where it has given no result.
    """

    status: Column[Status]
    error: Column[str | None]
    started: Floats
    ended: Floats
    latency: Floats
    usage: Column[Usage | None]
    user_usage: Column[Usage | None]
    is_cut_off: Column[bool]
    calls_tools: Column[bool]
    logged_scores: Column[Mapping[str, Score] | None]
    earlier_errors: Column[tuple[str, ...]]
    source: Column[Source]
    row: Codes
    scored: Mapping[str, Column[ScorerResult | None]]

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "TrialTable":
        columns: dict[str, Any] = {}
        for name in _FACTS:
            values = [getattr(trial, name) for trial in trials]
            columns[name] = np.array(values, _ARRAYS[name]) if name in _ARRAYS else Column.of(values)
        scorers = dict.fromkeys(name for trial in trials for name in trial.scored)
        return cls(**columns, scored={name: Column.of(trial.scored.get(name) for trial in trials) for name in scorers})

    @classmethod
    def blank(cls, size: int) -> "TrialTable":
        """Trials that have not run."""
        return cls.of([_BLANK]).take(np.zeros(size, np.intp))

    @classmethod
    def joined(cls, tables: Sequence["TrialTable"]) -> "TrialTable":
        columns: dict[str, Any] = {}
        for name in _FACTS:
            parts = [getattr(table, name) for table in tables]
            columns[name] = np.concatenate(parts) if name in _ARRAYS else Column.joined(parts)
        scorers = dict.fromkeys(name for table in tables for name in table.scored)
        return cls(**columns, scored={name: Column.joined(one.results_of(name) for one in tables) for name in scorers})

    def __len__(self) -> int:
        return len(self.row)

    def take(self, positions: Codes) -> "TrialTable":
        """A position of −1 gives a trial that has not run."""
        table = TrialTable.joined([self, TrialTable.of([_BLANK])]) if (positions < 0).any() else self
        columns = {name: getattr(table, name).take(positions) for name in _FACTS}
        return TrialTable(**columns, scored={name: column.take(positions) for name, column in table.scored.items()})

    def results_of(self, scorer: str) -> Column[ScorerResult | None]:
        return self.scored[scorer] if scorer in self.scored else Column.filled(None, len(self))

    def has_status(self, *statuses: Status) -> Flags:
        return self.status.flags(statuses.__contains__)

    @property
    def finished(self) -> Flags:
        return self.has_status("ok", "failed")

    def numbers(self, name: str) -> Floats:
        """The latency, or a number of the usage such as `cost`. It is NaN where it is not known."""
        if name == "latency":
            return self.latency
        return self.usage.array(lambda usage: usage and getattr(usage, name), float)

    def details(self, positions: Codes | slice = slice(None)) -> Iterator[Details]:
        """Faster than asking each trial, since those on disk are read several at a time."""
        codes = self.source.codes[positions].tolist()
        rows = self.row[positions].tolist()
        for start in range(0, len(rows), _READ_TOGETHER):
            some = list(zip(codes[start : start + _READ_TOGETHER], rows[start : start + _READ_TOGETHER], strict=True))
            wanted = defaultdict(list)
            for code, row in some:
                wanted[code].append(row)
            found = {code: _read(self.source.values[code], own) for code, own in wanted.items()}
            yield from (next(found[code]) for code, _ in some)

    def answers(self, positions: Codes) -> Iterator[tuple[Any, Any]]:
        """Each trial's output and `output.confidence`. A store can read these without the rest of the details."""
        for start in range(0, len(positions), _READ_TOGETHER):
            some = positions[start : start + _READ_TOGETHER]
            source, *others = self.source.take(some).distinct()
            read_answers = getattr(source, "answers", None)
            if read_answers and not others:
                yield from read_answers(self.row[some].tolist())
            else:
                yield from (details.answer for details in self.details(some))

    def with_errors(self, change: Callable[[str], str]) -> "TrialTable":
        """The errors of trials and of scorers. Those in spans are part of the details."""

        def result(one: ScorerResult | None) -> ScorerResult | None:
            return replace(one, error=change(one.error)) if one and one.error else one

        table = self.with_scores(lambda score: replace(score, error=change(score.error)) if score.error else score)
        return replace(
            table,
            error=table.error.map(lambda error: error and change(error)),
            earlier_errors=table.earlier_errors.map(lambda errors: tuple(map(change, errors))),
            scored={name: column.map(result) for name, column in table.scored.items()},
        )

    def with_scores(self, change: Callable[[Score], Score]) -> "TrialTable":
        def scores(given: Mapping[str, Score]) -> dict[str, Score]:
            return {name: change(score) for name, score in given.items()}

        def result(one: ScorerResult | None) -> ScorerResult | None:
            return one and replace(one, scores=scores(one.scores))

        return replace(
            self,
            logged_scores=self.logged_scores.map(lambda logged: logged and scores(logged)),
            scored={name: column.map(result) for name, column in self.scored.items()},
        )

    def with_details(self, change: Callable[[Details], Details]) -> "TrialTable":
        """Details that are on disk stay there, and are changed each time that they are read."""

        def when_read(read: Reader) -> Reader:
            return lambda rows: map(change, read(rows))

        def changed(source: Source) -> Source:
            return change(source) if isinstance(source, Details) else when_read(source)

        return replace(self, source=self.source.map(changed))


_FACTS = [field.name for field in fields(TrialTable) if field.name != "scored"]


def _read(source: Source, rows: list[int]) -> Iterator[Details]:
    return iter([source] * len(rows) if isinstance(source, Details) else source(rows))


class Trials(Sequence[Trial]):
    """A table's rows, each made when it is asked for. They are ordered by case, then variant, then repeat."""

    def __init__(self, table: TrialTable, variants: Sequence[str], repeats: int) -> None:
        self._table = table
        self._variants = variants
        self._repeats = repeats

    def __len__(self) -> int:
        return len(self._table)

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> list[Trial]: ...
    def __getitem__(self, index: int | slice) -> Trial | list[Trial]:
        positions = range(len(self))[index]
        return list(map(self._at, positions)) if isinstance(positions, range) else self._at(positions)

    def __iter__(self) -> Iterator[Trial]:
        return map(self._at, range(len(self)))

    def _at(self, position: int) -> Trial:
        table = self._table
        pair, repeat = divmod(position, self._repeats)
        case, variant = divmod(pair, len(self._variants))
        scored = {name: column[position] for name, column in table.scored.items()}
        return Trial(
            case,
            self._variants[variant],
            repeat,
            table.status[position],
            table.error[position],
            _known(table.started.item(position)),
            _known(table.ended.item(position)),
            _known(table.latency.item(position)),
            table.usage[position],
            table.user_usage[position],
            table.is_cut_off[position],
            table.calls_tools[position],
            table.logged_scores[position],
            table.earlier_errors[position],
            {name: result for name, result in scored.items() if result is not None},
            table.source[position],
            table.row.item(position),
        )


def _known(number: float) -> float | None:
    return None if number != number else number
