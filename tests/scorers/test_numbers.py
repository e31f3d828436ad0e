import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench.errors import UsageError
from evalbench.scorers import number


@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [
        ("3 1/2", 3.5, "1/2"),
        ("-3 1/2 cups", -3.5, -2.5),
        ("3-1/2 inches", 3.5, 0.5),
        ("3 and 1/2", 3.5, 0.5),
        (r"3\frac{1}{2}", 3.5, 15.5),
        (r"3 \tfrac12", 3.5, 12),
        ("3½", 3.5, 3),
        ("-¾", -0.75, 0.75),
        ("1⁄4", 0.25, 4),
        ("1 / 4", 0.25, 4),
        (r"7\,200", 7200, 200),
        (r"\$7,\!200", 7200, 200),
        (r"1\;234\ 567", 1234567, 567),
        (r"3{,}5", 3.5, 5),
        ("7 200", 7200, 200),
        ("7’200", 7200, 200),
        ("₹12,34,567.50", 1234567.5, 34567.5),
        ("3,5", 3.5, 5),
        ("0,125", 0.125, 125),
        ("1,250", 1250, 1.25),
        ("1.250", 1.25, 1250),
        ("1.234,56 €", 1234.56, 56),
        ("1 234,5", 1234.5, 5),
        ("1.234.567", 1234567, 567),
        ("٣٫٥", 3.5, 5),
        ("١٬٢٠٠", 1200, 200),
        ("४२", 42, 2),
        ("１，２００．５", 1200.5, 5),
        ("答案是-5。", -5, 5),
        ("3×10⁸ m/s", 3e8, 10),
        ("2 × 10⁻³", 0.002, 10),
        ("25 m²", 25, 2),
        ("$1.5 million", 1_500_000, "1.5 billion"),
        ("5 billion", 5000000000, 5),
        ("**5** million", 5000000, 5),
        ("5\\text{ million}", 5000000, 5),
        ("$5k", 5000, 5),
        ("$1.2M", 1200000, 1.2),
        ("£3m", 3000000, 3),
        ("4bn", 4000000000, 4),
        ("2 Millionen", 2000000, 2),
        ("2 mil millones", 2000000000, 2),
        ("3 dozen", 36, 3),
        ("5 hundred thousand", 500000, 500),
        ("-2 million 500 thousand", -2500000, 500000),
        ("3万", 30000, 3),
        ("3万5千元", 35000, 5000),
        ("1億3千5百万", 135000000, 5000000),
        ("5千克", 5, 5000),
        ("5m", 5, 5000000),
        ("300 K", 300, 300000),
        ("5km", 5, 5000),
        ("5MB", 5, 5000000),
        ("5 miles", 5, 5000),
        ("$5 more", 5, 5000000),
        ("$12 T-shirts", 12, 12 * 10**12),
        ("negative 5", -5, 5),
        ("It is minus $5", -5, 5),
        ("答案是负5", -5, 5),
        ("‑5", -5, 5),
        ("12 kg of CO2", 12, 2),
        ("25 cm2", 25, 2),
        ("3 mol of $\\text{CO}_2$", 3, 2),
        ("40 had COVID-19", 40, 19),
        ("7 in v1.2.3", 7, 3),
        ("It cost Rs500", 500, 2),
        ("9/2 \\approx5", 5, 4.5),
        ("42 [1]", 42, 1),
        ("42 moons.[1][2, 3]", 42, 3),
        ("42【4:0†source】", 42, 0),
        ("It is [42]", 42, 2),
        ("[42]", 42, 4),
        ("3万", 30_000, 3000),
        ("2,000,000", "2 Million", 2),
    ],
)
def test_a_number_is_read_whole(output, right, wrong):
    assert (number()(output, right).value, number()(output, wrong).value) == (True, False)


@pytest.mark.parametrize(
    ("output", "part"), [("10²", 10), ("10²", 2), ("3:45", 45), ("π/2", 2), ("CO2", 2), ("No idea [1]", 1)]
)
def test_a_part_of_something_else_is_no_answer(output, part):
    assert number()(output, part).no_answer == "unread"


@pytest.mark.parametrize(
    "output",
    [
        "6 * 7 = 42\n#### 42\n\nTom has 3 apples and 9 pears. How many?\n3 + 9 = 12\n#### 12",
        "The answer is 42.\n\nQ: And 3 + 9?\nA: The answer is 12.",
        "So \\boxed{42}. That took 12 steps.",
        "#### 42 Question: Tom has 3 and 9. #### 12",
        "#### 42<|endoftext|>Tom has 3 and 9.\n#### 12",
        "Answer: 42\nConfidence: 0.9",
        "The answer is 42. I checked it 12 times over.",
        "The answer is 12. Wait, the answer is 42.",
        "#### 1. Add\n3 + 4 = 7\n#### 2. Multiply\nIt is 42.",
        "Boxes: 6\nEggs in each: 7\nSo there are 6 boxes * 7 = 42 eggs.",
        "After 3 weeks she has **42 eggs**.",
        "Kwanza 6, kisha 7.\nJibu baada ya hatua 2: 42",
        "The answer is:\n\\[\n42\n\\]",
        '```json\n{"steps": "6 and 7", "result": 42}\n```',
        {"answer": 42, "confidence": 0.9},
    ],
    ids=str,
)
def test_the_marked_or_closing_number_is_the_answer(output):
    assert number()(output, 42).value


