"""Event loops and threads that never hold up the interpreter's exit."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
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
        with self._lock:
            if self._loop is None or not self.started:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=_spin, args=[self._loop], name=self._name, daemon=True)
                self._thread.start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    while not loop.is_closed():
        with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these out of any task that raises them.
            loop.run_forever()


class Threads:
    """Daemon threads for blocking calls made from one event loop.

    Unlike `ThreadPoolExecutor`, this adds a thread whenever all are busy, so a hung call starves nothing, and
    it hands results back in batches, since waking the loop costs more than a quick call does.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self._done: deque[tuple[asyncio.Future[Any], Any, BaseException | None]] = deque()
        self._delivery_due = False
        self._threads = self._busy = 0

    def submit(self, job: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self._loop.create_future()
        self._busy += 1
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._work, name="evalbench-worker", daemon=True).start()
        self._jobs.put((job, future))
        return future

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            try:
                self._done.append((future, job(), None))
            except BaseException as error:
                self._done.append((future, None, error))
            if not self._delivery_due:
                self._delivery_due = True
                with suppress(RuntimeError):  # An abandoned call can outlive its loop.
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._delivery_due = False
        while self._done:
            future, result, error = self._done.popleft()
            self._busy -= 1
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
