import itertools
from xml.etree import ElementTree

import pytest

import evalbench as eb

in_both_modes = pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["one process", "xdist"])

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


@in_both_modes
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


@pytest.mark.parametrize(("least", "options"), [(0.5, []), (0.6, []), (0.6, ["-n", "2"])])
def test_a_suite_that_misses_min_scores_is_a_failed_test(pytester, least, options):
    pytester.makepyfile(
        test_echo=f"""
        import pytest, evalbench as eb
        CASES = [{{"text": "a", "expected": "a"}}, {{"text": "b", "expected": "c"}}]

        @pytest.mark.evalbench(cases=CASES, scorers=[eb.scorers.exact()], min_scores={{"exact": {least}}})
        def test_echo(text):
            return text
    """
    )
    result = pytester.runpytest_subprocess("--junitxml=junit.xml", *options)
    misses = int(least > 0.5)
    result.assert_outcomes(passed=2, failed=misses)
    assert result.ret == misses
    junit = ElementTree.parse(pytester.path / "junit.xml")
    assert [junit.find("testsuite").get(name) for name in ("tests", "failures")] == [str(2 + misses), str(misses)]
    failures = junit.findall(".//testcase[@classname='test_echo'][@name='min_scores']/failure")
    assert ["exact is 50" in failure.text for failure in failures] == [True] * misses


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
    first, second = (eb.load_experiment(id).usage() for id in eb.history()["id"][::-1])
    assert first[["role", "name", "calls"]].values.tolist() == [["task", "test", 1], ["scorer", "safety", 1]]
    assert second["role"].tolist() == ["task"]


def test_nothing_is_uploaded_without_the_flag(pytester, smith):
    pytester.makepyfile(TESTS)
    pytester.runpytest_subprocess()
    assert smith.server.seen == []
    pytester.runpytest_subprocess("--evalbench-langsmith")
    assert sorted(project["name"].partition(":")[0] for project in smith.projects.values()) == ["nightly", "quiz"]
    assert len(smith.roots) == 6


@in_both_modes
def test_unrelated_runs_load_nothing_and_save_nothing(pytester, options):
    pytester.makepyfile(
        "import sys\ndef test_light():\n    assert 'evalbench' in sys.modules and 'pandas' not in sys.modules"
    )
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=1)
    assert eb.history().empty


def test_no_failure_is_recorded_as_a_pass(pytester):
    pytester.makepyfile("""
        import unittest, pytest, evalbench as eb
        pytestmark = pytest.mark.evalbench

        class TestOldStyle(unittest.TestCase):
            def test_assertion(self):
                self.assertEqual(1, 2)

        def test_all_reasoning():
            return "<think>Let me see"

        @pytest.mark.evalbench(scorers=[eb.scorers.exact()])
        def test_no_expected_value():
            return "a"

        @pytest.mark.evalbench(expected="a", scorers=[eb.scorers.exact()])
        def test_no_output():
            pass

        @pytest.mark.xfail(strict=True)
        def test_strict_xfail():
            pass

        def test_subtest(subtests):
            with subtests.test():
                pytest.skip()
            with subtests.test():
                assert 1 == 2
            return "kept"

        def test_too_large():
            return "x" * 2**26
    """)
    assert pytester.runpytest_subprocess().parseoutcomes().get("passed") is None
    df = eb.last().df
    assert df["passed"].tolist() == [False] * 7
    assert df["status"].tolist() == ["ok", "failed", "failed", "ok", "ok", "ok", "failed"]
    assert "There is no output" in df["passed.reason"][3]
    assert df["output"][5] == "kept"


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


