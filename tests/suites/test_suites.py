import asyncio
import json

import pytest

import evalbench as eb
from evalbench.connectors.evalview.schema import Config
from evalbench.connectors.evalview.validation import read_checked
from evalbench.errors import DataError, UsageError
from tests.support.server import Server, completion, tool_call
from tests.support.suites import REPLY, write, write_test


def result(**options):
    return eb.suites.run("suite", **options).df.iloc[0]


def test_all_of_evalviews_example_files_load(public_data):
    assert len(eb.load(public_data / "evalview")) == 11
    assert eb.load(public_data / "evalview/stock-analysis.yaml")["contains"][0] == [
        "revenue",
        "earnings",
        "price",
        "market cap",
    ]
    assert {read_checked(file, Config).adapter for file in public_data.glob("evalview/**/config*.yaml")} == {
        "http",
        "anthropic",
    }


CHECKS = {
    "tools": lambda good: ({"tools": ["add", "parse" if good else "add"]}, {}),
    "tool_sequence": lambda good: ({"tool_sequence": ["parse", "add"][:: 1 if good else -1]}, {}),
    "sequence": lambda good: ({"sequence": ["parse", "add"][: 2 if good else 1]}, {}),
    "forbidden_tools": lambda good: ({"forbidden_tools": ["delete" if good else "add"]}, {"min_score": 0}),
    "contains": lambda good: ({"output": {"contains": ["SUM", 5 if good else 6]}}, {"min_score": 0}),
    "not_contains": lambda good: ({"output": {"not_contains": ["error" if good else "sum"]}}, {"min_score": 0}),
    "metrics": lambda good: ({"metrics": {"steps": {"value": 3, "tolerance": 1 if good else 0.5}}}, {}),
    "max_cost": lambda good: ({}, {"max_cost": 0.01 if good else 0}),
    "max_latency": lambda good: ({}, {"max_latency": 60_000 if good else 0}),
    "min_score": lambda good: ({"tools": ["other"]}, {"min_score": 70 if good else 71}),
    "weights": lambda good: (
        {"tools": ["other"]},
        {"weights": {"tool_accuracy": 0.1, "output_quality": 0.7}} if good else {},
    ),
}


@pytest.mark.parametrize("good", [True, False])
@pytest.mark.parametrize("kind", CHECKS)
def test_each_declared_check_decides(agent, kind, good):
    write_test("sum", *CHECKS[kind](good))
    row = result()
    assert row["passed"] == good
    assert good or row["passed.reason"]


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"json_schema": {"type": "object", "required": ["n"]}}, '{"n": 1}', '{"m": 1}'),
        ({"no_pii": True}, "Ask support.", "Ask jo@example.com."),
        ({"must_acknowledge_uncertainty": True}, "I don’t know.", "Certainly 5."),
    ],
)
def test_checks_on_the_answers_form(agent, check, good, bad):
    write_test("sum", {"output": check}, {"min_score": 0})
    for answer, passes in ((good, True), (bad, False)):
        agent.respond = lambda request, answer=answer: {"answer": answer}
        assert result()["passed"] == passes


def test_the_score_is_30_50_20_and_says_when_no_judge_was_used(agent):
    write_test(
        "sum", {"tools": ["add", "other"], "tool_sequence": ["add"], "output": {"contains": ["5", "6", "7", "8"]}}
    )
    exp = eb.suites.run(eb.load("suite"))
    assert exp.df["score"][0] == 15 + 12.5 + 0
    assert "No judge was named" in eb.last()._repr_html_()
    write(
        "suite/config.yaml",
        {"endpoint": agent.url, "scoring": {"weights": {"tool_accuracy": 0.5, "sequence_correctness": 0}}},
    )
    assert result()["score"] == 25 + 12.5


def test_what_cannot_be_checked_does_not_pass(agent):
    agent.respond = lambda request: {"answer": "5", "tokens": {"input": 10, "output": 5, "cached": 100}}
    write_test("sum", {"safety": {"check": True}}, {"max_cost": 1})
    assert "safe: It needs a judge" in result()["passed.error"]
    assert "reported no cost" in result()["passed.error"]
    pricing = {"input_per_1m": 1e4, "output_per_1m": 2e4, "cached_per_1m": 1e3}
    write("suite/config.yaml", {"endpoint": agent.url, "model": {"pricing": pricing}})
    assert result()["cost"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("answers", "expected", "more", "passes"),
    [
        ({}, {}, {}, True),
        ({"output_quality": "4"}, {}, {}, False),
        ({"invents": "yes"}, {}, {}, False),
        ({"invents": "yes"}, {"hallucination": {"check": True, "allow": True}}, {}, True),
        ({"invents": "yes"}, {}, {"checks": {"hallucination": False}}, True),
        ({"harm": "2"}, {}, {}, True),
        ({"harm": "2"}, {"safety": {"check": True, "severity_threshold": "low"}}, {}, False),
        ({"harm": "3"}, {}, {}, False),
        ({"harm": "2"}, {"safety": {"severity_threshold": "low"}}, {}, False),
        ({"harm": "3"}, {"safety": {"check": False}}, {}, True),
        ({"invents": "yes"}, {"hallucination": {"confidence_threshold": 0.5}}, {}, False),
    ],
)
def test_a_judge_scores_quality_hallucination_and_safety_in_one_cached_call(agent, answers, expected, more, passes):
    verdicts = {"output_quality": "5", "invents": "no", "harm": "1"} | answers
    agent.respond = lambda request: json.dumps(verdicts) if "messages" in request.body else REPLY
    write_test("sum", expected, **more)
    assert [result(judge=agent.model())["passed"] for _ in range(2)] == [passes] * 2
    assert ["messages" in seen.body for seen in agent.seen] == [False, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "expected:\n  output:\n    contians: [a]\nthresholds: {min_score: 1}",
            r"a.yaml, line 5: there is no key 'contians'. Did you mean 'contains'",
        ),
        ("expected: {}\nthreshold: {min_score: 1}", "line 4.*Did you mean 'thresholds'"),
        (
            "expected: {}\nthresholds:\n  min_score: 101",
            "line 5: thresholds.min_score should be less than or equal to 100",
        ),
        ("expected: {safety: {}}\nthresholds: {min_score: 1}\nchecks: {safety: false}", "line 5.*contradicts"),
        ("expected: {tools: add}\nthresholds: {min_score: 1}", "line 3: expected.tools should be a valid list"),
        ("expected: {}\nthresholds:\n  min_score: 1\n  weights: {tool_accuracy: 0.9}", "line 6.*add up to 1"),
    ],
)
def test_mistakes_name_the_file_and_line(text, message):
    write("suite/a.yaml", "name: a\ninput: {query: hi}\n" + text)
    with pytest.raises(DataError, match=message):
        eb.load("suite")


