import math

import numpy as np
import pandas as pd
import pytest
import sacrebleu
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.preprocessing import MultiLabelBinarizer

import evalbench as eb
from tests.support.metrics import CRASH, figures, run

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
quick = settings(max_examples=15, deadline=None, derandomize=True)

KINDS = {eb.metrics.f1: sk.f1_score, eb.metrics.precision: sk.precision_score, eb.metrics.recall: sk.recall_score}
labels = st.sampled_from("abcd")
numbers = st.integers(-5, 5) | st.floats(-100, 100).map(lambda number: round(number, 3))
sentences = st.lists(st.sampled_from(["the", "cat", "Cat", "sat", "down", ".", "naïve"]), max_size=9).map(" ".join)


def pairs(expected, output, least=1):
    return st.lists(st.tuples(expected, output), min_size=least, max_size=25).map(
        lambda rows: [*map(list, zip(*rows, strict=True))]
    )


@quick
@given(pairs(labels, labels | st.just("no idea")))
def test_f1_precision_and_recall_equal_scikit_learns(columns):
    truth, outputs = columns
    settings = [
        ({}, {"average": "macro", "labels": sorted(set(truth))}),
        ({"labels": list("abcd")}, {"average": "macro", "labels": list("abcd")}),
        ({"average": "micro"}, {"average": "micro"}),
        ({"average": "micro", "labels": [truth[0], "z"]}, {"average": "micro", "labels": [truth[0], "z"]}),
        ({"average": "weighted"}, {"average": "weighted"}),
        ({"positive": truth[0]}, {"average": "macro", "labels": truth[:1]}),
    ]
    found = figures([ours(**one) for ours in KINDS for one, _ in settings], truth, outputs)
    assert found == pytest.approx([theirs(truth, outputs, **one) for theirs in KINDS.values() for _, one in settings])


@quick
@given(pairs(*[st.lists(labels, unique=True)] * 2))
def test_several_labels_for_each_case_equal_scikit_learns(columns):
    truth, outputs = columns
    assume(len({label for row in truth for label in row}) == 4)
    matrices = [MultiLabelBinarizer(classes=list("abcd")).fit_transform(rows) for rows in columns]
    ours = [kind(average) for kind in KINDS for average in ("macro", "micro", "weighted")]
    wanted = [kind(*matrices, average=average) for kind in KINDS.values() for average in ("macro", "micro", "weighted")]
    assert figures(ours, truth, outputs) == pytest.approx(wanted)
    assert figures(ours, truth, [", ".join(row).upper() for row in outputs]) == pytest.approx(wanted)
    assert figures(ours, *(matrix.tolist() for matrix in matrices)) == pytest.approx(wanted)


@quick
@given(pairs(st.booleans(), numbers, least=2))
def test_auc_equals_scikit_learns(columns):
    assume(len(set(columns[0])) == 2)
    assert figures([eb.metrics.auc()], *columns) == pytest.approx([sk.roc_auc_score(*columns)])


@quick
@given(pairs(numbers, numbers, least=3))
def test_correlations_equal_scipys(columns):
    assume(all(len(set(column)) > 1 for column in columns))
    found = figures([eb.metrics.correlation(), eb.metrics.correlation("spearman")], *columns)
    assert found == pytest.approx([stats.pearsonr(*columns)[0], stats.spearmanr(*columns)[0]], abs=1e-9)


@quick
@given(pairs(st.lists(sentences.filter(bool), min_size=2, max_size=2), sentences))
def test_bleu_and_chrf_equal_sacrebleus(columns):
    truth, outputs = columns
    references = [*map(list, zip(*truth, strict=True))]
    ours = [eb.metrics.bleu(), eb.metrics.bleu(lowercase=True), eb.metrics.chrf(), eb.metrics.chrf(word_order=2)]
    theirs = [sacrebleu.BLEU(force=True), sacrebleu.BLEU(True, True), sacrebleu.CHRF(), sacrebleu.CHRF(word_order=2)]
    assert figures(ours, truth, outputs) == pytest.approx(
        [one.corpus_score(outputs, references).score for one in theirs]
    )


