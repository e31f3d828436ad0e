import pytest

import evalbench as eb
from evalbench.labelling.questions import label_question
from evalbench.store.labels import Label, save_labels
from tests.support.cases import echo, questions
from tests.support.widgets import label_all, labels_shown, mark


def test_labels_follow_unchanged_outputs_into_every_experiment_of_the_name():
    earlier = eb.run(questions(4), echo, name="a")
    assert label_all(eb.run(questions(4), echo, name="a", repeats=2), "Kind?") == 4

    def changed(question):
        return question.upper() if question in ("q1", "q2") else question

    later = eb.run(questions(5)[::-1], {"new": changed, "other": lambda: "x"}, name="a")
    assert later.df.dropna(subset="human")["output"].tolist() == ["q3", "q0"]
    assert (eb.label(later)._controls.setup["question"], labels_shown(eb.label(later)).count("pass")) == ("Kind?", 2)
    assert eb.last() == later
    assert eb.load_experiment(earlier.id).df["human"].all()
    assert "human" not in eb.run(questions(4), echo, name="b").df


def test_the_same_answer_by_way_of_other_tools_is_another_output():
    label_all(eb.run(questions(1), lambda: "done", name="a"))
    assert "human" not in eb.run(questions(1), lambda: eb.agents.log_tool_call("delete") or "done", name="a").df


def test_a_handle_from_before_the_experiment_grew_still_saves_labels():
    first = eb.run(questions(2), {"a": echo}, name="a")
    panel = eb.label(first)
    eb.run(questions(3), {"b": lambda: "x"}, name="a", resume=True)
    mark(panel, 0, label="fail")
    assert eb.last().df["human"].dropna().tolist() == [False]


def test_labels_travel_in_a_file_and_go_with_the_last_experiment_of_their_name():
    label_all(exp := eb.run(questions(2), echo, name="a"))
    exp.to_parquet("a.parquet")
    eb.delete_experiment(exp)
    assert "human" not in eb.run(questions(2), echo, name="a").df
    eb.read_parquet("a.parquet").score(more=lambda: 1)
    assert eb.load_experiment(exp.id).df["human"].tolist() == [True, True]


def test_a_label_that_holds_for_many_repeats_is_still_one_label():
    def estimate(repeats):
        exp = eb.run(questions(10), echo, {"judge": lambda output: output < "q7"}, name=f"{repeats}", repeats=repeats)
        assert label_all(exp) == 10
        return exp.calibrate("judge", "human").df.loc[0, ["labels", "mean", "low", "labels_low"]].tolist()

    assert estimate(8) == pytest.approx(estimate(1))


@pytest.mark.parametrize("options", [{}, {"id": "question"}])
def test_labels_outlast_a_new_column_and_can_be_cleared_there(options):
    label_all(eb.run(questions(2), echo, name="a"))
    later = eb.run([row | {"tag": "x"} for row in questions(3)], echo, name="a", **options)
    assert later.df["human"].notna().tolist() == [True, True, False]
    label_all(later, label=None)
    assert "human" not in eb.last().df


def test_many_labels_are_saved_together_and_a_random_one_stays_random():
    exp = eb.run(questions(3), echo, name="a")
    results, database, key = exp._results, exp._saved().database, exp._saved().key
    question, (first, second, third) = label_question([results], "human", None), results.trials
    save_labels(
        database, key, results, question, [Label(first, True, is_random=True), Label(second, False, "rude", "q")]
    )
    save_labels(database, key, results, question, [Label(first, False)])
    with pytest.raises(AttributeError):
        save_labels(database, key, results, question, [Label(third, True), None])
    eb.last().to_parquet("a.parquet")
    eb.delete_experiment(exp)
    eb.read_parquet("a.parquet").score(more=lambda: 1)
    assert [label.is_random for label in eb.last()._results.table.scored["human"].present()] == [True, False]
    df = eb.last().df
    assert df["human"].dropna().tolist() == [False, False]
    assert df.loc[1, ["human.reason", "human.metadata"]].tolist() == ["rude", {"correction": "q"}]
