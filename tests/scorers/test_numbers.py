from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
        ("5 million", 5, 5000),
        ("3万", 30_000, 3000),
        ("2,000,000", "2 Million", 2),
    ],
)
def test_a_number_is_read_whole(output, right, wrong):
    assert (number()(output, right).value, number()(output, wrong).value) == (True, False)


@pytest.mark.parametrize(("output", "part"), [("10²", 10), ("10²", 2), ("3:45", 45), ("π/2", 2)])
def test_a_part_of_something_else_is_no_answer(output, part):
    assert number()(output, part).reason == "the output holds no plain number"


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
def test_any_text_gets_a_grade_and_agrees_with_itself(text):
    assert number()(text, 7.125).value is False
    assert (score := number()(text, text)) is None or score.value or score.error
