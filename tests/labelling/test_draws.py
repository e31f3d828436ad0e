import dataclasses

import numpy as np
import pytest

import evalbench as eb
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import difference
from evalbench.analysis.draws import draws_to_save
from evalbench.analysis.summary import mean_of
from evalbench.core.results import ScorerInfo
from evalbench.core.scores import OWN_NAME, Score, ScorerResult
from evalbench.store.labels import Label, save_labels
from tests.support.widgets import mark


def run(size=100, name="a", **options):
    """Four outputs in five are good, and the judge knows which."""
    judge = {"judge": lambda output: output == "good"}
    return eb.run({"n": range(size)}, {"a": lambda n: "good" if n % 5 else "bad"}, judge, name=name, **options)


def label(exp, skip=(), **options):
    """Returns the labels that it gave."""
    labeller, given = eb.label(exp, **options), []
    for index, trial in enumerate(labeller._sample.trials):
        if index not in skip:
            given.append(trial.output.startswith("good"))
            mark(labeller, index, label="pass" if given[-1] else "fail")
    return given


def human(exp):
    return exp.summary().set_index("score").loc["human"]


def filled_in(exp, **options):
    rows = eb.load(exp.to_excel("review.xlsx", **options), sheet="Cases")
    return rows.assign(label=rows["output"] == "good")


@pytest.mark.parametrize("picked", ["judge", "not judge"])
@pytest.mark.parametrize("prepare", [lambda exp: None, eb.label, filled_in])
def test_labels_that_were_picked_give_no_mean(picked, prepare):
    prepare(exp := run())
    given = label(exp, trials=exp.df.query(picked))
    assert exp.df["human"].count() == len(given)
    assert human(exp)[["mean", "low", "high"]].isna().all()
    assert f"human has labels for {len(given)} trials outside a random sample" in repr(exp)
    assert np.isnan(eb.compare(exp, exp).df.set_index("score").loc["human", "difference"])
    with pytest.raises(AssertionError, match="human is"):
        exp.gate(human=0.0)


@pytest.mark.parametrize("picks_first", [False, True])
def test_picked_labels_do_not_move_the_mean_of_a_sample(picks_first):
    exp = run()
    if picks_first:
        label(exp, trials=exp.df.query("not judge"))
    given = label(exp, n=30)
    label(exp, trials=exp.df.query("not judge"))
    assert human(exp)[["mean", "scored"]].tolist() == pytest.approx([np.mean(given), 30])


@pytest.mark.parametrize("skip", [(0, 1, 2, 3), (1, 9, 17, 29), range(10, 30)])
def test_a_sample_counts_whichever_outputs_were_skipped(skip):
    given = label(exp := run(), skip, n=30)
    calibration = exp.calibrate("judge", "human")
    assert calibration.df.loc[0, ["labels", "labels_mean"]].tolist() == pytest.approx([len(given), np.mean(given)])
    assert human(exp)["mean"] == pytest.approx(np.mean(given))
    assert all(f"no label for {len(skip)} of the 30 trials" in repr(one) for one in (exp, calibration))


@pytest.mark.parametrize("options", [{}, {"sample": 100}, {"blind": True}, {"sample": 100, "blind": False}])
def test_a_workbook_counts_with_its_first_row_left_blank(options):
    rows = filled_in(exp := run(200 if "sample" in options else 100), **options)[1:]
    exp.add_labels(rows)
    assert human(exp)[["mean", "scored"]].tolist() == pytest.approx([rows["label"].mean(), 99])
    assert exp.calibrate("judge", "human").df["labels"][0] == 99


def test_the_interval_allows_for_any_label_where_a_reviewer_could_choose_the_rows():
    rows = filled_in(exp := run())
    exp.add_labels(rows.drop(rows.query("not label").index[:14]))
    assert human(exp)["low"] < 0.8 < human(exp)["mean"]


def test_a_draw_travels_with_the_results_and_ends_with_the_trials_that_it_was_made_from():
    exp = run()
    exp.to_parquet("sent.parquet")
    label(exp, range(15), n=30)
    wanted = human(exp).tolist()
    exp.to_parquet("back.parquet")
    for again in (eb.last(), eb.read_parquet("back.parquet"), rerun := run()):
        assert human(again).tolist() == wanted
    assert np.isnan(human(run(150, resume=True))["mean"])
    for one in (exp, rerun):
        eb.delete_experiment(one)
    eb.read_parquet("sent.parquet").save()
    assert human(eb.read_parquet("back.parquet").save()).tolist() == wanted


def test_labels_that_were_saved_without_their_draw_still_count():
    labeller = eb.label(exp := run(), n=30)
    trials = labeller._sample.trials[4:]
    eb.delete_experiment(exp)
    exp = run()
    labels = [Label(trial, trial.case % 5 > 0, is_random=True) for trial in trials]
    labels = [one._replace(trial=exp._results.trials[one.trial.case]) for one in labels]
    save_labels(exp._saved().database, exp._saved().key, exp._results, labeller._sample.question, labels)
    assert human(eb.last())["scored"] == 26
    eb.label(eb.last(), n=80)
    assert human(eb.last())["scored"] == 26


def with_labels(results, chances, labels):
    given = {at: {"human": ScorerResult({OWN_NAME: Score(labels[at])}, is_random=True)} for at in chances}
    labelled = dataclasses.replace(
        results,
        scorers=[ScorerInfo("human", is_labels=True)],
        draws=draws_to_save(results, "human", chances, is_blind=True),
    ).with_trials(results.trials[at]._replace(scored=label) for at, label in given.items())
    return Analysis(labelled)


