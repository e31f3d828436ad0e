"""Opening a store, which is first created or brought up to today's format."""

import os
import sqlite3
import weakref
from contextlib import closing
from pathlib import Path

from evalbench.errors import StoreError
from evalbench.store import format_1, format_2
from evalbench.store.database import Database, default_path

FORMAT = 3
_COPIERS = {1: format_1.copy_store, 2: format_2.copy_store}
_LOG_BYTES_KEPT = 2**23

_shared: "weakref.WeakValueDictionary[tuple[int, Path, int], Database]" = weakref.WeakValueDictionary()


def open_store(path: Path | None = None) -> Database:
    """The connection that all of this process's experiments share, so that each does not hold files open."""
    path = path or default_path()
    database = _shared.get(_file_identity(path))
    if database is None:
        database = own_connection(path)
        _shared[_file_identity(path)] = database
    return database


def own_connection(path: Path | None = None) -> Database:
    """For a run, which then never waits for a reader."""
    database = Database(path or default_path())
    found = _format(database)
    if found == 0:
        database.switch_to_wal()
    if found < FORMAT:
        try:
            _upgrade(database)
        except StoreError as error:
            if found == 0 or "READONLY" not in getattr(error.__cause__, "sqlite_errorname", ""):
                raise
            database.move_to_temporary_copy()
            _migrate(database, found)
            database.execute("PRAGMA query_only = ON")
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute("PRAGMA foreign_keys = ON")
    database.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
    return database


def _file_identity(path: Path) -> tuple[int, Path, int]:
    """It changes if the file is replaced, and in a forked process."""
    return os.getpid(), path, path.stat().st_ino if os.path.exists(path) else 0  # noqa: PTH110


def _format(database: Database) -> int:
    [(found,)] = database.execute("PRAGMA user_version")
    if found > FORMAT:
        raise StoreError(
            f"The store at {database.path} has format {found}, and this evalbench reads up to {FORMAT}. "
            "Upgrade evalbench, or set EVALBENCH_HOME to another folder."
        )
    return int(found)


def _upgrade(database: Database) -> None:
    """In one transaction, so that it happens whole or not at all."""
    with database.transaction() as connection:
        found = _format(database)  # Another process may have been quicker.
        connection.execute(f"PRAGMA user_version = {FORMAT}")  # Where a read-only store says so.
        if found == 0:
            database.create_tables()
        elif found < FORMAT:
            _copy_aside(database.path, database.path.with_suffix(f".format-{found}.db"))
            _migrate(database, found)


def _copy_aside(store: Path, target: Path) -> None:
    """Through a second connection, which sees the store as it was before the migration's transaction."""
    draft = target.with_suffix(".part")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(store)) as source:
        source.execute("VACUUM INTO ?", [str(draft)])
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    draft.replace(target)


def _migrate(database: Database, found: int) -> None:
    def names(kind: str) -> list[str]:
        rows = database.execute("SELECT name FROM sqlite_schema WHERE type = ? AND name NOT LIKE 'sqlite%'", [kind])
        return [name for (name,) in rows]

    with database.transaction() as connection:
        for index in names("index"):
            connection.execute(f"DROP INDEX {index}")
        tables = names("table")
        for table in tables:
            connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        database.create_tables()
        _COPIERS[found](database, connection)
        for table in tables:
            connection.execute(f"DROP TABLE old_{table}")
