"""The calls that wait for a batch, and what became of them."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from evalbench.core.results import Payer, Role
from evalbench.errors import Deferred, ModelError, SetupError, Unavailable
from evalbench.models.backend import Answer, Call
from evalbench.models.batches import PRICE_SHARE
from evalbench.models.prices import cost_of_reply
from evalbench.models.protocols.base import Body
from evalbench.models.requests import cache_entry, may_be_cached, read_reply
from evalbench.store.batches import BatchedRequest
from evalbench.tracing.context import RunContext
from evalbench.tracing.trace import Origin, Trace


class Waiting(NamedTuple):
    call: Call
    request: BatchedRequest


class CallQueue:
    """Stands between the cache and the network. A call that the cache lacks is put aside, and so is its trial.

    Attributes:
        only_keys: If it is set, no batch is submitted, and only the calls that are already in one wait.
        highest_cost: Of the replies so far, for each task and judge.
    """

    def __init__(
        self, run: RunContext, callers: Collection[tuple[Role, str]], only_keys: set[str] | None, *, is_half_price: bool
    ) -> None:
        self._is_half_price = is_half_price
        self.only_keys = only_keys
        self.highest_cost: dict[tuple[Role, str], float] = {}
        self._run = run
        self._callers = callers
        self._waiting: dict[str, Waiting] = {}
        self._not_cached: dict[str, Answer | ModelError] = {}
        self._requests: dict[object, str] = {}
        self._paid: set[str] = set()

    def answer(self, call: Call, trace: Trace, key: str, cached: Answer | None) -> tuple[Answer, bool] | None:
        """The answer, and whether this run paid for it. `None` leaves the call to go the usual way."""
        origin = trace.origin
        if (origin.role, origin.name) not in self._callers:
            return None
        self._require_same_request(origin)
        found = self._not_cached.get(key) or cached
        if isinstance(found, ModelError):
            raise type(found)(str(found))
        if found is not None:
            if self.only_keys is not None and found.seconds is not None:
                return None
            is_paid = key in self._paid
            self._paid.discard(key)
            # Also a reply that an ordinary run paid for, or else the variants' costs could not be compared.
            return _at_batch_price(found) if self._is_half_price else found, is_paid
        if self.only_keys is not None and key not in self.only_keys:
            return None
        self._waiting[key] = Waiting(call, BatchedRequest(key, origin.case, origin.role, origin.name))
        trace.was_denied = True
        raise Deferred

    def _require_same_request(self, origin: Origin) -> None:
        """Otherwise its reply would never be found, and each round would pay for another."""
        turn = len(origin.sent) if origin.role == "task" else 0  # A trial's scorers share the list.
        call = origin.role, origin.name, origin.case, origin.repeat, turn
        request = origin.sent[-1]
        if self._requests.setdefault(call, request) != request:
            raise SetupError(f"{origin.name!r} makes another request each time, so it cannot go in a batch.")

    def take(self) -> dict[str, Waiting]:
        """Those that get no result are put aside again when their trials are."""
        waiting = self._waiting
        self._waiting = {}
        return waiting

    def add_result(self, waiting: Waiting, result: Body | ModelError, *, is_to_be_saved: bool) -> None:
        """It is not to be saved if another run has already cached it and paid."""
        call, request = waiting
        try:
            if isinstance(result, ModelError):
                raise result
            completion = read_reply(call, result)
        except ModelError as error:
            self._not_cached[request.key] = error
            return
        answer = Answer(result, completion, None, cost_of_reply(call.model, result, completion))
        can_cache = may_be_cached(call, answer)
        if not can_cache:
            self._not_cached[request.key] = answer
        if not is_to_be_saved:
            return
        if can_cache and self._run.cache is not None:
            self._run.cache.put(request.key, cache_entry(call, answer), request.case)
        cost = _at_batch_price(answer).cost
        caller = request.role, request.name
        self.highest_cost[caller] = max(cost or 0.0, self.highest_cost.get(caller, 0.0))
        self._paid.add(request.key)
        self._run.pay(Payer(request.role, request.name, call.model.name), replace(completion.usage, cost=cost))


def absent(call: Call) -> Unavailable:
    return Unavailable(f"{call.model.name} ended its batch without a result for this request.")


def _at_batch_price(answer: Answer) -> Answer:
    return answer if answer.cost is None else answer._replace(cost=answer.cost * PRICE_SHARE)
