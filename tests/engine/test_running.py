import asyncio
import subprocess
import sys
import threading
import time

import pytest

import evalbench as eb
from evalbench.errors import RepeatedFailure, UsageError
from tests.support.cases import echo, questions

exact = eb.scorers.exact()


def test_sync_async_and_streaming_tasks_run_side_by_side():
    async def asynchronous(question):
        return question

    def streaming(question):
        yield from question

    async def async_streaming(question):
        for letter in question:
            yield letter

    exp = eb.run(
        questions(2), [echo, asynchronous, streaming, async_streaming, lambda question: asynchronous(question)], exact
    )
    assert exp.df["variant"].tolist() == ["echo", "asynchronous", "streaming", "async_streaming", "task"] * 2
    assert exp.df["exact"].all()


def test_rows_keep_the_datas_order_when_later_ones_finish_first():
    async def task(question):
        await asyncio.sleep(0.02 * (4 - int(question[1])))
        return question

    def scorer(output):
        return int(output[1]) * 10 + 1 / (output != "q2")

    exp = eb.run(questions(4), task, {"tens": scorer, "exact": exact})
    assert exp.df["tens"].fillna(-1).tolist() == [1, 11, -1, 31]
    assert exp.df["tens.error"][2].startswith("ZeroDivisionError")
    assert exp.df["exact"].all()


def test_variants_are_interleaved_case_by_case():
    order = []
    variants = {name: lambda question, name=name: order.append(question + name) for name in "ab"}
    eb.run(questions(2), variants, concurrency=1)
    assert order == ["q0a", "q0b", "q1a", "q1b"]


def test_exactly_as_many_tasks_run_at_once_as_allowed():
    barrier, running, seen = threading.Barrier(40, timeout=20), set(), []

    def task(question):
        running.add(question)
        barrier.wait()
        seen.append(len(running))
        barrier.wait()
        running.remove(question)

    assert set(eb.run(questions(80), task, concurrency=40).df["status"]) == {"ok"}
    assert max(seen) == 40


def test_scoring_overlaps_with_generation():
    second_started = threading.Event()

    def task(question):
        if question == "q1":
            second_started.set()

    exp = eb.run(questions(2), task, {"overlapped": lambda: second_started.wait(20)}, concurrency=1)
    assert exp.df["overlapped"].all()


def test_crashing_does_not_raise_the_score():
    def crashes(question):
        return {"q0": "q0"}[question]

    exp = eb.run(questions(2), {"a": lambda question: "q0", "b": crashes}, exact)
    assert exp.summary()[["mean", "scored", "errors"]].values.tolist() == [[0.5, 2, 0], [0.5, 2, 1]]
    failed = eb.last().df.iloc[3]
    assert (failed["status"], failed["error"], failed["exact"]) == ("failed", "KeyError: 'q1'", False)
    assert "in crashes" in failed["error.traceback"]
    assert "calling.py" not in failed["error.traceback"]


def test_a_failed_trial_gets_the_worst_value():
    scorers = {
        "share": lambda: 0.8,
        "declared": eb.scorer(lambda: 2, range=(1, 5), higher_is_better=False),
        "toxic": eb.scorer(lambda: False, higher_is_better=False),
        "unbounded": lambda: 12,
        "label": lambda: "fine",
    }
    failed = eb.run(questions(2), lambda question: 1 / (question == "q0"), scorers).df.iloc[1]
    assert failed[["share", "declared", "toxic", "unbounded"]].tolist() == [0, 5, True, 0]
    assert failed[["label"]].isna().all()


@pytest.mark.parametrize("error", [SystemExit(1), asyncio.CancelledError(), StopIteration()])
def test_unusual_exceptions_fail_only_their_trial(error):
    def sync(question):
        raise error

    async def asynchronous(question):
        raise error

    assert eb.run(questions(1), [sync, asynchronous, echo]).df["status"].tolist() == ["failed", "failed", "ok"]


def test_hung_tasks_and_scorers_time_out_and_the_rest_go_on():
    release = threading.Event()

    async def stubborn(question):
        while not release.is_set():
            try:  # noqa: SIM105
                await asyncio.sleep(0.05)
            except asyncio.CancelledError:
                pass

    tasks = {"sync": lambda question: release.wait(), "async": stubborn, "fine": echo}
    df = eb.run(questions(2), tasks, {"hangs": lambda: release.wait(), "exact": exact}, timeout=0.3, concurrency=2).df
    release.set()
    assert df["status"].tolist() == ["failed", "failed", "ok"] * 2
    assert df["error"][0] == df["hangs.error"][2] == "TimeoutError: timed out after 0.3 seconds"
    assert df["exact"].tolist() == [False, False, True] * 2


