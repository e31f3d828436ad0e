"""A connection to the store that threads can share, with errors that say what to do."""

import os
import re
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from evalbench.errors import StoreError

DAMAGE = (ValueError, TypeError, KeyError, IndexError, AttributeError)
"""What reading a damaged row can raise."""

_BUSY_SECONDS = 60
_TEMPORARY_KIB_IN_MEMORY = 2**15
_SYNC_SECONDS = 0.5
_ADVICE = {
    "SQLITE_FULL": "The disk is full. Free some space; what was saved before is intact.",
    "SQLITE_IOERR": "The disk may be full or failing. What was saved before is intact.",
    "SQLITE_READONLY": "It is read-only. Change its permissions, or set EVALBENCH_HOME to another folder.",
    "SQLITE_CANTOPEN": "Check the folder's permissions, or set EVALBENCH_HOME to another folder.",
    "SQLITE_BUSY": f"Another process has kept it locked for {_BUSY_SECONDS} seconds.",
    "SQLITE_CORRUPT": "It is damaged. Move it aside to start anew; sqlite3's .recover may rescue its rows.",
    "SQLITE_CONSTRAINT_FOREIGNKEY": "The experiment was deleted while this was writing to it.",
    "SQLITE_NOTADB": "It is damaged or is another kind of file. Move it aside to start anew.",
}


def default_path(folder: Path = Path()) -> Path:
    """For a program that runs in `folder`."""
    home = Path(os.environ.get("EVALBENCH_HOME") or ".evalbench")
    return (folder / home.expanduser()).resolve() / "evalbench.db"


class Database:
    """Get one from `opening`. Given no path, it is a private store that SQLite removes with its last user."""

    def __init__(self, path: Path | None) -> None:
        self.path = path or Path(tempfile.gettempdir())
        self.is_temporary = path is None
        self._lock = threading.RLock()
        self._sync_is_due = False
        try:
            if path is not None:
                _make_folder(path.parent)
            self._connect("" if path is None else _address(path))
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from error

    @staticmethod
    def temporary() -> "Database":
        """It stays in memory while it is small."""
        database = Database(None)
        database.execute(f"PRAGMA cache_size = -{_TEMPORARY_KIB_IN_MEMORY}")
        database.create_tables()
        return database

    def create_tables(self) -> None:
        for statement in files(__package__).joinpath("schema.sql").read_text("utf-8").split(";"):
            self.execute(statement)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """The rows of one query."""
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def cursor(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[sqlite3.Cursor]:
        """For rows that are too many to hold at once."""
        with self.transaction(write=False) as connection, closing(connection.execute(sql, parameters)) as cursor:
            yield cursor

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.write_many(sql, [parameters])

    def write_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction() as connection:
            connection.executemany(sql, rows)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """All or nothing. Inside another transaction, the block is simply part of it."""
        try:
            with self._lock:
                if self._connection.in_transaction:
                    yield self._connection
                    return
                with self._connection:
                    self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield self._connection
                if write and not (self._sync_is_due or self.is_temporary):
                    self._sync_is_due = True
                    timer = threading.Timer(_SYNC_SECONDS, self.sync)
                    timer.name = "evalbench-sync"
                    timer.daemon = True
                    timer.start()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def sync(self) -> None:
        """Flush the commits so far to the disk, where a power cut cannot take them. Doing so at each is too slow."""
        self._sync_is_due = False
        with suppress(OSError), Path(f"{self.path}-wal").open("r+b") as log:
            os.fsync(log.fileno())

    def damaged(self, experiment: str, error: Exception) -> StoreError:
        return StoreError(f"Experiment {experiment} in {self.path} is damaged: {error!r}")

    def move_to_temporary_copy(self) -> None:
        """For a store that must be migrated and cannot be written."""
        with closing(self._connection) as original:
            self._connect("")
            original.backup(self._connection)

    def switch_to_wal(self) -> None:
        # When two processes create the store at once, SQLite refuses one of them without waiting.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise self._explain(error) from error
                time.sleep(0.01)

    def _connect(self, address: str) -> None:
        self._connection = sqlite3.connect(
            address, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        # Replies that arrive after an interrupt still need the connection, so its last user closes it.
        weakref.finalize(self, self._connection.close).atexit = False

    def _explain(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorname", "SQLITE_CANTOPEN" if isinstance(error, OSError) else "")
        advice = next((text for name, text in _ADVICE.items() if code.startswith(name)), "")
        return StoreError(f"Cannot use the store at {self.path}: {error}. {advice}".strip())


def _address(path: Path) -> str:
    """Even to read a WAL database, SQLite makes files beside it, unless it is told that nobody can write."""
    is_sealed = path.exists() and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    # SQLite refuses a host in a URI, so the server of a Windows network path has to be part of the path.
    return re.sub(r"^file://(?!/)", "file:////", path.as_uri()) + ("?immutable=1" if is_sealed else "")


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n", "utf-8")
