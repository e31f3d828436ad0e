"""Real agents against a loopback model."""

import json
import math
from collections import Counter
from dataclasses import make_dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest

import evalbench as eb
from tests.support.server import completion, tool_call

SUM = [{"question": "What is 2 + 3?", "expected_tools": [{"name": "add", "arguments": {"a": 2}}], "expected": "5"}]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture
def model(server):
    def respond(request):
        has_result = any(message["role"] == "tool" for message in request.body["messages"])
        asking = completion(None, finish_reason="tool_calls", tool_calls=[tool_call("add", {"a": 2, "b": 3})])
        return (completion("The sum is 5.") if has_result else asking) | {"model": "gpt-6-luna"}

    server.respond = respond
    return {"model": "gpt-6-luna", "base_url": server.url, "api_key": "none"}


def assert_read(task, *, priced):
    [row] = eb.run(SUM, task, eb.scorers.tool_arguments()).df.to_dict("records")
    assert row["output"] == "The sum is 5.", row["error"]
    assert [(call["name"], call["arguments"], str(call["result"])) for call in row["tool_calls"]] == [
        ("add", {"a": 2, "b": 3}, "5")
    ]
    assert (row["input_tokens"], row["output_tokens"], row["tool_arguments"]) == (20, 10, 1)
    assert (row["cost"] == pytest.approx(7e-6)) == priced


def test_langgraph(model):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    graph = create_agent(ChatOpenAI(**model, use_responses_api=False), [add])
    assert_read(lambda question: graph.invoke({"messages": [("user", question)]}), priced=True)
    assert_read(eb.agents.turns(lambda messages: graph.ainvoke({"messages": messages})), priced=True)
    assert_read(lambda question: graph.invoke({"messages": [("user", question)]}, version="v2"), priced=True)


def one_node(schema, node):
    from langgraph.graph import StateGraph

    return StateGraph(schema).add_node("node", node).set_entry_point("node").compile()


def test_langgraphs_typed_states():
    from langchain_core.messages import AIMessage

    chat = one_node(
        make_dataclass("Chat", [("messages", list), ("topic", str)]), lambda state: {"messages": [AIMessage("5")]}
    )
    row = eb.run(SUM, lambda: chat.invoke({"messages": [], "topic": "sums"}, version="v2")).df.iloc[0]
    assert (row["output"], row["output.topic"]) == ("5", "sums")
    count = one_node(make_dataclass("Count", [("total", int)]), lambda state: {"total": 5})
    assert eb.run(SUM, lambda: count.invoke({"total": 0}, version="v2")).df["output"][0] == {"total": 5}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_graph_that_waits_for_a_person_fails_and_keeps_its_calls(model, version):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_openai import ChatOpenAI
    from langgraph.types import interrupt

    approval = HumanInTheLoopMiddleware({"add": True})
    graph = create_agent(ChatOpenAI(**model, use_responses_api=False), [add], middleware=[approval])
    tasks = {
        "once": lambda question: graph.invoke({"messages": [("user", question)]}, version=version),
        "turns": eb.agents.turns(lambda messages: graph.invoke({"messages": messages}, version=version)),
        "no messages": lambda: one_node(dict, lambda state: interrupt("add?")).invoke({}, version=version),
    }
    df = eb.run(SUM, tasks).df
    assert df["status"].tolist() == ["failed"] * 3
    assert df["error"].str.contains("stopped at an interrupt.*add").all()
    assert df["input_tokens"].tolist()[:2] == [10, 10]


def test_autogen(model):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    async def task(question):
        abilities = dict.fromkeys(["vision", "function_calling", "json_output", "structured_output"], True)
        client = OpenAIChatCompletionClient(**model, model_info=abilities | {"family": "unknown"})
        return await AssistantAgent("adder", client, tools=[add], reflect_on_tool_use=True).run(task=question)

    assert_read(task, priced=False)


