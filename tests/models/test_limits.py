import asyncio
from itertools import pairwise

import pytest

import evalbench as eb
from tests.support.cases import questions
from tests.support.server import refusal


def ask(model, count, **options):
    return eb.run(questions(count), eb.Prompt("{{ question }}", model=model), eb.scorers.exact(), **options).df


@pytest.mark.slow
def test_a_server_that_takes_20_at_once_loses_no_row(server):
    accepted = set()

    async def respond(request):
        if len(accepted) >= 20:
            return refusal(429, headers={"Retry-After": "1"})
        accepted.add(request.prompt)
        await asyncio.sleep(0.05)
        accepted.remove(request.prompt)
        return request.prompt

    server.respond = respond
    df = ask(server.model(), 600, concurrency=64)
    assert df["exact"].sum() == 600
    assert df["latency.wait"].max() >= 1
    assert len(server.seen) < 750


def test_retry_after_holds_back_every_call_and_counts_for_neither_latency_nor_timeout(server):
    server.respond = lambda request: (
        refusal(429, headers={"Retry-After": "1.5"}) if len(server.seen) == 1 else request.prompt
    )
    [row] = ask(server.model(), 1, timeout=1).to_dict("records")
    assert server.seen[1].at - server.seen[0].at >= 1.5
    assert row["status"] == "ok"
    assert row["latency"] < 1


def test_there_is_one_retry_layer(server):
    server.respond = lambda request: refusal(500)
    assert ask(server.model(retries=3), 1)["status"][0] == "unavailable"
    assert len(server.seen) == 4


def test_requests_per_minute_spaces_the_calls(server):
    eb.chat("warm up", model=server.model())
    ask(server.model(requests_per_minute=300), 5)
    assert sum(later.at - earlier.at for earlier, later in pairwise(server.seen[1:])) >= 0.6


def test_a_stalled_call_times_out_and_frees_its_place(server):
    async def respond(request):
        await asyncio.sleep(600 if request.prompt == "q0" else 0)
        return request.prompt

    server.respond = respond
    assert ask(server.model(), 3, timeout=1, concurrency=1)["status"].tolist() == ["unavailable", "ok", "ok"]
    assert server.in_flight == 0


def test_two_models_at_one_address_have_a_limit_each(server):
    async def respond(request):
        if request.body["model"] == "busy":
            return refusal(429)
        while server.most_in_flight < 8:  # Under the other model's limit of one, this would never end.
            await asyncio.sleep(0.01)
        return request.prompt

    server.respond = respond
    ask(server.model("busy", retries=1), 1)
    assert ask(server.model("free"), 8, timeout=60)["exact"].all()


@pytest.mark.parametrize(("name", "settings", "slots"), [("m", {"slots": 3}, 3), ("ollama/m", {}, 1)])
def test_a_server_gets_no_more_calls_than_it_has_slots_and_the_wait_is_not_latency(server, name, settings, slots):
    server.respond = lambda request: asyncio.sleep(0.03, request.prompt)
    df = ask(server.model(name, **settings), 16)
    assert (df["exact"].sum(), server.most_in_flight) == (16, slots)
    assert df["latency"].sum() < df["latency.wait"].sum()


def test_a_parallel_server_that_answers_in_turn_keeps_its_measured_latency(server):
    def seconds(question):
        return 0.2 + 0.03 * int(question[1:])

    server.respond = lambda request: asyncio.sleep(seconds(request.prompt), request.prompt)
    df = ask(server.model(requests_per_minute=3000), 16)
    assert (df["latency"] >= df["question"].map(seconds)).all()


def test_slots_are_a_count():
    with pytest.raises(eb.errors.UsageError, match="slots"):
        eb.Model("ollama/m", slots=0)
