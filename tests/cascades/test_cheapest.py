import threading
import time

import numpy as np
import pytest
from scipy.stats import beta

import evalbench as eb
from benchmarks.cascades import bargain, mmlu_pro, outcomes, simulated
from evalbench.cascades.search import thresholds
from evalbench.errors import NotFound, Unavailable, UsageError
from tests.support.priced import large_and_small, model, run, tickets

AGREEING = {"large": model("large", 0.01, 0.02), "a": model("a", 0.001, 0.2, crashes=0.05), "b": model("b", 0.002, 0.2)}


@pytest.mark.parametrize(
    ("variants", "scorer", "options", "name"),
    [
        (large_and_small(crashes=0.05), eb.scorers.exact(), {"repeats": 2}, "small if confidence ≥ 0."),
        (large_and_small(crashes=0.05), eb.metrics.f1(), {}, "small if confidence ≥ 0."),
        (large_and_small(), eb.scorers.levenshtein(), {}, "small if confidence ≥ 0."),
        (AGREEING, eb.scorers.exact(), {}, "a if b agrees, else large"),
    ],
)
def test_running_the_choice_gives_just_what_was_foretold(variants, scorer, options, name):
    choice = run(variants, scorer, 200, **options).cheapest(0.08)
    assert choice.name.startswith(name)
    assert -0.08 < choice.low < choice.difference
    check = run({"large": variants["large"], "choice": choice.task}, scorer, 200, **options)
    before, after = check.usage()["cost"]
    assert 0.3 < choice.saving == pytest.approx(1 - after / before)
    assert choice.difference == pytest.approx(check.compare().df["difference"].item())
    [row] = choice.df.query("chosen").to_dict("records")
    assert row["handed_over"] == pytest.approx((check.df["output.answered_by"] == "then").sum() / (len(check.df) / 2))
    assert row["saving"] == choice.df.query("proved")["saving"].max()


def test_a_variant_alone_has_the_clopper_pearson_bound_and_the_variants_share_the_error():
    variants = {"large": model("large", 0.01), "small": model("small", 0.004, 0.01)}
    exp = run(variants)
    wrong = (~exp.df["exact"]).sum()
    choice = exp.cheapest(0.05)
    assert (choice.name, choice.task, choice.saving) == ("small", variants["small"], pytest.approx(0.6))
    assert choice.low == pytest.approx(-beta.ppf(0.95, wrong + 1, 400 - wrong))
    with_another = run(variants | {"poor": model("poor", 0.008, 0.5)}).cheapest(0.05)
    assert with_another.low == pytest.approx(-beta.ppf(0.975, wrong + 1, 400 - wrong))


def test_where_lower_is_better_the_bound_is_the_upper_one():
    wrong = eb.scorer(lambda output, expected: output != expected, name="wrong", higher_is_better=False)
    exp = run(large_and_small(), [eb.scorers.exact(), wrong], 200)
    by_right, by_wrong = exp.cheapest(0.05), exp.cheapest(0.05, score="wrong")
    assert by_wrong.name == by_right.name != "large"
    assert (by_wrong.difference, by_wrong.low) == pytest.approx((-by_right.difference, -by_right.low))


def test_with_too_few_cases_it_keeps_the_baseline_and_says_how_many_would_do():
    variants = {"large": model("large", 0.01), "small": model("small", 0.001)}
    choice = run(variants, size=30).cheapest(0.02)
    assert (choice.name, choice.task, choice.saving, choice.low) == ("large", variants["large"], 0, 0)
    assert f"About {choice.cases_needed} cases would settle it" in repr(choice)
    assert 140 < choice.cases_needed < 170
    assert run(variants, size=160).cheapest(0.02).name == "small"
    hopeless = run(variants | {"small": model("small", 0.001, 0.5)}, size=30).cheapest(0.02)
    assert hopeless.cases_needed is None
    assert "more cases are unlikely to help" in repr(hopeless)


def test_clusters_are_the_unit():
    variants = {"large": model("large", 0.01), "small": model("small", 0.001)}
    assert run(variants, size=100).cheapest(0.05).name == "small"
    assert run(variants, size=100, cluster_by="topic").cheapest(0.05).name == "large"


