import shutil
from pathlib import Path

import pytest

import evalbench as eb
from evalbench.errors import NotFound, UsageError
from tests.support.cases import echo, questions


def test_history_lists_newest_first_and_follows_later_scoring():
    first = eb.run(questions(2), echo, name="a")
    eb.run(questions(3), {"wrong": str.upper, "right": echo}, eb.scorers.exact(), name="b")
    assert eb.history()[["name", "cases"]].values.tolist() == [["b", 3], ["a", 2]]
    assert eb.history("b")[["score", "best", "mean"]].values.tolist() == [["exact", "right", 1]]
    first.score(half=lambda: 0.5)
    assert eb.history(scores=True)["mean"].tolist() == [0, 1, 0.5]


def test_experiments_are_found_by_id_or_latest_name():
    first, second = (eb.run(questions(1), echo, name="same") for _ in range(2))
    assert (eb.load_experiment(first.id), eb.load_experiment("same"), eb.last()) == (first, second, second)
    with pytest.raises(NotFound, match="Did you mean 'same'"):
        eb.load_experiment("sane")


def test_deleting_removes_one_experiment_only():
    first, second = (eb.run(questions(2), echo, eb.scorers.exact(), name="same") for _ in range(2))
    with pytest.raises(UsageError, match="Give an id"):
        eb.delete_experiment("same")
    eb.delete_experiment(second)
    assert eb.last() == first
    eb.delete_experiment("same")
    assert eb.history().empty


def test_looking_creates_no_store():
    assert (len(eb.history()), eb.clear_cache()) == (0, 0)
    with pytest.raises(NotFound, match="No experiment has been saved"):
        eb.last()
    assert not Path("store").exists()


def test_the_default_store_is_beside_the_notebook_and_survives_being_deleted(monkeypatch):
    monkeypatch.delenv("EVALBENCH_HOME")
    eb.run(questions(1), echo)
    shutil.rmtree(".evalbench")
    assert eb.run(questions(1), echo) == eb.last()
    assert Path(".evalbench/.gitignore").read_text() == "*\n"


def test_changing_the_frame_does_not_change_the_experiment():
    exp = eb.run(questions(1), lambda: ["kept"])
    df = exp.df
    df["output"][0].append("more")
    df.loc[0, "status"] = "edited"
    assert exp.df["status"][0] == "ok"
    assert exp == eb.last()
