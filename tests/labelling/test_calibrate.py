import itertools

import numpy as np
import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import questions, scored
from tests.support.widgets import labels_shown, mark


@pytest.fixture
def nq301(public_data):
    keys = ["id", "Model answer"]
    # One of the two files has lost some of the quotes in its answers.
    tables = (eb.load(public_data / f"nq_open/NQ301_{who}.tsv") for who in ("human", "gpt-4"))
    people, gpt4 = (table.replace('"', "", regex=True).drop_duplicates(keys) for table in tables)
    data = people.merge(gpt4[[*keys, "Acceptable?"]].rename(columns={"Acceptable?": "verdict"}), on=keys)
    data = data[data["verdict"].isin(["Yes", "No"])]
    return eb.run(data, eb.recorded("Model answer"), {"gpt4": lambda verdict: verdict == "Yes"})


def test_gpt4_against_people_on_nq301(nq301):
    calibration = nq301.calibrate("gpt4", "Acceptable?")
    assert (calibration.labelled, round(calibration.agreement, 4), round(calibration.kappa, 4)) == (
        1486,
        0.8479,
        0.6949,
    )
    assert len(calibration.disagreements()) == 1486 - calibration.confusion.to_numpy().trace() == 226
    assert "kappa is 0.695" in calibration._repr_html_()


def test_150_labels_correct_the_judge_and_beat_the_labels_alone(nq301):
    labels = nq301.df["Acceptable?"]
    draws = pd.concat([nq301.calibrate("gpt4", labels.sample(150, random_state=seed)).df for seed in range(200)])
    truth = (labels == "Yes").mean()
    assert ((draws["low"] <= truth) & (truth <= draws["high"])).mean() >= 0.92
    assert (draws["high"] - draws["low"] < draws["labels_high"] - draws["labels_low"]).all()


def test_the_threshold_follows_the_cost_of_each_mistake():
    random = np.random.default_rng(0)
    chances = random.random(2000)
    exp = scored(a=chances.tolist(), columns={"human": random.random(2000) < chances})
    even, strict = exp.calibrate("grade", "human"), exp.calibrate("grade", "human", false_positive_cost=4)
    assert (even.threshold, strict.threshold) == pytest.approx((0.5, 0.8), abs=0.07)
    assert even.threshold_accuracy == pytest.approx(0.75, abs=0.03)
    assert "Reliability" in even.chart()._repr_mimebundle_()["image/svg+xml"]


def test_cross_validation_does_not_flatter_a_useless_judge():
    random = np.random.default_rng(1)
    accuracies = [
        scored(a=random.random(30).tolist(), columns={"human": random.random(30) < 0.5})
        .calibrate("grade", "human")
        .threshold_accuracy
        for _ in range(30)
    ]
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.05)


def test_labels_come_back_from_a_spreadsheet():
    exp = scored(a=[True, True, False], b=[False, True, ValueError()])
    sheet = exp.df[["case", "variant", "repeat", "output"]].assign(label=["yes", "Pass", "", "1", "no", "no"])
    sheet.iloc[::-1].to_csv("labels.csv", index=False)
    calibration = exp.calibrate("grade", eb.load("labels.csv"))
    assert calibration.confusion.to_numpy().tolist() == [[2, 1], [0, 1]]
    assert calibration.disagreements()[["n", "variant", "people"]].values.tolist() == [[0, "b", "yes"]]


def test_label_scores_have_a_kappa_too():
    exp = scored(a=["cat", "dog", "cow", "dog"], columns={"human": ["Cat", "dog", "cow", "cow"]})
    assert exp.calibrate("grade", "human").kappa == pytest.approx((0.75 - 5 / 16) / (1 - 5 / 16))


