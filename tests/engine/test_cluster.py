"""A real LocalCluster of processes."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from distributed import Client, LocalCluster

import evalbench as eb
from evalbench.errors import ClusterError, UsageError
from tests.support.cases import questions

pytestmark = pytest.mark.slow

OPTIONS = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(**OPTIONS) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_results_equal_a_local_runs_and_the_cache_is_the_callers(client, server):
    model = server.model(price=(1, 1))
    prompt = eb.Prompt("{{ question }}!", model=model)

    def task(suffix, question):
        eb.log_score("length", len(question))
        eb.log_output("pid", os.getpid())
        eb.agents.log_tool_call("search")
        return prompt(question=question) + suffix if question != "q3" else 1 / 0

    async def judge(output):
        return eb.Score(await eb.achat(output, model=model) == output, "asked")

    arguments = (questions(6), partial(task, "?"), [judge, eb.scorers.contains()])
    remote, again, local = (eb.run(*arguments, executor=executor) for executor in (client, client, None))
    assert len(server.seen) == 10
    same = remote.df.columns.difference(["latency", "latency.wait", "cached", "output.pid", "error.traceback"])
    assert remote.df[same].equals(local.df[same])
    assert (remote.usage()["spent"].sum(), again.usage()["spent"].sum()) == (pytest.approx(150e-6), 0)
    assert os.getpid() not in set(remote.df["output.pid"])
    assert "in task" in remote.df["error.traceback"][3]


def test_the_caller_keeps_the_concurrency_limit_the_timeout_and_the_budget(client, server):
    model = server.model(price=(1e5, 0))
    server.respond = lambda request: asyncio.sleep(0.05, "done")
    eb.run(questions(20), lambda question: eb.chat(question, model=model), executor=client, concurrency=1, budget=5)
    assert (server.most_in_flight, len(server.seen)) == (1, 5)
    stalled = eb.run(questions(1), lambda: threading.Event().wait(60), executor=client, timeout=0.2).df
    assert stalled["error"][0] == "TimeoutError: timed out after 0.2 seconds"


def test_waiting_for_a_worker_is_no_latency(client):
    def task():
        with eb.step("work"):
            time.sleep(0.2)

    exp = eb.run(questions(16), task, executor=client)
    spans = exp.spans
    waited = (spans["start"] - spans["start"].min()).dt.total_seconds()
    assert (exp.df["latency"] - spans["seconds"])[waited.idxmax()] < waited.max()


def test_spans_nest_on_a_worker_and_across_its_threads(client, server):
    model = server.model()

    def task(question):
        with eb.step("outer"), ThreadPoolExecutor() as pool:
            return pool.submit(eb.chat, question, model=model).result()

    spans = eb.run(questions(1), task, executor=client).spans
    assert spans[["span", "kind"]].values.tolist() == [[1, "step"], [2, "model"]]
    assert (spans["parent"][1], spans["output"][1].text) == (1, "q0")


def test_nothing_is_lost_when_a_worker_is_killed(client, tmp_path):
    def task(question):
        if question == "q10" and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return question

    assert eb.run(questions(30), task, eb.scorers.exact(), executor=client).df["exact"].sum() == 30
    assert (tmp_path / "killed").exists()


def test_functions_from_a_notebook(client, kernel):
    cell = kernel.run(f"""
import evalbench as eb, distributed
def shout(text): return text.upper()
def task(question): return shout(question)
with distributed.Client("{client.scheduler.address}") as client:
    print(eb.run([{{"question": "hi"}}], task, lambda output: output, executor=client).df["score"][0])
""")
    assert cell.text == "HI\n"


def test_a_client_that_stops_answering_does_not_hold_up_the_end(client, monkeypatch):
    answer = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(client, "cancel", lambda futures: answer.wait())
        try:
            assert eb.run(questions(1), lambda: "done", executor=client).df["output"][0] == "done"
        finally:
            answer.set()


def test_what_cannot_be_sent_is_refused_and_a_lost_cluster_stops_the_run(client):
    lock = threading.Lock()
    with pytest.raises(UsageError, match="cannot be sent to a worker"):
        eb.run(questions(1), lambda: lock.locked(), executor=client)
    leaving = Client(client.scheduler.address, set_as_default=False)
    threading.Timer(1, leaving.close).start()
    with pytest.raises(ClusterError):
        eb.run(questions(400), lambda: time.sleep(0.1), executor=leaving)
    assert set(eb.last().df["status"]) <= {"ok", "not_run"}
