"""Where one service departs from what the others do."""

import itertools

import boto3
import botocore.config
import pytest
from aiohttp import web
from google import genai

import evalbench as eb
from evalbench.errors import SetupError
from tests.support.cases import questions
from tests.support.protocols import reply
from tests.support.server import completion, refusal


def ask(model, count=1, **settings):
    return eb.run(questions(count), eb.Prompt("{{ question }}", model=model, **settings))


def said(text, **fields):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **fields}


def quota(id):
    details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": id}]}]
    return refusal(429, details=details)


@pytest.mark.parametrize(
    "spent",
    [
        lambda: refusal(429, type="enforced_spend_limit_reached_error"),
        lambda: quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"),
    ],
)
def test_a_spent_quota_stops_the_run_at_once(server, spent):
    server.respond = lambda request: spent()
    with pytest.raises(SetupError, match="out of credit or quota"):
        ask(server.model())
    assert len(server.seen) == 1


def test_a_quota_for_each_minute_is_waited_for(server):
    server.respond = lambda request: "hi" if server.seen[1:] else quota("GenerateRequestsPerMinutePerProjectPerModel")
    assert ask(server.model()).df["output"][0] == "hi"


def test_a_server_can_say_that_a_retry_is_useless(server):
    server.respond = lambda request: refusal(503, headers={"x-should-retry": "false"})
    assert (ask(server.model()).df["status"][0], len(server.seen)) == ("unavailable", 1)


@pytest.mark.parametrize(
    "choice",
    [
        {"finish_reason": "content_filter: PROHIBITED_CONTENT"},
        {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL", "message": {"role": "assistant"}},
    ],
)
def test_a_blocked_choice_fails_its_trial_and_is_not_retried(server, choice):
    server.respond = lambda request: completion("") | {"choices": [choice]}
    assert (ask(server.model()).df["status"][0], len(server.seen)) == ("failed", 1)


def test_commentary_is_not_part_of_the_answer(server):
    output = [said("Lima, I think.", phase="commentary"), said("Lima", phase="final_answer")]
    server.respond = lambda request: reply(request) | {"output": output}
    df = ask(server.model(api="responses")).df
    assert (df["output"][0], df["output.reasoning"][0]) == ("Lima", "Lima, I think.")


def test_a_tool_that_the_provider_ran_is_recorded_and_not_run_again(server):
    def add(a: int, b: int):
        return a + b

    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "Peru"}}
    server.respond = lambda request: reply(request) | {"output": [search, said("Lima")]}
    df = ask(server.model(api="responses"), tools=[add, {"type": "web_search"}]).df
    assert (df["output"][0], df["output.finish_reason"][0], len(server.seen)) == ("Lima", "stop", 1)
    assert [(call["name"], call["error"]) for call in df["tool_calls"][0]] == [("web_search", None)]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_key_that_is_a_function_is_asked_for_before_each_attempt_and_never_saved(server, is_async):
    numbers = itertools.count()

    def token():
        return f"entra-token-{next(numbers)}"

    async def async_token():
        return token()

    server.respond = lambda request: request.headers["Authorization"] if server.seen[1:] else refusal(503)
    model = server.model("azure/prod", api_key=async_token if is_async else token)
    ask(model)
    assert [request.headers["Authorization"] for request in server.seen] == [f"Bearer entra-token-{n}" for n in (0, 1)]
    assert eb.load_experiment(eb.last().id).df["output"][0] == "Bearer [redacted]"
    assert ask(model).df["cached"][0]


@pytest.mark.parametrize(("key", "message"), [(lambda: 1 / 0, "raised ZeroDivisionError"), (object, "returned a obj")])
def test_a_key_function_that_fails_stops_the_run(server, key, message):
    with pytest.raises(SetupError, match=message):
        ask(server.model(api_key=key))


def test_ollama_is_told_the_schema_that_it_only_enforces(server):
    server.respond = lambda request: completion("{}", usage={"prompt_tokens": 90, "completion_tokens": 1})
    eb.chat("?", model=server.model("ollama/m"), schema={"type": "object", "description": "A city"})
    assert "A city" in server.seen[0].body["messages"][0]["content"]


def test_a_prompt_that_ollama_shortened_fails_its_trial(server):
    data = [{"question": "word " * 50}, {"question": "short"}]
    df = eb.run(data, eb.Prompt("{{ question }}", model=server.model("ollama/m"))).df
    assert df["status"].tolist() == ["failed", "ok"]
    assert "read only 10 tokens of 50 words" in df["error"][0]


@pytest.mark.parametrize(("status", "expected"), [(503, "unavailable"), (400, "failed")])
def test_an_outage_in_googles_or_amazons_sdk_leaves_a_gap(server, status, expected):
    server.respond = lambda request: web.json_response({"error": {"code": status, "message": "no"}}, status=status)
    google = genai.Client(api_key="k", http_options={"base_url": server.root})
    bedrock = boto3.client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=server.root,
        aws_access_key_id="id",
        aws_secret_access_key="secret",
        config=botocore.config.Config(retries={"total_max_attempts": 1}),
    )
    tasks = {
        "google": lambda question: google.models.generate_content(model="m", contents=question),
        "bedrock": lambda question: bedrock.converse(modelId="m", messages=[]),
    }
    assert eb.run(questions(1), tasks).df["status"].tolist() == [expected] * 2
