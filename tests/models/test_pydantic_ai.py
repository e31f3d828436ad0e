"""Anthropic, Gemini, Vertex and Bedrock, with their real SDKs against a stand-in."""

import json
import subprocess
import sys

import genai_prices
import pydantic
import pytest
from aiohttp import web

import evalbench as eb
from evalbench.errors import SetupError
from tests.support.cases import questions
from tests.support.protocols import (
    aws_stream,
    claude_events,
    claude_message,
    claude_reply,
    converse_events,
    converse_reply,
    event_stream,
    gemini_reply,
    model_for,
    reply,
)
from tests.support.server import refusal

SDK_APIS = ["messages", "gemini", "converse"]


@pytest.fixture(autouse=True)
def answering(server):
    server.respond = lambda request: reply(request, "hi")


def ask(model, count=1, **settings):
    return eb.run(questions(count), eb.Prompt("{{ question }}", model=model, **settings))


def claude(server, name="claude-sonnet-5"):
    return server.model(f"anthropic/{name}")


def text(words):
    return {"type": "text", "text": words}


def add(a: int, b: int):
    return a + b


@pytest.mark.parametrize("api", SDK_APIS)
def test_retries_and_the_cache_are_ours(server, api):
    server.respond = lambda request: refusal(503)
    assert ask(model_for(server, api, retries=2)).df["status"][0] == "unavailable"
    assert len(server.seen) == 3
    server.respond = lambda request: reply(request, "hi")
    first, second = (ask(model_for(server, api)).df for _ in range(2))
    assert (len(server.seen), second["cached"][0], second["output"][0]) == (4, True, "hi")
    assert second["cost"][0] == first["cost"][0] > 0


@pytest.mark.parametrize("api", SDK_APIS)
def test_the_budget_is_ours(server, api):
    model = model_for(server, api, price=(0, 50_000))
    exp = eb.run(questions(9), eb.Prompt("{{ question }}", model=model), budget=3.5)
    assert (exp.df["cost"].sum(), len(server.seen)) == (3, 3)


@pytest.mark.parametrize("api", SDK_APIS)
@pytest.mark.parametrize(("status", "message"), [(401, "401"), (404, "404"), (400, "accepts none")])
def test_what_would_fail_every_call_stops_the_run(server, api, status, message):
    server.respond = lambda request: web.json_response({"error": {"code": status}, "message": "no"}, status=status)
    with pytest.raises(SetupError, match=message):
        ask(model_for(server, api), 5)


@pytest.mark.parametrize("api", SDK_APIS)
def test_a_server_that_is_down_leaves_gaps(server, api):
    model = model_for(server, api, retries=0)
    server.respond = lambda request: request.raw.transport.close() or "unsent"
    assert ask(model).df["status"][0] == "unavailable"


@pytest.mark.parametrize("api", SDK_APIS)
def test_no_credential_from_the_environment_goes_to_another_host(server, api, monkeypatch):
    variables = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY", "GOOGLE_API_KEY", "AWS_ACCESS_KEY_ID"]
    for name in [*variables, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"]:
        monkeypatch.setenv(name, "leaked")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: leaked")
    assert eb.chat("hi", model=model_for(server, api, headers={"X-Own": "mine"})) == "hi"
    assert ("leaked" in str(server.seen[0].headers), server.seen[0].headers["X-Own"]) == (False, "mine")


@pytest.mark.parametrize(
    ("name", "variables", "path", "credential"),
    [
        ("anthropic/claude-haiku-4-5", {"ANTHROPIC_AUTH_TOKEN": "token"}, "/v1/messages", "Bearer token"),
        (
            "gemini/gemini-2.5-flash",
            {"GEMINI_API_KEY": "key"},
            "/v1beta/models/gemini-2.5-flash:generateContent",
            "key",
        ),
        ("bedrock/amazon.nova-lite-v1:0", {"AWS_BEARER_TOKEN_BEDROCK": "token"}, "v1:0/converse", "Bearer token"),
        (
            "bedrock/amazon.nova-lite-v1:0",
            {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"},
            "/model/amazon.nova-lite-v1:0/converse",
            "AWS4-HMAC-SHA256 Credential=id/",
        ),
    ],
)
def test_each_provider_is_reached_with_its_sdks_variables(server, monkeypatch, name, variables, path, credential):
    addresses = dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"])
    for variable, value in (addresses | variables).items():
        monkeypatch.setenv(variable, value or server.root)
    assert ask(name).df["cost"][0] > 0
    [request] = server.seen
    assert request.path.endswith(path)
    assert request.headers.get("x-goog-api-key", request.headers.get("Authorization")).startswith(credential)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("gemini-2.5-flash", "google/models/gemini-2.5-flash:generateContent"),
        ("claude-sonnet-4-5", "anthropic/models/claude-sonnet-4-5:streamRawPredict"),
    ],
)
def test_vertex_serves_gemini_and_claude(server, monkeypatch, name, path):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme")
    df = ask(eb.Model(f"vertex/{name}", base_url=server.root, api_key=lambda: "access-token")).df
    [request] = server.seen
    assert request.path.endswith(f"/projects/acme/locations/global/publishers/{path}")
    assert (df["output"][0], df["cost"][0] > 0, request.headers["Authorization"]) == ("hi", True, "Bearer access-token")