@pytest.mark.parametrize("answers_first", [True, False])
def test_autogens_closing_handoff_is_not_the_answer(server, model, answers_first):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.conditions import HandoffTermination
    from autogen_agentchat.teams import Swarm
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    handoff = completion(None, finish_reason="tool_calls", tool_calls=[tool_call("transfer_to_user", {})])
    replies = iter([completion("The sum is 5."), handoff] if answers_first else [handoff])
    server.respond = lambda request: next(replies)

    async def task(question):
        abilities = dict.fromkeys(["vision", "function_calling", "json_output", "structured_output"], True)
        client = OpenAIChatCompletionClient(**model, model_info=abilities | {"family": "unknown"})
        agent = AssistantAgent("adder", client, handoffs=["user"])
        return await Swarm([agent], termination_condition=HandoffTermination("user")).run(task=question)

    [row] = eb.run(SUM, task).df.to_dict("records")
    if answers_first:
        assert row["output"] == "The sum is 5."
    else:
        assert "stopped at a handoff to user" in row["error"]


def test_autogens_task_is_never_its_own_answer():
    from autogen_agentchat.base import TaskResult
    from autogen_agentchat.messages import HandoffMessage, TextMessage

    task = TextMessage(source="user", content="What is 2 + 3?")
    assert eb.agents.final_answer(TaskResult(messages=[task])) is None
    with pytest.raises(eb.errors.AgentError, match="stopped at a handoff"):
        eb.agents.final_answer(TaskResult(messages=[task, HandoffMessage(source="a", target="user", content="Done")]))


def responses_api(request):
    has_result = any(
        item.get("type") == "function_call_output" for item in request.body["input"] if isinstance(item, dict)
    )
    call = {"type": "function_call", "id": "fc", "call_id": "c1", "name": "add", "arguments": '{"a": 2, "b": 3}'}
    text = {"type": "output_text", "text": "The sum is 5.", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    details = {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15} | details
    return {
        "id": "r",
        "object": "response",
        "model": "gpt-6-luna",
        "output": [message if has_result else call],
        "usage": usage,
    }


@pytest.mark.parametrize("wrap", [lambda client: client, eb.wrap], ids=["plain", "wrapped, and not counted twice"])
def test_the_agents_sdk(server, wrap):
    import agents

    server.respond = responses_api
    client = wrap(openai.AsyncOpenAI(base_url=server.url, api_key="none"))
    agent = agents.Agent(
        "adder", model=agents.OpenAIResponsesModel("gpt-6-luna", client), tools=[agents.function_tool(add)]
    )
    assert_read(
        lambda question: agents.Runner.run(agent, question, run_config=agents.RunConfig(tracing_disabled=True)),
        priced=True,
    )


def test_crewai_as_captured_from_the_real_package():
    captured = json.loads((Path(__file__).parents[1] / "fixtures/crewai_result.json").read_text())
    # CrewAI cannot be installed beside openai 3, so its class is rebuilt around what it returned.
    crew_output = type("CrewOutput", (SimpleNamespace,), {"__module__": "crewai.crews.crew_output"})
    assert_read(lambda: crew_output(**captured["result"]), priced=False)


def test_single_replies_from_openai_and_anthropic(server, model):
    import anthropic

    def claude(request):
        content = [
            {"type": "text", "text": "Adding."},
            {"type": "tool_use", "id": "t", "name": "add", "input": {"a": 2}},
        ]
        usage = {"input_tokens": 1, "cache_read_input_tokens": 6, "cache_creation_input_tokens": 3, "output_tokens": 5}
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": "tool_use",
            "usage": usage,
        }

    routes = {"/v1/messages": claude, "/v1/responses": responses_api, "/v1/chat/completions": server.respond}
    server.respond = lambda request: routes[request.path](request)
    ours, theirs = (
        openai.OpenAI(base_url=server.url, api_key="k"),
        anthropic.Anthropic(base_url=server.root, api_key="k"),
    )
    variants = [
        lambda: ours.chat.completions.create(model="m", messages=[]),
        lambda: ours.responses.create(model="m", input=[]),
        lambda: theirs.messages.create(model="m", messages=[], max_tokens=9),
    ]
    df = eb.run(SUM, variants, eb.scorers.tool_arguments()).df
    assert df[["tool_arguments", "input_tokens"]].values.tolist() == [[1, 10]] * 3
    assert df["output"][2] == "Adding."


