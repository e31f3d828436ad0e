"""Hosted models, against a loopback server."""

import asyncio
from pathlib import Path

import genai_prices
import openai
import pydantic
import pytest
from aiohttp import web

import evalbench as eb
from evalbench.errors import ModelError, SetupError, UsageError
from tests.support.cases import questions
from tests.support.server import Server, completion, refusal


def ask(model, count=1, **settings):
    return eb.run(questions(count), eb.Prompt("{{ question }}", model=model, **settings), eb.scorers.exact())


def test_a_hosted_model_end_to_end(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "the-openai-key")
    [row] = ask("openai/gpt-6-luna", max_tokens=9).df.to_dict("records")
    assert (row["output"], row["input_tokens"], row["output_tokens"], row["cached"]) == ("q0", 10, 5, False)
    assert row["cost"] == pytest.approx(10 * 0.10e-6 + 5 * 0.50e-6)
    [request] = server.seen
    assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", "Bearer the-openai-key")
    assert request.body == {
        "model": "gpt-6-luna",
        "messages": [{"role": "user", "content": "q0"}],
        "max_completion_tokens": 9,
    }


@pytest.mark.parametrize(
    ("name", "url", "variable"),
    [
        ("openai/m", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("azure/m", "https://acme.openai.azure.com/openai/v1", "AZURE_OPENAI_API_KEY"),
        ("anthropic/m", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ("gemini/m", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
        ("groq/m", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
        ("mistral/m", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
        ("together/org/m", "https://api.together.xyz/v1", "TOGETHER_API_KEY"),
        ("fireworks/accounts/fireworks/models/m", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
        ("xai/m", "https://api.x.ai/v1", "XAI_API_KEY"),
        ("huggingface/org/m", "https://router.huggingface.co/v1", "HF_TOKEN"),
        ("openrouter/openai/m", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    ],
)
def test_each_provider_has_its_address_and_key(name, url, variable, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://acme.openai.azure.com/")
    monkeypatch.delenv(variable, raising=False)
    model = eb.Model(name)
    with pytest.raises(SetupError, match=f"Set {variable}"):
        model.key()
    monkeypatch.setenv(variable, "a-key")
    assert (model.url(), model.key(), model.id) == (url, "a-key", name.partition("/")[2])


@pytest.mark.parametrize("name", ["my-model", "openai/gpt-6-luna", "anthropic/m", "azure/m", "ollama/m", "vllm/m"])
@pytest.mark.parametrize("key", [None, "given-key"])
def test_nothing_from_the_environment_goes_to_another_host(name, key, server, monkeypatch):
    for variable in (
        "OPENAI_API_KEY",
        "OPENAI_ORG_ID",
        "OPENAI_PROJECT_ID",
        "ANTHROPIC_API_KEY",
        "AZURE_OPENAI_API_KEY",
    ):
        monkeypatch.setenv(variable, "leaked")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: leaked\nauthorization: Bearer leaked")
    eb.chat("hi", model=server.model(name, api_key=key, api="chat"))
    assert "leaked" not in str(server.seen[0].headers)
    assert server.seen[0].headers["Authorization"] == f"Bearer {key or 'none'}"


def test_no_key_reaches_the_store_or_a_parquet_file(server):
    server.respond = lambda request: refusal(400, f"Cannot serve {request.headers['Authorization'][7:]}")

    def hardcoded(question):
        api_key = "written-in-the-source"
        raise ValueError(len(api_key))

    prompt = eb.Prompt("{{ question }}", model=server.model(api_key="given-to-the-model"))
    exp = eb.run(questions(1), [prompt, hardcoded])
    assert "given-to" not in repr(prompt.model) + str(eb.read_parquet(exp.to_parquet("a.parquet")).df.to_dict())
    stored = b"".join(file.read_bytes() for file in Path("store").iterdir())
    assert b"given-to-the-model" not in stored
    assert b"written-in-the-source" not in stored


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [
        (lambda: {"choices": []}, "unavailable", "no answer"),
        (lambda: {"message": "upstream busy"}, "unavailable", "upstream busy"),
        (lambda: {"choices": [{"message": None, "finish_reason": "stop"}]}, "unavailable", "no answer"),
        (lambda: completion("ha", finish_reason="error"), "unavailable", "no answer"),
        (lambda: completion("ha", finish_reason="abort"), "unavailable", "no answer"),
        (lambda: refusal(400, "input length and max_tokens exceed context limit"), "failed", "context limit"),
        (lambda: {"error": {"message": "upstream fell over"}}, "unavailable", "upstream fell over"),
        (lambda: {"error": {"code": 400, "message": "too long"}}, "failed", "too long"),
        (
            lambda: {"choices": [{"error": {"code": 502, "message": "cut"}, "message": {"content": "ha"}}]},
            "unavailable",
            "cut",
        ),
        (
            lambda: web.Response(text="<html>Sign in</html>", content_type="text/html"),
            "unavailable",
            "not answer in JSON",
        ),
        (lambda: completion(None, refusal="I will not"), "failed", "refused: I will not"),
        (lambda: completion(None, finish_reason="content_filter"), "failed", "content filter"),
        (lambda: completion("", finish_reason="length"), "failed", "cut off"),
        (lambda: refusal(400, "maximum context length exceeded"), "failed", "context length"),
        (lambda: {"choices": [None]}, "unavailable", "no answer"),
        (lambda: refusal(403, "input was flagged by moderation"), "failed", "flagged"),
        (lambda: refusal(429, headers={"Retry-After": "3600"}), "unavailable", "429"),
        (lambda: refusal(529, "overloaded"), "unavailable", "overloaded"),
    ],
)
def test_odd_replies(server, reply, status, message):
    server.respond = lambda request: reply()
    [row] = ask(server.model(retries=1)).df.to_dict("records")
    assert row["status"] == status
    assert message in row["error"]
    assert status == "failed" or eb.clear_cache() == 0


def test_empty_content_and_missing_usage_are_still_a_reply(server):
    server.respond = lambda request: completion(None) | {"usage": None}
    [row] = ask(server.model("openai/gpt-6-luna")).df.to_dict("records")
    assert (row["status"], row["output"], row["input_tokens"]) == ("ok", "", None)
    assert row["cost"] != row["cost"]


def test_text_cut_at_the_users_own_limit_is_kept_and_reported(server):
    server.respond = lambda request: completion("q", finish_reason="length")
    exp = ask(server.model(), max_tokens=1)
    assert exp.df["output"][0] == "q"
    assert "1 reply was cut off" in repr(exp)


def test_an_outage_behind_the_users_own_client_is_not_a_wrong_answer(server):
    server.respond = lambda request: refusal(503)
    client = openai.OpenAI(base_url=server.url, api_key="k", max_retries=0)
    exp = eb.run(questions(1), lambda question: client.responses.create(model="m", input=question))
    assert exp.df["status"][0] == "unavailable"


def test_a_server_that_is_gone_leaves_gaps():
    gone = Server()
    gone.close()
    [row] = ask(gone.model()).df.to_dict("records")
    assert row["status"] == "unavailable"
    assert f"Cannot reach test-model at {gone.url}" in row["error"]


def test_an_unknown_model_has_tokens_but_no_cost_until_a_price_is_given(server):
    exp = ask(server.model("my-local-7b"))
    assert exp.df["input_tokens"][0] == 10
    assert exp.df["cost"].isna().all()
    assert exp.usage()[["cost", "spent"]].isna().all(axis=None)
    assert "No price is known for 'my-local-7b'" in repr(exp)
    assert ask(server.model("my-local-7b", price=(1, 2))).df["cost"][0] == pytest.approx(20e-6)


def test_reasoning_tokens_are_counted_once(server):
    details = {"completion_tokens_details": {"reasoning_tokens": 30}, "prompt_tokens_details": None}
    for name, completion_tokens in (("openai/gpt-6-luna", 35), ("xai/grok-4", 5)):
        usage = {"prompt_tokens": 10, "completion_tokens": completion_tokens, "total_tokens": 45} | details
        server.respond = lambda request, usage=usage: completion("a", usage=usage)
        assert ask(server.model(name)).df["output_tokens"][0] == 35


class City(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize(
    "text", ['{"name": "Oslo"}', '```json\n{"name": "Oslo"}\n```', 'Sure [1]! {"name": "Oslo"} Bye']
)
def test_schema_replies_are_read_through_their_wrapping(server, text):
    server.respond = lambda request: text
    assert eb.chat("?", model=server.model(), schema=City) == City(name="Oslo")
    assert server.seen[0].body["response_format"]["json_schema"]["strict"] is True


@pytest.mark.parametrize("text", ['{"name": 5}', "Oslo", '{"wrapper": {"name": "Oslo"}, "more": '])
def test_a_reply_that_misses_the_schema_is_an_error(server, text):
    server.respond = lambda request: text
    with pytest.raises(ModelError, match="does not fit the schema"):
        eb.chat("?", model=server.model(), schema=City)


@pytest.mark.parametrize(
    ("name", "schema", "sent"),
    [
        ("anthropic/m", City, "json_schema"),
        ("anthropic/m", {"type": "object"}, None),
        ("deepseek/m", City, "json_object"),
        ("vllm/m", City, "json_schema"),
    ],
)
def test_a_provider_that_does_not_enforce_a_schema_gets_it_in_the_prompt(server, name, schema, sent):
    server.respond = lambda request: '{"name": "Oslo"}'
    eb.chat("?", model=server.model(name, api="chat"), schema=schema)
    assert '"type": "object"' in server.seen[0].body["messages"][0]["content"]
    assert server.seen[0].body.get("response_format", {}).get("type") == sent


def test_a_wait_in_the_body_of_a_429_is_obeyed(server):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.5s"}]
    throttled = web.json_response([{"error": {"message": "quota exceeded", "details": details}}], status=429)
    server.respond = lambda request: throttled if len(server.seen) == 1 else "q0"
    assert ask(server.model(retries=1)).df["exact"][0]
    assert server.seen[1].at - server.seen[0].at >= 0.5


def test_chat_works_from_async_code_with_or_without_await(server):
    async def blocking(question):
        return eb.chat(question, model=server.model())

    async def awaiting(question):
        return await eb.achat(question, model=server.model())

    assert eb.run(questions(3), [blocking, awaiting], eb.scorers.exact()).df["exact"].all()
    assert asyncio.run(awaiting("alone")) == "alone"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: eb.Model("gpt-6-luna"), "needs a provider"),
        (lambda: eb.Model("opnai/gpt-6-luna"), "Did you mean 'openai'"),
        (lambda: eb.Model("m", base_url="localhost:8000"), "must start with http"),
        (lambda: eb.Prompt("x", model="openai/m", api_key="k"), "belongs to the model"),
    ],
)
def test_mistakes_in_a_model_are_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()


@pytest.mark.parametrize(
    "reply",
    [
        completion("<think>Paris or Lyon?</think>Lyon"),
        completion("Paris or Lyon?</think>\n\nLyon"),
        completion("Lyon", reasoning_content="Paris or Lyon?"),
        completion("Lyon", reasoning="Paris or Lyon?"),
        completion([{"type": "thinking", "thinking": "Paris or Lyon?"}, {"type": "text", "text": "Lyon"}]),
    ],
)
def test_reasoning_is_kept_apart_and_never_scored(server, reply):
    server.respond = lambda request: reply
    eb.run([{"expected": "Paris", "q": "?"}], eb.Prompt("{{ q }}", model=server.model()), eb.scorers.contains())
    [row] = eb.last().df.to_dict("records")
    assert (row["output"], row["output.reasoning"], row["contains"]) == ("Lyon", "Paris or Lyon?", False)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [(completion("", reasoning_content="q0"), "stop"), (completion("<think>q0", finish_reason="length"), "length")],
)
def test_reasoning_alone_is_visibly_no_answer(server, reply, reason):
    server.respond = lambda request: reply
    [row] = ask(server.model()).df.to_dict("records")
    assert (row["status"], row["output.reasoning"], row["output.finish_reason"]) == ("failed", "q0", reason)
    assert "gave no answer" in row["error"]
    assert f"finish reason: {reason}" in row["error"]


def test_a_call_that_is_never_answered_is_a_gap_that_a_resume_fills(server):
    server.respond = lambda request: asyncio.Event().wait()
    arguments = (questions(1), eb.Prompt("{{ question }}", model=server.model()), eb.scorers.exact())
    assert eb.run(*arguments, timeout=0.3).df["status"][0] == "unavailable"
    server.respond = lambda request: request.prompt
    assert eb.run(*arguments, resume=True).df["exact"][0]


def test_a_task_that_never_stops_calling_is_still_its_own_failure(server):
    def task():
        while True:
            eb.chat("again", model=server.model())

    assert eb.run(questions(1), task, timeout=2, cache=False).df["status"][0] == "failed"


def test_cache_reads_and_writes_and_the_service_tier_are_priced(server):
    details = {"cached_tokens": 600, "cache_write_tokens": 100}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": details}
    server.respond = lambda request: completion("a", usage=usage) | {"service_tier": request.body.get("service_tier")}
    assert ask(server.model(price=(1, 2, 0.1, 1.25))).df["cost"][0] == pytest.approx((300 + 20 + 60 + 125) / 1e6)
    assert ask(server.model(price=(1, 2))).df["cost"][0] == pytest.approx(1020 / 1e6)
    listed = genai_prices.Usage(input_tokens=1000, output_tokens=10, cache_read_tokens=600, cache_write_tokens=100)
    standard, flex = (
        ask(server.model("openai/gpt-6-luna"), service_tier=tier).df["cost"][0] for tier in ("default", "flex")
    )
    assert standard == pytest.approx(float(genai_prices.calc_price(listed, "gpt-6-luna").total_price))
    assert flex == pytest.approx(standard / 2)


def test_extra_headers_and_queries_are_sent_as_such_and_not_saved(server):
    extras = {
        "extra_headers": {"Helicone-Auth": "hush-1"},
        "extra_query": {"code": "hush-2"},
        "extra_body": {"k": "hush-3"},
    }
    ask(eb.Model("m", base_url=f"{server.url}?sig=hush-4"), **extras)
    [request] = server.seen
    assert (request.headers["Helicone-Auth"], request.body["k"]) == ("hush-1", "hush-3")
    assert (request.path, dict(request.raw.query)) == ("/v1/chat/completions", {"sig": "hush-4", "code": "hush-2"})
    assert not any(b"hush" in file.read_bytes() for file in Path("store").iterdir())
