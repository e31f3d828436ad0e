"""The real evaluators of pydantic-evals, unchanged."""

import threading
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from pydantic_evals import evaluators as pe

import evalbench as eb
from tests.support.pydantic_ai import MODEL, adder, chat_model
from tests.support.server import completion, tool_call

DATA = [{"question": "Capital of France?", "answer": "Paris"}]


def run(scorers, task=lambda: "Paris", data=DATA):
    exp = eb.run(data, task, scorers, expected="answer")
    assert exp.summary()["errors"].sum() == 0, exp
    return exp.df.iloc[0]


@dataclass
class Longer(pe.Evaluator):
    than: int = 3

    def evaluate(self, ctx):
        return len(ctx.output) > self.than


def test_built_in_evaluators():
    row = run([pe.EqualsExpected(), pe.Contains("Lyon"), pe.IsInstance("str"), pe.Equals("Paris", "named")])
    assert row[["EqualsExpected", "Contains", "IsInstance", "named"]].tolist() == [True, False, True, True]
    assert "does not contain" in row["Contains.reason"]
    assert run({"slow": pe.MaxDuration(0), "quick": pe.MaxDuration(1e6)})[["slow", "quick"]].tolist() == [False, True]


def test_every_kind_of_result_sync_and_async():
    class Several(pe.Evaluator):
        async def evaluate(self, ctx):
            return {"score": 0.5, "tone": "dry", "right": pe.EvaluationReason(True, "it is")}

    def on_a_thread(ctx):
        return threading.current_thread().name == "evalbench-worker"

    async def label(ctx):
        return pe.EvaluationReason("short", "five letters")

    row = run([Several(), Longer(), *map(pe.FunctionEvaluator, [on_a_thread, label, lambda ctx: {}])])
    names = ["score", "tone", "right", "right.reason", "Longer", "on_a_thread", "label", "label.reason"]
    assert row[names].tolist() == [0.5, "dry", True, "it is", True, True, "short", "five letters"]


@pytest.mark.parametrize(
    ("columns", "inputs"),
    [
        ({"q": "why"}, "why"),
        ({"q": "why", "year": 1}, {"q": "why", "year": 1}),
        ({"inputs": {"q": "why"}}, {"q": "why"}),
        ({"inputs": {"q": "why"}, "metadata": {"hard": True}}, {"q": "why"}),
        ({"question": "why", "metadata": {"hard": True}}, "why"),
    ],
)
def test_the_context(columns, inputs):
    def task():
        eb.log_output("documents", 2)
        eb.agents.log_usage(7, 3, cost=0.5)
        return "Lyon"

    seen = []
    row = run(pe.FunctionEvaluator(lambda ctx: not seen.append(ctx)), task, [columns | {"answer": "Paris"}])
    [ctx] = seen
    assert (ctx.inputs, ctx.output, ctx.expected_output) == (inputs, "Lyon", "Paris")
    assert (ctx.metadata, ctx.duration, ctx.attributes) == (columns.get("metadata"), row["latency"], {"documents": 2})
    assert ctx.metrics == {"requests": 1, "input_tokens": 7, "output_tokens": 3, "cost": 0.5}


def test_a_model_as_the_value_equals_the_saved_output():
    class City(BaseModel):
        name: str

    assert run(pe.Equals(City(name="Paris")), lambda: City(name="Paris"))["Equals"]


def test_judges(server):
    verdict = {"reason": "it fits", "pass": True, "score": 1}
    server.respond = lambda _: completion(None, tool_calls=[tool_call("final_result", verdict)]) | {"model": MODEL}
    model = chat_model(server, eb.wrap)
    judges = {
        "kind": pe.LLMJudge("Is kind", model, include_input=True),
        "clear": pe.GEval("Clear", ["Read"], model=model),
    }
    assert run(judges)[["kind", "kind.reason", "clear"]].tolist() == [True, "it fits", 1]
    assert any("Capital of France?" in str(request.body) for request in server.seen)
    assert run(judges, lambda: "Paris")["kind"]
    assert len(server.seen) == 2


def test_evaluators_of_spans_read_any_trace(server):
    agent = adder(server)

    async def task(question):
        with eb.step("plan", input={"depth": 2}):
            eb.agents.log_tool_call("search", {"for": "sums"})
        return await agent.run(question)

    passing = [
        pe.HasMatchingSpan({"name_equals": "plan", "some_child_has": {"name_contains": "search"}}),
        pe.HasMatchingSpan({"has_attributes": {"depth": 2}}),
        pe.HasMatchingSpan({"has_attributes": {"gen_ai.request.model": MODEL}}),
        pe.ToolCorrectness(["add", "search"]),
        pe.TrajectoryMatch(["search", "add"], order="exact"),
        pe.ArgumentCorrectness("add", {"a": 2}),
        pe.MaxToolCalls(2),
        pe.MaxModelRequests(2),
    ]
    failing = [pe.HasMatchingSpan({"has_status": "error"}), pe.MaxToolCalls(1), pe.MaxModelRequests(1)]
    scorers = {f"s{number}": one for number, one in enumerate(passing + failing)}
    assert run(scorers, task)[list(scorers)].tolist() == [True] * len(passing) + [False] * len(failing)


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        (pe.EqualsExpected(), "needs the expected answer"),
        (pe.IsInstance("City"), "without their classes"),
        (pe.HasMatchingSpan({"or_": [{"has_attribute_keys": ["gen_ai.response.id"]}]}), "gen_ai.response.id"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(evaluator, message):
    calls = []
    with pytest.raises(eb.errors.UsageError, match=message):
        eb.run(DATA, lambda: calls.append(1), evaluator)
    assert calls == []


def test_a_changed_setting_is_a_changed_scorer(server):
    def version(evaluator):
        return eb.run(DATA, lambda: 1 / 0, {"check": evaluator})._results.scorers[0].version

    def evaluators():
        return [
            *(pe.Contains("a"), pe.Contains("b"), pe.Contains("a", case_sensitive=False), Longer(3), Longer(4)),
            *(pe.LLMJudge("Is kind", chat_model(server, name=name)) for name in ("one", "two")),
            *(pe.FunctionEvaluator(lambda ctx: True), pe.FunctionEvaluator(lambda ctx: False)),
        ]

    versions = [*map(version, evaluators())]
    assert len(set(versions)) == len(versions)
    assert [*map(version, evaluators())] == versions
    exp = eb.run(DATA, lambda: "Paris", {"check": pe.Contains("P")})
    exp.score({"check": pe.Contains("L")})
    assert exp.df["check"].tolist() == [False]
