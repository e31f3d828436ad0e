"""The one way to a model. It replays cached replies, and records each call as a span of the current trial."""

import asyncio
import hashlib
import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from evalbench._util.background import in_thread
from evalbench._util.tracebacks import describe
from evalbench.core.messages import Completion, Message
from evalbench.core.spans import Span
from evalbench.errors import Deferred, Stopped, Unavailable, stopped_here
from evalbench.models.backend import Answer, Call
from evalbench.models.confidence import confidence_of
from evalbench.models.late_replies import LateReplies
from evalbench.models.prices import cost_of_reply
from evalbench.models.protocols.base import Body
from evalbench.models.providers import LOCAL
from evalbench.models.rejections import Rejections
from evalbench.models.requests import SharedRequest
from evalbench.tracing.clock import PendingCall
from evalbench.tracing.context import ReplyCache
from evalbench.tracing.trace import Origin, Trace, add_tool_calls, is_unanswered, paying_trace

# For the whole process, so that a run which resumes at once joins the requests that the interrupted one has sent.
_under_way: dict[tuple[str, str], SharedRequest] = {}
_lock = threading.RLock()


def fetch(call: Call) -> Answer:
    trace = paying_trace()
    if call.backend.identity is None:
        with trace.clock.waiting_for():
            call.backend.identify()
    try:
        with _recorded(call, trace) as answer:
            return answer.result()
    except Deferred:
        raise
    except Stopped:
        raise stopped_here() from None


async def afetch(call: Call) -> Answer:
    trace = paying_trace()
    if call.backend.identity is None:
        with trace.clock.waiting_for():
            await in_thread(call.backend.identify)
    with _recorded(call, trace) as answer:
        if answer.done():
            await asyncio.sleep(0)  # Lets cache hits that were gathered overlap, as their calls did.
        else:
            await _until_done(answer)
        return answer.result()


async def asend(call: Call) -> Body:
    """Limited, retried and timed like a model call, but neither cached nor recorded as one."""
    trace = paying_trace()
    request = SharedRequest(call, trace)
    with _waiting_for(request, trace):
        await _until_done(request.answer)
        return request.answer.result().reply


def cache_key(call: Call, origin: Origin, cache: ReplyCache) -> str:
    """Also counts the request as sent by this trial."""
    # Only the top level is sorted: the order of a schema's properties changes the reply.
    request = json.dumps([call.backend.identity, call.path, sorted(call.body.items())])
    digest = hashlib.sha256(request.encode()).hexdigest()
    with _lock:
        times_sent = origin.sent.count(digest)
        origin.sent.append(digest)
    role = "scorer" if origin.is_judge else origin.role
    return cache.key_for(f"{digest}:{role}:{origin.repeat}:{times_sent}", origin.case or "")


def replay(call: Call, entry: Body | None) -> Answer | None:
    """`None` if the cache has nothing, or only a reply that holds no answer."""
    if entry is None:
        return None
    try:
        completion = call.read(entry["reply"])
        cost = entry["cost"]
    except Unavailable:
        return None
    if cost is None or call.model.price is not None:
        cost = cost_of_reply(call.model, entry["reply"], completion)
    return Answer(entry["reply"], completion, entry["seconds"], cost)


@contextmanager
def _recorded(call: Call, trace: Trace) -> Iterator[Future[Answer]]:
    """Yields the coming answer, and completes its span once the block has waited for it."""
    if trace.state == "abandoned":
        raise Stopped
    messages = _without_copies(call, trace)
    span = trace.add(Span("model", call.model.name, start=time.time(), input=messages))
    for message in reversed(messages if any(map(is_unanswered, trace.spans)) else ()):
        if message.role == "assistant":
            break
        add_tool_calls(trace.spans, message)
    try:
        source, is_paid = _find_or_send(call, trace)
        if isinstance(source, SharedRequest):
            with _waiting_for(source, trace):
                yield source.answer
            answer = source.answer.result()
        else:
            answer = source
            replayed = Future[Answer]()
            replayed.set_result(answer)
            with trace.clock.waiting_for(PendingCall(lambda: answer.seconds or 0.0)):
                yield replayed
    except BaseException as error:
        span.end = time.time()
        span.error = describe(error)
        raise
    _complete(span, answer, is_paid=is_paid)
    trace.is_timed &= answer.seconds is not None
    if answer.completion.tokens:
        _add_logprobs(span, answer.completion, call)
    if call.is_wrapped:
        trace.unreported.append(span)
    for tool_call in add_tool_calls([], answer.completion.message):
        trace.add(tool_call)