def test_claude_may_think_for_as_long_as_it_can_and_long_replies_are_streamed(server):
    ask(claude(server))
    assert (server.seen[0].body["max_tokens"], server.seen[0].body["stream"]) == (128_000, True)


@pytest.mark.parametrize(
    ("name", "effort", "thinking"),
    [
        ("claude-sonnet-5", "none", "disabled"),
        ("claude-sonnet-5", "low", "adaptive"),
        ("claude-haiku-4-5", "low", "enabled"),
    ],
)
def test_an_effort_is_sent_as_the_model_takes_it(server, name, effort, thinking):
    ask(claude(server, name), reasoning_effort=effort)
    assert server.seen[0].body["thinking"]["type"] == thinking


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("api", "settings", "message"),
    [
        ("messages", {"seed": 1}, "does not take 'seed'"),
        ("messages", {"temperature": 0.2, "reasoning_effort": "low"}, "does not take 'temperature'"),
        ("gemini", {"reasoning_effort": "lots"}, "is one of 'none'"),
        ("gemini", {"user": "me"}, "takes no parameter 'user'"),
        ("messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "cannot be sent"),
    ],
)
def test_a_setting_that_would_be_dropped_is_refused_before_the_run(server, api, settings, message):
    with pytest.raises(SetupError, match=message):
        ask(model_for(server, api), **settings)
    assert (server.seen, len(eb.history())) == ([], 0)


def test_other_parameters_and_cache_marks_reach_anthropic(server):
    mark = {"cache_control": {"type": "ephemeral"}}
    messages = [{"role": role, "content": [text(role) | mark]} for role in ("system", "user")]
    eb.chat(messages, model=claude(server), stop="END", metadata={"user_id": "7"}, extra_query={"team": "a"})
    [request] = server.seen
    body = request.body
    assert (body["stop_sequences"], body["metadata"], request.raw.query["team"]) == (["END"], {"user_id": "7"}, "a")
    assert "cache_control" in body["system"][0].keys() & body["messages"][0]["content"][0].keys()


def test_a_paused_turn_goes_on_and_the_providers_tool_is_not_run_as_ours(server):
    search = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "Peru"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}

    def respond(request):
        if len(server.seen) == 1:
            return claude_reply(request, [text("I will search."), search], stop_reason="pause_turn")
        return claude_reply(request, [found, text("Lima")])

    server.respond = respond
    own = {"type": "web_search_20250305", "name": "web_search", "max_uses": 2}
    df = ask(claude(server), tools=[add, own]).df
    first, second = (request.body for request in server.seen)
    assert (df["output"][0], [call["name"] for call in df["tool_calls"][0]]) == ("Lima", ["web_search"])
    assert [(tool["name"], tool.get("max_uses")) for tool in first["tools"]] == [("add", None), ("web_search", 2)]
    assert second["messages"][-1]["content"][-1]["id"] == "srv_1"


def test_no_tool_runs_after_the_schema_could_not_be_enforced(server):
    ran = []

    def look(at: str):
        ran.append(at)

    call = {"type": "tool_use", "id": "1", "name": "look", "input": {"at": "x"}}
    server.respond = lambda request: claude_reply(request, [call], stop_reason="schema_enforcement_failed")
    assert (ask(claude(server), tools=[look]).df["status"][0], ran) == ("failed", [])


