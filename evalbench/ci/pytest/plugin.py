"""The pytest plugin's entry point. It loads the rest, and pandas with it, only for tests that are marked."""

import sys
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from evalbench.ci.pytest import MARKER
from evalbench.errors import EvalbenchError

_SUITES = "evalbench-suites"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--evalbench-langsmith", action="store_true", help="Export each evalbench suite to LangSmith.")


def pytest_configure(config: pytest.Config) -> None:
    signature = "inputs=, expected=, cases=, scorers=, min=, max=, suite=, min_scores=, must_pass=, langsmith_project="
    config.addinivalue_line("markers", f"{MARKER}({signature}): record this test as a trial of an experiment.")
    config.addinivalue_line("markers", f"{MARKER}_case(row): set by evalbench on each of a test's cases.")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """Takes the keys in use out of a marked test's report, before it reaches the terminal or JUnit."""
    if MARKER in report.keywords:
        from evalbench._util.secrets import redact

        report.sections = [(title, redact(text)) for title, text in report.sections]
        if report.failed:
            text = redact(report.longreprtext)
            if text != report.longreprtext:
                report.longrepr = text


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker(MARKER):
        from evalbench.ci.pytest.marker import parametrize

        parametrize(metafunc)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    if items := [one for one in session.items if isinstance(one, pytest.Function) and one.get_closest_marker(MARKER)]:
        from evalbench.ci.pytest.marked_tests import MarkedTests

        channel = getattr(session.config, "workerinput", {}).get(MARKER)
        send = channel.send if channel else _suites(session.config).receive
        session.config.pluginmanager.register(MarkedTests(items, send))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """xdist's controller collects nothing, so each worker gets a channel to tell it the cases, and the payments."""
    node.workerinput[MARKER] = node.gateway.newchannel()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any) -> None:
    channel = node.workerinput[MARKER]
    with suppress(channel.TimeoutError, EOFError):  # A worker that has marked tests has listed them by now.
        tests = channel.receive(timeout=0)
        suites = _suites(node.config)
        suites.receive(tests)
        suites.open()
        channel.setcallback(suites.receive)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    try:
        try:
            return (yield)
        finally:
            if suites := session.config.pluginmanager.get_plugin(_SUITES):
                suites.finish(session, "interrupted" if sys.exc_info()[0] is KeyboardInterrupt else "stopped")
    except EvalbenchError as error:
        raise pytest.UsageError(str(error)) from None


def _suites(config: pytest.Config) -> Any:
    from evalbench.ci.pytest.suites import Suites

    if not config.pluginmanager.has_plugin(_SUITES):
        config.pluginmanager.register(Suites(), _SUITES)
    return config.pluginmanager.get_plugin(_SUITES)