def test_a_number_needs_a_bound(pytester):
    pytester.makepyfile("""
        import pytest, evalbench as eb

        def quality(output):
            return output

        pytestmark = pytest.mark.evalbench(scorers=[quality])

        @pytest.mark.parametrize("value", [0.0, 0.01])
        def test_a_unbounded(value):
            return value

        @pytest.mark.evalbench(min={"quality": 0.5}, max={"quality": 0.8})
        @pytest.mark.parametrize("value", [0.4, 0.5, 0.9])
        def test_b_bounded(value):
            return value

        @pytest.mark.evalbench(min_scores={"quality": 0.1})
        def test_c_held_to_a_mean():
            return 0.0

        @pytest.mark.evalbench(min={"qualty": 0.5})
        def test_d_mistyped():
            return True
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=2, failed=5)
    assert eb.last().df["passed.reason"].fillna("").tolist() == [
        "quality gives 0.01, which is no pass or fail. Add min={'quality': ...} to the marker.",
        "quality gives 0, which is no pass or fail. Add min={'quality': ...} to the marker.",
        "quality is 0.4, below the minimum of 0.5",
        "",
        "quality is 0.9, above the maximum of 0.8",
        "",
        "The marker bounds 'qualty', which none of its scorers gives. Did you mean 'quality'? Choose from 'quality'.",
    ]


@pytest.mark.parametrize(
    ("ending", "options", "state", "third"),
    [
        ("os._exit(9)", [], "unfinished", "not_run"),
        ("signal.raise_signal(signal.SIGINT)", [], "interrupted", "not_run"),
        ("signal.raise_signal(signal.SIGINT)", ["-n", "1", "--max-worker-restart=0"], "stopped", "not_run"),
        ("assert False", ["-x"], "stopped", "ok"),
        ("os._exit(9)", ["-n", "1", "--maxfail=1", "--max-worker-restart=0"], "stopped", "failed"),
    ],
)
def test_a_suite_that_ends_early_keeps_what_it_did_and_paid(pytester, server, ending, options, state, third):
    pytester.makepyfile(f"""
        import os, signal, pytest, evalbench as eb
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @pytest.mark.evalbench(scorers={{"echoes": lambda output, number: output == str(number)}})
        @pytest.mark.parametrize("number", range(5))
        def test_it(number):
            reply = eb.chat(str(number), model=eb.Model("m", base_url="{server.url}", price=(100_000, 0)))
            if number == 2:
                {ending}
            return reply
    """)
    assert pytester.runpytest_subprocess(*options).ret != 0
    exp = eb.last()
    assert exp.df["status"].tolist() == ["ok", "ok", third, "not_run", "not_run"]
    assert exp.df[["output", "passed", "echoes"]][:2].values.tolist() == [["0", True, True], ["1", True, True]]
    assert eb.history()[["state", "spent"]].values.tolist() == [[state, 3]]


@in_both_modes
def test_fixtures_that_raise_fail_their_trials_and_skips_are_no_cases(pytester, options):
    pytester.makepyfile("""
        import pytest
        pytestmark = pytest.mark.evalbench(suite="kept")

        @pytest.fixture
        def resource(test):
            if test == "skip":
                pytest.skip()
            assert test != "setup", "no connection"
            yield
            if test == "teardown":
                raise OSError("still open")

        @pytest.mark.parametrize("test", ["fine", "setup", "skip", "teardown", "unwanted"])
        def test_it(resource):
            pass

        def test_not_yet():
            pytest.xfail()

        @pytest.mark.skip
        @pytest.mark.evalbench(suite="empty", min_scores={"passed": 1})
        def test_never():
            pass
    """)
    result = pytester.runpytest_subprocess("-k", "not unwanted", *options)
    result.assert_outcomes(passed=2, errors=2, skipped=2, xfailed=1)
    assert eb.history()[["name", "state", "cases"]].values.tolist() == [["kept", "finished", 3]]
    df = eb.last().df
    assert df[["test_2", "status", "passed"]].values.tolist() == [
        ["fine", "ok", True],
        ["setup", "failed", False],
        ["teardown", "failed", False],
    ]
    assert ("no connection" in df["error"][1], df["error"][2]) == (True, "OSError: still open")


def test_workers_that_die_fail_their_trials(pytester):
    pytester.makepyfile("""
        import os, pytest

        @pytest.fixture
        def resource(when):
            when == "a-setup" and os._exit(1)
            yield
            when == "c-teardown" and os._exit(1)

        @pytest.mark.evalbench
        @pytest.mark.parametrize("when", ["a-setup", "b-call", "c-teardown", "never"])
        def test_it(resource, when):
            when == "b-call" and os._exit(1)
    """)
    assert pytester.runpytest_subprocess("-n", "1").ret == 1
    df = eb.last().df
    assert df[["status", "passed"]].values.tolist() == [["failed", False]] * 3 + [["ok", True]]
    assert df["error"][:3].str.contains("crashed while running").all()


@pytest.mark.parametrize("option", ["--collect-only", "--setup-only"])
def test_nothing_is_saved_where_no_test_is_called(pytester, option):
    pytester.makepyfile(TESTS)
    assert pytester.runpytest_subprocess(option).ret == 0
    assert eb.history().empty


@in_both_modes
def test_steps_threads_and_judges_are_recorded_as_in_a_run(pytester, server, options):
    numbers = itertools.count()
    server.respond = lambda request: "hi" if request.prompt == "hi" else f"sample {next(numbers)}"
    pytester.makepyfile(f"""
        from concurrent.futures import ThreadPoolExecutor
        import pytest, evalbench as eb
        MODEL = eb.Model("m", base_url="{server.url}", price=(100_000, 0))

        def opinion(output):
            return eb.Score(True, eb.chat("What do you think?", model=MODEL))

        @pytest.mark.evalbench(scorers={{"judge": opinion}})
        @pytest.mark.parametrize("number", range(4))
        def test_it(number):
            with eb.step("ask"), ThreadPoolExecutor() as pool:
                eb.expect(pool.submit(eb.chat, "hi", model=MODEL).result()).to_pass(opinion)
    """)
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=4)
    exp = eb.last()
    assert exp.spans[["kind", "name"]].values.tolist() == [["step", "ask"], ["model", "m"]] * 4
    assert exp.spans["parent"][1] == exp.spans["span"][0]
    assert exp.usage()[["name", "calls", "spent"]].values.tolist() == [
        ["test", 4, 4],
        ["judge", 4, 4],
        ["opinion", 4, 4],
    ]
    reasons = exp.df[["judge.reason", "opinion.reason"]]
    assert reasons.stack().nunique() == 8
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=4)
    assert eb.last().df[reasons.columns].equals(reasons)


def test_a_case_that_must_pass_fails_a_suite_whose_mean_is_fine(pytester):
    pytester.makepyfile(
        test_echo="""
        import pytest, evalbench as eb
        CASES = [{"text": "a", "expected": "a", "source": "logs"}, {"text": "b", "expected": "c", "source": "incident"}]
        pytestmark = pytest.mark.evalbench(cases=CASES, scorers=[eb.scorers.exact()], min_scores={"exact": 0.5})

        @pytest.mark.evalbench(suite="broken", must_pass="source == 'incident'")
        def test_broken(text):
            return text

        @pytest.mark.evalbench(suite="mended", must_pass={"exact": "source == 'incident'"})
        def test_mended(text):
            return "c"

        @pytest.mark.evalbench(suite="skipping", must_pass="text != ''")
        def test_skipping(text):
            return text if text == "a" else pytest.skip()

        @pytest.mark.skip
        @pytest.mark.evalbench(suite="skipped", must_pass="text != ''")
        def test_skipped(text):
            pass
    """
    )
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=5, failed=3, skipped=3)
    result.stdout.fnmatch_lines(["These tests must pass, but were skipped*test_skipping*"])
    result.stdout.fnmatch_lines(["*case test_echo.py::test_broken[[]b-* must pass, but it fails exact*"])
    result.stdout.fnmatch_lines(["FAILED broken::must_pass*"])
