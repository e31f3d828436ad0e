import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import evalbench as eb
from benchmarks import racing
from evalbench.analysis.differences import against, compare
from evalbench.analysis.ranking import best_first, standings
from tests.support.cases import scored
from tests.support.metrics import run


def passing(share, size=200, seed=0):
    return (np.random.default_rng(seed).permutation(size) < share * size).tolist()


def answer(n, model, hint, k=1):
    """The large model is 20 points better and costs more, the hint adds 10, and k does nothing."""
    eb.agents.log_usage(input_tokens=10, output_tokens=1, cost={"small": 0.001, "large": 0.01}[model] + k / 1e5)
    return bool(np.random.default_rng([n, k]).random() < 0.5 + 0.2 * (model == "large") + 0.1 * hint)


def grid_run(size=200, k=(1, 2), scorers=None):
    variants = eb.grid(answer, model=["small", "large"], hint=[False, True], k=list(k))
    return eb.run({"n": range(size)}, variants, scorers or {"right": lambda output: output}, progress=False)


def test_the_leaderboard_says_who_cannot_be_told_from_the_best():
    exp = scored(poor=passing(0.4), close=passing(0.77, seed=1), best=passing(0.8, seed=2), twin=passing(0.8, seed=2))
    table = exp.rank()
    assert list(table.columns[:9]) == [
        "variant",
        "mean",
        "low",
        "high",
        "rank",
        "tied_with_best",
        "cost",
        "latency",
        "pareto",
    ]
    assert table[["variant", "rank", "tied_with_best"]].values.tolist() == [
        ["best", 1, True],
        ["twin", 1, True],
        ["close", 3, True],
        ["poor", 4, False],
    ]
    assert repr(exp).split("\n")[2] == (
        "best leads on grade at 80.0%, but is not clearly the best. These cases cannot tell it from twin or close."
    )
    assert "leads on" not in repr(exp.compare("close"))


def test_lower_is_better_and_a_variant_without_results_has_no_rank():
    scorer = {"mistakes": eb.scorer(lambda output: output, higher_is_better=False)}
    table = scored(many=[5, 6] * 10, none=[None] * 20, few=[1, 3] * 10, scorer=scorer).rank()
    assert table["variant"].tolist() == ["few", "many", "none"]
    assert table["rank"].tolist() == [1, 2, pd.NA]
    assert table["tied_with_best"].tolist() == table["pareto"].tolist() == [True, False, False]


def test_of_two_equal_variants_that_beat_the_rest_one_is_seldom_called_the_best():
    random = np.random.default_rng(0)
    analyses = (racing.analysis_of(random.random((100, 4)) < [0.8, 0.8, 0.3, 0.3]) for _ in range(100))
    assert sum(sum(one.tied_with_best for one in standings(each, each.primary)) < 2 for each in analyses) <= 5


def test_a_variant_is_tied_with_the_best_unless_some_baseline_shows_it_to_be_worse():
    random = np.random.default_rng(0)
    for _ in range(10):
        analysis = racing.analysis_of(random.random((80, 6)) < random.uniform(0.4, 0.9, 6))
        differences = [one for baseline in range(6) for one in compare(analysis, against(analysis, baseline))]
        beaten = {one.variant for one in differences if one.verdict == "worse"}
        beaten |= {one.baseline for one in differences if one.verdict == "better"}
        found = standings(analysis, analysis.primary)
        assert {one.variant for one in found if not one.tied_with_best} == beaten
        assert best_first(analysis, analysis.primary) == [one.variant for one in found]


@pytest.mark.parametrize("cases", [30, 120])
def test_every_max_drop_of_a_leaderboard_holds_at_once(cases):
    random, rates = np.random.default_rng(0), np.array([0.9, 0.88, 0.8, 0.8, 0.75, 0.7, 0.7, 0.7])
    held = []
    for _ in range(100):
        analysis = racing.analysis_of(random.random((cases, len(rates))) < rates)
        leader, *others = standings(analysis, analysis.primary)
        held.append(all(rates[leader.variant] - rates[one.variant] <= one.max_drop for one in others))
    assert np.mean(held) >= 0.92


def priced(cases, seed):
    """Twelve variants, of which the cheaper are the worse."""

    def task(n, size, style):
        eb.agents.log_usage(input_tokens=10, output_tokens=1, cost=10**size / 1e5)
        return bool(np.random.default_rng([seed, n, size, style]).random() < 0.7 + 0.1 * size)

    variants = eb.grid(task, size=[0, 1, 2], style=range(4))
    return eb.run({"n": range(cases)}, variants, {"right": lambda output: output}, progress=False)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_variant_that_a_comparison_calls_worse_is_tied_or_advised(seed):
    exp = priced(120, seed)
    table = exp.rank().set_index("variant")
    lines = pd.concat([exp.compare(name).df for name in table.index])
    worse = {*lines.query("verdict == 'worse'")["variant"], *lines.query("verdict == 'better'")["baseline"]}
    assert set(table.index[~table["tied_with_best"]]) == worse != set()
    assert re.search(r"Nothing cheaper than .+ is proved to be within 2.0 points.", repr(exp))
    assert "tied" not in repr(exp)


