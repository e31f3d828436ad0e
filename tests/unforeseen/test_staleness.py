"""Changes that outdate a score or a label, in forms that the rule was not written for."""

import re
import types

import openpyxl
import pandas as pd
import pytest

import evalbench as eb
from evalbench import scorers
from tests.support.cases import echo, questions
from tests.support.widgets import label_all


def values_of(e, c):
    return set(e.df[c].dropna()) if c in e.df else set()


def test_a_score_that_read_a_replaced_score_is_not_kept():
    e = eb.run(
        questions(5),
        lambda question: question.upper(),
        {"exact": scorers.exact(), "both": lambda scores: bool(scores["exact"].value)},
    )
    e.score(exact=scorers.exact(ignore_case=True))
    assert values_of(e, "both") <= {True}


def test_nor_is_one_that_read_that_one():
    e = eb.run(
        questions(5),
        lambda question: question.upper(),
        {"x": scorers.exact(), "w": scorers.weighted({"x": 1}), "ww": scorers.weighted({"w": 1})},
    )
    e.score(x=scorers.exact(ignore_case=True))
    assert values_of(e, "ww") <= {1}
    assert values_of(eb.last(), "ww") <= {1}


@pytest.mark.parametrize("passed", [True, False])
def test_a_score_that_read_an_edited_row_is_not_kept(passed):
    scorer = {"s": lambda output, row: len(output) <= row["limit"]}

    def d(k):
        return [{"id": i, "question": "abc", "limit": k} for i in range(5)]

    eb.run(d(1), echo, scorer, id="id", name="x")
    assert values_of(eb.run(d(9), echo, scorer if passed else [], id="id", name="x", resume=True), "s") <= {True}


def test_a_metric_follows_corrected_answers():
    def d(f):
        return [{"n": i, "expected": "ab"[(i + f) % 2]} for i in range(12)]

    def t(n):
        return "ab"[n % 2]

    @eb.metric(range=(0, 1))
    def acc(output, expected):
        return (output == expected).mean()

    eb.run(d(0), t, [acc, eb.metrics.f1()], name="x")
    eb.run(d(1), t, [], name="x", resume=True)
    assert not (eb.last().summary()["mean"] > 0.5).any()


def test_a_scorer_follows_its_edited_closure():
    cfg = {"max": 1}
    scorer = {"s": lambda output: len(output) <= cfg["max"]}
    eb.run(questions(5), echo, scorer, name="x")
    cfg["max"] = 9
    assert values_of(eb.run(questions(5), echo, scorer, name="x", resume=True), "s") == {True}


def test_a_label_does_not_follow_an_edited_context():
    def d(c):
        return [{"id": 1, "question": "Is it open?", "context": c}]

    def t(question, context):
        return "yes"

    label_all(eb.run(d("open"), t, id="id", name="x"), "ok?")
    assert not values_of(eb.run(d("shut"), t, id="id", name="x"), "human")


def test_a_label_does_not_follow_an_edited_question():
    def d(c):
        return [{"id": 1, "question": c, "o": "yes"}]

    label_all(eb.run(d("2>1?"), eb.recorded("o"), id="id", name="x"), "ok?")
    assert not values_of(eb.run(d("2<1?"), eb.recorded("o"), id="id", name="x"), "human")


def test_a_label_outlasts_a_renamed_variant_and_shuffled_cases():
    label_all(eb.run(questions(6), {"a": echo}, name="x"), "ok?")
    e = eb.run([q | {"topic": "t"} for q in questions(8)[::-1]], {"b": echo}, name="x")
    assert e.df.human.notna().sum() == 6


def test_a_label_outlasts_new_variants_and_scorers():
    label_all(eb.run(questions(6), {"a": echo}), "ok?")
    assert eb.run(questions(6), {"z": lambda question: "no", "b": echo}, [scorers.exact()]).df.human.notna().sum() == 6


def test_a_label_does_not_follow_other_tool_arguments():
    def task_of(n):
        def t(question):
            eb.agents.log_tool_call("refund", {"amount": n})
            return "Done"

        return t

    label_all(eb.run(questions(3), task_of(5), name="x"), "ok?")
    assert not values_of(eb.run(questions(3), task_of(500), name="x"), "human")


def edits():
    import collections
    import dataclasses
    import pathlib
    import string

    import jinja2
    import numpy as np

    @dataclasses.dataclass
    class C:
        k: int

    return {
        "template": (lambda v: string.Template(f"Say {v} now"), lambda o: o.template),
        "regex": (lambda v: re.compile(f"x{v}"), lambda o: o.pattern),
        "ndarray": (lambda v: np.array([v]), lambda o: str(o[0])),
        "frame": (lambda v: pd.DataFrame({"a": [v]}), lambda o: str(o.a[0])),
        "ns": (lambda v: types.SimpleNamespace(k=v), lambda o: str(o.k)),
        "dataclass": (C, lambda o: str(o.k)),
        "jinja": (lambda v: jinja2.Template(f"Please answer in {v} words"), lambda o: o.render()),
        "path": (lambda v: pathlib.Path(f"p{v}.txt"), str),
        "deque": (lambda v: collections.deque([v]), str),
    }


@pytest.mark.parametrize("kind", list(edits()))
def test_a_resume_never_mixes_two_versions_of_an_object(kind):
    make, read = edits()[kind]

    def task_of(o):
        return lambda question: read(o)

    eb.run(questions(2), {"t": task_of(make(1))}, name="x")
    try:
        e = eb.run(questions(4), {"t": task_of(make(2))}, name="x", resume=True)
    except eb.EvalbenchError:
        return
    assert e.df.output.nunique() == 1


