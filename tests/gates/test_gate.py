from collections import Counter

import pytest

import evalbench as eb
from evalbench._util.reportable import ReportOptions
from evalbench.errors import NotFound, Unavailable, UsageError
from tests.support.cases import hidden_damage, questions, scored

T, F = [True], [False]


def test_limits_pass_and_fail_readably():
    exp = scored(a=T * 8 + F * 2)
    assert "passed 2 checks" in repr(exp.gate(grade=0.8, max_latency=60))
    with pytest.raises(AssertionError) as raised:
        exp.gate({"grade": 0.9}, max_scores={"grade": 0.85})
    assert str(raised.value).splitlines() == [
        "a failed 1 of 2 checks:",
        "  ✗ a: grade is 80.0%; the minimum is 90.0%",
        "  ✓ a: grade is 80.0%; the maximum is 85.0%",
    ]


def test_cost_must_be_known_and_within_the_limit(server):
    priced, unknown = (
        eb.run(questions(2), eb.Prompt("{{ question }}", model=server.model(price=price))) for price in ((1e5, 0), None)
    )
    priced.gate(max_cost=2)
    with pytest.raises(AssertionError, match=r"cost is \$2.00; the maximum is \$0"):
        priced.gate(max_cost=0)
    with pytest.raises(AssertionError, match="cost is unknown"):
        unknown.gate(max_cost=100)


def test_no_gate_passes_on_gaps():
    outage, unreadable = scored(a=T * 9 + [Unavailable("down")]), scored(a=T * 9 + [["no grade"]])
    for exp, message in ((outage, "1 trial met a provider's outage"), (unreadable, "errors left 1 trial")):
        with pytest.raises(AssertionError, match=message):
            exp.gate(grade=0.5)
        with pytest.raises(AssertionError, match="grade is 90.0%"):
            exp.gate(grade=0.95, allow_gaps=True)
        with pytest.raises(AssertionError, match=message):
            scored(a=T * 10).gate(baseline=exp)
        exp.gate(grade=0.9, allow_gaps=True)


def test_a_regression_fails_and_noise_does_not():
    old = scored(a=T * 30)
    scored(a=F * 2 + T * 28).gate(baseline=old)
    with pytest.raises(AssertionError, match="grade got worse: −33.3 pts"):
        scored(a=F * 10 + T * 20).gate(baseline=old)
    with pytest.raises(AssertionError, match="may have dropped by more than 5.0%"):
        scored(a=F * 2 + T * 28).gate(baseline=old, max_drop=0.05)


def test_a_fall_that_only_repeats_show_fails():
    tries = Counter()

    def flaky(question):
        tries[question] += 1
        return tries[question] > 1

    exp = eb.run(questions(50), {"old": lambda: True, "new": flaky}, lambda output: output, repeats=10, concurrency=1)
    assert exp.compare().df["verdict"].tolist() == ["worse"]
    with pytest.raises(AssertionError, match="got worse: −10.0 pts"):
        exp.gate(baseline="old")


def test_a_damaged_slice_fails():
    with pytest.raises(AssertionError, match="got worse on topic = billing"):
        hidden_damage().gate(baseline="old")


def test_a_gate_that_checks_nothing_is_a_mistake():
    with pytest.raises(UsageError, match="something to check"):
        scored(a=T).gate()
    with pytest.raises(NotFound, match="Did you mean 'grade'"):
        scored(a=T).gate(grde=1)


def test_a_gate_never_passes_by_leaving_things_out():
    whole, part = scored(a=T * 30), scored(a=T * 2)
    with pytest.raises(AssertionError, match="28 cases of the baseline could not be compared"):
        part.gate(baseline=whole)
    assert "passed" in repr(part.gate(baseline=whole, allow_gaps=True))
    with pytest.raises(AssertionError, match=r"grade is 100\.0%"):
        scored(a=T * 5 + [KeyError()] * 5).gate(max_scores={"grade": 0.6})
    with pytest.raises(UsageError, match="read_parquet"):
        part.gate(grade=0.5, baseline=whole.to_parquet("main.parquet"))
    with pytest.raises(UsageError, match="name of its score"):
        part.gate(0.9)
    with pytest.raises(UsageError, match="must be a number"):
        part.gate(grade="0.9")


@pytest.mark.parametrize(("variants", "called"), [("a", "after"), ("ab", "after: a")])
def test_every_line_calls_a_variant_the_same(variants, called):
    before = scored(a=T * 10, options={"name": "before"})
    after = scored(**dict.fromkeys(variants, T * 9 + [Unavailable("down")]), options={"name": "after"})
    with pytest.raises(AssertionError) as failure:
        after.gate(grade=0.7, max_latency=60, baseline=before, variant="a")
    assert [line[4:].startswith(f"{called}: ") for line in str(failure.value).splitlines()[1:]] == [True] * 4


def test_notes_are_not_checks_and_ids_are_not_asked_for_twice():
    def run(size, word):
        data = [{"id": n, "question": f"{word} {n}"} for n in range(size)]
        return eb.run(data, lambda: True, {"grade": lambda output: output}, id="id", name=word)

    passed = repr(run(30, "new").gate(baseline=run(30, "old"), allow_gaps=True)).splitlines()
    assert (passed[0], passed[1][:4]) == ("new passed 1 check:", "  ✓ ")
    assert passed[2].startswith("Note: The input 'question' is different in 30 cases")
    with pytest.raises(AssertionError, match="10 cases of the baseline could not be compared. Run them too"):
        run(20, "old").gate(baseline=run(30, "old"))


def numbered(name, numbers, wrong=(), **options):
    data = [{"id": f"c{n}", "question": f"q{n}"} for n in numbers]
    failing = {f"q{n}" for n in wrong}
    return eb.run(
        data, lambda question: question not in failing, {"grade": lambda output: output}, name=name, **options
    )


def test_added_and_retired_cases_are_listed_and_fail_nothing():
    passed = numbered("new", range(3, 32), id="id").gate(baseline=numbered("old", range(30), id="id"))
    assert repr(passed).splitlines()[-2:] == [
        "Added since the baseline: c30, c31",
        "Retired since the baseline: c0, c1, c2",
    ]
    without_ids = numbered("new", range(1, 5)).gate(baseline=numbered("old", range(5)))
    assert without_ids.retired[0].endswith(" “q0”")
    assert "q0" in without_ids._report_html(ReportOptions())
    assert "q0" not in without_ids._report_html(ReportOptions(["id"]))


@pytest.mark.parametrize(("size", "most"), [(30, 3), (400, 25)])
def test_a_set_that_lost_many_fails_however_many_it_gained(size, most):
    old = numbered("old", range(size))
    numbered("new", range(most, size)).gate(baseline=old)
    with pytest.raises(AssertionError, match=f"{most + 1} cases of the baseline could not be compared"):
        numbered("new", range(most + 1, size + 30)).gate(baseline=old)


def test_retiring_the_cases_that_failed_neither_fails_nor_hides_a_regression():
    old = numbered("old", range(100), wrong=range(4))
    numbered("new", range(4, 100)).gate(baseline=old)
    with pytest.raises(AssertionError, match="grade got worse"):
        numbered("new", range(4, 100), wrong=range(20)).gate(baseline=old)
