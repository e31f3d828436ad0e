import numpy as np
import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import UsageError
from evalbench.scorers import multiple_choice

CITIES = ["Lyon", "Paris", "Nice", "Lille"]

# These replies are model-written.
CHOOSE_B = [
    *("B", "b", "(B)", "(b)", "B.", "B)", "[B]", "**B.**", "**B**", "*B*", "`B`", '"B"', "Ｂ", "（Ｂ）", "Ⓑ", "[[B]]"),
    *("Option B", "Answer: B", "ANSWER: b", "**Answer:** B", "### Final answer\n\nB", "answer is b.", "Answer B"),
    *(r"\boxed{B}", r"So we get $\boxed{\text{(B)}}$.", r"\(\boxed{\textbf{B}}\)", "A? <answer>B</answer>"),
    *('{"answer": "B"}', '```json\n{"why": "A is wrong", "choice": "B"}\n```', "{'answer': 'B'}", '["B"]'),
    {"reasoning": "The answer is A at first sight.", "answer": "B"},
    'Here you go: {"answer": "B", "runner_up": "C"}',
    "The answer is B, not A",
    "The answer is not A, it is B.",
    "Not A; B",
    "<think>Maybe the answer is A. Hmm, no.</think>\n\nB",
    "The answer is A?</think>B",
    "Not A, B.",
    "Not A but B",
    "It isn't A or C. It's B.",
    "The answer is B, A is wrong.",
    "The answer to this question is most likely option B.",
    "I think B.",
    "B is correct.",
    "A is wrong, C is wrong, and D is wrong. That leaves B.",
    "A. Too small.\nB. On the Seine.\nC. On the coast.\nD. In the north.\n\nTherefore, B.",
    "Answer: B\nA is wrong because it is small.",
    "The answer is A. Wait, that is wrong. The answer is B.",
    "Is the answer A? No. B.",
    "It could be A or B. Final answer: B",
    "A good guess would be B.",
    "A careful reader picks (B).",
    "I am sure I know this: B.",
    "So the answer is (B).\n\nQ: And of Italy?\nA: So the answer is (D).",
    *("答案是B", "答案：Ｂ。", "正解はBです。", "정답은 B입니다."),
    *("La respuesta correcta es la B.", "La réponse est B.", "Die richtige Antwort ist B.", "A resposta é B."),
    *("Правильный ответ: B", "Doğru cevap B", "الإجابة الصحيحة هي B", "सही उत्तर B है"),
]
CHOOSE_PARIS = [
    *("Paris", "paris.", "B. Paris", "(B) Paris", "Paris (B)", "**B) Paris**", "The answer is Paris, not Lyon."),
    *("2", "(2)", "Option 2", "The answer is 2.", "2. Paris"),
    "The capital of France is Paris.",
    "Paris is the capital.",
    *("정답은 2번입니다", "正解は2番です。"),
    "Answer: B.Paris",
    "الجواب: ٢",
    *(
        "답변: 2",
        "D는 북쪽에 있습니다.\n최종 답변: 2",
        "**정답: ②**",
        "La respuesta correcta es la letra B.",
        "Jibu sahihi ni B.",
    ),
    *(
        "Відповідь: B\n\nПояснення: A і C хибні.",
        "Doğru cevap B seçeneğidir.",
        "The right one is:\n\n**B. Paris**\n\nIt is big.",
    ),
    [{"role": "user", "content": "A or C?"}, {"role": "assistant", "content": "B"}],
    "Answer choices:\n(A) Lyon\n(B) Paris\n\nIt is B.",
    "Answer: A city on the Seine, Paris.",
]
NAME_TWO = [
    "(1) It is on the Seine. (3) It is large. So (B).",
    "正解はBです。Cは誤りです。",
    "(B) is right, since it is large. Next is (C).",
    "B rather than C",
    "The answer is B and C is a distractor.",
    "I would choose B over A.",
    "I'll go with B, although C is tempting.",
    "B is the best answer. A is a smaller city.",
    "A. Too small.\nB. On the Seine.\nC. On the coast.\nD. In the north.\n\nB",
    "Let me check each answer:\nA) Incorrect\nB) Correct\nC) Incorrect\nD) Incorrect",
    "B. It is on the Seine.\n\nThe others:\nA. Too small.\nC. On the coast.\nD. In the north.",
    "The answer is B. Option C is correct only if you mean the coast.",
    "The answer is B. If the answer were A, the map would differ.",
    "The correct answer is B. A common wrong answer is C.",
    "The answer is A. Actually, B is correct.",
    "Answer: A. Hmm, no, it's B.",
    "Answer: A\n\nOn second thought, B.",
    "Many think the answer is A, but it is B.",
    "The answer is B. I would pick C for a holiday.",
    "To answer this, note that the port is Nice. So the capital is Paris.",
    "Lyon is large and Nice is sunny, but the capital is Paris.",
    "A) Lyon\nB) Paris\nC) Nice\nD) Lille\n\nB) Paris",
    "A) Lyon - wrong\nB) Paris - correct\nC) Nice - wrong\nD) Lille - wrong",
    "正确答案为B，不是A",
    "La réponse est B, pas A.",
    "La respuesta es B. La tentadora sería C.",
    "The answer is B. Actually Nice (C) is also a capital, so the tempting answer would be C",
    "Antwort: B\n\nFrage: Und Italien?\nAntwort: D",
]
CHOOSE_NONE = [
    *("", None, "I don't know.", "I cannot answer that.", "A difficult question.", "Not A.", "B is wrong."),
    *("A or B", "A/B", "B, C", "A B C D", "Both A and B", "Either (B) or (C).", "The answer is B or C.", ["A", "B"]),
    *("The answer is B (or maybe C).", "Answer: B, but it could also be C.", "答案是A或B", "Neither A nor B."),
    *("B is correct. C is correct.", "I can't decide between B and C.", "Paris or Lyon", "(A) Paris"),
    *("It is 20 °C in Washington D.C.", "I write C++.", "Comparison is hard."),
    "A) Lyon\nB) Paris\nC) Nice\nD) Lille",
    "A. Too small.\nB. On the Seine.\nC. On the coast.",
    "(B) is close. The answer is E.",
    "Paris is big. The answer is Berlin.",
    "I don't think the answer is B.",
    "<think>The answer is B, or",
    {"answer": None, "reasoning": "Perhaps B."},
]


