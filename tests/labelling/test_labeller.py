import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import NotFound, UsageError
from tests.support.cases import echo, questions
from tests.support.widgets import label_all, labels_shown, mark


def test_labels_outlive_a_resume_and_a_scorer_cannot_replace_them():
    def run(**options):
        return eb.run(questions(6), lambda question: 1 / (question != "q0"), {"judge": lambda: True}, **options)

    labeller = eb.label(exp := run(), labels=["fine", "odd"], name="tone")
    mark(labeller, 0, label="odd")
    mark(eb.label(exp), 0, label="pass")
    assert exp.df["tone"].dropna().tolist() == ["odd"]
    summary = run(resume=True).summary()
    assert summary[["score", "mean", "scored", "errors"]].values.tolist()[::2] == [
        ["judge", 5 / 6, 6, 1],
        ["human", 1, 1, 0],
    ]
    with pytest.raises(UsageError, match="people's labels"):
        exp.score(human=lambda: False)
    with pytest.raises(UsageError, match="already has a column"):
        eb.label(exp, name="judge")


def test_labels_belong_to_their_question_and_to_the_outputs_that_were_seen():
    exp = eb.run(questions(3), lambda: "same", name="a")
    mark(eb.label(exp, "Is it kind?"), 0, label="pass")
    with pytest.raises(UsageError, match="another name="):
        eb.label(exp, "Is it rude?")
    again = eb.run(questions(3), lambda: "same", name="a")
    assert again.df["human"].equals(exp.df["human"])
    assert eb.last() == again
    assert (eb.label(again)._controls.setup["question"], labels_shown(eb.label(again))) == (
        "Is it kind?",
        ["pass", None, None],
    )
    assert "human" not in eb.run(questions(3), lambda: "other", name="a").df


def test_browsing_and_notes_leave_a_label_alone_and_the_place_is_kept():
    exp = eb.run(questions(4), echo)
    mark(eb.label(exp, labels=["fine", "odd"]), 0, label="odd", note="why")
    other = eb.label(exp, labels=["good", "bad"])
    mark(other, 0)
    mark(other, 0, correction="this")
    mark(other, 2)
    assert other._controls.saved["marks"] == [{"label": "odd", "note": "why", "correction": "this"}, {}, {}, {}]
    assert eb.label(eb.last())._controls.saved["place"] == 2
    assert eb.label(eb.last(), n=3)._controls.saved["place"] == 1


def test_a_label_that_cannot_be_saved_is_not_shown_as_saved():
    labeller = eb.label(eb.run(questions(2), echo))
    labeller._sample._stores[0].database.execute("PRAGMA query_only = ON")
    mark(labeller, 1, label="pass")
    assert labels_shown(labeller) == [None, None]
    assert "read-only" in labeller._controls.saved["marks"][1]["problem"]


def test_a_subset_is_labelled_whole_whatever_its_index():
    exp = eb.run(questions(60), {"a": echo, "b": str.upper}, repeats=2)
    rows = exp.df.query("variant == 'b' and question != 'q0'").sample(frac=1, random_state=0).reset_index()
    assert eb.label(exp, trials=rows)._controls.setup["size"] == 59
    assert label_all(exp, trials=rows, n=3) == 3
    assert exp.df.dropna(subset="human")["variant"].tolist() == ["b"] * 6
    for bad, message in [(rows[["output"]], "case, variant and repeat"), (rows.assign(variant="c"), "for 118 rows")]:
        with pytest.raises(UsageError, match=message):
            eb.label(exp, trials=bad)
    with pytest.raises(UsageError, match="trials="):
        eb.label(exp, rows)


def test_corrections_go_into_a_copy_of_the_data_with_the_type_of_its_answers():
    data = pd.DataFrame({"sum": ["1+1", "2+2"], "expected": [2, 5]})
    exp = eb.run(data, {"a": lambda: "4", "b": lambda: "four"})
    with pytest.raises(NotFound, match="no column of labels 'human'"):
        exp.corrected_data()
    labeller = eb.label(exp, trials=exp.df.query("expected == 5"))
    mark(labeller, 0, correction=" 4")
    assert eb.last().corrected_data().to_dict("list") == {"sum": ["1+1", "2+2"], "expected": [2, 4]}
    assert exp.cases()["expected"].tolist() == data["expected"].tolist() == [2, 5]
    mark(labeller, 1, correction="3")
    with pytest.raises(UsageError, match="two corrected answers"):
        exp.corrected_data()