def _complete(span: Span, answer: Answer, *, is_paid: bool) -> None:
    completion = answer.completion
    span.end = time.time()
    span.output = completion.message
    span.finish_reason = "refusal" if completion.refusal else completion.finish_reason
    span.usage = replace(completion.usage, cost=answer.cost, cached_calls=int(not is_paid))
    if answer.seconds is None:
        span.end = span.start
    else:
        span.wait = max(span.end - (span.start or 0) - answer.seconds, 0.0)
        span.duration = None if is_paid else answer.seconds


def _add_logprobs(span: Span, completion: Completion, call: Call) -> None:
    span.confidence = confidence_of(completion, is_json=call.asks_for_json)
    if not completion.tokens_spell_a_key:
        span.logprobs = [[token.text.decode(errors="replace"), token.logprob] for token in completion.tokens]


def _without_copies(call: Call, trace: Trace) -> list[Message]:
    """Each turn of a conversation sends all the earlier ones again. The trace holds them once."""
    earlier: list[Message] = next(
        (span.input for span in reversed(trace.spans) if span.kind == "model" and span.input), []
    )
    return [earlier[at] if at < len(earlier) and earlier[at] == new else new for at, new in enumerate(call.messages)]


def _find_or_send(call: Call, trace: Trace) -> tuple[Answer | SharedRequest, bool]:
    """Where the answer will come from, and whether this trial is the one that pays for it."""
    cache = trace.cache or _late_replies(trace)
    if cache is None:
        return SharedRequest(call, trace), True
    key = cache_key(call, trace.origin, cache)
    with _lock:
        request = _under_way.get((cache.location, key))
        if request is not None and request.join(trace):
            return request, False
        answer = replay(call, cache.get(key))
        batched = trace.run.batches and trace.run.batches.answer(call, trace, key, answer)
        if batched:
            return batched
        if answer is None:
            _under_way[cache.location, key] = sent = SharedRequest(call, trace, cache, key)
            sent.answer.add_done_callback(partial(_forget, (cache.location, key)))
            return sent, True
    Rejections.of(call, trace.run).accepted = call
    return answer, False


def _late_replies(trace: Trace) -> LateReplies | None:
    """Not for a simulated user, which has the same name in every variant."""
    if trace.run.experiment is None or not trace.origin.case or trace.origin.role == "user":
        return None
    return LateReplies(trace.run, trace.origin.name)


def _forget(key: tuple[str, str], answer: Future[Answer]) -> None:
    """It is not given the request: that would make a cycle, and keep each request's body until the next collection."""
    with _lock:
        if key in _under_way and _under_way[key].answer is answer:
            del _under_way[key]


@contextmanager
def _waiting_for(request: SharedRequest, trace: Trace) -> Iterator[None]:
    model = request.call.model.name if request.call.is_billed else None
    is_local = request.call.model.provider is LOCAL
    try:
        with trace.clock.waiting_for(
            PendingCall(request.answering_time, lambda: request.leave(trace, abort=True), model, is_local)
        ):
            yield
    except Stopped:
        trace.was_denied = True
        raise
    finally:
        request.leave(trace, abort=False)


async def _until_done(answer: Future[Answer]) -> None:
    """Unlike `asyncio.wrap_future`, being cancelled here does not cancel the request."""
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    answer.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(done.set))
    await done.wait()
