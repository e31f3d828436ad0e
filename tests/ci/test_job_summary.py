from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

import evalbench as eb
from tests.support.suites import evalbench, write, write_test

MARKUP = r"a | b \| ``` <img src=x> [link](y) **@name** $x$ `"


@pytest.fixture
def summary(tmp_path, monkeypatch):
    path = tmp_path / "summary.md"
    path.write_text("# Earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    return path


def read(path):
    """The headings, table rows and blocks of code that a reader sees. Markup of any other kind is a fault."""
    found = {"headings": [], "rows": [], "blocks": []}
    tokens = MarkdownIt("js-default", {"html": True}).parse(path.read_text("utf-8"))
    for before, token in pairwise(tokens):
        assert token.type != "html_block"
        assert {child.type for child in token.children or ()} <= {"text", "code_inline"}
        text = "".join(child.content for child in token.children or ())
        if token.type == "tr_open":
            found["rows"].append([])
        elif token.type == "fence":
            found["blocks"].append(token.content)
        elif before.type in ("th_open", "td_open"):
            found["rows"][-1].append(text)
        elif before.type == "heading_open":
            found["headings"].append(text)
    return found


def test_the_command_line_appends_its_outcomes_and_text_stays_text(agent, summary):
    agent.respond = lambda request: (
        {"error": f"{MARKUP}\n# {agent.url} {request.headers['X-Key']}"}
        if request.body["query"] == "break"
        else {"response": "5"}
    )
    write("suite/config.yaml", {"endpoint": agent.url, "headers": {"X-Key": "a-private-header"}})
    write_test("a")
    write("suite/b.yaml", {"name": MARKUP, "input": {"query": "break"}, "expected": {}, "thresholds": {"min_score": 1}})
    assert evalbench("run", "suite").code == 1
    seen = read(summary)
    assert seen["headings"] == ["Earlier", "evalbench: 1 passed, 0 failed, 1 with errors", "suite"]
    header, bad, good = seen["rows"]
    assert (header[-1], bad[:2], good[:2]) == ("cause", [MARKUP, "❌ error"], ["a", "✅ passed"])
    assert bad[-1].endswith(f"{MARKUP} # [address] [redacted]")
    assert not any(secret in summary.read_text("utf-8") for secret in ("a-private-header", "127.0.0.1"))


def test_a_comparison_is_appended(summary):
    data = [{"question": str(number), "expected": "yes"} for number in range(20)]
    eb.run(data, lambda: "yes", eb.scorers.exact(), name="old")
    eb.run(data, lambda: "no", eb.scorers.exact(), name="``` new")
    result = evalbench("compare", "old", "``` new")
    assert "worse" in result.text
    assert read(summary) == {"headings": ["Earlier", "evalbench compare"], "rows": [], "blocks": [result.text]}


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["one process", "xdist"])
def test_pytest_appends_each_suite_once_with_failures_first(pytester, summary, options):
    pytester.makepyfile("""
        import pytest, evalbench as eb

        CASES = [{"said": "yes", "expected": "yes" if number else "no"} for number in range(101)]

        @pytest.mark.evalbench(cases=CASES, scorers=[eb.scorers.exact()], min_scores={"exact": 1}, suite="quiz")
        def test_it(said):
            return said
    """)
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=101, failed=1)
    seen = read(summary)
    assert [heading.partition(" (")[0] for heading in seen["headings"][1:]] == [
        "evalbench: 101 passed, 1 failed",
        "quiz",
    ]
    assert (seen["rows"][1][:2], len(seen["rows"])) == (["min_scores", "❌ failed"], 101)
    assert "100 of 102 tests" in summary.read_text("utf-8")


def test_a_summary_stays_within_githubs_limit(agent, summary):
    write_test()
    summary.write_text("x" * 999_900)
    assert evalbench("run", "suite").code == 0
    assert summary.read_text("utf-8").endswith("`\n\nThe rest does not fit here. See the log.\n")


def test_a_summary_that_cannot_be_written_does_not_change_the_verdict(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "missing/summary.md"))
    write_test()
    result = evalbench("run", "suite")
    assert (result.code, "No summary was written" in result.text) == (0, True)


def test_a_gate_in_a_plain_script_writes_the_verdict_and_the_top_findings(summary):
    data = [{"n": n, "expected": f"word{n}"} for n in range(20)]
    exp = eb.run(data, {"old": lambda n: f"word{n}", "new": lambda n: f"It is word{n}."}, [eb.scorers.exact()])
    with pytest.raises(AssertionError):
        exp.gate(baseline="old")
    for part in ("✗ new: exact got worse", "new is worse than old on exact.", ".diagnose() says more"):
        assert part in summary.read_text()
