import json
from pathlib import Path

import pytest
from aiohttp import web

import evalbench as eb
from evalbench.errors import SetupError

ONE = [{"question": "hi", "settings": {"user": "u1"}}]
TWO_TURNS = [{"question": ["hi", "more"]}]


def trial(agent, data=ONE):
    return eb.run(data, agent).df.iloc[0]


def steps(row):
    return [(call["name"], call["arguments"], call["result"], call["error"]) for call in row["tool_calls"]]


def lines(*events):
    return web.Response(text="\n".join(json.dumps({"type": kind, "data": data}) for kind, data in events))


def sse(*events):
    return web.Response(text="event: ping\n\n" + "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events))


def test_evalviews_json_shape(server):
    server.respond = lambda request: {
        "output": "hello",
        "steps": [
            {"tool": "a", "parameters": {"x": 1}, "output": 2, "cost": 0.25},
            {"name": "b", "success": False, "error": "no", "cost": 0.5},
        ],
        "metadata": {"tokens": {"input": 10, "output": 5, "cached": 4}},
    }
    for _ in range(2):
        row = trial(eb.agents.http(server.url, context="settings", headers={"X-Key": "a-private-header"}))
    assert row[["output", "input_tokens", "cost"]].tolist() == ["hello", 14, 0.75]
    assert steps(row) == [("a", {"x": 1}, 2, None), ("b", {}, None, "no")]
    assert [seen.body for seen in server.seen] == [
        {"query": "hi", "context": {"user": "u1"}, "enable_tracing": True}
    ] * 2
    assert not any(b"a-private-header" in file.read_bytes() for file in Path("store").iterdir())


def test_evalviews_json_lines(server):
    server.respond = lambda request: lines(
        ("tool_call", {"name": "a", "args": {"x": 1}}),
        ("tool_result", {"result": 2, "success": True}),
        ("usage", {"input_tokens": 3, "output_tokens": 1}),
        ("token", {"token": "hel"}),
        ("token", {"token": "lo"}),
        ("usage", {"input_tokens": 4, "output_tokens": 1}),
    )
    row = trial(eb.agents.http(server.url, stream=True))
    assert (row["output"], row["input_tokens"], steps(row)) == ("hello", 7, [("a", {"x": 1}, 2, None)])


def test_ones_own_mapping(server):
    server.respond = lambda request: {"data": [{"reply": request.body["text"].upper(), "used": ["search"]}]}
    agent = eb.agents.http(
        server.url,
        request=lambda query, context: {"text": query},
        answer="data.0.reply",
        tool_calls=lambda reply: reply["data"][0]["used"],
    )
    row = trial(agent)
    assert (row["output"], steps(row)[0][0]) == ("HI", "search")


@pytest.mark.parametrize(
    ("agent", "reply", "message"),
    [
        (eb.agents.http, lambda: {"error": "out of memory", "response": ""}, "out of memory"),
        (eb.agents.http, lambda: {"success": False, "message": "refused"}, "refused"),
        (eb.agents.http, lambda: {"text": "hello"}, "no answer under.*'text'"),
        (eb.agents.http, lambda: web.Response(text="<html>"), "not answer in JSON"),
        (eb.agents.http, lambda: web.Response(status=500, text="crashed"), "500: crashed"),
        (
            lambda url: eb.agents.http(url, stream=True),
            lambda: lines(("token", {"token": "a"}), ("error", {"message": "cut"})),
            "cut",
        ),
        (eb.agents.dify, lambda: sse({"event": "error", "message": "too long"}), "too long"),
        (eb.agents.dify, lambda: sse({"event": "message", "answer": "half"}), "ended before"),
    ],
)
def test_errors_fail_the_trial_and_are_not_retried(server, agent, reply, message):
    server.respond = lambda request: reply()
    df = eb.run(ONE, agent(server.url)).df
    assert (df["status"][0], len(server.seen)) == ("failed", 1)
    assert df["error"].str.contains(message)[0]


def test_throttling_is_retried_and_a_wrong_address_stops_the_run(server):
    server.respond = lambda request: web.Response(status=429) if len(server.seen) == 1 else {"answer": "ok"}
    assert trial(eb.agents.http(server.url))["output"] == "ok"
    server.respond = lambda request: web.Response(status=404)
    with pytest.raises(SetupError, match="404"):
        trial(eb.agents.http(server.url))


def test_several_turns_over_http(server):
    server.respond = lambda request: {"answer": f"re {request.body['query']}", "steps": [request.body["query"]]}
    row = trial(eb.agents.http(server.url), TWO_TURNS)
    first, second = (seen.body["context"] for seen in server.seen)
    assert first["session_id"] == second["session_id"]
    assert [message["content"] for message in second["messages"]] == ["hi", "re hi"]
    assert (row["output"], [step[0] for step in steps(row)]) == ("re more", ["hi", "more"])


def test_a_langgraph_thread_that_may_not_be_deleted_keeps_its_answer(server):
    replies = {"POST": {"messages": [{"type": "ai", "content": "done"}]}, "GET": {}, "DELETE": web.Response(status=403)}
    server.respond = lambda request: replies[request.method]
    assert trial(eb.agents.langgraph(server.root))["output"] == "done"
    assert [seen.method for seen in server.seen] == list(replies)


def test_a_dify_agent_and_workflow(server):
    thought = {"event": "agent_thought", "id": "t", "tool": "a;b", "tool_input": '{"a": {"x": 1}, "b": {}}'}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_price": "0.5", "currency": "USD"}
    server.respond = lambda request: sse(
        thought,
        thought | {"observation": '{"a": "one", "b": "two"}'},
        {"event": "agent_message", "answer": "wrong", "conversation_id": "c1"},
        {"event": "message_replace", "answer": "right"},
        {"event": "message_end", "metadata": {"usage": usage}},
    )
    row = trial(eb.agents.dify(server.url, api_key="app-key"), TWO_TURNS)
    assert (row["output"], row["cost"], steps(row)[:2]) == (
        "right",
        1,
        [("a", {"x": 1}, "one", None), ("b", {}, "two", None)],
    )
    assert [(seen.body["conversation_id"], seen.headers["Authorization"]) for seen in server.seen] == [
        ("", "Bearer app-key"),
        ("c1", "Bearer app-key"),
    ]

    server.respond = lambda request: sse(
        {"event": "node_finished", "data": {"node_type": "tool", "title": "search", "inputs": {}, "outputs": "x"}},
        {
            "event": "workflow_finished",
            "data": {"status": "succeeded", "outputs": {"text": request.body["inputs"]["topic"]}},
        },
    )
    row = trial(eb.agents.dify(server.url, workflow="topic"))
    assert (row["output"], steps(row)) == ("hi", [("search", {}, "x", None)])


@pytest.mark.parametrize(
    "reply",
    [
        lambda: web.json_response({"code": "provider_quota_exceeded", "message": "Your quota is spent."}, status=400),
        lambda: sse({"event": "error", "status": 400, "code": "provider_quota_exceeded", "message": "No quota."}),
    ],
)
def test_difys_spent_quota_stops_the_run_and_fails_no_case(server, reply):
    server.respond = lambda request: reply()
    agent, data = eb.agents.dify(server.url), [{"question": str(number)} for number in range(5)]
    with pytest.raises(SetupError, match="quota"):
        eb.run(data, agent, name="dify", concurrency=1)
    assert len(server.seen) == 1
    server.respond = lambda request: {"answer": "ok", "metadata": {}}
    assert eb.run(data, agent, name="dify", resume=True).df["output"].tolist() == ["ok"] * 5


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (
            lambda: web.json_response({"code": "invalid_param", "message": "app_unavailable is no number"}, status=400),
            "failed",
        ),
        (lambda: sse({"event": "error", "status": 429, "code": "rate_limit_error", "message": "Wait."}), "unavailable"),
    ],
)
def test_difys_other_errors_end_one_trial(server, reply, status):
    server.respond = lambda request: reply()
    assert (trial(eb.agents.dify(server.url))["status"], len(server.seen)) == (status, 1)