def test_tau_benchs_tool_calls_are_read(public_data):
    df = eb.run(eb.load(public_data / "tau_bench/gpt-4o-airline.json")[["task_id", "traj"]], eb.recorded("traj")).df
    calls = df["tool_calls"].sum()
    assert (len(calls), len(Counter(call["name"] for call in calls))) == (1164, 14)
    assert all(call["result"] is not None and isinstance(call["arguments"], dict) for call in calls)
    assert df["output"][0] == df["traj"][0]
    assert isinstance(eb.agents.final_answer(df["output"][0]), str)


@pytest.mark.parametrize(
    "own",
    [
        {"type": "response", "id": 7, "text": "hi"},
        {"type": "ai", "content": "essay", "confidence": 0.9},
        {"object": "chat.completion", "id": "x", "choices": []},
        {"tasks_output": [], "raw": "mine"},
        {"messages": [{"type": "ai", "content": "a"}], "more": 1},
        [{"type": "ai", "content": "a"}],
    ],
)
def test_a_users_own_dict_is_saved_whole(own):
    eb.run(SUM, lambda: own)
    assert eb.last().df["output"][0] == own


def test_a_returned_completion_that_refuses_fails_and_its_reasoning_is_no_answer(server):
    client = openai.OpenAI(base_url=server.url, api_key="k")
    replies = {"refuse": completion(None, refusal="no"), "think": completion("<think>4?</think>5")}
    server.respond = lambda request: replies[request.body["model"]]
    tasks = {name: partial(client.chat.completions.create, model=name, messages=[]) for name in replies}
    df = eb.run(SUM, {name: lambda task=task: task() for name, task in tasks.items()}).df
    assert df["status"].tolist() == ["failed", "ok"]
    assert df.loc[1, ["output", "output.reasoning", "input_tokens"]].tolist() == ["5", "4?", 10]


def test_a_tool_that_logs_itself_inside_a_framework_counts_once(model):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        eb.agents.log_tool_call("add", {"a": a, "b": b}, a + b)
        return a + b

    graph = create_agent(ChatOpenAI(**model, use_responses_api=False), [add])
    assert_read(lambda question: graph.invoke({"messages": [("user", question)]}), priced=True)


def test_an_agents_sdk_run_is_priced_request_by_request(server):
    """Together its two requests would pass the size at which a request costs more."""
    import agents

    def large(request):
        reply = responses_api(request)
        return reply | {"usage": reply["usage"] | {"input_tokens": 200_000, "total_tokens": 200_005}}

    server.respond = large
    client = openai.AsyncOpenAI(base_url=server.url, api_key="none")
    agent = agents.Agent(
        "a", model=agents.OpenAIResponsesModel("gpt-6-luna", client), tools=[agents.function_tool(add)]
    )
    exp = eb.run(
        SUM, lambda question: agents.Runner.run(agent, question, run_config=agents.RunConfig(tracing_disabled=True))
    )
    assert exp.spans["kind"].tolist() == ["model", "tool", "model"]
    assert exp.df["cost"][0] == pytest.approx(2 * (200_000 * 0.10 + 5 * 0.50) / 1e6)


# What one reply of `responses_api` costs at each model.
LARGE, SMALL = "gpt-4o", "gpt-4o-mini"
COSTS = {LARGE: (10 * 2.5 + 5 * 10) / 1e6, SMALL: (10 * 0.15 + 5 * 0.6) / 1e6}


def calling_its_tool(request):
    """Asks once for the agent's tool or handoff, if it has one, and otherwise answers."""
    tools = request.body.get("tools")
    has_result = any(item.get("type") == "function_call_output" for item in request.body["input"])
    if has_result or not tools:
        return responses_api(SimpleNamespace(body={"input": [{"type": "function_call_output"}]}))
    reply = responses_api(request)
    reply["output"][0] |= {"name": tools[0]["name"], "arguments": '{"input": "Add them."}'}
    return reply


def sdk_agent(server, model, wrap=lambda client: client, **settings):
    import agents

    client = wrap(openai.AsyncOpenAI(base_url=server.url, api_key="none"))
    return agents.Agent("adder", model=agents.OpenAIResponsesModel(model, client), **settings)


def run_sdk_agent(agent, **settings):
    import agents

    config = agents.RunConfig(tracing_disabled=True, **settings)
    return eb.run(SUM, lambda question: agents.Runner.run(agent, question, run_config=config))


