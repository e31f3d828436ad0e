"""Submitting the calls that wait, and collecting their replies. Nothing is submitted twice, whenever a process dies."""

import asyncio
import math
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TypeVar

from evalbench._util.background import in_thread
from evalbench._util.names import count
from evalbench.engine.batches.queue import CallQueue, Waiting, absent
from evalbench.engine.batches.spending import affordable
from evalbench.errors import ModelError, NotAtProvider, Rejected, SetupError, Stopped, Throttled, Unavailable
from evalbench.models.backend import Call
from evalbench.models.batches import batch_api
from evalbench.models.batches.base import BatchApi, Line, QueueFull, line_id
from evalbench.models.gateway import replay
from evalbench.models.protocols.base import Body
from evalbench.store.batches import SavedBatch, SavedBatches
from evalbench.tracing.context import RunContext

T = TypeVar("T")

FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0
LISTING_DELAY = 30.0
"""How long a provider may take to list a job whose sender has died."""
_CLOCK_SKEW = 3600.0
_LINE_OVERHEAD = 200
_MOST_SUBMISSIONS = 4
_MOST_DOWNLOADS = 3
_CHECK_SECONDS = 0.05


class Rounds:
    """All of it runs on the model loop.

    Attributes:
        open: The batches of this run that the provider may be working on.
        is_cancelled: Set it along with stopping the run, to have them cancelled and collected.
        left_running: Whether one of them could not be cancelled.
        may_submit: False if the whole run would not fit its budget.
    """

    def __init__(self, run: RunContext, queue: CallQueue, saved: SavedBatches) -> None:
        self.open: dict[str, SavedBatch] = {}
        self.is_cancelled = False
        self.left_running = False
        self.may_submit = True
        self._run = run
        self._queue = queue
        self._saved = saved
        self._waiting: dict[str, Waiting] = {}
        self._most_lines = math.inf
        self._failed_submissions = 0

    async def next(self) -> None:
        """Returns once each call that waits has a result, or is to wait for another round, or the run is stopping."""
        self._waiting = self._queue.take()
        try:
            async with self._saved.submitting():
                await self._join_earlier()
                is_within_budget = await self._submit_new()
            sizes = [len(batch.requests) for batch in self.open.values()]
            were_taken = await _all([self._collect(batch) for batch in list(self.open.values())])
        except Stopped:
            return
        finally:
            self._run.waiting_for = None
        if sizes and not any(were_taken):
            self._most_lines = max(min(sizes) // 2, 1)
        elif not all(were_taken):
            self._most_lines = sum(size for size, was_taken in zip(sizes, were_taken, strict=True) if was_taken)
        if not sizes and not is_within_budget and self._run.budget is not None:
            self._run.budget.is_exhausted = True

    async def _join_earlier(self) -> None:
        """An earlier run may have sent some of the same requests, whether or not this one resumes it."""
        batches = self._saved.all()
        for batch in batches:
            if not any(request.key in self._waiting for request in batch.requests):
                continue
            self.open[batch.token] = batch
            if not batch.jobs:
                with suppress(NotAtProvider):  # A server with no batch API has taken none.
                    await self._find_job(batch, {job for other in batches for job in other.jobs if other.is_confirmed})
            if not batch.jobs:
                self._close(batch)
                continue
            if self._queue.only_keys is None:  # An ordinary run only waits, and may not cancel it.
                batch.experiments = list(dict.fromkeys([*batch.experiments, self._run.experiment or ""]))
            self._saved.update(batch)

    async def _find_job(self, batch: SavedBatch, others: set[str]) -> None:
        self._run.waiting_for = "checking whether a batch has reached its provider"
        api = self._api(batch)
        find = partial(api.find, batch.token, len(batch.requests), batch.submitted - _CLOCK_SKEW)
        found = await self._until_answered(find)
        if not (found and api.keeps_token):
            await self._sleep(LISTING_DELAY)
            found = await self._until_answered(find)
        batch.jobs = [job for job in found if job not in others]
        batch.is_confirmed = api.keeps_token

    async def _submit_new(self) -> bool:
        """False if the budget kept any call back."""
        cache = self._run.cache
        if self._queue.only_keys is not None or cache is None:
            return True
        sent = {request.key for batch in self.open.values() for request in batch.requests}
        new = [one for key, one in self._waiting.items() if key not in sent and not self._has_arrived(one)]
        chosen: Sequence[Waiting] = new if self.may_submit else []
        if (budget := self._run.budget) is not None:
            under_way = [one for key, one in self._waiting.items() if key in sent]
            chosen = affordable(chosen, under_way, budget.dollars - budget.spent, self._queue.highest_cost)
        self._run.waiting_for = f"submitting {count(len(chosen), 'request')}"
        for api, part in await self._in_jobs(chosen[: int(min(self._most_lines, len(chosen)))]):
            if self._run.is_stopped:
                break
            await self._submit(api, part)
        return len(chosen) == len(new)

    def _has_arrived(self, waiting: Waiting) -> bool:
        """Another run may have collected it meanwhile."""
        assert self._run.cache is not None
        return replay(waiting.call, self._run.cache.get(waiting.request.key)) is not None

    async def _in_jobs(self, calls: Sequence[Waiting]) -> list[tuple[BatchApi, list[tuple[Waiting, Line]]]]:
        """All are encoded first, so that a request which cannot be batched stops the run before any is sent."""
        apis: dict[object, BatchApi] = {}
        groups = defaultdict(list)
        for one in calls:
            call = one.call
            route = (call.model, call.backend.identity, call.path)
            if route not in apis:
                apis[route] = batch_api(call)
            line = await apis[route].encode(call)
            groups[route, line.group].append((one, line))
            await asyncio.sleep(0)
        return [(apis[route], part) for (route, _), lines in groups.items() for part in _split(apis[route], lines)]

    async def _submit(self, api: BatchApi, part: list[tuple[Waiting, Line]]) -> None:
        batch = SavedBatch(secrets.token_hex(12), [self._run.experiment or ""], [one.request for one, _ in part])
        self._saved.add(batch)
        self.open[batch.token] = batch
        try:
            job = await api.submit(batch.token, [line for _, line in part])
        except Unavailable as error:
            # The provider may have taken it all the same. The next round looks for it.
            self._failed_submissions += 1
            if isinstance(error, Throttled):
                self._close(batch)
            if self._failed_submissions >= _MOST_SUBMISSIONS:
                raise
            self.open.pop(batch.token, None)
            await self._sleep(min(error.retry_after or FIRST_WAIT * 2**self._failed_submissions, LONGEST_WAIT))
            return
        except ModelError as error:
            self._close(batch)
            raise SetupError(f"The batch was not accepted. {error}") from None
        batch.jobs = [job]
        batch.is_confirmed = True
        self._saved.update(batch)

    async def _collect(self, batch: SavedBatch) -> bool:
        """False if the provider's queue had no room for it."""
        self._show_waiting()
        api = self._api(batch)
        waiting = dict(self._lines_of(batch))
        try:
            results = await self._results(api, batch, {id: one.call for id, one in waiting.items()})
        except NotAtProvider as error:
            self._give_up(batch, error)
            return True
        is_too_large = len(waiting) > 1 and any(isinstance(result, QueueFull) for result in results.values())
        if is_too_large or not (results or batch.is_confirmed):
            self._close(batch)
            return not is_too_large
        await in_thread(partial(self._save, batch, waiting, results))
        self._show_waiting()
        _stop_if_all_were_rejected(list(results.values()))
        return True

    async def _results(self, api: BatchApi, batch: SavedBatch, calls: dict[str, Call]) -> dict[str, Body | ModelError]:
        results: dict[str, Body | ModelError] = {}
        for job in batch.jobs:
            await self._until_ended(api, batch, job)
            for _ in range(_MOST_DOWNLOADS):  # A download may have been cut short.
                results |= await self._until_answered(partial(api.results, job, calls))
                if len(results) == len(calls):
                    break
            if results:
                break
        return results

    def _give_up(self, batch: SavedBatch, error: NotAtProvider) -> None:
        """Only the second time, since the key may merely be of another account."""
        if batch.was_missing:
            self._close(batch)
            return
        batch.was_missing = True
        self._saved.update(batch)
        raise SetupError(
            f"The provider does not know the batch {batch.jobs[0]}. To collect it, run this again with a key of the "
            "account that submitted it. If it is missing again, its requests are sent anew."
        ) from error

    def _save(self, batch: SavedBatch, waiting: dict[str, Waiting], results: dict[str, Body | ModelError]) -> None:
        with self._run.transaction():
            is_first = self._saved.remove(batch)
            for id, one in waiting.items():
                result = results.get(id) or absent(one.call)
                if isinstance(result, QueueFull):
                    result = Unavailable(str(result))
                if not (self.is_cancelled and isinstance(result, Unavailable)):
                    self._queue.add_result(one, result, is_to_be_saved=is_first)
        del self.open[batch.token]

    async def _until_ended(self, api: BatchApi, batch: SavedBatch, job: str) -> None:
        wait = FIRST_WAIT
        was_cancelled = False
        while not await self._until_answered(partial(api.has_ended, job)):
            if self.is_cancelled and not was_cancelled:
                if not batch.is_confirmed or self._saved.is_awaited(batch, besides=self._run.experiment):
                    self.left_running = True  # It may be somebody else's, or another run needs it.
                    raise Stopped
                with suppress(Rejected, Unavailable):  # It may have just ended.
                    await api.cancel(job)
                    was_cancelled = True
                wait = FIRST_WAIT
            await self._sleep(wait)
            wait = min(wait * 1.3, LONGEST_WAIT)

    async def _until_answered(self, ask: Callable[[], Awaitable[T]]) -> T:
        """A laptop may be without a network for hours, and the batch loses nothing by that."""
        wait = FIRST_WAIT
        try:
            while True:
                try:
                    return await ask()
                except Unavailable as error:
                    self._run.retrying[ask] = str(error)
                await self._sleep(wait)
                wait = min(wait * 2, LONGEST_WAIT)
        finally:
            self._run.retrying.pop(ask, None)

    async def _sleep(self, seconds: float) -> None:
        """Raises `Stopped` if the run stops. It ends early when the batches are to be cancelled."""
        was_cancelled = self.is_cancelled
        end = monotonic() + seconds
        while monotonic() < end and self.is_cancelled == was_cancelled:
            if self._run.is_stopped and not self.is_cancelled:
                raise Stopped
            await asyncio.sleep(min(_CHECK_SECONDS, seconds))

    def _lines_of(self, batch: SavedBatch) -> Iterator[tuple[str, Waiting]]:
        """A reply that no trial waits for any longer has been billed too. It is read like the others."""
        other = replace(self._a_call_of(batch), check=None)
        for position, request in enumerate(batch.requests):
            yield line_id(batch.token, position), self._waiting.get(request.key) or Waiting(other, request)

    def _a_call_of(self, batch: SavedBatch) -> Call:
        return next(self._waiting[request.key].call for request in batch.requests if request.key in self._waiting)

    def _api(self, batch: SavedBatch) -> BatchApi:
        return batch_api(self._a_call_of(batch))

    def _close(self, batch: SavedBatch) -> None:
        self._saved.remove(batch)
        del self.open[batch.token]

    def _show_waiting(self) -> None:
        requests = sum(len(batch.requests) for batch in list(self.open.values()))
        self._run.waiting_for = f"waiting for {batches_of(len(self.open), requests)}"


def batches_of(batches: int, requests: int) -> str:
    return f"{batches} {'batch' if batches == 1 else 'batches'} of {count(requests, 'request')}"


async def _all(jobs: list[Awaitable[T]]) -> list[T]:
    """The others go on after one has raised, since their replies are billed either way."""
    outcomes = await asyncio.gather(*jobs, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]


def _split(api: BatchApi, lines: list[tuple[Waiting, Line]]) -> Iterator[list[tuple[Waiting, Line]]]:
    part: list[tuple[Waiting, Line]] = []
    size = 0
    for one, line in lines:
        line_size = len(line.body.encode()) + _LINE_OVERHEAD
        if part and (len(part) == api.most_lines or size + line_size > api.most_bytes):
            yield part
            part = []
            size = 0
        part.append((one, line))
        size += line_size
    yield part


def _stop_if_all_were_rejected(results: list[Body | ModelError]) -> None:
    if len(results) > 1 and all(isinstance(result, Rejected) for result in results):
        raise SetupError(f"{results[0]} (It says so of different requests, and accepts none.)")
