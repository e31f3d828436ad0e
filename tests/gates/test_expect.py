import itertools
import queue
import threading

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


@pytest.mark.slow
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
        (lambda: 1 / 0, "no score: ZeroDivisionError"),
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


def test_reasoning_is_never_checked():
    thought = eb.expect("<think>Paris or Lyon?</think>Lyon")
    thought.to_be_absolute_close_to("Lyon", max_distance=0).to_be_relative_close_to("Lyon", max_distance=0)
    with pytest.raises(AssertionError, match="contains failed\n  output: 'Lyon'"):
        thought.to_pass(eb.scorers.contains("Paris"))
    with pytest.raises(AssertionError, match="all reasoning"):
        eb.expect("<think>Paris or").to_pass(lambda output: "Lyon" not in output)


@pytest.fixture
def opinion(server):
    """A judge that costs a dollar, and whose reason tells which sample it got."""
    numbers, model = itertools.count(), server.model(price=(100_000, 0))
    server.respond = lambda request: f"sample {next(numbers)}"

    def opinion(output):
        return eb.Score(True, eb.chat(f"Is {output} right?", model=model))

    return opinion


def test_each_call_gets_a_sample_of_its_own_and_a_rerun_is_free(server, opinion):
    def task(question):
        eb.expect("Paris").to_pass(opinion).to_pass(opinion)

    first, second = (eb.run(questions(3), task, repeats=2).df[["opinion.reason", "opinion_2.reason"]] for _ in "12")
    assert first.stack().nunique() == len(server.seen) == 12
    assert second.equals(first)


def test_outside_a_trial_no_reply_is_reused(server, opinion):
    eb.expect("Paris").to_pass(opinion).to_pass(opinion)
    assert len(server.seen) == 2

    jobs = queue.Queue()

    def work():
        for _ in range(3):
            done = jobs.get()
            eb.expect("Paris").to_pass(opinion)
            done.set()

    def task(question):
        jobs.put(done := threading.Event())
        return done.wait()

    threading.Thread(target=work, daemon=True).start()
    assert eb.run(questions(3), task).usage()["spent"].sum() == 3
    assert len(server.seen) == 5


def test_its_judges_count_against_the_budget(server, opinion):
    def task(question):
        eb.expect(question).to_pass(opinion).to_pass(opinion)

    exp = eb.run(questions(20), task, budget=7)
    assert len(server.seen) == exp.usage()["spent"].sum() == 6
    assert exp.df["status"].value_counts().to_dict() == {"not_run": 17, "ok": 3}
