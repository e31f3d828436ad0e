"""Writing to one saved experiment."""

from collections.abc import Iterable

from evalbench._util.codec import encode
from evalbench.store import serial
from evalbench.store.database import Database
from evalbench.types.results import Results, ScorerInfo
from evalbench.types.trial import FAILED, PASSED, ScorerResult, Trial

Row = tuple[object, ...]

MAX_TRIAL_BYTES = 32 * 2**20
_IDS_PER_EXPERIMENT = 2**32

_ENCODED = {id(grading): encode(serial.dump_grading(grading)) for grading in (PASSED, FAILED)}


def trial_ids(key: int) -> tuple[int, int]:
    """The first and last trial id that belong to an experiment."""
    return key * _IDS_PER_EXPERIMENT, (key + 1) * _IDS_PER_EXPERIMENT - 1


class Writer:
    def __init__(self, database: Database, key: int, results: Results) -> None:
        self.results = results
        self.database = database
        self._key = key
        self._first_id, self._last_id = trial_ids(key)

    def trial_row(self, trial: Trial) -> Row:
        """A trial without its gradings, ready to save. Raises `ValueError` if it cannot be."""
        output, details = encode(trial.output), serial.dump_details(trial)
        details_text = encode(details) if details else None
        if (size := len(output) + len(details_text or "")) > MAX_TRIAL_BYTES:
            raise ValueError(
                f"it takes {size >> 20} MiB with its prompts and logs, and the limit is {MAX_TRIAL_BYTES >> 20}"
            )
        place = (self._id(trial), self._key, trial.case, trial.variant, trial.repeat)
        return (*place, trial.status, trial.started, trial.latency, trial.error, output, details_text)

    def save_trials(self, rows: Iterable[Row]) -> None:
        self.database.execute_many("INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def save_gradings(self, graded: Iterable[tuple[Trial, str]]) -> None:
        """Commit what each named scorer made of each trial."""
        rows = [(self._id(trial), scorer, _encoded(trial.scored[scorer])) for trial, scorer in graded]
        self.database.execute_many("INSERT OR REPLACE INTO gradings VALUES (?, ?, ?)", rows)

    def save_header(self) -> None:
        self.database.execute(
            "UPDATE experiments SET header = ?, overview = NULL WHERE key = ?",
            [encode(serial.dump_header(self.results)), self._key],
        )

    def mark_changed(self) -> None:
        self.database.execute("UPDATE experiments SET overview = NULL WHERE key = ?", [self._key])

    def add_scorer(self, scorer: ScorerInfo) -> None:
        row = [self._key, scorer.name, encode(serial.dump_scorer(scorer))]
        self.database.execute("INSERT OR REPLACE INTO scorers VALUES (?, ?, ?)", row)

    def save_scorers(self) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM scorers WHERE experiment = ?", [self._key])
            for scorer in self.results.scorers:
                self.add_scorer(scorer)

    def delete_gradings(self, scorer: str) -> None:
        self.database.execute(
            "DELETE FROM gradings WHERE trial BETWEEN ? AND ? AND scorer = ?",
            [self._first_id, self._last_id, scorer],
        )

    def save_everything(self) -> None:
        with self.database.transaction():
            self.save_scorers()
            begun = [trial for trial in self.results.trials if trial.started is not None]
            self.save_trials(map(self.trial_row, begun))
            self.save_gradings((trial, scorer) for trial in begun for scorer in trial.scored)

    def _id(self, trial: Trial) -> int:
        return self._first_id + self.results.position(trial.case, trial.variant, trial.repeat)


def _encoded(grading: ScorerResult) -> str:
    return _ENCODED.get(id(grading)) or encode(serial.dump_grading(grading))
