"""llama.cpp's server in a child process, where its logs and its crashes cannot reach the user's notebook."""

import json
import os
import re
import secrets
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import aiohttp
import psutil

from evalbench.errors import ModelError, Unavailable
from evalbench.models.local.openings import Openings
from evalbench.models.protocols.base import Body

_MOST_THREADS = 8  # Each token reads all the weights, so more threads would only wait for the memory.
# Threads that wait by spinning for long take the cores from each other whenever something else is running.
_ENVIRONMENT = {"GOMP_SPINCOUNT": "3000"}
_NO_TIMEOUT = aiohttp.ClientTimeout()


class Server:
    """Listens on loopback, and answers only to a key that it gets through a pipe. It ends when it is dropped."""

    def __init__(self, model: Path, context: int, slots: int) -> None:
        """It answers `slots` calls at once, and each gets an equal share of `context`."""
        self.slots = slots
        self.key = secrets.token_hex()
        self._openings = Openings()
        self._log = TemporaryFile("a+b")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("serve.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_ENVIRONMENT | dict(os.environ),
            text=True,
        )
        weakref.finalize(self, _end, self.process, self._log)
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        settings = {"model": str(model), "key": self.key, "context": context, "slots": slots}
        print(json.dumps(settings | {"threads": usable_cores()}), file=self.process.stdin, flush=True)
        self.address = self.process.stdout.readline().strip()
        if not self.address:
            status = self.process.wait()
            raise ModelError(f"llama.cpp ended with status {status}. {self.first_error()}")

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    async def chat(self, request: Body) -> Body:
        async with self._openings.turn(request["messages"]):
            return await self.ask("chat/completions", request)

    async def ask(self, path: str, body: Body) -> Body:
        """Cancelling this closes the connection, and llama.cpp then stops working on the request."""
        headers = {"Authorization": f"Bearer {self.key}"}
        url = f"{self.address}/{path}"
        log_start = self.log_size()
        try:
            async with aiohttp.request("POST", url, json=body, headers=headers, timeout=_NO_TIMEOUT) as response:
                return dict(await response.json())
        except aiohttp.ClientError as error:
            cause = self.first_error(log_start) or "It may have run out of memory."
            raise Unavailable(f"llama.cpp stopped during the call. {cause}") from error

    def log_size(self) -> int:
        return self._log.seek(0, os.SEEK_END)

    def first_error(self, log_start: int = 0) -> str:
        """The lines after the first are only its consequences."""
        self._log.seek(log_start)
        line = self._log.read(1000).decode(errors="replace").strip().partition("\n")[0]
        return re.sub(r"^[\d.]+ E ", "", line)  # Its time and level.


def _end(process: subprocess.Popen[str], log: IO[bytes]) -> None:
    with process, log:
        process.kill()


def usable_cores() -> int:
    """llama.cpp would count all of the host's, even in a container that may use one."""
    counts = [_MOST_THREADS, psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    with suppress(AttributeError):
        counts.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        counts.append(max(1, quota // period))
    return min(counts)
