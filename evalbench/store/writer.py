"""Writing to one saved experiment."""

from collections.abc import Iterable

from evalbench.core import serial
from evalbench.core.codec import encode
from evalbench.core.results import Results
from evalbench.core.trial import Trial
from evalbench.store.database import Database

MAX_TRIAL_BYTES = 32 * 2**20
_IDS_PER_EXPERIMENT = 2**32


def trial_ids(key: int) -> tuple[int, int]:
    """The first and last trial id that belong to an experiment."""
    return key * _IDS_PER_EXPERIMENT, (key + 1) * _IDS_PER_EXPERIMENT - 1


class Writer:
    def __init__(self, database: Database, key: int, results: Results) -> None:
        self.results = results
        self.database = database
        self._key = key
        self._first_id, self._last_id = trial_ids(key)

    def save_trial(self, trial: Trial) -> None:
        """Commit a trial, without its gradings. Raises `ValueError` if its output cannot be saved."""
        output = encode(trial.output)
        if len(output) > MAX_TRIAL_BYTES:
            raise ValueError(f"it takes {len(output) / 2**20:.0f} MiB, and the limit is {MAX_TRIAL_BYTES >> 20}")
        details = serial.dump_details(trial)
        self.database.execute(
            "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(self._id(trial), self._key, trial.case, trial.variant, trial.repeat, trial.status),
                *(trial.started, trial.latency, trial.error, output, encode(details) if details else None),
            ),
        )

    def save_gradings(self, graded: Iterable[tuple[Trial, str]]) -> None:
        """Commit what each named scorer made of each trial."""
        rows = [
            (self._id(trial), scorer, encode(serial.dump_grading(trial.gradings[scorer]))) for trial, scorer in graded
        ]
        with self.database.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO gradings VALUES (?, ?, ?)", rows)

    def save_header(self) -> None:
        self.database.execute(
            "UPDATE experiments SET header = ?, overview = NULL WHERE key = ?",
            [encode(serial.dump_header(self.results)), self._key],
        )

    def save_scorers(self) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM scorers WHERE experiment = ?", [self._key])
            connection.executemany(
                "INSERT INTO scorers VALUES (?, ?, ?)",
                [(self._key, scorer.name, encode(serial.dump_scorer(scorer))) for scorer in self.results.scorers],
            )

    def delete_gradings(self, scorer: str) -> None:
        self.database.execute(
            "DELETE FROM gradings WHERE trial BETWEEN ? AND ? AND scorer = ?",
            [self._first_id, self._last_id, scorer],
        )

    def save_everything(self) -> None:
        with self.database.transaction():
            self.save_scorers()
            begun = [trial for trial in self.results.trials if trial.started is not None]
            for trial in begun:
                self.save_trial(trial)
            self.save_gradings((trial, scorer) for trial in begun for scorer in trial.gradings)

    def _id(self, trial: Trial) -> int:
        return self._first_id + self.results.position(trial.case, trial.variant, trial.repeat)
