import re

import pytest

import evalbench as eb
from evalbench.errors import UsageError
from evalbench.scorers import contains, exact, levenshtein, regex, token_f1

ANSWER = r"(?m)the answer is (.*?)\.?$"


@pytest.mark.parametrize(
    ("scorer", "output", "expected", "grade"),
    [
        (exact(), " Paris\n", "Paris", True),
        (exact(), "paris", "Paris", False),
        (exact(), "Paris.", "Paris", False),
        (exact(ignore_case=True), "paris", "Paris", True),
        (exact(), "Zu\u0308rich\u00a0HB", "Zürich HB", True),
        (exact(), "b", ["a", "b"], True),
        (exact(), ["a", "b"], ["a", "b"], True),
        (exact(), "42", 42.0, True),
        (exact(), "7", "007", False),
        (exact(), True, "TRUE", True),
        (exact(), True, 1, False),
        (exact(), '{"b": 2, "n": 1}', {"n": 1, "b": 2}, True),
        (exact(), None, {"n": 1}, False),
        (exact(), "anything", None, None),
        (exact(extract=ANSWER), "the answer is 1.\nNo, the answer is 2.", "2", True),
        (exact(extract=ANSWER), "2", "2", False),
        (exact(extract=lambda output: output["city"]), {"city": "Oslo"}, "Oslo", True),
        (contains(), "It is PARIS.", "Paris", True),
        (contains(ignore_case=False), "It is PARIS.", "Paris", False),
        (contains(), "anything", "", None),
        (contains(whole_words=True), "42", "4", False),
        (contains(["sorry", "cannot"]), "I cannot", None, True),
        (regex(r"^\d+$"), "12\n", None, True),
        (regex(), "colour", "colou?r", True),
        (levenshtein(), "kitten", "sitting", pytest.approx(4 / 7)),
        (levenshtein(), "", [""], 1),
        (levenshtein(), "x", " ", None),
        (exact(), "x", "", None),
        (regex(re.compile("abc"), ignore_case=True), "ABC", None, True),
        (levenshtein(), "cat", ["dog", "cat"], 1),
        (levenshtein(min_similarity=0.8), "abcdx", "abcde", True),
        (levenshtein(extract=ANSWER), "nothing", "x", 0),
    ],
    ids=repr,
)
def test_scores(scorer, output, expected, grade):
    score = scorer(output, expected)
    assert (score and score.value) == grade
    assert grade is not False or score.reason


def test_bad_settings_are_refused_at_once():
    with pytest.raises(UsageError, match="not a valid regular expression"):
        exact(extract="(")
    with pytest.raises(UsageError, match="from 0 to 1"):
        levenshtein(min_similarity=80)


@pytest.mark.parametrize(
    ("task", "direct", "cot"),
    [
        ("boolean_expressions", 88.4, 92.8),
        ("dyck_languages", 46.8, 56.8),
        ("object_counting", 45.2, 93.2),
        ("sports_understanding", 72.8, 97.6),
        ("word_sorting", 50.4, 40.4),
    ],
)
def test_the_published_bbh_accuracies(public_data, task, direct, cot):
    for style, scorer, published in (("direct", exact(), direct), ("cot", exact(extract=ANSWER), cot)):
        exp = eb.run(public_data / "bbh" / style / f"{task}.json", eb.recorded("prediction"), scorer, expected="target")
        assert exp.summary()[["mean", "scored"]].values.tolist() == [[pytest.approx(published / 100), 250]]


@pytest.mark.parametrize("scorer", [contains, exact, regex, token_f1])
@pytest.mark.parametrize("reply", ["No", "<think>Yes?</think>No", [{"type": "text", "text": "No"}]], ids=str)
def test_of_a_conversation_only_the_last_reply_is_scored(scorer, reply):
    chat = [{"role": "user", "content": "Say Yes or No"}, {"role": "assistant", "content": reply}]
    df = eb.run([{"expected": "Yes"}, {"expected": "No"}], lambda: chat, {"right": scorer()}).df
    assert df["right"].tolist() == [0, 1]
    assert exact()(chat, chat).value


def test_a_records_json_is_searched_only_on_request():
    scorers = {"unasked": contains(), "field": contains(field="said"), "all": contains(extract=str)}
    df = eb.run([{"expected": "Yes"}], lambda: {"asked": "Yes or No?", "said": "No"}, scorers).df
    assert "field=" in df["unasked.error"][0]
    assert (df["field"][0], df["all"][0]) == (False, True)


@pytest.mark.parametrize(
    "expected",
    [[{"answer_start": 38, "text": "Lima"}], {"text": ["Lima"], "answer_start": [38]}, '[{"text": "Lima"}]'],
    ids=str,
)
def test_expected_records_are_refused_before_the_run(expected):
    with pytest.raises(UsageError, match="Pick one in a column of its own"):
        eb.run([{"expected": expected}], lambda: pytest.fail("the task ran"), token_f1())
