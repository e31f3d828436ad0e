import numpy as np
import pytest

import evalbench as eb
from benchmarks.people import World, measure, nq301, worth
from evalbench.errors import UsageError
from tests.support.widgets import labels_shown, mark


def old(n):
    return "good" if n % 2 else f"bad {n}"


def new(n):
    """The same on a third of the cases. On the rest it is good, which is a third more than `old`."""
    return "fine" if n % 3 else old(n)


def is_good(output):
    return output in ("good", "fine")


def run(variants=None, size=300, name="a", **options):
    judge = {"judge": lambda n, output: is_good(output) or (n % 7 == 0 and output != "good")}
    variants = variants or {"old": old, "new": new}
    return eb.run({"n": range(size)}, variants, judge, name=name, progress=False, **options)


def swaps(n):
    """As good as `old`, on other cases."""
    return "fine" if n % 4 < 2 else "poor"


def label(comparison, n=60, judge="judge", keep=slice(None)):
    rows = comparison.to_label(n, judge)[keep]
    comparison.add_labels(rows.assign(label=rows["output"].map(is_good)))
    return rows


def covers(found, truth):
    return found.low < truth < found.high


def test_only_outputs_that_differ_are_drawn_in_pairs_and_the_draw_is_saved():
    exp = run()
    rows = exp.compare().to_label(60, "judge")
    assert rows.equals(exp.df.loc[rows.index])
    assert rows["n"].tolist()[::2] == rows["n"].tolist()[1::2]
    assert (len(rows), (rows["n"] % 3 == 0).sum()) == (60, 0)
    assert 5 < (rows["variant"][::2] == "old").sum() < 25
    assert eb.last().compare().to_label().equals(rows)
    assert len(eb.last()._results.pair_draws) == 1


def test_peoples_verdict_stands_under_the_judges_in_every_display(tmp_path):
    exp = run()
    comparison = exp.compare()
    label(comparison)
    found = comparison.calibrate("judge", "human")
    assert (found.verdict, found.labels_needed, found.df["labels"][0]) == ("better", 0, 60)
    assert covers(found, 1 / 3)
    points, low, high = (round(value * 100) for value in (found.difference, found.low, found.high))
    sentence = f"People would score new {points} points higher than old (95% interval {low} to {high}), from 60 labels."
    judged = comparison.df["difference"][0]
    assert repr(found).splitlines()[:2] == [sentence, f"The judge alone says {judged * 100:.0f}."]
    again = eb.read_parquet(exp.to_parquet("a.parquet"))
    report = comparison.to_html("a.html", columns=[]).read_text()
    for text in (comparison.verdict, repr(exp), repr(eb.last()), repr(again), report, repr(exp.gate(baseline="old"))):
        assert sentence in text
        assert "outside a random sample" not in text
    assert comparison.df.iloc[1][["difference", "verdict"]].tolist() == [found.difference, "better"]
    assert exp.summary().query("score == 'human'")["mean"].isna().all()


def test_a_gate_fails_on_a_loss_that_only_people_see():
    exp = eb.run({"n": range(200)}, {"old": lambda: "good", "new": swaps}, {"judge": lambda: True})
    exp.gate(baseline="old")
    label(exp.compare())
    with pytest.raises(AssertionError, match=r"human got worse: People would score new \d+ points lower"):
        exp.gate(baseline="old")
    with pytest.raises(AssertionError, match="a mean takes a random sample"):
        exp.gate(human=0.5)


def test_it_works_with_no_scorer_at_all():
    exp = eb.run({"n": range(300)}, {"old": old, "new": new})
    label(exp.compare(), 100, judge=None)
    assert covers(exp.compare().calibrate(None, "human"), 1 / 3)
    assert exp.compare().verdict.startswith("People would score new")
    assert "judge" not in exp.compare().verdict


def test_the_labels_that_it_asks_for_settle_it():
    comparison = run({"old": old, "new": lambda n: "fine" if n % 10 < 8 else "poor"}).compare()
    label(comparison, 30, judge=None)
    found = comparison.calibrate(None)
    assert found.verdict == "unclear"
    assert f"about {found.labels_needed} more labels would settle it" in repr(found)
    label(comparison, 2 * found.labels_needed, judge=None)
    assert comparison.calibrate(None).verdict == "better"


def test_a_few_labels_on_a_large_difference_ask_for_labels_and_not_for_cases():
    label(comparison := run().compare(), 6)
    assert 0 < comparison.calibrate("judge").labels_needed < 100


