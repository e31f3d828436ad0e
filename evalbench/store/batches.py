"""The batches that a provider has been sent, and whose replies are not in the cache yet."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from filelock import FileLock, Timeout

from evalbench.core.results import Role
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments

_KEPT_SECONDS = 31 * 24 * 3600  # By then both providers have deleted the results.
_POLL_SECONDS = 0.1


class BatchedRequest(NamedTuple):
    """Where in the cache its reply is to go, and who pays."""

    key: str
    case: str | None
    role: Role
    name: str


@dataclass
class SavedBatch:
    """It is saved before it is submitted, so it has no `jobs` until the provider has answered.

    If that answer was lost, `jobs` are those that may be it, and it `is_confirmed` only if the provider could tell.
    """

    token: str
    experiments: list[str]
    requests: list[BatchedRequest]
    submitted: float = field(default_factory=time.time)
    jobs: list[str] = field(default_factory=list)
    is_confirmed: bool = False
    was_missing: bool = False


class SavedBatches:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[SavedBatch]:
        batches = [SavedBatch(**json.loads(state)) for (state,) in self._database.execute("SELECT state FROM batches")]
        for batch in batches:
            batch.requests = [BatchedRequest(*request) for request in batch.requests]
        return [batch for batch in batches if time.time() - batch.submitted < _KEPT_SECONDS]

    def keys(self) -> set[str]:
        """Where in the cache their replies are to go."""
        return {request.key for batch in self.all() for request in batch.requests}

    def is_awaited(self, batch: SavedBatch, besides: str | None) -> bool:
        """Whether another of the experiments that asked for it is running."""
        experiments = Experiments(self._database)
        others = (id for one in self.all() if one.token == batch.token for id in one.experiments if id != besides)
        return any(experiments.open(id).is_running() for id in others if experiments.find(id))

    def add(self, batch: SavedBatch) -> None:
        self._database.write("INSERT INTO batches VALUES (?, ?)", [batch.token, json.dumps(vars(batch))])
        self._database.sync()

    def update(self, batch: SavedBatch) -> None:
        self._database.write("UPDATE batches SET state = ? WHERE id = ?", [json.dumps(vars(batch)), batch.token])

    def remove(self, batch: SavedBatch) -> bool:
        """False if another run has done so."""
        with self._database.transaction() as connection:
            return connection.execute("DELETE FROM batches WHERE id = ?", [batch.token]).rowcount > 0

    @asynccontextmanager
    async def submitting(self) -> AsyncIterator[None]:
        """One run at a time, so that no two submit the same request. The system frees the lock of one that dies."""
        lock = FileLock(self._database.path.with_name("batches.lock"), thread_local=False)
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(blocking=False)
                break
            await asyncio.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            lock.release()
