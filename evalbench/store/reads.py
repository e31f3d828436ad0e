"""The table of names that trials, scores and labels refer to, to say what they were given."""

import json
import sqlite3

from evalbench.core.given import Reads
from evalbench.store.database import Database


def save_reads(connection: sqlite3.Connection, reads: Reads) -> int:
    """Returns its key."""
    names = json.dumps(reads._asdict())
    connection.execute("INSERT OR IGNORE INTO reads (names) VALUES (?)", [names])
    [(key,)] = connection.execute("SELECT key FROM reads WHERE names = ?", [names])
    return int(key)


def load_reads(database: Database, key: int) -> Reads:
    [(names,)] = database.execute("SELECT names FROM reads WHERE key = ?", [key])
    return Reads(**{kind: tuple(found) for kind, found in json.loads(names).items()})
