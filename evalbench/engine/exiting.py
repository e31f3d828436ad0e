"""Telling what user code did from what the process's exit did to it."""

import signal
import sys
import threading
from collections.abc import Iterator
from subprocess import CalledProcessError

from evalbench.tracing.trace import Trace


def discard_if_cut_off(trace: Trace, error: BaseException | None) -> None:
    """Leaves a gap, which a resume fills, in place of a result that says nothing about the task or the scorer.

    An exit closes clients, pools and child processes under code that is still running. That code may raise anything,
    or catch the error and return a fallback, so no result counts from then on.
    """
    if _is_exiting():
        trace.was_denied = True
        trace.run.stop(SystemExit())  # Which ends a thread without a traceback.
    for cause in _with_causes(error):
        if isinstance(cause, RuntimeError) and str(cause).endswith("interpreter shutdown"):
            # Pools refuse work once the main thread has ended, even while Python waits for this run's thread.
            trace.was_denied = True
            trace.run.stop(cause)
        elif isinstance(cause, CalledProcessError) and cause.returncode == -signal.SIGINT:
            # Ctrl-C and a kernel's restart both begin by interrupting the whole process group.
            trace.was_denied = True


def _is_exiting() -> bool:
    """An `atexit` handler of ours would learn it too late, since those registered after it run before it."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if get_shell and getattr(get_shell(), "exit_now", False):  # A kernel ends its child processes before it exits.
        return True
    if threading.main_thread().is_alive():
        return False
    return not any(not thread.daemon and thread.is_alive() for thread in threading.enumerate())


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    errors = [error]
    seen = set()
    while errors:
        if (error := errors.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            yield error
            errors += (
                error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__ or error.__context__]
            )
