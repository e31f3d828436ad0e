import asyncio
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import evalbench as eb
from tests.support.kernel import wait_until
from tests.support.suites import REPLY, evalbench, write, write_test

SCRIPT = """
import evalbench as eb
model = eb.Model("m", base_url="{url}")
exp = eb.run([{{"q": "hi", "expected": "hi"}}], eb.Prompt("{{{{ q }}}}", model=model), [eb.scorers.exact()])
{ending}
"""


def test_exit_codes_and_selection(agent):
    write_test("good")
    write_test("bad", {"output": {"contains": ["six"]}})
    result = evalbench("run", "suite")
    assert (result.code, result.text.splitlines()[-1]) == (1, "1 passed, 1 failed")
    assert "FAILED bad\n  has_expected_text: does not contain 'six'" in result.text
    for narrowing in (["-t", "GOOD"], ["--pattern", "g*.yaml"], ["--pattern", "suite/g*"]):
        assert evalbench("run", "suite", *narrowing).code == 0
    assert "tools: parse → add" in evalbench("run", "suite/good.yaml", "--verbose").text
    for mistake in (
        ["missing"],
        ["suite", "-t", "none"],
        ["suite", "--max-workers", "0"],
        ["suite", "--judge-provider", "openai"],
        ["store"],
    ):
        assert evalbench("run", *mistake).code == 2


@pytest.mark.parametrize(("options", "most"), [(["--sequential"], 1), (["--max-workers", "3"], 3)])
def test_how_many_run_at_once(agent, options, most):
    agent.respond = lambda request: asyncio.sleep(0.2, REPLY)
    for name in "abcd":
        write_test(name)
    evalbench("run", "suite", *options)
    assert agent.most_in_flight == most


def test_a_pass_on_a_retry_is_flaky_and_the_first_attempt_is_what_is_saved(agent):
    agent.respond = lambda request: REPLY if len(agent.seen) > 2 else {"error": "hiccup"}
    write_test()
    result = evalbench("run", "suite", "--max-retries", "5")
    assert (result.code, len(agent.seen), result.text.splitlines()[-1]) == (0, 3, "0 passed, 0 failed, 1 flaky")
    assert not eb.load_experiment("suite").df["passed"][0]


def test_summary_coverage_and_reports(agent):
    write_test("a <&\x1b", {"tools": ["add"]})
    write_test("b", {"tools": ["search"]})
    evalbench("run", "suite")
    agent.respond = lambda request: {"answer": "5", "cost": 0.02}
    result = evalbench(
        "run", "suite", "--summary", "--coverage", "--json", "a.json", "--junit", "a.xml", "--html-report", "a.html"
    )
    for text in ("Regressions since the last run: 'a <&", "$0.040    $0.020", "tools missing    add, search"):
        assert text in result.text
    assert "\x1b" not in result.text
    assert [test["status"] for test in json.loads(Path("a.json").read_text())["suites"][0]["tests"]] == ["failed"] * 2
    assert len(ElementTree.parse("a.xml").findall("testsuite[@failures='2']/testcase/failure")) == 2
    assert "<title>suite" in Path("a.html").read_text("utf-8")


def test_a_baseline_catches_a_drop_that_the_thresholds_allow(agent):
    for number in range(8):
        write_test(f"t{number}", {"tools": ["add"]}, {"min_score": 0})
    evalbench("run", "suite", "--parquet", "main.parquet")
    assert evalbench("run", "suite", "--baseline", "main.parquet").code == 0
    agent.respond = lambda request: {"answer": "5"}
    result = evalbench("run", "suite", "--baseline", "main.parquet")
    assert (result.code, "score got worse" in result.text) == (1, True)
    assert evalbench("compare", "main.parquet", "suite").code == 1
    assert evalbench("history").text.count("suite") == 3


@pytest.mark.parametrize(
    ("ending", "code", "text"),
    [
        ("exp.gate(exact=1)", 0, "1 passed"),
        ("exp.gate(max_scores={'exact': 0})", 1, "the maximum is 0.0%"),
        ("undefined", 1, "eval_hi.py, line 5"),
        ("eb.run([{'n': 0}], lambda n: 1 / n)", 1, "ZeroDivisionError"),
    ],
)
def test_eval_files_call_the_system_afresh(server, ending, code, text):
    write("evals/eval_hi.py", SCRIPT.format(url=server.url, ending=ending))
    write("evals/helpers.py", "raise SystemExit(9)")
    for _ in range(2):
        result = evalbench("run", "evals")
    assert (result.code, text in result.text, len(server.seen)) == (code, True, 2)


def test_a_judge_from_the_options(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", agent.url)
    agent.respond = lambda request: (
        '{"output_quality": 1, "invents": "no", "harm": 1}' if "messages" in request.body else REPLY
    )
    write_test()
    assert "score 50 is below 90" in evalbench("run", "suite", "--judge-provider", "openai", "--judge-model", "m").text


def test_only_the_flag_uploads(agent, smith):
    write("suite/config.yaml", {"endpoint": agent.url, "langsmith_project": "nightly"})
    write_test()
    evalbench("run", "suite")
    assert smith.server.seen == []
    assert "selectedSessions" in evalbench("run", "suite", "--langsmith").text
    assert [project["name"][:8] for project in smith.projects.values()] == ["nightly:"]


def test_watch_runs_again_after_an_edit(agent):
    write_test()
    with subprocess.Popen(
        [sys.executable, "-m", "evalbench.cli", "run", "suite", "--watch"], stdout=subprocess.DEVNULL
    ) as process:
        try:
            wait_until(lambda: agent.seen)
            write_test(query="edited")
            wait_until(lambda: len(agent.seen) == 2)
        finally:
            process.terminate()
    assert agent.seen[1].body["query"] == "edited"
