"""One prompt on every protocol. Each request is checked against the types in its maker's SDK, as boto3 does itself."""

import json
import sys

import anthropic
import openai
import pydantic
import pytest
from aiohttp import web
from google import genai

import evalbench as eb
from evalbench.errors import SetupError, UsageError
from tests.support.cases import questions
from tests.support.protocols import APIS, model_for, picture, reply
from tests.support.server import completion, refusal

REQUEST_TYPES = {
    "chat": openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming,
    "responses": openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming,
    "messages": anthropic.types.beta.message_create_params.MessageCreateParamsNonStreaming,
}
PDF = b"%PDF-1.4\n%%EOF"
WAV = b"RIFF\x24\x00\x00\x00WAVEfmt " + bytes(32)


class Total(pydantic.BaseModel):
    total: int = pydantic.Field(ge=0)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def assert_valid(api, body):
    def read_all(value):  # pydantic checks an iterable only as it is read.
        if isinstance(value, dict):
            return {key: read_all(item) for key, item in value.items()}
        return [*map(read_all, value)] if hasattr(value, "__iter__") and not isinstance(value, str) else value

    if api == "gemini":
        for content in body["contents"]:
            genai.types.Content.model_validate(content)
        genai.types.GenerateContentConfig.model_validate(body["generationConfig"] | {"tools": body.get("tools")})
    if api not in REQUEST_TYPES:
        return
    body = {name: value for name, value in body.items() if name != "stream"}
    adapter = pydantic.TypeAdapter(REQUEST_TYPES[api])
    checked = read_all(adapter.validate_python(body))
    for tool, sent in zip(checked.get("tools", ()), body.get("tools", ()), strict=True):
        if "input_schema" in tool:  # Its type lists only some of JSON Schema's keywords.
            tool["input_schema"] = sent["input_schema"] | tool["input_schema"]
    assert checked == body


@pytest.mark.parametrize("api", APIS)
def test_one_prompt_with_everything(server, api):
    def respond(request):
        if len(server.seen) == 1:
            return reply(request, calls=[("add", {"a": 1, "b": 2}), ("add", {"a": 3, "b": 4})], reasoning="Sums first.")
        return reply(request, '{"total": 10}', reasoning="3 and 7.")

    server.respond = respond
    model = model_for(server, api, price=(10, 100, 1, 10))
    options = {"system": "Be exact.", "schema": Total, "tools": [add], "reasoning_effort": "low", "max_tokens": 50}
    data = [{"scan": eb.Media(picture()), "file": eb.Media(PDF)}]
    for _ in range(2):
        [row] = eb.run(data, eb.Prompt("Sum {{ scan }} and {{ file }}", model=model, **options)).df.to_dict("records")
        assert (row["output"], row["output.reasoning"], row["output.finish_reason"]) == (
            {"total": 10},
            "3 and 7.",
            "stop",
        )
        assert [call["result"] for call in row["tool_calls"]] == [3, 7]
        assert row["cost"] == pytest.approx(2 * (30 * 10 + 20 * 100 + 60 + 10 * 10) / 1e6)
    first, second = (request.body for request in server.seen)
    assert_valid(api, first)
    sent = json.dumps(first).replace("-", "+").replace("_", "/")  # Gemini has its own base 64.
    for part in ("Be exact.", data[0]["scan"].base64(), data[0]["file"].base64(), "total", ": 50", "Add two"):
        assert part in sent
    assert '"low"' in sent or "thinkingConfig" in sent
    signature = "c2VhbGVk" if api == "gemini" else "sealed"
    assert (signature in json.dumps(second), "native" in json.dumps(second)) == (api != "chat", False)
    assert first.get("store") is (False if api == "responses" else None)
    if api == "messages":
        assert_valid(api, second)
        assert [block["content"][0]["text"] for block in second["messages"][2]["content"]] == ["3", "7"]


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_is_cut_off_says_so_in_the_same_words(server, api):
    server.respond = lambda request: reply(request, "half", cut_off=True)
    exp = eb.run(questions(1), eb.Prompt("{{ question }}", model=model_for(server, api)))
    assert exp.df.loc[0, ["output", "output.finish_reason"]].tolist() == ["half", "length"]
    tokens = exp.spans.loc[0, ["input_tokens", "cache_read_tokens", "cache_write_tokens"]].tolist()
    assert tokens == [100, 60, 0 if api == "gemini" else 10]


@pytest.mark.parametrize("api", APIS)
def test_a_200_with_no_answer_is_an_outage(server, api):
    server.respond = lambda request: {"message": "upstream busy"}
    assert (
        eb.run(questions(1), eb.Prompt("{{ question }}", model=model_for(server, api, retries=0))).df["status"][0]
        == "unavailable"
    )


@pytest.mark.parametrize(
    ("first", "then"), [("messages", "chat"), ("responses", "messages"), ("chat", "responses"), ("converse", "gemini")]
)
def test_a_conversation_can_move_to_another_protocol(server, first, then):
    server.respond = lambda request: reply(request, "Adding.", [("add", {"a": 1})], "Hm.")
    asking = eb.chat("sum", model=model_for(server, first))
    turns = [
        {"role": "user", "content": "sum"},
        asking.message,
        {"role": "tool", "tool_call_id": "call_0", "content": "1"},
    ]
    eb.chat(turns, model=model_for(server, then))
    assert_valid(then, server.seen[1].body)
    assert json.dumps(server.seen[1].body).count("call_0") == 2