def read(reply, choices=CITIES):
    return multiple_choice()(reply, "A", choices=choices).metadata["answer"]


@pytest.mark.parametrize("reply", CHOOSE_B, ids=str)
def test_a_letter_is_read_with_or_without_the_options(reply):
    assert read(reply) == "B"
    assert multiple_choice()(reply, "(B)") == eb.Score(True, None, {"answer": "B", "expected": "B"})


@pytest.mark.parametrize("reply", CHOOSE_PARIS)
def test_an_options_text_or_number_is_read(reply):
    assert read(reply) == "B"


@pytest.mark.parametrize("reply", NAME_TWO)
def test_a_reply_that_puts_two_options_forward_is_unread(reply):
    assert multiple_choice()(reply, "B", choices=CITIES).no_answer == "unread"


@pytest.mark.parametrize("labels", [None, "أبجد"])
def test_labels_of_another_alphabet(labels):
    data = [{"said": f"الإجابة: {said}", "expected": right} for said, right in ("جج", "بج", "بب")]
    df = eb.run(data, eb.recorded("said"), multiple_choice(labels=labels)).df
    assert df["multiple_choice"].tolist() == [True, False, True]


def test_several_options_must_all_be_chosen():
    pairs = [
        ("ANSWER: A, B, and D", "A,B,D"),
        ("D, A y B", "A, B, D"),
        ("A", "A,B,D"),
        ("A or B", "A,B"),
        ("A, C", "C"),
    ]
    data = [{"choices": CITIES, "said": said, "expected": expected} for said, expected in pairs]
    df = eb.run(data, eb.recorded("said"), {"right": multiple_choice()}).df
    assert df["right"].tolist() == [True, True, False, False, False]
    assert df["right.reason"][[2, 4]].tolist() == ["chose A, expected A,B,D", "chose A,C, expected C"]


