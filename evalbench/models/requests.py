"""One request on its way to a model: the only place where calls are limited and retried."""

import asyncio
import math
import random
import threading
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from time import perf_counter

from evalbench._util.background import BackgroundLoop, in_thread
from evalbench.core.messages import Completion, Usage
from evalbench.errors import CutOff, ModelError, Stopped, Throttled, Unavailable, Unreachable
from evalbench.models.backend import Answer, Call
from evalbench.models.commits import commit
from evalbench.models.limits import LONGEST_WAIT, Limiter
from evalbench.models.model import Model
from evalbench.models.prices import cost_of, cost_of_reply, estimate_usage, require_price
from evalbench.models.protocols.base import Body, no_answer, read_usage_only
from evalbench.models.providers import LOCAL
from evalbench.models.rejections import Rejections
from evalbench.tracing.context import ReplyCache
from evalbench.tracing.trace import Trace

FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 8.0
_RETRIES_IF_NEVER_REACHED = 2

# Not the loop that tasks run on: a task may block that one, even with a blocking call to `chat`.
model_loop = BackgroundLoop("evalbench-models")


class SharedRequest:
    """One request for all the callers that need its reply. The first of them pays.

    Once it is sent, its reply is paid for and cached under `key` even if no caller is left. A request that
    `is_check` repeats an earlier one, to see whether the provider still takes it.
    """

    def __init__(
        self,
        call: Call,
        payer: Trace,
        cache: ReplyCache | None = None,
        key: str | None = None,
        *,
        is_check: bool = False,
    ) -> None:
        self.call = call
        self._payer = payer
        self._key = key
        self._callers = [payer]
        self._lock = threading.Lock()
        self._cache = cache
        self._is_check = is_check
        self._budget = payer.run.budget if call.is_billed else None
        self._limiter = _limiter_for(call)
        self._sent_at: float | None = None  # Of the attempt that is under way.
        self._seconds = 0.0
        self._is_given_up = False
        self._has_reply = False  # For a moment, the reply is neither on its way nor in the cache.
        self.answer = model_loop.submit(self._run())

    def answering_time(self) -> float:
        sent_at = self._sent_at
        return self._seconds if sent_at is None else perf_counter() - sent_at

    @property
    def _is_sent(self) -> bool:
        return self._sent_at is not None

    def join(self, caller: Trace) -> bool:
        """False if the request will not be answered. Another run can join only one that has been sent."""
        with self._lock:
            is_sent = self._is_sent or self._has_reply
            if self._is_given_up or (caller.run is not self._payer.run and self._payer.run.stopping and not is_sent):
                return False
            self._callers.append(caller)
            return True

    def leave(self, caller: Trace, *, abort: bool) -> None:
        """When the last caller leaves, the request is cut off if that one says so, or if no cache waits for it."""
        with self._lock:
            if caller not in self._callers:
                return
            self._callers.remove(caller)
            if self._callers or self.answer.done() or not (abort or self._key is None):
                return
            self._is_given_up = True
            was_sent = self._is_sent
        if self.answer.cancel() and was_sent:
            self._pay_estimate()

    async def _run(self) -> Answer:
        call = self.call
        await call.backend.get_ready()
        await _price_list_loaded(call.model)
        if self._budget is not None:
            require_price(call.model)
        if self._is_check:
            return await self._send_with_retries()
        async with Rejections.of(call, self._payer.run).watching(call, self._send_as_check):
            return await self._send_with_retries()

    async def _send_as_check(self, call: Call) -> Answer:
        return await asyncio.wrap_future(SharedRequest(call, self._payer, is_check=True).answer)

    def _save(self, answer: Answer, key: str | None) -> None:
        call = self.call
        if key is not None and self._cache is not None:
            self._cache.put(key, cache_entry(call, answer), self._payer.origin.case)
        if call.is_billed:
            self._payer.pay(call.model.name, replace(answer.completion.usage, cost=answer.cost))

    def _pay_estimate(self) -> None:
        """For a call that was cut off before it told its cost. The provider may bill it all the same."""
        if self.call.is_billed:
            model = self.call.model
            budget = self._budget
            usage = estimate_usage(model, self.call.body)
            highest = None if budget is None else budget.highest_cost(model.name)
            self._payer.run.estimated_calls += 1
            self._payer.pay(model.name, usage if highest is None else replace(usage, cost=highest))

    def _pay_for_failure(self, error: ModelError) -> None:
        reply = error.reply if isinstance(error.reply, dict) else {}
        completion = read_usage_only(reply)
        if completion.usage.input_tokens or completion.usage.output_tokens:
            cost = cost_of_reply(self.call.model, reply, completion)
            self._payer.pay(self.call.model.name, replace(completion.usage, cost=cost))
        elif isinstance(error, CutOff):
            self._pay_estimate()

    async def _send_with_retries(self) -> Answer:
        model = self.call.model
        limiter = self._limiter
        failures = 0
        if limiter.closed_because:
            self._report_retry(limiter.closed_because)
        while True:
            answers_before = limiter.answers
            try:
                return await self._attempt()
            except Unavailable as error:
                never_reached = isinstance(error, Unreachable) and limiter.answers == 0
                allowed = min(model.retries, _RETRIES_IF_NEVER_REACHED) if never_reached else model.retries
                if failures >= allowed or (error.retry_after or 0) > LONGEST_WAIT:
                    raise
                self._report_retry(str(error))
                await asyncio.sleep(_backoff(failures) if error.retry_after is None else error.retry_after)
                await self.call.backend.get_ready()  # A token may have expired meanwhile.
                # Being turned away by a server that is answering others is only a queue.
                if not (isinstance(error, Throttled) and limiter.answers > answers_before):
                    failures += 1

    def _report_retry(self, reason: str) -> None:
        task = asyncio.current_task()
        assert task is not None
        for retrying in [caller.run.retrying for caller in self._callers.copy()]:
            if task not in retrying:
                task.add_done_callback(retrying.pop)
            retrying[task] = reason

    async def _attempt(self) -> Answer:
        """Each attempt may be billed, so each needs room in the budget."""
        call, budget = self.call, self._budget
        async with nullcontext() if budget is None else budget.reserve(call.model.name, is_call=True):
            async with self._limiter.slot(call.model.requests_per_minute):
                reply, completion = await self._send()
            answer = Answer(reply, completion, self._seconds, cost_of_reply(call.model, reply, completion))
            key = self._key if may_be_cached(call, answer) else None
            await commit(self._payer.run, partial(self._save, answer, key))
        return answer

    async def _send(self) -> tuple[Body, Completion]:
        with self._lock:
            if all(caller.run.stopping for caller in self._callers):
                self._is_given_up = True
                raise Stopped
            self._sent_at = perf_counter()
        try:
            reply = await self.call.backend.post(self.call)
            self._seconds = self.answering_time()
            completion = read_reply(self.call, reply)
            self._has_reply = True
            return reply, completion
        except ModelError as error:
            self._pay_for_failure(error)
            raise
        finally:
            self._sent_at = None


