import asyncio
import json

import openai
import pydantic
import pytest
from aiohttp import web

import evalbench as eb
from tests.support.cases import questions
from tests.support.server import completion, refusal, tool_call


@pytest.fixture
def client(server):
    return eb.wrap(openai.OpenAI(base_url=server.url, api_key="key"), retries=2)


def messages(question):
    return [{"role": "user", "content": question}]


def run_twice(server, task):
    """The second run's table, having checked that it was free and the same."""
    first = eb.run(questions(2), task).df
    calls = len(server.seen)
    second = eb.run(questions(2), task).df
    assert second["status"].tolist() == ["ok", "ok"], second["error"][0]
    assert (len(server.seen), second["output"].tolist()) == (calls, first["output"].tolist())
    return second


def test_sync_calls_are_cached_and_priced(server, client):
    def task(question):
        return (
            client.chat.completions.create(model="gpt-6-luna", messages=messages(question)).choices[0].message.content
        )

    df = run_twice(server, task)
    assert df["output"].tolist() == ["q0", "q1"]
    assert df["cost"][0] == pytest.approx(3.5e-6)
    assert server.seen[0].headers["Authorization"] == "Bearer key"


def test_async_calls_parse_and_raw_responses(server):
    class City(pydantic.BaseModel):
        name: str

    client = eb.wrap(eb.wrap(openai.AsyncOpenAI(base_url=server.url, api_key="key")))
    server.respond = lambda request: json.dumps({"name": request.prompt})

    async def task(question):
        completions = client.with_options(timeout=30).chat.completions.with_raw_response
        raw = await completions.parse(model="openai/oss", messages=messages(question), response_format=City)
        return raw.parse().choices[0].message.parsed.name

    df = run_twice(server, task)
    assert (df["output"].tolist(), df["input_tokens"].tolist()) == (["q0", "q1"], [10, 10])


def test_the_responses_api(server, client):
    content = [{"type": "output_text", "text": "hello", "annotations": []}]
    server.respond = lambda request: {
        "error": None,
        "output": [{"type": "message", "role": "assistant", "content": content}],
        "usage": {"input_tokens": 7, "output_tokens": 2},
    }
    df = run_twice(server, lambda question: client.responses.create(model="m", input=question).output_text)
    assert (df["output"][0], df["input_tokens"][0]) == ("hello", 7)


def test_a_stream_is_counted_and_replayed(server, client):
    chunks = [
        {"choices": [{"index": 0, "delta": {"content": "he"}}]},
        {"choices": [{"index": 0, "delta": {"content": "llo"}, "finish_reason": "stop"}]},
        {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}},
    ]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    server.respond = lambda request: web.Response(text=events, content_type="text/event-stream")

    def task(question):
        stream = client.chat.completions.create(model="m", messages=messages(question), stream=True)
        return "".join(chunk.choices[0].delta.content for chunk in stream if chunk.choices)

    df = run_twice(server, task)
    assert (df["output"][0], df["output_tokens"][0]) == ("hello", 2)


def test_tool_calls_and_their_results_are_recorded(server, client):
    asking = completion(None, tool_calls=[tool_call("add", {"a": 1})])
    server.respond = lambda request: asking if len(request.body["messages"]) == 1 else "2"

    def agent(question):
        first = client.chat.completions.create(model="m", messages=messages(question)).choices[0].message
        history = [*messages(question), first, {"role": "tool", "tool_call_id": "call_1", "content": "2"}]
        return client.chat.completions.create(model="m", messages=history).choices[0].message.content

    [call] = run_twice(server, agent)["tool_calls"][0]
    assert (call["name"], call["arguments"], call["result"]) == ("add", {"a": 1}, "2")


@pytest.mark.parametrize(
    ("status", "error", "calls"), [(400, openai.BadRequestError, 1), (503, openai.InternalServerError, 3)]
)
def test_errors_are_the_sdks_own_after_one_retry_layer(server, client, status, error, calls):
    server.respond = lambda request: refusal(status)
    with pytest.raises(error):
        client.chat.completions.create(model="m", messages=messages("hi"))
    assert len(server.seen) == calls


def test_other_requests_pass_through(server, client):
    server.respond = lambda request: {"object": "list", "data": [{"id": "m"}]}
    assert [model.id for model in client.models.list()] == ["m"]


def test_the_original_client_is_untouched(server):
    original = openai.OpenAI(base_url=server.url, api_key="key")
    eb.wrap(original).close()
    exp = eb.run(
        questions(1), lambda question: original.chat.completions.create(model="m", messages=messages(question)).id
    )
    assert (exp.df["status"][0], exp.usage()["calls"][0]) == ("ok", 0)


def test_the_clients_own_timeout_is_its_own_error_and_is_retried_as_it_says(server):
    server.respond = lambda request: asyncio.Event().wait()
    client = eb.wrap(openai.OpenAI(base_url=server.url, api_key="key", timeout=0.5, max_retries=1))

    def task(question):
        try:
            return client.chat.completions.create(model="m", messages=messages(question))
        except openai.APITimeoutError:
            return "fallback"

    exp = eb.run(questions(1), task)
    assert (exp.df["output"][0], len(exp.spans), len(server.seen) <= 2) == ("fallback", 2, True)