def test_a_scorers_errors_cannot_flatter_a_mean():
    scorer = {"runs": lambda output: {True: True, False: False}[output]}
    grades = {name: passing(0.8, 40, seed) for seed, name in enumerate("acd")}
    exp = scored(**grades, b=[True] * 10 + ["invalid"] * 30, scorer=scorer)
    for table in (exp.summary(), exp.rank(), eb.history(scores=True)):
        row = table.set_index("variant").loc["b"]
        assert row[["mean", "mean_at_best", "high", "scored"]].tolist() == [0.25, 1, 1, 10]
        assert row["low"] < 0.25
    assert not exp.rank().set_index("variant").loc["b", "tied_with_best"]
    assert exp.pass_at_k().set_index("variant").loc["b", "pass@k"] == 0.25
    assert exp.compare().df.set_index("variant").loc["b", "max_drop"] > 0.55
    assert all("25.0% to 100.0%" in text for text in (repr(exp), repr(exp.compare()), exp._repr_html_()))
    with pytest.raises(AssertionError, match="may have dropped by more than 50.0%"):
        exp.gate(baseline="a", variant="b", max_drop=0.5, allow_gaps=True)


def test_a_metric_is_ranked_too():
    truth = ["a", "b", "c"] * 30
    table = run([eb.metrics.f1()], truth, ["a"] * 90, truth, ["b", *truth[1:]]).rank()
    assert table[["variant", "tied_with_best"]].values.tolist() == [["b", True], ["c", True], ["a", False]]


def test_the_front_has_the_variants_that_none_beats_on_both_quality_and_cost():
    table = grid_run().rank()
    beaten = [
        (
            (table["mean"] >= row.mean) & (table["cost"] < row.cost)
            | (table["mean"] > row.mean) & (table["cost"] <= row.cost)
        ).any()
        for row in table.itertuples()
    ]
    assert table["pareto"].tolist() == [not one for one in beaten]
    assert {name.split(",")[0] for name in table.loc[table["pareto"], "variant"]} == {"model=small", "model=large"}


def test_a_grid_says_what_each_axis_does_on_average(tmp_path):
    exp = grid_run()
    effects = exp.effects().set_index("axis")
    assert effects[["value", "baseline", "verdict"]].values.tolist() == [
        ["large", "small", "better"],
        ["true", "false", "better"],
        ["2", "1", "unclear"],
    ]
    means = exp.df.groupby(exp.df["variant"].str.contains("large"))["right"].mean()
    assert effects.loc["model", ["baseline_mean", "mean"]].tolist() == pytest.approx(means.tolist())
    assert "By model, on average against small: large (+" in repr(exp)
    assert f"unclear, could be {effects.loc['k', 'max_drop'] * 100:.1f} pts worse" in repr(exp)
    for again in (eb.last(), eb.read_parquet(exp.to_parquet(tmp_path / "grid.parquet"))):
        pd.testing.assert_frame_equal(again.effects(), exp.effects())


def test_a_grid_with_a_combination_left_out_stays_balanced():
    variants = eb.grid(answer, model=["small", "large"], hint=[False, True])
    del variants["model=small, hint=true"]
    exp = eb.run({"n": range(200)}, {**variants, "other": lambda n: True}, {"right": lambda output: output})
    means = exp.summary().set_index("variant")["mean"]
    wanted = means["model=large, hint=false"] - means["model=small, hint=false"]
    assert exp.effects().set_index("axis").loc["model", "difference"] == pytest.approx(wanted)


@pytest.mark.parametrize("values", [np.arange(2), {1, 0}, iter([0, 1]), {0: "", 1: ""}.keys()])
def test_any_collection_is_an_axis(values):
    assert list(eb.grid(answer, k=values)) == ["k=0", "k=1"]


def test_mistakes_with_grids_are_named():
    with pytest.raises(eb.EvalbenchError, match="unexpected keyword argument 'kk'"):
        eb.grid(answer, kk=[1, 2])
    with pytest.raises(eb.EvalbenchError, match="eb.grid"):
        scored(a=[True], b=[False]).effects()


def test_thirty_variants_stay_readable(page, tmp_path):
    exp = grid_run(60, range(8))
    page.goto(exp.to_html(tmp_path / "report.html").as_uri())
    best = exp.rank()["variant"][0]
    expect(page.locator(".finding").first).to_contain_text(f"{best} leads on right")
    shown = page.locator("table.means tbody tr:visible")
    expect(shown.first).to_contain_text(best)
    assert shown.count() < 16
    expect(page.locator("table.cases thead th").last).to_have_text(best)
    page.get_by_role("button", name="Show all 32 variants").click()
    expect(shown).to_have_count(32)
    assert max(map(len, repr(exp).split("\n")[-33:])) < 160


@pytest.mark.parametrize("look_up", [dict.get, dict.__getitem__])
def test_a_variant_does_not_lead_by_its_gaps(look_up):
    scorer = {"ok": lambda output: look_up({True: True, False: False}, output)}
    exp = scored(gappy=[True] * 8 + ["boom"] * 192, good=passing(0.8), poor=passing(0.5, seed=1), scorer=scorer)
    assert exp.rank()[["variant", "pareto"]].values.tolist() == [["good", True], ["poor", False], ["gappy", False]]
    assert not exp.rank()["tied_with_best"][1]
    assert eb.history()["best"][0] == "good"


def test_variants_that_ran_on_a_sample_are_ranked_and_compared_as_such():
    def on_a_sample(grades):
        return grades[:20] + [None] * 180

    poor, good = [n % 10 < 3 for n in range(200)], [n % 10 < 8 for n in range(200)]
    exp = scored(poor=poor, good=good, promising=on_a_sample(good), weak=on_a_sample([n % 10 < 2 for n in range(200)]))
    assert exp.rank()["variant"].tolist() == ["good", "promising", "poor", "weak"]
    assert "could be 18.3 pts worse" in next(line for line in repr(exp).split("\n") if line.startswith("2  promising"))
    assert "+50.0 pts on 20 cases" in repr(exp.compare())
    assert "+50.0 pts on the 20 cases that both have" in scored(poor=poor, new=on_a_sample(good)).compare().verdict
