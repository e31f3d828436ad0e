import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk

import evalbench as eb
from benchmarks import metric_coverage
from evalbench.metrics import custom
from tests.support.metrics import OUTAGE, answering, run

TRUTH = ["common"] * 160 + ["rare", "rarer"] * 20
CAREFUL = ["rare"] * 25 + TRUTH[25:]
LAZY = ["common"] * 180 + TRUTH[180:]


@eb.metric(range=(-1, 1))
def matthews(output, expected):
    return np.corrcoef(output.to_numpy() == "common", expected.to_numpy() == "common")[0, 1]


def recalls(**options):
    return run([eb.metrics.recall(), eb.scorers.exact()], TRUTH, CAREFUL, LAZY, **options)


def test_a_metric_can_be_the_primary_score():
    exp = recalls()
    assert exp.compare().df[["score", "verdict"]].values.tolist() == [["figure", "worse"], ["figure_2", "unclear"]]
    assert exp.compare().verdict.startswith("b is worse than a on figure. −0.281 (95% interval")
    assert exp.compare().regressions()["n"].tolist() == list(range(160, 180))
    assert eb.history().loc[0, ["score", "best"]].tolist() == ["figure", "a"]


@pytest.mark.parametrize(("gains", "losses"), [(5, 0), (7, 0), (20, 9), (25, 9)])
def test_on_a_plain_rate_the_test_is_mcnemars(gains, losses):
    before, after = ["y"] * gains + ["x"] * (200 - gains), ["x"] * (200 - losses) + ["y"] * losses
    [row] = run([eb.metrics.recall(positive="x")], ["x"] * 200, before, after).compare().df.itertuples()
    assert row.p_value == pytest.approx(binomtest(gains, gains + losses).pvalue, abs=0.02)
    assert (row.low > 0) == (row.p_value < 0.05) == (row.verdict == "better")


@pytest.mark.parametrize(
    ("metric", "truth", "wrong"),
    [
        (eb.metrics.f1(), list("ababa"), list("babab")),
        (eb.metrics.auc(), [0, 1, 0, 1, 0], [1, 0, 1, 0, 1]),
        (eb.metrics.correlation(), [1, 2, 3, 4, 5], [5, 4, 3, 2, 1]),
        (eb.metrics.chrf(), ["abc"] * 5, ["xyz"] * 5),
        (eb.metric(lambda output, expected: (output == expected).mean()), [1, 2, 3, 4, 5], [0] * 5),
    ],
)
def test_too_few_cases_are_unclear(metric, truth, wrong):
    [row] = run([metric], truth, wrong, truth).compare().df.itertuples()
    assert row.verdict == "unclear"
    assert row.low <= 0 < row.difference


@pytest.mark.parametrize("name", ["macro F1, a class of 5%", "AUC near 0.96, 5% positive"])
@pytest.mark.slow
def test_intervals_cover_and_twins_get_no_verdict(name):
    setting = next(one for one in metric_coverage.SETTINGS if one.name == name)
    covered, paired, false, _ = metric_coverage.simulate(
        setting, 50, 100, metric_coverage.true_figures(setting, 10_000)
    )
    assert min(covered, paired) >= 0.92
    assert false <= 0.06


