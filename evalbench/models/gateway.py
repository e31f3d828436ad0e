"""The one way to a model. It replays cached replies and books each call to the current trial."""

import asyncio
import hashlib
import json
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

from evalbench._util.background import in_thread
from evalbench.errors import Stopped
from evalbench.models import replies
from evalbench.models.backend import Call
from evalbench.models.prices import cost_of_reply
from evalbench.models.replies import Body
from evalbench.models.requests import Answer, SharedRequest
from evalbench.tracing.scope import RunScope, Scope, current
from evalbench.types.trial import ModelCall

_boarding = threading.RLock()


def fetch(call: Call) -> Body:
    scope = current_scope()
    if call.backend.identity is None:
        with scope.clock.calling(lambda: 0.0):
            call.backend.identify()
    with _request(call, scope) as answer:
        return answer.result()["reply"]


async def afetch(call: Call) -> Body:
    scope = current_scope()
    if call.backend.identity is None:
        with scope.clock.calling(lambda: 0.0):
            await in_thread(call.backend.identify)
    with _request(call, scope) as answer:
        if answer.done():
            await asyncio.sleep(0)  # Lets cache hits that were gathered overlap, as their calls did.
        else:
            await _until_done(answer)
        return answer.result()["reply"]


async def asend(call: Call) -> Body:
    """Limited, retried and timed like a model call, but neither cached nor booked as one."""
    scope = current_scope()
    flight = SharedRequest(call, scope.run, None)
    with _riding(flight, scope):
        await _until_done(flight.answer)
        return flight.answer.result()["reply"]


def current_scope() -> Scope:
    """Outside a run nothing tells a rerun from a wish for another sample, so nothing is cached."""
    return current.get() or Scope(RunScope(), "task", lambda: (0, 0))


@contextmanager
def _request(call: Call, scope: Scope) -> Iterator[Future[Answer]]:
    """Yields the coming answer, and books it once the block has waited for it."""
    source, paid = _cached_or_flying(call, scope)
    if isinstance(source, SharedRequest):
        with _riding(source, scope):
            yield source.answer
        answer = source.answer.result()
    else:
        answer = source
        replayed: Future[Answer] = Future()
        replayed.set_result(answer)
        with scope.clock.calling(lambda: answer["seconds"]):
            yield replayed
        if answer["cost"] is None or call.model.price is not None:
            answer["cost"] = cost_of_reply(call.model, answer["reply"])
    _book(call, answer, scope, cached=not paid)


def _cached_or_flying(call: Call, scope: Scope) -> tuple[Answer | SharedRequest, bool]:
    """Where the answer will come from, and whether this trial is the one that pays for it."""
    run = scope.run
    if scope.timed_out:
        raise Stopped
    if (cache := scope.cache) is None:
        return SharedRequest(call, run, None), True
    with _boarding:
        key = cache_key(call, scope)
        if (flight := run.shared.get(key)) is not None and flight.riders > 0:
            flight.riders += 1
            return flight, False
        if (answer := cache.get(key)) is not None:
            return answer, False
        run.shared[key] = flight = SharedRequest(call, run, key)
    flight.answer.add_done_callback(lambda _: run.shared.pop(key, None))
    return flight, True


def cache_key(call: Call, scope: Scope) -> str:
    """Also counts the request as sent by this trial."""
    # Only the top level is sorted: the order of a schema's properties changes the reply.
    request = json.dumps([call.backend.identity, call.path, sorted(call.body.items())])
    digest = hashlib.sha256(request.encode()).hexdigest()
    times_sent = scope.sent.count(digest)
    scope.sent.append(digest)
    repeat, occurrence = scope.sample()
    return f"{digest}:{scope.role}:{repeat}:{occurrence}:{times_sent}"


@contextmanager
def _riding(flight: SharedRequest, scope: Scope) -> Iterator[None]:
    abort = partial(_abort_if_alone, flight)
    scope.on_timeout.append(abort)
    try:
        with scope.clock.calling(flight.answering_time):
            yield
    except Stopped:
        scope.cut_short = True
        raise
    except BaseException:
        if not flight.lands_in_cache:
            abort()  # With no cache to land in, nobody would ever see the reply.
        raise
    finally:
        scope.on_timeout.remove(abort)
        with _boarding:
            flight.riders -= 1


def _abort_if_alone(flight: SharedRequest) -> None:
    with _boarding:
        if flight.riders == 1:
            flight.answer.cancel()


async def _until_done(answer: Future[Answer]) -> None:
    """Unlike `asyncio.wrap_future`, being cancelled here does not cancel the flight."""
    loop, landed = asyncio.get_running_loop(), asyncio.Event()
    answer.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(landed.set))
    await landed.wait()


def _book(call: Call, answer: Answer, scope: Scope, *, cached: bool) -> None:
    reply = answer["reply"]
    record = ModelCall(call.model.name, answer["seconds"], cost=answer["cost"], cached=cached)
    if (tokens := replies.read_tokens(reply)) is not None:
        record.input_tokens, record.output_tokens = tokens.input, tokens.output
    record.finish_reason = replies.read_finish_reason(reply)
    scope.calls.append(record)
    scope.metered += 0 if cached else record.cost or 0
    if scope.role == "task":
        record.prompt = call.body.get("messages") or call.body.get("input")
        record.reply = replies.read_text(reply)
        if scope.tool_calls:
            results = replies.read_tool_results(call.body)
            for tool_call in scope.tool_calls:
                if tool_call.result is None and tool_call.id is not None:
                    tool_call.result = results.get(tool_call.id)
        scope.tool_calls += replies.read_tool_calls(reply)
