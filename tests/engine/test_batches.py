"""`batch=True`: half the price, and no request billed twice."""

import _thread
import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import genai_prices
import pytest
from aiohttp import web

import evalbench as eb
from evalbench.engine.batches import rounds, runner
from evalbench.errors import SetupError, UsageError
from evalbench.models.batches import AnthropicBatches, OpenAIBatches
from tests.support.batches import MODELS, Batches
from tests.support.cases import echo, questions, wait_until
from tests.support.server import refusal

VERDICT = json.dumps({"judge": {"reason": "So.", "answer": "yes"}})


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for name in ("FIRST_WAIT", "LONGEST_WAIT", "LISTING_DELAY"):
        monkeypatch.setattr(rounds, name, 0.01)


@pytest.fixture
def service(server):
    service = Batches(server)
    service.answer = lambda prompt: VERDICT if prompt.startswith("<output") else prompt
    return service


@pytest.fixture(params=MODELS)
def model(request, server, service):
    return server.model(MODELS[request.param])


def prompt_for(model, **settings):
    return eb.Prompt("{{ question }}", model=model, **settings)


def run(model, count=4, scorers=(), begin=eb.run, **options):
    return begin(questions(count), prompt_for(model), [eb.scorers.exact(), *scorers], **{"batch": True} | options)


def kind(model):
    return eb.scorers.judge("Is it kind?", model=model)


def spent(exp):
    return exp.usage()["spent"].sum()


def test_prompts_and_then_judges_go_in_batches_at_half_the_price(model, service):
    estimates = [run(model, 4, [kind(model)], eb.dry_run, batch=batch).cost for batch in (True, False)]
    assert (estimates[0], service.sizes) == (pytest.approx(estimates[1] / 2), [])

    def score(scores):
        return scores["judge"].value

    exp = run(model, 4, [kind(model), score])
    df = exp.df
    assert (service.sizes, service.ordinary) == ([4, 4], [])
    assert df[["exact", "judge", "score"]].all(axis=None)
    tokens = genai_prices.Usage(input_tokens=100, output_tokens=20, cache_read_tokens=60, cache_write_tokens=10)
    listed = genai_prices.calc_price(tokens, model.id, price_context={"processing": "batch"}).total_price
    assert df["cost"].tolist() == pytest.approx([float(listed)] * 4)
    assert spent(exp) == pytest.approx(8 * float(listed))
    assert (df["cached"].any(), df["latency"].isna().all(), exp.spans["seconds"].isna().all()) == (False, True, True)
    assert "half price" in repr(exp)


def test_the_cache_is_shared_and_each_runs_costs_are_at_its_own_price(model, service):
    ordinary = run(model, 2, batch=False).df
    batched = run(model, 5)
    again = run(model, 5, batch=False)
    assert (service.ordinary, service.sizes, spent(again)) == (["q0", "q1"], [3], 0)
    full = ordinary["cost"][0]
    assert batched.df["cost"].tolist() == pytest.approx([full / 2] * 5)
    assert again.df["cost"].tolist() == pytest.approx([full] * 5)
    assert batched.df["cached"].tolist() == [True, True, False, False, False]
    assert again.df["latency"].isna().tolist() == [False, False, True, True, True]


def test_repeats_and_equal_prompts_get_replies_of_their_own(model, service):
    numbers = iter(range(99))
    service.answer = lambda prompt: f"reply\u2028{next(numbers)}"
    data = [{"question": "same", "n": n} for n in range(3)]
    first, second = (eb.run(data, prompt_for(model), repeats=2, batch=True).df["output"] for _ in range(2))
    assert (first.nunique(), first.equals(second), service.sizes) == (6, True, [6])


def test_each_model_and_protocol_has_its_own_job(server, service):
    models = [server.model(name) for name in (*MODELS.values(), "openai/gpt-4.1")]
    models.append(server.model(MODELS["openai"], api="responses", price=(1e4, 0)))
    exp = eb.run(questions(2), [prompt_for(model) for model in models], eb.scorers.exact(), batch=True)
    assert (exp.df["exact"].all(), service.sizes, exp.df["cost"][3]) == (True, [2] * 4, pytest.approx(0.5))