def test_copies_of_a_case_add_no_evidence_as_repeats_or_as_a_cluster():
    truth, before, after = list("ab" * 10), list("ba" * 2 + "ab" * 8), list("ab" * 10)
    copies = [[label for label in column for _ in range(10)] for column in (truth, before, after)]
    assert run([eb.metrics.f1()], *copies).compare().df["verdict"][0] == "better"
    alone = run([eb.metrics.f1()], truth, before, after).compare().df.iloc[0]
    clustered = run([eb.metrics.f1()], *copies, columns={"of": np.arange(200) // 10}, cluster_by="of")
    for exp in (clustered, run([eb.metrics.f1()], truth, before, after, repeats=10)):
        row = exp.compare().df.iloc[0]
        assert row["verdict"] == "unclear"
        assert row[["difference", "low", "high"]].tolist() == pytest.approx(
            alone[["difference", "low", "high"]].tolist(), abs=0.05
        )


def test_the_order_of_the_rows_does_not_matter():
    data = pd.DataFrame({"n": range(200), "expected": TRUTH})
    first, second = (eb.run(rows, answering(LAZY), [eb.metrics.f1()]).summary() for rows in (data, data[::-1]))
    pd.testing.assert_frame_equal(first, second)


def test_an_outage_that_could_overturn_a_verdict_leaves_it_unclear():
    truth, before = ["a", "b"] * 30, ["b", "a"] * 5 + ["a", "b"] * 25
    assert run([eb.metrics.f1()], truth, before, truth).compare().df["verdict"][0] == "better"
    exp = run([eb.metrics.f1()], truth, before, truth[:50] + [OUTAGE] * 10)
    assert exp.compare().df.loc[0, ["verdict", "gaps", "cases"]].tolist() == ["unclear", 10, 50]
    with pytest.raises(AssertionError, match="figure is 0.833; the minimum is 0.900"):
        exp.gate(figure=0.9, variant="b", allow_gaps=True)


def test_slices_and_groups_have_their_own_figures():
    truth, language = ["a", "b"] * 100, ["en"] * 160 + ["tr"] * 40
    before, after = ["b"] * 60 + truth[60:], truth[:160] + ["a"] * 40
    exp = run([eb.metrics.f1()], truth, before, after, columns={"language": language})
    groups = exp.summary(by="language").set_index(["language", "variant"])["mean"]
    assert groups["tr", "b"] == pytest.approx(sk.f1_score(truth[160:], after[160:], average="macro"))
    assert exp.compare().slices(by="language")["value"].tolist() == ["tr"]
    assert "b is worse where language is tr" in repr(exp)
    with pytest.raises(AssertionError, match="got worse on language = tr"):
        exp.gate(baseline="a")


def test_a_gate_takes_a_metric():
    exp = recalls()
    exp.gate(figure=0.9, variant="a")
    with pytest.raises(AssertionError, match="b: figure is 0.667; the minimum is 0.900"):
        exp.gate(figure=0.9)
    with pytest.raises(AssertionError, match="b: figure got worse"):
        exp.gate(baseline="a")


def test_a_percentile_of_few_cases_has_no_upper_end_and_is_still_drawn(tmp_path):
    exp = run([eb.metrics.percentile("latency", 95)], ["a"] * 50, ["a"] * 50, ["a"] * 50)
    assert exp.summary()["high"].tolist() == [math.inf] * 2
    assert "too few cases" in exp.compare().verdict
    for kind in ("scores", "differences", "history"):
        json.dumps(exp.chart(kind).to_dict(), allow_nan=False)
    assert "to ∞" in exp.to_html(tmp_path / "report.html").read_text()


def test_experiments_are_compared_against_the_newer_labels():
    mislabelled = ["rare"] * 30 + TRUTH[30:]
    old, new = run([eb.metrics.f1()], mislabelled, CAREFUL), run([eb.metrics.f1()], TRUTH, LAZY)
    [row] = eb.compare(old, new).df.itertuples()
    assert row.baseline_mean == pytest.approx(sk.f1_score(TRUTH, CAREFUL, average="macro"))
    assert (row.cases, row.left_out) == (200, 0)


def test_a_metric_added_later_and_a_resume_with_more_cases():
    data = pd.DataFrame({"n": range(200), "expected": TRUTH})
    eb.run(data[:170], answering(LAZY), name="grown").score(eb.metrics.f1())
    exp = eb.run(data, answering(LAZY), [eb.metrics.f1()], name="grown", resume=True)
    assert exp.summary()["mean"].tolist() == pytest.approx([sk.f1_score(TRUTH, LAZY, average="macro")])


def test_every_metric_comes_back_from_the_store_and_from_parquet_after_a_restart(tmp_path, monkeypatch):
    exp = run(
        [matthews, eb.metrics.f1(positive="rare"), eb.metrics.chrf()],
        TRUTH,
        CAREFUL,
        LAZY,
        columns={"half": [0, 1] * 100},
    )
    table = exp.compare().df
    assert table.loc[0, "mean"] == pytest.approx(
        sk.matthews_corrcoef(np.array(TRUTH) == "common", np.array(LAZY) == "common")
    )
    exp.to_parquet(tmp_path / "exp.parquet")
    monkeypatch.setattr(custom, "_functions", {})
    for again in (eb.last(), eb.read_parquet(tmp_path / "exp.parquet")):
        pd.testing.assert_frame_equal(again.compare().df, table)
    assert eb.compare(eb.last(), again).df["mean"].notna().all()
    with pytest.raises(eb.EvalbenchError, match=r"Pass the metric to \.score\(\) again"):
        again.summary(by="half")
    assert again.score(figure=matthews).summary(by="half").query("score == 'figure'")["mean"].notna().all()


def test_scikit_learns_functions_are_metrics_as_they_are():
    exp = eb.run(
        {"n": [0, 1, 2, 3], "expected": [1, 2, 3, 4]},
        answering([1, 2.5, 3, 6]),
        [eb.metric(sk.max_error, higher_is_better=False)],
    )
    assert exp.summary().loc[0, ["score", "mean"]].tolist() == ["max_error", 2]


def test_a_metric_that_raises_loses_nothing_and_fails_the_gate():
    exp = run([eb.scorers.exact(), eb.metric(lambda output: output.oops)], TRUTH, TRUTH, TRUTH)
    assert "figure_2 could not be computed: its function raised AttributeError" in repr(exp)
    with pytest.raises(AssertionError, match="figure_2 cannot be compared"):
        exp.gate(baseline="a")


def test_a_report_without_the_labels_has_the_same_figures_and_no_label(tmp_path):
    exp = run([eb.metrics.f1()], ["secret-label", "b"] * 20, ["a", "b"] * 20, ["b"] * 40)
    report = exp.to_html(tmp_path / "report.html", columns=["n"]).read_text()
    assert "secret-label" not in report
    assert exp.compare().verdict.partition(". ")[2][:20] in report


def test_langsmith_gets_a_metric_as_a_score_of_the_experiment(smith):
    exp = run([eb.metrics.f1()], ["a", "b", "b"], ["a", "b", "a"])
    for _ in range(2):
        exp.to_langsmith(columns=["n"], progress=False)
    [feedback] = smith.feedback.values()
    assert (feedback["run_id"], feedback["key"], feedback["score"]) == (None, "figure", 0.6667)
    assert feedback["comment"].startswith("95% interval")


def test_confusion_takes_a_field_a_logged_value_or_a_metrics_labels():
    def task(n):
        eb.log_output("route", "ab"[n % 2])
        return {"intent": "a"}

    exp = eb.run({"n": [0, 1], "expected": ["a", "b"]}, task, [eb.metrics.f1(field="intent")])
    for confusion in (exp.confusion(field="intent"), exp.confusion("output.intent"), exp.confusion("f1")):
        assert confusion.matrix.values.tolist() == [[1, 0], [1, 0]]
    assert exp.confusion("output.route").matrix.values.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(eb.EvalbenchError, match="No output has the field 'intnet'"):
        exp.confusion(field="intnet")


def test_a_report_needs_no_function_of_a_metric_of_your_own(tmp_path, monkeypatch):
    exp = run([matthews], TRUTH, CAREFUL, LAZY)
    monkeypatch.setattr(custom, "_functions", {})
    report = eb.last().to_html(tmp_path / "report.html").read_text()
    assert exp.compare().verdict.partition(". ")[0] in report
    assert "since the restart" not in report
    with pytest.raises(AssertionError, match="could not be checked in every slice"):
        eb.last().gate(baseline="b")


@pytest.mark.parametrize("name", ["f1", "precision", "recall"])
@pytest.mark.parametrize("column", ["expected", "team"])
def test_a_slice_of_one_expected_class_has_that_classs_real_figure(name, column):
    from sklearn import metrics

    truth = ["billing"] * 50 + ["general"] * 200 + ["refund"] * 50
    old = ["general"] * 14 + truth[14:]
    new = ["billing"] * 171 + truth[171:]
    exp = run([getattr(eb.metrics, name)()], truth, old, new, columns={"team": [f"{one}s" for one in truth]})
    wanted = [getattr(metrics, f"{name}_score")(truth, one, labels=["billing"], average=None)[0] for one in (old, new)]
    billing = exp.compare().slices(by=column, all=True).query("value.str.startswith('billing')").iloc[0]
    assert billing[["baseline_mean", "mean", "cases"]].tolist() == pytest.approx([*wanted, 50])
    assert billing["verdict"] == ("better" if name == "recall" else "worse")
    assert exp.summary(by=column)["mean"][:2].tolist() == pytest.approx(wanted)
