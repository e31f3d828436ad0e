import pytest

import evalbench as eb
from evalbench.errors import UsageError
from evalbench.scorers import forbidden_tools, max_steps, tool_arguments, tool_sequence, tools_called


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("scorer", "calls", "grade"),
    [
        (tools_called(["search", "search"]), ["search"], 0.5),
        (tools_called(["a", "b"]), ["b", "c", "a"], 1),
        (tools_called([]), ["a"], 0),
        (tool_sequence(["a", "b"]), ["a", "c", "b"], False),
        (tool_sequence(["a", "b"], exact=False), ["a", "c", "b"], True),
        (tool_sequence(["a", "a"], exact=False), ["a", "b"], False),
        (tool_arguments([call("a"), call("a", x=1)]), [call("a", x=1.0), call("a", x=2)], 1),
        (tool_arguments([call("a", x=1), call("a", x=1)]), [call("a", x=1, y=2)], 0.5),
        (tool_arguments([call("a", x=1)], exact=True), [call("a", x=1, y=2)], 0),
        (tool_arguments([call("a", x=1)]), [], 0),
        (forbidden_tools(["delete"]), ["read", "delete"], False),
        (max_steps(2), ["a", "b", "c"], False),
    ],
    ids=repr,
)
def test_scores(scorer, calls, grade):
    score = scorer(calls)
    assert score.value == grade
    assert score.reason or grade == 1


def agent(question):
    for name in question.split():
        eb.agents.log_tool_call(name)


def test_expected_tools_come_from_a_column_as_people_write_it():
    data = [{"question": "a b", "Expected Tools": cell} for cell in ("a, c", '["a"]', ["b", "a"], "")]
    assert eb.run(data, agent, tools_called()).df["tools_called"].fillna(-1).tolist() == [0.5, 1, 1, -1]
    assert eb.run([{"question": "a", "expected": ["a"]}], agent, tool_sequence()).df["tool_sequence"][0]


def test_coverage():
    data = [
        {"question": "a b", "expected_tools": ["a", "b"]},
        {"question": "a z", "expected_tools": ["c"]},
        {"question": None, "expected_tools": ["d"]},
    ]
    exp = eb.run(data, agent, [tool_sequence(), eb.scorers.max_latency(9), eb.scorers.no_pii()])
    coverage = eb.last().coverage()
    assert (coverage.tasks, coverage.paths) == ((2, 3), (1, 2))
    assert (coverage.tools_exercised, coverage.tools_missing, coverage.tools_unexpected) == (
        ["a", "b"],
        ["c", "d"],
        ["z"],
    )
    assert "exercised, with 0 of 5 aspects checked by a scorer" in repr(eb.run([{"n": 1}], lambda: 1).coverage())
    assert "not checked         correctness, output, cost" in repr(coverage)
    assert exp.coverage(tools=["a", "q"]).tools_missing == ["q"]


@pytest.mark.parametrize(("city", "grade"), [("Lima", 0), ("Oslo", 1)])
def test_deepevals_name_for_the_arguments(city, grade):
    expected = [{"name": "weather", "input_parameters": {"city": "Oslo"}}]
    assert tool_arguments(expected)([call("weather", city=city)]).value == grade


@pytest.mark.parametrize("scorer", [tools_called, tool_sequence, tool_arguments])
@pytest.mark.parametrize(
    "expected",
    [
        {"area": {"base": [10]}},
        {"name": "weather", "params": {"city": "Oslo"}},
        {"function": {"name": "weather"}, "with": {"city": "Oslo"}},
        {"name": "weather", "args": {}, "kwargs": {"city": "Oslo"}},
        ["weather", {"city": "Oslo"}],
    ],
    ids=str,
)
def test_an_expected_call_of_an_unknown_form_is_refused_before_the_run(scorer, expected):
    with pytest.raises(UsageError, match='{"name": "search", "arguments": '):
        eb.run([{"n": 1, "expected_tools": [expected]}], lambda: pytest.fail("the task ran"), scorer())
