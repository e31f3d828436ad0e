"""Means and verdicts in situations that the statistics were not written for."""

import random
import re

import pandas as pd
import pytest

import evalbench as eb
from evalbench import scorers
from tests.support.cases import questions, scored
from tests.support.server import refusal
from tests.support.widgets import label_all


def test_few_cases_do_not_prove_a_variant_as_good():
    e = scored(a=[True] * 8, b=[True] * 4 + [False] * 4, c=[True] * 7 + [False], d=[False] * 3 + [True] * 5)
    assert e.rank().set_index("variant").max_drop["b"] >= 0.5
    assert not re.search("as good|equivalent|no worse", str(e))


def test_a_worse_variant_is_never_tied():
    for seed in range(5):
        r = random.Random(seed)
        e = scored(**{f"v{i}": [r.random() < 0.9 - 0.06 * i for _ in range(60)] for i in range(6)})
        tied = set(e.rank().query("tied_with_best").variant)
        for b in [f"v{i}" for i in range(6)]:
            assert not tied & set(e.compare(b).df.query("verdict=='worse'").variant)


def test_few_cases_do_not_pass_a_tight_max_drop():
    a, b = scored(v=[True] * 10), scored(v=[True] * 10)
    with pytest.raises(AssertionError):
        b.gate(baseline=a, max_drop=0.02)


def test_max_drop_follows_the_scores_direction():
    @eb.scorer(higher_is_better=False, range=(0, 10))
    def errs(output):
        return output

    r = scored(scorer=[errs], a=[1, 2] * 5, b=[9, 1] * 5, c=[2, 2] * 5, d=[0, 4] * 5).rank().set_index("variant")
    assert r["rank"]["a"] == 1
    assert r.max_drop["b"] >= 3.5


def picky(output):
    if output is None:
        raise ValueError("bad")
    return output


def test_gaps_count_against_a_slice():
    e = scored(scorer={"g": picky}, columns={"t": ["x"] * 10 + ["y"] * 10}, a=[True] * 2 + [None] * 8 + [True] * 10)
    assert e.summary(by="t").set_index("t")["mean"]["x"] == pytest.approx(0.2)


def test_an_outage_counts_against_the_mean(server):
    server.respond = lambda r: refusal(503) if int(r.prompt[1:]) >= 6 else r.prompt
    e = eb.run(questions(10), eb.Prompt("{{ question }}", model=server.model()), [scorers.exact()], concurrency=1)
    assert e.summary()["mean"][0] <= 0.6
    assert eb.history()["mean"][0] <= 0.6


def test_an_outage_counts_against_a_metric(server):
    server.respond = lambda r: refusal(503) if int(r.prompt) >= 12 else "ab"[int(r.prompt) % 2]
    e = eb.run(
        [{"n": n, "expected": "ab"[n % 2]} for n in range(20)],
        eb.Prompt("{{ n }}", model=server.model()),
        [eb.metrics.f1()],
        concurrency=1,
    )
    assert not e.summary()["mean"][0] > 0.8, str(e)


def test_gaps_count_against_a_weighted_score():
    e = scored(
        scorer={"g": picky, "h": lambda output: True, "w": scorers.weighted({"g": 1, "h": 1})},
        a=[True] * 5 + [None] * 15,
    )
    assert e.summary().set_index("score")["mean"]["w"] <= 0.63


def test_a_crash_counts_against_a_logged_score():
    def t(n):
        if n > 4:
            raise ValueError
        eb.log_score("found", 1.0)
        return "x"

    assert eb.run({"n": range(10)}, t).summary()["mean"][0] == 0.5


def test_gaps_in_repeats_count_against_the_mean():
    def g(output, repeat):
        if repeat % 4:
            raise ValueError
        return True

    assert scored(scorer={"g": g}, options={"repeats": 4}, a=[1] * 10).summary()["mean"][0] == pytest.approx(0.25)


def human(e):
    s = e.summary().query("score == 'human'")
    return None if s.empty or pd.isna(s["mean"].iloc[0]) else s.iloc[0]


def base(n=100, **kw):
    return eb.run(
        [{"q": f"q{i}", "out": f"o{i}", "good": i % 5 > 0} for i in range(n)],
        eb.recorded("out"),
        {"j": lambda good: good},
        name="x",
        **kw,
    )


def test_labels_from_ones_own_table_give_no_mean():
    e = base()
    e.add_labels(e.df.query("not j")[["case", "variant", "repeat"]].assign(label="fail"))
    assert human(e) is None


def test_a_workbook_of_picked_trials_gives_no_mean():
    e = base()
    e.to_excel("r.xlsx", "ok?", trials=e.df.query("j").head(40))
    eb.load("r.xlsx", sheet="Cases").assign(label="pass").to_csv("r.csv", index=False)
    e.add_labels("r.csv")
    assert human(e) is None


def test_picked_labels_do_not_move_a_samples_mean():
    e = base()
    e.to_excel("r.xlsx", "ok?", sample=30)
    s = eb.load("r.xlsx", sheet="Cases")
    s["label"] = ["pass" if int(o[1:]) % 5 else "fail" for o in s.output]
    s.to_csv("r.csv", index=False)
    e.add_labels("r.csv")
    label_all(e, "ok?", "fail", trials=e.df.query("not j"))
    assert human(e)["mean"] == pytest.approx((s.label == "pass").mean(), abs=0.03)


def test_a_sample_with_only_its_failures_marked_is_not_taken_for_whole():
    e = base()
    e.to_excel("r.xlsx", "ok?", sample=60)
    s = eb.load("r.xlsx", sheet="Cases")
    s["label"] = ["" if int(o[1:]) % 5 else "fail" for o in s.output]
    s.to_csv("r.csv", index=False)
    e.add_labels("r.csv")
    h = human(e)
    assert h is None or h["high"] >= 0.8 or re.search("no label|unlabelled|not labelled|skipped", str(e))


