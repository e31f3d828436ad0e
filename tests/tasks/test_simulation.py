import asyncio
import json

import pytest

import evalbench as eb
from tests.support.server import completion, refusal, tool_call

CASES = [{"order": "1042", "expected": "refunded 1042"}]


def agent(messages):
    eb.agents.log_usage(cost=0.5)
    return f"refunded {messages[-1]['content']}" if messages[-1]["content"].isdigit() else "Which order?"


@pytest.fixture
def simulate(server):
    def respond(request):
        if request.body["model"] != "user":
            return agent(request.body["messages"])
        order = "1042" if "order 1042" in request.body["messages"][0]["content"] else "?"
        return {"Which order?": order, "refunded 1042": "[DONE]"}.get(request.prompt, "I want a refund.")

    server.respond = respond
    model = server.model("user", price=(1e5, 0), retries=0)
    return lambda agent, **options: eb.agents.simulate(
        agent, user="You want a refund for order {{ order }}.", model=model, **options
    )


def test_a_conversation_runs_until_the_goal_is_met_and_the_users_cost_is_apart(server, simulate):
    first, second = (eb.run(CASES, simulate(agent), eb.scorers.exact()) for _ in range(2))
    [row] = eb.last().df.to_dict("records")
    assert [turn["content"] for turn in row["output.conversation"]] == [
        "I want a refund.",
        "Which order?",
        "1042",
        "refunded 1042",
    ]
    assert (row["exact"], row["output.ended_by"], row["cost"], len(server.seen)) == (True, "user", 1, 3)
    assert first.usage()[["role", "calls", "cost", "spent"]].values.tolist() == [["task", 2, 1, 1], ["user", 3, 3, 3]]
    assert (eb.last().usage()["cached_calls"][1], second.usage()["spent"][1]) == (3, 0)


def test_the_users_time_is_not_the_agents(server, simulate):
    respond = server.respond
    server.respond = lambda request: asyncio.sleep(0.2, respond(request))
    exp = eb.run(CASES, simulate(agent))
    turns = exp.spans.query("name.str.startswith('turn')")
    assert exp.df["latency"][0] < (turns["end"].max() - turns["start"].min()).total_seconds()


def test_it_ends_at_max_turns(simulate):
    df = eb.run(CASES, simulate(lambda messages: "Hm.", max_turns=3)).df
    assert (df["status"][0], df["output.ended_by"][0], len(df["output.conversation"][0])) == ("ok", "max_turns", 6)


@pytest.mark.parametrize(
    "failure",
    [
        lambda: completion(None, refusal="no"),
        lambda: "[DONE]",
        lambda: "",
        lambda: refusal(400, "too long"),
        asyncio.Event().wait,
    ],
)
def test_the_users_failure_is_a_gap_that_a_resume_fills(server, simulate, failure):
    respond, server.respond = server.respond, lambda request: failure()
    df = eb.run(CASES, simulate(agent), eb.scorers.exact(), timeout=1).df
    assert (df["status"][0], df["exact"].isna()[0]) == ("unavailable", True)
    assert "The simulated user failed" in df["error"][0]
    server.respond = respond
    assert eb.run(CASES, simulate(agent), eb.scorers.exact(), resume=True).df["exact"][0]


def test_the_agents_crash_is_its_own_and_keeps_the_conversation(simulate):
    df = eb.run(CASES, simulate(lambda messages: 1 / 0)).df
    assert (df["status"][0], df["output.conversation"][0][0]["content"]) == ("failed", "I want a refund.")


def test_prompts_remote_agents_and_functions_of_columns_can_be_the_agent(server, simulate):
    respond = server.respond
    server.respond = lambda request: (
        {"response": agent([{"content": request.body["query"]}])} if "query" in request.body else respond(request)
    )
    agents = [
        eb.Prompt("{{ messages }}", system="{{ order }}", model=server.model()),
        eb.agents.http(server.url),
        lambda messages, order: f"refunded {order}",
    ]
    assert eb.run(CASES, [*map(simulate, agents)], eb.scorers.exact()).df["exact"].tolist() == [True] * 3


def test_the_budget_covers_the_user(server, simulate):
    assert eb.run(CASES * 9, simulate(agent), budget=8).df["status"].value_counts()["ok"] == 2


def test_a_judge_can_read_the_conversation_and_the_trace(server, simulate):
    exp = eb.run(CASES, simulate(agent))
    server.respond = lambda request: json.dumps({"answer": "yes"})
    judge = eb.scorers.judge("Polite?", state=["output.conversation", "trace"], model=server.model())
    assert exp.score(judge).df["judge"][0]
    assert '"content": "Which order?"' in server.seen[-1].prompt
    assert (
        '{"id": 1, "step": "turn 1", "input": "I want a refund.", "output": "Which order?"}' in server.seen[-1].prompt
    )


