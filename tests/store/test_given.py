"""A trial, a score or a label holds exactly while what it was given is unchanged."""

import json
import os
import shutil
import threading

import psutil
import pytest

import evalbench as eb
from tests.support.cases import echo, questions, wait_until
from tests.support.widgets import label_all

exact, weighted = eb.scorers.exact, eb.scorers.weighted


def is_outdated(errors):
    return errors.fillna("").str.startswith("Out of date").tolist()


def test_a_score_over_other_scores_is_a_gap_until_it_is_given_their_new_values():
    overall = weighted({"exact": 1, "short": 1})
    scorers = {"exact": exact(), "short": lambda output: len(output) < 9, "all": overall}
    exp = eb.run(questions(2), lambda question: "Q0" if question == "q0" else question, scorers)
    assert exp.df["all"].tolist() == [0.5, 1]
    exp.score(exact=exact(ignore_case=True))
    for one in (exp, eb.last(), eb.read_parquet(exp.to_parquet("a.parquet"))):
        assert is_outdated(one.df["all.error"]) == [True, False]
        assert one.df["all"].fillna(-1).tolist() == [-1, 1]
    assert exp.score(all=overall).df["all"].tolist() == [1, 1]


def test_a_resume_brings_a_chain_of_scores_up_to_date():
    scorers = {"exact": exact(), "mean": weighted({"exact": 1}), "top": weighted({"mean": 1})}
    eb.run([{"question": "a", "expected": "b"}], echo, scorers)
    corrected = [{"question": "a", "expected": "a"}]
    stale = eb.run(corrected, echo, resume=True).df
    assert [is_outdated(stale[f"{name}.error"]) for name in scorers] == [[True]] * 3
    assert eb.run(corrected, echo, scorers, resume=True).df[[*scorers]].values.tolist() == [[True, 1, 1]]


def test_labels_and_unrelated_scores_do_not_outdate_a_weighted_score():
    exp = eb.run(questions(2), echo, {"exact": exact(), "other": lambda: 0.5})
    label_all(exp)
    exp.score(all=weighted({"exact": 1})).score(other=lambda: 0.25)
    label_all(exp, label="fail")
    assert eb.last().df["all"].tolist() == [1, 1]


def test_a_win_over_a_failed_trial_goes_when_that_is_run_again(server):
    server.respond = lambda request: json.dumps({"winner": {"reason": "The same.", "answer": "tie"}})

    def a(question):
        if question == "q1" and not os.path.exists("mended"):  # noqa: PTH110
            raise RuntimeError("down")
        return question

    exp = eb.run(questions(2), {"a": a, "b": echo})
    assert exp.pairwise("b", "a", model=server.model()).df["reason"][1] == "a failed"
    os.mkdir("mended")  # noqa: PTH102
    exp = eb.run(questions(2), {"a": a, "b": echo}, resume=True, retry="failed")
    assert exp.df["b vs a"].notna().tolist()[2:] == [False, False]
    assert is_outdated(exp.df["b vs a.error"]) == [False, False, False, True]


def test_a_column_that_is_left_out_and_comes_back_corrected():
    def run(**columns):
        scorers = [has_hint] if columns and not eb.history().size else []
        return eb.run([{"n": 1, "question": "a", **columns}], echo, scorers, id="n", resume=True).df

    def has_hint(output, hint):
        return output == hint

    assert run(hint="a")["has_hint"].tolist() == run()["has_hint"].tolist() == [True]
    assert "hint" not in eb.last().df
    assert is_outdated(run(hint="b")["has_hint.error"]) == [True]
    assert run(hint="a")["has_hint"].tolist() == [True]


def test_an_input_that_is_changed_back_gets_its_first_output_back():
    def run(question):
        return eb.run([{"n": 1, "question": question}], lambda question: os.urandom(4).hex(), id="n", resume=True)

    first, second, third = (run(question).df["output"][0] for question in "aba")
    assert first == third != second


@pytest.mark.parametrize("resume", [True, False])
def test_a_label_does_not_apply_to_another_question_with_the_same_id_and_output(resume):
    def run(country, topic):
        data = [{"n": 1, "question": f"Is Paris in {country}?", "topic": topic}]
        return eb.run(data, lambda question: "yes", id="n", name="quiz", resume=resume)

    label_all(run("France", "geogrpahy"))
    assert "human" not in run("Peru", "geography").df
    assert run("France", "geography").df["human"].tolist() == [True]


