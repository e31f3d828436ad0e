import json
from functools import partial

import pytest

import evalbench as eb


def experiment(unread, wrong):
    said = ["seven"] * unread + ["8"] * wrong + ["7"] * (40 - unread - wrong)
    data = [{"n": n, "old": "7", "new": new, "expected": 7} for n, new in enumerate(said)]
    return eb.run(data, [eb.recorded("old"), eb.recorded("new")], eb.scorers.number())


def test_a_verdict_says_when_unread_outputs_could_change_it():
    experiment(unread=12, wrong=1)
    shown = " ".join(repr(eb.last().compare()).split())
    assert "new is worse than old" in shown
    assert "The answer in 12 outputs could not be read and counts as wrong, which could change this verdict." in shown


def test_unread_outputs_are_counted_where_they_cannot_change_the_verdict():
    shown = " ".join(repr(experiment(unread=2, wrong=15)).split())
    assert "number could not read 2 outputs" in shown
    assert "could change this verdict" not in shown


@pytest.mark.parametrize(
    ("reply", "no_answer"),
    [
        ({"confidence": 0.9, "text": "The answer is 42."}, "unread"),
        ({"result": 42, "text": r"\boxed{3} or \boxed{4}"}, "unread"),
        ({"id": 7, "text": "She makes $42 a day."}, "unread"),
        ({"reasoning": "So she makes $42 a day.", "result": 42}, None),
        ({"steps": "First 6 + 1 = 7.", "result": 42}, "unread"),
        ({"reasoning": "There are 6 boxes.", "answer": 42}, None),
    ],
)
def test_a_bare_json_field_is_not_picked_over_the_answer_in_another(reply, no_answer):
    score = eb.scorers.number()(json.dumps(reply), 42)
    assert (score.value, score.no_answer) == (no_answer is None, no_answer)


def test_the_wording_of_a_reason_does_not_make_an_output_unanswered():
    def found(score):
        return eb.run([{"n": 1}, {"n": 2}], lambda n: n, lambda output: score).diagnose().df["kind"].tolist()

    assert found(eb.Score(False, "no answer could be more wrong")) == []
    assert found(eb.Score(False, "has no table", no_answer="absent")) == ["no_answer"]


@pytest.mark.parametrize(
    ("make", "clear", "unclear", "copied", "column"),
    [
        (eb.scorers.number, "731", "It is seven hundred and thirty-one.", "731", "number"),
        (eb.scorers.math, "731", "It is seven hundred and thirty-one.", "$731$", "math"),
        (partial(eb.scorers.multiple_choice, ["x", "y"]), "B", "B rather than A", "B", "multiple_choice"),
        (eb.metrics.f1, "refund", "They want their money back.", "refund", "f1.correct"),
    ],
)
def test_a_model_reads_only_what_the_rules_cannot(server, make, clear, unclear, copied, column):
    server.respond = lambda request: json.dumps({"answer": copied if unclear in request.prompt else ""})
    data = [{"said": said, "expected": clear} for said in (clear, unclear, "I have not got a clue.", "")]
    for _ in range(2):
        exp = eb.run(data, eb.recorded("said"), make(model=server.model()))
        assert exp.df[column].tolist() == [True, True, False, False]
        assert exp.usage()["calls"].sum() == 2
    assert len(server.seen) == 2
    assert not any("731" in json.dumps(request.body["messages"][0]) for request in server.seen)
    assert eb.last().df[column].tolist() == [True, True, False, False]


def test_a_readers_unusable_reply_is_an_error_and_is_not_cached(server):
    server.respond = lambda request: "Gladly!"
    for calls in (1, 2):
        df = eb.run([{"expected": 7}], lambda: "seven", eb.scorers.number(model=server.model())).df
        assert (df["number"].isna()[0], len(server.seen)) == (True, calls)


def test_class_metrics_read_as_multiple_choice_does():
    said = ["Label: refund", '{"intent": "billing"}', "Es una solicitud de refund.", "refund or billing", "late refund"]
    expected = ["refund", "billing", "refund", "billing", "refund"]
    exp = eb.run({"said": said, "expected": expected}, eb.recorded("said"), eb.metrics.f1("micro"))
    assert exp.df["f1.correct"].tolist() == [True, True, True, False, False]
    assert exp.confusion().matrix.to_numpy().tolist() == [[1, 0, 1], [0, 2, 1]]
    assert "f1 could not read 1 output" in repr(exp)
