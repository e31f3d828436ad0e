import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import evalbench as eb
from tests.support.cases import questions
from tests.support.server import completion, refusal, tool_call


def tree(exp, case=0):
    """Each span of one case's trial as the path of names that leads to it."""
    spans = exp.spans[exp.spans["case"] == exp.df["case"][case]]
    paths = {}
    for span in spans.astype({"parent": object}).itertuples():
        paths[span.span] = f"{paths[span.parent]}/{span.name}" if span.parent in paths else span.name
    return sorted(paths.values())


def test_steps_calls_and_logs_nest_with_true_times_and_outlive_the_process(server):
    @eb.step("rerank")
    def rerank(documents, top=1, api_key="hush-hush"):
        return documents[:top]

    def task(question):
        with eb.step("retrieve", input=question) as retrieval:
            eb.agents.log_tool_call("search", {"q": question}, ["a", "b"])
            retrieval.output = rerank(["a", "b"], api_key="hush-hush")
            eb.log_output("context", retrieval.output)
        return eb.chat(question, model=server.model(price=(1, 1)))

    exp = eb.run(questions(1), task)
    assert tree(exp) == ["retrieve", "retrieve/context", "retrieve/rerank", "retrieve/search", "test-model"]
    spans = exp.spans.set_index("name")
    assert spans.loc["rerank", ["input", "output"]].tolist() == [
        {"documents": ["a", "b"], "api_key": "[redacted]"},
        ["a"],
    ]
    assert spans["start"]["retrieve"] <= spans["start"]["rerank"] <= spans["end"]["rerank"] <= spans["end"]["retrieve"]
    assert spans["end"]["retrieve"] <= spans["start"]["test-model"] < spans["end"]["test-model"]
    assert spans["cost"].sum() == exp.df["cost"][0] == pytest.approx(15e-6)
    assert [message.text for message in spans["input"]["test-model"]] == ["q0"]
    assert eb.last().spans.equals(exp.spans)
    assert eb.read_parquet(exp.to_parquet("a.parquet")).spans.equals(exp.spans)


def test_concurrent_trials_keep_their_own_spans_across_threads_and_async_tasks(server):
    shared_pool = ThreadPoolExecutor(2)

    def work(name):
        with eb.step(name):
            eb.chat(name, model=server.model())

    async def branch(name):
        async with eb.step(name):
            await eb.achat(name, model=server.model())

    async def task(question):
        with eb.step("outer"):
            await asyncio.gather(branch(f"{question} a"), branch(f"{question} b"))
            await asyncio.get_running_loop().run_in_executor(shared_pool, work, f"{question} pool")
            (thread := threading.Thread(target=work, args=[f"{question} thread"])).start()
            await asyncio.to_thread(thread.join)

    exp = eb.run(questions(20), task)
    for case in range(20):
        steps = [f"outer/q{case} {name}" for name in ("a", "b", "pool", "thread")]
        assert tree(exp, case) == sorted(["outer", *steps, *(f"{step}/test-model" for step in steps)])


def test_a_decorated_generator_covers_its_own_work_and_not_its_readers():
    @eb.step("stream")
    def stream():
        for piece in "ab":
            eb.log_output(f"made {piece}", 1)
            yield piece

    @eb.step("astream")
    async def astream():
        yield "c"

    async def task():
        for piece in [*stream(), *[piece async for piece in astream()]]:
            eb.log_output(f"read {piece}", 1)
        for _ in stream():
            eb.log_output("between", 1)
            break

    exp = eb.run(questions(1), task)
    assert {"astream", "between", "read a", "stream/made a", "stream/made b"} <= set(tree(exp))
    assert exp.spans["output"][0] == ["a", "b"]
    assert exp.spans["error"].isna().all()


def test_errors_and_unfinished_steps_are_on_record(server):
    server.respond = lambda request: refusal(400, "maximum context length exceeded")

    def crashes():
        with eb.step("ask"):
            eb.chat("hi", model=server.model())

    async def hangs():
        with eb.step("wait"):
            await asyncio.Event().wait()

    assert eb.run(questions(1), crashes).spans["error"].str.contains("context length").tolist() == [True, True]
    [span] = eb.run(questions(1), hangs, timeout=0.1).spans.to_dict("records")
    assert (span["name"], span["end"] > span["start"], isinstance(span["error"], str)) == ("wait", True, True)


def test_a_step_changes_nothing_outside_a_run_and_records_values_as_they_were():
    @eb.step("grow")
    def grow(items):
        items.append(items)
        return len(items)

    assert grow([]) == 1
    assert eb.run(questions(1), lambda: grow([7])).spans["input"][0] == {"items": [7]}
    with pytest.raises(eb.errors.UsageError, match="needs a name"):
        eb.step(grow)


def test_a_scorer_gets_the_trace_unless_the_data_has_a_column_of_that_name():
    def task():
        with eb.step("plan") as plan:
            plan.output = "go"

    def planned(trace):
        return trace if isinstance(trace, str) else f"{trace[0].kind} {trace[0].output}"

    eb.run(questions(1), task)
    assert eb.last().score(planned).df["planned"][0] == "step go"
    assert eb.run([{"trace": "mine"}], task, planned).df["planned"][0] == "mine"


