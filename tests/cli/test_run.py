import asyncio
import json
import signal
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
@pytest.mark.slow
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


@pytest.mark.slow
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


GATED = """
import argparse, evalbench as eb
from own_agent import answer
argparse.ArgumentParser().parse_args()
eb.run([{"n": n, "expected": "yes"} for n in range(9)], answer, [eb.scorers.exact()], name="%s").gate(%s)
"""


def write_evals(limit, **answers):
    for name, answer in answers.items():
        write(f"evals/{name}/own_agent.py", f"def answer(n): return {answer}")
        write(f"evals/{name}/eval_it.py", GATED % (name, limit))


@pytest.mark.slow
def test_each_eval_file_imports_its_own_neighbours():
    write_evals("exact=1", a="'yes'", b="'no'")
    write("evals/eval_helpers.py", "")
    result = evalbench("run", "evals")
    assert (result.code, "exact is 0.0%" in result.text, "never calls eb.run" in result.text) == (1, True, True)
    assert evalbench("run", "evals/eval_helpers.py").code == 2


@pytest.mark.slow
def test_a_gate_on_no_score_excuses_no_crash():
    write_evals("max_latency=60", a="1 / n")
    assert "ERROR eval_it.py" in evalbench("run", "evals").text


@pytest.mark.slow
def test_every_experiment_is_held_to_a_baseline():
    write_evals("exact=0", a="'yes'", b="'yes'")
    evalbench("run", "evals", "--parquet", "main.parquet")
    assert evalbench("run", "evals", "--baseline", "main.parquet").code == 0
    write_evals("exact=0", b="'no'")
    assert "exact got worse" in evalbench("run", "evals", "--baseline", "main.parquet").text
    Path("main-2.parquet").unlink()
    assert "No baseline is named 'b'" in evalbench("run", "evals", "--baseline", "main.parquet").text


def test_compare_fails_when_a_scorer_could_not_score():
    for name, divisor in (("old", 1), ("new", 0)):
        eb.run([{"n": 1}], lambda: divisor, {"inverse": lambda output: 1 / output}, name=name)  # noqa: B023
    assert evalbench("compare", "old", "new").code == 1


def test_each_test_has_its_own_timeout(agent):
    agent.respond = lambda request: asyncio.sleep(1, REPLY)
    write_test("hasty", timeout=0.1)
    write_test("patient", timeout=60)
    text = evalbench("run", "suite").text
    assert ("timed out after 0.1 seconds" in text, text.splitlines()[-1].startswith("1 passed")) == (True, True)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.yaml": {"adapter": "python", "endpoint": "a.py:f"}, "a.py": "raise SystemExit"}, "raised SystemExit"),
        ({"b/config.yaml": {"endpoint": "http://127.0.0.1:1", "judge": "local"}, "b/t.yaml": 50}, "their judge"),
        ({"t.yaml": 0.8}, "out of 100: write 80"),
    ],
)
@pytest.mark.slow
def test_a_suite_that_cannot_run_as_written_is_refused(agent, files, message):
    write_test()
    for name, content in files.items():
        test = {"name": "t", "input": {"query": "q"}, "expected": {}, "thresholds": {"min_score": content}}
        write(f"suite/{name}", test if name.endswith("t.yaml") else content)
    result = evalbench("run", "suite")
    assert (result.code, message in result.text, agent.seen) == (2, True, [])


@pytest.mark.parametrize("kind", ["suite", "evals"])
@pytest.mark.parametrize("baseline", [["suite"], ["main.parquet", "--parquet", "./main.parquet"]])
@pytest.mark.slow
def test_a_run_that_fails_its_baseline_does_not_become_the_baseline(agent, kind, baseline):
    def set_up(is_good):
        agent.respond = lambda request: REPLY if is_good else {"answer": "5"}
        write_evals("exact=0", suite="'yes'" if is_good else "'no, never'")
        sys.modules.pop("own_agent", None)

    for number in range(8):
        write_test(f"t{number}", {"tools": ["add"]}, {"min_score": 0})
    set_up(True)
    evalbench("run", kind, "--parquet", "main.parquet")
    set_up(False)
    for _ in range(2):
        result = evalbench("run", kind, "--summary", "--baseline", *baseline)
        assert (result.code, "got worse" in result.text, "since the baseline" in result.text) == (1, True, True)
    set_up(True)
    assert evalbench("run", kind, "--baseline", *baseline).code == 0
    assert (eb.read_parquet("main.parquet").id == eb.last().id) == ("--parquet" in baseline)
    set_up(False)
    evalbench("run", kind, "--parquet", "main.parquet")
    assert evalbench("run", kind, "--baseline", *baseline).code == 0


def test_the_given_configs_weights_apply_from_python_too(agent):
    write_test("sum", {"tools": ["other"]})
    weights = {"tool_accuracy": 0.5, "sequence_correctness": 0}
    write("other.yaml", {"endpoint": agent.url, "scoring": {"weights": weights}})
    assert "score 50 is below" in evalbench("run", "suite", "--config", "other.yaml").text
    assert eb.suites.run("suite", config="other.yaml").df["score"][0] == 50