def test_an_unknown_price_is_named_and_never_taken_as_zero():
    exp = run({"large": model("large", 0.01), "own": model("own", None)}, size=100)
    assert exp.cheapest(0.05).name == "large"
    assert "the cost is unknown: 'own'" in repr(exp.cheapest(0.05))
    assert exp.cheapest(0.05, costs={"own": 0.002}).saving == pytest.approx(0.8)
    with pytest.raises(UsageError, match="The cost of 'own' is unknown"):
        exp.cheapest(0.05, baseline="own")


def test_latency_can_be_the_thing_to_save():
    def slow(topic):
        time.sleep(0.05)
        return topic

    choice = run({"slow": slow, "quick": lambda topic: topic}, size=64).cheapest(0.05, save="latency")
    assert choice.name == "quick"
    assert "less time than slow" in repr(choice)


@pytest.mark.parametrize("error", [Unavailable("down"), TimeoutError("timed out")])
def test_outages_and_timeouts_count_against_a_cascade(error):
    def small(ticket, topic):
        eb.agents.log_usage(cost=0.001)
        eb.log_output("confidence", 0.9)
        if ticket.endswith("7"):
            raise error
        return topic

    choice = run({"large": model("large", 0.01), "small": small}, size=100).cheapest(0.05)
    assert choice.name == "large"
    assert choice.df["difference"].tolist() == pytest.approx([0, -0.1, -0.1])


def test_a_run_that_stopped_early_is_held_to_the_anytime_bound():
    variants = {"large": model("large", 0.01), "small": model("small", 0.001)}
    fixed, stopped = (run(variants, size=200, stop_early=stops).cheapest(0.1) for stops in (False, True))
    assert stopped.low < 1.5 * fixed.low < 0


def test_a_look_at_a_job_counts_its_slow_trials_against_the_option():
    release = threading.Event()

    def small(ticket, topic):
        eb.agents.log_usage(cost=0.001)
        return release.wait() and "wrong" if ticket.endswith("7") else topic

    job = eb.start(tickets(100), {"large": model("large", 0.01), "small": small}, eb.scorers.exact(), progress=False)
    try:
        while job.experiment.df["exact"].notna().sum() < 190:
            time.sleep(0.05)
        assert job.experiment.cheapest(0.12).df["difference"].min() < -0.07
    finally:
        release.set()
        job.wait()


def test_it_warns_of_a_group_that_pays_for_the_saving():
    variants = {"large": model("large", 0.01), "small": model("small", 0.001, 0.2, weak_on="legal")}
    choice = run(variants).cheapest(0.1)
    assert choice.name == "small"
    assert "Where topic is legal (100 cases), quality goes from 100.0% to " in repr(choice)
    assert "billing" not in repr(choice)


def test_no_cascade_is_tried_where_its_parts_cannot_tell_its_score():
    def with_a_tool(ticket, topic):
        eb.agents.log_tool_call("refund")
        return large_and_small()["small"](ticket, topic)

    exp = run(large_and_small() | {"small": with_a_tool}, size=100)
    assert exp.cheapest(0.1).df["option"].tolist() == ["large", "small"]
    assert "does not undo calls of tools: 'small'" in repr(exp.cheapest(0.1))
    exp = run(large_and_small(), {"cheap": lambda cost: cost < 0.1}, size=100)
    assert exp.cheapest(0.1).df["option"].tolist() == ["large", "small"]


def test_a_reopened_experiment_gives_the_same_rule_and_says_which_tasks_to_pass(tmp_path):
    variants = large_and_small()
    exp = run(variants, size=200)
    for reopened in (eb.load_experiment(exp.id), eb.read_parquet(exp.to_parquet(tmp_path / "exp.parquet"))):
        choice = reopened.cheapest(0.05)
        assert choice.df.equals(exp.cheapest(0.05).df)
        with pytest.raises(UsageError, match=r"first = variants\['small'\]"):
            _ = choice.task
    written = {"variants": variants}
    exec(choice.code, written)
    assert repr(written["task"]) == repr(exp.cheapest(0.05).task)


def test_the_leaderboard_takes_its_advice_from_the_search():
    others = {"poor": model("poor", 0.005, 0.5), "costly": model("costly", 0.02, 0.1)}
    exp = run(large_and_small() | others)
    choice = exp.cheapest(0.02)
    assert choice.saving > 0
    assert f"{repr(choice).splitlines()[0]} See exp.cheapest(0.02)." in repr(exp)
    assert "exp.cheapest" not in exp._shared_display(None).html()


