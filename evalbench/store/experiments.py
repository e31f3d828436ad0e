"""Saving, finding and reopening experiments."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple, cast

from evalbench._util.codec import decode, encode
from evalbench._util.collector import collecting_seldom, make_room_for
from evalbench._util.names import suggest
from evalbench.errors import NotFound, ResumeError, StoreError
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.details import DetailsReader
from evalbench.store.documents import Document
from evalbench.store.labels import attach_labels
from evalbench.store.scores import SharedScores
from evalbench.store.writer import Writer
from evalbench.types.messages import Usage
from evalbench.types.results import Case, Payer, Results, ScorerInfo
from evalbench.types.trial import Details, Status

_CASES_DECODED_TOGETHER = 500  # Which is faster, and lets them share the names of their columns.
_DAMAGE = (ValueError, TypeError, KeyError, IndexError, AttributeError)


class Listing(NamedTuple):
    """`overview` saves opening the experiment to list it. Any change to the experiment clears it."""

    id: str
    name: str
    overview: Document | None


class Experiments:
    def __init__(self, database: Database) -> None:
        self.database = database

    def listings(self) -> list[Listing]:
        """Newest first."""
        overview = "iif(json_valid(overview), overview, NULL)"  # A damaged one is worked out again.
        rows = self.database.execute(f"SELECT id, name, {overview} FROM experiments ORDER BY created DESC, key DESC")
        return [Listing(id, name, overview and decode(overview)) for id, name, overview in rows]

    def save_overview(self, id: str, overview: Document) -> None:
        self.database.write("UPDATE experiments SET overview = ? WHERE id = ?", [encode(overview), id])

    def find(self, name_or_id: str | None, since: str = "") -> str | None:
        """The id of that experiment, of the latest with that name, or, given `None`, of the latest of all."""
        rows = self.database.execute(
            "SELECT id FROM experiments WHERE (?1 IS NULL OR ?1 IN (id, name)) AND created >= ?2 "
            "ORDER BY id = ?1 DESC, created DESC, key DESC LIMIT 1",
            [name_or_id, since],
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
        """With the trials' scores and counts. Their outputs and spans are read when they are first asked for."""
        return self.open(id).load()

    def open(self, id: str) -> "SavedExperiment":
        rows = self.database.execute("SELECT key FROM experiments WHERE id = ?", [id])
        if not rows:
            raise NotFound(f"Experiment {id} is no longer in {self.database.path.parent}.")
        return SavedExperiment(self.database, id, rows[0][0])

    def add(self, results: Results) -> "SavedExperiment":
        with self.database.transaction() as connection:
            return SavedExperiment(self.database, results.id, Writer.create(connection, results).key)

    def delete(self, id: str) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM experiments WHERE id = ?", [id])
            connection.execute("DELETE FROM contents WHERE hash NOT IN (SELECT hash FROM content_uses)")
            connection.execute("DELETE FROM labels WHERE experiment_name NOT IN (SELECT name FROM experiments)")


