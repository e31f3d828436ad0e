"""`exp.align`."""

import json
import math
import random
import re

import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.server import completion

QUESTION = "Is the reply good?"


def is_good(n):
    return n % 3 > 0


def number_in(request):
    return int(re.findall(r"reply (\d+)", request.prompt)[0])


def has_examples(request):
    return any(message["role"] == "assistant" for message in request.body["messages"])


def said(answer):
    return json.dumps({"judge": {"reason": "I think so.", "answer": {True: "yes", False: "no"}.get(answer, answer)}})


def needs_examples(request):
    n = number_in(request)
    return said(is_good(n) if has_examples(request) and n % 29 else n % 10 > 0)


def labelled(label=is_good, cases=45, name="replies"):
    """Two outputs for each case."""
    data = [{"question": f"{name} {n}?", "old": f"reply {2 * n}", "new": f"reply {2 * n + 1}"} for n in range(cases)]
    exp = eb.run(data, {"old": eb.recorded("old"), "new": eb.recorded("new")}, name=name, progress=False)
    rows = exp.df[["case", "variant"]]
    labels = [label(n) for n in range(len(rows))]
    choices = None if isinstance(labels[0], bool) else sorted(set(labels))
    exp.add_labels(rows.assign(label=labels, note=[f"Note {n}." for n in range(len(rows))]), labels=choices)
    return exp


@pytest.fixture
def judge(server):
    server.respond = needs_examples
    return eb.scorers.judge(QUESTION, model=server.model(price=(1000, 1000)), state=["question", "output"])


def test_it_teaches_by_examples_with_peoples_notes_and_gives_code(server, judge):
    exp = labelled()
    found = exp.align(judge, "human", progress=False)
    assert found.verdict == "better"
    assert re.match(
        r"The new judge is better: balanced agreement .* held-out labels in \d+ independent groups", repr(found)
    )
    examples = found.judge.teaching.examples
    numbers = [int(example["state"]["output"].split()[1]) for example in examples]
    assert [(one["answer"] == "yes", one["reason"]) for one in examples] == [
        (is_good(n), f"Note {n}.") for n in numbers
    ]
    assert sum(is_good(n) != (n % 10 > 0) for n in numbers) >= 3
    exec(found.code, names := {})
    assert repr(names["judge"]) == repr(found.judge)
    disputed = found.disputed
    assert set(disputed["output"]) <= {"reply 0", "reply 87"}
    assert len(disputed)
    assert disputed["people.note"].tolist() == [f"Note {position}." for position in disputed.index]
    assert "Still disputed" in found._repr_html_()


def test_no_output_of_a_held_out_case_reaches_a_candidate_or_the_writer_of_guidelines(server, judge):
    def respond(request):
        if request.body["model"] == "big":
            return "<prompt>Say no to multiples of three.</prompt>"
        n = number_in(request)
        return said(is_good(n) if "multiples" in str(request.body) else n % 10 > 0)

    server.respond = respond
    found = labelled().align(judge, "human", model=server.model("big"), progress=False)
    assert (found.verdict, found.judge.teaching.guidelines) == ("better", "Say no to multiples of three.")
    held_out = {state["question"] for state in found.final_check.df["state"]}
    assert len(found.final_check.df) == 4 * len(held_out)
    search = server.seen[: -len(found.final_check.df)]
    assert not any(question in str(one.body) for question in held_out for one in search)
    assert "Their note: Note" in next(one.prompt for one in search if one.body["model"] == "big")


def test_a_judge_that_cannot_be_taught_is_described_by_peoples_labels(server, judge):
    server.respond = lambda request: said(True)
    shown = repr(labelled().align(judge, "human", progress=False))
    assert re.search(r"Still disputed: \d+ where people say no\n", shown)
    assert "expected answer" not in shown


