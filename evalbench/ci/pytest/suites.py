"""Saving each suite as an experiment while its tests run. Under xdist, only the controller does this."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import pandas as pd
import pytest

from evalbench._util.codec import decode
from evalbench._util.names import listing
from evalbench.ci.job_summary import summarise_suites
from evalbench.ci.outcome_formats import table
from evalbench.ci.outcomes import Outcome, SuiteResult, outcomes_of, unfinished
from evalbench.ci.pytest import RECORD
from evalbench.core.cases import Case
from evalbench.core.results import ScorerInfo, State
from evalbench.core.scores import FAILED, OWN_NAME
from evalbench.core.trial import Trial
from evalbench.data.records import records_frame
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.recorder import Recorder
from evalbench.engine.trial_steps import failed
from evalbench.errors import EvalbenchError, GateFailed
from evalbench.experiment.experiment import Experiment
from evalbench.gates import step_summary
from evalbench.gates.required_cases import MustPass, matching_rows
from evalbench.scorers.base import UNIT
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.store.opening import open_store


class Suites:
    """A plugin that hands each marked test's reports and payments to its suite."""

    def __init__(self) -> None:
        self._tests: dict[str, Any] = {}
        self._suite_of: dict[str, _Suite] = {}
        self._lines: list[str] = []

    def receive(self, text: str) -> None:
        """A message from `MarkedTests`. Payments come from any thread."""
        message = decode(text)
        self._tests = self._tests or message["tests"]
        for payer, usage, _ in documents.load_payments(message.get("paid", [])):
            self._suite_of[message["test"]].recorder.add_payment(payer, usage)

    def open(self) -> None:
        if not self._suite_of:
            database = open_store()
            suites = defaultdict[str, dict[str, Any]](dict)
            for id, test in sorted(self._tests.items()):
                suites[test["suite"]][id] = test
            for name, tests in sorted(suites.items()):
                self._suite_of |= dict.fromkeys(tests, _Suite(name, tests, database))

    def pytest_runtest_logstart(self) -> None:
        self.open()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if suite := self._suite_of.get(report.nodeid):
            suite.add_report(report)

    def finish(self, session: pytest.Session, state: State) -> None:
        """`state` is for the suites that have tests left."""
        results = []
        for suite in dict.fromkeys(self._suite_of.values()):
            if (experiment := suite.finish(state)) is None:
                if suite.must_pass:
                    _report_failure(session, suite.name, "must_pass", "Some tests must pass, but all were skipped.")
                continue
            outcomes = zip(outcomes_of(experiment), experiment._results.trials, strict=True)
            ran = [replace(one, name=one.name.partition("::")[2]) for one, trial in outcomes if trial.started]
            results.append(result := SuiteResult(f"{experiment.name} (saved as {experiment.id})", ran, [experiment]))
            self._lines.append(table(result))
            if incomplete := unfinished(experiment):
                self._lines.append(incomplete)
                result.outcomes.append(Outcome("the whole suite", "error", incomplete))
                continue
            for name, step in suite.last_steps(experiment, export=session.config.getoption("evalbench_langsmith")):
                try:
                    self._lines.append(repr(step()))
                except EvalbenchError as error:
                    _report_failure(session, experiment.name, name, str(error))
                    result.outcomes.append(Outcome(name, "failed", str(error)))
        if results:
            summarise_suites(results)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("evalbench")
            terminalreporter.line("\n\n".join(self._lines))


