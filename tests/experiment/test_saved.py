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


def test_a_colleagues_file_is_taken_in_without_losing_or_mixing_anything(tmp_path, monkeypatch):
    data, variants = [{"n": n, "expected": n} for n in range(4)], {"old": eb.recorded("n")}

    def at(whose):
        monkeypatch.setenv("EVALBENCH_HOME", str(tmp_path / whose))

    at("mine")
    mine = eb.run(data, variants, [eb.scorers.exact()], name="shared", id="n")
    at("theirs")
    theirs = eb.read_parquet(mine.to_parquet(tmp_path / "sent.parquet")).save()
    assert eb.load_experiment("shared") == mine
    theirs.score(odd=lambda output: output % 2 == 1).to_parquet(tmp_path / "scored.parquet")
    grown = eb.run(data, variants | {"new": lambda n: 0}, [eb.scorers.exact()], name="shared", id="n", resume=True)
    grown.to_parquet(tmp_path / "grown.parquet")

    at("mine")
    assert eb.read_parquet(tmp_path / "scored.parquet").save().id == mine.id
    assert eb.load_experiment(mine.id).df["odd"].sum() == 2
    first, second = (eb.read_parquet(tmp_path / "grown.parquet").save() for _ in range(2))
    assert first.id == second.id != mine.id
    assert eb.load_experiment(first.id).df["output"].tolist() == grown.df["output"].tolist()
    assert (first.name, eb.load_experiment("shared").id) == ("shared (imported)", mine.id)
    assert eb.history()["variants"].tolist() == [["old", "new"], ["old"]]


def test_a_label_that_a_colleague_changed_is_kept_beside_ones_own():
    exp = eb.run([{"n": 1}], lambda n: n)
    exp.add_labels(exp.df[["case"]].assign(label="fail", note="it misses the point"))
    theirs = exp.to_parquet("theirs.parquet")
    exp.add_labels(exp.df[["case"]].assign(label="pass"))
    for _ in range(2):
        both = eb.read_parquet(theirs).save().df.filter(like="human").iloc[0].to_dict()
        assert both == {"human": True, "human (imported)": False, "human (imported).reason": "it misses the point"}
