"""Scores as feedback on runs, and metrics as feedback on whole experiments."""

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from uuid import UUID, uuid5

from langsmith.utils import LangSmithConflictError, LangSmithNotFoundError

from evalbench._util.formats import number
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.columns import ScoreColumn
from evalbench.analysis.summary import mean_of
from evalbench.connectors.langsmith import payloads
from evalbench.connectors.langsmith.client import LangSmith
from evalbench.core.scores import Score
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
    """Feedback to create or update or, with no `payload`, to delete. It is `about` a run, or a project by its id."""

    about: RemoteRun | UUID
    id: UUID
    payload: payloads.Payload | None
    was_sent: bool


def changes_for(run: RemoteRun, scores: Mapping[str, ScoreColumn], sent: SentItems) -> Iterable[Change]:
    for name, column in scores.items():
        id = uuid5(run.id, name)
        at = run.position
        payload = None if at is None else payloads.feedback(name, column.values[at], column.scores[at])
        if payloads.fingerprint(payload) != (before := sent.notes.get(str(id), "")):
            yield Change(run, id, payload, bool(before))


def metric_changes(project: UUID, analysis: Analysis, variant: int, sent: SentItems) -> Iterable[Change]:
    for score in (score for score in analysis.directed if score.metric):
        id = uuid5(project, score.name)
        figure = mean_of(analysis, score, variant)
        comment = f"95% interval {number(figure.low)} to {number(figure.high)}, on {figure.scored:,} cases"
        payload = payloads.feedback(score.name, None if math.isnan(figure.mean) else figure.mean, Score(None, comment))
        if payloads.fingerprint(payload) != (before := sent.notes.get(str(id), "")):
            yield Change(project, id, payload, bool(before))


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
    client = service.client
    about = change.about
    payload = change.payload
    if payload is None:
        with suppress(LangSmithNotFoundError):
            client.delete_feedback(change.id)
        return
    if not change.was_sent:
        with suppress(LangSmithConflictError):
            target: payloads.Payload = (
                {"run_id": None, "project_id": about}
                if isinstance(about, UUID)
                else {"run_id": about.id, "trace_id": about.id, "session_id": about.project, "start_time": about.start}
            )
            client.create_feedback(
                **target,
                **payload,
                feedback_id=change.id,
                extend_trace_retention=extend_retention,
                stop_after_attempt=1,
            )
            return
    # An update leaves out what is None, so an old comment has to be blanked.
    fields = {name: payload.get(name) for name in ("score", "value", "correction")}
    client.update_feedback(change.id, **fields, comment=payload["comment"] or "")