class SavedExperiment:
    """One experiment in the store. It holds none of its state, so two of these cannot undo each other."""

    def __init__(self, database: Database, id: str, key: int) -> None:
        self.database, self.id, self.key = database, id, key
        self._reader = DetailsReader(self._encoded_details, self._content)

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        with self.database.transaction() as connection:
            yield Writer(connection, self.key)

    def lock(self, jobs: Iterable[str]) -> ExitStack:
        """Keeps any other run from paying for the same work. The system frees the locks of a process that dies."""
        from filelock import FileLock, Timeout

        with ExitStack() as held:
            for job in jobs:
                path = self.database.path.with_name(f".{self.key}-{hashlib.sha256(job.encode()).hexdigest()[:12]}.lock")
                try:
                    held.enter_context(FileLock(path, blocking=False, thread_local=False))
                except Timeout:
                    raise ResumeError(
                        f"Another run is working on {job} of experiment {self.id}. Wait for it to end, or stop it."
                    ) from None
                held.callback(_remove, path)
            return held.pop_all()

    def load(self) -> Results:
        with self._reading(), collecting_seldom(), self.database.transaction(write=False):
            [(trials,)] = self._rows("SELECT count(*) FROM trials WHERE experiment = ?")
            make_room_for(trials)
            [(header,)] = self._rows("SELECT header FROM experiments WHERE key = ?", required=True)
            scorers = self._rows("SELECT definition FROM scorers WHERE experiment = ? ORDER BY position")
            results = documents.load_header(
                decode(header),
                *self._cases("position NOT NULL ORDER BY position"),
                [documents.load_scorer(decode(scorer)) for (scorer,) in scorers],
            )
            self._load_trials(results)
            self._load_scores(results, results.scorers)
            results.spent = self.payments()
            attach_labels(self.database, self.key, results)
        return results

    def load_scores(self, results: Results, scorers: Sequence[ScorerInfo]) -> None:
        """Gives each trial what these versions of the scorers made of it, in place of any other version's."""
        names = {scorer.name for scorer in scorers}
        for trial in results.trials:
            trial.drop_results(names)
        self._load_scores(results, scorers)

    def payments(self) -> dict[Payer, Usage]:
        rows = self._rows("SELECT role, name, model, usage FROM payments WHERE experiment = ?")
        return documents.load_payments([[*payer, decode(usage)] for *payer, usage in rows])

    def removed_cases(self) -> dict[str, Case]:
        return dict(zip(*self._cases("position IS NULL ORDER BY rowid"), strict=True))

    def details(self, row: int) -> Details:
        try:
            return self._reader.read(row)
        except _DAMAGE as error:
            raise self._damaged(error) from error

    def _cases(self, condition: str) -> tuple[list[str], list[Case]]:
        ids, rows, look_up = list[str](), list[Case](), documents.resolver(self._content)
        with self._cursor(f"SELECT id, data FROM cases WHERE experiment = ? AND {condition}") as found:
            while some := found.fetchmany(_CASES_DECODED_TOGETHER):
                ids += [id for id, _ in some]
                rows += decode(f"[{','.join([data for _, data in some])}]", look_up)
        return ids, rows

    def _load_trials(self, results: Results) -> None:
        cases, read_details = {id: position for position, id in enumerate(results.cases.ids)}, self.details
        variants = set(results.variant_names)  # One that was removed keeps its trials, as a case does.
        with self._cursor(
            "SELECT id, variant, case_id, repeat, status, started, ended, latency, error, summary FROM trials "
            "WHERE experiment = ? ORDER BY id"
        ) as found:
            for row, variant, case_id, repeat, status, started, ended, latency, error, summary in found:
                if (case := cases.get(case_id)) is not None and variant in variants:
                    trial = results.trials[results.position(case, variant, repeat)]
                    trial.status, trial.error = cast(Status, intern(status)), error and intern(error)
                    trial.started, trial.ended, trial.latency = started, ended, latency
                    if summary or trial.row:
                        documents.load_summary(trial, decode(summary or "{}"))
                    trial.row, trial.source, trial.source_key = row, read_details, row

    def _load_scores(self, results: Results, scorers: Sequence[ScorerInfo]) -> None:
        trials, shared = {trial.row: trial for trial in results.trials if trial.row}, SharedScores()
        for scorer in scorers:
            sql = "SELECT trial, result FROM scores WHERE experiment = ? AND scorer = ? AND version = ?"
            with self._cursor(sql, scorer.name, scorer.version) as found:
                for row, result in found:
                    if trial := trials.get(row):
                        shared.add(trial, scorer.name, result)

    @contextmanager
    def _cursor(self, sql: str, *parameters: object) -> Iterator[sqlite3.Cursor]:
        """For rows that are too many to hold at once."""
        with self.database.transaction(write=False) as connection, closing(connection.cursor()) as cursor:
            yield cursor.execute(sql, [self.key, *parameters])

    def _encoded_details(self, row: int) -> Any:
        return self._rows("SELECT output, details FROM trials WHERE experiment = ? AND id = ?", row, required=True)[0]

    def _content(self, reference: str) -> Any:
        [(value,)] = self.database.execute("SELECT value FROM contents WHERE hash = ?", [reference])
        return value

    def _rows(self, sql: str, *parameters: object, required: bool = False) -> list[Any]:
        rows = self.database.execute(sql, [self.key, *parameters])
        if required and not rows:
            raise NotFound(f"Experiment {self.id} has been deleted from {self.database.path.parent}.")
        return rows

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> StoreError:
        return StoreError(f"Experiment {self.id} in {self.database.path} is damaged: {error!r}")


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open.
        lock.unlink()
