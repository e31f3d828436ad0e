"""Results of real pydantic-ai runs."""

import pytest
from pydantic import BaseModel
from pydantic_ai import ApprovalRequired, BinaryContent, CallDeferred, DeferredToolRequests, ModelRetry, RunContext

import evalbench as eb
from tests.support.pydantic_ai import COST, adder

SUM = [{"question": "What is 2 + 3?"}]


def run(task):
    exp = eb.run(SUM, task)
    [row] = exp.df.to_dict("records")
    assert row["status"] == "ok", row["error"]
    return exp, row


@pytest.mark.parametrize("wrap", [lambda client: client, eb.wrap], ids=["plain", "wrapped"])
def test_output_tool_calls_and_usage(server, wrap):
    agent = adder(server, wrap=wrap, instructions="Be brief.")
    exp, row = run(lambda question: agent.run([question, BinaryContent(b"abc", media_type="image/png")]))
    assert (row["output"], row["input_tokens"], row["output_tokens"]) == ("The sum is 5.", 20, 10)
    assert row["cost"] == pytest.approx(2 * COST)
    [call] = row["tool_calls"]
    assert (call["name"], call["arguments"], str(call["result"])) == ("add", {"a": 2, "b": 3}, "5")
    first, second = exp.spans.query("kind == 'model'").itertuples()
    assert [message.role for message in second.input] == ["system", "user", "assistant", "tool"]
    assert (first.finish_reason, first.cache_read_tokens, len(first.input[1].parts)) == ("tool_calls", 4, 2)


def test_a_structured_output_is_no_tool_call(server):
    class Sum(BaseModel):
        total: int

    agent = adder(server, output_type=Sum)
    _, row = run(lambda question: agent.run_sync(question))
    assert (row["output"], [call["name"] for call in row["tool_calls"]]) == ({"total": 5}, ["add"])


def test_history_is_not_paid_again_and_a_retry_is_a_failed_call(server):
    def add(a: int, b: int):
        raise ModelRetry("too hard")

    earlier, agent = adder(server).run_sync("Hello").all_messages(), adder(server, tools=[add])
    _, row = run(lambda question: agent.run(question, message_history=earlier))
    assert (row["input_tokens"], [call["error"] for call in row["tool_calls"]]) == (20, ["too hard"])


@pytest.mark.parametrize("wrap", [lambda client: client, eb.wrap], ids=["plain", "wrapped"])
def test_a_delegates_usage_counts_once(server, wrap):
    async def add(context: RunContext, a: int, b: int):
        return (await delegate.run("Add them", usage=context.usage)).output

    delegate, agent = adder(server, wrap=wrap), adder(server, wrap=wrap, tools=[add])
    _, row = run(lambda question: agent.run(question))
    assert (row["input_tokens"], row["output_tokens"], len(server.seen)) == (40, 20, 4)


@pytest.mark.parametrize(("pause", "awaited"), [(ApprovalRequired, "approval"), (CallDeferred, "the result")])
def test_a_run_that_waits_for_a_tool_call_fails_and_keeps_its_calls(server, pause, awaited):
    def add(a: int, b: int):
        raise pause

    agent = adder(server, tools=[add], output_type=[str, DeferredToolRequests])
    row = eb.run(SUM, lambda question: agent.run(question)).df.iloc[0]
    assert row["status"] == "failed"
    assert f"wait for {awaited} of 'add'" in row["error"]
    assert ([call["name"] for call in row["tool_calls"]], row["cost"]) == (["add"], pytest.approx(COST))