@pytest.mark.parametrize(("limit", "value"), [("most_lines", 2), ("most_bytes", 5000)])
def test_a_large_run_is_split_at_the_limits(model, service, monkeypatch, limit, value):
    for api in (OpenAIBatches, AnthropicBatches):
        monkeypatch.setattr(api, limit, value)
    data = [{"question": f"{n}" + "x" * 2000} for n in range(5)]
    assert eb.run(data, prompt_for(model), batch=True).df["output"].tolist() == [row["question"] for row in data]
    assert service.sizes == [2, 2, 1]


def test_a_queue_that_is_full_gets_smaller_batches(server, service):
    service.queue_limit = 3
    assert run(server.model(MODELS["openai"]), 10).df["exact"].all()
    assert len(service.billed) == 10
    service.queue_limit = 0
    assert run(server.model("openai/gpt-4.1"), 3).df["status"].tolist() == ["unavailable"] * 3


def test_lines_become_gaps_or_failures_by_the_usual_rules_and_a_resume_fills_the_gaps(model, service):
    service.answer = {"q0": "q0", "q1": 400, "q2": 500, "q3": "expired", "q4": None}.get
    assert run(model, 5).df["status"].tolist() == ["ok", "failed", *["unavailable"] * 3]
    service.answer = str
    assert run(model, 5, resume=True).df["status"].tolist() == ["ok", "failed", *["ok"] * 3]
    assert service.sizes == [5, 3]


@pytest.mark.parametrize(("status", "message"), [(400, "accepts none"), (401, "Check the API key")])
def test_what_fails_every_line_stops_the_run(model, service, status, message):
    service.answer = lambda prompt: status
    with pytest.raises(SetupError, match=message):
        run(model)
    assert set(eb.last().df["status"]) == {"not_run"}


def test_a_judges_unreadable_reply_is_an_error_and_is_asked_again_only_by_a_resume(model, service):
    service.answer = str
    exp = run(model, 2, [kind(model)])
    assert (exp.df["judge.error"].str.contains("no verdict").all(), service.sizes) == (True, [2, 2])
    service.answer = lambda prompt: VERDICT
    assert run(model, 2, [kind(model)], resume=True).df["judge"].all()


def test_recorded_outputs_can_be_judged_in_a_batch_and_other_judges_are_called_as_usual(model, service, server, capsys):
    judges = {"batched": kind(model), "other": kind(server.model())}
    df = eb.run(questions(2), eb.recorded("question"), judges, batch=True).df
    assert (df[list(judges)].all(axis=None), service.sizes, len(service.ordinary)) == (True, [2], 2)
    assert "'other' has no batch API" in capsys.readouterr().err


def test_what_cannot_be_batched_is_refused_before_any_call(server, service):
    model = server.model(MODELS["openai"])
    refused = [
        ({"a": prompt_for(model), "b": echo}, {}, "'b' cannot go in a batch, because it is not a Prompt"),
        (prompt_for(model, tools=[echo]), {}, "it has tools"),
        (prompt_for(server.model("groq/m")), {}, "groq/m is not reached through"),
        (prompt_for(model), {"cache": False}, "needs the cache"),
        (prompt_for(model), {"stop_early": True}, "cannot go with stop_early"),
    ]
    for tasks, options, message in refused:
        with pytest.raises(UsageError, match=message):
            eb.run(questions(2), tasks, batch=True, **options)
    with pytest.raises(SetupError, match="do not support"):
        eb.run(
            questions(2), [prompt_for(model), prompt_for(server.model(MODELS["anthropic"]), speed="fast")], batch=True
        )
    assert server.seen == []


def test_a_prompt_that_changes_each_time_does_not_pay_for_ever(model, service):
    with pytest.raises(SetupError, match="another request each time"):
        eb.run(questions(1), eb.Prompt("{{ range(99999) | random }}", model=model), batch=True)
    assert len(service.billed) <= 1


def test_a_run_that_would_pass_its_budget_submits_nothing(server, service, capsys):
    model = server.model(MODELS["openai"], price=(0, 1e4))  # A dollar for 200 tokens, at half price.
    exp = run(model, 4, [kind(model)], budget=7.5)
    assert (server.seen, spent(exp)) == ([], 0)
    assert "roughly $8.00, so nothing was submitted" in capsys.readouterr().err


def test_with_no_limit_on_the_replies_a_budget_first_learns_what_they_cost(server, service):
    assert run(server.model(MODELS["openai"], price=(0, 1e4)), 4, budget=10).df["exact"].all()
    assert service.sizes == [1, 3]
    prompt = prompt_for(server.model(MODELS["anthropic"], price=(0, 1e4)), max_tokens=400)
    eb.run(questions(4), prompt, batch=True, budget=10)
    assert service.sizes[2:] == [4]