def test_repeats_show_the_judges_own_variance():
    flips = itertools.cycle([0.0, 1.0])
    options = {"repeats": 2, "concurrency": 1}
    exp = scored(a=["same"] * 3, columns={"human": [1, 0, 1]}, scorer={"judge": lambda: next(flips)}, options=options)
    assert exp.calibrate("judge", "human").judge_variance == 0.5


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("human", "whose outputs"),
        ({"a": "odd"}, "'maybe' is not yes or no"),
        (pd.DataFrame({"n": [0], "label": [True]}), "do not single out"),
        (pd.DataFrame({"n": [9], "variant": "a", "label": [True]}), "No trial matches 1 label"),
        (pd.DataFrame({"n": [0, 0], "variant": "a", "label": [True, False]}), "two different labels"),
    ],
)
def test_labels_that_could_land_on_the_wrong_output_are_refused(labels, message):
    exp = scored(a=[True, True], b=[False, False], columns={"human": [1, 0], "odd": ["maybe", "no"]})
    with pytest.raises(UsageError, match=message):
        exp.calibrate("grade", labels)


def label_truthfully(exp, count=None, **options):
    """As a person would: the outputs of the panel that have no label yet, in its order."""
    labeller = eb.label(exp, **options)
    for index in [index for index, label in enumerate(labels_shown(labeller)) if label is None][:count]:
        mark(labeller, index, label="pass" if labeller._sample.trials[index].output == "right" else "fail")


def often_right(question):
    return "right" if int(question[1:]) % 4 else "wrong"


def test_a_subsets_labels_join_the_means_only_once_most_of_a_random_sample_is_labelled():
    def run(name):
        return eb.run(questions(60), often_right, {"judge": lambda output: output == "right"}, name=name)

    label_truthfully(exp := run("a"), trials=exp.df.query("not judge"))
    alone = exp.calibrate("judge", "human")
    assert (alone.labelled, alone.df["labels"][0], alone.verdict) == (15, 0, "unclear")
    assert "these labels are not a random sample" in repr(alone)

    label_truthfully(exp, 5, n=30)
    assert exp.calibrate("judge", "human").df["labels"][0] == 0
    label_truthfully(exp, n=30)
    mixed = [exp.calibrate("judge", labels).df for labels in ("human", exp.df["human"])]
    eb.delete_experiment(exp)
    label_truthfully(exp := run("a"), n=30)
    assert all(one.equals(exp.calibrate("judge", "human").df) for one in mixed)


