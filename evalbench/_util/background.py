"""Event loops and threads that never hold up the interpreter's exit."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class BackgroundLoop:
    """An event loop on a daemon thread, started on first use and kept for the life of the process."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    @property
    def started(self) -> bool:
        # A forked child inherits the thread object, but not the thread.
        return self._thread is not None and self._thread.is_alive()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._running())

    def call_soon(self, callback: Callable[[], object]) -> None:
        self._running().call_soon_threadsafe(callback)

    def _running(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None or not self.started:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=_spin, args=[self._loop], name=self._name, daemon=True)
                self._thread.start()
            return self._loop


# One loop for every run, so that an async client made during one still works in the next.
run_loop = BackgroundLoop("evalbench-runs")


class BackgroundTask:
    """Work on a background loop, for a thread that Ctrl-C may interrupt at any point.

    A `Future` will not do: an interrupt can leave its lock held, and the loop then waits for that for ever.
    """

    def __init__(self, loop: BackgroundLoop) -> None:
        self._loop = loop
        self._task: asyncio.Task[None] | None = None
        self._ended = SimpleQueue[object]()

    def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Does nothing the second time, so it can be called again if the first call was interrupted."""
        self._loop.call_soon(lambda: self._begin(work))

    def wait(self, seconds: float) -> bool:
        """Whether it has ended. If it failed, this raises its error."""
        if self._task is None or not self._task.done():
            with suppress(Empty):
                self._ended.get(timeout=seconds)
        if self._task is None or not self._task.done():
            return False
        self._task.result()
        return True

    def cancel(self) -> None:
        self._loop.call_soon(lambda: self._task and self._task.cancel())

    def _begin(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if self._task is None:
            self._task = asyncio.create_task(work())
            self._task.add_done_callback(self._ended.put)


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    while not loop.is_closed():
        with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these out of any task that raises them.
            loop.run_forever()


class Threads:
    """Daemon threads for blocking calls made from one event loop.

    Unlike `ThreadPoolExecutor`, this adds a thread whenever all are busy, so a hung call starves nothing. And
    since switching threads costs more than a quick call does, one thread works through all that is queued. It
    first calls up a spare, which gets the interpreter only if that thread blocks or takes long.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._done: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._lock = threading.Lock()
        self._wake_ups = SimpleQueue[bool]()
        self._idle = 0
        self._spare_called = self._dispatch_due = self._delivery_due = self._closed = False

    def submit(self, job: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.append((job, future))
        if not self._dispatch_due:
            self._dispatch_due = True
            self._loop.call_soon(self._dispatch)  # By then the loop's other ready tasks have queued theirs.
        return future

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for _ in range(self._idle):
                self._wake_ups.put(False)

    def _dispatch(self) -> None:
        self._dispatch_due = False
        self._call_spare()

    def _call_spare(self) -> None:
        with self._lock:
            if self._spare_called or self._closed:
                return
            self._spare_called = True
            is_waiting = self._idle > 0
            self._idle -= is_waiting
        if is_waiting:
            self._wake_ups.put(True)
        else:
            threading.Thread(target=self._work, name="evalbench-worker", daemon=True).start()

    def _work(self) -> None:
        while True:
            self._spare_called = False
            self._announce()
            self._run_jobs()
            self._announce()
            with self._lock:
                if self._closed:
                    return
                self._idle += 1
            if not self._wake_ups.get():
                return

    def _run_jobs(self) -> None:
        while True:
            try:
                job, future = self._jobs.popleft()
            except IndexError:
                return
            if self._jobs or self._done:
                self._call_spare()
            try:
                self._done.append((future, job(), None))
            except BaseException as error:
                self._done.append((future, None, error))

    def _announce(self) -> None:
        if self._done and not self._delivery_due:
            self._delivery_due = True
            with suppress(RuntimeError):  # An abandoned call can outlive its loop.
                self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._delivery_due = False
        while self._done:
            future, result, error = self._done.popleft()
            if future.done():
                continue
            if error is None:
                future.set_result(result)
            else:
                future.set_exception(error)


async def in_thread(job: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, on a daemon thread."""
    threads = Threads()
    try:
        return await threads.submit(job)
    finally:
        threads.close()