def test_replies_that_cost_more_than_the_estimate_end_the_run_within_its_budget(server, service):
    data = [{"question": f"{n}" + "字" * 30} for n in range(9)]  # The stand-in counts 100 tokens.
    exp = eb.run(data, prompt_for(server.model(MODELS["openai"], price=(2e4, 0))), batch=True, budget=3.5)
    assert (spent(exp), Counter(exp.df["status"])) == (pytest.approx(3), {"ok": 3, "not_run": 6})


def interrupted(model, service, **options):
    def interrupt():
        wait_until(lambda: service.jobs)
        _thread.interrupt_main()

    service.is_held = True
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        run(model, **options)
    service.is_held = False


@pytest.mark.parametrize("options", [{"resume": True}, {"resume": True, "batch": False}, {}])
def test_an_interrupt_leaves_the_batch_running_and_the_next_run_collects_it(model, service, capsys, options):
    interrupted(model, service)
    assert "still has 1 batch of 4 requests" in capsys.readouterr().err
    exp = run(model, **options)
    assert (exp.df["exact"].all(), service.sizes, service.ordinary) == (True, [4], [])
    assert spent(exp) == pytest.approx(exp.df["cost"].sum())


def test_an_ordinary_run_waits_for_requests_that_are_in_a_batch(model, service, capsys):
    interrupted(model, service)
    assert run(model, 6, begin=eb.dry_run).new == 2
    exp = run(model, 6, batch=False, name="other")
    assert (sorted(service.ordinary), service.sizes, exp.df["cost"].nunique()) == (["q4", "q5"], [4], 1)
    assert (spent(exp), "waits for it" in capsys.readouterr().err) == (pytest.approx(4 * exp.df["cost"][0]), True)


def test_stop_leaves_a_batch_that_another_job_waits_for(model, service, capsys):
    service.is_held = True
    jobs = [run(model, begin=eb.start, name=name) for name in "ab"]
    wait_until(lambda: all("waiting for" in repr(job) for job in jobs))
    jobs[1].stop()
    assert "still has 1 batch" in capsys.readouterr().err
    service.is_held = False
    assert jobs[0].wait().df["exact"].all()


def test_an_ordinary_run_never_cancels_a_batch_that_it_waits_for(model, service):
    interrupted(model, service)
    service.is_held = True
    for _ in range(2):
        job = run(model, begin=eb.start, batch=False, name="other", resume=True)
        wait_until(lambda job=job: "waiting for" in repr(job))
        job.stop()
    assert [job.status for job in service.jobs.values()] == ["in_progress"]


def test_a_batch_that_the_provider_has_lost_is_given_up_the_second_time(model, service, server):
    interrupted(model, service)
    server.respond = lambda request: refusal(404) if "batch_0" in request.path else service.respond(request)
    with pytest.raises(SetupError, match="does not know the batch batch_0"):
        run(model, resume=True)
    assert (run(model, resume=True).df["exact"].all(), service.sizes) == (True, [4, 4])


