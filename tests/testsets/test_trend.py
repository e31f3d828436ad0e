import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalbench as eb
from benchmarks import trend as simulation
from evalbench._util.reportable import ReportOptions
from evalbench.errors import DataError, NotFound, Unavailable, UsageError
from evalbench.stats.flips import find_flips
from tests.support.cases import run_at, scored

FIXTURES = Path(__file__).parents[1] / "fixtures"
FLAKY = ["+-++-+--+-", "-+-++-++-+"]


def commit(run):
    return f"{run:07d}" + "a" * 33


def history(*cases, steady=10, **options):
    """Each case is a text with a `+` or `-` for each run. The steady ones come after them, and always pass."""
    return [
        run_at(commit(run), [case[run] == "+" for case in cases] + [True] * steady, **options)
        for run in range(len(cases[0]))
    ]


def statuses(trend):
    return dict(zip(trend.cases["case"], trend.cases["status"], strict=True))


def lines(trend):
    """Without the last, which says that these commits are made up."""
    found = repr(trend).splitlines()
    assert found.pop().startswith("Git lacks some of these commits")
    return found


def test_it_names_the_commit_and_tells_broken_cases_from_flaky_ones():
    runs = history(*["++++++----"] * 3, *FLAKY, "----------", "+++++++++-")
    trend = eb.trend("help")
    assert trend.changes.values.tolist() == [[f"c{n}", "a", commit(6), runs[6].id, "began to fail"] for n in range(3)]
    assert trend.df.query("verdict != 'unclear'")[["commit", "verdict"]].values.tolist() == [[commit(6), "worse"]]
    assert trend.df["mean"].tolist() == [run.summary()["mean"][0] for run in runs]
    assert lines(trend) == [
        "3 cases began to fail at 0000006. grade moved by −17.6 pts there, on 17 cases. 2 cases are flaky. "
        "1 case flipped, which may be noise.",
        "Broken: c0, c1, c2",
        "Flipped, which may be noise: c6",
        "Flaky: c3, c4",
        "Never passed: c5",
    ]
    assert trend.cases.iloc[0].tolist() == ["c0", "a", "broken", commit(6), 4, 10]


def test_a_regression_that_stands_comes_before_one_that_was_mended():
    history(*["+++++---++"] * 6, "+++-------")
    trend = eb.trend("help")
    assert repr(trend).startswith("Case c6 began to fail at 0000003.")
    assert trend.changes.groupby(["commit", "change"]).size().to_dict() == {
        (commit(3), "began to fail"): 1,
        (commit(5), "began to fail"): 6,
        (commit(8), "began to pass"): 6,
    }
    assert statuses(trend) == {"c6": "broken"} | {f"c{n}": "mended" for n in range(6)}


def test_a_growing_set_moves_no_line_and_its_new_cases_are_followed():
    for run in range(6):
        run_at(commit(run), [True] * 5 + ([False, run < 4] if run else []) + [False] * run)
    trend = eb.trend("help")
    assert trend.df[["mean", "cases"]].values.tolist() == [[1, 5]] * 6
    assert trend.changes[["case", "commit"]].values.tolist() == [["c6", commit(4)]]


def test_cases_keep_their_history_through_a_new_column_but_not_a_new_answer():
    def run(wrong, answers="abc", **columns):
        data = pd.DataFrame({"question": [*"abc"], "expected": [*answers]} | columns)
        eb.run(data, lambda question: "?" if question in wrong else question, eb.scorers.exact(), name="help")

    run("")
    run("")
    run("a", topic="new")
    run("a", "abz", topic="new")
    trend = eb.trend("help")
    assert [line.partition("“")[2] for line in repr(trend).splitlines()[1:3]] == ["a”", "c”"]
    assert trend.notes == ["The expected answer was edited in 1 case. Each edit starts a new history."]
    assert trend.cases[["status", "runs"]].values.tolist() == [["broken", 4], ["never passed", 1]]
    assert trend.df["cases"].tolist() == [2] * 4


def test_an_outage_breaks_no_case_and_a_crash_does():
    for run, odd in enumerate([True, True, Unavailable("down"), True, KeyError(), KeyError()]):
        run_at(commit(run), [odd, True, True])
    trend = eb.trend("help")
    assert trend.changes[["case", "commit"]].values.tolist() == [["c0", commit(4)]]
    assert trend.notes[1].startswith("Errors left trials without a score in 1 run.")


def test_a_rerun_of_an_old_commit_undoes_no_change():
    history(*["+++---"] * 3)
    run_at(commit(1), [True] * 13)
    run_at(commit(5), [False] * 3 + [True] * 10)
    trend = eb.trend("help")
    assert statuses(trend) == dict.fromkeys(["c0", "c1", "c2"], "broken")
    assert trend.df["commit"].tolist() == [commit(run) for run in (0, 1, 1, 2, 3, 4, 5, 5)]