def test_many_distinct_numbers_and_more_cases_than_blocks_change_no_value():
    random = np.random.default_rng(0)
    truth = random.random(2500) < 0.1
    outputs = random.normal(truth * 1.5)
    [row] = run([eb.metrics.auc()], truth, outputs).summary().itertuples()
    assert row.mean == pytest.approx(sk.roc_auc_score(truth, outputs))
    assert 0.01 < row.mean - row.low < 0.04
    assert 0.01 < row.high - row.mean < 0.04


@pytest.mark.parametrize(
    ("text", "output", "tokenize"),
    [("我今天去了北京大学图书馆。", "我今天去了北京图书馆。", "zh"), ("ねこがすきです", "ねこがすきでした", "char")],
)
def test_bleu_splits_scripts_that_have_no_spaces(text, output, tokenize):
    wanted = sacrebleu.corpus_bleu([output], [[text]], tokenize=tokenize).score
    assert wanted > 40
    assert figures([eb.metrics.bleu()], [text], [output]) == pytest.approx([wanted])


def test_a_sentences_own_bleu_is_in_the_frame():
    exp = run([eb.metrics.bleu()], ["the cat sat", "a dog ran far away"], ["the cat sat", "a dog ran"])
    wanted = sacrebleu.sentence_bleu("a dog ran", ["a dog ran far away"]).score
    assert exp.df["figure.sentence"].tolist() == pytest.approx([100, wanted])


@pytest.mark.parametrize("q", [50, 95, 0.95])
def test_a_percentile_equals_pandas(q):
    def task(size):
        eb.agents.log_usage(input_tokens=size**2, output_tokens=1)
        return "done"

    exp = eb.run(pd.DataFrame({"size": range(600)}), task, [eb.metrics.percentile("input_tokens", q)], progress=False)
    [row] = exp.summary().itertuples()
    assert row.score == "percentile"
    assert row.mean == pytest.approx(exp.df["input_tokens"].quantile(q if q < 1 else q / 100))
    assert row.low < row.mean < row.high < math.inf


def test_repeats_are_pooled_as_in_the_frame():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"n": range(30), "expected": random.choice(list("abc"), 30)})
    exp = eb.run(data, lambda n: "abc"[random.integers(3)], [eb.metrics.f1()], repeats=3, concurrency=1, progress=False)
    assert exp.summary()["mean"][0] == pytest.approx(sk.f1_score(exp.df["expected"], exp.df["output"], average="macro"))
    assert exp.df["f1.correct"].tolist() == (exp.df["expected"] == exp.df["output"]).tolist()
    assert "f1" not in exp.df


def test_labels_are_read_as_people_and_models_write_them():
    assert figures([eb.metrics.f1()], ["Billing", "refund", " ", "退款"], ["billing.", ["REFUND"], "x", "退款。"]) == [
        1
    ]
    assert figures([eb.metrics.f1("binary")], [1.0, 0.0, None, 1.0], [True, "false", "1", "0"]) == [
        pytest.approx(2 / 3)
    ]
    assert figures([eb.metrics.f1(field="team")], ["a", "b"], ['```json\n{"team": "a"}\n```', {"team": "b"}]) == [1]
    assert figures([eb.metrics.f1(extract=r"Team: (\w+)")], ["a", "b"], ["Team: a", "So, Team: b"]) == [1]
    assert figures([eb.metrics.f1()], ["['a', 'b']", "[]"], [{"a": True, "b": "yes", "c": False}, ""]) == [1]
    assert figures([eb.metrics.f1(multilabel=True)], ["a, b", "b"], ["- b\n- a", "b"]) == [1]


