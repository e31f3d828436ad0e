"""One request on its way to a model: the only place where calls are limited and retried."""

import asyncio
import random
from contextlib import suppress
from functools import cache
from time import perf_counter
from typing import TypedDict

from evalbench._util.background import BackgroundLoop, in_thread
from evalbench.errors import Stopped, Throttled, Unavailable, Unreachable
from evalbench.models.backend import Call
from evalbench.models.limits import LONGEST_WAIT, Limiter
from evalbench.models.model import Model
from evalbench.models.prices import USUAL_REPLY_TOKENS, cost_of, cost_of_reply, require_price, size_of_request
from evalbench.models.replies import Body, Tokens
from evalbench.tracing.budget import Budget
from evalbench.tracing.scope import RunScope

FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 8.0
_RETRIES_IF_NEVER_REACHED = 2

# Not the loop that tasks run on: a task may block that one, even with a blocking call to `chat`.
model_loop = BackgroundLoop("evalbench-models")


class Answer(TypedDict):
    """A reply as the cache keeps it."""

    reply: Body
    seconds: float
    cost: float | None


class SharedRequest:
    """Trials that need the same reply ride one flight. Once sent, it lands in the cache even with no riders."""

    def __init__(self, call: Call, run: RunScope, key: str | None) -> None:
        self.riders, self.lands_in_cache = 1, key is not None
        self._call, self._run, self._key = call, run, key
        self._sent_at: float | None = None
        self._seconds, self._was_cut_off = 0.0, False
        self.answer = model_loop.submit(self._fly())

    def answering_time(self) -> float:
        sent_at = self._sent_at
        return self._seconds if sent_at is None else perf_counter() - sent_at

    async def _fly(self) -> Answer:
        call = self._call
        await call.backend.get_ready()
        await _price_list_loaded(call.model)
        answer = await (
            self._within_budget(budget) if (budget := self._run.budget) and call.is_billed else self._answer()
        )
        reply = answer["reply"]
        if self._run.cache is not None and self._key is not None and _passes_check(call, reply):
            # A price that the user gave is applied anew on each replay, since they may correct it.
            self._run.cache.put(self._key, answer if call.model.price is None else answer | {"cost": None})
        return answer

    async def _answer(self) -> Answer:
        reply = await self._send_with_retries()
        return Answer(reply=reply, seconds=self._seconds, cost=cost_of_reply(self._call.model, reply))

    async def _within_budget(self, budget: Budget) -> Answer:
        require_price(model := self._call.model)
        async with budget.reserved(model.name, is_call=True):
            try:
                answer = await self._answer()
            except asyncio.CancelledError:
                if self._was_cut_off:  # The provider may bill it all the same.
                    given, limit = size_of_request(model, self._call.body)
                    budget.pay_unseen(model.name, cost_of(model, Tokens(given, round(min(limit, USUAL_REPLY_TOKENS)))))
                raise
            budget.pay(model.name, answer["cost"] or 0.0)  # The trial stops the run if it is unknown.
            return answer

    async def _send_with_retries(self) -> Body:
        model = self._call.model
        limiter = _limiter(model.url(), self._call.backend.most_at_once)
        failures = 0
        while True:
            answers_before = limiter.answers
            try:
                async with limiter.slot(model.requests_per_minute):
                    return await self._send()
            except Unavailable as error:
                never_reached = isinstance(error, Unreachable) and limiter.answers == 0
                allowed = min(model.retries, _RETRIES_IF_NEVER_REACHED) if never_reached else model.retries
                if failures >= allowed or (error.retry_after or 0) > LONGEST_WAIT:
                    raise
                await asyncio.sleep(_backoff(failures) if error.retry_after is None else error.retry_after)
                # Being turned away by a server that is answering others is only a queue.
                if not (isinstance(error, Throttled) and limiter.answers > answers_before):
                    failures += 1

    async def _send(self) -> Body:
        if self._run.stopping or self.riders == 0:
            raise Stopped
        self._sent_at = sent_at = perf_counter()
        try:
            reply = await self._call.backend.post(self._call.path, self._call.body)
            self._seconds = perf_counter() - sent_at
            return reply
        except asyncio.CancelledError:
            self._was_cut_off = True
            raise
        finally:
            self._sent_at = None


@cache
def _limiter(endpoint: str, most_at_once: float) -> Limiter:
    return Limiter(most_at_once)


def _backoff(failures: int) -> float:
    return min(FIRST_BACKOFF * 2.0**failures, _LONGEST_BACKOFF) * random.SystemRandom().uniform(0.75, 1)


def _passes_check(call: Call, reply: Body) -> bool:
    with suppress(Exception):  # The caller reads the reply again, and gets the error then.
        if call.check is not None:
            call.check(reply)
        return True
    return False


_priced: set[str] = set()


async def _price_list_loaded(model: Model) -> None:
    """Loading it takes most of a second, which would count as latency for every call then in flight."""
    if model.name not in _priced:
        await in_thread(lambda: cost_of(model, Tokens(1, 1)))
        _priced.add(model.name)