@pytest.mark.parametrize(
    ("name", "options", "path"),
    [
        ("openai/gpt-6-luna", {}, "chat/completions"),
        ("openai/gpt-6-luna", {"tools": [add]}, "responses"),
        ("openai/gpt-6-luna", {"tools": [add], "reasoning_effort": "none"}, "chat/completions"),
        ("openai/gpt-4.1", {"tools": [add]}, "chat/completions"),
        ("openai/gpt-5.5-pro", {}, "responses"),
        ("azure/prod", {"tools": [add]}, "responses"),
        ("azure/support-pro", {}, "chat/completions"),
        ("anthropic/claude", {}, "messages"),
        ("vllm/gpt-6-luna", {"tools": [add]}, "chat/completions"),
    ],
)
def test_the_default_protocol(server, name, options, path):
    server.respond = lambda request: reply(request, "hi")
    assert eb.Prompt("hi", model=server.model(name), **options)() == "hi"
    assert server.seen[0].path == f"/v1/{path}"


def test_anthropics_key_goes_to_its_own_address_alone(server, monkeypatch):
    server.respond = lambda request: reply(request, "hi")
    for name in ("API_KEY", "AUTH_TOKEN"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", "its-own-key")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: its-own-team")
    eb.chat("hi", model=server.model("anthropic/m"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.root)
    eb.chat("hi", model="anthropic/m")
    elsewhere, home = server.seen
    assert "its-own" not in str(elsewhere.headers)
    assert (home.path, home.headers["x-api-key"], "anthropic-version" in home.headers) == (
        "/v1/messages",
        "its-own-key",
        True,
    )


def test_what_a_protocol_cannot_do_is_refused_before_any_call(server, monkeypatch):
    listen = [{"role": "user", "content": ["What is this?", eb.Media(WAV)]}]
    for api in ("responses", "messages"):
        with pytest.raises(SetupError, match="take no sound"):
            eb.chat(listen, model=server.model(api=api))
    with pytest.raises(UsageError, match="api is 'chat', "):
        server.model(api="completions")
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(SetupError, match='needs the "anthropic" extra'):
        eb.run(questions(1), eb.Prompt("{{ question }}", model=server.model("anthropic/m")))
    assert server.seen == []
    server.respond = lambda request: "a beep"
    eb.chat(listen, model=server.model())
    assert_valid("chat", server.seen[0].body)


@pytest.mark.parametrize("stream", [False, True])
def test_a_wrapped_anthropic_client_is_cached_and_counted_once(server, stream):
    def task(question):
        request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": question}]}
        if not stream:
            return client.messages.create(**request)
        with client.messages.stream(**request) as streamed:
            return streamed.get_final_message()

    server.respond = lambda request: reply(request, "hi", [("add", {"a": 1})])
    client = eb.wrap(anthropic.Anthropic(base_url=server.root, api_key="k"))
    for _ in range(2):
        [row] = eb.run(questions(1), task).df.to_dict("records")
        assert (row["output"], row["input_tokens"], row["output_tokens"]) == ("hi", 100, 20), row["error"]
        assert [call["arguments"] for call in row["tool_calls"]] == [{"a": 1}]
    assert len(server.seen) == 1


def test_streamed_tool_calls_with_no_index_stay_apart(server):
    pieces = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    chunk = {"choices": [{"delta": {"tool_calls": pieces}, "finish_reason": "tool_calls"}]}
    server.respond = lambda request: web.Response(
        text=f"data: {json.dumps(chunk)}\n\n", content_type="text/event-stream"
    )
    client = eb.wrap(openai.OpenAI(base_url=server.url, api_key="k"))
    exp = eb.run(questions(1), lambda: len(list(client.chat.completions.create(model="m", messages=[], stream=True))))
    assert [call["name"] for call in exp.df["tool_calls"][0]] == ["a", "b"]


def test_a_content_filter_with_its_cause_behind_it_fails_the_trial(server):
    server.respond = lambda request: completion("", finish_reason="content_filter: PROHIBITED_CONTENT")
    assert "content filter" in eb.run(questions(1), eb.Prompt("{{ question }}", model=server.model())).df["error"][0]


def test_json_mode_verbosity_and_an_images_detail_are_translated(server):
    content = [{"type": "image_url", "image_url": {"url": "https://example.invalid/a.png", "detail": "low"}}]
    server.respond = lambda request: refusal(413)
    options = {"response_format": {"type": "json_object"}, "verbosity": "low"}
    for api in ("responses", "messages"):
        with pytest.raises(eb.errors.ModelError):
            eb.chat([{"role": "user", "content": content}], model=model_for(server, api), **options)
    responses, messages = (request.body for request in server.seen)
    assert responses["text"] == {"format": {"type": "json_object"}, "verbosity": "low"}
    assert responses["input"][0]["content"][0]["detail"] == "low"
    assert "JSON object" in json.dumps(messages["system"])