def test_an_output_with_no_single_number_counts_as_wrong_and_is_pointed_out():
    exp = run([eb.metrics.auc()], ["yes", "no", "yes", "no"], ["Score: 0.9", "0.1", "0.4 or 0.5", "0.2"])
    assert exp.summary()["mean"][0] == 0.5
    assert "could not read 1 output" in repr(exp)
    assert "extract=" in repr(exp)


SAMPLES = {
    "labels": (
        pairs(labels, labels | st.just("?"), least=2),
        [kind(average) for kind in KINDS for average in ("macro", "micro", "weighted")],
    ),
    "label sets": (
        pairs(st.lists(labels, min_size=1), st.lists(labels | st.just("?"))),
        [kind(average) for kind in KINDS for average in ("macro", "micro")],
    ),
    "one class": (
        pairs(labels, labels).map(lambda both: [["a", *both[0]], ["a", *both[1]]]),
        [kind(positive="a") for kind in KINDS],
    ),
    "probabilities": (
        pairs(st.booleans(), numbers).map(lambda both: [[True, False, *both[0]], [1, 0, *both[1]]]),
        [eb.metrics.auc()],
    ),
    "sentences": (pairs(sentences.filter(bool), sentences), [eb.metrics.bleu(), eb.metrics.chrf()]),
}


@pytest.mark.parametrize("kind", SAMPLES)
@quick
@given(st.data())
def test_a_failed_trial_never_improves_a_metric(kind, data):
    strategy, metrics = SAMPLES[kind]
    truth, outputs = data.draw(strategy)
    crashes = data.draw(st.sets(st.integers(0, len(truth) - 1), min_size=1, max_size=4))
    failing = [CRASH if at in crashes else output for at, output in enumerate(outputs)]
    table = run(metrics, truth, outputs, failing).summary().pivot(index="score", columns="variant", values="mean")
    assert (table["b"] <= table["a"] + 1e-9).all()


@pytest.mark.parametrize(
    "metric",
    [
        eb.metrics.correlation(),
        eb.metrics.correlation("spearman"),
        eb.metric(lambda output, expected: -(output - expected).abs().mean()),
    ],
)
def test_crashing_on_the_hard_cases_does_not_improve_a_figure_of_numbers(metric):
    truth = list(range(20))
    outputs = [19, 18, *truth[2:-2], 1, 0]
    failing = [CRASH, CRASH, *truth[2:-2], CRASH, CRASH]
    before, after = run([metric], truth, outputs, failing).summary()["mean"]
    assert after <= before + 1e-9


def test_crashing_early_does_not_lower_a_percentile():
    def task(size, crashes):
        if crashes and size > 50:
            raise ValueError
        eb.agents.log_usage(input_tokens=size, output_tokens=1)

    variants = {"whole": lambda size: task(size, False), "crashing": lambda size: task(size, True)}
    exp = eb.run(pd.DataFrame({"size": range(100)}), variants, [eb.metrics.percentile("tokens", 90)], progress=False)
    assert exp.summary()["mean"].tolist() == pytest.approx([90.1, 100])


