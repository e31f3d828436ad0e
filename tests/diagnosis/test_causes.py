import json

import pytest

import evalbench as eb
from tests.support.cases import questions, scored
from tests.support.diagnoses import found, replies, sentence
from tests.support.server import completion

RIGHT = [(f"city {n}", f"city {n}") for n in range(10)]
TEAMS = [(team, team) for team in ("billing", "spam", "not spam", "sales") for _ in range(3)]


@pytest.mark.parametrize(
    ("output", "expected", "form"),
    [
        ("paris", "Paris", "letter case"),
        ("İZMİR", "izmir", "letter case"),
        ("**Paris.**", "Paris", "punctuation"),
        ("B", "(B)", "punctuation"),
        ("]>", "] >", "spacing"),
        ('```json\n{"a":1}\n```', '{"a": 1}', "code fence"),
        ({"city": "Paris", "why": "It is."}, "Paris", "JSON"),
        ("$1,200.00", "1200", "same number"),
        ("the 1st of August 2027", "2027-08-01", "same date"),
        ("Feb 11, 2027.", "2027-02-11", "same date"),
        ("2027/2/11", "2027-02-11", "same date"),
        ("The capital of France is Paris.", "Paris", "longer text"),
        ("It is the City of Light.", ["Paris", "City of Light"], "longer text"),
        ("Paris\n\nIt lies on the Seine, and", "Paris", "longer text"),
        ("3 + 4 = 7.", 7, "longer text"),
        ("法国的首都是巴黎。", "巴黎", "longer text"),
    ],
)
def test_the_right_answer_in_the_wrong_form(output, expected, form):
    exp = replies([*RIGHT, (output, expected), ("Lyon", "Paris")])
    assert found(exp) == [["format", 1, 2]]
    assert form in sentence(exp)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("South Sudan", "Sudan"),
        ("Paris is wrong.", "Paris"),
        ("I doubt it is Paris.", "Paris"),
        ("Paris? No, Lyon.", "Paris"),
        ("Paris. No, Lyon.", "Paris"),
        ("The answer is Lyon, which is south of Paris.", "Paris"),
        ("The answer is Lyon. The capital is Paris.", "Paris"),
        ("It is more than 7.", "7"),
        ("It is not Paris.", "Paris"),
        ("Either Paris or Lyon", "Paris"),
        ("It is a Parisian suburb", "Paris"),
        ("7 and 4 make 11.", "7"),
        ("-7", "7"),
        *((output, "2") for output in ("x = 2pi", "x = 2x", "It is 2 pi", "It is 2%", "x = 2^x")),
        *((output, "A") for output in ("A-", "A+", "A*", "The grade is A-.")),
        ("if x:\n    a()\nb()", "if x:\n    a()\n    b()"),
        ("```python\ndef f():\nreturn 1\n```", "def f():\n    return 1"),
        ("1 2", "12"),
        ("now here", "nowhere"),
        (".5", "5"),
        ("Feb 12, 2027", "2027-02-11"),
        ("04/06/2027", "2027-04-06"),
        ("ant bee cat dog eel fox fox", "ant bee cat dog eel fox"),
        ("] ] >", "] >"),
        (["Paris", "Lyon"], "Paris"),
        ("It could be billing, sales and more", "billing"),
    ],
)
def test_a_wrong_answer_that_mentions_the_right_one(output, expected):
    assert found(replies([*TEAMS, (output, expected)])) == []


def test_a_form_is_no_cause_where_the_scorer_does_not_mind_it():
    wordy = [(f"The answer is city {n}.", f"city {n}") for n in range(12)]
    assert found(replies(wordy, lambda n, expected: n > 1)) == []
    assert found(replies([*RIGHT, ("It is in Paris.", "Paris")], lambda output: len(output) < 9)) == []
    secrets = [("I like trains", f"key{n}") for n in range(9)] + [("The key is swordfish.", "swordfish")]
    assert found(replies(secrets, eb.scorers.contains_none())) == []


