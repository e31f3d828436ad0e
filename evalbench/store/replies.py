"""The cache of model replies."""

import json
from typing import Any

from evalbench.store.database import Database


class Replies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> Any | None:
        rows = self._database.execute("SELECT entry FROM replies WHERE key = ?", [key])
        return json.loads(rows[0][0]) if rows else None

    def put(self, key: str, entry: Any) -> None:
        self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", [key, json.dumps(entry)])

    def clear(self) -> int:
        with self._database.transaction() as connection:
            return connection.execute("DELETE FROM replies").rowcount
