"""What a provider's error means for a trial, the run and the budget."""

import asyncio
import json
import time

import openai
import pytest
from aiohttp import web

import evalbench as eb
from evalbench.errors import SetupError
from tests.support.cases import questions, wait_until
from tests.support.server import completion, refusal

WORDS = "billing quota temperature thinking.budget_tokens insufficient_quota API key flagged safety too long"


def ask(model, count=1, **options):
    return eb.run(questions(count), eb.Prompt("{{ question }}", model=model), eb.scorers.exact(), **options)


def statuses(exp):
    return exp.df["status"].tolist()


@pytest.mark.parametrize("status", [400, 403, 413, 422])
@pytest.mark.parametrize("concurrency", [1, 16])
def test_words_in_a_rejection_fail_only_its_case(server, status, concurrency):
    server.respond = lambda request: refusal(status, WORDS) if request.prompt == "q0" else request.prompt
    assert statuses(ask(server.model(), 4, concurrency=concurrency)) == ["failed", "ok", "ok", "ok"]
    assert len(server.seen) == 4


@pytest.mark.parametrize("status", [408, 409, 429, 503])
def test_words_in_an_outage_do_not_keep_it_from_being_retried(server, status):
    server.respond = lambda request: refusal(status, WORDS) if len(server.seen) == 1 else request.prompt
    assert statuses(ask(server.model())) == ["ok"]


@pytest.mark.parametrize(
    "reply",
    [
        lambda: refusal(401, "This key has been flagged."),
        lambda: refusal(402, "no credit"),
        lambda: refusal(403, type="permission_error"),
        lambda: refusal(404, "There is no model content-safety."),
        lambda: refusal(501, "not implemented"),
        lambda: refusal(400, code="unsupported_parameter"),
        lambda: web.json_response([{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}], status=400),
        lambda: refusal(429, type="insufficient_quota"),
        lambda: refusal(429, code="project_spend_limit_exceeded"),
        lambda: refusal(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        lambda: {"error": {"code": 402, "message": "no credit"}},
    ],
)
def test_a_status_or_code_that_is_about_the_setup_stops_the_run_at_once(server, reply):
    server.respond = lambda request: reply()
    with pytest.raises(SetupError):
        ask(server.model(), 5, concurrency=1)
    assert (len(server.seen), set(statuses(eb.last()))) == (1, {"not_run"})


@pytest.mark.parametrize(
    "reply",
    [
        lambda: refusal(400, code="context_length_exceeded"),
        lambda: refusal(400, code="content_filter"),
        lambda: refusal(403, code=403, metadata={"flagged_input": "q"}),
        lambda: refusal(413),
    ],
)
def test_a_status_or_code_that_is_about_the_input_fails_each_trial(server, reply):
    server.respond = lambda request: reply()
    assert statuses(ask(server.model(), 3)) == ["failed"] * 3


@pytest.mark.parametrize(("status", "most_calls"), [(400, 16), (403, 16), (422, 16), (500, 32)])
def test_the_same_rejection_of_every_request_stops_the_run_after_one_round(server, status, most_calls):
    server.respond = lambda request: refusal(status, "Etwas stimmt nicht.")
    with pytest.raises(SetupError, match="Etwas stimmt nicht"):
        ask(server.model(retries=1), 200)
    assert len(server.seen) <= most_calls
    assert set(statuses(eb.last())) == {"not_run"}


def test_credit_that_runs_out_with_no_code_stops_the_run_and_fails_no_case(server):
    server.respond = lambda request: request.prompt if len(server.seen) <= 30 else refusal(400, "Balance too low.")
    with pytest.raises(SetupError, match="Balance too low"):
        ask(server.model(), 100)
    assert eb.last().df["status"].value_counts().to_dict() == {"ok": 30, "not_run": 70}
    server.respond = lambda request: request.prompt
    assert ask(server.model(), 100, resume=True).df["exact"].all()


@pytest.mark.parametrize("rejected", [range(5), range(10, 35), range(35, 40)])
def test_a_block_of_rejected_cases_fails_only_those_also_on_a_rerun(server, rejected):
    server.respond = lambda request: refusal(400, "Nein.") if int(request.prompt[1:]) in rejected else request.prompt
    for _ in range(2):
        exp = ask(server.model(price=(1e4, 0)), 40)
        assert statuses(exp) == ["failed" if case in rejected else "ok" for case in range(40)]
        answered = [seen for seen in server.seen if int(seen.prompt[1:]) not in rejected]
        # An answer that arrives in the middle of the block leads to another check.
        assert len(answered) <= 40 - len(rejected) + 4
        assert exp.usage()["spent"][0] == pytest.approx(0.1 * len(answered))
        server.seen.clear()


def test_the_first_rejections_wait_for_workers_that_are_slower_to_send(server):
    server.respond = lambda request: refusal(400, "Nein.") if request.prompt < "q2" else request.prompt

    def task(question):
        if question == "q2":
            wait_until(lambda: len(server.seen) == 2)
            time.sleep(0.05)
        return eb.chat(question, model=server.model())

    assert statuses(eb.run(questions(3), task)) == ["failed", "failed", "ok"]


def test_a_lone_rejection_waits_for_the_next_request_of_another_worker(server):
    server.respond = lambda request: "Fine." if len(server.seen) <= 2 else refusal(400, "No credit.")
    prompt = eb.Prompt("q{{ n }}", model=server.model())

    async def task(n):
        while n >= 2 and len(server.seen) < n:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1 if n >= 2 else 0)
        return await prompt.run(n=n)

    with pytest.raises(SetupError, match="No credit"):
        eb.run({"n": range(4)}, task, concurrency=2)
    assert "failed" not in statuses(eb.last())


