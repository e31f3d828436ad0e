"""Calling users' functions on a Dask cluster. The store, the limits and the budget stay with the caller."""

import asyncio
import json
import pickle
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from evalbench._util.background import BackgroundLoop
from evalbench._util.values import plain
from evalbench.engine.calling import Caller, Outcome
from evalbench.engine.failures import describe, format_traceback
from evalbench.errors import ClusterError, UsageError
from evalbench.models.faults import provider_fault
from evalbench.tasks.agents.logs import absorb
from evalbench.tracing.scope import ReplyCache, Role, RunScope, Scope

_RETURNED = ("sent", "calls", "tool_calls", "logged_outputs", "logged_scores", "output")
_CACHE_SECONDS = 120
_worker_loop = BackgroundLoop("evalbench-cluster")


class Cluster:
    def __init__(self, client: Any, functions: list[tuple[str, Callable[..., Any]]]) -> None:
        """Each function comes with the name that an error should call it by."""
        try:
            import cloudpickle
            import distributed
        except ImportError:
            raise UsageError(
                'executor= needs the "dask" extra. In the evalbench checkout: pip install ".[dask]"'
            ) from None
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise UsageError(f"executor is a dask.distributed.Client that is not asynchronous, not {client!r}.")
        self._client, self._pickles = client, {}
        for name, function in functions:
            try:
                self._pickles[id(function)] = cloudpickle.dumps(function)
            except Exception as error:
                raise UsageError(
                    f"{name!r} cannot be sent to a worker: {error}. Make clients and connections inside the function."
                ) from None
        self._channel = f"evalbench-{uuid.uuid4()}"
        self._pending: set[Any] = set()

    def open(self, cache: ReplyCache | None) -> None:
        from distributed import Queue

        # As a task and not scattered data, so that it can be made again if the worker that holds it dies.
        self._functions = {key: self._client.submit(bytes, data, pure=False) for key, data in self._pickles.items()}
        self._requests = Queue(self._channel, self._client)
        threading.Thread(target=self._serve, args=[cache], name="evalbench-cache", daemon=True).start()

    def close(self) -> None:
        with suppress(Exception):  # The cluster may be gone.
            self._client.cancel(list(self._pending))
            self._requests.put("")

    def runs(self, function: Callable[..., Any]) -> bool:
        return id(function) in self._functions

    def call(self, job: "partial[Any]", function: Callable[..., Any], scope: Scope, timeout: float | None) -> Outcome:
        """Blocks until a worker is done, then copies what it recorded into `scope`."""
        from distributed import KilledWorker

        channel = None if scope.cache is None else self._channel
        # partial() merges with a partial of the user's, whose own arguments the worker's copy already has.
        args = job.args[len(function.args) :] if isinstance(function, partial) else job.args
        order = _Order(args, job.keywords, scope.role, scope.sample(), scope.sent, timeout, channel)
        try:
            self._pending.add(
                future := self._client.submit(_work, self._functions[id(function)], pickle.dumps(order), pure=False)
            )
            outcome, seconds, recorded = pickle.loads(future.result())
            self._pending.discard(future)
        except KilledWorker as error:
            return Outcome(error=RuntimeError(f"it killed {error.allowed_failures + 1} workers in a row"))
        except (Exception, asyncio.CancelledError) as error:
            return Outcome(error=ClusterError(f"The cluster could not run this: {describe(error)}"))
        scope.sent[:] = recorded.pop("sent")
        for name, value in recorded.items():
            setattr(scope, name, value)
        with scope.clock.calling(lambda: seconds):
            scope.clock.stop()
        return Outcome(*outcome)

    def _serve(self, cache: ReplyCache | None) -> None:
        from distributed import Variable

        with suppress(Exception):  # Workers then time out waiting, and the run stops with that.
            for reply_to, key, entry in map(json.loads, iter(self._requests.get, "")):
                if cache is not None and entry is not None:
                    cache.put(key, entry)
                Variable(reply_to, self._client).set(json.dumps(cache.get(key) if cache and entry is None else None))
            self._requests.close()


@dataclass
class _Order:
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    role: Role
    sample: tuple[int, int]
    sent: list[str]
    timeout: float | None
    channel: str | None


class _CallersCache:
    """Asks the caller's process, by way of the scheduler."""

    def __init__(self, channel: str) -> None:
        from distributed import get_client

        self._channel, self._client = channel, get_client()

    def get(self, key: str) -> Any | None:
        return self._ask(key, None)

    def put(self, key: str, entry: Any) -> None:
        self._ask(key, entry)

    def _ask(self, key: str, entry: Any) -> Any:
        from distributed import Queue, Variable

        reply = Variable(f"{self._channel}-{uuid.uuid4()}", self._client)
        try:
            Queue(self._channel, self._client).put(json.dumps([reply.name, key, entry]))
            return json.loads(reply.get(timeout=_CACHE_SECONDS))
        except TimeoutError:
            raise ClusterError("A worker could not reach the caller's cache.") from None
        finally:
            reply.delete()


def _work(pickled_function: bytes, pickled_order: bytes) -> bytes:
    """On a worker. The clock and the timeout start here, so waiting for a worker counts for neither."""
    function, order = _load(pickled_function), pickle.loads(pickled_order)
    cache = None if order.channel is None else _CallersCache(order.channel)
    scope = Scope(RunScope(cache), order.role, lambda: order.sample, order.sent)
    value, error = _worker_loop.submit(
        _call(partial(function, *order.args, **order.keywords), scope, order.timeout)
    ).result()
    try:
        if error is None:
            value = plain(absorb(value, scope)) if order.role == "task" else value
            return _pack(Outcome(value), scope)
    except Exception as unsendable:
        error = unsendable
    return _pack(Outcome(error=_sendable(error)), scope)


@lru_cache(maxsize=32)
def _load(pickled_function: bytes) -> Any:
    """Once for each worker, so that a function can keep a model loaded between trials."""
    return pickle.loads(pickled_function)


async def _call(job: Callable[[], Any], scope: Scope, timeout: float | None) -> Outcome:
    caller = Caller(timeout)
    calling = asyncio.create_task(caller.call(job, scope, is_async=False))
    while not (await asyncio.wait([calling], timeout=0.05))[0]:
        caller.enforce_timeout()
    caller.close()
    return calling.result()


def _pack(outcome: Outcome, scope: Scope) -> bytes:
    import cloudpickle

    return bytes(
        cloudpickle.dumps((outcome, scope.clock.elapsed(), {name: getattr(scope, name) for name in _RETURNED}))
    )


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
