"""The real packages' scorers, unchanged."""

import json

import autoevals
import openai
import pytest
from langsmith.evaluation import EvaluationResult, RunEvaluator, run_evaluator
from openevals.exact import exact_match
from openevals.llm import create_llm_as_judge
from openevals.string.levenshtein import levenshtein_distance

import evalbench as eb
from tests.support.server import completion, tool_call

DATA = [{"question": "Capital of France?", "answer": "Paris"}]


def run(scorers, output="Paris"):
    exp = eb.run(DATA, lambda inputs: inputs["question"] and output, scorers, expected="answer")
    assert exp.summary()["errors"].sum() == 0, exp
    return exp.df.iloc[0]


def test_langsmith_evaluators_in_every_style():
    def by_dicts(inputs, outputs, reference_outputs):
        return "France" in inputs["question"] and outputs["output"] == reference_outputs["answer"]

    def by_objects(run, example):
        return {"key": "same", "score": run.outputs["output"] == example.outputs["answer"], "comment": "why"}

    def unkeyed(outputs):
        return {"score": 1}

    def several(outputs):
        return {"results": [{"key": "a", "score": 0.5}, EvaluationResult(key="b", value="label")]}

    @run_evaluator
    def decorated(run, example):
        return [{"key": "c", "score": len(run.outputs["output"])}]

    class AsClass(RunEvaluator):
        def evaluate_run(self, run, example=None, evaluator_run_id=None):
            return EvaluationResult(key="d", score=example.inputs["question"].endswith("?"))

    row = run([by_dicts, by_objects, unkeyed, several, decorated, AsClass()])
    names = ["by_dicts", "same", "same.reason", "unkeyed", "a", "b", "c", "AsClass"]
    assert row[names].tolist() == [True, True, "why", 1, 0.5, "label", 5, True]


def test_openevals(server):
    server.respond = lambda request: json.dumps({"reasoning": request.prompt, "score": True})
    client = openai.OpenAI(base_url=server.url, api_key="key")
    judges = [
        create_llm_as_judge(prompt=f"{n} {{question}} {{outputs}} {{reference_outputs}}", judge=client, model="m")
        for n in "ab"
    ]
    row = run({"exact": exact_match, "near": levenshtein_distance, "a": judges[0], "b": judges[1]}, "Parish")
    assert row[["exact", "near", "a", "b"]].tolist() == [False, pytest.approx(5 / 6), True, True]
    assert row["b.reason"] == "b Capital of France? Parish Paris"
    assert run([exact_match, *judges])[["exact_match", "score", "score_2"]].all()


def test_autoevals(server):
    server.respond = lambda request: completion(
        None, tool_calls=[tool_call("select_choice", {"reasons": "same", "choice": "C"})]
    )
    judge = autoevals.Factuality(client=openai.OpenAI(base_url=server.url, api_key="key"), model="m")
    row = run([autoevals.Levenshtein(), autoevals.ExactMatch(), judge], "Parish")
    assert row[["Levenshtein", "ExactMatch", "Factuality", "Factuality.reason"]].tolist() == [
        pytest.approx(5 / 6),
        0,
        1,
        "same",
    ]
    assert "Capital of France?" in server.seen[0].prompt