def test_clusters_are_the_unit_as_in_the_summary():
    right = [n // 20 % 2 == 0 for n in range(200)]
    columns = {"human": right, "document": [n // 20 for n in range(200)]}
    exp = scored(a=right, columns=columns, options={"cluster_by": "document"})
    calibration = exp.calibrate("grade", "human")
    estimates = calibration.df.iloc[0]
    assert calibration.verdict == "unclear"
    assert estimates[["labels_low", "labels_high"]].tolist() == pytest.approx([0.237, 0.763], abs=0.001)
    assert estimates["low"] < exp.summary()["low"][0] < exp.summary()["high"][0] < estimates["high"]


def test_outputs_that_the_judge_could_not_score_could_have_any_label():
    scorer = {"judge": lambda output: {"good": True, "bad": False}[output]}
    exp = scored(a=["good"] * 40 + ["junk"] * 60, columns={"human": [1] * 40 + [0] * 60}, scorer=scorer)
    assert exp.calibrate("judge", "human").df["low"][0] < 0.4


def test_labels_on_every_output_need_not_be_random():
    exp = eb.run(questions(8), often_right, {"judge": lambda: True})
    label_truthfully(exp, trials=exp.df)
    assert exp.calibrate("judge", "human").df.loc[0, ["labels", "labels_mean"]].tolist() == [8, 0.75]


def test_the_outputs_that_a_new_variant_shares_with_an_old_one_are_no_sample_of_it():
    def run(**variants):
        return eb.run(questions(60), variants, {"judge": lambda: True}, name="a")

    label_truthfully(run(old=often_right), n=30)
    exp = run(old=often_right, new=lambda question: often_right(question) if question < "q3" else "worse")
    before = exp.calibrate("judge", "human")
    assert before.df["labels"][0] == 30
    assert pd.isna(before.df["mean"][1])
    assert "eb.label(exp) draws a sample" in repr(before)
    label_truthfully(exp, n=48)
    low, high = exp.calibrate("judge", "human").df.loc[1, ["low", "high"]]
    assert low < (exp.df.query("variant == 'new'")["output"] == "right").mean() < high < 0.6


@pytest.mark.parametrize(
    ("judge", "people", "verdict", "words"),
    [
        ([True, False] * 20, [True, False] * 20, "trust", "You can trust grade"),
        ([True, False] * 3, [True, False] * 3, "unclear", "too few labels"),
        ([True] * 200, [True] * 180 + [False] * 20, "distrust", "Do not trust grade"),
        ([True] * 40, [True] * 40, "unclear", "the same label"),
        ([True, False] * 20, [True] * 40, "distrust", "Do not trust grade"),
    ],
)
def test_the_first_sentence_says_whether_to_trust_the_judge(judge, people, verdict, words):
    calibration = scored(a=judge, columns={"human": people}).calibrate("grade", "human")
    assert calibration.verdict == verdict
    assert words in repr(calibration).splitlines()[0]
    assert "labels_low" not in calibration._repr_html_()
    assert f"{sum(people) / len(people):.1%} (" in calibration._repr_html_()


def judged(size=100, **wrong_every):
    """People say yes to every other output, and each judge is wrong on every so many."""
    judges = {name: lambda n, step=step: (n % 2 == 0) != (n % step == 0) for name, step in wrong_every.items()}
    return scored(a=[""] * size, columns={"human": [n % 2 == 0 for n in range(size)]}, scorer=judges)


def test_the_bar_is_the_users_own():
    exp = judged(200, judge=10)
    calibration = exp.calibrate("judge", "human")
    assert (calibration.sensitivity, calibration.specificity, calibration.verdict) == (0.8, 1, "trust")
    assert exp.calibrate("judge", "human", min_kappa=0.95).verdict == "distrust"
    assert exp.calibrate("judge", "human", min_specificity=0.95, min_agreement=0.8).verdict == "trust"
    assert "its sensitivity is under 90%" in repr(exp.calibrate("judge", "human", min_sensitivity=0.9))
    with pytest.raises(UsageError, match="below 1, not 90"):
        exp.calibrate("judge", "human", min_agreement=90)


def test_the_labels_that_a_calibration_asks_for_settle_it():
    calibration = judged(49, judge=7).calibrate("judge", "human")
    assert f"About {calibration.labels_needed} more labels" in repr(calibration)
    total = 49 + calibration.labels_needed
    verdicts = [judged(size // 14 * 14, judge=7).calibrate("judge", "human") for size in (total - 14, total + 14)]
    assert [one.verdict for one in verdicts] == ["unclear", "trust"]
    assert verdicts[1].labels_needed == 0


def test_judges_are_compared_on_the_same_trials():
    exp = judged(200, small=5, large=20, other=19)
    found = exp.calibrate(["small", "large"], "human")
    assert (found.best, found.verdict) == ("large", "better")
    assert found.df["difference"].tolist() == pytest.approx([0, -0.15])
    assert found.calibrations["small"].agreement == 0.8
    close = exp.calibrate(["small", "large", "other"], "human")
    assert (close.verdict, close.df["is_worse"].tolist()) == ("unclear", [False, False, True])
    assert repr(close).startswith("It is unclear whether large or other agrees")
    with pytest.raises(UsageError, match="two or more"):
        exp.calibrate(["small"], "human")


def test_the_best_of_poor_judges_gets_no_green_banner():
    found = judged(200, small=2, large=3).calibrate(["small", "large"], "human")
    assert (found.verdict, found._tone) == ("better", "unclear")
    assert repr(found).startswith("large agrees with people more often than small, but do not trust large.\n")
    assert "Cost" not in found._repr_html_()


def test_a_judges_cost_is_beside_its_agreement(server):
    model = eb.Model("m", base_url=server.url, price=(1000, 1000))
    judges = {"paid": lambda n: bool(eb.chat(f"{n}", model=model)), "free": lambda: True}
    exp = scored(a=[""] * 4, columns={"human": [1, 1, 0, 1]}, scorer=judges)
    found = exp.calibrate(["paid", "free"], "human")
    assert found.df["cost"].tolist() == [exp.usage().set_index("name").loc["paid", "cost"] / 4, 0]
    assert found.df["cost"][0] > 0
    assert "For 1,000 trials it costs $" in repr(found)