def test_a_temperature_reaches_the_claude_models_that_have_one(server):
    ask(claude(server, "claude-haiku-4-5"), temperature=0)
    assert (server.seen[0].body["temperature"], server.seen[0].headers["anthropic-version"]) == (0, "2023-06-01")
    with pytest.raises(SetupError, match="does not take 'temperature'"), pytest.warns(UserWarning, match="Sampling"):
        ask(claude(server), temperature=0)


@pytest.mark.parametrize("api", ["messages", "converse"])
@pytest.mark.parametrize("ends_in_error", [False, True])
def test_a_stream_that_breaks_off_is_an_outage_that_counts_as_spent(server, api, ends_in_error):
    def respond(request):
        if api == "converse":
            events = list(converse_events(converse_reply("The answer is", [], None, False)))[:2]
            return aws_stream(events, "modelStreamErrorException" if ends_in_error else None)
        events = list(claude_events(claude_message("claude-sonnet-4-6", [text("The answer is")])))[:3]
        if ends_in_error:
            events.append({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
        return event_stream(events)

    server.respond = respond
    exp = ask(model_for(server, api, retries=1))
    assert (exp.df["status"][0], len(server.seen), exp.usage()["spent"].sum() > 0) == ("unavailable", 2, True)


def test_a_refusal_gives_its_reason(server):
    details = {"type": "refusal", "category": "cyber", "explanation": "It asks for malware."}
    server.respond = lambda request: claude_reply(request, [], stop_reason="refusal", stop_details=details)
    assert "refused: It asks for malware." in ask(claude(server)).df["error"][0]


@pytest.mark.parametrize("max_tokens", [None, 100])
def test_thinking_is_counted_and_fast_mode_costs_more(server, max_tokens):
    usage = {"speed": "fast", "output_tokens_details": {"thinking_tokens": 15}}
    server.respond = lambda request: claude_reply(request, [text("hi")], usage=usage)
    [span] = ask(claude(server, "claude-opus-5"), max_tokens=max_tokens).spans.to_dict("records")
    tokens = genai_prices.Usage(input_tokens=100, output_tokens=20, cache_read_tokens=60, cache_write_tokens=10)
    usual = genai_prices.calc_price(tokens, "claude-opus-5").total_price
    assert (span["reasoning_tokens"], span["cost"]) == (15, pytest.approx(2 * float(usual)))


def test_optional_fields_stay_optional_for_claude(server):
    fields = {f"field_{number}": {"type": "string"} for number in range(17)}
    server.respond = lambda request: reply(request, '{"field_3": "x"}')
    assert eb.chat("?", model=claude(server), schema={"type": "object", "properties": fields}) == {"field_3": "x"}
    assert "null" not in json.dumps(server.seen[0].body["output_config"]["format"])


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        pydantic.create_model("Wide", **{f"field_{number}": (str | None, None) for number in range(30)}),
    ],
)
def test_a_schema_that_claude_cannot_enforce_goes_in_the_prompt(server, schema):
    server.respond = lambda request: reply(request, "{}")
    eb.chat("?", model=claude(server), schema=schema)
    body = server.seen[0].body
    assert ("output_config" in body, '\\"type\\": \\"object\\"' in json.dumps(body["system"])) == (False, True)


@pytest.mark.parametrize("api", SDK_APIS)
def test_a_schema_may_be_a_list(server, api):
    server.respond = lambda request: reply(request, '{"value": [1, 2]}')
    assert eb.chat("?", model=model_for(server, api), schema={"type": "array", "items": {"type": "integer"}}) == [1, 2]


@pytest.mark.parametrize(
    "answer",
    [
        {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}},
        {"candidates": [{"finishReason": "SAFETY"}]},
        gemini_reply(finishReason="MALFORMED_FUNCTION_CALL"),
    ],
)
def test_what_gemini_withholds_fails_its_trial_once(server, answer):
    server.respond = lambda request: answer
    assert (ask(model_for(server, "gemini")).df["status"][0], len(server.seen)) == ("failed", 1)


def test_importing_and_the_thin_path_leave_pydantic_ai_alone(server):
    code = f"import sys, evalbench as eb; eb.chat('hi', model=eb.Model('m', base_url={server.url!r}))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'pydantic_ai' not in sys.modules"], check=True)
