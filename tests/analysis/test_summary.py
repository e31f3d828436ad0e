import pytest
from scipy import stats

import evalbench as eb
from tests.support.cases import echo, questions


def test_a_pass_rate_has_wilsons_interval():
    [row] = eb.run(questions(20), echo, lambda output: output != "q0").summary().to_dict("records")
    wilson = stats.binomtest(19, 20).proportion_ci(method="wilson")
    assert (row["mean"], row["low"], row["high"]) == pytest.approx((0.95, *wilson))


def test_an_unbounded_score_has_a_t_interval():
    [row] = eb.run(questions(20), echo, lambda output: int(output[1:])).summary().to_dict("records")
    assert (row["low"], row["high"]) == pytest.approx(stats.ttest_1samp(range(20), 0).confidence_interval())


def test_repeats_do_not_narrow_the_interval_as_more_cases_would():
    once, often = (eb.run(questions(20), echo, lambda output: output < "q15", repeats=n).summary() for n in (1, 5))
    assert once.equals(often)


def test_labels_are_shares():
    summary = eb.run(questions(4), echo, {"tone": lambda output: "rude" if output == "q0" else "polite"}).summary()
    assert summary.set_index("score")["mean"].to_dict() == {"tone=polite": 0.75, "tone=rude": 0.25}


def test_summary_by_a_column():
    data = [row | {"Topic": ["a", "a", None][number]} for number, row in enumerate(questions(3))]
    summary = eb.run(data, echo, lambda output: output != "q0").summary(by="topic")
    assert summary.fillna({"Topic": "gap"})[["Topic", "mean", "cases"]].values.tolist() == [
        ["a", 0.5, 2],
        ["gap", 1, 1],
    ]