@pytest.mark.parametrize("chance_if_bad", [0.1, 0.4])
def test_intervals_cover_with_equal_and_unequal_chances(chance_if_bad):
    results, random, covered = run(300)._results, np.random.default_rng(0), []
    chances = [0.1 if n % 5 else chance_if_bad for n in range(300)]
    for _ in range(200):
        drawn = {at: chances[at] for at in np.flatnonzero(random.random(300) < chances).tolist()}
        analysis = with_labels(results, drawn, [n % 5 > 0 for n in range(300)])
        mean = mean_of(analysis, analysis.score("human"), 0)
        covered.append(mean.low <= 0.8 <= mean.high)
    assert np.mean(covered) >= 0.92


def test_a_difference_in_sampled_labels_is_not_shrunk_by_the_outputs_that_are_the_same():
    """One label serves both variants where they agree, so those cases make most of the pairs that have labels."""
    variants = {"a": lambda n: "good", "b": lambda n: "good" if n % 2 else "bad"}
    exp = eb.run({"n": range(200)}, variants)
    label(exp, n=100)
    change = exp.compare().df.iloc[0]
    assert (change["difference"], change["baseline_mean"]) == (pytest.approx(-0.5, abs=0.05), 1)
    assert change["verdict"] == "worse"
    assert change["max_drop"] >= 0.5


def test_samples_that_share_few_cases_are_compared_by_all_their_labels():
    exp = eb.run(
        {"n": range(400)}, {"a": lambda n: "good!" if n % 20 else "poor", "b": lambda n: "good" if n % 2 else "bad"}
    )
    label(exp, n=60)
    change = exp.compare().df.iloc[0]
    assert [change["baseline_mean"], change["mean"]] == pytest.approx(exp.summary()["mean"].tolist())
    assert change["verdict"] == "worse"
    assert f"from labels on {change['cases']} cases" in exp.compare().verdict


@pytest.mark.parametrize(("rates", "labels"), [((0.9, 0.9), 20), ((0.95, 0.6), 40), ((0.5, 0.5), 160)])
def test_a_difference_between_samples_covers(rates, labels):
    random = np.random.default_rng(0)
    is_good = random.random((100, 2)) < rates
    results = eb.run({"n": range(100)}, {"a": lambda n: "a", "b": lambda n: "b"})._results
    truth = np.diff(is_good.mean(axis=0))[0]
    covered = []
    for _ in range(100):
        drawn = dict.fromkeys(random.choice(200, labels, replace=False).tolist(), labels / 200)
        analysis = with_labels(results, drawn, is_good.ravel().tolist())
        low, high = difference(analysis, analysis.score("human"), 1, 0).test.interval
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize(("words", "change"), [(["bad", "good"], -1), (["2", "5"], -3), (["rude", "warm"], None)])
def test_words_for_yes_and_no_and_grades_give_a_verdict_but_categories_none(words, change):
    exp = eb.run({"n": range(20)}, {"a": lambda n: "good", "b": lambda n: "bad"}, {"ok": lambda output: True})
    exp.add_labels(exp.df.assign(label=[words[output == "good"] for output in exp.df["output"]]), labels=words)
    changes = exp.compare().df.query("verdict == 'worse'")
    assert changes["difference"].tolist() == ([] if change is None else [change])
    assert ("b is worse than a on human." in repr(exp)) == (change is not None)
    assert exp.cheapest(0.2, baseline="a", costs={"a": 2, "b": 1}).name == ("b" if change is None else "a")


@pytest.mark.parametrize(("partly", "verdict"), [(2, "worse"), (20, "unclear")])
def test_a_verdict_holds_whatever_a_word_between_yes_and_no_means(partly, verdict):
    variants = {"a": lambda n: "partly" if n < partly else "good", "b": lambda n: "bad" if n < 20 else "good"}
    exp = eb.run({"n": range(40)}, variants)
    exp.add_labels(exp.df.assign(label=exp.df["output"]), labels=["good", "partly", "bad"])
    assert exp.compare().df["verdict"].tolist() == [verdict]


def graded(grades, choices, name):
    data = {"n": range(20), "topic": ["x", "y"] * 10}
    exp = eb.run(data, {variant: lambda n, text=variant: text for variant in grades}, name=name)
    exp.add_labels(exp.df.assign(label=exp.df["variant"].map(grades)), labels=choices)
    return exp


def test_grades_serve_as_the_only_score():
    exp = graded({"a": 1, "b": 0}, [0, 1, 2], "grades")
    assert exp.rank("human")["mean"].tolist() == [1, 0]
    assert exp.compare().slices()["difference"].tolist() == [-1, -1]
    assert "b is worse than a on human. −1.00" in repr(exp)
    assert "Keep a: b is worse." in exp.to_html("page.html", title="B?", columns=[]).read_text("utf-8")
    with pytest.raises(AssertionError, match="human got worse"):
        exp.gate(baseline="a")


def test_grades_on_different_scales_are_not_compared():
    comparison = eb.compare(graded({"a": 5}, range(1, 6), "before"), graded({"b": 6}, range(1, 11), "after"))
    assert comparison.df.empty
    assert "on different scales" in comparison.notes[0]