def _limiter_for(call: Call) -> Limiter:
    model = call.model
    slots = min(model.slots or model.provider.slots or math.inf, call.backend.most_at_once)
    # Local models share the machine's cores, and so one limit.
    return _limiter(model.url(), None if model.provider is LOCAL else model.id, slots)


@cache
def _limiter(address: str, model: str | None, most_at_once: float) -> Limiter:
    return Limiter(most_at_once)


def _backoff(failures: int) -> float:
    return min(FIRST_BACKOFF * 2.0**failures, _LONGEST_BACKOFF) * random.SystemRandom().uniform(0.75, 1)


def cache_entry(call: Call, answer: Answer) -> Body:
    """A price that the user gave is applied anew on each replay, since they may correct it."""
    return {"reply": answer.reply, "seconds": answer.seconds, "cost": None if call.model.price else answer.cost}


def read_reply(call: Call, reply: Body) -> Completion:
    try:
        return call.read(reply)
    except (AttributeError, LookupError, TypeError):  # It does not have the protocol's shape.
        raise no_answer(reply) from None


def may_be_cached(call: Call, answer: Answer) -> bool:
    if answer.completion.tokens_spell_a_key:
        return False
    with suppress(Exception):  # The caller reads the reply again, and gets the error then.
        if call.check is not None:
            call.check(answer)
        return True
    return False


_priced: set[str] = set()


async def _price_list_loaded(model: Model) -> None:
    """Loading it takes most of a second, which would count as latency for every call then in flight."""
    if model.name not in _priced:
        await in_thread(lambda: cost_of(model, Usage(1, 1)))
        _priced.add(model.name)