def test_scoring_and_aligning_pay_once_for_each_judgement(server, judge):
    exp = labelled().score(judge)
    scored = len(server.seen)
    found = exp.align(judge, "human", progress=False)
    assert all(map(has_examples, server.seen[scored:]))
    exp.score(aligned=found.judge)
    assert (exp.align(judge, "human", progress=False).spent, found.looks) == (0, 1)
    bodies = [json.dumps(one.body) for one in server.seen]
    assert len(bodies) == len(set(bodies))


def test_calibration_leaves_out_the_labels_that_taught_the_judge_also_from_its_code_and_a_file(judge):
    exp = labelled()
    found = exp.align(judge, "human", progress=False)
    exec(found.code, names := {})
    reopened = eb.read_parquet(exp.score(before=judge, after=names["judge"]).to_parquet("scored.parquet"))
    held_out = len(found.final_check.df) // 2
    calibration = reopened.calibrate("after", "human")
    assert (calibration.labelled, reopened.calibrate("before", "human").labelled) == (held_out, 90)
    assert f"leaves out {90 - held_out} labelled trials" in repr(calibration)
    both = reopened.calibrate(["before", "after"], "human")
    assert [one.labelled for one in both.calibrations.values()] == [held_out, held_out]


def test_a_reply_with_no_verdict_never_counts_as_agreeing(server, judge):
    def respond(request):
        return said(True) if is_good(number_in(request)) or not has_examples(request) else "I cannot decide."

    server.respond = respond
    found = labelled().align(judge, "human", progress=False)
    assert (found.verdict, found.candidate) == ("unclear", None)
    assert found.experiment.df["error"].str.contains("gave no verdict").any()


def test_labels_that_taught_a_judge_are_never_held_out_when_it_is_aligned_again(server, judge):
    exp = labelled(cases=80)
    first = exp.align(judge, "human", progress=False)
    server.respond = lambda request: said(is_good(number_in(request)) or "Guidelines" not in str(request.body))
    server.respond = lambda request, respond=server.respond: (
        "Rules" if request.body["model"] == "big" else respond(request)
    )
    second = exp.align(first.judge.replace(seed=1), "human", holdout=0.7, model=server.model("big"), progress=False)
    assert set(second.final_check.df["group"]).isdisjoint(first.experiment.df["group"])


@pytest.mark.parametrize(("id", "outputs"), [("question", 1), (None, 3)])
def test_rows_are_grouped_by_their_id_or_question_and_never_by_their_label(judge, id, outputs):
    data = [{"question": f"q{n // outputs}", "reply": f"reply {n}", "ok": is_good(n)} for n in range(90)]
    found = eb.run(data, eb.recorded("reply"), id=id, progress=False).align(judge, "ok", progress=False)
    assert found.verdict == "better"
    assert set(found.final_check.df.groupby(["group", "variant"]).size()) == {outputs}


def yes_with(chance):
    pieces = ['{"judge": {"answer": "', "yes", '", "reason": "So."}}']
    others = [{"token": "yes", "logprob": math.log(chance)}, {"token": "no", "logprob": math.log(1 - chance)}]
    tokens = [{"token": piece, "logprob": 0.0, "top_logprobs": []} for piece in pieces]
    tokens[1] |= {"logprob": math.log(chance), "top_logprobs": others}
    reply = completion("".join(pieces))
    reply["choices"][0]["logprobs"] = {"content": tokens}
    return reply


def test_examples_that_win_only_with_a_threshold_are_named_with_it(server):
    server.respond = lambda request: yes_with(0.9 if has_examples(request) and is_good(number_in(request)) else 0.7)
    found = labelled().align(eb.scorers.judge(QUESTION, model=server.model(), logprobs=True), "human", progress=False)
    assert "The change: 6 labelled examples, above all those that it got wrong. Yes from 0.8" in repr(found)


