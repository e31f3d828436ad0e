"""A task that returns a stream has the stream's text as its output."""

import json

import anthropic
import openai
import pytest
from aiohttp import web

import evalbench as eb
from tests.support.cases import questions

HI = [{"role": "user", "content": "hi"}]
USAGE = {"input_tokens": 3, "output_tokens": 2}


def chunk(delta=None, finish_reason=None, **fields):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, **fields}


def response_event(kind, number, status, **fields):
    response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": status, "output": []}
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return {"type": f"response.{kind}", "sequence_number": number, "response": response | settings | fields}


TEXT = {"type": "output_text", "text": "hello", "annotations": []}
ANSWER = {"type": "message", "id": "a", "status": "completed", "role": "assistant", "content": [TEXT]}
EVENTS = {
    "completions": [
        chunk({"role": "assistant"}),
        chunk({"content": "he"}),
        chunk({"content": "llo"}, "stop"),
        chunk(usage={"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}),
    ],
    "responses": [
        response_event("created", 0, "in_progress"),
        response_event("completed", 1, "completed", output=[ANSWER], usage=USAGE),
    ],
    "messages": [
        {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": USAGE}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "he"}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "llo"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ],
}
CALLS = {
    "chat": lambda client: client.chat.completions.create(model="m", messages=HI, stream=True),
    "chat helper": lambda client: client.chat.completions.stream(model="m", messages=HI),
    "responses": lambda client: client.responses.create(model="m", input="hi", stream=True),
    "responses helper": lambda client: client.responses.stream(model="m", input="hi"),
    "messages": lambda client: client.messages.create(model="m", messages=HI, max_tokens=9, stream=True),
    "messages helper": lambda client: client.messages.stream(model="m", messages=HI, max_tokens=9),
}


def sse(events):
    text = "".join(f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


@pytest.fixture(autouse=True)
def streaming(server):
    server.respond = lambda request: sse(EVENTS[request.path.rpartition("/")[2]])


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("is_async", [False, True])
def test_an_sdks_stream_gives_its_text_and_tokens_once(server, name, is_async):
    if name.startswith("messages"):
        client = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=server.root, api_key="k")
    else:
        client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=server.url, api_key="k")
    wrapped = eb.wrap(client)

    async def from_async_code():
        return CALLS[name](client)

    tasks = {"plain": lambda: CALLS[name](client), "wrapped": lambda: CALLS[name](wrapped), "async": from_async_code}
    df = eb.run(questions(1), tasks).df
    assert df[["output", "input_tokens", "output_tokens"]].values.tolist() == [["hello", 3, 2]] * 3, df["error"]


def test_generators_and_other_iterators(server):
    client = openai.OpenAI(base_url=server.url, api_key="k")

    def chunks():
        yield from CALLS["chat"](client)

    tasks = {
        "chunks": chunks,
        "texts": lambda: (one.choices[0].delta.content for one in CALLS["chat"](client) if one.choices),
        "map": lambda: map(str.lower, "HELLO"),
        "agent": eb.agents.turns(lambda messages: CALLS["chat"](client)),
        "numbers": lambda: iter([1, 2]),
    }
    assert eb.run(questions(1), tasks).df["output"].tolist() == ["hello"] * 4 + [[1, 2]]


@pytest.mark.slow
def test_langchains_chunks(server):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="m", base_url=server.url, api_key="k")
    df = eb.run(questions(1), {"sync": lambda: model.stream("hi"), "async": lambda: model.astream("hi")}).df
    assert df[["output", "output_tokens"]].values.tolist() == [["hello", 2]] * 2


def test_a_stream_that_ends_early_is_an_outage(server):
    server.respond = lambda request: sse(EVENTS["completions"][:2])
    client = openai.OpenAI(base_url=server.url, api_key="k")
    assert eb.run(questions(1), lambda: CALLS["chat"](client)).df["status"][0] == "unavailable"