def test_each_side_of_a_handoff_is_priced_at_its_own_model(server):
    server.respond = calling_its_tool
    exp = run_sdk_agent(sdk_agent(server, LARGE, handoffs=[sdk_agent(server, SMALL)]))
    calls = exp.spans.query("kind == 'model'")
    assert dict(zip(calls["name"], calls["cost"], strict=True)) == pytest.approx(COSTS)
    assert exp.df.loc[0, ["output", "cost"]].tolist() == ["The sum is 5.", pytest.approx(sum(COSTS.values()))]


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_call_that_a_handoff_filtered_out_has_a_price_only_if_its_client_is_wrapped(server, is_wrapped):
    from agents.extensions.handoff_filters import remove_all_tools

    server.respond = lambda request: calling_its_tool(request) | {"model": request.body["model"]}
    wrap = eb.wrap if is_wrapped else lambda client: client
    triage = sdk_agent(server, LARGE, wrap, handoffs=[sdk_agent(server, SMALL, wrap)])
    calls = run_sdk_agent(triage, handoff_input_filter=remove_all_tools).spans.query("kind == 'model'")
    assert calls["cost"].tolist() == pytest.approx(
        [COSTS[LARGE] if is_wrapped else math.nan, COSTS[SMALL]], nan_ok=True
    )


def test_a_runs_own_model_is_priced_where_its_replies_name_it(server):
    import agents

    server.respond = lambda request: "5"
    chosen = agents.OpenAIChatCompletionsModel(SMALL, openai.AsyncOpenAI(base_url=server.url, api_key="none"))
    assert run_sdk_agent(sdk_agent(server, LARGE), model=chosen).df["cost"][0] == pytest.approx(COSTS[SMALL])


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_agent_that_is_a_tool_counts_and_has_a_price_only_if_its_client_is_wrapped(server, is_wrapped):
    server.respond = lambda request: calling_its_tool(request) | {"model": request.body["model"]}
    wrap = eb.wrap if is_wrapped else lambda client: client
    tool = sdk_agent(server, LARGE, wrap).as_tool("ask", "Ask the adder.")
    row = run_sdk_agent(sdk_agent(server, SMALL, wrap, tools=[tool])).df.iloc[0]
    assert (len(server.seen), row["input_tokens"], row["output_tokens"]) == (3, 30, 15)
    cost = COSTS[LARGE] + 2 * COSTS[SMALL] if is_wrapped else math.nan
    assert row.get("cost", math.nan) == pytest.approx(cost, nan_ok=True)


def test_an_agents_sdk_run_that_waits_for_approval_fails_and_keeps_its_calls(server):
    import agents

    server.respond = responses_api
    row = run_sdk_agent(sdk_agent(server, SMALL, tools=[agents.function_tool(add, needs_approval=True)])).df.iloc[0]
    assert row["status"] == "failed"
    assert "wait for approval of 'add'" in row["error"]
    assert ([call["name"] for call in row["tool_calls"]], row["cost"]) == (["add"], pytest.approx(COSTS[SMALL]))


def test_an_agents_sdk_run_that_its_provider_paused_fails(server):
    import agents

    class Pausing(agents.OpenAIResponsesModel):
        async def get_response(self, *args, **kwargs):
            response = await super().get_response(*args, **kwargs)
            response.checkpoint_reason = "reasoning_deadline_exceeded"
            return response

    server.respond = calling_its_tool
    model = Pausing(SMALL, openai.AsyncOpenAI(base_url=server.url, api_key="none"))
    row = run_sdk_agent(agents.Agent("adder", model=model)).df.iloc[0]
    assert row["status"] == "failed"
    assert "reasoning_deadline_exceeded" in row["error"]


def test_a_streamed_agents_sdk_run_that_nobody_read_fails(server):
    import agents

    async def task(question):
        config = agents.RunConfig(tracing_disabled=True)
        result = agents.Runner.run_streamed(sdk_agent(server, SMALL), question, run_config=config)
        result.run_loop_task.cancel()  # So that no request outlives the test.
        return result

    row = eb.run(SUM, task).df.iloc[0]
    assert row["status"] == "failed"
    assert "stream_events()" in row["error"]