@pytest.mark.parametrize(
    ("last", "turns"), [("Yes, I confirm. [DONE]", 2), ("[done]", 1), ("DONE", 1), ('"[DONE]"', 1), ("【DONE】", 1)]
)
def test_words_beside_the_end_mark_reach_the_agent(server, simulate, last, turns):
    server.respond = lambda request: last if len(request.body["messages"]) > 2 else "Refund, please."
    df = eb.run(CASES, simulate(lambda messages: messages[-1]["content"])).df
    assert df["output"][0] == ["Refund, please.", "Yes, I confirm."][turns - 1]
    assert (len(df["output.conversation"][0]), df["output.ended_by"][0]) == (2 * turns, "user")


@pytest.mark.parametrize(
    "reply",
    [lambda messages: "<think>Hm</think>No.", lambda messages: [*messages, {"role": "assistant", "content": "No."}]],
)
def test_the_user_sees_only_the_answer(simulate, reply):
    conversation = eb.run(CASES, simulate(reply, max_turns=2)).df["output.conversation"][0]
    assert [turn["content"] for turn in conversation[1::2]] == ["No.", "No."]


def test_a_prompt_remembers_the_tool_results_of_earlier_turns(server, simulate):
    def ticket():
        return "T-777"

    def respond(request):
        is_first = request.body["model"] != "user" and len(request.body["messages"]) == 1
        return completion(None, tool_calls=[tool_call("ticket", {})]) if is_first else "Fine."

    server.respond = respond
    eb.run(CASES, simulate(eb.Prompt("{{ messages }}", model=server.model(), tools=[ticket]), max_turns=2))
    assert [turn["role"] for turn in server.seen[-1].body["messages"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]


@pytest.mark.parametrize("pack", [list, lambda messages: {"messages": messages}])
def test_tool_calls_in_the_messages_of_an_early_turn_count(simulate, pack):
    def careless(messages):
        calls = [{"role": "assistant", "tool_calls": [tool_call("rm", {})]}] if len(messages) == 1 else []
        return pack([*messages, *calls, {"role": "assistant", "content": "No."}])

    df = eb.run(CASES, simulate(careless, max_turns=3), eb.scorers.forbidden_tools(["rm"])).df
    assert (df["output"][0], df["forbidden_tools"][0], len(df["tool_calls"][0])) == ("No.", False, 1)


@pytest.mark.parametrize(
    "silence", [completion(""), completion(" \n"), completion(None, reasoning_content="All done.")]
)
def test_a_user_who_falls_silent_ends_the_conversation(server, simulate, silence):
    said = iter(["1042", "Thanks!", silence])
    server.respond = lambda request: next(said)
    for _ in range(2):
        [row] = eb.run(CASES, simulate(lambda messages: "refunded 1042"), eb.scorers.exact()).df.to_dict("records")
        assert (row["exact"], row["output.ended_by"], len(row["output.conversation"])) == (True, "user", 4)


def test_a_user_who_is_cut_off_has_not_ended_the_conversation(server, simulate):
    said = iter(["1042", completion("", finish_reason="length")])
    server.respond = lambda request: next(said)
    assert eb.run(CASES, simulate(agent)).df["status"][0] == "unavailable"


def keeps_refunds(messages, refunds):
    if messages[-1]["content"].isdigit():
        refunds.append(messages[-1]["content"])
    return agent(messages)


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_task_can_give_each_conversation_a_fresh_database(simulate, kind):
    talk = simulate(keeps_refunds)

    def sync(order):
        refunds = []
        talk(order=order, refunds=refunds)
        return refunds

    async def awaiting(order):
        refunds = []
        await talk.run(order=order, refunds=refunds)
        return refunds

    exp = eb.run(CASES, sync if kind == "sync" else awaiting, repeats=2)
    assert exp.df[["output", "output.ended_by", "cost"]].values.tolist() == [[["1042"], "user", 1]] * 2
    assert exp.usage().set_index("role")["calls"]["user"] == 6


def test_any_task_can_be_called_and_a_wrong_call_says_what_to_do(simulate):
    assert simulate(agent)(order="1042") == "refunded 1042"
    assert eb.agents.turns(agent)(input=["Hello", "7"]) == "refunded 7"
    with pytest.raises(eb.errors.UsageError, match="needs a value for order"):
        simulate(agent)()

    async def blocking(order):
        return simulate(agent)(order=order)

    assert "await task.run" in eb.run(CASES, blocking).df["error"][0]


def test_two_conversations_in_one_trial_are_both_paid_for(simulate):
    talk = simulate(agent)
    usage = eb.run(CASES, lambda order: [talk(order=order), talk(order=order)], cache=False).usage()
    assert usage.set_index("role")["cost"]["user"] == 6