def test_a_404_in_the_users_own_client_is_told_by_its_path(server):
    server.respond = lambda request: refusal(404, "No such model file.")
    client = openai.OpenAI(base_url=server.url, api_key="k")
    assert statuses(eb.run(questions(1), lambda: client.files.retrieve("f"))) == ["failed"]
    server.respond = lambda request: refusal(404, "Nicht gefunden.")
    with pytest.raises(SetupError):
        eb.run(questions(1), lambda: client.responses.create(model="m", input="hi"))


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", {"choices": [{"message": {"role": "assistant", "content": ""}, "finish_reason": None}]}),
        ("chat", {"choices": [{"message": {}}], "usage": {"prompt_tokens": 0, "completion_tokens": 0}}),
        ("messages", {"content": [], "stop_reason": None}),
        ("responses", {"output": []}),
        ("responses", {"output": [], "status": "in_progress"}),
        ("responses", {"output": [], "status": "queued"}),
    ],
)
def test_a_blank_reply_is_an_outage_and_is_not_cached(server, api, reply):
    server.respond = lambda request: reply
    assert statuses(ask(server.model(api=api, retries=1))) == ["unavailable"]
    assert (len(server.seen), eb.clear_cache()) == (2, 0)


async def break_off(request):
    response = web.StreamResponse(headers={"Content-Length": "500"})
    await response.prepare(request.raw)
    await response.write(b'{"choices": ')
    request.raw.transport.close()
    return response


@pytest.mark.parametrize(
    "respond",
    [
        lambda request: completion("ha", finish_reason="error"),
        lambda request: completion("ha") | {"error": {"message": "upstream fell over"}},
        lambda request: web.json_response(text=json.dumps(completion("ha"))[:-9]),
        break_off,
    ],
)
def test_every_attempt_is_reserved_and_counted(server, respond):
    server.respond = lambda request: request.prompt if request.prompt == "q0" else respond(request)
    exp = ask(server.model(price=(1e4, 0)), 20, budget=0.35)
    assert (len(server.seen), exp.usage()["spent"][0]) == (3, pytest.approx(0.3))
    assert "failed" not in statuses(exp)


def test_an_attempt_that_was_turned_away_costs_nothing(server):
    server.respond = lambda request: refusal(503) if len(server.seen) < 4 else request.prompt
    exp = ask(server.model(price=(1e4, 0)), budget=0.1)
    assert (statuses(exp), exp.usage()["spent"][0]) == (["ok"], pytest.approx(0.1))
