import numpy as np
import pytest

import evalbench as eb
from benchmarks import racing
from tests.support.cases import scored

BEST = {"stop_early": "best"}


def grades(*shares, size=600):
    random = np.random.default_rng(0)
    return {name: (random.random(size) < share).tolist() for name, share in zip("abcdef", shares, strict=False)}


def ran(exp):
    return exp.df.query("status != 'not_run'").groupby("variant").size()


def test_weak_variants_are_dropped_and_close_ones_run_to_the_end():
    exp = scored(**grades(0.2, 0.8, 0.5, 0.8), options=BEST)
    assert ran(exp)["a"] <= ran(exp)["c"] < 200
    assert ran(exp)[["b", "d"]].tolist() == [600, 600]
    assert exp.rank().set_index("variant")["tied_with_best"].to_dict() == {"a": False, "b": True, "c": False, "d": True}
    assert eb.last().rank().equals(exp.rank())
    assert "the race was settled early" in repr(exp)


def test_a_race_follows_the_scores_direction_and_counts_crashes_against_a_variant():
    scorer = {"wrong": eb.scorer(lambda output: output, higher_is_better=False)}
    exp = scored(**grades(0.7, 0.2), crashing=[False, *[ValueError("no")] * 2] * 200, scorer=scorer, options=BEST)
    assert exp.rank().query("tied_with_best")["variant"].tolist() == ["b"]
    assert ran(exp).max() < 200


def test_an_outage_drops_nobody():
    outages = [eb.errors.Unavailable("down") if n % 2 else True for n in range(100)]
    assert ran(scored(a=outages, b=[True] * 100, options=BEST)).tolist() == [100, 100]


def test_running_the_cell_again_pays_for_nothing_and_a_new_variant_joins_the_race():
    options = BEST | {"name": "race", "resume": True}
    data = grades(0.2, 0.6, 0.95)

    def race(names, **changes):
        rows = [{"n": n} | {name: data[name][n] for name in data} for n in range(600)]
        variants = {name: eb.recorded(name) for name in names}
        return eb.run(rows, variants, {"grade": lambda output: output}, id="n", **options | changes)

    first = ran(race("ab"))
    assert ran(race("ab")).equals(first)
    grown = race("abc")
    assert grown.rank().query("tied_with_best")["variant"].tolist() == ["c"]
    assert ran(grown).max() < 200
    assert ran(race("abc", stop_early=False)).tolist() == [600] * 3


def test_the_best_is_seldom_dropped():
    random = np.random.default_rng(0)
    survivors = [racing.race(random.random((150, 4)) < [0.51, 0.5, 0.5, 0.5], seed)[1] for seed in range(40)]
    assert sum("0" not in kept for kept in survivors) <= 2


def test_gsm8ks_best_model_is_found_in_a_few_hundred_trials(public_data):
    outcomes = [racing.race_gsm8k(public_data, seed) for seed in range(5)]
    assert np.median([trials for trials, _ in outcomes]) <= 450
    assert {tuple(kept) for _, kept in outcomes} == {("175b_verification",)}


def test_another_word_is_refused():
    with pytest.raises(eb.EvalbenchError, match="True, False or 'best'"):
        scored(a=[True], b=[True], options={"stop_early": "Best"})