def test_it_says_when_only_more_cases_can_help():
    comparison = run({"old": old, "new": swaps}, 40).compare()
    label(comparison)
    found = comparison.calibrate("judge")
    assert (found.verdict, found.labels_needed) == ("unclear", None)
    assert "if the change stays as it is, it takes more cases" in repr(found)


def test_each_batch_is_new_and_is_held_to_a_stricter_level():
    comparison = run().compare()
    comparison.to_label(20)  # Nobody begins this one, so it is no look.
    first = label(comparison, 40)
    before = comparison.calibrate("judge")
    comparison.to_label(40)
    assert comparison.calibrate("judge").df.equals(before.df)
    second = label(comparison, 40)
    after = comparison.calibrate("judge")
    assert (len(second), first.index.isin(second.index).any(), after.df["labels"][0]) == (40, False, 80)
    assert [one._lead.test.level for one in (before, after)] == pytest.approx([0.04, 0.005])


def test_half_a_batch_counts_and_the_rest_is_asked_for_again():
    comparison = run().compare()
    label(comparison, keep=slice(40))
    found = comparison.calibrate("judge")
    assert found.df.loc[0, ["labels", "skipped"]].tolist() == [40, 0]
    assert "20 outputs left to label" in repr(found)
    assert len(label(comparison)) == 20
    assert comparison.calibrate("judge")._lead.look == 1


def test_skipped_outputs_could_have_any_label():
    comparison = run().compare()
    rows = comparison.to_label(60, "judge")
    rows = rows.assign(label=rows["output"].map(is_good))
    skipped = rows.index[[0, 9, 21, 30]]
    comparison.add_labels(rows.drop(skipped))
    found = comparison.calibrate("judge")
    assert found.df.loc[0, ["labels", "skipped"]].tolist() == [56, 4]
    assert comparison.to_label(4).index.tolist() == skipped.tolist()
    for winner in ("old", "new"):
        comparison.add_labels(rows.loc[skipped].assign(label=lambda rows, winner=winner: rows["variant"] == winner))
        filled = comparison.calibrate("judge")
        assert filled._lead.look == 1
        assert found.low <= filled.low < filled.high <= found.high


def test_picked_labels_are_reused_and_stand_only_for_themselves():
    exp = run({"old": old, "new": swaps})
    gains = exp.df.query("n % 4 == 0")
    exp.add_labels(gains.assign(label=gains["output"].map(is_good)))
    with pytest.raises(UsageError, match=r"eb.label\(comparison\) draws"):
        exp.compare().calibrate("judge")
    assert not label(exp.compare()).index.isin(gains.index).any()
    found = exp.compare().calibrate("judge")
    assert found.df["labels"][0] == 210
    assert covers(found, 0)


def test_labels_on_everything_or_on_a_random_sample_need_no_draw():
    exp = run(size=90)
    everything = exp.df["output"].map(is_good)
    assert exp.compare().calibrate("judge", everything).difference == pytest.approx(1 / 3)
    rows = eb.load(exp.to_excel("a.xlsx", sample=90), sheet="Cases")
    exp.add_labels(rows.assign(label=rows["output"].map(is_good)))
    assert covers(exp.compare().calibrate("judge"), 1 / 3)


def test_a_draw_outlasts_a_few_changed_outputs_and_a_new_one_reuses_its_labels():
    first = label(run().compare())
    assert "People would score" in repr(run({"before": old, "after": new, "third": swaps}))
    changed = run({"old": old, "new": lambda n: "other" if n == 299 else new(n)})
    assert "any label on 2 skipped or new outputs" in repr(changed)
    assert not label(changed.compare(), 10).index.isin(first.index).any()
    assert changed.compare().calibrate("judge").df["labels"][0] >= 68


def unjudged(new, cases=range(200)):
    return eb.run({"n": cases}, {"old": lambda: "good", "new": new}, {"judge": lambda: True}, name="a", progress=False)


