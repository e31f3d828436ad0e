"""A connection to the store that threads can share, with errors that say what to do."""

import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from evalbench.errors import StoreError
from evalbench.store.migrations import FORMAT, migrate

_BUSY_SECONDS = 60
_SYNC_SECONDS = 0.5
_LOG_BYTES_KEPT = 2**23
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
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or default_path()
        self._lock = threading.RLock()
        self._sync_is_due = False
        try:
            _make_folder(self.path.parent)
            self._connection = sqlite3.connect(
                _address(self.path), timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from error
        self._prepare()
        # Replies that arrive after an interrupt still need the connection, so its last user closes it.
        weakref.finalize(self, self._connection.close).atexit = False

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """The rows of one query."""
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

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
                if write and not self._sync_is_due:
                    self._sync_is_due = True
                    timer = threading.Timer(_SYNC_SECONDS, self.sync)
                    timer.name, timer.daemon = "evalbench-sync", True
                    timer.start()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def sync(self) -> None:
        """Flush the commits so far to the disk, where a power cut cannot take them. Doing so at each is too slow."""
        self._sync_is_due = False
        with suppress(OSError), Path(f"{self.path}-wal").open("r+b") as log:
            os.fsync(log.fileno())

    def _prepare(self) -> None:
        if (found := self._format()) == 0:
            self._switch_to_wal()
        if found < FORMAT:
            try:
                self._upgrade()
            except StoreError as error:
                if found == 0 or "READONLY" not in getattr(error.__cause__, "sqlite_errorname", ""):
                    raise
                self._read_from_a_copy()
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA foreign_keys = ON")
        self.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")

    def _format(self) -> int:
        [(found,)] = self.execute("PRAGMA user_version")
        if found > FORMAT:
            raise StoreError(
                f"The store at {self.path} has format {found}, and this evalbench reads up to {FORMAT}. "
                "Upgrade evalbench, or set EVALBENCH_HOME to another folder."
            )
        return int(found)

    def _upgrade(self) -> None:
        with self.transaction() as connection:
            found = self._format()  # Another process may have been quicker.
            connection.execute(f"PRAGMA user_version = {FORMAT}")  # Where a read-only store says so.
            if 0 < found < FORMAT:
                self._copy_aside(self.path.with_suffix(f".format-{found}.db"))
            migrate(connection, found)

    def _copy_aside(self, target: Path) -> None:
        """Through a second connection, which sees the store as it was before this transaction."""
        draft = target.with_suffix(".part")
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(self.path)) as source:
            source.execute("VACUUM INTO ?", [str(draft)])
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)

    def _read_from_a_copy(self) -> None:
        """An older store that cannot be written is migrated in a temporary file, which is read-only in turn."""
        with closing(self._connection) as source:
            self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            source.backup(self._connection)
        with self.transaction() as connection:
            migrate(connection, self._format())
        self.execute("PRAGMA query_only = ON")

    def _switch_to_wal(self) -> None:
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
