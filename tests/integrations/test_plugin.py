import pytest

import evalbench as eb

TESTS = """
import asyncio, pandas as pd, pytest
import evalbench as eb

pytestmark = pytest.mark.evalbench(suite="quiz")
CASES = pd.DataFrame({"Country Name": ["France", "Peru"], "capital": ["Paris", "Lima"]})

@pytest.mark.evalbench(inputs={"question": "2 + 2"}, expected="4")
def test_marker(question, expected, tmp_path):
    eb.log_output("4")
    eb.log_score("steps", 3)
    assert (question, expected) == ("2 + 2", "4")

@pytest.mark.evalbench(cases=CASES, expected="capital", scorers=[eb.scorers.exact()])
async def test_cases(country_name):
    await asyncio.sleep(0)
    return "Paris"

@pytest.mark.parametrize("word, expected", [("cat", "cart"), ("dog", "elephant")])
def test_parametrized(word, expected):
    eb.expect(word).to_be_absolute_close_to(expected)

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.anyio
@pytest.mark.evalbench(suite="other", langsmith_project="nightly")
async def test_crashes():
    eb.log_score("began", True)
    raise KeyError("lost")

def test_skipped():
    pytest.skip()
"""


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["one process", "xdist"])
def test_each_suite_is_saved_and_shown(pytester, options):
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=3, failed=3, skipped=1)
    result.stdout.fnmatch_lines(["*exact failed: got 'Paris', expected 'Lima'*"])
    result.stdout.fnmatch_lines(
        ["*= evalbench =*", "quiz (saved as *", "test * status * exact * latency", "test_cases?Peru* failed * FAIL *"]
    )
    df = eb.load_experiment("quiz").df
    assert df[["output", "expected", "passed"]].values.tolist() == [
        ["Paris", "Paris", True],
        ["Paris", "Lima", False],
        ["4", "4", True],
        ["cat", "cart", True],
        ["dog", "elephant", False],
    ]
    assert (df["steps"][2], df["edit_distance"][3], df["Country Name"][1], df["word"][4]) == (3, 1, "Peru", "dog")
    assert eb.load_experiment("other").df[["status", "error", "began"]].values.tolist() == [
        ["failed", "KeyError: 'lost'", False]
    ]


@pytest.mark.parametrize(("least", "exit_code"), [(0.5, 0), (0.6, 1)])
def test_min_scores_holds_the_suite_to_a_mean(pytester, least, exit_code):
    pytester.makepyfile(f"""
        import pytest, evalbench as eb
        CASES = [{{"text": "a", "expected": "a"}}, {{"text": "b", "expected": "c"}}]

        @pytest.mark.evalbench(cases=CASES, scorers=[eb.scorers.exact()], min_scores={{"exact": {least}}})
        def test_echo(text):
            return text
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=2)
    assert result.ret == exit_code


def test_the_system_is_called_afresh_and_the_judge_from_the_cache(pytester, server):
    server.respond = lambda request: '{"answer": "yes"}'
    pytester.makepyfile(f"""
        import pytest, evalbench as eb
        MODEL = eb.Model("m", base_url="{server.url}")

        @pytest.mark.evalbench
        def test_it():
            eb.expect(eb.chat("hi", model=MODEL)).to_pass(eb.scorers.safety(model=MODEL))
    """)
    assert [pytester.runpytest_subprocess().ret for _ in range(2)] == [0, 0]
    assert len(server.seen) == 3
    assert eb.last().usage()[["role", "calls", "cached_calls"]].values.tolist() == [["task", 1, 0], ["scorer", 1, 1]]


def test_nothing_is_uploaded_without_the_flag(pytester, smith):
    pytester.makepyfile(TESTS)
    pytester.runpytest_subprocess()
    assert smith.server.seen == []
    pytester.runpytest_subprocess("--evalbench-langsmith")
    assert sorted(project["name"].partition(":")[0] for project in smith.projects.values()) == ["nightly", "quiz"]
    assert len(smith.roots) == 6


def test_unrelated_runs_load_nothing_and_save_nothing(pytester):
    pytester.makepyfile(
        "import sys\ndef test_light():\n    assert 'evalbench' in sys.modules and 'pandas' not in sys.modules"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    assert eb.history().empty


def test_no_failure_is_recorded_as_a_pass(pytester):
    pytester.makepyfile("""
        import unittest, pytest, evalbench as eb

        @pytest.mark.evalbench
        class TestOldStyle(unittest.TestCase):
            def test_it(self):
                self.assertEqual(1, 2)

        @pytest.mark.evalbench(expected="abc", scorers=[eb.scorers.levenshtein()])
        def test_worst_grade():
            return "xyz"
    """)
    pytester.runpytest_subprocess().assert_outcomes(failed=2)
    assert eb.last().df["passed"].tolist() == [False, False]


def test_the_higher_of_two_minimums_holds(pytester):
    pytester.makepyfile("""
        import pytest, evalbench as eb
        pytestmark = pytest.mark.evalbench(expected="a", scorers=[eb.scorers.exact()])

        @pytest.mark.evalbench(min_scores={"exact": 0.9})
        def test_strict():
            return "a"

        @pytest.mark.evalbench(min_scores={"exact": 0.5})
        def test_tolerant():
            return "b"
    """)
    assert pytester.runpytest_subprocess().ret == 1
