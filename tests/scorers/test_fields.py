import datetime as dt
import json
import re
import shutil
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest

import evalbench as eb
from evalbench import scorers as s


class Ticket(pydantic.BaseModel):
    intent: str


def letters(texts):
    return [[text.count(letter) + 0.01 for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]


@pytest.mark.parametrize(
    ("output", "field", "expected"),
    [
        ({"intent": "refund"}, "intent", "refund"),
        ({"intent": "refund"}, "output.intent", "refund"),
        (Ticket(intent="refund"), "intent", "refund"),
        ('```json\n{"a": {"items": [{"n": 1}, {"n": 2}]}}\n```', "a.items.1.n", 2),
        ({"a.b": {"c": "x"}}, "a.b.c", "x"),
        ({"output": {"n": 1}}, "output.n", 1),
        ({"intent": "refund", "sure": 0.9}, "intent", {"intent": "refund", "sure": 1}),
    ],
)
def test_a_field_is_scored(output, field, expected):
    assert eb.run([{"expected": expected}], lambda: output, s.exact(field=field)).df["exact"].tolist() == [True]


@pytest.mark.parametrize("field", ["part", "output.kept"])
@pytest.mark.parametrize(
    ("make", "part"),
    [
        *((make, "12") for make in (s.exact, s.contains, s.regex, s.number, s.levenshtein, s.token_f1, s.valid_json)),
        (lambda field: s.contains_none("jo", field=field), "fine"),
        (lambda field: s.edit_distance(max_distance=0, field=field), "12"),
        (lambda field: s.semantic(min_similarity=0.9, model=letters, field=field), "cab"),
        (lambda field: s.more_similar("jo", model=letters, field=field), "cab"),
        (lambda field: s.length(max=4, field=field), "fine"),
        (lambda field: s.json_schema({"type": "array"}, field=field), [1]),
        (s.no_pii, "fine"),
        (s.multiple_choice, "B"),
        (s.mrr, ["a"]),
        *((lambda field, make=make: make(1, field=field), ["a"]) for make in (s.recall_at, s.precision_at, s.ndcg)),
        (s.json_match, {"n": 1}),
        (s.json_match, "text"),
        (s.precision_recall, ["a", "b"]),
    ],
)
def test_every_scorer_of_outputs_takes_a_field_and_fails_without_it(make, part, field):
    def task(has):
        if has:
            eb.log_output("kept", part)
        return {"other": "jo@example.com"} | ({"part": part} if has else {})

    exp = eb.run([{"has": has, "expected": part} for has in (True, False)], task, make(field=field))
    for name in exp.summary()["score"]:
        assert exp.df[name].tolist() == [1, 0]
        assert field.removeprefix("output.") in exp.df[f"{name}.reason"][1]
        assert exp.df[f"{name}.reason"][1].startswith("no answer")


@pytest.mark.parametrize(
    ("scorer", "unreadable", "wrong", "expected"),
    [
        (s.exact(extract=r"Answer: (\w+)"), "Paris", "Answer: Rome", "Paris"),
        (s.levenshtein(extract=lambda output: output.get("city")), {}, {"city": "Rome"}, "Paris"),
        (s.number(), "twelve", "13", 12),
        (s.json_schema({"type": "array"}), "Sure!", "{}", None),
        (s.json_match(), "Sure!", '{"a": 1}', {"a": 1, "b": 2}),
        (s.json_match(), '{"c": 1}', '{"a": 2}', {"a": 1}),
    ],
)
def test_an_output_without_the_form_that_is_read_is_told_from_a_wrong_one(scorer, unreadable, wrong, expected):
    assert scorer(unreadable, expected).reason.startswith("no answer: ")
    assert "no answer" not in scorer(wrong, expected).reason


@pytest.mark.parametrize("output", [{"intent": "refund"}, '{"intent": "refund"}'])
def test_extract_with_a_fields_name_points_to_field(output):
    df = eb.run([{"expected": "refund"}], lambda: output, s.exact(extract="intent")).df
    assert "field='intent'" in df["exact.error"][0]
    assert s.exact(extract=r'"intent": "(\w+)"')(output, "refund").value


def test_a_whole_record_against_a_label_points_to_field():
    for scorer in (s.exact(), s.exact(extract="intnet")):
        assert "field=" in scorer({"intent": "refund"}, "refund").reason


@pytest.mark.parametrize(
    ("typed", "same", "other"),
    [
        (Decimal("12.50"), 12.5, 12.51),
        (Decimal("0.10"), 0.1, True),
        (Decimal("12.50"), "12.50", "twelve"),
        (Decimal("1.00000000000000000001"), Decimal("1.000000000000000000010"), 1),
        (dt.date(2024, 1, 5), "2024-01-05", "2024-05-01"),
        (pd.Timestamp("2024-01-05"), "2024-01-05", "2024-01-05T09:00"),
        (pd.Timestamp("2024-01-05"), dt.date(2024, 1, 5), dt.date(2024, 1, 6)),
        (dt.datetime(2024, 1, 5, 9, tzinfo=dt.UTC), "2024-01-05T09:00:00Z", "2024-01-05T09:00:00+01:00"),
        (dt.time(9, 30), "09:30", "21:30"),
        (uuid.UUID(int=255), str(uuid.UUID(int=255)).upper(), str(uuid.UUID(int=1))),
        (np.int64(3), 3.0, 4),
    ],
    ids=repr,
)
def test_types_that_json_lacks_equal_what_they_stand_for(typed, same, other):
    for value, grade in ((same, 1), (other, 0)):
        for left, right in ((typed, value), (value, typed)):
            assert s.json_match()({"total": left}, {"total": right}).value == grade
            assert s.exact()({"all": [left]}, {"all": [right]}).value == grade
            assert s.exact()(left, right).value == grade
            calls = [[{"name": "pay", "arguments": {"total": side}}] for side in (left, right)]
            assert s.tool_arguments(calls[0])(calls[1]).value == grade


def test_lists_and_schemas_read_decimals_and_dates_too():
    values = [Decimal("12.50"), pd.Timestamp("2024-01-05")]
    assert s.precision_recall()(values, json.dumps([12.5, "2024-01-05"]))["f1"].value == 1
    assert s.json_schema({"items": {"enum": [12.5, "2024-01-05"]}})(values).value


def test_a_comparison_with_a_released_experiment_says_that_the_scorer_changed():
    Path("store").mkdir()
    shutil.copyfile(Path(__file__).parents[1] / "fixtures/released-scorers.db", "store/evalbench.db")
    old = eb.load_experiment("released")
    changed = [s.contains, s.contains_all, s.contains_any, s.contains_none, s.exact, s.number, s.token_f1]
    changed += [s.json_match, s.precision_recall, s.levenshtein]
    scorers = [make() for make in changed]
    new = eb.run([{"question": "1984", "expected": "19"}], lambda question: question, scorers)
    assert (old.df["contains"][0], new.df["contains"][0]) == (True, False)

    def noted():
        return set(re.findall(r"The scorer behind '(\w+)' is not the same", repr(eb.compare(old, new))))

    assert noted() == set(new.summary()["score"])
    old.score(*scorers)
    assert (noted(), old.df["contains"][0]) == (set(), False)
    assert old.score(s.contains(whole_words=False)).df["contains"][0]


def test_a_released_experiments_scorer_is_replaced_by_one_with_other_options():
    Path("store").mkdir()
    shutil.copyfile(Path(__file__).parents[1] / "fixtures/released-scorers.db", "store/evalbench.db")
    df = eb.load_experiment("released").score(s.exact(extract=r"^\d\d")).df
    assert (df["exact"][0], "exact_2" in df) == (True, False)
