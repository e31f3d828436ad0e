import math

import numpy as np
import pytest

import evalbench as eb
from evalbench import scorers as s
from tests.support.cases import echo, questions


def test_every_kind_of_score():
    scorers = {
        "flag": lambda: np.bool_(True),
        "number": lambda: 3,
        "label": lambda: "polite",
        "reasoned": lambda: eb.Score(0.5, "half right"),
        "several": lambda: {"a": True, "b": eb.Score("x", "why")},
        "skipped": lambda: None,
    }
    [row] = eb.run(questions(1), echo, scorers).df.to_dict("records")
    assert [row[name] for name in ("flag", "number", "label", "reasoned", "a", "b")] == [
        True,
        3,
        "polite",
        0.5,
        True,
        "x",
    ]
    assert (row["reasoned.reason"], row["b.reason"]) == ("half right", "why")
    assert math.isnan(row["skipped"])


def test_nan_is_a_gap_and_does_not_spread():
    exp = eb.run(questions(3), echo, lambda output: {"q0": 1.0, "q1": math.nan, "q2": 0.5}[output])
    assert exp.summary()[["mean", "scored", "cases"]].values.tolist() == [[0.75, 2, 3]]


@pytest.mark.parametrize(
    ("scorer", "message"),
    [(lambda: [1], "a score is a bool"), (lambda: math.inf, "finite"), (eb.scorer(lambda: 7, range=(1, 5)), "outside")],
)
def test_an_unusable_score_is_a_scorer_error(scorer, message):
    exp = eb.run(questions(1), echo, {"grade": scorer})
    assert message in exp.df["grade.error"][0]
    assert exp.summary()[["scored", "errors"]].values.tolist() == [[0, 1]]


def test_two_scorers_never_share_a_column():
    scorers = [
        eb.scorers.contains("q", whole_words=False),
        eb.scorers.contains("z"),
        lambda: 1,
        lambda: 2,
        lambda: {"k": 3},
        lambda: {"k": 4, "cost": 5},
    ]
    means = eb.run(questions(1), echo, scorers).summary().set_index("score")["mean"].to_dict()
    assert means == {
        "contains": 1,
        "contains_2": 0,
        "score": 1,
        "score_2": 2,
        "k": 3,
        "score_4.k": 4,
        "score_4.cost": 5,
    }


def test_an_error_in_a_scorer_with_several_scores_shows_in_each():
    df = eb.run(questions(2), echo, lambda output: {"a": 1 / (output == "q0"), "b": 1}).df
    assert df["a.error"][1] == df["b.error"][1] == "ZeroDivisionError: division by zero"


def test_score_adds_a_saved_column_without_running_the_task():
    calls = []
    exp = eb.run(questions(3), lambda question: calls.append(question) or question, eb.scorers.exact)
    assert exp.score(eb.scorers.levenshtein(), short=lambda output: len(output) < 3) is exp
    assert len(calls) == 3
    assert eb.last().summary()["score"].tolist() == ["exact", "levenshtein", "short"]
    assert eb.last() == exp


def test_scoring_again_replaces_the_same_scorer_and_no_other():
    exp = eb.run(questions(1), echo, eb.scorers.contains("q", whole_words=False))
    for value in (1, 2):
        exp.score(eb.scorers.contains("z"), mine=lambda value=value: value)
    assert eb.last().summary().set_index("score")["mean"].to_dict() == {"contains": 1, "contains_2": 0, "mine": 2}


@pytest.mark.parametrize(
    ("before", "after", "means"),
    [
        ([s.exact()], [s.exact(field="a", ignore_case=True)], {"exact": 1}),
        ([s.exact(extract="z")], [s.exact(extract=lambda output: output["b"])], {"exact": 1}),
        ([s.length(max=1), s.contains("z", field="a")], [s.length(max=99)], {"length": 1, "contains": 0}),
        ([s.max_latency(-1)], [s.max_latency(99)], {"max_latency": 1}),
        (
            [s.exact(field="b"), s.exact(field="a")],
            [s.exact(field="a", ignore_case=True)],
            {"exact": 1, "exact_2": 1},
        ),
        ([s.exact(field="a")], [s.exact(field="b")], {"exact": 0, "exact_2": 1}),
        ([s.exact()], [s.exact(field="b"), s.exact()], {"exact": 0, "exact_2": 1}),
        ([s.exact()], [s.exact(field="b"), s.exact(field="a")], {"exact": 1, "exact_2": 0}),
        ([s.exact()], [s.exact(field="output.b")], {"exact": 0, "exact_2": 1}),
        ([s.exact(), s.exact(extract="z")], [s.exact(extract="x")], {"exact": 0, "exact_2": 0, "exact_3": 1}),
        ({"strict": s.exact()}, [s.exact(field="b")], {"strict": 0, "exact": 1}),
    ],
)
def test_a_built_in_scorer_with_other_options_replaces_its_column(before, after, means):
    eb.run([{"expected": "x"}], lambda: {"a": "X", "b": "x"}, before)
    eb.last().score(*after)
    assert eb.last().summary().set_index("score")["mean"].to_dict() == means


def test_two_handles_on_one_experiment_keep_each_others_columns():
    first = eb.run(questions(1), echo)
    eb.last().score(a=lambda: 1)
    first.score(b=lambda: 2)
    assert eb.last().summary()["score"].tolist() == ["a", "b"]


def test_an_object_is_scored_live_but_never_by_its_repr():
    class Answer:
        text = "yes"

    exp = eb.run(questions(1), lambda: Answer(), {"live": lambda output: output.text})
    assert exp.df["live"][0] == "yes"
    assert "cannot be saved" in eb.last().score(late=lambda output: "yes" in output).df["late.error"][0]
