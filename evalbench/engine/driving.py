"""Seeing a runner through to its end, from sync or async code."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from evalbench._util.background import BackgroundLoop, BackgroundTask
from evalbench.engine.runner import GRACE_SECONDS, Runner
from evalbench.errors import UsageError, without_traceback

_POLL_SECONDS = 0.2  # Windows interrupts no endless wait.
# One loop for every run, so that an async client made during one still works in the next.
run_loop = BackgroundLoop("evalbench-runs")


def require_sync_context() -> None:
    if run_loop.is_current:
        raise UsageError("An async task or scorer cannot call run(), which would block it. Await arun().")


def drive(runner: Runner) -> None:
    run_until_interrupted(runner.run, runner.stop)
    _raise_if_stopped(runner)


def run_until_interrupted(
    work: Callable[[], Coroutine[Any, Any, None]],
    stop: Callable[[KeyboardInterrupt], None],
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """After an interrupt it calls `stop`, and gives the work a moment to end. A second interrupt does not wait."""
    task = BackgroundTask(run_loop, work)
    try:
        task.start()
        while not task.wait(_POLL_SECONDS):
            meanwhile()
    except KeyboardInterrupt as interrupt:
        stop(interrupt)
        with suppress(KeyboardInterrupt):
            task.start()  # Even work that never began has locks to give up.
            task.wait(GRACE_SECONDS + 2)
        task.cancel()


async def adrive(runner: Runner) -> None:
    await runner.run()
    _raise_if_stopped(runner)


def _raise_if_stopped(runner: Runner) -> None:
    if (reason := runner.reason_to_stop) is None and runner.state != "out of budget":
        return
    results = runner.results
    saved = results.table.finished.sum()
    way_on = "run it again with resume=True" if runner.plan.tasks else "call score() again"
    advice = (
        f"{saved:,} of {len(results.trials):,} trials of {results.name!r} are saved. "
        f"eb.last() opens them. To go on, {way_on}."
    )
    if reason is None:
        runner.listener.notice(f"The budget is used up. {advice}")
        return
    if isinstance(reason, Exception):
        reason.add_note(advice)
        raise reason
    runner.listener.notice(f"Interrupted. {advice}")
    raise without_traceback(reason)