@pytest.mark.parametrize("reply", CHOOSE_NONE, ids=str)
def test_a_hedge_or_no_choice_is_no_answer(reply):
    score = multiple_choice()(reply, "B", choices=CITIES)
    assert (score.value, score.metadata) == (False, {"answer": None, "expected": "B"})
    assert score.reason.startswith("no answer")


@pytest.mark.parametrize(
    ("reply", "choices", "label"),
    [
        *((reply, CITIES, "A") for reply in ("A", "A is right.", "The answer is A because of the map.", "A Lyon")),
        ("A. Lyon\n\nB. Paris is too large.\nC. Nice is too small.", CITIES, None),
        ("I think the answer is I.", list("qrstuvwxyz"), "I"),
        ("I would say C, I think.", list("qrstuvwxyz"), "C"),
        ("The answer is both A and B.", ["x", "y", "Both A and B"], "C"),
        ("It is vitamin C.", ["Vitamin C", "Vitamin D", "Iron"], "A"),
        ("New York City", ["York", "New York", "New York City"], "C"),
        ("The answer is 2.", [4, 3, 2, 1], "C"),
        ("The answer is 3.", [10, 20, 30], None),
        ("It comes to 12.5.", [12, 5, 12.5], "C"),
        ("It comes to -5.", [5, -5], "B"),
        ("The child is aa.", ["AA", "Aa", "aa"], "C"),
        ("I have no idea.", ["Yes", "No"], None),
        ("No, it does not.", ["Yes", "No"], "B"),
        ("首都是北京。", ["上海", "北京"], "B"),
        (r"\boxed{\frac{1}{2}}", [r"$\frac{1}{3}$", r"$\frac{1}{2}$"], "B"),
    ],
)
def test_options_that_look_like_words_labels_or_each_other(reply, choices, label):
    assert read(reply, choices) == label


@pytest.mark.parametrize(
    "case",
    [
        *({"choices": CITIES, "expected": one} for one in ("B", "(b)", "Paris", "B. Paris", ["B", "D"])),
        {"choices": np.array(CITIES), "expected": "B"},
        {"choices": str(CITIES), "expected": "B"},
        {"choices": {"text": CITIES, "label": list("ABCD")}, "expected": "B"},
        {"choices": {"text": CITIES, "label": list("1234")}, "expected": "2"},
        {"choices": [{"text": "Lyon", "label": "A"}, {"text": "Paris", "label": "B"}], "expected": "B"},
        {"options": {"A": "Lyon", "B": "Paris", "C": None}, "expected": "Paris"},
        {"options": ["A)Lyon", "B)Paris"], "expected": "B"},
        {"A": "Lyon", "B": "Paris", "C": "Nice", "D": None, "expected": "B"},
        {"option_1": "Lyon", "option_2": "Paris", "expected": 2},
        {"question": "Q: Italy?\n(A) Bari\n(B) Rome\nA: (B)\n\nQ: France?\n(A) Lyon\n(B) Paris\nA:", "expected": "(B)"},
        {"question": "Capital? A. Lyon B. Paris C. Nice", "expected": "Paris"},
        {"question": "Capital?\n1. Lyon\n2. Paris\n3. Nice", "expected": 2},
        {"item": "Given:\n1. It is big.\n2. It is old.\na) Lyon\nb) Paris", "expected": "b"},
    ],
    ids=str,
)
def test_every_layout_of_options_and_expected_values(case):
    variants = {reply: lambda reply=reply: reply for reply in ("The answer is B.", "Paris", "Lyon")}
    df = eb.run([case], variants, multiple_choice()).df
    assert dict(zip(df["variant"], df["multiple_choice"], strict=True)) == dict(zip(variants, [1, 1, 0], strict=True))


