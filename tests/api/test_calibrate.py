import itertools

import numpy as np
import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import scored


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
