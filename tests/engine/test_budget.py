import asyncio

import pytest

import evalbench as eb
from evalbench.errors import SetupError
from tests.support.cases import questions


@pytest.fixture
def dime(server):
    """A model that costs ten cents a call."""
    server.respond = lambda request: asyncio.sleep(
        0.01, '{"answer": "yes"}' if "response_format" in request.body else request.prompt
    )
    return server.model(price=(1e4, 0))


def test_a_budget_covers_tasks_and_judges_and_resume_goes_on(server, dime, capsys):
    arguments = (questions(50), eb.Prompt("{{ question }}", model=dime), eb.scorers.safety(model=dime))
    exp = eb.run(*arguments, budget=2.05, concurrency=64)
    assert len(server.seen) == 20
    assert exp.usage()["spent"].sum() == pytest.approx(2)
    assert set(exp.df["status"]) == {"ok", "not_run"}
    assert eb.last() == exp
    assert "The budget is used up" in capsys.readouterr().err
    assert eb.run(*arguments, resume=True, budget=8.01).df["safety"].sum() == 50
    assert len(server.seen) == 100
    assert eb.run(*arguments, budget=0).df["safety"].sum() == 50


def test_calls_in_ones_own_functions_and_reported_costs_count(server, dime):
    eb.run(questions(50), lambda question: eb.chat(eb.chat(question, model=dime) + "!", model=dime), budget=1)
    assert len(server.seen) == 10
    exp = eb.run(questions(50), lambda: eb.agents.log_usage(cost=0.25), budget=1)
    assert exp.usage()["spent"][0] == 1


def test_an_unknown_price_is_refused_before_any_call(server, dime):
    unpriced = server.model()
    for task, scorers in (
        (eb.Prompt("{{ question }}", model=unpriced), []),
        (eb.Prompt("{{ question }}", model=dime), [eb.scorers.safety(model=unpriced)]),
        (lambda question: eb.chat(question, model=unpriced), []),
    ):
        with pytest.raises(SetupError, match="No price is known for test-model"):
            eb.run(questions(3), task, scorers, budget=5)
    assert server.seen == []
    with pytest.raises(SetupError, match="budget cannot be kept"):
        eb.run(questions(50), lambda: eb.agents.log_usage(10, 10), budget=5)


def test_a_dry_run_counts_what_a_run_then_does(server, dime):
    prompt, judge = eb.Prompt("{{ question }}", model=dime), eb.scorers.safety(model=dime)
    eb.run(questions(3), prompt, judge)
    arguments = (questions(5), {"prompt": prompt}, [judge, lambda: 1 / 0])
    estimate = eb.dry_run(*arguments, repeats=2, concurrency=4)
    assert (len(server.seen), len(eb.history())) == (6, 1)
    assert estimate.df[["cached", "new"]].values.tolist() == [[3, 7], [3, 7]]
    assert estimate.cost > 0
    eb.run(*arguments, repeats=2)
    assert len(server.seen) == 6 + estimate.new


def test_a_dry_run_prices_by_length_and_calls_no_function(server):
    long = [{"question": "word " * 8000}]
    prompt = eb.Prompt("{{ question }}", model=server.model(price=(1, 100)), max_tokens=10)
    estimate = eb.dry_run(long, {"prompt": prompt, "mine": lambda: pytest.fail("called")})
    assert estimate.cost == pytest.approx(0.011, rel=0.01)
    assert "calls no function or agent: 'mine'" in repr(estimate)
    assert "unknown price" in repr(eb.dry_run(long, prompt.replace(model=server.model())))


def test_calls_that_time_out_count_against_the_budget(server, dime):
    server.respond = lambda request: asyncio.Event().wait()
    exp = eb.run(questions(18), eb.Prompt("{{ question }}", model=dime), timeout=0.2, budget=0.01)
    assert len(server.seen) == 1
    assert exp.df["status"].value_counts().to_dict() == {"not_run": 17, "failed": 1}


def test_with_no_cache_a_resume_keeps_the_grades_of_an_unchanged_judge(server, dime):
    def run(rubric, **options):
        return eb.run(questions(9), lambda: "x", eb.scorers.judge(rubric, model=dime), cache=False, **options)

    run("Is it kind?", budget=0.35)
    exp = run("Is it kind?", resume=True)
    assert (len(server.seen), exp.df["judge"].sum()) == (9, 9)
    assert eb.last() == exp
    run("Is it brief?", resume=True)
    assert len(server.seen) == 18


def test_a_resume_neither_drops_nor_doubles_what_a_later_judge_cost(dime):
    exp = eb.run(questions(3), lambda question: question).score(eb.scorers.safety(model=dime))
    eb.run(questions(3), lambda question: question, resume=True)
    assert exp.score(free=lambda: True).usage()["spent"].sum() == pytest.approx(0.3)
