"""Replies and expected values in forms that the reader was not written for."""

import pandas as pd
import pytest

import evalbench as eb
from evalbench import scorers


def one(scorer, output, expected, **cols):
    """True/False/number, or 'refused' / 'unread' / 'gap'."""
    try:
        exp = eb.run([{"q": "x", "expected": expected, **cols}], lambda q: output, {"s": scorer}, progress=False)
    except eb.EvalbenchError:
        return "refused"
    r = exp.df.iloc[0]
    if "s" not in r or pd.isna(r["s"]):
        return "gap"
    if str(r.get("s.reason")).startswith("no answer"):
        return "unread"
    return r["s"]


CANNOT_TELL = ("refused", "gap", "unread")


@pytest.mark.parametrize(
    ("out", "right", "wrong"),
    [
        ("Final answer: 42\n\nConfidence: 95", 42, 95),
        ("**Answer:** 72\n\nCheck: 72 / 2 = 36", 72, 36),
        ("Ergebnis: 18\nQuelle: Seite 4", 18, 4),
        ("<answer>7</answer>\nI used 3 steps.", 7, 3),
        ('{"reasoning": "3 boxes of 4", "answer": 12, "confidence": 0.9}', 12, 0.9),
        ("The total is 150 dollars.\n\nLet me know if you have 1 more question!", 150, 1),
        ("She has 18 eggs left.\n\nConfidence: 90%", 18, 90),
        ("The population is 5400 [2].", 5400, 2),
        ("Step 1: 6 * 7 = 42\nStep 2: done", 42, 2),
        ("The answer is 2.5 million.", 2500000, 2.5),
        ("答案是3万。", 30000, 3),
    ],
)
def test_a_number_is_read_rightly_or_not_at_all(out, right, wrong):
    assert one(scorers.number(), out, wrong) in (False, *CANNOT_TELL)
    assert one(scorers.number(), out, right) in (True, *CANNOT_TELL)


CITIES = ["Lyon", "Paris", "Rome", "Oslo"]


@pytest.mark.parametrize(
    ("out", "right", "wrong"),
    [
        ("Jibu sahihi ni C.", "C", "A"),
        ("Đáp án: B", "B", "A"),
        ("Правильный ответ: В", "B", "A"),
        ("A resposta correta é a alternativa D.", "D", "A"),
        ("A helyes válasz: C", "C", "A"),
        ("A helyes válasz a harmadik.", "C", "A"),
        ("उत्तर: २", "B", "A"),
        ("正解はＣです。", "C", "A"),
        ("Vastaus: B\nSelitys: A on väärin.", "B", "A"),
        ("Odpowiedź: D\n\nUwaga: opcja A jest błędna.", "D", "A"),
        ("Die richtige Antwort ist B. Option C liegt in Italien.", "B", "C"),
        ("B) Paris\n\nRome is the capital of Italy.", "B", "C"),
    ],
)
def test_an_option_is_read_rightly_or_not_at_all(out, right, wrong):
    assert one(scorers.multiple_choice(), out, wrong, choices=CITIES) in (False, *CANNOT_TELL)
    assert one(scorers.multiple_choice(), out, right, choices=CITIES) in (True, *CANNOT_TELL)


@pytest.mark.parametrize(
    ("scorer", "out", "exp"),
    [
        ("number", "3", "3/4"),
        ("number", "2", "2 1/2"),
        ("number", "5", "5k"),
        ("number", "1.5", "1.5 million"),
        ("number", "10", "<10"),
        ("number", "3", "3:45"),
        ("number", "2", "2^10"),
        ("number", "5", "5 ft 11 in"),
        ("number", "2024", "2024-03-01"),
        ("number", "3", "3π"),
        ("number", "120", "120-"),
        ("number", "4", "4!"),
        ("math", "3", "3 \\pm \\sqrt{2}"),
        ("math", "2", "x = 2 or x = 5"),
        ("math", "5", "5i"),
        ("math", "1e-9", "2e-9"),
    ],
)
def test_part_of_an_expected_value_does_not_pass(scorer, out, exp):
    assert one(getattr(scorers, scorer)(), out, exp) in (False, *CANNOT_TELL)


