"""A connection to the store that threads can share, with errors that say what to do."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from evalbench.errors import StoreError

FORMAT = 1
_BUSY_SECONDS = 60
_ADVICE = {
    "SQLITE_FULL": "The disk is full. Free some space; what was saved before is intact.",
    "SQLITE_IOERR": "The disk may be full or failing. What was saved before is intact.",
    "SQLITE_READONLY": "It is read-only. Change its permissions, or set EVALBENCH_HOME to another folder.",
    "SQLITE_CANTOPEN": "Check the folder's permissions, or set EVALBENCH_HOME to another folder.",
    "SQLITE_BUSY": f"Another process has kept it locked for {_BUSY_SECONDS} seconds.",
    "SQLITE_CORRUPT": "It is damaged. Move it aside to start anew; sqlite3's .recover may rescue its rows.",
    "SQLITE_NOTADB": "It is damaged or is another kind of file. Move it aside to start anew.",
}


def default_path() -> Path:
    home = Path(os.environ.get("EVALBENCH_HOME") or ".evalbench")
    return home.expanduser().resolve() / "evalbench.db"


class Database:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or default_path()
        self._lock = threading.RLock()
        try:
            _make_folder(self.path.parent)
            self._connection = sqlite3.connect(
                _address(self.path), timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from error
        # Replies that arrive after an interrupt still need the connection, so its last user closes it.
        weakref.finalize(self, self._connection.close).atexit = False
        self._prepare()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run one statement. Outside `transaction`, a write is committed when this returns."""
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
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
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _prepare(self) -> None:
        [(found,)] = self.execute("PRAGMA user_version")
        if found > FORMAT:
            raise StoreError(
                f"The store at {self.path} has format {found}, and this evalbench reads up to {FORMAT}. "
                "Upgrade evalbench, or set EVALBENCH_HOME to another folder."
            )
        self.execute("PRAGMA synchronous = NORMAL")
        if found == 0:
            self._switch_to_wal()
            with self.transaction() as connection:
                for statement in files(__package__).joinpath("schema.sql").read_text("utf-8").split(";"):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {FORMAT}")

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
    return path.as_uri() + ("?immutable=1" if is_sealed else "")


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n", "utf-8")
