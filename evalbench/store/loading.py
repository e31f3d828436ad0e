"""An experiment's rows in the store as `Results`. This is where trials and scores that no longer hold are left out."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalbench._util.arrays import Codes, Flags, Hashes
from evalbench._util.codec import decode
from evalbench.core.cases import Cases
from evalbench.core.column import Column
from evalbench.core.given import Reads, case_hashes, score_hashes
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.scores import OUTDATED, ScorerResult
from evalbench.core.table import TrialTable
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.details import DetailsReader
from evalbench.store.reads import load_reads

_FETCHED_TOGETHER = 500


def load_cases(reader: DetailsReader, roles: documents.Document, *, with_removed: bool = False) -> Cases:
    """Any removed cases come last."""
    ids: list[str] = []
    values: dict[str, list[Any]] = {name: [] for name in roles["columns"]}
    chosen = "ORDER BY position NULLS LAST, rowid" if with_removed else "AND position NOT NULL ORDER BY position"
    with reader.database.cursor(f"SELECT id, data FROM cases WHERE experiment = ? {chosen}", [reader.key]) as found:
        for some_ids, texts in _columns(found):
            rows = decode(f"[{','.join(texts)}]", reader.content)
            for name in set().union(*rows) - values.keys():
                values[name] = [None] * len(ids)
            for name, cells in values.items():
                cells += _shared([row.get(name) for row in rows])
            ids += some_ids
    return Cases(ids, values, **roles)


def _shared(cells: list[Any]) -> list[Any]:
    """Equal texts become one object, so that a column of categories takes little memory."""
    texts: dict[str, str] = {}
    return [texts.setdefault(cell, cell) if type(cell) is str else cell for cell in cells]


def with_trials(reader: DetailsReader, results: Results) -> Results:
    positions, holds, table = _read_trials(reader, results)
    latest = np.full(math.prod(results.shape), -1)
    np.maximum.at(latest, positions[holds], np.flatnonzero(holds))
    return replace(results, table=table.take(latest))


def with_scores(database: Database, key: int, results: Results) -> Results:
    """`results` has its labels already, since a scorer may have been given those."""
    saved = [_SavedScores(database, key, results, one) for one in results.scorers if not one.is_labels]
    scored = {**results.table.scored, **{one.name: one.column for one in saved}}
    to_check = saved
    while to_check:  # A score that is outdated outdates those that were given it.
        changed = set()
        for one in to_check:
            if one.mark_outdated(scored):
                scored[one.name] = one.column
                changed.add(one.name)
        to_check = [one for one in saved if any(changed.intersection(reads.scorers) for reads, _, _ in one.groups)]
    return replace(results, table=replace(results.table, scored=scored))


def _read_trials(reader: DetailsReader, results: Results) -> tuple[Codes, Flags, TrialTable]:
    """Every attempt, oldest first: its position in `results`, whether it holds there, and the attempt itself."""
    case_of = defaultdict(lambda: -1, zip(results.cases.ids, count()))
    kind_of: dict[tuple[Any, ...], int] = defaultdict(count().__next__)
    whole_numbers = [np.empty((4, 0), np.int64)]
    times = [np.empty((3, 0))]
    sql = (
        "SELECT id, case_id, given, started, ended, latency, variant, repeat, reads, status, error, summary "
        "FROM trials WHERE experiment = ? ORDER BY id"
    )
    with reader.database.cursor(sql, [reader.key]) as found:
        for rows, case_ids, given, started, ended, latency, *rest in _columns(found):
            cases = list(map(case_of.__getitem__, case_ids))
            kinds = list(map(kind_of.__getitem__, zip(*rest, strict=True)))
            whole_numbers.append(np.array([rows, cases, given, kinds], np.int64))
            times.append(np.array([started, ended, latency], float))
    del case_of
    row, case, given_hash, kind = np.concatenate(whole_numbers, axis=1)
    kind_column = Column(kind.astype(np.int32), list(kind_of))

    # A variant that was removed keeps its trials, as a case does.
    variant_of = defaultdict(lambda: -1, zip(results.variant_names, count()))
    variant = kind_column.array(lambda one: variant_of[one[0]], np.intp)
    positions = (case * len(results.variants) + variant) * results.repeats + kind_column.array(lambda one: one[1], int)
    holds = (case >= 0) & (variant >= 0)
    for reads, chosen in _by_reads(reader.database, kind_column.array(lambda one: one[2], int), holds):
        holds[chosen] = given_hash[chosen] == case_hashes(results.cases, reads.columns, case[chosen])

    summaries = kind_column.map(lambda one: documents.load_summary(decode(one[5] or "{}")))
    facts: dict[str, Any] = {name: summaries.map(lambda one, name=name: one[name]) for name in documents.SUMMARY}  # type: ignore[misc]
    facts |= dict(zip(("started", "ended", "latency"), np.concatenate(times, axis=1), strict=True))
    facts |= {"status": kind_column.map(lambda one: one[3]), "error": kind_column.map(lambda one: one[4])}
    return positions, holds, TrialTable(**facts, source=Column.filled(reader, len(row)), row=row, scored={})


class _SavedScores:
    """What one version of a scorer made of the trials that count."""

    def __init__(self, database: Database, key: int, results: Results, scorer: ScorerInfo) -> None:
        self.name = scorer.name
        self._results = results
        code_of: dict[str, int] = defaultdict(count(1).__next__)
        parts = [np.empty((4, 0), np.int64)]
        sql = "SELECT trial, reads, given, result FROM scores WHERE experiment = ? AND scorer = ? AND version = ?"
        with database.cursor(sql, [key, scorer.name, scorer.version]) as found:
            for *numbers, texts in _columns(found):
                parts.append(np.array([*numbers, list(map(code_of.__getitem__, texts))], np.int64))
        row, reads, given, code = np.concatenate(parts, axis=1)

        _, positions, counted = np.intersect1d(results.table.row, row, return_indices=True)
        codes = np.zeros(len(results.table), np.int32)
        codes[positions] = code[counted]
        values = [documents.load_result(decode(text)) for text in code_of]
        self.column: Column[ScorerResult | None] = Column(codes, [None, *values])
        self.groups: list[tuple[Reads, Codes, Hashes]] = [
            (names, positions[chosen], given[counted[chosen]])
            for names, chosen in _by_reads(database, reads[counted], np.ones(len(counted), bool))
        ]

    def mark_outdated(self, scored: Mapping[str, Column[ScorerResult | None]]) -> bool:
        """Whether it found any that were not marked before."""
        before = self.column
        for at, (reads, positions, given) in enumerate(self.groups):
            others = {name: scored[name].take(positions) for name in reads.scorers if name in scored}
            holds = given == score_hashes(self._results, reads, positions, others)
            if not holds.all():
                self.column = self.column.where(positions[~holds], OUTDATED)
                self.groups[at] = reads, positions[holds], given[holds]
        return self.column is not before


def _by_reads(database: Database, keys: NDArray[np.int64], among: Flags) -> list[tuple[Reads, Codes]]:
    found = np.flatnonzero(np.bincount(keys[among])).tolist()
    return [(load_reads(database, key), np.flatnonzero(among & (keys == key))) for key in found]


def _columns(cursor: sqlite3.Cursor) -> Iterator[Sequence[tuple[Any, ...]]]:
    """Some rows at a time, as a tuple for each of their columns."""
    while rows := cursor.fetchmany(_FETCHED_TOGETHER):
        yield list(zip(*rows, strict=True))
