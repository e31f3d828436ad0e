"""People's labels. Each belongs to a question, a case's values and an output, in every experiment of one name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from evalbench._util.codec import decode
from evalbench._util.names import unique
from evalbench.core.column import Column
from evalbench.core.given import case_hashes, label_reads
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.scores import CORRECTION, GRADES, OWN_NAME, Score, ScorerResult, ScoreValue
from evalbench.core.trial import Trial
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.draws import with_draws
from evalbench.store.encoding import encode_result
from evalbench.store.reads import load_reads, save_reads

_SCOPE = "(SELECT label_scope FROM experiments WHERE key = ?)"

UNSTATED = ""
"""The question of labels that came without one. They take the first that is asked under their name."""


class Label(NamedTuple):
    """What a person said of a trial's output. `correction` is the answer that the case should expect."""

    trial: Trial
    value: ScoreValue
    note: str | None = None
    correction: str | None = None
    is_random: bool = False
    grades: tuple[float, float] | None = None

    @property
    def score(self) -> Score:
        metadata: dict[str, Any] = {CORRECTION: self.correction} if self.correction else {}
        if self.grades and self.value is not None:
            metadata[GRADES] = list(self.grades)
        return Score(self.value, self.note or None, metadata or None)


def save_labels(database: Database, key: int, results: Results, question: ScorerInfo, labels: Iterable[Label]) -> None:
    """All or none. Each takes the place of any earlier label for its output, and an empty one only removes that.

    An output that was once drawn at random still was, wherever it is labelled again.
    """
    find_cases = _CaseFinder(database, results)
    with database.transaction() as connection:
        connection.execute(
            f"UPDATE labels SET question = ? WHERE scope = {_SCOPE} AND (name, question) = (?, ?)",
            [question.source, key, question.name, UNSTATED],
        )
        for label in labels:
            is_random = label.is_random
            earlier = connection.execute(
                f"SELECT id, label, case_id, reads, given FROM labels WHERE scope = {_SCOPE} "
                "AND (output_hash, name, question) = (?, ?, ?)",
                [key, label.trial.output_hash, question.name, question.source],
            )
            for id, text, *case in earlier.fetchall():
                if label.trial.case in find_cases(*case):
                    is_random |= documents.load_result(decode(text)).is_random is not False
                    connection.execute("DELETE FROM labels WHERE id = ?", [id])
            if label.score != Score(None):
                result = ScorerResult({OWN_NAME: label.score}, is_random=is_random)
                _insert(database, key, results, question, label.trial.with_result(question.name, result))
        connection.execute(f"UPDATE experiments SET overview = NULL WHERE label_scope = {_SCOPE}", [key])


def import_labels(
    database: Database, key: int, results: Results, question: ScorerInfo, trials: Sequence[Trial]
) -> None:
    """Labels that were given elsewhere. Each stays with its own trial, and wins there."""
    for trial in trials:
        _insert(database, key, results, question, trial, is_imported=True)


def with_labels(database: Database, key: int, results: Results) -> Results:
    """`results` with the draws, and a score for each question that people have answered, in place of any it had."""
    scorers = [scorer for scorer in results.scorers if not scorer.is_labels]
    scored = {scorer.name: results.table.results_of(scorer.name) for scorer in scorers}
    for (name, question), labels in _labels_by_question(database, key, results).items():
        scorers.append(ScorerInfo(unique(name, [scorer.name for scorer in scorers]), question, is_labels=True))
        codes = np.zeros(len(results.table), np.int32)
        codes[list(labels)] = np.arange(1, len(labels) + 1)
        scored[scorers[-1].name] = Column(codes, [None, *labels.values()])
    table = replace(results.table, scored=scored)
    return with_draws(database, key, replace(results, scorers=scorers, table=table))


def _labels_by_question(
    database: Database, key: int, results: Results
) -> dict[tuple[str, str], dict[int, ScorerResult]]:
    """For each name and question, the labels by the positions of their trials."""
    rows = database.execute(
        "SELECT name, question, output_hash, label, iif(experiment = ?1, trial, NULL) AS own_trial, case_id, reads, "
        f"given FROM labels WHERE scope = {_SCOPE.replace('?', '?1')} ORDER BY own_trial NOT NULL, id",
        [key],
    )
    find_cases = _CaseFinder(database, results)
    trials_of_a_case = len(results.variants) * results.repeats

    @cache
    def outputs(case: int) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position in range(case * trials_of_a_case, (case + 1) * trials_of_a_case):
            if results.table.status[position] == "ok":
                positions[results.trials[position].output_hash].append(position)
        return positions

    found: dict[tuple[str, str], dict[int, ScorerResult]] = defaultdict(dict)
    for name, question, output_hash, label, own_trial, *case in rows:
        for position in (position for at in find_cases(*case) for position in outputs(at)[output_hash]):
            if own_trial in (None, results.table.row[position]):
                found[name, question][position] = documents.load_result(decode(label))
    return found


def _insert(
    database: Database, key: int, results: Results, question: ScorerInfo, trial: Trial, *, is_imported: bool = False
) -> None:
    reads = label_reads(results, trial.variant)
    [given] = case_hashes(results.cases, reads.columns, np.array([trial.case])).tolist()
    own_trial = (key, trial.row) if is_imported else (None, None)
    with database.transaction() as connection:
        case = (results.cases.ids[trial.case], save_reads(connection, reads), given)
        label = (trial.output_hash, encode_result(trial.scored[question.name]))
        connection.execute(
            f"INSERT INTO labels VALUES (NULL, {_SCOPE}, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [key, question.name, question.source, *case, *label, *own_trial],
        )


class _CaseFinder:
    """The positions of the cases whose values are those that a label was given."""

    def __init__(self, database: Database, results: Results) -> None:
        self._database = database
        self._cases = results.cases
        self._positions: dict[int | None, dict[object, list[int]]] = {}

    def __call__(self, case_id: str, reads: int | None, given: int) -> list[int]:
        if reads not in self._positions:
            self._positions[reads] = defaultdict(list)
            for position, known_by in enumerate(self._cases.ids if reads is None else self._hashes(reads)):
                self._positions[reads][known_by].append(position)
        return self._positions[reads][case_id if reads is None else given]

    def _hashes(self, reads: int) -> list[int]:
        columns = load_reads(self._database, reads).columns
        return list(case_hashes(self._cases, columns, np.arange(len(self._cases))).tolist())
