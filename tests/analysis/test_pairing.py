"""Comparisons across experiments whose labels, scorers, cases or stopping rules differ."""

import numpy as np
import pytest
from typer.testing import CliRunner

import evalbench as eb
from evalbench.cli.main import app
from tests.support.cases import scored

T, F = [True], [False]


def answers(name, outputs, labels, scorer=None, column="expected"):
    data = [{"n": n, "given": output, column: labels[n]} for n, output in enumerate(outputs)]
    scorers = {"grade": scorer or eb.scorers.exact()}
    return eb.run(data, eb.recorded("given"), scorers, id="n", name=name, expected=column, progress=False)


def outcome(comparison):
    return tuple(comparison.df[["verdict", "improved", "regressed", "cases", "left_out"]].iloc[0])


def exit_code(*names):
    return CliRunner().invoke(app, ["compare", *names]).exit_code


RIGHT = [f"answer {n}" for n in range(100)]
MISLABELLED = ["typo"] * 15 + RIGHT[15:]


@pytest.mark.parametrize("column", ["expected", "checked_answer"])
def test_corrected_labels_are_no_gain(column):
    old, new = answers("old", RIGHT, MISLABELLED), answers("new", RIGHT, RIGHT, column=column)
    assert outcome(eb.compare(old, new)) == outcome(eb.compare(new, old)) == ("unclear", 0, 0, 100, 0)
    assert eb.compare(old, new).df["baseline_mean"][0] == 1
    assert "passed" in repr(new.gate(baseline=old))
    assert (exit_code("old", "new"), old.summary()["mean"][0]) == (0, 0.85)


def test_corrected_labels_do_not_hide_a_fall():
    old, new = answers("old", RIGHT, MISLABELLED), answers("new", RIGHT[:85] + ["wrong"] * 15, RIGHT)
    assert outcome(eb.compare(old, new)) == ("worse", 0, 15, 100, 0)
    with pytest.raises(AssertionError, match="got worse: −15.0 pts"):
        new.gate(baseline=old)
    assert exit_code("old", "new") == 1


def test_relabelled_cases_with_other_outputs_are_left_out_and_counted():
    old, new = answers("old", ["other"] * 15 + RIGHT[15:], MISLABELLED), answers("new", RIGHT, RIGHT)
    comparison = eb.compare(old, new)
    assert outcome(comparison) == ("unclear", 0, 0, 85, 15)
    for shown in (comparison.verdict, comparison.to_html("report.html", columns=[]).read_text()):
        assert "left out 15 cases" in shown
    assert "15 cases stayed out" in repr(new.gate(baseline=old))


def test_a_fall_inside_the_relabelled_cases_fails_the_gate():
    old, new = answers("old", RIGHT, MISLABELLED), answers("new", MISLABELLED, RIGHT)
    with pytest.raises(AssertionError, match="may have got worse in 15 cases"):
        new.gate(baseline=old)
    assert exit_code("old", "new") == 1


def test_a_gain_must_outweigh_the_cases_left_out():
    old = answers("old", RIGHT[:90] + ["wrong"] * 10, MISLABELLED)
    assert outcome(eb.compare(old, answers("new", MISLABELLED, RIGHT))) == ("unclear", 10, 0, 85, 15)


def test_only_the_scores_that_read_a_changed_column_are_affected():
    def run(context, style):
        data = [{"n": n, "question": "q", "context": context} for n in range(20)]
        scorers = {
            "grounded": lambda output, context: output in context,
            "styled": lambda output: output == "b",
            "short": lambda output: len(output) < 2,
        }
        return eb.run(data, lambda question: style, scorers, id="n")

    df = eb.compare(run("x", "a"), run("ab", "b")).df
    assert df[["score", "cases", "improved"]].values.tolist() == [
        ["grounded", 0, 0],
        ["styled", 20, 20],
        ["short", 20, 0],
    ]


@pytest.mark.parametrize(("called", "cases"), [("search", 20), ("fetch", 0)])
def test_a_score_carries_over_only_if_the_tool_calls_are_the_same_too(called, cases):
    def run(tool, expected):
        data = [{"n": n, "expected_tools": [expected]} for n in range(20)]
        return eb.run(data, lambda row: eb.agents.log_tool_call(tool) or "done", eb.scorers.tool_sequence(), id="n")

    assert outcome(eb.compare(run(called, "typo"), run("search", "search"))) == ("unclear", 0, 0, cases, 20 - cases)


