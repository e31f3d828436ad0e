"""A failed trial never improves a mean or a verdict."""

import pytest

import evalbench as eb
from tests.support.cases import scored

CRASH = [KeyError("hard")]
MISTAKES = eb.scorer(lambda output: output, name="grade", higher_is_better=False)
SCALES = {
    "1 to 5": ([5, 4] * 10, [1, 2] * 5, None, 1),
    "below zero": ([-1, -2] * 10, [-9, -8] * 5, None, 1),
    "lower is better": ([1, 2] * 10, [9, 8] * 5, MISTAKES, -1),
    "no upper end": ([1, 2] * 10, [9, 8] * 5, eb.scorer(MISTAKES, range=(0, float("inf"))), -1),
}


@pytest.mark.parametrize(("easy", "hard", "scorer", "sign"), SCALES.values(), ids=SCALES)
def test_crashing_on_the_hard_cases_is_no_gain(easy, hard, scorer, sign):
    options = {"scorer": scorer, "columns": {"level": ["easy"] * 20 + ["hard"] * 10}}
    both = scored(old=easy + hard, new=easy + CRASH * 10, **options)
    before, after = both.summary()["mean"] * sign
    assert after < before
    assert "declares no worst value, so a failed trial counts as" in repr(both)

    old, new = scored(a=easy + hard, **options), scored(a=easy + CRASH * 10, **options)
    for comparison in (both.compare(), eb.compare(old, new)):
        assert comparison.df["cases"][0] == 30
        assert comparison.df["difference"][0] * sign < 0
        assert (comparison.slices(all=True)["difference"] * sign <= 0).all()
    with pytest.raises(AssertionError):
        new.gate(baseline=old)
    with pytest.raises(AssertionError):
        new.gate(**{"min_scores" if sign > 0 else "max_scores": {"grade": before * sign + sign / 10}})


def test_a_logged_score_counts_a_crash_too():
    def task(n):
        eb.log_score("stars", 5)
        return 1 / (n % 2)

    assert eb.run([{"n": n} for n in range(10)], task).summary()["mean"][0] == 2.5


def test_a_crash_does_not_move_the_middle_of_a_judges_scale():
    exp = scored(a=[1, 2.8, 4, 5] * 5 + CRASH, columns={"label": ["no", "no", "yes", "yes"] * 5 + [None]})
    assert exp.calibrate("grade", "label").agreement == 1


def test_a_crash_does_not_make_a_variant_look_cheap():
    def works(n):
        eb.agents.log_usage(100, 0, cost=1)

    def crashes_early(n):
        eb.agents.log_usage(100 if n % 2 else 1, 0, cost=1 if n % 2 else 0.01)
        return 1 / (n % 2)

    usage = eb.run([{"n": n} for n in range(10)], [works, crashes_early]).compare().usage().set_index("measure")
    assert usage.loc[["cost", "input_tokens"], "difference"].tolist() == [0, 0]
