"""Seeing a runner through to its end, from sync or async code."""

import concurrent.futures
from contextlib import suppress

from evalbench._util.background import BackgroundLoop
from evalbench.engine.runner import GRACE_SECONDS, Runner
from evalbench.errors import UsageError, without_traceback

# One loop for every run, so that an async client made during one still works in the next.
run_loop = BackgroundLoop("evalbench-runs")


def require_sync_context() -> None:
    if run_loop.is_current:
        raise UsageError("An async task or scorer cannot call run(), which would block it. Await arun().")


def drive(runner: Runner) -> None:
    running = run_loop.submit(runner.run())
    try:
        while not running.done():
            concurrent.futures.wait([running], timeout=0.2)  # Windows interrupts no endless wait.
        running.result()
    except KeyboardInterrupt as interrupt:
        runner.stop(interrupt)
        with suppress(KeyboardInterrupt):
            concurrent.futures.wait([running], timeout=GRACE_SECONDS + 2)
        running.cancel()
    _raise_if_stopped(runner)


async def adrive(runner: Runner) -> None:
    await runner.run()
    _raise_if_stopped(runner)


def _raise_if_stopped(runner: Runner) -> None:
    if (reason := runner.reason_to_stop) is None and runner.state != "out of budget":
        return
    results = runner.results
    saved = sum(trial.finished for trial in results.trials)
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