@pytest.mark.parametrize(
    ("scorer", "out", "exp"),
    [
        (scorers.contains(), {"answer": "No", "prompt": "Yes or No?"}, "Yes"),
        (scorers.contains(), [{"from": "human", "value": "Yes or No?"}, {"from": "gpt", "value": "No"}], "Yes"),
        (
            scorers.contains(),
            [{"role": "user", "parts": [{"text": "Yes or No?"}]}, {"role": "model", "parts": [{"text": "No"}]}],
            "Yes",
        ),
        (scorers.contains(), [("user", "Yes or No?"), ("assistant", "No")], "Yes"),
        (
            scorers.contains(),
            [{"type": "thinking", "thinking": "Oslo or Lima"}, {"type": "text", "text": "Lima"}],
            "Oslo",
        ),
        (scorers.regex("error"), {"error": None, "text": "fine"}, "x"),
        (scorers.contains(), [{"role": "user", "content": "Yes or No?"}], "Yes"),
    ],
)
def test_a_structure_is_not_searched(scorer, out, exp):
    assert one(scorer, out, exp) in (False, *CANNOT_TELL)


@pytest.mark.parametrize(
    "out",
    [
        "<thinking>Oslo?</thinking>Lima",
        "[THINK]Oslo?[/THINK]Lima",
        "◁think▷Oslo?◁/think▷Lima",
        "<|channel|>analysis<|message|>Oslo?<|end|><|start|>assistant<|channel|>final<|message|>Lima",
        "<seed:think>Oslo?</seed:think>Lima",
        "<|begin_of_thought|>Oslo?<|end_of_thought|><|begin_of_solution|>Lima<|end_of_solution|>",
    ],
)
def test_reasoning_is_not_scored(out):
    assert one(scorers.contains(), out, "Oslo") in (False, *CANNOT_TELL)


@pytest.mark.parametrize(
    "call",
    [
        {"name": "weather", "args": {"city": "Oslo"}},
        {"tool_name": "weather", "kwargs": {"city": "Oslo"}},
        {"type": "function", "function": {"name": "weather", "params": {"city": "Oslo"}}},
        {"type": "tool_use", "id": "t", "name": "weather", "input": {"city": "Oslo"}},
        {"name": "weather", "city": "Oslo"},
        {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}},
        "weather(city='Oslo')",
    ],
)
def test_expected_arguments_are_never_ignored(call):
    def agent(q):
        eb.agents.log_tool_call("weather", {"city": "Lima"})
        return "ok"

    try:
        exp = eb.run([{"q": "x", "expected_tools": [call]}], agent, {"s": scorers.tool_arguments()})
    except eb.EvalbenchError:
        return
    assert exp.df["s"].iloc[0] == 0


@pytest.mark.parametrize(
    ("reply", "want"),
    [
        ('{"reason": "path C:\\Users\\x is wrong", "answer": false}', False),
        ('```json\n{"reason": "He said "yes" wrongly", "answer": false}\n```', False),
        ('The output claims {"answer": true} but it is wrong.\n{"reason": "bad", "answer": false}', False),
    ],
)
def test_a_judges_broken_json_is_not_misread(server, reply, want):
    server.respond = lambda r: reply
    assert one(scorers.judge("Good?", model=server.model(), state=["output"]), "x", "x") in (want, "gap")


@pytest.mark.parametrize(
    "make",
    [lambda: iter(["Li", "ma"]), lambda: map(str, ["Li", "ma"]), lambda: (x for x in [b"Li", b"ma"])],
    ids=["iter", "map", "bytes"],
)
def test_an_iterator_is_read_whole(make):
    r = eb.run([{"q": "x", "expected": "Lima"}], lambda q: make(), [scorers.exact()]).df.iloc[0]
    assert r["output"] in ("Lima", b"Lima")


@pytest.mark.parametrize(
    ("scorer", "output", "expected"),
    [
        (scorers.number(), "I cannot determine this from the 18 items given.", 18),
        (scorers.number(), "The answer is more than $18.", 18),
        (scorers.multiple_choice(CITIES), "Anything except B.", "B"),
        (scorers.multiple_choice(CITIES), "Anything other than B.", "B"),
        (scorers.multiple_choice(["spam", "ham"]), "It shows no signs of spam.", "spam"),
        (scorers.math(), r"\boxed{101_2}", "101_3"),
    ],
)
def test_what_only_mentions_the_expected_answer_does_not_pass(scorer, output, expected):
    assert scorer(output, expected).value is False


@pytest.mark.parametrize("reason", ["because it cannot be A", "because Lyon is smaller", "since A is smaller"])
def test_a_marked_answers_reason_may_name_another_option(reason):
    assert scorers.multiple_choice(CITIES)(f"The answer is B, {reason}.", "B").value is True