def test_git_gives_the_order_and_the_branch():
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def new_commit(message):
        git("commit", "--allow-empty", "-m", message)
        return git("rev-parse", "HEAD")

    git("init", "-b", "main")
    commits = [new_commit(str(n)) for n in range(6)]
    git("checkout", "-b", "other")
    run_at(new_commit("other"), [True] * 5)
    git("checkout", "main")
    git("merge", "--no-ff", "other", "-m", "merge")
    commits.append(git("rev-parse", "HEAD"))
    run_at(f"{commits[4]}-dirty", [True] * 5)
    for n in (5, 0, 3, 1, 2, 6, 4):
        run_at(commits[n], [n < 3] + [True] * 4)
    run_at(f"{commits[6]}-dirty", [True] * 5)
    trend = eb.trend("help")
    assert trend.changes[["case", "commit"]].values.tolist() == [["c0", commits[3]]]
    assert trend.notes == [
        "1 run is left out: made on other branches.",
        "2 runs are left out: of edits that were not yet committed.",
    ]


def test_a_small_first_run_does_not_flatten_the_means():
    for run, grades in enumerate([[True] * 3, [True] * 30, [True] * 10 + [False] * 20]):
        run_at(commit(run), grades)
    trend = eb.trend("help")
    assert trend.df["mean"].round(2).fillna(-1).tolist() == [-1, 1, 0.33]
    assert "1 run has no mean" in trend._repr_html_()


def test_runs_that_would_mislead_are_left_out():
    run_at(commit(0), [True] * 3, columns={"id": [*"xyz"]})
    history("++")
    run_at(commit(2), [False] * 2)
    eb.run([{"id": "c0"}], lambda: 1, name="help")
    trend = eb.trend("help")
    assert trend.df["cases"].tolist() == [11, 11]
    assert lines(trend) == [
        "No change in 2 runs is more than noise.",
        "1 run is left out: without the score.",
        "1 run is left out: on only a part of the cases.",
        "1 run is left out: on other cases.",
    ]


def test_a_score_with_no_range_has_changes_but_no_failing_cases():
    random = np.random.default_rng(0)
    for run in range(4):
        run_at(commit(run), (np.arange(30) + random.normal(size=30) + 5 + 3 * (run < 2)).tolist())
    trend = eb.trend("help")
    assert trend.df["verdict"].tolist() == ["unclear", "unclear", "worse", "unclear"]
    assert repr(trend).startswith("grade got worse at 0000002.")
    assert (len(trend.changes), trend.notes[1:]) == (0, ["grade has no range, so no single case passes or fails it."])


def test_each_variant_and_score_is_followed_in_its_own_direction():
    scorers = {"grade": lambda output: output, "rude": eb.scorer(lambda output: not output, higher_is_better=False)}
    for run in range(3):
        scored(a=[True] * 12, b=[run < 2] * 12, scorer=scorers, options={"name": "help"})
    trend = eb.trend("help")
    assert trend.df.query("verdict == 'worse'")[["variant", "score"]].values.tolist() == [["b", "grade"], ["b", "rude"]]
    assert "12 cases began to fail at help " in repr(trend)
    assert eb.trend("help", "rude").changes[["variant", "change"]].values.tolist() == [["b", "began to fail"]] * 12


def test_a_metric_is_drawn_as_its_figure():
    data = [{"n": n, "expected": "ab"[n % 4 == 0]} for n in range(80)]
    tasks = [lambda n: "ab"[n % 4 == 0], lambda n: "a"]
    runs = [eb.run(data, task, eb.metrics.f1(), name="help") for task in tasks]
    files = [run.to_parquet(f"{run.id}.parquet") for run in runs]
    for source in ("help", files):
        table = eb.trend(source).df
        assert table["mean"].tolist() == pytest.approx([run.summary()["mean"][0] for run in runs])
        assert table["verdict"].tolist() == ["unclear", "worse"]


def test_a_changed_scorer_is_not_passed_off_as_a_change_in_the_system():
    data = [{"answer": "Paris", "question": "France", "expected": "paris"}]
    for ignore_case in (True, True, False):
        eb.run(data, eb.recorded("answer"), eb.scorers.exact(ignore_case=ignore_case), name="help")
    assert "Its scorer changed there too." in repr(eb.trend("help"))