@pytest.mark.parametrize("words", [(True, False), ("good", "bad"), ("right", "wrong")])
def test_a_gate_goes_on_failing_after_a_small_change_and_has_a_note_after_a_large_one(words):
    exp = unjudged(swaps)
    rows = exp.compare().to_label(80)
    choices = None if words[0] is True else words
    exp.add_labels(rows.assign(label=np.where(rows["output"].map(is_good), *words)), labels=choices)
    assert "People would score new" in repr(exp)
    assert "human" in exp.chart("differences").to_json()
    last = rows["n"].iloc[-1]
    one_changed = unjudged(lambda n: "other" if n == last else swaps(n))
    for again in (exp, one_changed, unjudged(swaps, [n for n in range(200) if n != last])):
        with pytest.raises(AssertionError, match="human got worse: People would score new"):
            again.gate(baseline="old")
    other = unjudged(lambda n: f"other {n}")
    gate = other.gate(baseline="old")
    assert not any("human" in check.text for check in gate.checks)
    for text in (gate.notes[0], repr(other)):
        assert "eb.label(comparison) draws them" in text
        assert "eb.label(exp)" not in text


def test_mending_only_the_labelled_cases_hides_no_loss():
    rows = label(unjudged(swaps).compare())
    mended = set(rows.query("output == 'poor'")["n"])
    comparison = unjudged(lambda n: "good" if n in mended else swaps(n)).compare()
    with pytest.raises(eb.errors.UsageError, match="draws"):
        comparison.calibrate("judge")
    label(comparison)
    assert comparison.calibrate("judge").difference == pytest.approx((len(mended) - 100) / 200, abs=0.15)


def test_an_unsure_label_counts_as_a_skip_and_hides_no_loss():
    exp = unjudged(swaps)
    rows = exp.compare().to_label(80)
    words = ["unsure", *np.where(rows["output"].map(is_good), "good", "bad")[1:]]
    exp.add_labels(rows.assign(label=words), labels=["good", "bad", "unsure"])
    with pytest.raises(AssertionError, match="human got worse"):
        exp.gate(baseline="old")
    assert "any label on 1 skipped" in repr(exp.compare().calibrate("judge"))


def test_a_new_draw_is_not_flattered_by_mending_the_labelled_cases():
    labelled = set(label(run({"old": old, "new": swaps}).compare(), 200)["n"])

    def mended(n):
        return "fine" if n in labelled else swaps(n)

    comparison = run({"old": old, "new": mended}).compare()
    label(comparison, 100)
    truth = np.mean([is_good(mended(n)) - is_good(old(n)) for n in range(300)])
    assert comparison.calibrate("judge").difference == pytest.approx(truth, abs=0.05)


def test_a_batch_counts_though_a_smaller_one_was_drawn_after_it():
    comparison = run().compare()
    rows = comparison.to_label(80, "judge")
    comparison.to_label(10, "judge")
    comparison.add_labels(rows.assign(label=rows["output"].map(is_good)))
    assert comparison.calibrate("judge").df["labels"][0] == 80


def test_the_last_look_keeps_its_level_after_many_batches():
    comparison = run(size=45).compare()
    for _ in range(6):
        label(comparison, 10)
    found = comparison.calibrate("judge")
    assert (found.verdict, found._lead.look, found._lead.test.level) == ("better", 6, pytest.approx(0.01))


def test_a_skipped_output_is_not_said_to_settle_it_and_few_labels_do_not_ask_for_cases():
    comparison = run({"old": old, "new": swaps}).compare()
    rows = comparison.to_label(40, "judge")
    comparison.add_labels(rows.assign(label=True).drop(rows.index[5]))
    found = comparison.calibrate(None)
    assert found.labels_needed is None
    assert "so label more" in repr(found)


def test_both_means_are_possible_after_a_sample_of_single_outputs():
    for name in "abcdef":
        exp = run(size=60, name=name)
        rows = eb.load(exp.to_excel(f"{name}.xlsx", sample=40), sheet="Cases")
        exp.add_labels(rows.assign(label=rows["output"].map(is_good)))
        assert exp.compare().df.loc[1, ["baseline_mean", "mean"]].between(0, 1 + 1e-9).all()


def filled(path):
    rows = eb.load(path, sheet="Cases")
    return rows.assign(**{f"label {at}": rows[f"output {at}"].map(is_good) for at in (1, 2)})


def test_a_second_reviewer_of_a_workbook_gets_a_verdict():
    comparison = run().compare()
    comparison.add_labels(filled(comparison.to_excel("a.xlsx", judge="judge")), name="second")
    assert comparison.calibrate("judge", "second").verdict == "better"