def test_a_variant_that_always_raises_stops_the_run():
    calls = []

    def broken(question):
        calls.append(question)
        raise KeyError(question)

    with pytest.raises(RepeatedFailure, match="first 20 cases of 'broken'.*KeyError") as raised:
        eb.run(questions(500), [echo, broken], name="stops", concurrency=2)
    assert isinstance(raised.value.__cause__, KeyError)
    assert len(calls) < 30
    assert "not_run" not in set(eb.run(questions(500), [echo, broken], name="stops", resume=True).df["status"])


def test_fast_failures_do_not_stop_a_run_whose_slow_trials_succeed():
    async def task(question):
        if question != "q3":
            raise ValueError
        await asyncio.sleep(0.2)

    assert (eb.run(questions(100), task).df["status"] == "failed").sum() == 99


def test_user_code_is_never_cached(tmp_path):
    def task(question):
        return (tmp_path / "prompt.txt").read_text()

    for text in ("old", "new"):
        (tmp_path / "prompt.txt").write_text(text)
        assert eb.run(questions(1), task).df["output"][0] == text


def test_logged_scores_and_outputs():
    def task(question):
        eb.log_output("context", [question])
        eb.log_score("found", True, "one document")
        return 1 / (question == "q0")

    df = eb.run(questions(2), task, {"documents": lambda logged: len(logged["context"])}).df
    assert df["output.context"].tolist() == [["q0"], ["q1"]]
    assert df["found"].tolist() == [True, False]
    assert (df["found.reason"][0], df["documents"][0]) == ("one document", 1)
    assert task("q0") == 1


def test_latency_is_the_tasks_own_time():
    df = eb.run(questions(6), lambda question: time.sleep(0.05), lambda: time.sleep(0.3), concurrency=1).df
    assert df["latency"].min() >= 0.05
    assert df["latency"].median() < 0.3


def test_run_keeps_one_loop_and_arun_uses_the_callers():
    async def loop_id(question):
        return id(asyncio.get_running_loop())

    async def main():
        blocking, awaited = eb.run(questions(1), loop_id), await eb.arun(questions(1), loop_id)
        return blocking.df["output"][0], awaited.df["output"][0], await loop_id("")

    blocking, awaited, own = asyncio.run(main())
    assert blocking == eb.run(questions(1), loop_id).df["output"][0]
    assert awaited == own != blocking


def test_run_inside_an_async_task_is_an_error_and_not_a_deadlock():
    async def nested(question):
        with pytest.raises(UsageError, match="Await arun"):
            eb.run(questions(1), echo)

    assert eb.run(questions(1), nested).df["status"][0] == "ok"


def test_cancelling_arun_saves_what_was_done():
    async def main():
        async def task(question):
            if question == "q5":
                running.cancel()
            await asyncio.sleep(0.01)

        running = asyncio.create_task(eb.arun(questions(50), task, concurrency=1))
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert eb.last().df["status"].value_counts().to_dict() == {"not_run": 44, "ok": 6}


def test_an_experiment_records_what_was_run(server):
    prompt = eb.Prompt("{{ question }}", system="Be brief.", model=server.model(api_key="s3cret-s3cret"), temperature=0)
    eb.run(questions(1), {"prompt": prompt, "def": echo, "a": lambda question: 1, "b": lambda question: 2})
    variants = eb.last().variants
    assert variants["source"].tolist() == [
        "[system]\nBe brief.\n\n[user]\n{{ question }}",
        "def echo(question):\n    return question",
        "lambda question: 1",
        "lambda question: 2",
    ]
    assert variants["parameters"][0] == {"model": "test-model", "base_url": server.url, "temperature": 0}


def test_importing_loads_little_and_changes_nothing():
    code = (
        "import sys, asyncio, threading; before = asyncio.run, threading.Thread.start; import evalbench as eb; "
        "eb.run, eb.Prompt, eb.scorers.exact(), eb.step; assert 'evalbench.engine.runner' in sys.modules; "
        "assert (asyncio.run, threading.Thread.start) == before and threading.active_count() == 1; "
        "print({'openai', 'scipy', 'jinja2', 'datasets', 'pydantic', 'altair', 'IPython', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