def test_files_give_what_the_store_gives_whatever_their_names():
    def task(n, wrong):
        eb.log_score("logged", n / 10)
        if n == 5:
            raise KeyError
        return n != wrong

    for run, wrong in enumerate([None, None, 1, 1]):
        tasks = {"a": lambda n, wrong=wrong: task(n, wrong), "b": lambda: True}
        exp = eb.run({"n": range(8)}, tasks, {"grade": lambda output: output}, name="help", repeats=2)
        Path(f"ci/{9 - run}").mkdir(parents=True)
        exp.to_parquet(f"ci/{9 - run}/results.parquet")
    shutil.copy("ci/9/results.parquet", "ci/copy.parquet")
    saved = eb.trend("help")
    assert len(saved.changes) == 1
    for source in ("ci", Path("ci"), "ci/*/*.parquet", sorted(Path("ci").glob("*/*"))):
        read = eb.trend(source)
        for table in ("df", "changes", "cases"):
            pd.testing.assert_frame_equal(getattr(read, table), getattr(saved, table))
    pd.DataFrame({"a": [1]}).to_parquet("ci/data.parquet")
    assert eb.trend("ci").notes == ["1 run is left out: not readable."]


@pytest.mark.parametrize("version", [1, 2])
def test_older_files_are_read(version):
    assert "nothing to compare in 1 run" in repr(eb.trend(FIXTURES / f"format-{version}.parquet"))


def test_mistakes_get_a_message():
    history("++")
    pd.DataFrame({"a": [1]}).to_parquet("data.parquet")
    for arguments, kind, message in [
        (["hlep"], NotFound, "Did you mean 'help'"),
        (["help", "grde"], UsageError, "Did you mean 'grade'"),
        ([[]], UsageError, "no files"),
        ([eb.last()], UsageError, "not Experiment"),
        (["data.parquet"], DataError, "not written by to_parquet"),
    ]:
        with pytest.raises(kind, match=message):
            eb.trend(*arguments)


def test_the_page_keeps_text_as_text_and_a_report_hides_columns():
    for run in range(3):
        run_at(None, [run < 2, True], columns={"id": ["<b>secret", "other"]}, name="<i>help")
    trend = eb.trend("<i>help")
    for page in (trend._repr_html_(), trend._report_html(ReportOptions())):
        assert ("&lt;b&gt;secret" in page, "<b>" in page, "<i>" in page) == (True, False, False)
    hidden = trend._report_html(ReportOptions(["n"]))
    assert ("secret" in hidden, "1 case began to fail" in hidden) == (False, True)


def changes_among(*cases, units=None):
    results = np.array([[{"+": 1, "-": 0, "~": 0.5, " ": np.nan}[mark] for mark in case] for case in cases])
    units = np.arange(len(cases)) if units is None else np.array(units)
    flips, is_change = find_flips(results, units, np.zeros((results.shape[1], 2), bool))
    return list(zip(flips.case[is_change].tolist(), flips.run[is_change].tolist(), strict=True))


def test_which_flips_are_changes():
    assert changes_among("++-", "+- ", "++ ") == [(0, 2)]
    assert changes_among("++-", "+~+") == []
    assert changes_among("+++-" + "+" * 20 + "-" * 10, "+-" * 17) == [(0, 24)]
    together = ["+++++++++-"] * 6 + FLAKY
    assert changes_among(*together) == [(case, 9) for case in range(6)]
    assert changes_among(*together, units=[0] * 6 + [1, 2]) == []


@pytest.mark.slow
def test_simulated_histories():
    assert simulation.false_alarms(50, "10 flaky cases") <= 0.06
    right_commit, right_cases, _ = simulation.detection(20, broken=5)
    assert min(right_commit, right_cases) >= 0.9


def test_runs_with_no_mean_still_show():
    errors = eb.scorer(lambda output: output, higher_is_better=False)
    scored(a=[3, KeyError()], scorer=errors, options={"name": "help"})
    assert "nothing to compare" in eb.trend("help")._repr_html_()


def test_a_renamed_variant_is_compared_with_the_one_that_it_replaced():
    def run(**variants):
        data = [{"n": n, "expected": 1} for n in range(20)]
        return eb.run(
            data,
            {name: lambda n, right=right: right for name, right in variants.items()},
            eb.scorers.exact,
            name="help",
        )

    runs = [run(a=0, b=1), run(a=0, b=1), run(a=0, b2=0)]
    assert eb.compare(*runs[1:]).df["verdict"].tolist() == ["unclear", "worse"]
    trend = eb.trend("help")
    assert (set(trend.changes["variant"]), set(trend.changes["run"])) == ({"b2"}, {runs[2].id})
    assert eb.compare(runs[1], run(b3=0)).notes[-1].startswith("Nothing was compared with 'b' of help")


def test_one_break_and_its_repair_make_no_case_flaky():
    history("++++-+++", "+-++-+-+")
    assert statuses(eb.trend("help")) == {"c0": "unclear", "c1": "flaky"}