@pytest.mark.parametrize(
    "pieces",
    [
        [("agent_message", "It is "), ("agent_message", "5."), ("message", "It is 5.")],
        [("agent_message", "It is "), ("agent_message", "5."), ("message", "")],
        [("message", "It is "), ("message", "5.")],
    ],
    ids=["an agent's closing message", "an empty one", "a chat app's pieces"],
)
def test_a_dify_answer_is_read_once(server, pieces):
    events = [{"event": kind, "answer": text} for kind, text in pieces]
    server.respond = lambda request: sse(*events, {"event": "message_end"})
    assert trial(eb.agents.dify(server.url))["output"] == "It is 5."


@pytest.mark.parametrize("pause", ["human_input_required", "workflow_paused"])
def test_a_dify_app_that_waits_for_a_person_fails(server, pause):
    events = [{"event": "message", "answer": "One moment."}, {"event": pause, "data": {}}, {"event": "message_end"}]
    server.respond = lambda request: sse(*events)
    row = trial(eb.agents.dify(server.url))
    assert row["status"] == "failed"
    assert "wait for a person" in row["error"]


def test_a_graphs_state_that_comes_over_http_with_an_interrupt_fails(server):
    state = {"messages": [{"type": "ai", "content": "One moment."}], "__interrupt__": [{"value": "Refund it?"}]}
    server.respond = lambda request: state
    row = trial(eb.agents.http(server.url))
    assert row["status"] == "failed"
    assert "Refund it?" in row["error"]