def longer_than(limit):
    return lambda output: len(output) > limit


@pytest.mark.parametrize(
    ("strict", "lenient"), [(eb.scorers.exact(), eb.scorers.contains()), (longer_than(99), longer_than(1))]
)
def test_a_more_lenient_scorer_is_no_gain(strict, lenient):
    wordy = [f"It is {answer}" for answer in RIGHT]
    old, new = answers("old", ["no"] * 10 + wordy[10:], RIGHT, strict), answers("new", wordy, RIGHT, lenient)
    comparison = eb.compare(old, new)
    assert outcome(comparison) == ("unclear", 0, 0, 90, 10)
    assert "The scorer behind 'grade' is not the same in all the experiments." in comparison.notes
    assert outcome(eb.compare(old.score(grade=lenient), new))[3:] == (100, 0)


def test_a_combined_score_follows_the_labels_of_its_parts():
    old, new = (
        answers(name, RIGHT, labels).score(overall=eb.scorers.weighted({"grade": 1}))
        for name, labels in (("old", MISLABELLED), ("new", RIGHT))
    )
    assert eb.compare(old, new).df["difference"].tolist() == [0, 0]


def rerun(name, cases, task):
    data = [{"n": int(n), "topic": f"t{n // 40}"} for n in cases]
    return eb.run(data, task, {"grade": lambda output: output}, name=name, concurrency=1, progress=False)


@pytest.mark.parametrize("kind", ["failures", "passes", "lowest", "mostly failures"])
def test_cases_picked_by_their_results_get_no_verdict(kind):
    random = np.random.default_rng(0)
    task = (lambda: random.normal(0, 5)) if kind == "lowest" else (lambda: random.random() < 0.6)
    whole = rerun("whole", range(200), task)
    chosen = {"passes": "grade", "lowest": "grade < -3", "mostly failures": "~grade | n < 30"}.get(kind, "~grade")
    part = rerun("part", whole.df.query(chosen)["n"], task)
    for comparison, whose in ((eb.compare(whole, part), "baseline's results"), (eb.compare(part, whole), "results of")):
        assert comparison.df["p_value"][0] < 0.05
        assert comparison.df["verdict"][0] == "unclear"
        assert f"picked by the {whose}" in comparison.verdict
    for later, baseline in ((part, whole), (whole, part)):
        with pytest.raises(AssertionError, match="picked by the results of whole"):
            later.gate(baseline=baseline, allow_gaps=True)
    assert exit_code("whole", "part") == 1


@pytest.mark.slow
def test_random_subsets_a_hard_topic_and_added_hard_cases_get_their_verdicts():
    random = np.random.default_rng(1)
    whole = rerun("whole", range(200), lambda n: random.random() < (0.05 if n < 40 else 0.6))
    for cases in (range(40), *(random.choice(200, 40, replace=False) for _ in range(30))):
        assert outcome(eb.compare(whole, rerun("part", cases, lambda: True)))[0] == "better"
    small, grown = rerun("small", range(30), lambda: True), rerun("grown", range(70), lambda n: n < 30)
    assert "passed" in repr(grown.gate(baseline=small))


@pytest.mark.parametrize("options", [{}, {"cluster_by": "group"}])
def test_an_early_stop_is_tested_as_one_across_experiments(options):
    before, after, columns = (F * 3 + T) * 50, (T * 6 + F) * 28 + T * 4, {"group": [n // 2 for n in range(200)]}
    full = scored(a=before, columns=columns)
    options = options | {"stop_early": True, "concurrency": 1, "id": "n"}
    stopped = scored(a=before, b=after, columns=columns, options=options)
    columns = ["p_value", "low", "high", "cases"]
    within, comparison = stopped.compare().df[columns].iloc[0], eb.compare(full, stopped)
    assert within["cases"] < 200
    assert comparison.df[columns].iloc[1].tolist() == pytest.approx(within.tolist())
    assert "anytime-valid" in repr(comparison)