class _Suite:
    def __init__(self, name: str, tests: dict[str, Any], database: Database) -> None:
        data = records_frame([{"test": id, **test["row"]} for id, test in tests.items()], name)
        plan = Plan.of(data, {"test": _marked_test}, [], Settings(name=name, id="test"))
        self.recorder = Recorder(plan, database, lambda notice: None)
        self.recorder.add_scorers([ScorerInfo("passed", "the test's own assertions", scale=UNIT)])
        self.name = name
        queries = (test["must_pass"] for test in tests.values())
        self.must_pass = {repr(query): query for query in queries if query is not None}
        self._tests = tests
        self._positions = {id: position for position, id in enumerate(tests)}
        self._saved_trials: dict[str, Trial] = {}
        self._skipped: list[Case] = []

    def add_report(self, report: pytest.TestReport) -> None:
        """A test's worst result stands: a teardown may spoil a pass, and a rerun would be best-of-two."""
        if report.nodeid not in self._tests:
            return
        case = self._positions[report.nodeid]
        saved = self._saved_trials.get(report.nodeid, Trial(case, "test", 0))
        if record := vars(report).pop(RECORD, None):
            output, document, scorers = decode(record)
            trial = documents.load_record(case, "test", 0, output, document)
        elif _is_crash(report):
            trial = saved._replace(started=saved.started or time.time()).with_result("passed", FAILED)
            trial = failed(trial, RuntimeError(report.longreprtext))
            scorers = []
        else:
            if report.when == "teardown" and saved.status == "not_run":  # It was skipped.
                self._remove(report.nodeid)
            return
        if saved.status == "not_run" or _merit(trial) < _merit(saved):
            self.recorder.add_scored_trial(trial, [documents.load_scorer(scorer) for scorer in scorers])
            self._saved_trials[report.nodeid] = trial

    def finish(self, state: State) -> Experiment | None:
        has_run = {id for id, trial in self._saved_trials.items() if trial.status != "not_run"}
        self.recorder.finish(state="finished" if has_run >= self._tests.keys() else state)
        saved = self.recorder.saved
        return Experiment(saved.load(), saved.database.path) if self._tests else None

    def last_steps(self, experiment: Experiment, *, export: bool) -> Iterator[tuple[str, Callable[[], object]]]:
        tests = self._tests.values()
        # Sorted, so that of two minimums for one score the higher stays.
        if minimums := dict(sorted(limit for test in tests for limit in test["min_scores"].items())):
            yield "min_scores", partial(step_summary.paused()(experiment.gate), minimums)
        for must_pass in self.must_pass.values():
            yield "must_pass", partial(self._check_must_pass, experiment, must_pass)
        if export:
            project = next(filter(None, (test["langsmith_project"] for test in tests)), None)
            yield "langsmith", lambda: experiment.to_langsmith(project, progress=False)

    def _check_must_pass(self, experiment: Experiment, must_pass: MustPass) -> object:
        """A skipped test is no case of the experiment, so the gate would not miss it."""
        if self._skipped:
            rows = pd.concat([records_frame(self._skipped, self.name), experiment.df])
            for query in must_pass.values() if isinstance(must_pass, Mapping) else [must_pass]:
                matches = matching_rows(rows, query, {})
                if tests := [row["test"] for row in compress(self._skipped, matches)]:
                    raise GateFailed(f"These tests must pass, but were skipped or expected to fail: {listing(tests)}")
        with step_summary.paused():
            return experiment.gate(must_pass=must_pass)

    def _remove(self, id: str) -> None:
        self._skipped.append({"test": id, **self._tests.pop(id)["row"]})
        with self.recorder.saved.writing() as writer:
            writer.remove_cases([id])
            if not self._tests:
                Experiments(self.recorder.saved.database).delete(self.recorder.saved.id)


def _marked_test(inputs: dict[str, Any]) -> None:
    """Each case is a test, which pytest runs."""


def _merit(trial: Trial) -> tuple[bool, bool]:
    return trial.status == "ok", bool(trial.scored["passed"].scores[OWN_NAME].value)


def _is_crash(report: Any) -> bool:
    """xdist reports a worker that was interrupted as it does one that died, but only the first leaves its output."""
    return report.when == "???" and not hasattr(getattr(report, "node", None), "workeroutput")


def _report_failure(session: pytest.Session, suite: str, name: str, cause: str) -> None:
    """As one more test, so that JUnit, the last line and the exit code all have it."""
    session.testscollected += 1
    id = f"{suite}::{name}"
    location = (suite, None, name)
    for report in (
        pytest.TestReport(id, location, {}, "passed", None, "setup"),
        pytest.TestReport(id, location, {}, "failed", cause, "call"),
        pytest.TestReport(id, location, {}, "passed", None, "teardown"),
    ):
        session.config.hook.pytest_runtest_logreport(report=report)