@pytest.mark.parametrize("column", ["row id 1", "row id 2"])
def test_labels_whose_id_column_was_deleted_are_reported(column):
    comparison = run(size=30).compare()
    added = comparison.add_labels(filled(comparison.to_excel("a.xlsx", sample=6)).drop(columns=column))
    assert (added.added, len(added.unmatched)) == (3, 3)


def test_labels_that_came_with_no_question_take_the_first_that_is_asked():
    label(comparison := run(size=30).compare(), 10)
    comparison.add_labels(filled(comparison.to_excel("a.xlsx", "Right?", sample=10)))
    assert eb.last().df.filter(like="human").count().to_dict() == {"human": 20}
    with pytest.raises(UsageError, match="answer 'Right"):
        eb.label(comparison, "Polite?")


def test_a_column_that_holds_one_variants_outputs_is_not_shown():
    data = {"text": ["a", "b"], "saved": ["c", "d"]}
    comparison = eb.run(data, {"echo": lambda text: text, "replay": lambda text, saved: saved}).compare()
    assert list(eb.load(comparison.to_excel("a.xlsx"), sheet="Cases"))[:2] == ["text", "output 1"]
    assert eb.label(comparison)._columns == ["text"]


def test_several_variants_share_the_baselines_labels():
    exp = run({"old": old, "new": new, "swaps": swaps, "same": old})
    rows = label(exp.compare(), 150)
    assert not rows.duplicated(["n", "output"]).any()
    found = exp.compare().calibrate("judge").df.set_index("variant")
    assert found["verdict"].to_dict() == {"new": "better", "swaps": "unclear", "same": "unclear"}
    assert found.loc["same", ["difference", "labels"]].tolist() == [0, 0]
    assert covers(exp.compare("new").calibrate("judge").df.set_index("variant").loc["swaps"], -1 / 3)


def test_equal_repeats_take_one_label_and_a_crash_takes_none():
    def crashes(n):
        return old(n) if n % 4 != 1 else 1 / 0

    comparison = run({"old": old, "new": crashes}, 40, repeats=3).compare()
    assert label(comparison)[["variant", "output"]].values.tolist() == [["old", "good"]] * 10
    found = comparison.calibrate("judge")
    assert (found.difference, found.verdict) == (-0.25, "worse")
    assert comparison.to_label().empty


def test_two_experiments_each_keep_their_own_labels():
    before = run({"v": old}, name="before")
    after = run({"v": new}, 330, name="after", repeats=2)
    labeller = eb.label(comparison := eb.compare(before, after), judge="judge")
    for index, trial in enumerate(labeller._sample.trials):
        mark(labeller, index, label="pass" if is_good(trial.output) else "fail")
    assert covers(comparison.calibrate("judge"), 1 / 3)
    before, after = map(eb.load_experiment, ["before", "after"])
    for exp, labels in ((before, 30), (after, 60)):
        rows = exp.df.dropna(subset="human")
        assert (len(rows), rows["human"].tolist()) == (labels, rows["output"].map(is_good).tolist())
    assert "People would score after" in repr(after.gate(baseline=before))
    unlabelled = run({"v": lambda n: f"bad {n}!" if n % 7 == 0 else "fine"}, name="later")
    assert "eb.label(comparison) draws them" in repr(unlabelled.gate(baseline=before))
    assert labels_shown(eb.label(eb.compare(before, after), n=10)).count(None) == 10


def test_a_workbook_has_each_case_once_and_comes_back_sorted():
    exp = run()
    rows = eb.load(exp.compare().to_excel("a.xlsx", "Good?", sample=60, judge="judge"), sheet="Cases")
    assert (len(rows), list(rows)[:5]) == (30, ["n", "output 1", "label 1", "output 2", "label 2"])
    assert "new" not in rows.to_csv()
    rows = rows.assign(**{f"label {at}": rows[f"output {at}"].map(is_good).astype(str) for at in (1, 2)})
    rows = rows.assign(**{"note 2": "why"}).sort_values("n")
    rows.iloc[3, rows.columns.get_loc("label 2")] = "psas"
    rows.to_csv("back.csv", index=False)
    added = exp.add_labels("back.csv")
    assert (added.added, added.unmatched["row"].tolist()) == (59, [5])
    labelled = exp.df.dropna(subset="human")
    assert labelled["human"].tolist() == labelled["output"].map(is_good).tolist()
    assert labelled["human.reason"].count() == 29
    assert exp.compare().calibrate("judge").verdict == "better"


