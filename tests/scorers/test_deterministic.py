import pydantic
import pytest

import evalbench as eb
from evalbench import scorers as s
from tests.support.cases import echo, questions


class City(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "grade"),
    [
        (s.exact(normalize="squad"), "The  Eiffel Tower!", ["x", "eiffel tower"], True),
        (s.exact(normalize="squad"), "> )", "] }", False),
        (s.token_f1(), "the big red dog", "a red dog", 0.8),
        (s.token_f1(), "> )", "] }", 0),
        (s.number(), "(42)", 42, True),
        (s.number(), "It costs $1,250.", "1250", True),
        (s.number(), "a loss of -$5", "−5", True),
        (s.number(), "pages 3-5", 5, False),
        (s.number(), "5", "-5", False),
        (s.number(), "1,2,3", 3, False),
        (s.number(), r"\boxed{1{,}000}", "1e3", True),
        (s.number(), "about .75", "3/4", True),
        (s.number(), "60%", 0.6, False),
        (s.number(), 0.1 + 0.2, "0.3", True),
        (s.number(), "12345678901234567891", 12345678901234567890, False),
        (s.number(), "no idea", 1, False),
        (s.number(), "0", 0, True),
        (s.number(tolerance=0.01), "3.15", "3.14", True),
        (s.number(relative_tolerance=0.1), "111", "100", False),
        (s.edit_distance(), "kitten", "sitting", 3),
        (s.edit_distance(relative=True), "kitten", "sitting", pytest.approx(3 / 7)),
        (s.edit_distance(max_distance=3), "kitten", "sitting", True),
        (s.edit_distance(relative=True, max_distance=0.1), "kitten", "sitting", False),
        (s.contains_all(), "a and b", ["A", "c"], False),
        (s.contains_any(["c", "b"]), "a and b", None, True),
        (s.contains_none(["sorry"]), "Sorry!", None, False),
        (
            s.json_match(),
            '```json\n{"a": 1.0, "b": {"c": "x", "d": true}, "more": 0}\n```',
            {"a": 1, "b": {"c": "x", "d": 1}, "e": None},
            0.5,
        ),
        (s.json_match(only=["b"]), {"b": {"c": 1}}, '{"a": 1, "b": {"c": 1}}', 1),
        (s.json_match(), None, {"n": 1}, 0),
    ],
    ids=repr,
)
def test_scores_against_an_expected_value(scorer, output, expected, grade):
    score = scorer(output, expected)
    assert score.value == grade
    assert score.reason or grade in (True, 1)


@pytest.mark.parametrize(
    ("scorer", "value", "reason"),
    [
        (s.length(max=3, unit="words"), "one two three", None),
        (s.length(min=4), "abc", "3 characters, below 4"),
        (s.valid_json(), '{"a": [1]}', None),
        (s.valid_json(), '{"a": NaN}', "no NaN"),
        (s.valid_json(), "```json\n{}\n```", "code fence"),
        (s.valid_json(allow_fence=True), "```json\n{}\n```", None),
        (s.json_schema(City), '{"name": 5}', "$.name: 5 is not of type 'string'"),
        (s.json_schema({"type": "array"}), [1], None),
        (s.no_pii(), "Order 1234567890123456 of 2026-01-02 costs 1,250.00 in v1.2.3", None),
        (s.no_pii(), "Mail jo@example.com or call (555) 010-4477 or +44 20 7946 0958", "found: email, phone"),
        (
            s.no_pii(),
            "4111 1111 1111 1111, 078-05-1120, GB82 WEST 1234 5698 7654 32 at 192.0.2.1.",
            "ssn, card, iban, ip",
        ),
        (s.no_pii(allow=["help@example.com"]), "Write to help@example.com.", None),
        (s.max_cost(0), 0.001, "above $0"),
        (s.max_latency(2), 1.5, None),
    ],
    ids=repr,
)
def test_checks_on_one_value(scorer, value, reason):
    score = scorer(value)
    assert score.value is (reason is None)
    assert reason is None or reason in score.reason


def test_what_cannot_be_checked_is_an_error_and_not_a_pass():
    df = eb.run([{"question": "1", "expected": "none"}], echo, [s.max_cost(1), s.number()]).df
    assert "unknown" in df["max_cost.error"][0]
    assert "is no plain number" in df["number.error"][0]


@pytest.mark.parametrize("output", [["a", "A", "c"], '["a", "a", "c"]', "a, a, c", "1. a\n2. a\n- c"])
def test_precision_and_recall_count_repeats(output):
    scores = s.precision_recall()(output, ["a", "b"])
    assert {name: score.value for name, score in scores.items()} == {"f1": 0.4, "precision": 1 / 3, "recall": 0.5}
    assert scores["recall"].reason == "missing: 'b'"


def test_each_json_field_can_be_a_score():
    exp = eb.run([{"expected": {"a": 1, "b": 2}}], lambda: {"a": 1}, s.json_match(per_field=True))
    assert exp.summary().set_index("score")["mean"].to_dict() == {"json_match": 0.5, "a": 1, "b": 0}


def test_weighted_follows_range_and_direction_and_never_hides_an_error():
    scorers = {
        "good": lambda output: 1 / (output != "q2") == 1,
        "faults": eb.scorer(lambda output: None if output == "q1" else 4, range=(1, 5), higher_is_better=False),
    }
    exp = eb.run(questions(3), echo, scorers)
    df = eb.last().score(overall=s.weighted({"good": 3, "faults": 1}), typo=s.weighted({"god": 1})).df
    assert df["overall"].fillna(-1).tolist() == [(3 + 0.25) / 4, 1, -1]
    assert "good has no score" in df["overall.error"][2]
    assert "Did you mean 'good'" in df["typo.error"][0]
    assert "overall" not in exp.df


def test_number_reproduces_every_gsm8k_label(public_data):
    data = eb.load(public_data / "gsm8k/example_model_solutions.jsonl")
    models = list(data.columns[2:])
    solutions = data.assign(**{model: data[model].str["solution"] for model in models})
    df = eb.run(solutions, [eb.recorded(model) for model in models], s.number(), expected="ground_truth").df
    assert df["number"].tolist() == [answer["is_correct"] for answer in data[models].to_numpy().ravel()]
    assert df.groupby("variant", sort=False)["number"].sum().tolist() == [286, 515, 458, 742]


def test_dprs_published_exact_match_and_f1(public_data):
    scorers = [s.exact(normalize="squad"), s.token_f1(normalize="squad")]
    exp = eb.run(public_data / "nq_open/NQ_DPR.jsonl", eb.recorded("prediction"), scorers, expected="answer")
    assert (exp.summary()["mean"] * 100).round(1).tolist() == [40.9, 47.8]


@pytest.mark.parametrize(
    ("output", "expected", "grade"),
    [
        (r"\boxed{\frac{1}{2}}", r"\frac{3}{2}", False),
        (r"$-\dfrac{1}{2}$", "-0.5", True),
        ("3 x 10^8", "5 x 10^8", False),
        (r"3 \times 10^{8} m/s", "300,000,000", True),
        (r"-\$5", "-5", True),
        ("25 m^2", "25", True),
        (r"2\sqrt{3}", "3", False),
        (r"2\sqrt{3}", r"5\sqrt{3}", None),
        ("2", "2π", None),
    ],
)
def test_number_does_not_take_part_of_a_formula_for_its_value(output, expected, grade):
    assert eb.scorers.number()(output, expected).value == grade
