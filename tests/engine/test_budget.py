import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.pool import ThreadPool

import openai
import pytest

import evalbench as eb
from evalbench.errors import SetupError
from evalbench.tracing.trace import current_trace
from tests.support.cases import questions, wait_until
from tests.support.server import completion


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
    assert "calls no function, tool or agent: 'mine'" in repr(estimate)
    assert "unknown price" in repr(eb.dry_run(long, prompt.replace(model=server.model())))


def test_a_call_that_is_cut_off_counts_as_spent_and_against_the_budget(server, dime):
    def hang_up(request):
        request.raw.transport.close()
        return "never arrives"

    server.respond = hang_up
    exp = eb.run(questions(18), eb.Prompt("{{ question }}", model=replace(dime, retries=0)), budget=0.01)
    assert len(server.seen) == 1
    assert exp.df["status"].value_counts().to_dict() == {"not_run": 17, "unavailable": 1}
    assert exp.usage()["spent"][0] > 0.01


def test_a_call_that_times_out_counts_as_spent(server, dime):
    def task():
        asking = pool.submit(eb.chat, "hi", model=dime)
        arrived.wait()
        current_trace().clock.limit = 0  # The time is up only once the server has the call.
        return asking.result()

    arrived = threading.Event()
    server.respond = lambda request: arrived.set() or asyncio.Event().wait()
    with ThreadPoolExecutor() as pool:
        exp = eb.run(questions(1), task)
    assert exp.df["status"][0] == "unavailable"
    assert exp.usage()["spent"][0] > 0


def test_the_budget_goes_to_finished_trials(server, dime):
    judge = eb.scorers.safety(model=dime)
    df = eb.run(questions(100), eb.Prompt("{{ question }}", model=dime), judge, budget=2).df
    assert ((df["status"] == "ok").sum(), df["safety"].sum()) == (10, 10)


def test_calls_from_a_tasks_own_threads_are_cached_counted_and_stopped(server, dime):
    def task(question):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda n: eb.chat(f"{question} {n}", model=dime), range(3)))

    exp = eb.run(questions(100), task, budget=2)
    assert (len(server.seen), exp.usage()["spent"][0]) == (18, pytest.approx(1.8))
    assert exp.df["cost"].dropna().tolist() == pytest.approx([0.3] * 6)
    assert eb.run(questions(6), task).df["cached"].all()


def test_the_run_pays_for_calls_whose_trial_cannot_be_told(server, dime):
    with ThreadPool(2) as started_earlier:
        exp = eb.run(
            questions(100), lambda question: started_earlier.apply(eb.chat, [question], {"model": dime}), budget=2
        )
    assert len(server.seen) == 20
    assert exp.usage().set_index("name")["spent"]["(outside any trial)"] == pytest.approx(2)
    assert eb.history()["state"][0] == "out of budget"
    assert "failed" not in set(exp.df["status"])


def test_a_returned_result_counts_beside_the_calls_that_were_seen(server, dime):
    client = openai.OpenAI(base_url=server.url, api_key="k")
    server.respond = lambda request: completion("a") | {"model": "gpt-6-luna"}

    def task(question):
        eb.chat(question, model=dime)
        return client.chat.completions.create(model="gpt-6-luna", messages=[])

    exp = eb.run(questions(1), task)
    assert exp.usage().loc[0, ["calls", "input_tokens", "spent"]].tolist() == [2, 20, pytest.approx(0.1 + 3.5e-6)]


def test_a_returned_result_with_no_price_stops_the_run_with_everything_saved(server):
    client = openai.OpenAI(base_url=server.url, api_key="k")
    server.respond = lambda request: completion("q0") | {"model": "my-7b"}
    with pytest.raises(SetupError, match="'my-7b' in 'task' is unknown, so the budget cannot be kept"):
        eb.run(
            questions(50), lambda: client.chat.completions.create(model="m", messages=[]), eb.scorers.exact(), budget=1
        )
    assert len(server.seen) == 1
    assert eb.last().df.loc[0, ["status", "output", "exact"]].tolist() == ["ok", "q0", True]


def test_a_budget_that_saw_nothing_says_so(dime):
    exp = eb.run(questions(2), {"silent": lambda: "x", "seen": eb.Prompt("{{ question }}", model=dime)}, budget=1)
    assert "The budget saw nothing of what 'silent' cost" in repr(eb.last())
    assert "budget saw nothing" in exp._repr_html_()


@pytest.mark.parametrize("cache", [True, False])
def test_a_resume_right_after_an_interrupt_joins_the_calls_under_way(server, dime, monkeypatch, cache):
    async def respond(request):
        while not resumed.is_set():
            await asyncio.sleep(0.01)
        return request.prompt

    async def task(question):
        if question == "q8" and not interrupted.is_set():
            await asyncio.to_thread(wait_until, lambda: len(server.seen) == 8)
            interrupted.set()
            raise KeyboardInterrupt
        if question == "q15":
            resumed.set()
        return await eb.achat(question, model=dime)

    monkeypatch.setattr("evalbench.engine.runner.GRACE_SECONDS", 0)
    interrupted, resumed, server.respond = threading.Event(), threading.Event(), respond
    with pytest.raises(KeyboardInterrupt):
        eb.run(questions(16), task, concurrency=9, cache=cache)
    exp = eb.run(questions(16), task, resume=True, cache=cache)
    assert exp.df["output"].tolist() == [f"q{n}" for n in range(16)]
    assert (len(server.seen), exp.usage()["spent"][0]) == (16, pytest.approx(1.6))


@pytest.mark.parametrize(("resume", "calls"), [(True, 4), (False, 8)])
def test_with_no_cache_only_a_resume_takes_the_replies_that_came_late(server, dime, monkeypatch, resume, calls):
    async def respond(request):
        while not stopped.is_set():
            await asyncio.sleep(0.01)
        return request.prompt

    def task(question):
        if question == "q4" and not stopped.is_set():
            wait_until(lambda: len(server.seen) == 4)
            raise KeyboardInterrupt
        return question if question == "q4" else eb.chat(question, model=dime)

    monkeypatch.setattr("evalbench.engine.runner.GRACE_SECONDS", 0)
    stopped, server.respond = threading.Event(), respond
    with pytest.raises(KeyboardInterrupt):
        eb.run(questions(5), task, cache=False)
    stopped.set()
    wait_until(lambda: eb.last().usage()["spent"].sum() == pytest.approx(0.4))
    exp = eb.run(questions(5), task, cache=False, resume=resume)
    assert (len(server.seen), exp.usage()["spent"][0]) == (calls, pytest.approx(0.4))


def test_with_no_cache_identical_variants_and_cases_each_get_their_own_reply(server, dime):
    prompt = eb.Prompt("Hello.", model=dime)
    eb.run(questions(3), {"a": prompt, "b": prompt}, repeats=2, cache=False)
    assert len(server.seen) == 12


def test_with_no_cache_a_resume_keeps_the_scores_of_an_unchanged_judge(server, dime):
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
