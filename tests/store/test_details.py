"""Experiments whose outputs do not fit in memory. The allowance is made small, so that the tests can be."""

import shutil
import tracemalloc

import pandas as pd
import pytest
from PIL import Image

import evalbench as eb
from evalbench.sharing import parquet
from evalbench.store import details
from tests.support.cases import questions

TIMES = ["latency", "latency.wait"]


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr(details, "BYTES_REMEMBERED", 0)
    monkeypatch.setattr(parquet, "_ROWS_PER_GROUP", 3)


def varied(question):
    """Only its later cases have other types, media, spans, logged values and errors."""
    number = int(question[1:])
    if number == 7:
        eb.log_output("context", ["a", "b"])
    if number == 8:
        with eb.step("search", input=question) as step:
            step.output = "x" * 20_000
    if number == 9:
        raise KeyError(question)
    return {10: {"city": (1, 2.5)}, 11: Image.new("RGB", (4, 4))}.get(number, question if number % 2 else "")


@pytest.mark.slow
def test_no_step_holds_the_outputs(monkeypatch):
    monkeypatch.setattr(details, "BYTES_REMEMBERED", 2**20)
    monkeypatch.setattr(parquet, "_BYTES_PER_GROUP", 2**20)
    monkeypatch.setattr("evalbench.store.importing._BYTES_SAVED_TOGETHER", 2**20)

    def job(size):
        tasks = {name: lambda question: f"{question} " * (size // 5) for name in "ab"}
        exp = eb.run(questions(200), tasks, lambda output: output[1] == "1", concurrency=2)
        exp.score(long=lambda output: len(output) > 1000, concurrency=2)
        for one in (exp, eb.last(), eb.read_parquet(exp.to_parquet("a.parquet"))):
            one.diagnose(), one._repr_html_()
        return one

    job(10)  # For the imports.
    tracemalloc.start()
    try:
        reread, (_, peak) = job(100_000), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < reread.df["output"].str.len().sum() / 2


def test_results_are_those_of_an_experiment_in_memory(request):
    def results():
        exp = eb.run(questions(12), varied, eb.scorers.exact())
        reread = eb.read_parquet(exp.to_parquet("a.parquet"))
        assert reread == exp == eb.last()
        flat = pd.read_parquet("a.parquet").drop(columns=[*TIMES, "_evalbench"], errors="ignore")
        return [exp.df.drop(columns=[*TIMES, "error.traceback"], errors="ignore"), flat, reread.diagnose().df]

    in_memory = results()
    request.getfixturevalue("no_room")
    for ours, expected in zip(results(), in_memory, strict=True):
        pd.testing.assert_frame_equal(ours, expected)


def test_an_output_that_cannot_be_saved_stays_for_later_scorers(no_room):
    class Answer:
        is_right = True

    exp = eb.run(questions(3), lambda: Answer()).score(right=lambda output: output.is_right)
    assert exp.df["right"].tolist() == [True] * 3


def test_a_scorer_sees_a_key_that_leaked_and_nothing_after_it_does(no_room, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", key := "k3y-0123456789-abcdef")
    exp = eb.run(questions(3), lambda: f"It is {key}", {"leaks": lambda output: key in output})
    assert exp.df[["output", "leaks"]].values.tolist() == [["It is [redacted]", True]] * 3


def test_a_key_that_is_learnt_later_stays_out_of_exports(no_room, monkeypatch):
    key = "k3y-0123456789-ghijkl"
    exp = eb.run(questions(3), lambda: f"It is {key}")
    monkeypatch.setenv("SERVICE_API_KEY", key)
    assert key not in exp.to_html("a.html").read_text("utf-8")
    assert set(pd.read_parquet(exp.to_parquet("a.parquet"))["output"]) == {"It is [redacted]"}


@pytest.mark.parametrize("room", [0, 2**20])
def test_a_deleted_experiment_goes_on_working(room, monkeypatch):
    monkeypatch.setattr(details, "BYTES_REMEMBERED", room)
    cases = [row | {"picture": Image.new("L", (2, 2))} for row in questions(12)]
    before = eb.run(cases, varied).to_parquet("a.parquet")
    eb.delete_experiment(exp := eb.last())
    assert exp == eb.read_parquet(before)


def test_a_file_can_change_after_it_was_read(no_room):
    exp = eb.run(questions(12), varied)
    reread = eb.read_parquet(exp.to_parquet("a.parquet"))
    eb.run(questions(2), lambda: "other").to_parquet("a.parquet")
    assert reread == exp


def test_outputs_keep_their_trials_in_a_store_that_numbers_them_anew(no_room, tmp_path):
    eb.run(questions(5), lambda: "earlier")
    exp = eb.run(questions(6), lambda question: question)
    exp.add_labels(exp.df[["case"]].assign(label=["pass", "fail"] * 3))
    shutil.rmtree(tmp_path / "store")
    exp.score(eb.scorers.exact())
    assert eb.last().df[["exact", "human"]].values.tolist() == [[True, True], [True, False]] * 3