@pytest.mark.parametrize(
    ("metric", "truth", "message"),
    [
        (eb.metrics.auc(), ["spam", "ham"], "which of 'ham', 'spam' is the positive"),
        (eb.metrics.auc(), [1, 1], "both positive and negative"),
        (eb.metrics.f1(positive="spma"), ["spam", "ham"], "Did you mean 'spam'"),
        (eb.metrics.f1(), [None, None], "all of them are blank"),
        (eb.metrics.f1(), [f"text {n}" for n in range(2001)], "up to 2,000 classes"),
        (eb.metrics.correlation(), [1, "high"], "one is 'high'"),
        (eb.metrics.bleu(tokenize="words"), ["a", "b"], "no tokenizer 'words'"),
        (eb.metric(lambda output, topik: 0), [1, 2], "asks for 'topik'"),
    ],
)
def test_data_that_does_not_suit_a_metric_is_refused_before_any_task_runs(metric, truth, message):
    calls = []
    with pytest.raises(eb.errors.UsageError, match=message):
        eb.run(pd.DataFrame({"n": range(len(truth)), "expected": truth}), lambda n: calls.append(n), [metric])
    assert not calls


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: eb.metrics.f1("marco"), "Did you mean 'macro'"),
        (lambda: eb.metrics.f1("samples"), "precision_recall"),
        (lambda: eb.metrics.percentile("speed", 95), "latency"),
        (lambda: eb.metrics.percentile("latency", 100), "between 0 and 100"),
        (lambda: eb.expect("a").to_pass(eb.metrics.f1(), expected="a"), "whole data set"),
        (lambda: run([eb.metrics.f1()], ["a", "b"], ["a", "b"], ["a", "a"], stop_early=True), "Put a scorer"),
        (lambda: eb.run([{"n": 1}], lambda n: n, [eb.metrics.f1()]), "expected="),
    ],
)
def test_a_misused_metric_says_what_to_do(attempt, message):
    with pytest.raises(eb.EvalbenchError, match=message):
        attempt()


def test_numbers_and_flags_count_however_a_file_or_a_model_spells_them():
    accuracy = eb.metric(lambda output, expected: (output == expected).mean())
    assert figures([eb.metrics.f1("binary")], ["yes", "no"], [True, False]) == [1]
    assert figures([eb.metrics.auc()], ["0.0", "1.0"], [-math.inf, -0.1]) == [1]
    assert figures([eb.metrics.auc()], [-1, 1], [0.2, 0.9]) == [1]
    assert figures([eb.metrics.correlation()], [1, 2, 4], ["1/5", "2 out of 5.", "4"]) == pytest.approx([1])
    assert figures([accuracy, eb.metric(sk.cohen_kappa_score)], ["1", "2.0"], [1, 2]) == [1, 1]
    assert figures([accuracy], [1, 2, 2, 1], ["1", "2", "2.", "no idea"]) == [0.75]
    assert figures([accuracy], ["1", "02", "2", "1"], [1, 2, 2, "no idea"]) == [0.75]


def test_nan_on_the_hard_cases_does_not_improve_a_metric_of_your_own():
    error = eb.metric(lambda output, expected: (output - expected).abs().mean(), higher_is_better=False)
    exp = run([error], range(10), [*range(8), 0, 0], [*range(8), math.nan, math.nan])
    assert exp.summary()["mean"].tolist() == pytest.approx([1.7, 1.7])
    assert "could not read 2 outputs" in repr(exp)


def test_an_english_reference_that_quotes_a_chinese_name_is_english():
    text, output = "It is raining in Tokyo (東京) this morning.", "It is raining in Tokyo this morning."
    assert figures([eb.metrics.bleu()], [text], [output]) == pytest.approx(
        [sacrebleu.corpus_bleu([output], [[text]]).score]
    )


@pytest.mark.parametrize("option", ["field", "extract"])
def test_a_percentile_takes_no_option_for_reading_outputs(option):
    with pytest.raises(TypeError, match=option):
        eb.metrics.percentile("latency", 95, **{option: "seconds"})


def test_a_percentile_of_an_unknown_cost_says_so():
    assert "the cost of no trial is known" in repr(run([eb.metrics.percentile("cost", 95)], ["a"], ["a"]))


def test_lists_of_one_label_are_no_indicator_rows():
    data = {"said": [[0], [1], [1], [1]], "expected": [[0], [1], [1], [0]]}
    assert eb.run(data, eb.recorded("said"), eb.metrics.f1("micro")).summary()["mean"][0] == 0.75


def test_a_percentage_ranks_as_its_share():
    data = {"said": ["30%", "0.8", "Probability: 45 %", "0.5"], "expected": [0, 1, 0, 1]}
    assert eb.run(data, eb.recorded("said"), eb.metrics.auc()).summary()["mean"][0] == 1