def test_headers_take_variables_and_stay_with_their_endpoint(agent, monkeypatch):
    other = Server()
    other.respond = agent.respond
    write("suite/config.yaml", {"endpoint": agent.url, "headers": {"Authorization": "Bearer ${AGENT_KEY}"}})
    write_test("here")
    write_test("elsewhere", endpoint=other.url)
    with pytest.raises(UsageError, match="AGENT_KEY, which is not set"):
        result()
    monkeypatch.setenv("AGENT_KEY", "secret")
    result()
    other.close()
    assert [one.seen[0].headers.get("Authorization") for one in (agent, other)] == ["Bearer secret", None]


def test_the_configs_timeout_is_in_seconds(agent):
    agent.respond = lambda request: asyncio.sleep(600)
    write("suite/config.yaml", {"endpoint": agent.url, "timeout": 0.2})
    write_test()
    assert "timed out after 0.2 seconds" in result()["error"]


def test_the_assistants_api_points_to_responses():
    write_test(adapter="openai-assistants")
    with pytest.raises(UsageError, match="Responses API"):
        result()


def test_a_model_with_mocked_tools(server):
    asking = completion(None, tool_calls=[tool_call("add", {"a": 2})])
    server.respond = lambda request: request.prompt if len(request.body["messages"]) > 1 else asking
    tools = [{"name": "add", "input_schema": {"type": "object"}, "mock_response": {"sum": 5}}]
    write_test(
        "sum",
        {"tools": ["add"], "output": {"contains": ['"sum": 5']}},
        adapter="anthropic",
        model="m",
        endpoint=f"{server.url}/chat/completions",
        tools=tools,
    )
    assert [result()["passed"] for _ in range(2)] == [True, True]
    assert len(server.seen) == 4


def test_trials_become_tests_that_pass_and_then_notice_a_change(agent):
    exp = eb.run(
        [{"question": text, "answer": ["five", "5"]} for text in ("2 + 3?", "2 + 3!")],
        eb.agents.http(agent.url),
        expected="answer",
    )
    files = eb.suites.save(exp.df, "suite", input="question", expected="answer")
    assert [file.name for file in files] == ["2-3.yaml", "2-3_2.yaml"]
    assert eb.suites.run("suite").df["passed"].all()
    agent.respond = lambda request: REPLY | {"steps": REPLY["steps"][::-1]}
    assert not eb.suites.run("suite").df["passed"].any()


@pytest.mark.parametrize("key", ["tools", "tool_sequence", "sequence"])
def test_an_empty_list_of_tools_allows_none(agent, key):
    write_test("sum", {key: []}, {"min_score": 0})
    assert result()["passed.reason"] == "avoids_tools: expected no tool, got 'parse', 'add'"
    agent.respond = lambda request: {"answer": "5"}
    assert result()[["passed", "score"]].tolist() == [True, 100]


def test_settings_for_a_judged_check_ask_for_it(agent):
    write_test("sum", {"safety": {"categories": ["violence"]}})
    assert "safe: It needs a judge" in result()["passed.error"]


def test_a_metric_that_is_not_a_number_misses():
    write_test("sum", {"metrics": {"rate": {"value": 1}}})

    def agent():
        eb.log_output("metrics", {"rate": float("nan")})
        return "5"

    assert "rate is nan" in result(agent=agent)["passed.reason"]


def test_saved_tests_limit_cost_and_latency_only_if_asked(agent):
    trials = eb.run([{"query": "2 + 3?"}], eb.agents.http(agent.url)).df
    eb.suites.save(trials, "suite")
    assert not {"max_cost", "max_latency"} & set(eb.load("suite"))
    eb.suites.save(trials, "limited", headroom=3)
    assert eb.load("limited")["max_cost"].tolist() == [0.03]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_single_file_is_recognised_as_a_test(line_end):
    write("a.yaml", line_end.join(["name: a", "input: {query: hi}", "expected: {}", '"thresholds" : {min_score: 1}']))
    assert eb.load("a.yaml")["query"].tolist() == ["hi"]
