from collections import Counter

import pytest

import evalbench as eb
from evalbench.errors import Unavailable, UsageError
from tests.support.cases import questions, scored

T, F = [True], [False]
INCIDENT = "source == 'incident'"


def with_incidents(incidents, size=100, **options):
    """The first cases are incidents, with these grades, and the rest pass."""
    others = size - len(incidents)
    columns = {"source": ["incident"] * len(incidents) + [None] * others, "id": [f"c{n}" for n in range(size)]}
    return scored(a=incidents + T * others, columns=columns, options={"id": "id"}, **options)


def failures(exp, **arguments):
    with pytest.raises(AssertionError) as raised:
        exp.gate(**arguments)
    return [line.removeprefix("  ✗ ") for line in str(raised.value).splitlines() if line.startswith("  ✗")]


def test_incidents_that_the_statistics_call_noise_are_named():
    before, after = with_incidents(T * 5), with_incidents(F + T * 3 + F)
    after.gate(baseline=before)
    assert failures(after, must_pass=INCIDENT) == [
        "a: case c0 must pass, but it fails grade",
        "a: case c4 must pass, but it fails grade",
    ]
    assert "✓ a: 5 cases had to pass grade, and did" in repr(before.gate(must_pass=INCIDENT))


def test_only_matching_cases_count_and_a_query_can_name_a_variable():
    exp = with_incidents(T * 2 + F)
    fixed = ["c0", "c1"]
    assert "2 cases had to pass" in repr(exp.gate(must_pass="case in @fixed"))
    fixed.append("c2")
    with pytest.raises(AssertionError, match="case c2 must pass"):
        exp.gate(must_pass="case in @fixed")


def test_a_case_with_no_id_is_named_by_its_input_with_the_reason():
    exp = eb.run(questions(3), lambda: "q0", {"same": lambda output, expected: eb.Score(output == expected, "Differs")})
    short_id = exp.df["case"][2][:6]
    [line] = failures(exp, must_pass="question == 'q2'")
    assert line.endswith(f"case {short_id} “q2” must pass, but it fails same: Differs")


@pytest.mark.parametrize(
    ("grade", "cause"),
    [
        (KeyError("lost"), "it gave no output: KeyError"),
        (Unavailable("down"), "it gave no output"),
        (["no grade"], "grade could not score it"),
        (eb.Score(None), "no score applies to it"),
    ],
)
def test_no_gap_passes_even_where_gaps_are_allowed(grade, cause):
    exp = with_incidents([grade if isinstance(grade, Exception) else "odd"], 5, scorer={"grade": _or(grade)})
    [line] = failures(exp, must_pass=INCIDENT, allow_gaps=True)
    assert line.startswith(f"a: case c0 must pass, but {cause}")


def _or(grade):
    return lambda output: grade if output == "odd" else output


def test_every_repeat_must_pass():
    tries = Counter()

    def flaky(question):
        tries[question] += 1
        return "wrong" if tries[question] == 2 else question

    exp = eb.run(questions(2), flaky, eb.scorers.exact(), repeats=3, concurrency=1)
    assert "but in 1 of 3 repeats it fails exact" in failures(exp, must_pass="question == 'q1'")[0]


def test_every_score_counts_unless_some_are_named():
    scorers = {
        "right": lambda: True,
        "share": lambda output: float(output),
        "applies_elsewhere": lambda n: True if n else None,
        "rude": eb.scorer(lambda: False, higher_is_better=False),
        "words": lambda: 12,
    }
    exp = with_incidents([0.2], 3, scorer=scorers)
    assert failures(exp, must_pass=INCIDENT) == ["a: case c0 must pass, but it fails share with 0.200"]
    assert "had to pass rude, and did" in repr(exp.gate(must_pass={"right": INCIDENT, "rude": INCIDENT}))
    with pytest.raises(UsageError, match="'words' has no range"):
        exp.gate(must_pass={"words": INCIDENT})


def test_the_baseline_need_not_pass():
    exp = scored(old=F + T, new=T + T)
    exp.gate(must_pass="n == 0", baseline="old")
    exp.gate(must_pass="n == 0 and variant == 'new'")
    assert [line[:4] for line in failures(exp, must_pass="n == 0")] == ["old:"]


def test_a_long_list_is_cut():
    lines = failures(with_incidents(F * 25), must_pass=INCIDENT)
    assert (len(lines), lines[-1]) == (21, "a: the same goes for 5 more cases")


def test_a_query_that_checks_nothing_never_passes():
    exp = with_incidents(T, 3)
    assert "no case matches" in failures(exp, must_pass="source == 'incidents'")[0]
    for query, message in [
        ("sorce == 'incident'", "'sorce' is not defined. The columns are"),
        ("n", "not true or false"),
        ("source = 'incident'", "not true or false"),
        ("", "Cannot use the query"),
        (["c0"], "must_pass is a query"),
        ({}, "must_pass is a query"),
    ]:
        with pytest.raises(UsageError, match=message):
            exp.gate(must_pass=query)
    with pytest.raises(UsageError, match="pass/fail or has a range"):
        scored(a=[3, 12]).gate(must_pass="n == 0")
