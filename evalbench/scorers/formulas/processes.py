"""A few worker processes, started when needed and kept for the next comparison."""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalbench.errors import SetupError

_SCRIPT = Path(__file__).with_name("worker.py")
_slots = threading.BoundedSemaphore(min(os.cpu_count() or 1, 4))
_idle: list["subprocess.Popen[str]"] = []


def require_math_verify() -> None:
    if find_spec("math_verify") is None:
        raise SetupError('math needs the "math" extra. In the evalbench checkout, run: pip install ".[math]"')


@lru_cache(maxsize=2**12)
def compare(output: str, accepted: tuple[str, ...], seconds: float) -> dict[str, Any]:
    """The worker's reply. Raises `TimeoutError` if it ran out of time or memory, so that is never remembered."""
    with _slots:
        worker = _take()
        reply = ""
        assert worker.stdin
        assert worker.stdout
        try:
            print(json.dumps([output, accepted, seconds]), file=worker.stdin, flush=True)
            reply = worker.stdout.readline()
        finally:
            if reply:
                _idle.append(worker)
            else:
                _stop(worker)
    if not reply:
        raise TimeoutError
    return dict(json.loads(reply))


def _take() -> "subprocess.Popen[str]":
    with suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            _stop(worker)
        return worker
    require_math_verify()
    worker = subprocess.Popen(
        [sys.executable, "-P", _SCRIPT],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # Interrupting a cell must not end a comparison, which would then fail its trial.
    )
    if not (worker.stdout and worker.stdout.readline()):
        _stop(worker)
        raise SetupError(f"math-verify did not start. To see why, run: {sys.executable} {_SCRIPT}")
    return worker


def _stop(worker: "subprocess.Popen[str]") -> None:
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def _stop_all() -> None:
    while _idle:
        _stop(_idle.pop())