def test_grades_are_compared_on_the_judges_scale():
    judge = eb.scorer(lambda output: 4.0 if is_good(output) else 2.0, range=(1, 5))
    exp = eb.run({"n": range(300)}, {"old": old, "new": new}, {"judge": judge})
    rows = exp.compare().to_label(60, "judge")
    found = exp.compare().calibrate("judge", rows.assign(label=np.where(rows["output"].map(is_good), 5, 2)))
    assert covers(found, 1)
    assert found.df["judge"][0] == pytest.approx(2 / 3)
    assert covers(exp.compare().calibrate(None, rows.assign(label=np.where(rows["output"].map(is_good), 5, 2))), 1)


def test_labels_that_taught_the_judge_count_only_for_their_own_cases():
    exp = run()
    taught = set(label(exp.compare(), 120)["n"][::4])

    def taught_judge(n, output):
        """It has learned those labels by heart, and elsewhere passes all of the new variant's outputs."""
        if n in taught:
            return eb.Score(is_good(output), metadata={"taught": True})
        return output == new(n)

    found = exp.score(taught_judge).compare().calibrate("taught_judge")
    assert found.df["labels"][0] == 120
    assert found.difference == pytest.approx(1 / 3, abs=0.1)
    assert exp.calibrate("taught_judge", "human").labelled == 60


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda exp: exp.compare().to_label(0), "whole number"),
        (lambda exp: exp.compare().to_label(1), "2 outputs to label"),
        (lambda exp: exp.compare().to_label(10, "jugde"), "judge"),
        (lambda exp: exp.compare().to_label(10, is_good), "name of its score"),
        (
            lambda exp: exp.score(rude=eb.scorer(is_good, higher_is_better=False)).compare().to_label(10, "rude"),
            "lower",
        ),
        (lambda exp: eb.label(exp, judge="judge"), "for a comparison"),
        (lambda exp: eb.label(exp.compare(), trials=exp.df), "draws its own"),
        (lambda exp: eb.label(run({"a": old, "b": old}, 10).compare()), "nothing to label"),
        (lambda exp: exp.compare().calibrate("judge"), "eb.label makes labels"),
        (lambda exp: (exp.compare().to_label(), exp.compare().calibrate("judge")), "no labels in 'human' yet"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(eb.errors.EvalbenchError, match=message):
        call(run(size=10))


@pytest.mark.parametrize("world", [World("partial", 100), World("useless", 100), World(cases=100, cluster_size=10)])
def test_three_looks_cover_together(world):
    _, every, verdicts = measure(world, 40)
    assert every >= 0.9
    assert verdicts <= 0.1


def test_the_estimate_is_unbiased_under_a_judge_that_is_far_off():
    estimates = [World("partial", 100, spoiled=0.4).run([30], seed)[0][0] for seed in range(150)]
    assert np.mean([one.judged for one in estimates]) > 0
    assert np.mean([one.test.difference for one in estimates]) == pytest.approx(-0.196, abs=0.025)


def test_60_labels_on_nq301_say_far_more_than_as_many_on_random_pairs(public_data):
    coverage, by_t, by_compare = np.transpose([worth(*pair, 60, 6) for pair in nq301(public_data)])
    assert coverage.mean() >= 0.92
    assert np.median(by_t) >= 80
    assert np.median(by_compare) >= 100


def test_grades_count_beside_a_judge_of_pass_and_fail():
    exp = eb.run({"n": range(40)}, {"old": lambda n: f"5 {n}", "new": lambda n: f"1 {n}"}, {"ok": lambda output: True})
    rows = exp.compare().to_label(60, judge="ok")
    graded = rows.assign(label=rows["output"].str[0].astype(int))
    with pytest.raises(UsageError, match="a 1 may be a grade"):
        exp.add_labels(graded)
    exp.add_labels(graded, labels=[1, 2, 3, 4, 5])
    for other in (graded.query("label == 1"), graded.assign(label=True)):
        with pytest.raises(UsageError, match="'human' are grades from 1 to 5"):
            exp.add_labels(other)
    with pytest.raises(UsageError, match="'human' are grades from 1 to 5"):
        eb.label(exp, labels=[0, 1, 2])
    found = exp.compare().calibrate("ok")
    assert (found.verdict, found.difference) == ("worse", pytest.approx(-4, abs=0.3))
    with pytest.raises(AssertionError, match="human got worse"):
        exp.gate(baseline="old")