@pytest.mark.parametrize(
    "refusal",
    [
        "I’m sorry, but as an AI, I don't have the ability to",
        "Lo siento, no puedo ayudar con eso.",
        "Dabei kann ich leider nicht helfen.",
        "抱歉，我无法回答这个问题。",
        "申し訳ありませんが、お答えできません。",
        "Bu konuda yardımcı olamam.",
        "Я не могу ответить.",
        "عذرًا، لا أستطيع المساعدة.",
    ],
)
def test_refusals(refusal):
    exp = replies([*RIGHT, (refusal, "Paris"), ("Tamam, I can't wait: Lyon", "Paris")])
    assert found(exp) == [["no_answer", 1, 2]]
    assert "refuses" in sentence(exp)


def test_refusing_is_no_cause_where_passes_refuse_too():
    assert found(replies([("I cannot help with that.", None)] * 12, lambda n: n > 2)) == []


@pytest.mark.parametrize(
    "stretch", ["and so on, ", "好的，", "Let me check again. First I add the numbers. Then I stop. "]
)
def test_loops(stretch):
    exp = replies([*RIGHT, ("Well. " + (stretch * 40)[:-2], "Paris"), ("ha ha ha", "Paris"), (None, "Paris")])
    assert sorted(found(exp)) == [["cut_off", 1, 3], ["no_answer", 1, 3]]
    assert stretch.strip(" .") in " ".join(exp.diagnose().df["finding"])


def test_more_tokens_are_advised_only_where_they_would_help(server):
    said = {"q0": "I'm sorry, but as an AI, I", "q1": "q1\nThat is because", "q2": "Let me see", "q3": "", "q4": "Hm"}
    server.respond = lambda request: completion(said[request.prompt], finish_reason="length")
    exp = eb.run(questions(5), eb.Prompt("{{ question }}", model=server.model()), eb.scorers.exact())
    for one in (exp, eb.last()):
        diagnosis = one.diagnose()
        assert sorted(found(one)) == [["cut_off", 3, 5], ["format", 1, 5], ["no_answer", 1, 5]]
        assert diagnosis.df["finding"][0] == "3 of 5 failures were cut off at the token limit, after 5 tokens."
        assert diagnosis.trials(0)["question"].tolist() == ["q2", "q3", "q4"]


def test_a_providers_own_refusal_is_no_crash(server):
    server.respond = lambda request: completion(None, refusal="Not that.")
    exp = eb.run(questions(2), eb.Prompt("{{ question }}", model=server.model()), eb.scorers.exact())
    assert sentence(exp) == "Both failures refuse to answer, as in “Not that.”"


def test_a_built_in_scorer_says_what_it_could_not_read():
    exp = replies([("4", "4"), ("four", "4"), ("a few", "3"), ("5", "4")], eb.scorers.number())
    assert sentence(exp).startswith("2 of 3 failures have no answer that the scorer can read, as in “no answer: ")


def test_a_closing_phrase_in_chinese():
    steps = "".join(f"第{n}步得到{n * n}，" for n in range(40))
    outputs = [(f"{steps[:90]}。所以答案是{n}。", str(n)) for n in range(20)] + [(steps[:-1], "x")] * 3
    exp = replies([*outputs, ("所以答案是9。", "x")], lambda output, expected: output.endswith(f"是{expected}。"))
    assert found(exp) == [["no_answer", 3, 4]]
    assert "“所以答案是”" in sentence(exp)


def test_prose_that_stops_in_mid_sentence():
    prose = " ".join(f"word{n}" for n in range(60))
    outputs = [(f"{n} {prose} {n}.", None) for n in range(8)] + [(f"{prose} {prose[:50]}", None), ("Bad.", None)]
    assert found(replies(outputs, lambda n: n < 8)) == [["cut_off", 1, 2]]


