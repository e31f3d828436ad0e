import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import questions


def test_edit_distances_have_strict_defaults():
    eb.expect("abcdefghij").to_be_relative_close_to("abcdefghiX").to_be_absolute_close_to("abcdefg")
    eb.expect("").to_be_relative_close_to("")
    with pytest.raises(
        AssertionError, match="relative_distance is 0.429, above the maximum of 0.1\n  output: 'kitten'\n.*'sitting'"
    ):
        eb.expect("kitten").to_be_relative_close_to("sitting")
    with pytest.raises(AssertionError, match="edit_distance is 4"):
        eb.expect("ABC ").to_be_absolute_close_to("abc")


def test_meaning():
    eb.expect("Paris is the capital.").to_be_semantic_close_to("The capital is Paris.").to_be_more_similar_to(
        "It is Paris.", than="I like soup."
    )
    with pytest.raises(AssertionError, match="below the minimum of 0.8"):
        eb.expect("The capital is Lyon.").to_be_semantic_close_to("The capital is Paris.")


def test_any_scorer_asserts_by_itself():
    eb.expect("a red dog").to_pass(eb.scorers.token_f1(), expected="dog", min=0.5).to_pass(
        lambda output, word: word in output, word="red"
    )
    for scorer, message in (
        (eb.scorers.contains("cat"), "contains failed(.|\n)*does not contain 'cat'"),
        (eb.scorer(lambda: True, name="toxic", higher_is_better=False), "toxic failed"),
        (lambda: 1 / 0, "no grade: ZeroDivisionError"),
    ):
        with pytest.raises(AssertionError, match=message):
            eb.expect("dog").to_pass(scorer)
    with pytest.raises(UsageError, match="min= or max="):
        eb.expect("dog").to_pass(lambda: 0.1)


def test_inside_a_run_it_records_a_score_with_its_direction():
    def task(distance):
        async def answer(question):
            eb.expect(question + "x" * distance).to_be_absolute_close_to(question).to_pass(
                eb.scorers.contains("q", whole_words=False)
            )

        return answer

    df = eb.run(questions(10), {"near": task(0), "far": task(2)}).compare().df
    assert df[["score", "difference", "verdict"]].values.tolist() == [
        ["edit_distance", 2, "worse"],
        ["contains", 0, "unclear"],
    ]
