"""The pytest plugin's entry point. It loads the rest, and pandas with it, only for tests that are marked."""

from collections.abc import Generator
from typing import Any

import pytest

MARKER = "evalbench"
RECORD = "evalbench_record"
"""The attribute of a test's report that carries its trial, also from an xdist worker to the controller."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--evalbench-langsmith", action="store_true", help="Export each evalbench suite to LangSmith.")


def pytest_configure(config: pytest.Config) -> None:
    signature = "inputs=, expected=, cases=, scorers=, suite=, min_scores=, langsmith_project="
    config.addinivalue_line("markers", f"{MARKER}({signature}): record this test as a trial of an experiment.")
    config.addinivalue_line("markers", f"{MARKER}_case(row): set by evalbench on each of a test's cases.")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Collector())


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker(MARKER):
        from evalbench.integrations.pytest.marked_tests import parametrize

        parametrize(metafunc)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    if not (isinstance(item, pytest.Function) and item.get_closest_marker(MARKER)):
        return (yield)
    from evalbench.integrations.pytest.marked_tests import recording

    with recording(item):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[Any]) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "call" and hasattr(item, RECORD):
        setattr(report, RECORD, getattr(item, RECORD))
    return report


class _Collector:
    def __init__(self) -> None:
        self._records: dict[str, str] = {}
        self._lines: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, RECORD):
            self._records.setdefault(report.nodeid, getattr(report, RECORD))  # A rerun would be best-of-two.

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._records:
            from evalbench.integrations.pytest.suites import save_suites

            self._lines, passed = save_suites(
                self._records.values(), export=session.config.getoption("evalbench_langsmith")
            )
            if not passed and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("evalbench")
            terminalreporter.line("\n\n".join(self._lines))