@pytest.mark.parametrize(
    "output",
    [
        "#### 12 Tom has 6 boxes of 7 #### 42",
        *("12 or 42", "x = 12 or x = 42", "(12,42)", "After 12 days it is 42.", "It is not 42.", "Is it 42?"),
        *("Antwort: 12\nSicherheit: 42", "Antwort: 12\n\nFrage: Und 6 mal 7?\nAntwort: 42", "42pi", "42 + 3i"),
        *("The answer is 12, and 504 / 12 = 42", {"result": 12, "confidence": 42}, "42 " * 130_000),
    ],
    ids=lambda output: str(output)[:40],
)
def test_a_number_is_never_picked_from_two(output):
    assert number()(output, 42).no_answer == "unread"


def test_a_scale_after_a_box_belongs_to_it():
    assert [number()(r"$\boxed{5}$ million", expected).value for expected in (5_000_000, 5)] == [True, False]


@pytest.mark.parametrize(
    "column", [["(4)"], ["1.200", "3,5"], ["1,200", "1.234,5"], ["3-5"], ["<5"], ["at least 5"], ["2pi"]]
)
def test_an_expected_value_that_is_not_one_number_is_refused_before_the_run(column):
    with pytest.raises(UsageError, match="number cannot read 1 expected value") as refusal:
        eb.run([{"expected": value} for value in ("7", *column)], lambda: pytest.fail("the task ran"), number())
    assert repr(column[0]) in str(refusal.value)


def test_a_spreadsheets_error_gets_no_score():
    df = eb.run([{"expected": value} for value in ("#DIV/0!", "Err:502", "0 km/h", "1.200")], lambda: "0", number()).df
    assert df["number"].isna().tolist() == [True, True, False, False]
    assert df["number"][2:].tolist() == [True, False]


def test_all_of_gsm8ks_published_labels(public_data):
    rows = map(json.loads, (public_data / "gsm8k/example_model_solutions.jsonl").read_text().splitlines())
    pairs = [(one, row["ground_truth"]) for row in rows for one in row.values() if isinstance(one, dict)]
    scorer = number()
    assert len(pairs) == 5276
    assert [scorer(one["solution"], truth).value for one, truth in pairs] == [one["is_correct"] for one, _ in pairs]


SENTENCES = st.sampled_from(["{}", "There are 12 boxes. It is {}.", "**{}** kg", "答案是{}。", r"$\boxed{{{}}}$"])
STYLES = [("", "."), (",", "."), (" ", ","), ("\u202f", ","), (".", ","), ("'", "."), (r"\,", "."), ("{,}", ".")]


@given(st.integers(-(10**14), 10**14), st.sampled_from(STYLES), st.sampled_from("0٠०０"), SENTENCES)
def test_an_amount_is_read_in_any_style_and_script(cents, style, zero, sentence):
    whole, rest = divmod(abs(cents), 100)
    written = "-" * (cents < 0) + f"{whole:,}".replace(",", style[0]) + f"{style[1]}{rest:02}"
    output = sentence.format(written.translate({ord("0") + digit: ord(zero) + digit for digit in range(10)}))
    assert number()(output, Fraction(cents, 100)).value
    assert not number()(output, Fraction(cents, 100) + 10).value


@given(st.integers(1, 999), st.integers(2, 64), st.sampled_from(["{} {}/{}", r"{}\frac{{{}}}{{{}}}"]), SENTENCES)
def test_a_mixed_fraction_is_its_sum(whole, bottom, form, sentence):
    output, part = sentence.format(form.format(whole, bottom - 1, bottom)), Fraction(bottom - 1, bottom)
    assert [number()(output, value).value for value in (whole + part, whole, part)] == [True, False, False]


@given(st.text("019٠ ,./-e^\\{}½²$", max_size=14))
def test_any_text_gets_a_score_and_agrees_with_itself(text):
    assert number()(text, 7.125).value is False
    assert (score := number()(text, text)) is None or score.value or score.error


def test_a_capital_letter_without_a_currency_may_be_a_scale_or_a_unit():
    pairs = [("It boils at 373K", 373), ("0.5M NaCl", 0.5), ("5M users", 5_000_000), ("$5M", 5), ("373K", 374)]
    rows = [{"said": said, "expected": expected} for said, expected in pairs]
    assert eb.run(rows, eb.recorded("said"), eb.scorers.number()).df["number"].tolist() == [True] * 3 + [False] * 2


@pytest.mark.parametrize(("output", "expected"), [("Das sind 1.234 Euro", 1234), ("Es sind 1,234 m", 1.234)])
def test_a_number_that_is_right_with_the_other_decimal_mark_is_unread(output, expected):
    score = number()(output, expected)
    assert (score.value, score.no_answer) == (False, "unread")
    assert number()(output, 5).no_answer is None