def test_a_resume_notices_a_tools_docstring(server):
    def tool(a: int):
        "Old."

    eb.run(questions(2), {"t": eb.Prompt("{{ question }}", model=server.model(), tools=[tool])}, name="x")
    tool.__doc__ = "New words."
    with pytest.raises(eb.EvalbenchError):
        eb.run(
            questions(3), {"t": eb.Prompt("{{ question }}", model=server.model(), tools=[tool])}, name="x", resume=True
        )


@pytest.fixture
def home(monkeypatch, tmp_path):
    return lambda n: monkeypatch.setenv("EVALBENCH_HOME", str(tmp_path / n))


def trip(home, theirs, mine=lambda e: None):
    home("me")
    e = eb.run(questions(6), {"a": echo}, [scorers.exact()], name="x")
    e.to_parquet("o.parquet")
    mine(e)
    home("you")
    t = eb.read_parquet("o.parquet")
    t.save()
    t = theirs(eb.last())
    eb.last().to_parquet("b.parquet")
    home("me")
    eb.read_parquet("b.parquet").save()
    return [eb.load_experiment(i) for i in eb.history().reset_index()["id"]]


def test_scores_from_both_sides_are_merged(home):
    es = trip(home, lambda e: e.score(yours=scorers.contains()), lambda e: e.score(mine=scorers.length(max=9)))
    assert any({"yours", "mine"} <= set(e.df) for e in es)


def test_conflicting_labels_are_both_kept(home):
    es = trip(home, lambda e: label_all(e, "ok?", "fail"), lambda e: label_all(e, "ok?", "pass"))
    assert len(es) == 1
    assert values_of(es[0], "human") == {True}
    assert values_of(es[0], "human (imported)") == {False}


def test_a_colleagues_repeats_are_taken_in(home):
    es = trip(home, lambda e: eb.run(questions(6), {"a": echo}, [scorers.exact()], name="x", resume=True, repeats=2))
    assert any(e.df.exact.notna().sum() == 12 for e in es)


def test_a_colleagues_metric_and_metadata_are_taken_in(home):
    es = trip(
        home,
        lambda e: eb.run(
            questions(6), {"a": echo}, [scorers.exact(), eb.metrics.f1()], name="x", resume=True, metadata={"t": "ML-9"}
        ),
    )
    assert any("f1" in set(e.summary().score) for e in es)
    assert "ML-9" in eb.history().to_string()


def test_a_file_that_is_taken_in_twice_is_paid_for_once(home, server):
    m = server.model(price=(100, 100))
    server.respond = lambda r: "Verdict: yes"
    trip(home, lambda e: e.score(j=scorers.judge("ok?", model=m, state=["output"])))
    eb.read_parquet("b.parquet").save()
    assert len(eb.history()) == 1
    assert eb.last().usage().spent.sum() == pytest.approx(6 * 15e-4)


def book(outs, qs=None):
    e = eb.run([{"q": qs[i] if qs else f"q{i}"} | {"o": o} for i, o in enumerate(outs)], eb.recorded("o"), name="x")
    e.to_excel("r.xlsx", "ok?")
    wb = openpyxl.load_workbook("r.xlsx")
    ws = wb["Cases"]
    return e, wb, ws, {c.value: c.column for c in ws[1]}


def swap(ws, cols):
    for c in cols:
        a, b = ws.cell(2, c), ws.cell(3, c)
        a.value, b.value = b.value, a.value


@pytest.mark.parametrize(
    "outs",
    [
        ["-5", "5"],
        ["a > b", "a < b"],
        ["👍", "👎"],
        ["1.5", "15"],
        ["007", "7"],
        ["US", "us"],
        ["1.10", "1.1"],
        ["12345678901234567891", "12345678901234567892"],
    ],
)
def test_swapped_outputs_get_no_label(outs):
    e, wb, ws, c = book(outs)
    ws.cell(2, c["label"], "pass")
    ws.cell(3, c["label"], "fail")
    swap(ws, [c["output"], c["label"]])
    wb.save("r.xlsx")
    try:
        e.add_labels("r.xlsx")
    except eb.EvalbenchError:
        return
    assert not values_of(e, "human")


def test_swapped_inputs_get_no_label():
    e, wb, ws, c = book(["yes", "yes"], ["2>1?", "2<1?"])
    ws.cell(2, c["label"], "pass")
    ws.cell(3, c["label"], "fail")
    swap(ws, [c["q"], c["label"]])
    wb.save("r.xlsx")
    try:
        e.add_labels("r.xlsx")
    except eb.EvalbenchError:
        return
    assert not values_of(e, "human")


def test_untouched_rows_all_match():
    outs = ["=SUM(A1)", "a\x1b[0m\x00b", "a\r\nb", "_x000D_", "", {"a": [1]}, "😀" * 20000, " 1e5 ", None, True]
    e, wb, ws, c = book(outs)
    for r in range(2, ws.max_row + 1):
        ws.cell(r, c["label"], True)
    wb.save("r.xlsx")
    res = e.add_labels("r.xlsx")
    assert len(res.unmatched) == 0, res


def test_labels_reach_the_original_though_its_scorer_has_changed(home):
    experiments = trip(home, lambda e: label_all(e, "ok?"), lambda e: e.score(exact=scorers.exact(ignore_case=True)))
    assert {one.name: one.df["human"].count() for one in experiments} == {"x": 6, "x (imported)": 6}