def test_the_chart_has_every_option_and_marks_the_choice():
    choice = run(large_and_small(), size=200).cheapest(0.05)
    [points] = [rows for rows in choice.chart().to_dict()["datasets"].values() if "state" in rows[0]]
    states = {row["option"]: row["state"] for row in points}
    assert states.keys() == set(choice.df["option"])
    assert (states[choice.name], states["small"]) == ("chosen", "not proved")
    assert "<svg" in choice._repr_html_()


def test_mistakes_are_named():
    exp = run(large_and_small(), size=10)
    for max_drop in (2, -0.1, "2%", float("nan")):
        with pytest.raises(UsageError, match="For 2 points of a pass rate"):
            exp.cheapest(max_drop)
    with pytest.raises(UsageError, match="dollars for one trial"):
        exp.cheapest(0.1, costs={"small": -1})
    for options in ({"baseline": "huge"}, {"save": "money"}, {"costs": {"tiny": 1}}, {"score": "f1"}):
        with pytest.raises(NotFound):
            exp.cheapest(0.1, **options)
    with pytest.raises(UsageError, match="only one variant"):
        run(model("large", 0.01), size=10).cheapest(0.1)


def test_the_store_reads_the_same_confidences_as_the_details_give():
    logged = [[0.25], [0.1, 0.9], ["high"], [None], [{"a": 1}], [float("inf")], []]

    def task(n):
        eb.log_output("other", "confidence")
        for value in logged[n]:
            eb.log_output("confidence", value)
        return {"answer": n} if n else None

    table = eb.load_experiment(eb.run({"n": range(len(logged))}, task, progress=False).id)._results.table
    assert list(table.answers(np.arange(len(logged)))) == [details.answer for details in table.details()]


def test_thresholds_are_short_and_part_the_same_cases():
    assert thresholds(np.array([0.123456, 0.5312, 0.5391, 0.99999973, np.nan]), 100) == [0.539, 0.5, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "size", "max_drop", "runs"),
    [({"drops": [0.205] * 11}, 80, 0.2, 20), ({"drops": [0.11], "flips": 0.04}, 80, 0.1, 100)],
)
def test_the_promise_holds_when_the_confidence_means_nothing(world, size, max_drop, runs):
    found = outcomes(simulated(**world), size, max_drop, runs)
    assert found["saving"].median() > 0.1
    assert found["broken"].mean() <= 0.05
    assert found["uncovered"].mean() <= 0.08


def test_the_savings_on_public_data(public_data):
    found = outcomes(bargain(public_data, "court_opinion"), 500, 0.05, 15, replace_cases=False)
    assert found["saving"].median() > 0.5
    [whole] = outcomes(mmlu_pro(public_data), 11_963, 0.02, 1, replace_cases=False).itertuples()
    assert whole.saving > 0.35
    assert not whole.broken


def test_a_trial_that_makes_no_call_costs_nothing_in_a_variant_whose_calls_are_recorded():
    def large(n):
        eb.agents.log_usage(cost=0.002)
        return True

    def rule_first(n):
        if n % 2:
            eb.agents.log_usage(cost=0.003)
        return True

    exp = eb.run({"n": range(200)}, [large, rule_first, lambda n: True], lambda output: output, progress=False)
    costs = exp.rank().set_index("variant")["cost"]
    assert costs["rule_first"] == pytest.approx(0.0015)
    assert costs.isna().sum() == 1
    choice = exp.cheapest(0.05, baseline="large")
    assert (choice.name, choice.saving) == ("rule_first", pytest.approx(0.25))


def test_a_variant_with_only_some_prices_has_no_mean_cost(tmp_path):
    def large(n):
        eb.agents.log_usage(cost=0.002)

    def routed(n):
        eb.agents.log_usage(input_tokens=5, cost=None if n % 10 else 0.0002)

    exp = eb.run({"n": range(50)}, [large, routed], lambda n: True, progress=False)
    assert exp.rank().set_index("variant")["cost"].isna().to_dict() == {"large": False, "routed": True}
    assert "Would save" not in exp.to_html(tmp_path / "page.html", volume=1000).read_text()