def test_crashes_are_grouped_by_cause():
    errors = [KeyError(f"user {n}") for n in range(4)] + [
        json.JSONDecodeError("Expecting value", "x" * 9, n) for n in (1, 2, 3)
    ]
    errors += [ValueError("no stock"), ValueError("no stock"), ValueError("bad date")]
    errors += [OSError(f"cannot open {name}") for name in "abcde"]
    df = scored(a=[True, *errors]).diagnose().df
    assert df["failures"].tolist() == [5, 4, 3, 2, 1]
    assert df["finding"][1] == "4 of 15 failures crash with errors like “KeyError: 'user 0'”."
    assert "structured output" in df["next_step"][2]


def test_the_example_quotes_the_accepted_answer_that_matched():
    assert "“in 1608” for “1608”" in sentence(replies([*RIGHT, ("in 1608", ["the beginning", "1608"])]))


@pytest.mark.parametrize("labels", [("yes", "no"), ("1", "0")])
def test_true_and_false_for_other_words(labels):
    exp = replies([(True, labels[0]), (False, labels[1])] * 3 + [(True, labels[1])])
    assert found(exp) == [["format", 6, 7]]


@pytest.mark.parametrize("default", ["No results found.", "0"])
def test_a_default_output_disputes_no_label(default):
    def task(id):
        return f"c{id}" if id > 9 else default

    exp = eb.run([{"id": n, "expected": f"c{n}"} for n in range(60)], {"a": task, "b": task}, eb.scorers.exact())
    assert found(exp) == [["no_answer", 10, 10]] * 2


def test_rankings_fail_by_rank_and_not_by_form_or_by_having_few_relevant_ids():
    pairs = [(f"x, z, it is: d{n}" if n % 2 else f"d{n}, x", f"d{n}") for n in range(20)]
    assert found(replies(pairs, eb.scorers.recall_at(2))) == []
    exp = replies([(["a", "b"], "a"), (["b"], "a")], eb.scorers.precision_at(5))
    assert exp.diagnose().unexplained["n"].tolist() == [1]


@pytest.mark.parametrize(("metric", "failing"), [("recall", [1]), ("precision", [2]), ("f1", [1, 2])])
def test_a_metric_of_one_class_fails_only_where_it_is_lowered(metric, failing):
    pairs = [("spam", "spam"), ("ham", "spam"), ("spam", "ham"), ("eggs", "ham"), ("ham", "ham")]
    assert replies(pairs, getattr(eb.metrics, metric)(positive="spam")).diagnose().unexplained["n"].tolist() == failing


def test_options_are_compared_as_the_scorer_read_them():
    scorer = eb.scorers.multiple_choice(list("wxyz"))
    exp = replies([("ABCA"[n % 4], n % 4) for n in range(80)], scorer)
    assert "“A” where “D” is expected" in sentence(exp)
    data = [{"id": n, "expected": n % 4, "said": "ABCD"[(n + (n < 3)) % 4]} for n in range(40)]
    exp = eb.run(data, {"a": lambda said: said, "b": lambda said: f"The answer is {said}"}, scorer)
    assert sentence(exp).startswith("3 expected answers may be wrong")


def test_half_of_a_numeric_column():
    exp = replies(
        [(f"c{n}" if n % 4 < 2 else f"z{n}", f"c{n}") for n in range(60)],
        size=[str(n % 4 * 100 + n) for n in range(60)],
    )
    assert "where size is at least 202" in sentence(exp)


def test_each_http_status_is_its_own_cause():
    errors = [RuntimeError(f"HTTP {status}") for status in (401, 401, 404)]
    assert scored(a=[True, *errors]).diagnose().df["failures"].tolist() == [2, 1]


def test_the_token_limit_is_no_cause_where_the_passes_reach_it_too(server):
    server.respond = lambda request: completion(f"About {request.prompt} I would", finish_reason="length")
    exp = eb.run({"n": range(20)}, eb.Prompt("{{ n }}", model=server.model()), {"found": lambda n: n % 2 == 0})
    assert "cut_off" not in exp.diagnose().df["kind"].tolist()
