"""Calling users' functions on a Dask cluster. The store, the limits and the budget stay with the caller."""

import asyncio
import json
import pickle
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import lru_cache, partial
from typing import Any

from evalbench._util.background import BackgroundLoop
from evalbench._util.tracebacks import describe, format_traceback
from evalbench._util.values import plain
from evalbench.core.messages import Usage
from evalbench.core.results import Payer
from evalbench.engine.caller import Caller, CallOutcome
from evalbench.engine.plan import Plan
from evalbench.errors import ClusterError, UsageError
from evalbench.models.faults import provider_fault
from evalbench.scorers.base import Scorer
from evalbench.tasks.agents.frameworks import output_of
from evalbench.tasks.base import Task
from evalbench.tracing.clock import PendingCall
from evalbench.tracing.context import RunContext
from evalbench.tracing.trace import Origin, Trace

_CACHE_SECONDS = 120
_CLOSING_SECONDS = 2
_worker_loop = BackgroundLoop("evalbench-cluster")


class Cluster:
    def __init__(self, plan: Plan) -> None:
        client = plan.settings.executor
        # Prompts, agents and built-in scorers mostly wait, and gain more from staying beside the cache and the limits.
        functions = [(variant.name, variant.task) for variant in plan.variants if not isinstance(variant.task, Task)]
        functions += [
            (one.name, one.bound.function) for one in plan.scorers if not isinstance(one.scorer.unwrapped, Scorer)
        ]
        try:
            import cloudpickle
            import distributed
        except ImportError:
            raise UsageError(
                'executor= needs the "dask" extra. In the evalbench checkout: pip install ".[dask]"'
            ) from None
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise UsageError(f"executor is a dask.distributed.Client that is not asynchronous, not {client!r}.")
        self._client = client
        self._pickles = {}
        for name, function in functions:
            try:
                self._pickles[id(function)] = cloudpickle.dumps(function)
            except Exception as error:
                raise UsageError(
                    f"{name!r} cannot be sent to a worker: {error}. Make clients and connections inside the function."
                ) from None
        self._channel = f"evalbench-{uuid.uuid4()}"
        self._pending: set[Any] = set()

    def open(self, run: RunContext) -> None:
        from distributed import Queue

        # As a task and not scattered data, so that it can be made again if the worker that holds it dies.
        self._functions = {key: self._client.submit(bytes, data, pure=False) for key, data in self._pickles.items()}
        self._requests = Queue(self._channel, self._client)
        threading.Thread(target=self._serve, args=[run], name="evalbench-cache", daemon=True).start()

    def close(self) -> None:
        """On a thread that can be left behind, because a client that is being closed may never answer."""

        def cancel() -> None:
            with suppress(Exception):  # The cluster may be gone.
                self._client.cancel(list(self._pending))
                self._requests.put("")

        (thread := threading.Thread(target=cancel, name="evalbench-cancel", daemon=True)).start()
        thread.join(_CLOSING_SECONDS)

    def runs(self, function: Callable[..., Any]) -> bool:
        return id(function) in self._functions

    def call(self, job: "partial[Any]", function: Callable[..., Any], trace: Trace) -> CallOutcome:
        """Blocks until a worker is done, then copies what it recorded into `trace`."""
        from distributed import KilledWorker

        # partial() merges with a partial of the user's, whose own arguments the worker's copy already has.
        args = job.args[len(function.args) :] if isinstance(function, partial) else job.args
        order = pickle.dumps(
            _Order(args, job.keywords, trace.origin, trace.clock.limit, self._channel, trace.cache is not None)
        )
        try:
            self._pending.add(future := self._client.submit(_work, self._functions[id(function)], order, pure=False))
            outcome, seconds, recorded = pickle.loads(future.result())
            self._pending.discard(future)
        except KilledWorker as error:
            return CallOutcome(error=RuntimeError(f"it killed {error.allowed_failures + 1} workers in a row"))
        except (Exception, asyncio.CancelledError) as error:
            return CallOutcome(error=ClusterError(f"The cluster could not run this: {describe(error)}"))
        trace.origin.sent[:], trace.spans[:], trace.scores, trace.paid, trace.was_denied = recorded
        with trace.clock.waiting_for(PendingCall(lambda: seconds)):
            trace.clock.stop()
        return CallOutcome(*outcome)

    def _serve(self, run: RunContext) -> None:
        from distributed import Variable

        def pay(payer: list[Any], usage: list[Any]) -> bool:
            run.pay(Payer(*payer), Usage(*usage))
            return run.stopping or (run.budget is not None and run.budget.spent >= run.budget.dollars)

        with suppress(Exception):  # Workers then time out waiting, and the run stops with that.
            for reply_to, method, *arguments in map(json.loads, iter(self._requests.get, "")):
                answer = (pay if method == "pay" else getattr(run.cache, method))(*arguments)
                Variable(reply_to, self._client).set(json.dumps(answer))
            self._requests.close()