def test_a_tool_call_that_a_model_asked_for_and_the_task_logged_is_one_call(server):
    calls = [tool_call("add", {"a": 1}, "one"), tool_call("add", {"a": 2}, "two")]
    server.respond = lambda request: completion(None, tool_calls=calls)

    def task():
        for call in reversed(eb.chat("sum", model=server.model(), tools=[]).tool_calls):
            eb.agents.log_tool_call(call.name, call.arguments, call.arguments["a"] * 10)
        eb.agents.log_tool_call("add", {"a": 1}, "again")

    made = eb.run(questions(1), task).df["tool_calls"][0]
    assert [(call["id"], call["result"]) for call in made] == [("one", 10), ("two", 20), (None, "again")]


def test_what_an_agent_only_reports_gets_no_time(server):
    server.respond = lambda request: {"response": "hi", "steps": [{"tool": "search"}], "tokens": 5}
    spans = eb.run(questions(1), eb.agents.http(server.url)).spans
    assert spans["kind"].tolist() == ["step", "tool", "model"]
    assert spans["start"].notna().tolist() == spans["seconds"].notna().tolist() == [True, False, False]


def test_an_image_is_stored_once_however_many_turns_trials_and_runs_send_it(server):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 2**18}}
    server.respond = lambda request: "go on"

    def task(picture):
        messages = [{"role": "user", "content": [picture]}]
        for _ in range(25):
            with eb.step("turn", input=messages):
                messages += [eb.chat(messages, model=server.model()).message, {"role": "user", "content": "and?"}]

    for _ in range(2):
        exp = eb.run([{"picture": image}], task, repeats=2)
    assert exp.df["status"].tolist() == ["ok", "ok"]
    assert eb.last() == exp
    with closing(sqlite3.connect("store/evalbench.db")) as store:
        assert sum(line.count("QUJD") for line in store.iterdump()) == 2**18
        for id in eb.history()["id"]:
            eb.delete_experiment(id)
        assert not any("QUJD" in line for line in store.iterdump())


@pytest.mark.parametrize(
    ("make", "described"),
    [
        (lambda: np.broadcast_to(0.5, (10**6, 10**6)), "ndarray of shape (1000000, 1000000)"),  # No copy would fit.
        (lambda: [[0.5] * 384] * 5000, "list of length 5,000"),
        (lambda: pd.DataFrame({"text": ["x" * 10**6] * 3}), "DataFrame of shape (3, 1)"),
        (lambda: {"inner": {"ids": range(10**12)}}, "dict of length 1"),
        (lambda: 10**5000, "int"),
    ],
)
def test_a_step_describes_a_huge_value_and_keeps_the_rest(make, described):
    @eb.step("search")
    def search(index, question):
        return [index]

    exp = eb.run(questions(1), lambda question: search(make(), question) and "Paris")
    assert exp.df["output"].tolist() == ["Paris"]
    assert exp.spans["input"][0] == {"index": f"<{described}, too large to save>", "question": "q0"}
    assert exp.spans["output"][0] == "<list of length 1, too large to save>"


def test_spans_that_are_too_large_together_cost_no_output_or_score():
    def task(question):
        eb.log_output("small", question)
        for number in range(34):
            with eb.step("read", input=number) as reading:
                reading.output = f"{number:4}" * 2**18
        return "Paris"

    eb.run(questions(1), task, {"read": lambda trace: len(trace[-1].output)})
    exp = eb.last()
    assert exp.df.loc[0, ["status", "output", "read", "output.small"]].tolist() == ["ok", "Paris", 2**20, "q0"]
    assert exp.spans.iloc[-1][["input", "output"]].tolist() == [33, "<str of length 1,048,576, too large to save>"]


def test_a_step_saves_no_credential_and_its_function_gets_them_all():
    secret, ordinary = "hush0hush1hush2hush3", {"Turkey": "Ankara", "author": "Jo", "eos_token": "</s>", "key": "C"}

    @eb.step("fetch")
    def fetch(headers, auth, **others):
        return {"access_token": secret, "got": headers["Authorization"] == auth[1] == secret}

    def task():
        config = make_dataclass("Config", ["api_key", "github_token"])(secret, secret)
        others = {"config": [config], "pairs": [(b"X-Api-Key", secret)], "client": SimpleNamespace(api_key=secret)}
        return fetch({"Authorization": secret, "Cookie": secret}, ("jo", secret), data=ordinary, **others)["got"]

    exp = eb.run(questions(1), task)
    assert exp.df["output"].tolist() == [True]
    assert "hush" not in str(eb.last().spans.to_numpy().tolist())
    assert exp.spans["input"][0]["data"] == ordinary


def test_a_key_in_an_address_is_not_recorded():
    get = eb.step("get")(lambda url: len(url))
    exp = eb.run(questions(1), lambda: get("https://search.test/?q=cats&api_key=0123456789abcdef"))
    assert (exp.df["output"][0], exp.spans["input"][0]["url"]) == (52, "https://search.test/?q=cats&api_key=[redacted]")