def test_a_simulated_user_stays_in_one_dify_conversation(server):
    def respond(request):
        if "query" in request.body:
            return {"answer": f"in {request.body['conversation_id']!r}", "conversation_id": "c1", "metadata": {}}
        return "hi"

    server.respond = respond
    row = trial(eb.agents.simulate(eb.agents.dify(server.url), user="You chat.", model=server.model(), max_turns=2))
    assert [turn["content"] for turn in row["output.conversation"]] == ["hi", "in ''", "hi", "in 'c1'"]


def test_the_tool_calls_of_a_dify_agent_node(server):
    def log(label, data, status="success", error=None):
        return {"event": "agent_log", "data": {"label": label, "status": status, "data": data, "error": error}}

    called = {"tool_call_name": "a", "tool_call_input": {"x": 1}, "tool_response": "one"}
    server.respond = lambda request: sse(
        log("CALL a", {}, "start"),
        log("CALL a", {"output": called}),
        log("ROUND 1", {"output": {"tool_responses": [called]}}),
        {"event": "node_finished", "data": {"node_type": "tool", "title": "b", "inputs": {}, "outputs": "two"}},
        log("CALL c", {"tool_name": "c", "tool_call_args": {"y": 2}, "output": "three"}),
        log("CALL d", {"tool_name": "d", "tool_args": '{"z": 3}'}, "error", "down"),
        {"event": "workflow_finished", "data": {"status": "succeeded", "outputs": {"text": "done"}}},
    )
    assert steps(trial(eb.agents.dify(server.url, workflow="topic"))) == [
        ("a", {"x": 1}, "one", None),
        ("b", {}, "two", None),
        ("c", {"y": 2}, "three", None),
        ("d", {"z": 3}, None, "down"),
    ]


@pytest.mark.parametrize(
    "reply",
    [
        {"steps": [{"toolName": "refund"}]},
        {"steps": [{"action": "refund"}]},
        {"toolCalls": [{"name": "refund"}]},
        {"intermediate_steps": [[{"tool": "refund", "tool_input": {}}, "done"]]},
    ],
)
def test_other_spellings_of_a_tool_call(server, reply):
    server.respond = lambda request: {"response": "ok"} | reply
    assert steps(trial(eb.agents.http(server.url)))[0][0] == "refund"


def test_what_cannot_be_read_fails_the_trial(server):
    server.respond = lambda request: {"response": "ok", "steps": [{"did": "refund"}]}
    assert "names no tool" in trial(eb.agents.http(server.url))["error"]
    for text in ('data: {"type": "error"}\n\n', "<!DOCTYPE html>Sign in"):
        server.respond = lambda request: web.Response(text=text)  # noqa: B023
        assert "not JSON lines" in trial(eb.agents.http(server.url, stream=True))["error"]


def test_an_echoed_key_is_not_kept(server):
    server.respond = lambda request: {"response": "application/json hunter2hunter2"}
    headers = {"Authorization": "Bearer hunter2hunter2", "Accept": "application/json"}
    assert trial(eb.agents.http(server.url, headers=headers))["output"] == "application/json [redacted]"