@dataclass
class _Order:
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    origin: Origin
    timeout: float | None
    channel: str
    is_cached: bool


class _CallersRun:
    """The reply cache and the spending of the caller's process, reached by way of the scheduler."""

    def __init__(self, channel: str, *, is_cached: bool) -> None:
        from distributed import get_client

        self.location = channel
        self._client = get_client()
        self.context = RunContext(self if is_cached else None, on_payment=self._pay)

    def key_for(self, request: str, case: str) -> str:
        return str(self._ask("key_for", request, case))

    def get(self, key: str) -> Any | None:
        return self._ask("get", key)

    def put(self, key: str, entry: Any, case: str | None = None) -> None:
        self._ask("put", key, entry, case)

    def _pay(self, payer: Payer, usage: Usage) -> None:
        self.context.is_stopped = self._ask("pay", payer, astuple(usage))

    def _ask(self, method: str, *arguments: Any) -> Any:
        from distributed import Queue, Variable

        reply = Variable(f"{self.location}-{uuid.uuid4()}", self._client)
        try:
            Queue(self.location, self._client).put(json.dumps([reply.name, method, *arguments]))
            return json.loads(reply.get(timeout=_CACHE_SECONDS))
        except TimeoutError:
            raise ClusterError("A worker could not reach the caller's cache.") from None
        finally:
            reply.delete()


def _work(pickled_function: bytes, pickled_order: bytes) -> bytes:
    """On a worker. The clock and the timeout start here, so waiting for a worker counts for neither."""
    function = _load(pickled_function)
    order = pickle.loads(pickled_order)
    trace = Trace(_CallersRun(order.channel, is_cached=order.is_cached).context, order.origin, order.timeout)
    value, error = _worker_loop.submit(_call(partial(function, *order.args, **order.keywords), trace)).result()
    try:
        if error is None:
            if order.origin.role == "task":
                value = plain(output_of(trace.output if value is None else value, trace))
            return _pack(CallOutcome(value), trace)
    except Exception as unsendable:
        error = unsendable
    return _pack(CallOutcome(error=_sendable(error)), trace)


@lru_cache(maxsize=32)
def _load(pickled_function: bytes) -> Any:
    """Once for each worker, so that a function can keep a model loaded between trials."""
    return pickle.loads(pickled_function)


async def _call(job: Callable[[], Any], trace: Trace) -> CallOutcome:
    caller = Caller()
    try:
        return await caller.call(job, trace, is_async=False)
    finally:
        caller.close()


def _pack(outcome: CallOutcome, trace: Trace) -> bytes:
    import cloudpickle

    recorded = trace.origin.sent, trace.finished_spans(), trace.scores, trace.paid, trace.was_denied
    return bytes(cloudpickle.dumps((outcome, trace.clock.elapsed(), recorded)))


def _sendable(error: BaseException) -> BaseException:
    """Pickling drops an error's traceback and cause, and many errors do not survive it at all."""
    import cloudpickle

    sent = provider_fault(error) or error
    try:
        pickle.loads(cloudpickle.dumps(sent))
    except Exception:
        sent = RuntimeError(describe(error))
    sent.worker_traceback = format_traceback(error)  # type: ignore[attr-defined]
    return sent
