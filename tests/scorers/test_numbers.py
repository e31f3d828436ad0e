from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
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
        ("in 2020 300 came", 300, 2020300),
        ("7’200", 7200, 200),
        ("₹12,34,567.50", 1234567.5, 34567.5),
        ("3,5", 3.5, 5),
        ("0,125", 0.125, 125),
        ("1,250", 1250, 1.25),
        ("1.250", 1.25, 1250),
        ("1.234,56 €", 1234.56, 56),
        ("1 234,5", 1234.5, 5),
        ("1.234.567", 1234567, 567),
        ("(3,5)", 5, 3.5),
        ("٣٫٥", 3.5, 5),
        ("١٬٢٠٠", 1200, 200),
        ("४२", 42, 2),
        ("１，２００．５", 1200.5, 5),
        ("答案是-5。", -5, 5),
        ("3×10⁸ m/s", 3e8, 10),
        ("2 × 10⁻³", 0.002, 10),
        ("25 m²", 25, 2),
        ("12/25/20", 20, 1.25),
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
        ("12 minus 5", 5, -5),
        ("12 kg of CO2", 12, 2),
        ("25 cm2", 25, 2),
        ("3 mol of $\\text{CO}_2$", 3, 2),
        ("40 had COVID-19", 40, 19),
        ("7 in v1.2.3", 7, 3),
        ("2 cost Rs500", 500, 2),
        ("9/2 \\approx5", 5, 4.5),
        ("42 [1]", 42, 1),
        ("42 moons.[1][2, 3]", 42, 3),
        ("42【4:0†source】", 42, 0),
        ("40 + 2 is [42]", 42, 2),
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
    assert number()(output, part).reason == "no answer: the output holds no plain number"


SENTENCES = st.sampled_from(["{}", "Of 12 boxes, it is {}.", "**{}** kg", "答案是{}。", r"$\boxed{{{}}}$"])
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
