import numpy as np
import pytest

import evalbench as eb
from benchmarks.diagnosis import false_alarms
from evalbench.diagnosis.diagnosed import diagnose
from tests.support.cases import hidden_damage, scored
from tests.support.diagnoses import found, replies, sentence

TEAMS = ["billing", "refunds", "sales", "tech"]


def test_a_slice_that_fails_more_and_one_that_regresses():
    exp = hidden_damage()
    diagnosis = exp.diagnose()
    assert diagnosis.df[["variant", "kind", "failures"]].values.tolist() == [["new", "slice", 22]]
    assert "topic is “billing” fail more often: 27% of 30 pass, against 86% of the rest" in sentence(exp)
    assert set(diagnosis.trials(0)["topic"]) == {"billing"}
    assert len(diagnosis.unexplained) == (~exp.df["grade"]).sum() - 22
    assert "regress more often: 65% of 23 regress, against 0% of the rest" in sentence(exp.compare())


def test_the_unit_is_the_case_or_the_cluster():
    grades, columns = [n >= 20 and n % 4 > 0 for n in range(200)], {"user": [n // 10 for n in range(200)]}
    columns["plan"] = ["free" if n < 20 else "paid" for n in range(200)]
    assert "plan is “free”" in sentence(scored(a=grades, columns=columns))
    assert found(scored(a=grades, columns=columns, options={"cluster_by": "user"})) == []
    few = {"plan": ["free"] * 5 + ["paid"] * 10}
    assert found(scored(a=[False] * 4 + [True] * 8 + [False] * 3, columns=few, options={"repeats": 20})) == []


@pytest.mark.parametrize("design", ["plain", "rare failures", "repeats", "clusters"])
@pytest.mark.slow
def test_shuffled_scores_seldom_give_an_association(design):
    assert false_alarms(design, runs=100) <= 0.06


def test_a_difference_too_slight_to_act_on_is_left_out():
    exp = scored(a=[n % 100 < 46 + 8 * (n < 1000) for n in range(2000)], columns={"half": np.arange(2000) < 1000})
    assert found(exp) == []


def test_slices_with_the_same_failures_are_merged_and_others_are_not():
    columns = {
        "language": ["de" if n < 40 else "en" for n in range(200)],
        "country": ["AT" if 2 <= n < 42 else "US" for n in range(200)],
        "channel": ["phone" if n >= 170 else "mail" for n in range(200)],
    }
    exp = scored(a=[40 <= n < 170 for n in range(200)], columns=columns)
    assert found(exp) == [["slice", 40, 70], ["slice", 30, 70]]
    assert sentence(exp).endswith("Their 40 failures include 38 where country is “AT”.")


def test_a_cause_comes_before_a_larger_association_that_restates_it():
    outputs = [("I cannot say." if n < 15 else f"b{n}" if n < 20 else f"a{n}", f"a{n}") for n in range(80)]
    exp = replies(outputs, topic=["law" if n < 20 else "art" for n in range(80)])
    assert found(exp) == [["no_answer", 15, 20], ["slice", 20, 20]]
    assert "overlaps finding 0" in repr(exp.diagnose())


def test_one_class_taken_for_another():
    def guess(n):
        if n % 4 == 0:
            return "Refunds" if n < 56 else "billing"
        return TEAMS[(n + 1 + n // 4 % 3) % 4] if n < 40 else TEAMS[n % 4]

    exp = replies([(guess(n), TEAMS[n % 4]) for n in range(160)])
    assert sentence(exp).startswith("14 of 44 failures answer “refunds” where “billing” is expected (p")


def test_length_counts_in_a_script_without_spaces_and_only_in_what_the_task_reads():
    data = [{"text": "字" * n, "notes": "x" * n + "y", "expected": "ok"} for n in range(1, 61)]
    exp = eb.run(data, lambda text: "ok" if len(text) <= 40 else "?", eb.scorers.exact())
    assert sentence(exp) == (
        "Failures rise with the length of text: 100% pass at up to 20 characters, 100% in the middle third, "
        "and 0% at over 40 (p < 0.001)."
    )


@pytest.mark.parametrize(
    ("calls", "subject"),
    [
        ([("look", "a", "ok"), ("pay", "a", "ok")], "that call pay"),
        ([], "that never call look"),
        ([("look", "a", "Error: no such user")], "with a tool error"),
        ([("look", "a", {"error": "no such user"})], "with a tool error"),
        ([("look", "a", "ok")] * 3, "that make the same call 3 times or more"),
    ],
)
def test_tool_use_that_goes_with_failure(calls, subject):
    def agent(n):
        for call in calls if n < 10 else [("look", "a", '{"error": null}')]:
            eb.agents.log_tool_call(*call)
        return "done"

    exp = eb.run([{"n": n} for n in range(40)], agent, lambda n: n >= 10)
    assert found(exp) == [["tool", 10, 10]]
    assert subject in sentence(exp)


def test_a_step_that_goes_with_failure():
    def task(n):
        with eb.step("fallback" if n < 8 else "answer"):
            return n

    assert "step" in sentence(eb.run([{"n": n} for n in range(40)], task, lambda output: output >= 8))


def test_variants_that_agree_against_a_label():
    data = [{"n": n, "expected": TEAMS[n % 4], "a": TEAMS[n % 4], "b": TEAMS[n % 4]} for n in range(24)]
    data[0] |= {"a": "tech", "b": "Tech"}
    data[1] |= {"a": "tech", "b": "sales"}
    data[2] |= {"a": "I cannot say.", "b": "I cannot say."}
    diagnosis = eb.run(data, [eb.recorded("a"), eb.recorded("b")], eb.scorers.exact()).diagnose()
    assert diagnosis.df["finding"][0] == (
        "1 expected answer may be wrong: both variants agree on another answer, "
        "such as “tech” where “billing” is expected."
    )
    assert diagnosis.df["variant"].isna().tolist() == [True, False, False]
    assert diagnosis.trials(0)["n"].tolist() == [0, 0]


def disputes_labels(*variants):
    """Each variant maps a case's number and its text to an answer. "right" stands for the expected one."""

    def task(answer):
        return lambda n, text: answer(n, text).replace("right", f"answer {n}x")

    data = [{"n": n, "text": f"the question {n}", "expected": f"answer {n}x"} for n in range(40)]
    exp = eb.run(data, {str(at): task(one) for at, one in enumerate(variants)}, eb.scorers.exact())
    return "suspect_label" in set(exp.diagnose().df["kind"])


@pytest.mark.parametrize(("passes", "is_evidence"), [(0, False), (3, False), (15, False), (30, True)])
def test_variants_that_mostly_fail_are_no_evidence_against_labels(passes, is_evidence):
    def variant(own):
        return lambda n, text: f"other {n}" if n < 2 else "right" if n < 2 + passes else f"{own} {n}"

    assert disputes_labels(*map(variant, "abc")) == is_evidence


def test_weak_variants_do_not_outvote_a_good_one():
    def weak(own):
        return lambda n, text: f"other {n}" if n < 2 else "right" if n < 15 else f"{own} {n}"

    assert not disputes_labels(*map(weak, "abcd"), lambda n, text: "right" if n < 39 else "no")


def test_agreement_that_is_often_against_the_label_is_a_shared_weakness():
    def variant(half):
        return lambda n, text: f"other {n}" if n < 5 else "right" if n < 12 or n % 2 == half else f"{half} {n}"

    assert not disputes_labels(variant(0), variant(1))


@pytest.mark.parametrize("echo", ["{}", "Rewrite this: {}."])
def test_an_echo_of_the_input_is_no_evidence_against_a_label(echo):
    assert not disputes_labels(*[lambda n, text: echo.format(text) if n < 2 else "right"] * 3)


def test_two_wrong_answers_to_a_yes_or_no_question_prove_nothing():
    data = [{"n": n, "expected": ["no", "yes"][n % 2], "a": ["no", "yes"][n % 2 and n > 1]} for n in range(20)]
    assert found(eb.run(data, {"a": eb.recorded("a"), "b": eb.recorded("a")}, eb.scorers.exact())) == []


def test_equal_inputs_with_different_labels():
    data = [{"text": f"t{n % 9}", "source": n, "expected": "b" if n == 9 else "a"} for n in range(11)]
    exp = eb.run(data, lambda text: "a", eb.scorers.exact())
    assert sentence(exp) == "1 input appears more than once with different labels, such as “t0” with “a” and “b”."


def test_flaky_cases():
    tries = {n: iter(grades) for n, grades in enumerate([[1, 0, 0], [0, 0, 0], [1, 1, 1], [1, 1, 0]])}
    tasks = {"old": lambda n: 1, "new": lambda n: next(tries[n])}
    exp = eb.run([{"n": n} for n in tries], tasks, lambda output: output == 1, repeats=3)
    assert sentence(exp) == "3 of 6 failures are in 2 flaky cases that passed in another repeat."
    assert found(exp.compare()) == [["flaky", 3, 6]]


def test_a_summary_reads_a_sample_of_many_failures_and_says_so():
    scored(
        a=[ValueError("x") if n % 10 == 1 else None if n % 2 else "fine" for n in range(400)],
        scorer=lambda output: bool(output),
    )
    analysis = eb.last()._analysis
    empty, crashes = diagnose(analysis, analysis.primary, most_read=50).findings
    assert empty.text.startswith(f"{empty.failures} of 50 failures sampled from 200 give no answer")
    assert crashes.text.startswith("40 of 200 failures crash")
    assert sum(not callable(trial.source) for trial in analysis.results.trials) <= 50 + 60


@pytest.mark.parametrize(("cases", "mislabelled"), [(20_000, 0), (600, 0), (600, 60)])
def test_agreement_that_chance_explains_disputes_no_label(cases, mislabelled):
    random, names = np.random.default_rng(0), np.array(["billing", "sales", "spam"])
    truth = random.integers(3, size=cases)
    data = {name: names[(truth + random.choice(3, cases, p=[0.78, 0.11, 0.11])) % 3] for name in "ab"}
    data["expected"] = names[(truth + (np.arange(cases) < mislabelled)) % 3]
    exp = eb.run(data | {"n": range(cases)}, [eb.recorded("a"), eb.recorded("b")], eb.scorers.exact())
    assert ("suspect_label" in set(exp.diagnose().df["kind"])) == bool(mislabelled)
