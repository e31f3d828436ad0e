import sys
from pathlib import Path

import pytest

import evalbench as eb
from evalbench.errors import SetupError, UsageError
from evalbench.scorers import math


@pytest.mark.parametrize(
    ("output", "expected", "other"),
    [
        (r"So it is $\boxed{\frac{1}{2}}$.", "0.5", "2"),
        ("0.5", r"\frac12", r"$\frac{1}{3}$"),
        ("The answer is 1/2.", r"$\dfrac{2}{4}$", 1),
        ("We have 3 * (4 + 2) apples in all.", 18, 3),
        ("It makes 2^10 copies in all.", 1024, 2),
        (r"2\sqrt{3}", r"\sqrt{12}", 2),
        (r"After 3 steps, the answer is 2\sqrt{3}.", r"\sqrt{12}", 2),
        ("The answer is 2\\sqrt{3} metres.\nI hope that helps!", r"\sqrt{12}", 2),
        ("It takes 2 days.\nA: 5600", "A: 5,600", 2),
        ("3 1/2", 3.5, 1.5),
        ("10^-3", 0.001, 7),
        ("-x", "-x", "x"),
        ("2 million", "2000000", "2"),
        ("2000000", "2 million", "2 billion"),
        (r"$\boxed{2}$ million", "2 million", "2"),
        ("The answer is $2$ million.", 2000000, 2),
        (r"\boxed{1.5 \text{ billion}}", 1500000000, 1.5),
        ("5 cm", "5 centimetres", "5 m"),
        ("It takes 5 hours.", 5, "5 minutes"),
        ("east", "east", "seat"),
        ("BCA", "BCA", "ABC"),
        ("4:20", "4:20", "2:10"),
        ("The answer is 5!", 5, 120),
        ("5!", 120, 5),
        (r"<think>\boxed{3}? No.</think>4", 4, 3),
        ("(1, 2)", (1, 2), (2, 1)),
        ("2 or 1", {1, 2}, {1}),
        ("2√3", "sqrt(12)", 2),
        ("2*pi", "2π", 2),
        ("x**2 + 2*x + 1", "(x+1)²", "x^2+1"),
        ("**Answer:** x^2 - 1", r"\((x-1)(x+1)\)", 1),
        (r"\boxed{\{3, 1, 2\}}", r"\{1,2,3\}", r"\{1,2\}"),
        (r"The roots are $\boxed{1}$ and $\boxed{2}$.", "2, 1", 2),
        (r"I get \boxed{3}. No, that is wrong: \boxed{4}.", 4, 3),
        (r"$(-\infty, 3]$", r"(-\infty,3]", r"(-\infty,3)"),
        ("[1, 2]", "[1,2]", "(1,2)"),
        ("$1 < x < 2$", "(1, 2)", "[1, 2]"),
        ("y = 2x + 1", "y = 1 + 2x", "y = 2x"),
        ("x = 5", 5, "-5"),
        (r"\boxed{(1, 2)}", "(1,2)", "(2,1)"),
        (r"$\begin{pmatrix} 1 \\ 2 \end{pmatrix}$", r"\begin{pmatrix}1\\2\end{pmatrix}", "1"),
        (r"\boxed{90^\circ}", "90", "45"),
        ("It costs $1,250.", r"\$1250", 250),
        ("18", "She sells 9 eggs at $2 each.\n#### 18", 9),
        ("7", r"Adding $3$ and $4$ gives $\boxed{7}$.", r"$\boxed{3}$"),
        ("The answer is east.", r"\text{east}", r"\text{west}"),
        ("0.0000001", 1e-7, 2e-7),
        (r"\boxed{\frac{1}{20!}}", r"\frac{1}{20 \cdot 19!}", r"\frac{1}{21!}"),
        (r"(\frac{x}{20!}, 1)", r"(x/20!, 1)", r"(\frac{x}{21!}, 1)"),
        ("2^{-70}", "4^{-35}", "2^{-71}"),
        ("0.333333", "1/3", "1/4"),
        ("6 + 2i", "2i + 6", "6 - 2i"),
        ("6.0 - 1.0i", "6 - i", "6"),
        (r"\boxed{p-q}", "p - q", "q - p"),
        (r"\boxed{1+2\mathrm{i}}", "1+2i", 3),
        ("2ab", "2ba", "2"),
        ("2", "2", "2mgh"),
        ("Die Lösung ist x^2 + 1.", "1 + x^2", "1"),
        ("3e8", "300000000", 3),
        ("答案是 ３/４。", 0.75, 4),
        (0.25, ["1/3", "1/4"], ["1/3"]),
    ],
)
def test_equal_formulas_pass_and_others_fail(output, expected, other):
    assert math()(output, expected).value is True
    assert math()(output, other).reason.startswith("got ")


@pytest.mark.parametrize("output", ["", None, "I do not know.", "Sorry", r"\boxed{}"])
def test_an_output_without_a_formula_is_no_answer(output):
    score = math()(output, "2")
    assert (score.value, score.no_answer) == (False, "unread" if output else "absent")


def test_a_field_is_scored_and_the_formula_is_kept():
    assert math(field="result")({"steps": "3", "result": "So 2."}, 2) == eb.Score(True, None, {"answer": "2"})
    assert math(field="result")({"steps": "0.5"}, 0.5).reason.startswith("no answer")


def test_an_expected_value_without_a_formula_is_an_error():
    assert "is no formula" in math()("2", "ask the teacher").error
    assert math()("2", "") is None


def test_an_expected_value_that_is_not_one_formula_is_refused_before_the_run():
    with pytest.raises(UsageError, match="math cannot read 1 expected value, such as 'between 2 and 3'"):
        eb.run([{"expected": "between 2 and 3"}], lambda: pytest.fail("the task ran"), math())


def test_a_formula_is_never_picked_from_two():
    assert math()("Since $a=2$, we get $b=3$.", 3).no_answer == "unread"


@pytest.mark.slow
def test_an_endless_computation_fails_only_its_own_trial():
    data = [{"reply": reply, "expected": "x + 4"} for reply in ("4 + x", "x + 9^{9^{9^{9}}}", "x + 2^2", "5")]
    df = eb.run(data, eb.recorded("reply"), math(timeout=1.5), concurrency=1).df
    assert df["math"].tolist() == [True, False, True, False]
    assert "in 1.5 s" in df["math.reason"][1]


def test_an_output_is_never_run_as_code():
    code = f"open({str(Path('ran').absolute())!r},'w')"
    matrix = r"$\begin{pmatrix}\text{%s}\end{pmatrix}$"
    for form in ("%s", "$%s$", r"\boxed{%s}", r"\boxed{\text{%s}}", r"$\{\text{%s}, 1\}$", matrix):
        assert math()(form % code, "2").value is False
    assert not Path("ran").exists()


def test_a_missing_extra_is_met_before_the_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(SetupError, match='"math" extra'):
        eb.run([{"expected": 1}], lambda: pytest.fail("the task ran"), math())
