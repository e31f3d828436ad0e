"""Saving the replies that arrive together, and their payments, in one transaction."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from evalbench.tracing.context import RunContext


@dataclass
class _Batch:
    writes: list[Callable[[], None]] = field(default_factory=list)
    error: Exception | None = None


_open: dict[RunContext, _Batch] = {}


async def commit(run: RunContext, write: Callable[[], None]) -> None:
    """Returns once `write` is committed, which it is even if this is cancelled. Only for the model loop."""
    batch = _open.setdefault(run, _Batch())
    batch.writes.append(write)
    try:
        await asyncio.sleep(0)
    finally:
        if _open.get(run) is batch:
            _write(run, _open.pop(run))
    if batch.error is not None:
        raise batch.error


def _write(run: RunContext, batch: _Batch) -> None:
    try:
        with run.transaction():
            for write in batch.writes:
                write()
    except Exception as error:
        batch.error = error
