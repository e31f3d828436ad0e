"""Saving, finding and reopening experiments."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from evalbench._util.codec import decode, encode
from evalbench._util.names import listing, suggest
from evalbench.core.cases import Cases
from evalbench.core.results import Payment, Results, ScorerInfo
from evalbench.errors import NotFound, ResumeError, UsageError
from evalbench.store import documents, loading
from evalbench.store.database import DAMAGE, Database
from evalbench.store.details import DetailsReader, keep_readable
from evalbench.store.documents import Document
from evalbench.store.draws import save_draws
from evalbench.store.labels import with_labels
from evalbench.store.writer import Writer

TRIALS = "the trials"
"""The lock that a run holds while it runs tasks."""
_LOCK_SECONDS = 0.2  # To see whether a run is going on, a reader takes its lock for a moment.
_AT_COMMIT = re.compile(r"(?:(?P<name>.+)@)?(?P<commit>[0-9a-fA-F]{4,})(?P<dirty>-dirty)?")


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

    def find_by_commit(self, wanted: str) -> str | None:
        """The latest run at `name@commit` or `commit`. One with uncommitted changes counts only for lack of another."""
        parts = _AT_COMMIT.fullmatch(wanted)
        if parts is None:
            return None
        rows = self.database.execute(
            "SELECT id, name, iif(json_valid(header), json_extract(header, '$.commit'), NULL) AS at FROM experiments "
            "WHERE at LIKE ?1 AND (?2 IS NULL OR name = ?2) ORDER BY at LIKE '%-dirty', created DESC, key DESC",
            [f"{parts['commit']}%{parts['dirty'] or ''}", parts["name"]],
        )
        runs = dict.fromkeys(f"{name}@{commit.removesuffix('-dirty')[:12]}" for _, name, commit in rows)
        if len(runs) > 1:
            raise UsageError(f"{wanted!r} could mean any of {listing(runs)}.")
        return rows[0][0] if rows else None

    def require(self, name_or_id: str | None) -> str:
        if (found := self.find(name_or_id)) is not None:
            return found
        names = dict.fromkeys(entry.name for entry in self.listings())
        if name_or_id is None or not names:
            raise NotFound(f"No experiment has been saved in {self.database.path.parent} yet.")
        raise NotFound(f"No saved experiment has the name or id {name_or_id!r}. {suggest(name_or_id, names)}")

    def load(self, id: str) -> Results:
        return self.open(id).load()

    def open(self, id: str) -> "SavedExperiment":
        rows = self.database.execute("SELECT key FROM experiments WHERE id = ?", [id])
        if not rows:
            raise NotFound(f"Experiment {id} is no longer in {self.database.path.parent}.")
        return SavedExperiment(self.database, id, rows[0][0])

    def add(self, results: Results) -> "SavedExperiment":
        """Without its trials."""
        with self.database.transaction() as connection:
            key = Writer.create(connection, results).key
            save_draws(self.database, key, results.draws, results.pair_draws)
        return SavedExperiment(self.database, results.id, key)

    def delete(self, id: str) -> None:
        with self.database.transaction() as connection:
            keep_readable(self.database, id)
            connection.execute("DELETE FROM experiments WHERE id = ?", [id])
            connection.execute("DELETE FROM contents WHERE hash NOT IN (SELECT hash FROM content_uses)")
            connection.execute("DELETE FROM labels WHERE scope NOT IN (SELECT label_scope FROM experiments)")


class SavedExperiment:
    """One experiment in the store. It holds none of its state, so two of these cannot undo each other."""

    def __init__(self, database: Database, id: str, key: int) -> None:
        self.database = database
        self.id = id
        self.key = key

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        with self.database.transaction() as connection:
            yield Writer(connection, self.key)

    def lock(self, jobs: Iterable[str]) -> ExitStack:
        """Keeps any other run from paying for the same work. The system frees the locks of a process that dies."""
        with ExitStack() as held:
            for job in jobs:
                try:
                    held.enter_context(FileLock(self._lock_file(job), _LOCK_SECONDS, thread_local=False))
                except Timeout:
                    raise ResumeError(
                        f"Another run is working on {job} of experiment {self.id}. Wait for it to end, or stop it."
                    ) from None
                held.callback(_remove, self._lock_file(job))
            return held.pop_all()

    def load(self, scorers: Sequence[ScorerInfo] = (), cases: Cases | None = None) -> Results:
        """The experiment as it is now. Outputs and spans are read when they are asked for.

        Args:
            scorers: Versions whose scores to take, in place of those that count.
            cases: From an earlier load, if they cannot have changed.
        """
        reader = DetailsReader(self.database, self.id, self.key)
        is_running = self.is_running()  # Asked first, since a run saves its last state before it lets go.
        with self._reading():
            header = self._header()
            rows = self.database.execute(
                "SELECT definition FROM scorers WHERE experiment = ? ORDER BY position", [self.key]
            )
            counted = [documents.load_scorer(decode(definition)) for (definition,) in rows]
            by_name = {scorer.name: scorer for scorer in (*counted, *scorers)}
            if cases is None:
                cases = loading.load_cases(reader, header["cases"])
            results = documents.load_header(header, cases, list(by_name.values()), self.payments())
            if is_running and results.state == "unfinished":
                results = replace(results, state="running")
            results = loading.with_trials(reader, results)
            return loading.with_scores(self.database, self.key, with_labels(self.database, self.key, results))

    def all_cases(self) -> Cases:
        """With those that were removed, which come last."""
        with self._reading():
            reader = DetailsReader(self.database, self.id, self.key)
            return loading.load_cases(reader, self._header()["cases"], with_removed=True)

    def payments(self) -> list[Payment]:
        sql = "SELECT role, name, model, usage, run FROM payments WHERE experiment = ?"
        rows = self.database.execute(sql, [self.key])
        return documents.load_payments([[*payer, decode(usage), run] for *payer, usage, run in rows])

    def _header(self) -> Document:
        rows = self.database.execute("SELECT header FROM experiments WHERE key = ?", [self.key])
        if not rows:
            raise NotFound(f"Experiment {self.id} has been deleted from {self.database.path.parent}.")
        return dict(decode(rows[0][0]))

    def _lock_file(self, job: str) -> Path:
        return self.database.path.with_name(f".{self.key}-{hashlib.sha256(job.encode()).hexdigest()[:12]}.lock")

    def is_running(self) -> bool:
        if self.database.is_temporary or not self._lock_file(TRIALS).exists():
            return False
        try:
            with FileLock(self._lock_file(TRIALS), blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # Nothing can run in a read-only store.
            return False

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self.database.transaction(write=False):
                yield
        except DAMAGE as error:
            raise self.database.damaged(self.id, error) from error


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open.
        lock.unlink()