def test_a_calibration_says_that_labels_were_picked():
    e = base()
    label_all(e, "ok?", "fail", trials=e.df.query("not j"))
    label_all(e, "ok?", "fail", trials=e.df.query("j").head(10))
    try:
        c = e.calibrate("j", "human")
    except eb.EvalbenchError:
        return
    assert re.search("picked|not? .*random", str(c))


def test_a_fall_fails_a_gate_though_the_context_changed():
    def d(ok):
        return [{"id": i, "context": f"c{i}{ok}", "expected": "A" if ok else "B"} for i in range(30)]

    a, b = (eb.run(d(ok), lambda context: "A", [scorers.exact()], id="id") for ok in (True, False))
    with pytest.raises(AssertionError):
        b.gate(baseline=a)


def test_a_fall_is_worse_though_the_rows_changed():
    def d(ok):
        return [{"id": i, "q": "x", "opts": [ok, i], "expected": "A" if ok else "B"} for i in range(30)]

    a, b = (eb.run(d(ok), lambda row: "A", [scorers.exact()], id="id") for ok in (True, False))
    assert eb.compare(a, b).df.verdict[0] == "worse"


def test_a_fall_in_recorded_outputs_fails_a_gate():
    def d(ok):
        return [{"id": i, "question": f"q{i}{ok}", "out": "A", "expected": "A" if ok else "B"} for i in range(30)]

    a, b = (eb.run(d(ok), eb.recorded("out"), [scorers.exact()], id="id") for ok in (True, False))
    with pytest.raises(AssertionError):
        b.gate(baseline=a)


def test_a_class_slice_has_its_real_precision():
    t = ["g"] * 100 + ["b"] * 30
    e = eb.run(
        {"n": range(130), "t": t, "a": t, "b": ["b"] * 60 + t[60:]},
        {"a": eb.recorded("a"), "b": eb.recorded("b")},
        [eb.metrics.precision()],
        expected="t",
    )
    assert e.summary(by="t").query("variant=='b' and t=='b'")["mean"].iloc[0] == pytest.approx(1 / 3, abs=0.01)


def test_auc_reads_any_spelling_of_a_number():
    e = eb.run(
        {"n": range(6), "expected": [0, 0, 0, 1, 1, 1], "o": ["5%", "1e-3", "1/10", "0.6", "70 %", ".9"]},
        eb.recorded("o"),
        [eb.metrics.auc()],
    )
    assert e.summary()["mean"][0] == 1


def test_multilabel_f1_is_scikit_learns():
    from sklearn.metrics import f1_score

    y, p = [[0, 1], [2], [1], [0], [2, 0], [1]], [[0], [2], [1, 2], [], [2, 0], [0]]

    def b(z):
        return [[int(k in r) for k in range(3)] for r in z]

    e = eb.run({"n": range(6), "expected": y}, lambda n: p[n], [eb.metrics.f1("micro")])
    assert e.summary()["mean"][0] == pytest.approx(f1_score(b(y), b(p), average="micro"))


def test_a_copy_of_the_class_column_gives_no_false_gain():
    t = ["g"] * 100 + ["b"] * 30
    e = eb.run(
        {
            "n": range(130),
            "t": t,
            "team_name": [x + " team" for x in t],
            "a": t[:115] + ["g"] * 15,
            "b": ["b"] * 60 + t[60:],
        },
        {"a": eb.recorded("a"), "b": eb.recorded("b")},
        [eb.metrics.f1()],
        expected="t",
    )
    s = e.compare().slices()
    assert s.query("column=='team_name' and value=='b team' and verdict=='better'").empty


@pytest.mark.parametrize(
    ("out", "exp"),
    [
        ("The answer is -5", "5"),
        ("It is C++", "C"),
        ("1/2", "12"),
        ("The answer is 5%.", "5"),
        ("It is not Paris.", "Paris"),
        ("mW", "MW"),
        ("O+", "O-"),
        ("3.14", "314"),
    ],
)
def test_a_wrong_answer_is_not_called_a_format_problem(out, exp):
    d = [{"q": f"q{i}", "expected": exp if i < 10 else f"w{i}", "o": out if i < 10 else f"w{i}"} for i in range(30)]
    g = eb.run(d, eb.recorded("o"), [scorers.exact()]).diagnose()
    assert "format" not in set(g.df.kind) or out == "mW"


def test_chance_agreement_casts_no_doubt_on_labels():
    r = random.Random(1)
    y = [r.choice("aaaabbcd") for _ in range(3000)]
    d = {
        "n": range(3000),
        "expected": y,
        **{v: [t if r.random() < 0.75 else r.choice("aaaabbcd") for t in y] for v in "xyz"},
    }
    assert "suspect_label" not in set(
        eb.run(d, {v: eb.recorded(v) for v in "xyz"}, [scorers.exact()]).diagnose().df.kind
    )


def test_a_baselines_unread_replies_do_not_let_a_drop_through_a_gate():
    rows = [{"n": n, "old": "After 3 days she has $18." if n < 20 else "18", "new": 17 + (n >= 12)} for n in range(60)]
    rows = [row | {"expected": 18} for row in rows]
    exp = eb.run(rows, {name: eb.recorded(name) for name in ("old", "new")}, [scorers.number()])
    assert exp.compare().df["max_drop"][0] > 0.2
    with pytest.raises(AssertionError, match="20 unread answers"):
        exp.gate(baseline="old", max_drop=0.02)
    same = eb.run(rows, {name: eb.recorded("old") for name in "ab"}, [scorers.number()])
    assert same.compare().df["max_drop"][0] < 0.1
