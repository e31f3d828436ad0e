"""Scores as feedback on runs."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from uuid import UUID, uuid5

from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError

from evalbench.analysis.columns import ScoreColumn
from evalbench.export.langsmith import payloads
from evalbench.export.langsmith.client import LangSmith
from evalbench.store.exports import SentItems

_THREADS = 8
_BETWEEN_SAVES = 64


@dataclass(frozen=True)
class RemoteRun:
    """Where one trial is in LangSmith. `position` is the trial's, unless the experiment no longer has it."""

    position: int | None
    id: UUID
    project: UUID
    start: datetime


@dataclass(frozen=True)
class Change:
    """Feedback to create or update or, with no `payload`, to delete."""

    run: RemoteRun
    id: UUID
    payload: payloads.Payload | None
    was_sent: bool


def changes_for(run: RemoteRun, scores: Mapping[str, ScoreColumn], sent: SentItems) -> Iterable[Change]:
    for name, column in scores.items():
        id, at = uuid5(run.id, name), run.position
        payload = None if at is None else payloads.feedback(name, column.values[at], column.scores[at])
        if payloads.fingerprint(payload) != (before := sent.notes.get(str(id), "")):
            yield Change(run, id, payload, bool(before))


def send_feedback(
    service: LangSmith,
    changes: Iterable[Change],
    sent: SentItems,
    count: Callable[[int], None],
    *,
    extend_retention: bool,
) -> None:
    """One request for each, which is all that LangSmith offers."""

    def send(change: Change) -> None:
        service.patiently(lambda: _apply(service, change, extend_retention), also_on=(LangSmithNotFoundError,))

    pending = iter(changes)
    with ThreadPoolExecutor(_THREADS) as pool:
        while chunk := list(islice(pending, _BETWEEN_SAVES)):
            attempts = {pool.submit(send, change): change for change in chunk}
            try:
                for attempt in attempts:
                    attempt.result()
            finally:
                done = [
                    change for attempt, change in attempts.items() if not attempt.cancel() and not attempt.exception()
                ]
                sent.add({str(change.id): payloads.fingerprint(change.payload) for change in done})
                count(len(done))


def _apply(service: LangSmith, change: Change, extend_retention: bool) -> None:
    """A run that was just accepted may not be found for a moment, so the caller tries again on a 404."""
    client, run, payload = service.client, change.run, change.payload
    if payload is None:
        with suppress(LangSmithNotFoundError):
            client.delete_feedback(change.id)
        return
    if not change.was_sent:
        with suppress(LangSmithConflictError):
            client.create_feedback(
                run.id,
                **payload,
                feedback_id=change.id,
                trace_id=run.id,
                session_id=run.project,
                start_time=run.start,
                extend_trace_retention=extend_retention,
                stop_after_attempt=1,
            )
            return
    # An update leaves out what is None, so an old comment has to be blanked.
    fields = {name: payload.get(name) for name in ("score", "value", "correction")}
    client.update_feedback(change.id, **fields, comment=payload["comment"] or "")
