import json
from pathlib import Path

import pytest
import yaml
from aiohttp import web

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import SMALL_MODEL
from tests.support.server import refusal
from tests.support.suites import evalbench, write_test


def test_quickstart_passes_notices_a_broken_agent_and_overwrites_nothing():
    assert evalbench("quickstart").text.endswith("3 passed, 0 failed\n")
    agent = Path("quickstart/agent.py")
    agent.write_text(agent.read_text().replace("1609.344", "1600"))
    assert evalbench("quickstart").code == 2
    assert evalbench("run", "quickstart").text.endswith("2 passed, 1 failed\n")


@pytest.mark.parametrize(
    ("routes", "adapter", "path"),
    [
        ({"/openapi.json": {"paths": {"/ask": {"post": {}}}}}, "http", "/ask"),
        ({"/crew": 405}, "crewai", "/crew"),
    ],
)
def test_connect_finds_an_agent_with_get_requests_only(server, routes, adapter, path):
    server.respond = lambda request: (
        reply if isinstance(reply := routes.get(request.path, 404), dict) else web.Response(status=reply)
    )
    assert evalbench("connect", "--port", server.root.rpartition(":")[2]).code == 0
    config = yaml.safe_load(Path(".evalview/config.yaml").read_text())
    assert (config["adapter"], config["endpoint"]) == (adapter, server.root + path)
    assert {seen.method for seen in server.seen} == {"GET"}
    assert "--force" in evalbench("connect", server.root).text


def test_a_server_that_answers_everything_is_not_taken_for_an_agent(server):
    server.respond = lambda request: web.Response(status=405)
    assert evalbench("connect", server.root).code == 2
    assert evalbench("connect", f"{server.root}/my/agent").code == 0


def test_record_writes_tests_that_pass(agent):
    assert evalbench("record", "--output", "suite", typed="2 + 3?\nAnd again\n\nignored\n").code == 0
    test = yaml.safe_load(Path("suite/2-3.yaml").read_text())
    assert test["expected"] == {
        "tools": ["parse", "add"],
        "tool_sequence": ["parse", "add"],
        "output": {"contains": ["5"]},
    }
    assert test["thresholds"]["max_cost"] == 0.02
    assert evalbench("run", "suite").text.endswith("2 passed, 0 failed\n")


def test_expand_drops_repeats_marks_its_work_and_carries_no_answer_over(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    replies = [["2 + 3", " ", "4 + 4?", "4 +  4"], ["9 + 1?", "7 + 7?"]]
    server.respond = lambda request: json.dumps({"variations": replies["already_written" in request.prompt]})
    write_test("sum", {"tools": ["add"], "output": {"contains": ["FIVE"], "no_pii": True}})
    assert (
        evalbench("expand", "suite/sum.yaml", "--model", "openai/m", "--count", "2", "--focus", "big numbers").code == 0
    )
    new = eb.load("suite").query("generated == True")
    assert new[["query", "expected_tools", "no_pii"]].values.tolist() == [
        ["4 + 4?", ["add"], True],
        ["9 + 1?", ["add"], True],
    ]
    assert new["contains"].isna().all()
    assert "big numbers" in str(server.seen[0].body)

    data = [{"question": "2 + 3?", "topic": "sums", "answer": "FIVE", "expected": "FIVE"}]
    assert eb.expand(data, model="openai/m", count=1, keep=["topic"]).to_dict("records") == [
        {"topic": "sums", "question": "4 + 4?", "generated": True, "generated_from": "2 + 3?"}
    ]
    assert "FIVE" not in str([seen.body for seen in server.seen])
    assert eb.history().empty
    with pytest.raises(UsageError, match="cannot be kept"):
        eb.expand(data, model="openai/m", keep=["expected"])


@pytest.mark.slow
def test_expand_on_the_real_local_model():
    # A local model's variations are held to 200 characters, so it cannot just repeat a longer example.
    example = (
        "I changed phones last week, and now the app asks for a password that I do not remember. The reset email "
        "never arrives, even in my spam folder. How can I get back into my account before my trip on Friday?"
    )
    [row] = eb.expand([{"question": example}], model=SMALL_MODEL, count=1, temperature=0).to_dict("records")
    assert row["generated_from"] == example
    assert 0 < len(row["question"]) <= 200 < len(example)


def test_expand_asks_again_when_the_model_only_repeats_the_example(server):
    server.respond = lambda request: json.dumps({"variations": ["2 + 3?" if len(server.seen) < 3 else "4 + 4?"]})
    assert eb.expand([{"question": "2 + 3?"}], model=server.model(), count=1)["question"].tolist() == ["4 + 4?"]


@pytest.mark.parametrize("status", [400, 401])
def test_expand_leaves_no_experiment_when_it_raises(server, status):
    server.respond = lambda request: refusal(status, "no")
    with pytest.raises(eb.EvalbenchError):
        eb.expand([{"question": f"{n} + 3?"} for n in range(30)], model=server.model())
    assert eb.history().empty


def test_expand_varies_each_copy_of_a_text_and_replays_its_replies(server):
    server.respond = lambda request: json.dumps({"variations": [f"{len(request.prompt)} + 1?"]})
    for _ in range(2):
        assert len(eb.expand([{"question": "2 + 3?"}] * 2, model=server.model(), count=1)) == len(server.seen) == 2
