"""Saving, finding and reopening experiments."""

from functools import lru_cache
from typing import NamedTuple

from evalbench._util.codec import decode, encode
from evalbench._util.collector import collecting_seldom
from evalbench._util.names import suggest
from evalbench.errors import NotFound, StoreError
from evalbench.store import serial
from evalbench.store.database import Database
from evalbench.store.writer import Writer, trial_ids
from evalbench.types.results import Results


class Listing(NamedTuple):
    """`overview` saves opening the experiment to list it. Any change to the experiment clears it."""

    id: str
    name: str
    overview: serial.Document | None


class Experiments:
    def __init__(self, database: Database) -> None:
        self.database = database

    def listings(self) -> list[Listing]:
        """Newest first."""
        overview = "iif(json_valid(overview), overview, NULL)"  # A damaged one is worked out again.
        rows = self.database.execute(f"SELECT id, name, {overview} FROM experiments ORDER BY created DESC, key DESC")
        return [Listing(id, name, overview and decode(overview)) for id, name, overview in rows]

    def save_overview(self, id: str, overview: serial.Document) -> None:
        self.database.execute("UPDATE experiments SET overview = ? WHERE id = ?", [encode(overview), id])

    def find(self, name_or_id: str | None) -> str | None:
        """The id of that experiment, of the latest with that name, or, given `None`, of the latest of all."""
        rows = self.database.execute(
            "SELECT id FROM experiments WHERE ? IS NULL OR ? IN (id, name) "
            "ORDER BY id = ? DESC, created DESC, key DESC LIMIT 1",
            [name_or_id] * 3,
        )
        return rows[0][0] if rows else None

    def last_labelled(self, name: str) -> str | None:
        """The id of the latest experiment of that name that has people's labels."""
        rows = self.database.execute(
            "SELECT id FROM experiments JOIN scorers ON scorers.experiment = key WHERE experiments.name = ? "
            "AND json_extract(definition, '$.is_labels') ORDER BY created DESC LIMIT 1",
            [name],
        )
        return rows[0][0] if rows else None

    def require(self, name_or_id: str | None) -> str:
        if (found := self.find(name_or_id)) is not None:
            return found
        names = dict.fromkeys(listing.name for listing in self.listings())
        if name_or_id is None or not names:
            raise NotFound(f"No experiment has been saved in {self.database.path.parent} yet.")
        raise NotFound(f"No saved experiment has the name or id {name_or_id!r}. {suggest(name_or_id, names)}")

    def load(self, id: str) -> Results:
        try:
            with collecting_seldom():
                return self._read(id)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise StoreError(f"Experiment {id} in {self.database.path} is damaged: {error!r}") from error

    def _read(self, id: str) -> Results:
        with self.database.transaction(write=False) as connection:
            key = self._key(id)
            [(header,)] = connection.execute("SELECT header FROM experiments WHERE key = ?", [key])
            ids, rows = [], []
            for case, data in connection.execute(
                "SELECT id, data FROM cases WHERE experiment = ? ORDER BY position", [key]
            ):
                ids.append(case)
                rows.append(decode(data))
            scorers = connection.execute("SELECT definition FROM scorers WHERE experiment = ? ORDER BY rowid", [key])
            results = serial.load_header(
                decode(header), ids, rows, [serial.load_scorer(decode(scorer)) for (scorer,) in scorers]
            )
            first, last = trial_ids(key)
            read_grading = lru_cache(maxsize=1024)(lambda text: serial.load_grading(decode(text)))
            for trial_id, *columns, output, details in connection.execute(
                "SELECT id, status, started, latency, error, output, details FROM trials WHERE id BETWEEN ? AND ?",
                [first, last],
            ):
                trial = results.trials[trial_id - first]
                trial.status, trial.started, trial.latency, trial.error = columns
                trial.output = decode(output)
                if details:
                    serial.load_details(trial, decode(details))
            for trial_id, scorer, grading in connection.execute(
                "SELECT * FROM gradings WHERE trial BETWEEN ? AND ?", [first, last]
            ):
                results.trials[trial_id - first].scored[scorer] = read_grading(grading)
        return results

    def add(self, results: Results) -> Writer:
        """Save new results whole."""
        cases = results.cases
        with self.database.transaction() as connection:
            [(key,)] = connection.execute(
                "INSERT INTO experiments (id, name, created, header) VALUES (?, ?, ?, ?) RETURNING key",
                [results.id, results.name, results.created, encode(serial.dump_header(results))],
            )
            connection.executemany(
                "INSERT INTO cases VALUES (?, ?, ?, ?)",
                ((key, position, cases.ids[position], encode(row)) for position, row in enumerate(cases.rows)),
            )
            writer = Writer(self.database, key, results)
            writer.save_everything()
        return writer

    def writer(self, results: Results) -> Writer:
        return Writer(self.database, self._key(results.id), results)

    def delete(self, id: str) -> None:
        with self.database.transaction() as connection:
            key = self._key(id)
            connection.execute("DELETE FROM experiments WHERE key = ?", [key])
            connection.execute("DELETE FROM cases WHERE experiment = ?", [key])
            connection.execute("DELETE FROM scorers WHERE experiment = ?", [key])
            connection.execute("DELETE FROM trials WHERE id BETWEEN ? AND ?", trial_ids(key))
            connection.execute("DELETE FROM gradings WHERE trial BETWEEN ? AND ?", trial_ids(key))

    def _key(self, id: str) -> int:
        rows = self.database.execute("SELECT key FROM experiments WHERE id = ?", [id])
        if not rows:
            raise NotFound(f"Experiment {id} is no longer in {self.database.path.parent}.")
        return int(rows[0][0])
