"""A loss in macro F1 that accuracy hides."""

import numpy as np
import pytest
from typer.testing import CliRunner

import evalbench as eb
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.classification import macro_f1_losses
from evalbench.cli.main import app
from evalbench.core.cases import Cases
from evalbench.core.results import Results, VariantInfo
from evalbench.core.trial import Details
from tests.support.cases import scored

TRUTH = [f"rare {n // 2}" for n in range(38)] + ["common"] * 962
CAREFUL = TRUTH[:38] + ["unsure"] * 70 + TRUTH[108:]
LAZY = ["common"] * 1000


def classify(scorer=None, name=None, **variants):
    return scored(columns={"expected": TRUTH}, scorer=scorer or eb.scorers.exact(), options={"name": name}, **variants)


def test_always_giving_the_majority_class_is_named_and_fails_the_gate():
    exp = classify(careful=CAREFUL, lazy=LAZY)
    assert exp.compare().df["verdict"][0] == "better"
    before, after = exp.confusion().df.query("label == '(macro average)'")["f1"]
    for shown in (repr(exp), exp._repr_html_(), exp.compare().verdict):
        assert f"macro F1 goes from {before:.3f} to {after:.3f}" in shown
    with pytest.raises(AssertionError, match="lazy: macro F1 got worse against careful: from 0.998 to 0.049"):
        exp.gate(baseline="careful")


@pytest.mark.slow
def test_it_fails_across_experiments_too():
    old, new = classify(name="old", a=CAREFUL), classify(name="new", a=LAZY)
    with pytest.raises(AssertionError, match="macro F1 got worse"):
        new.gate(baseline=old)
    assert CliRunner().invoke(app, ["compare", "old", "new"]).exit_code == 1


def test_right_answers_in_other_words_are_no_loss():
    wordy = [f"It is {label}, I think" for label in TRUTH]
    assert "passed" in repr(classify(eb.scorers.contains(), old=TRUTH, new=wordy).gate(baseline="old"))


@pytest.mark.parametrize("words", [{"yes": "It is yes", "no": "It is no"}, {"yes": "Certainly", "no": "Hardly"}])
def test_the_same_predictions_in_fewer_words_are_no_loss(words):
    truth = ["yes", "no"] * 50
    terse = [label if n % 5 > 1 else truth[n - 1] for n, label in enumerate(truth)]

    def right(output, expected):
        return output in (expected, words[expected])

    exp = scored(columns={"expected": truth}, scorer=right, wordy=[words[label] for label in terse], terse=terse)
    assert "macro F1" not in repr(exp)


def test_a_loss_against_a_wordy_baseline_has_the_figure_of_its_labels():
    careful = TRUTH[:38] + ["rare 0"] * 70 + TRUTH[108:]
    exp = classify(lambda output, expected: output.endswith(expected), old=[f"It is {x}" for x in careful], new=LAZY)
    before = classify(old=careful).confusion().df["f1"].iloc[-1]
    assert f"macro F1 goes from {before:.3f} to" in repr(exp)


def results_for(expected, repeats=1):
    cases = Cases(list(map(str, range(len(expected)))), {"expected": expected}, ["expected"], [], "expected")
    return Results("", "", "", cases, [VariantInfo("a"), VariantInfo("b")], repeats=repeats)


@pytest.mark.parametrize(("size", "repeats"), [(40, 3), (300, 1)])
@pytest.mark.slow
def test_identical_noisy_classifiers_are_rarely_flagged(size, repeats):
    random, shares, flags = np.random.default_rng(0), [0.7] + [0.03] * 10, []
    for _ in range(300):
        truth = random.choice(11, size, p=shares).tolist()
        results = results_for(truth, repeats)
        guesses = random.choice(11, len(results.trials), p=shares).tolist()
        results = results.with_trials(
            trial._replace(status="ok", source=Details(truth[trial.case] if random.random() < 0.7 else guess))
            for trial, guess in zip(results.trials, guesses, strict=True)
        )
        flags.append(bool(macro_f1_losses(Analysis(results), {1: 0})))
    assert np.mean(flags) <= 0.05


@pytest.mark.parametrize("expected", [[f"answer {n}" for n in range(20)], [["a"], ["b"]] * 10, ["a" * 99, "b"] * 10])
def test_outputs_are_not_read_unless_the_answers_look_like_classes(expected):
    results = results_for(expected)
    results = results.with_trials(trial._replace(status="ok", source=None) for trial in results.trials)
    assert macro_f1_losses(Analysis(results), {1: 0}) == []