def test_labels_stay_with_the_outputs_of_a_run_that_has_no_name():
    label_all(eb.run(questions(30), {"a": echo}))
    later = eb.run(questions(30), {"a": echo, "b": lambda: "x"})
    assert later.df.groupby("variant")["human"].count().to_dict() == {"a": 30, "b": 0}


def test_an_object_from_before_a_deletion_scores_its_own_outputs():
    eb.run(questions(3), echo, name="earlier")
    exp = eb.run(questions(20), lambda question: question, concurrency=4)
    exp.to_parquet("a.parquet")
    eb.delete_experiment("earlier")
    eb.delete_experiment(exp.id)
    assert exp.df["output"].tolist() == exp.df["question"].tolist()
    eb.read_parquet("a.parquet").save()
    assert exp.score(exact()).df["exact"].all()
    assert eb.last().df["exact"].all()


def test_all_that_a_colleague_did_is_taken_in(server, monkeypatch, tmp_path):
    def paid(question):
        eb.agents.log_usage(1, 1, model="m", cost=0.5)
        return question

    def judge(output):
        if output == "q0" and not os.path.exists("mended"):  # noqa: PTH110
            raise RuntimeError("down")
        return True

    ours = eb.run(questions(6), paid, judge, name="a", budget=1.0, concurrency=1)
    assert 0 < (ours.df["status"] == "ok").sum() < 6
    ours.to_parquet("sent.parquet")
    with monkeypatch.context() as colleague:
        colleague.setenv("EVALBENCH_HOME", str(tmp_path / "theirs"))
        os.mkdir("mended")  # noqa: PTH102
        eb.read_parquet("sent.parquet").save()
        eb.run(questions(6), paid, judge, name="a", resume=True).to_parquet("back.parquet")
    ours.score(also=lambda: eb.agents.log_usage(1, 1, model="m", cost=0.25) or True)
    spent_here = ours.usage().set_index("name")["spent"]["also"]
    for _ in range(2):
        merged = eb.read_parquet("back.parquet").save()
        assert merged.df["judge"].tolist() == [True] * 6
        assert merged.usage().set_index("name")["spent"].to_dict() == {"paid": 3.0, "also": spent_here}
        assert eb.history()["state"].tolist() == ["finished"]


def test_the_same_answer_to_a_changed_question_keeps_each_runs_own_score():
    def run(options, right):
        data = [{"n": n, "question": f"{n}? {options}", "expected": right} for n in range(30)]
        return eb.run(data, lambda question: "A", [exact(), eb.metrics.f1()], id="n")

    old, new = run("A. yes B. no", "A"), run("A. no B. yes", "B")
    df = eb.compare(old, new).df.set_index("score")
    assert df.loc["exact", ["difference", "regressed", "verdict"]].tolist() == [-1, 30, "worse"]
    assert df.loc["f1", "left_out"] == 30
    with pytest.raises(AssertionError, match="exact got worse"):
        new.gate(baseline=old)


def test_experiments_hold_no_file_open_each():
    id = eb.run(questions(3), echo).id
    before = len(psutil.Process().open_files())
    held = [eb.load_experiment(id) for _ in range(30)]
    held += [eb.run(questions(3), echo) for _ in range(30)]
    wait_until(lambda: len(psutil.Process().open_files()) < before + 40)  # SQLite keeps some to use again.
    assert {tuple(one.df["output"]) for one in held} == {("q0", "q1", "q2")}


def test_a_store_that_was_replaced_is_opened_anew(tmp_path):
    held = eb.run(questions(1), echo, name="first")
    shutil.rmtree(tmp_path / "store")
    eb.run(questions(1), echo, name="second")
    assert (eb.history()["name"].tolist(), held.df["output"][0]) == (["second"], "q0")


def test_a_long_output_is_scored_off_the_event_loop():
    threads = set()

    class noting(eb.scorers.exact):
        def __call__(self, **values):
            threads.add(threading.current_thread().name)
            return True

    eb.run(questions(1), lambda: "1 " * 200_000, noting())
    assert threads == {"evalbench-worker"}