def test_a_judge_with_probabilities_gets_a_threshold(server):
    server.respond = lambda request: yes_with(0.9 if is_good(number_in(request)) else 0.7)
    exp = labelled()
    found = exp.align(eb.scorers.judge(QUESTION, model=server.model(), logprobs=True), "human", progress=False)
    assert (found.verdict, found.judge.teaching.threshold) == ("better", 0.8)
    assert exp.score(found.judge).df["judge"].tolist() == [is_good(n) for n in range(90)]
    assert len(server.seen) == 90


@pytest.mark.parametrize("original", [lambda n: n % 10 != 0 or n % 4 == 0, lambda n: n % 10 == 0], ids=["fair", "bad"])
def test_always_saying_yes_never_wins(server, judge, original):
    server.respond = lambda request: said(has_examples(request) or original(number_in(request)))
    found = labelled(lambda n: n % 10 != 0, cases=100).align(judge, "human", progress=False)
    assert (found.verdict, found.judge) == ("unclear", judge)


@pytest.mark.parametrize(
    ("question", "labels", "answers"),
    [
        (eb.scorers.choice("Its tone?", ["Warm", "Flat", "Rude"]), ["warm", "flat", "rude"], ["Warm", "Flat", "Rude"]),
        (eb.scorers.level("How clear?", ["murky", "fair", "clear"]), ["murky", "fair", "clear"], ["1", "2", "3"]),
        (eb.scorers.level("How clear?", ["murky", "fair", "clear"]), [False, True, True], ["1", "3", "3"]),
    ],
)
def test_choices_and_levels_are_aligned(server, question, labels, answers):
    server.respond = lambda request: said(answers[number_in(request) % 3 if has_examples(request) else 0])
    found = labelled(lambda n: labels[n % 3]).align(eb.scorers.judge(question, model=server.model()), "human")
    assert found.verdict == "better"
    assert {example["answer"] for example in found.judge.teaching.examples} == set(answers)
    exec(found.code, names := {})
    assert names["judge"].questions == found.judge.questions


def test_a_ready_made_judge_keeps_its_kind_and_hides_its_key(server):
    server.respond = lambda request: needs_examples(request).replace("judge", "correctness")
    data = pd.DataFrame(
        {"question": f"q{n}", "expected": "x", "reply": f"reply {n}", "ok": is_good(n)} for n in range(90)
    )
    exp = eb.run(data, eb.recorded("reply"), progress=False)
    model = server.model(api_key="sk-" + "a1B2" * 10)
    found = exp.align(eb.scorers.correctness(model=model, input="question"), "ok", progress=False)
    assert type(found.judge) is eb.scorers.correctness
    assert "eb.scorers.correctness(" in found.code
    assert "a1B2" not in found.code + repr(found) + found._repr_html_()


@pytest.mark.slow
def test_a_judge_that_answers_at_random_is_not_replaced(server, judge):
    checked = 0
    for seed in range(4):
        server.respond = lambda request, seed=seed: said(random.Random(f"{seed}{request.body}").random() < 0.5)
        found = labelled(cases=30, name=f"s{seed}").align(judge, "human", progress=False)
        assert found.judge is judge
        checked += found.final_check is not None
    assert checked


@pytest.mark.parametrize(
    ("make", "label", "message"),
    [
        (lambda judge: "judge", is_good, "takes the judge itself"),
        (lambda judge: eb.scorers.exact(), is_good, "takes the judge itself"),
        (lambda judge: eb.scorers.judge({"a": "A?", "b": "B?"}, model=judge.model), is_good, "asks several"),
        (lambda judge: judge, lambda n: True, "Every label says yes"),
        (lambda judge: judge, lambda n: n > 1, r"too few labels.*leaves \d+ yes"),
        (lambda judge: judge, lambda n: "xyz"[n % 3], "The label 'x' is not yes or no"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(server, judge, make, label, message):
    with pytest.raises(UsageError, match=message):
        labelled(label).align(make(judge), "human")
    assert server.seen == []
