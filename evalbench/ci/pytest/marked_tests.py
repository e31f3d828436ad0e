"""Running marked tests as trials, in pytest's own process or in a worker of xdist."""

import functools
import inspect
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import pytest

from evalbench._util.background import run_loop
from evalbench._util.codec import encode, encode_redacted
from evalbench._util.names import unique
from evalbench._util.tracebacks import describe
from evalbench.ci.pytest import RECORD
from evalbench.ci.pytest.marker import Marking, row_of
from evalbench.core.messages import Usage
from evalbench.core.results import Payer
from evalbench.core.scores import OWN_NAME, Score, ScorerResult
from evalbench.core.trial import Trial
from evalbench.engine.caller import CallOutcome
from evalbench.engine.plan import Plan
from evalbench.engine.single_trial import plan_one_case, score_trial, scores_by_name, tracing
from evalbench.engine.trial_steps import ended_trial, failed, unsavable
from evalbench.errors import EvalbenchError, UsageError
from evalbench.store import documents
from evalbench.store.database import default_path
from evalbench.store.encoding import encode_trial
from evalbench.store.opening import open_store
from evalbench.store.replies import Replies
from evalbench.tracing.context import RunContext
from evalbench.tracing.trace import Origin, Trace

_FAILED_CHECK = AssertionError | pytest.fail.Exception
_NO_OUTPUT = "There is no output. Return it, or call eb.log_output(output)."


class MarkedTests:
    """A plugin. `send` takes the list of tests, and then each payment, to `Suites`. Trials go with the reports."""

    def __init__(self, items: list[pytest.Function], send: Callable[[str], None]) -> None:
        self._send = send
        self._items = set(items)
        store = default_path()
        self._replies = functools.cache(lambda: Replies(open_store(store)))
        self._attempts: dict[pytest.Item, _Attempt] = {}
        try:
            send(encode({"tests": {item.nodeid: _described(item) for item in items}}))
        except EvalbenchError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Generator[None]:
        if item not in self._attempts:
            return (yield)

        def pay(payer: Payer, usage: Usage) -> None:
            self._send(encode({"test": item.nodeid, "paid": [[*payer, documents.dump(usage)]]}))

        run = RunContext(self._replies(), fresh_tasks=True, on_payment=pay)
        return (yield from self._attempts[item].call(item, Trace(run, Origin("task", "test", item.nodeid))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[Any]) -> Generator[None, Any, Any]:
        report = yield
        if call.when == "setup" and item in self._items:
            self._attempts[item] = _Attempt()
        if attempt := (self._attempts.pop if call.when == "teardown" else self._attempts.get)(item, None):
            attempt.add_report(report, call.excinfo.value if call.excinfo else None)
        return report


class _Attempt:
    """One test from its setup to its teardown. Whatever pytest reports as a failure counts against its trial."""

    def __init__(self) -> None:
        self._trial = Trial(0, "test", 0, started=time.time())
        self._causes: list[str] = []
        self._plan: Plan | None = None
        self._raised: BaseException | None = None
        self._is_in_body = False

    def call(self, item: pytest.Function, trace: Trace) -> Generator[None]:
        __tracebackhide__ = True
        marking = Marking.of(item)
        body = item.obj
        self._plan = plan = plan_one_case(item.nodeid, row_of(item, marking), marking.scorers)
        item.obj = self._traced(item, body, trace)
        self._is_in_body = True
        started = time.time()
        try:
            yield
        except BaseException as error:
            self._raised = error
            raise
        finally:
            item.obj = body
            self._is_in_body = False
            self._trial, unusable = ended_trial(self._trial, started, trace, CallOutcome())
            try:
                encode_trial(self._trial)
            except Exception as cause:
                self._trial, unusable = unsavable(self._trial, cause)
            failures = []
            if unusable is None and isinstance(self._raised, _FAILED_CHECK | None):
                self._score(plan, trace)
                failures = list(marking.failures(scores_by_name(self._trial, plan)))
        if unusable is not None:
            raise unusable
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)

    def add_report(self, report: pytest.TestReport, error: BaseException | None) -> None:
        """Leaves the trial on the report, if this is the end of the test's call or a failure of its fixtures."""
        trial = self._trial
        is_skip = isinstance(error, pytest.skip.Exception | pytest.xfail.Exception)
        has_failed = report.failed or (error is not None and not is_skip)
        if has_failed:
            self._causes.append(report.longreprtext if error is None else describe(error).removeprefix("Failed: "))
        if self._is_in_body or not (has_failed or (report.when == "call" and (self._causes or not is_skip))):
            return  # A report from inside the body is a subtest's.
        if error is not None and not is_skip and not (report.when == "call" and isinstance(error, _FAILED_CHECK)):
            trial = failed(trial, error)
        passed = Score(not self._causes, "\n".join(self._causes) or None)
        self._trial = trial = trial.with_result("passed", ScorerResult({OWN_NAME: passed}))
        scorers = [asdict(scorer.info) for scorer in self._plan.scorers] if self._plan else []
        record = [trial.output, documents.dump_record(trial, trial.details), scorers]
        setattr(report, RECORD, encode_redacted(record))  # xdist's controller does not know this process's keys.

    def _score(self, plan: Plan, trace: Trace) -> None:
        fault: BaseException | None = UsageError(_NO_OUTPUT)
        if self._trial.output is not None or not plan.scorers:
            self._trial, fault = run_loop.submit(score_trial(self._trial, plan, trace)).result()
        if isinstance(fault, EvalbenchError):
            errors = {one.name: ScorerResult({}, str(fault)) for one in plan.scorers}
            self._trial = self._trial._replace(scored={**errors, **self._trial.scored})
        elif fault is not None:
            raise fault

    def _traced(self, item: pytest.Function, body: Callable[..., Any], trace: Trace) -> Callable[..., Any]:
        """The trace is set inside the call, since async plugins run tests in contexts of their own."""

        @contextmanager
        def running() -> Iterator[None]:
            try:
                with tracing(trace):
                    yield
            except BaseException as error:
                self._raised = error  # unittest keeps it from the hooks until the report is made.
                raise

        def keep(returned: Any) -> None:
            trace.output = trace.output if returned is None else returned

        @functools.wraps(body)
        async def asynchronous(*args: Any, **kwargs: Any) -> None:
            with running():
                keep(await body(*args, **kwargs))

        @functools.wraps(body)
        def synchronous(*args: Any, **kwargs: Any) -> None:
            if inspect.iscoroutinefunction(body):
                return run_loop.submit(asynchronous(*args, **kwargs)).result()
            with running():
                return keep(body(*args, **kwargs))

        has_runner = item.get_closest_marker("asyncio") or "anyio_backend" in item.fixturenames
        return asynchronous if has_runner and inspect.iscoroutinefunction(body) else synchronous


def _described(item: pytest.Function) -> dict[str, Any]:
    marking = Marking.of(item)
    row = row_of(item, marking)
    return {
        "suite": marking.suite or item.path.stem,
        "row": {unique(name, row) if name == "test" else name: value for name, value in row.items()},
        "min_scores": {name: float(least) for name, least in marking.min_scores.items()},
        "must_pass": marking.must_pass,
        "langsmith_project": marking.langsmith_project,
    }