def grades(expected, scorer=None, column="options", options=CITIES):
    data = pd.DataFrame({"n": range(len(expected)), column: [options] * len(expected), "expected": expected})
    return eb.run(data, lambda: "B", {"right": scorer or multiple_choice()}).df


@pytest.mark.parametrize("column", ["choices", "options"])
def test_the_whole_column_shows_how_an_index_counts(column):
    named = eb.scorer(multiple_choice(), name="named")
    assert grades([1, 2, 0], named, column)["right"].tolist() == [True, False, False]
    df = grades([1, 2, 4], named, column)
    assert df["right"].tolist() == [False, True, False]
    assert df["right.reason"][0] == "chose B, expected A (the 1-based index 1)"


def test_an_index_that_could_count_either_way_is_refused_before_the_run():
    with pytest.raises(UsageError, match="expected_as='0-based' or expected_as='1-based'"):
        grades([1, 2])
    with pytest.raises(UsageError, match="expected_as"):
        grades([1, 2], column="choices")
    assert grades([1, 2], multiple_choice(expected_as="1-based"))["right"].tolist() == [False, True]
    with pytest.raises(UsageError, match="expected_as='text'"):
        grades([1, 2], options=[2, 1, 4, 3])
    assert grades([10, 2], options=[2, 10, 4, 3])["right"].tolist() == [True, False]


def test_a_number_without_options_is_a_label():
    assert multiple_choice()("The answer is 2.", 2).value
    assert "expected_as=" in multiple_choice()("B", 2).error
    assert multiple_choice(expected_as="1-based")("B", 2).value


def test_an_expected_value_that_is_no_option_is_refused_before_the_run():
    with pytest.raises(UsageError, match="1 expected value, such as '9'. It is none of the options"):
        grades([0, 1, 3, 9, None])
    assert grades([0, 1, 3, None])["right"].isna().tolist() == [False, False, False, True]


def test_options_labels_and_columns_can_be_given():
    assert multiple_choice(CITIES)("Paris", "B").value
    assert multiple_choice(CITIES, labels="0123")("1", "Paris").value
    assert multiple_choice(CITIES, labels=["i", "ii", "iii", "iv"])("So it is (ii).", "Paris").value
    assert multiple_choice(column=["x", "y"])("Paris", "B", x="Lyon", y="Paris").value
    assert grades(["Paris"], multiple_choice(column="cities"), "cities")["right"][0]
    with pytest.raises(UsageError, match="Did you mean 'cities'"):
        grades(["Paris"], multiple_choice(column="citis"), "cities")


@pytest.mark.parametrize(
    ("task", "accuracy"), [("reasoning_about_colored_objects", 91.6), ("penguins_in_a_table", 79.45)]
)
def test_the_published_bbh_accuracies(public_data, task, accuracy):
    exp = eb.run(
        public_data / f"bbh_choices/{task}.json", eb.recorded("prediction"), multiple_choice, expected="target"
    )
    assert round(100 * exp.df["multiple_choice"].mean(), 2) == accuracy
    assert not exp.df["multiple_choice.reason"].str.startswith("no answer").any()


@pytest.mark.parametrize("index", [1, 1.0, np.int64(1)])
def test_an_integer_output_counts_as_the_expected_index_does(index):
    scorer = multiple_choice(CITIES, expected_as="0-based")
    assert [scorer(output, index).value for output in (index, 2, "B")] == [True, False, True]
    assert "labels=" in scorer("1", index).error
    assert multiple_choice(CITIES, labels="0123")("1", index).value
