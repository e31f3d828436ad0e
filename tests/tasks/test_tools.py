import asyncio
import threading
from functools import partial
from typing import Literal

import pydantic
import pytest

import evalbench as eb
from evalbench.errors import ResumeError, UsageError
from tests.support.cases import questions
from tests.support.protocols import picture, reply
from tests.support.server import completion, refusal, tool_call


def calling(server, *calls):
    """A model that makes these calls, and then answers with what it was told."""

    def respond(request):
        told = [turn["content"] for turn in request.body["messages"] if turn["role"] == "tool"]
        return " | ".join(told) if told else reply(request, calls=calls)

    server.respond = respond
    return server.model(retries=0)


def run(model, *tools, **options):
    return eb.run(questions(1), eb.Prompt("{{ question }}", model=model, tools=tools), **options)


class Address(pydantic.BaseModel):
    city: str


def ship(to: Address, speed: Literal["slow", "fast"] = "slow", copy: int = 1, account: str = "") -> str:
    """Send a parcel.

    Args:
        to: Where it goes.
    """
    return f"{to.city} {speed} {copy + 1} {account}"


def test_the_schema_comes_from_the_signature_and_arguments_are_converted(server):
    exp = run(calling(server, ("ship", {"to": {"city": "Oslo"}, "copy": "2"})), partial(ship, account="mine"))
    [tool] = server.seen[0].body["tools"]
    schema = tool["function"]["parameters"]
    assert (tool["function"]["description"], schema["properties"]["to"]["description"]) == (
        "Send a parcel.",
        "Where it goes.",
    )
    assert (list(schema["properties"]), schema["required"]) == (["to", "speed", "copy"], ["to"])
    assert exp.df["output"][0] == "Oslo slow 3 mine"


def test_sync_and_async_calls_run_side_by_side_with_their_own_steps_inside(server):
    both = threading.Barrier(2, timeout=60)

    def first():
        with eb.step("inside"):
            return both.wait() >= 0

    async def second():
        return await asyncio.to_thread(both.wait) >= 0

    exp = run(calling(server, ("first", {}), ("second", {})), first, second)
    spans = exp.spans.set_index("name")
    assert exp.df["output"][0] == "true | true"
    assert spans["parent"]["inside"] == spans["span"]["first"]
    assert spans["start"]["second"] < spans["end"]["first"]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("half", {"n": 0}), "ZeroDivisionError"),
        (("half", {"n": "x"}), "valid integer"),
        (("halv", {}), "Did you mean 'half'"),
    ],
)
def test_an_error_goes_back_to_the_model(server, call, told):
    def half(n: int):
        return 1 / n

    [row] = run(calling(server, call), half).df.to_dict("records")
    assert row["status"] == "ok"
    assert told in row["output"]
    assert told in row["tool_calls"][0]["error"]


def test_an_outage_inside_a_tool_is_a_gap_and_not_a_message(server):
    def ask():
        return eb.chat("inner", model=model)

    model, respond = calling(server, ("ask", {})), server.respond
    server.respond = lambda request: refusal(503) if request.prompt == "inner" else respond(request)
    assert run(model, ask).df["status"][0] == "unavailable"


def test_the_step_limit_fails_the_trial_and_runs_no_tool_in_vain(server):
    ran = []

    def again():
        ran.append(1)

    server.respond = lambda request: reply(request, calls=[("again", {})])
    df = eb.run(questions(1), eb.Prompt("{{ question }}", model=server.model(), tools=[again], max_steps=3)).df
    assert (df["status"][0], len(server.seen), len(ran)) == ("failed", 3, 2)
    assert "limit of 3 steps" in df["error"][0]


def test_model_calls_are_cached_and_tools_are_not(server):
    stock = iter([5, 5, 4])

    def count():
        return next(stock)

    model = calling(server, ("count", {}))
    assert [run(model, count).df["output"][0] for _ in range(3)] == ["5", "5", "4"]
    assert len(server.seen) == 3


def test_a_tool_may_return_an_image(server):
    def look():
        return eb.Media(picture())

    run(calling(server, ("look", {})), look)
    assert server.seen[1].body["messages"][-1]["content"][1]["image_url"]["url"] == look().as_url()


def test_a_resume_notices_a_changed_tool_and_a_dry_run_calls_none(server):
    def tool(result):
        def count():
            return result

        return count

    model = calling(server, ("count", {}))
    run(model, tool(1))
    with pytest.raises(ResumeError, match="result has changed"):
        run(model, tool(2), resume=True)
    assert eb.dry_run(questions(1), eb.Prompt("{{ question }}", model=model, tools=[ship])).unknown == ["prompt"]


def test_definitions_alone_are_sent_and_run_nothing(server):
    definition = {"type": "function", "function": {"name": "count"}}
    df = run(calling(server, ("count", {})), definition).df
    assert (len(server.seen), df["status"][0], df["tool_calls"][0][0]["name"]) == (1, "ok", "count")


def needs_a_lock(lock: threading.Thread):
    pass


@pytest.mark.parametrize(
    ("tools", "message"),
    [([lambda: 1], "with a name"), ([ship, ship], "same name"), (ship, "a list"), ([needs_a_lock], "cannot fill")],
)
def test_mistakes_are_named_at_once(tools, message):
    with pytest.raises(UsageError, match=message):
        eb.Prompt("hi", model="openai/m", tools=tools)


def test_a_forced_call_is_forced_once_and_an_edited_tool_stops_a_resume(server):
    def grow(answer):
        def look():
            return answer

        prompt = eb.Prompt("{{ q }}", model=server.model(), tools=[look], tool_choice="required")
        return eb.run([{"q": "?"}], prompt, resume=True).df["output"][0]

    server.respond = lambda request: (
        completion(None, tool_calls=[tool_call("look", {})]) if "tool_choice" in request.body else request.prompt
    )
    assert (grow("a"), len(server.seen)) == ("a", 2)
    with pytest.raises(eb.errors.ResumeError, match="answer has changed"):
        grow("b")


def test_a_dry_run_does_not_put_tools_at_no_cost(server):
    def look(): ...

    estimate = eb.dry_run([{"q": "?"}], eb.Prompt("{{ q }}", model=server.model(), tools=[look]))
    assert (repr(estimate)[:20], estimate.unknown, server.seen) == ("The cost is unknown.", ["prompt"], [])
