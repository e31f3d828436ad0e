import asyncio
import logging
import math

import pytest

import evalbench as eb
from evalbench.errors import SetupError, UsageError
from tests.support.server import completion


def sure_of_short(question):
    eb.log_output("confidence", 0.9 if len(question) < 3 else 0.4)
    eb.log_output("source", "small")
    eb.log_score("grounded", False)
    return "small"


async def large(question):
    return "large"


def run(data, task, *scorers, **options):
    return eb.run(data, task, scorers, progress=False, **options)


def test_it_hands_over_below_the_threshold_and_keeps_only_what_the_answering_task_logged():
    exp = run({"question": ["a", "long"]}, eb.cascade(sure_of_short, large, min_confidence=0.9))
    kept, handed_over = exp.df.to_dict("records")
    assert (kept["output"], kept["output.answered_by"], kept["output.confidence"]) == ("small", "first", 0.9)
    assert (handed_over["output"], handed_over["output.answered_by"]) == ("large", "then")
    assert kept["grounded"] is False
    assert exp.df.loc[1, ["output.confidence", "output.source", "grounded"]].isna().all()
    steps = exp.spans[exp.spans["case"] == handed_over["case"]].set_index("name")["output"]
    assert (steps["first"], steps["confidence"], steps["handover"]) == ("small", 0.4, "large")


@pytest.mark.parametrize(
    ("one", "other", "answer"),
    [("Yes", " yes\n", "Yes"), ("yes", "no", "large"), ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2})],
)
def test_a_list_of_tasks_must_agree(one, other, answer):
    assert eb.cascade([lambda question: one, lambda question: other], large)(question="?") == answer


def test_it_can_be_called_outside_a_run_and_inside_a_function():
    task = eb.cascade(sure_of_short, large, min_confidence=0.5)
    assert [task(question="a"), task(question="long")] == ["small", "large"]
    assert asyncio.run(task.run(question="a")) == "small"
    exp = run({"question": ["a", "long"]}, lambda question: task(question=question).upper())
    assert exp.df[["output", "output.answered_by"]].to_numpy().tolist() == [["SMALL", "first"], ["LARGE", "then"]]


def test_cascades_side_by_side_keep_the_scores_of_their_caller():
    task = eb.cascade(sure_of_short, large, min_confidence=0.5)

    async def both(question):
        eb.log_score("own", True)
        return await asyncio.gather(task.run(question="a"), task.run(question=question))

    assert run({"question": ["long"]}, both).df.loc[0, ["output", "own"]].tolist() == [["small", "large"], True]


def test_each_part_is_bound_and_read_as_in_a_run():
    def streams(row):
        yield "<think>Hm.</think>"
        yield row["The Text"]

    task = eb.cascade([streams, lambda the_text, unused=1: the_text], eb.recorded("old"))
    exp = run({"The Text": ["x"], "old": ["y"], "expected": ["x"]}, task, eb.scorers.exact())
    assert exp.df["output"].tolist() == ["x"]
    with pytest.raises(UsageError, match="only scorers may see"):
        run({"question": ["a"], "expected": ["a"]}, eb.cascade([large, large], lambda expected: expected))


def test_cascades_nest():
    inner = eb.cascade(lambda question: "no confidence", sure_of_short, min_confidence=0)
    task = eb.cascade(inner, large, min_confidence=0.5)
    assert [task(question="a"), task(question="long")] == ["small", "large"]


def test_an_error_of_the_first_hands_over_but_a_setup_mistake_does_not(caplog):
    def raises(error):
        def task(question):
            raise error

        return eb.cascade(task, large, min_confidence=0.5)

    with caplog.at_level(logging.WARNING):
        assert raises(ValueError("bad JSON"))(question="a") == "large"
    assert "ValueError: bad JSON" in caplog.text
    with pytest.raises(SetupError):
        raises(SetupError("no key"))(question="a")


def test_a_resume_notices_an_edited_part():
    data = {"question": ["a"]}
    run(data, eb.cascade(sure_of_short, lambda question: "old", min_confidence=0.5), name="it")
    with pytest.raises(eb.errors.ResumeError):
        run(data, eb.cascade(sure_of_short, lambda question: "new", min_confidence=0.5), name="it", resume=True)


def test_prompts_hand_over_by_their_probability_and_the_choice_runs_free(server, tmp_path):
    def respond(request):
        number = int(request.body["messages"][0]["content"].split()[-1])
        is_unsure = request.body["model"] == "small" and number % 4 == 0
        text = "wrong" if is_unsure else "right"
        reply = completion(text)
        reply["choices"][0]["logprobs"] = {"content": [{"token": text, "logprob": math.log(0.3 if is_unsure else 0.8)}]}
        return reply

    server.respond = respond
    prompts = {
        name: eb.Prompt(
            "Private {{ n }}", model=eb.Model(name, base_url=server.url, price=(price, price)), logprobs=True
        )
        for name, price in {"large": 10, "small": 1}.items()
    }
    data = {"n": range(80), "expected": ["right"] * 80}
    choice = run(data, prompts, eb.scorers.exact()).cheapest(0.05)
    assert choice.name == "small if confidence ≥ 0.8, else large"
    written = {}
    exec(choice.code, written)
    for task in (choice.task, written["task"]):
        again = run(data, task, eb.scorers.exact())
        assert again.df["exact"].all()
        assert again.df["cached"].all()
        assert again.df["output.confidence"].round(6).eq(0.8).all()
    assert len(server.seen) == 160
    assert choice.task(n=4) == "right"
    page = again.to_html(tmp_path / "report.html", columns=[]).read_text()
    assert "Private" not in page
    assert "127.0.0.1" not in page


@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        (large, {}, "needs min_confidence="),
        ([], {"min_confidence": 0.5}, "needs min_confidence="),
        (large, {"min_confidence": "high"}, "is a number"),
        ("small", {"min_confidence": 0.5}, "is not a task"),
        (eb.Prompt("{{ question }}", model="local"), {"min_confidence": 0.5}, "logprobs=True"),
    ],
)
def test_mistakes_are_named(first, options, message):
    with pytest.raises(UsageError, match=message):
        eb.cascade(first, large, **options)