@pytest.mark.parametrize(("fault", "gaps"), [("login page", 0), ("cut short", 0), ("damaged", 1)])
def test_results_that_come_damaged_lose_no_other_reply(model, service, server, fault, gaps):
    def respond(request):
        answer = service.respond(request)
        is_download = request.path.endswith(("content", "results"))
        is_first = [one.path for one in server.seen].count(request.path) == 1
        if fault == "login page" and request.method == "GET" and is_first:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        if fault == "cut short" and is_download and is_first:
            return web.Response(text=answer.text[: len(answer.text) // 3])
        return web.Response(text="null\n\n" + answer.text[9:]) if fault == "damaged" and is_download else answer

    server.respond = respond
    assert (Counter(run(model).df["status"])["ok"], service.sizes) == (4 - gaps, [4])


def test_replies_for_cases_that_were_removed_meanwhile_are_paid_and_kept(model, service):
    interrupted(model, service)
    exp = run(model, 2, resume=True)
    assert spent(exp) == pytest.approx(4 * exp.df["cost"][0])
    assert (run(model).df["cached"].all(), service.sizes) == (True, [4])


def test_stop_cancels_the_batch_and_keeps_what_was_billed(model, service):
    service.is_held, service.done_at_cancel = True, 3
    job = run(model, 8, [kind(model)], begin=eb.start)
    wait_until(lambda: "waiting for 1 batch of 8 requests" in repr(job))
    job.stop()
    exp = job.wait()
    assert (Counter(exp.df["status"]), service.sizes) == ({"ok": 3, "not_run": 5}, [8])
    assert spent(exp) == pytest.approx(exp.df["cost"].sum())
    service.is_held = False
    assert run(model, 8, [kind(model)], resume=True).df["judge"].all()
    assert max(Counter(service.billed).values()) == 1


def test_a_cancellation_that_takes_long_is_left_to_a_resume(model, service, monkeypatch, capsys):
    monkeypatch.setattr(runner, "CANCEL_SECONDS", 0.2)
    with monkeypatch.context() as patch:
        patch.setattr(service, "end", lambda *arguments: None)
        job = run(model, begin=eb.start)
        wait_until(lambda: "waiting for" in repr(job))
        job.stop()
    assert "has not finished cancelling 1 batch" in capsys.readouterr().err
    assert (run(model, resume=True).df["exact"].all(), service.sizes) == (True, [4])


def test_two_runs_at_once_share_one_batch_and_one_bill(model, service):
    service.is_held = True
    jobs = [run(model, begin=eb.start, name=name) for name in "ab"]
    wait_until(lambda: all("waiting for" in repr(job) for job in jobs))
    service.is_held = False
    first, second = (job.wait() for job in jobs)
    assert (service.sizes, first.df["exact"].all(), second.df["exact"].all()) == ([4], True, True)
    assert spent(first) + spent(second) == pytest.approx(first.df["cost"].sum())


@pytest.mark.parametrize("was_taken", [False, True])
def test_a_submission_that_gets_no_answer_is_looked_for_before_it_is_sent_again(model, service, server, was_taken):
    def respond(request):
        if request.method == "POST" and request.path.endswith("batches") and not failed:
            failed.append(was_taken and service.respond(request))
            return refusal(502)
        return refusal(503) if request.method == "GET" and len(server.seen) % 5 == 0 else service.respond(request)

    eb.run([{"question": f"other {n}"} for n in range(4)], prompt_for(model), batch=True)  # Of the same size.
    failed = []
    server.respond = respond
    assert run(model).df["exact"].all()
    assert service.sizes == [4, 4]


def test_a_submission_that_is_refused_stops_the_run_and_leaves_nothing_open(model, service, server):
    server.respond = lambda request: refusal(400, "Not for this account.")
    with pytest.raises(SetupError, match="was not accepted.*Not for this account") as caught:
        run(model)
    assert "still has" not in str(caught.value.__notes__)


SCRIPT = """
import sys, evalbench as eb
from evalbench.engine.batches import rounds
rounds.FIRST_WAIT = 0.01
model = eb.Model(sys.argv[1], base_url=sys.argv[2])
data = [{"question": f"q{n}", "expected": f"q{n}"} for n in range(4)]
scorers = [eb.scorers.exact(), eb.scorers.judge("Is it kind?", model=model)]
job = eb.start(data, eb.Prompt("{{ question }}", model=model), scorers, batch=True)
while sys.argv[3] == "exit" and "waiting for" not in repr(job):
    pass
sys.argv[3] == "exit" or job.wait()
"""


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before", "during", "after", "results", "during the judges'", "exit"])
def test_no_request_is_billed_twice_whenever_the_process_dies(model, service, server, moment):
    async def respond(request):
        is_submission = request.method == "POST" and request.path.endswith("batches")
        is_now = {
            "before": True,
            "during": is_submission,
            "after": request.method == "GET",
            "results": request.path.endswith(("content", "results")),
            "during the judges'": is_submission and len(service.jobs) == 1,
        }.get(moment)
        answer = None if moment == "before" else service.respond(request)
        if is_now:
            os.kill(child.pid, signal.SIGKILL)
            await asyncio.to_thread(child.wait)
        return answer or refusal(500)

    server.respond, service.is_held = respond, moment == "exit"
    child = subprocess.Popen([sys.executable, "-c", SCRIPT, model.name, server.url, moment])
    assert child.wait(120) == (0 if moment == "exit" else -signal.SIGKILL)
    server.respond, service.is_held = service.respond, False
    exp = run(model, 4, [kind(model)], resume=True)
    assert (exp.df[["exact", "judge"]].all(axis=None), service.sizes, len(service.billed)) == (True, [4, 4], 8)
    assert (len(eb.history()), spent(exp)) == (1, pytest.approx(2 * exp.df["cost"].sum()))
