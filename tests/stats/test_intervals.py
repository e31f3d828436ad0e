"""Whether the intervals and verdicts keep their promises, by enumeration and seeded simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.simulated import scored
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import against, compare, damaged, scan
from evalbench.core.cases import Cases, by_column
from evalbench.core.results import Results, ScorerInfo, VariantInfo
from evalbench.stats.intervals import mean_interval, wilson
from evalbench.stats.paired import paired_test
from evalbench.stats.units import Units

pytestmark = pytest.mark.slow

SIZES = [20, 50, 200]


def pass_fail_test(gains, losses, size):
    return paired_test(np.repeat([1.0, -1.0, 0.0], [gains, losses, size - gains - losses]), None, 1, is_pass_fail=True)


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("rate", [0.05, 0.1, 0.3, 0.5, 0.8, 0.95])
def test_a_pass_rates_interval_covers(size, rate):
    assert sum(stats.binom.pmf(k, size, rate) for k in range(size + 1) if covers(wilson(k / size, size), rate)) >= 0.92


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("gain", "loss"), [(0.05, 0), (0.1, 0.1), (0.2, 0.05), (0.02, 0.3)])
def test_a_paired_pass_fail_interval_covers(size, gain, loss):
    outcomes = np.array([(g, s, size - g - s) for g in range(size + 1) for s in range(size + 1 - g)])
    chances = stats.multinomial.pmf(outcomes, size, [gain, loss, 1 - gain - loss])
    likely = zip(outcomes[chances > 5e-5], chances[chances > 5e-5], strict=True)
    assert (
        sum(chance for (g, s, _), chance in likely if covers(pass_fail_test(g, s, size).interval, gain - loss)) >= 0.95
    )


CHANGES = {
    "a small steady gain": lambda random, size: random.normal(0.02, 0.1, size),
    "a few cases jump": lambda random, size: (random.random(size) < 0.1) * random.random(size),
    "a five-level rubric": lambda random, size: (
        random.choice([-2, -1, 0, 1, 2], size, p=[0.02, 0.08, 0.6, 0.2, 0.1]) / 4
    ),
    "rare large changes among small ones": lambda random, size: np.where(
        random.random(size) < 0.07, -0.9, random.normal(0, 0.02, size)
    ),
    "rare large changes among a few small ones": lambda random, size: random.choice(
        [-1, -0.1, 0, 0.1], size, p=[0.07, 0.1, 0.73, 0.1]
    ),
    "pairwise wins, draws and split orders": lambda random, size: random.choice(
        [-1, -0.5, 0, 0.5, 1], size, p=[0.03, 0.07, 0.3, 0.1, 0.5]
    ),
    "pass/fail over repeats, where a few cases break": lambda random, size: np.where(
        random.random(size) < 0.07, -1, (random.binomial(8, 0.98, size) - random.binomial(8, 0.98, size)) / 8
    ),
    "pass/fail over one repeat and five": lambda random, size: (
        random.binomial(1, 0.9, size) - random.binomial(5, 0.9, size) / 5
    ),
    "pass/fail over three repeats": lambda random, size: (
        (random.binomial(3, 0.95, size) - random.binomial(3, 0.9, size)) / 3
    ),
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", CHANGES)
def test_other_paired_intervals_cover(size, kind):
    random, draw = np.random.default_rng(1), CHANGES[kind]
    truth = draw(random, 1_000_000).mean()
    tests = (paired_test(draw(random, size), None, 1, is_pass_fail="pass/fail" in kind) for _ in range(500))
    assert np.mean([covers(test.interval, truth) for test in tests]) >= 0.92


@pytest.mark.parametrize(("repeats", "least"), [(4, 0.7), (8, 0.9)])
def test_repeats_add_power(repeats, least):
    random, found = np.random.default_rng(6), []
    for _ in range(2000):
        before, after = (random.binomial(repeats, rate, 50) / repeats for rate in (0.65, 0.5))
        test = paired_test(after - before, None, 1, is_pass_fail=True)
        found.append(test.p_value < 0.05 and test.units.mean < 0)
    assert np.mean(found) >= least


@pytest.mark.parametrize("differences", [[-0.1] * 20, [0.25, 0, 1], [0.5] * 9 + [-0.25] * 4 + [0] * 7, [0.01] * 300])
def test_the_dirichlet_interval_is_the_one_that_sampling_gives(differences):
    weights = np.random.default_rng(7).dirichlet([1] * len(differences) + [0.75], 40_000)
    low, high = paired_test(np.array(differences), None, 1, is_pass_fail=True).interval
    assert np.mean(weights @ [*differences, -1] < low) == pytest.approx(0.025, abs=0.003)
    assert np.mean(weights @ [*differences, 1] > high) == pytest.approx(0.025, abs=0.003)


def test_a_small_steady_fall_in_a_bounded_score_is_found():
    assert paired_test(np.random.default_rng(8).normal(-0.03, 0.02, 20), None, 1, is_pass_fail=False).interval[1] < 0


def test_intervals_cover_where_a_rare_cluster_breaks_whole():
    random, clusters = np.random.default_rng(9), np.repeat(np.arange(20), np.arange(20) % 8 + 2)
    noise = random.choice([-1.0, 0, 1], (500, len(clusters)), p=[0.08, 0.84, 0.08])
    samples = np.where((random.random((500, 20)) < 0.07)[:, clusters], -1, noise)
    tests = (paired_test(sample, clusters, 1, is_pass_fail=True) for sample in samples)
    assert np.mean([covers(test.interval, -0.07) for test in tests]) >= 0.92


@pytest.mark.parametrize("broken", [0, 0.03, 0.07, 0.15])
def test_the_interval_of_a_pass_rate_over_repeats_allows_for_rare_broken_cases(broken):
    random = np.random.default_rng(10)
    samples = (random.random((1000, 20)) >= broken) * random.binomial(8, 0.98, (1000, 20)) / 8
    assert np.mean([covers(mean_interval(Units.of(one), (0, 1)), (1 - broken) * 0.98) for one in samples]) >= 0.92


@pytest.mark.parametrize("size", SIZES)
def test_a_bounded_scores_interval_allows_for_rare_zeros(size):
    random = np.random.default_rng(2)
    samples = (random.random((500, size)) > 0.08) * random.uniform(0.9, 1, (500, size))
    assert np.mean([covers(mean_interval(Units.of(sample), (0, 1)), 0.92 * 0.95) for sample in samples]) >= 0.92


def test_clustered_intervals_cover_where_unclustered_ones_do_not():
    random, clusters = np.random.default_rng(3), np.repeat(np.arange(20), np.arange(20) % 8 + 2)
    samples = [random.normal(size=20)[clusters] + random.normal(size=len(clusters)) / 2 for _ in range(1000)]
    right, wrong = (
        np.mean([covers(paired_test(sample, codes, 9, is_pass_fail=False).interval, 0) for sample in samples])
        for codes in (clusters, None)
    )
    assert wrong < 0.8 < 0.92 <= right


@given(st.lists(st.sampled_from([-1, -0.5, 0, 0.25, 1 / 3, 1.0]), min_size=1, max_size=40), st.booleans())
def test_an_interval_excludes_zero_exactly_when_p_is_small(differences, is_pass_fail):
    test = paired_test(np.array(differences, dtype=float), None, 1, is_pass_fail=is_pass_fail)
    assert covers(test.interval, 0) == (test.p_value >= 0.05)
    assert covers(test.interval, test.units.mean)


def test_known_values():
    assert pass_fail_test(20, 9, 250).interval == pytest.approx((-0.0019, 0.0913), abs=1e-4)
    steady = np.random.default_rng(4).normal(0.05, 0.1, 30)
    assert paired_test(steady, None, 1, is_pass_fail=False).p_value == pytest.approx(
        stats.ttest_1samp(steady, 0).pvalue
    )


def identical_variants(random, size, is_pass_fail):
    rows = [{"topic": f"t{n % 4}", "language": f"l{n % 3}"} for n in range(size)]
    cases = Cases(list(map(str, range(size))), by_column(rows, rows[0]), [*rows[0]], [*rows[0]])
    results = Results("", "", "", cases, [VariantInfo(name) for name in "abc"], [ScorerInfo("grade")])
    skill = np.repeat(random.random(size), 3)
    grades = random.random(size * 3) < skill if is_pass_fail else (skill + random.random(size * 3)) / 2
    return Analysis(scored(results, grade=grades))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("is_pass_fail", [True, False])
def test_identical_variants_rarely_get_a_verdict_or_a_flagged_slice(size, is_pass_fail):
    random, verdicts, flags = np.random.default_rng(5), [], []
    for _ in range(600):
        measured = identical_variants(random, size, is_pass_fail)
        baselines = against(measured, 0)
        verdicts.append(any(one.verdict != "unclear" for one in compare(measured, baselines)))
        flags.append(bool(damaged(scan(measured, measured.primary, baselines, measured.groups))))
    assert np.mean(verdicts) <= 0.06
    assert np.mean(flags) <= 0.06