PAID = """
import evalbench as eb
prompt = eb.Prompt("{{ q }}", model=eb.Model("m", base_url="%s", price=(1e5, 1e5)))
data = [{"q": f"q{n}", "expected": f"q{n}"} for n in range(40)]
def run(task=prompt, **options):
    return eb.run(data, task, [eb.scorers.exact()], name="new", concurrency=1, **options)
"""


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("run(budget=3)", 1),
        ("run(budget=3).gate(exact=0, allow_gaps=True)", 1),
        ("run(budget=3); run(resume=True)", 0),
        ("assert (run({'a': lambda: '', 'b': lambda q: q}, stop_early=True).df.status == 'not_run').any()", 0),
    ],
)
@pytest.mark.slow
def test_an_incomplete_experiment_fails(server, ending, code):
    write("evals/eval_it.py", PAID % server.url + ending)
    result = evalbench("run", "evals")
    assert (result.code, "'new' is incomplete (out of budget)" in result.text) == (code, bool(code))
    eb.run([{"q": f"q{n}", "expected": f"q{n}"} for n in range(40)], lambda: "", [eb.scorers.exact()], name="old")
    assert evalbench("compare", "old", "new").code == code


@pytest.mark.slow
def test_an_interrupted_eval_file_fails(server):
    server.respond = lambda request: request.prompt if len(server.seen) < 3 else asyncio.sleep(600)
    write("evals/eval_it.py", PAID % server.url + "run()")
    write("evals/eval_later.py", "open('later', 'w')")
    with subprocess.Popen([sys.executable, "-m", "evalbench.cli", "run", "evals", "--junit", "a.xml"]) as process:
        wait_until(lambda: len(server.seen) == 3)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, Path("later").exists()) == (1, False)
    assert "interrupted" in ElementTree.parse("a.xml").find("testsuite/testcase/error").text
    assert evalbench("compare", "new", "new").code == 1


@pytest.mark.slow
def test_an_eval_file_that_resumes_still_calls_the_model_afresh(server):
    prompt = f"eb.Prompt('{{{{ q }}}}', model=eb.Model('m', base_url='{server.url}'))"
    run = f"eb.run([dict(q='a', expected='a')], {prompt}, eb.scorers.exact(), resume=True)"
    write("eval_it.py", f"import evalbench as eb\n{run}.gate(exact=1)")
    assert evalbench("run", "eval_it.py").code == 0
    server.respond = lambda request: "broken"
    assert (evalbench("run", "eval_it.py").code, len(server.seen)) == (1, 2)


INCIDENTS = """
import evalbench as eb
data = [{{"id": f"c{{n}}", "source": "incident" if n < 3 else "logs"}} for n in {numbers}]
eb.run(data, lambda id: id not in {wrong}, {{"right": lambda output: output}}, id="id", name="support")
"""


def test_a_baseline_check_lists_the_cases_that_came_and_went(monkeypatch):
    script = Path("eval_support.py")
    script.write_text(INCIDENTS.format(numbers=range(20), wrong=[]))
    evalbench("run", ".", "--parquet", "main.parquet")
    script.write_text(INCIDENTS.format(numbers=range(1, 21), wrong=[]))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    result = evalbench("run", ".", "--baseline", "main.parquet")
    assert result.code == 0
    for text in (result.text, Path("summary.md").read_text("utf-8")):
        assert "Added since the baseline: c20" in text
        assert "Retired since the baseline: c0" in text
        assert "0 regressed" in text
    assert evalbench("compare", "main.parquet", "support").code == 0

    script.write_text(INCIDENTS.format(numbers=range(10), wrong=[]))
    for command in (["run", ".", "--baseline", "main.parquet"], ["compare", "main.parquet", "support"]):
        result = evalbench(*command)
        assert (result.code, "10 cases of the baseline could not be compared" in result.text) == (1, True)


def test_must_pass_checks_the_experiments_that_have_such_cases():
    incidents = ["--must-pass", "source == 'incident'"]
    Path("eval_other.py").write_text("import evalbench as eb\neb.run([{'n': 1}], lambda n: n)")
    script = Path("eval_support.py")
    script.write_text(INCIDENTS.format(numbers=range(20), wrong=["c9"]))
    result = evalbench("run", ".", *incidents, "--parquet", "main.parquet")
    assert (result.code, "It lacks a column that the query names" in result.text) == (0, True)
    for query, message in [("source == 'x'", "No case matches"), ("sorce == 'x'", "'sorce' is not defined")]:
        result = evalbench("run", ".", "--must-pass", query)
        assert (result.code, message in result.text) == (1, True)

    script.write_text(INCIDENTS.format(numbers=range(20), wrong=["c1"]))
    for command in (["run", "."], ["compare", "main-2.parquet", "support"]):
        assert evalbench(*command).code == 0
        result = evalbench(*command, *incidents, "--must-pass", "id == 'c9'")
        assert (result.code, "case c1 must pass, but it fails right" in result.text) == (1, True)
