import asyncio
import math
from statistics import median

import numpy as np
import pytest
from scipy.special import betaln

import evalbench as eb
from evalbench.errors import Unavailable, UsageError
from evalbench.stats.anytime import EValue, confidence_interval
from evalbench.stats.units import Units
from tests.support.cases import bbh, bbh_variants, echo, questions, scored

EARLY = {"stop_early": True, "concurrency": 1}


def cases_run(exp):
    return exp.df.query("status != 'not_run'").groupby("variant", sort=False)["case"].nunique().to_dict()


@pytest.mark.parametrize("task", ["object_counting", "sports_understanding"])
def test_bbh_is_settled_within_50_cases(public_data, task):
    data, counts = bbh(public_data, task), []
    for seed in range(15):  # The order follows from the cases, so a column that differs gives another.
        exp = eb.run(data.assign(seed=seed), bbh_variants(), eb.scorers.exact(), expected="target", **EARLY)
        assert exp.compare().df["verdict"][0] == "better"
        counts.append(cases_run(exp)["direct"])
    assert median(counts) <= 50


@pytest.mark.slow
def test_identical_variants_rarely_get_a_verdict():
    random = np.random.default_rng(0)
    runs = (
        scored(a=(random.random(100) < 0.5).tolist(), b=(random.random(100) < 0.5).tolist(), options=EARLY)
        for _ in range(200)
    )
    assert np.mean([exp.compare().df["verdict"][0] != "unclear" for exp in runs]) <= 0.05


@pytest.mark.parametrize(
    "draw", [lambda random: random.choice([-1.0, 1.0], 250), lambda random: random.uniform(-1, 1, 250)]
)
@pytest.mark.slow
def test_looking_after_every_case_raises_few_false_alarms(draw):
    random = np.random.default_rng(1)
    assert np.mean([EValue().add(draw(random)).max() >= math.log(20) for _ in range(2000)]) <= 0.05


def test_the_evidence_on_pass_fail_has_its_closed_form():
    assert EValue().add(np.repeat([1.0, 0, -1], [12, 5, 3]))[-1] == pytest.approx(15 * math.log(2) + betaln(13, 4))


def test_the_interval_at_the_stop_covers_although_the_difference_exaggerates():
    random, covered, means = np.random.default_rng(2), [], []
    for _ in range(300):
        values = random.choice([-1.0, 0, 1], 250, p=[0.1, 0.65, 0.25])
        crossings = np.flatnonzero(EValue().add(values) >= math.log(20))
        units = Units.of(values[: crossings[0] + 1] if len(crossings) else values)
        low, high = confidence_interval(units, (-1, 1), 0.05)
        covered.append(low <= 0.15 <= high)
        means.append(units.mean)
    assert np.mean(covered) >= 0.95
    assert np.mean(means) > 0.17


def test_settled_variants_drop_out_and_resume_finishes():
    grade = eb.scorer(lambda output: output, name="grade", range=(1, 5), higher_is_better=False)
    variants = {"base": [3] * 200, "worse": [5] * 200, "better": [2] * 200}
    exp = scored(**variants, scorer=grade, options=EARLY)
    counts = cases_run(exp)
    assert counts["worse"] < counts["better"] < 50
    [worse, better] = exp.compare().df.to_dict("records")
    assert (worse["verdict"], better["verdict"]) == ("worse", "better")
    assert better["low"] < -1 < better["high"] < 0
    assert "settled early" in repr(eb.last())
    assert "anytime-valid" in repr(exp)
    finished = scored(**variants, scorer=grade, options=EARLY | {"resume": True})
    assert (finished.id, cases_run(finished)) == (exp.id, dict.fromkeys(variants, 200))
    assert "anytime-valid" not in repr(finished)


def test_fast_answers_do_not_bias_it():
    async def quick_wins_slow_losses(n):
        await asyncio.sleep(0.3 * (n % 2))
        return n % 2 == 0

    variants = {"a": lambda n: n % 2 == 1, "b": quick_wins_slow_losses}
    exp = eb.run([{"n": n} for n in range(200)], variants, lambda output: output, stop_early=True, concurrency=64)
    assert (cases_run(exp)["b"], exp.compare().df["verdict"][0]) == (200, "unclear")


def test_gaps_and_clusters_are_not_taken_for_evidence():
    clustered = scored(
        a=[False] * 60,
        b=[True] * 60,
        columns={"doc": [n % 4 for n in range(60)]},
        options=EARLY | {"cluster_by": "doc"},
    )
    assert (cases_run(clustered)["a"], clustered.compare().df["verdict"][0]) == (60, "unclear")
    gappy = scored(a=[True, True, False] * 20, b=[Unavailable("down"), Unavailable("down"), True] * 20, options=EARLY)
    assert (cases_run(gappy)["a"], gappy.compare().df["verdict"][0]) == (60, "unclear")


def test_it_needs_two_variants_and_a_range(capsys):
    with pytest.raises(UsageError, match="two or more variants"):
        eb.run(questions(3), echo, eb.scorers.exact(), stop_early=True)
    assert cases_run(scored(a=[0] * 40, b=[7] * 40, options=EARLY))["a"] == 40
    assert "declares no range" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"stop_early": True}])
def test_a_pair_keeps_its_allowance_for_stopping_until_its_other_cases_have_run(options):
    def run(names, **more):
        tasks = {"a": lambda n: n % 2 == 0, "b": lambda n: n % 10 > 0, "c": lambda n: n % 3 == 0, "d": lambda n: n > 9}
        scorer = {"grade": lambda output: output}
        return eb.run({"n": range(200)}, {name: tasks[name] for name in names}, scorer, name="x", **more)

    before = run("ab", **EARLY).compare().df.iloc[0]
    assert before["cases"] < 200
    for grown in (run("cd", resume=True, **options), run("cd", resume=True), eb.last()):
        assert grown.compare().df.iloc[0][["p_value", "low"]].tolist() == before[["p_value", "low"]].tolist()
    whole = run("ab", resume=True).compare().df["p_value"][0]
    assert whole == run("ab").compare().df["p_value"][0]
