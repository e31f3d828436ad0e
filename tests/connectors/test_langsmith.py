"""The real SDK against a loopback stand-in."""

import gzip
import math
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID, uuid5

import pytest

import evalbench as eb
from evalbench.errors import ServiceError
from tests.support.cases import echo, questions, scored
from tests.support.langsmith import KEY, Refused, now
from tests.support.server import completion, tool_call


def feedback_of(smith, key):
    return [one for one in smith.feedback.values() if one["key"] == key]


def test_everything_about_a_trial_arrives(smith, server, monkeypatch):
    for name, value in {"TRACING_SAMPLING_RATE": "0", "HIDE_INPUTS": "true", "TEAM": "from-the-environment"}.items():
        monkeypatch.setenv(f"LANGSMITH_{name}", value)
    server.respond = lambda request: completion("q0", tool_calls=[tool_call("search", {"q": 1})])
    variants = {"model": eb.Prompt("{{ question }}", model=server.model(price=(1, 1))), "broken": lambda: 1 / 0}
    scorers = {"exact": eb.scorers.exact(), "tone": lambda: eb.Score("rude", "shouts", {"correction": "Please."})}
    receipt = eb.run(questions(2), variants, scorers, repeats=2).to_langsmith()

    [dataset] = smith.datasets
    assert [(one["inputs"], one["outputs"]) for one in smith.examples.values()] == [
        ({"question": q}, {"expected": q}) for q in ("q0", "q1")
    ]
    assert [project["reference_dataset_id"] for project in smith.projects.values()] == [dataset, dataset]
    assert receipt.url.endswith(f"/datasets/{dataset}/compare?selectedSessions={','.join(smith.projects)}")
    assert Counter(Counter(run["reference_example_id"] for run in smith.roots).values()) == {4: 2}
    assert Counter(run["run_type"] for run in smith.runs.values()) == {"chain": 8, "llm": 4, "tool": 4}
    root, model, tool = list(smith.runs.values())[:3]
    assert (root["inputs"], root["outputs"], tool["inputs"]) == ({"question": "q0"}, {"output": "q0"}, {"q": 1})
    assert model["extra"]["metadata"]["usage_metadata"] == {
        "input_tokens": 10,
        "output_tokens": 5,
        "total_tokens": 15,
        "total_cost": 15e-6,
    }
    assert len(smith.visible) == 8
    assert "ZeroDivisionError" in smith.roots[-1]["error"]
    assert Counter(one["score"] for one in feedback_of(smith, "exact")) == {True: 2, False: 6}
    assert {(one["value"], one["comment"], one["correction"]["output"]) for one in feedback_of(smith, "tone")} == {
        ("rude", "shouts", "Please.")
    }
    assert not any(one["extend_trace_retention"] for one in smith.feedback.values())
    assert "from-the-environment" not in str([seen.body for seen in smith.server.seen])


def test_no_run_starts_before_its_parent(smith):
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(eb.span_processor())
    tracer = provider.get_tracer("another clock")

    def task():
        with tracer.start_as_current_span("outer", start_time=time.time_ns() - 10**9):
            tracer.start_span("inner", start_time=time.time_ns() - 2 * 10**9).end()

    eb.run(questions(1), task).to_langsmith()
    root, outer, inner = smith.runs.values()
    assert (outer["parent_run_id"], inner["parent_run_id"]) == (root["id"], outer["id"])
    assert root["start_time"] == outer["start_time"] == inner["start_time"]


def test_exporting_again_sends_only_what_changed(smith):
    exp = eb.run(questions(3), echo, {"kept": lambda: 1, "changed": lambda: eb.Score(0, "old"), "dropped": lambda: 1})
    exp.to_langsmith()
    again = exp.to_langsmith()
    assert (again.runs, again.scores) == (0, 0)
    assert exp.score(added=lambda: 1, changed=lambda: 0.5, dropped=lambda: None).to_langsmith().scores == 9
    assert Counter((one["key"], one["score"], one.get("comment") or "") for one in smith.feedback.values()) == {
        ("kept", 1, ""): 3,
        ("changed", 0.5, ""): 3,
        ("added", 1, ""): 3,
    }
    assert (len(smith.examples), len(smith.projects), len(smith.runs)) == (3, 1, 3)


def test_another_machine_fills_the_holes_and_duplicates_nothing(smith, monkeypatch):
    exp = eb.run(questions(5), echo, eb.scorers.exact())
    exp.to_langsmith()
    del smith.runs[smith.roots[2]["id"]]
    monkeypatch.setenv("EVALBENCH_HOME", "elsewhere")
    eb.read_parquet(exp.to_parquet("a.parquet")).to_langsmith()
    assert (len(smith.examples), len(smith.runs), len(smith.feedback)) == (5, 5, 5)


@pytest.mark.slow
def test_1000_trials_arrive_whole_after_a_cut_connection(smith):
    def cut(request):
        if len(smith.runs) >= 500 and request.path == "/runs/batch":
            request.raw.transport.close()
            raise Refused(500, "never seen")

    exp = eb.run(questions(500), [echo, str.upper], eb.scorers.exact())
    smith.intercept = cut
    with pytest.raises(ServiceError, match="Sent 500 runs and 500 scores. Export again"):
        exp.to_langsmith()
    smith.intercept = lambda request: None
    assert exp.to_langsmith().runs == 500
    assert (len(smith.examples), len(smith.runs), len(smith.feedback)) == (500, 1000, 1000)
    assert len(smith.requests("POST", "/feedback")) == 1000


@pytest.mark.parametrize(
    ("path", "refusal", "message"),
    [
        ("/runs/batch", (422, "payload is malformed"), "payload is malformed.*Sent 0 runs"),
        ("/runs/batch", (401, "Invalid token"), "refused the key"),
        (
            "/runs/batch",
            (429, "Monthly unique traces usage limit exceeded", {"Retry-After": "0"}),
            "Monthly unique traces",
        ),
        ("/runs/batch", (403, "Forbidden"), "refused the key"),
        ("/runs/batch", (307, "", {"Location": "http://127.0.0.1:1/runs"}), "redirects to"),
        ("/feedback", (422, "case 401 is odd"), "^(?!.*refused the key).*case 401"),
        ("/feedback", (422, "score is odd"), "score is odd.*Sent 2 runs and 0 scores"),
    ],
)
def test_a_refusal_is_never_swallowed(smith, monkeypatch, path, refusal, message):
    monkeypatch.setattr("evalbench.connectors.langsmith.client.PAUSES", [0])

    def refuse(request):
        if request.path == path:
            raise Refused(*refusal)

    smith.intercept = refuse
    with pytest.raises(ServiceError, match=message):
        eb.run(questions(2), echo, eb.scorers.exact()).to_langsmith()


def test_a_key_that_is_set_late_works(smith, monkeypatch):
    exp = eb.run(questions(1), echo)
    for key, message in (("", "needs a key"), ("wrong-key", "refused the key")):
        monkeypatch.setenv("LANGSMITH_API_KEY", key)
        with pytest.raises(ServiceError, match=message):
            exp.to_langsmith()
    monkeypatch.setenv("LANGSMITH_API_KEY", KEY)
    assert exp.to_langsmith().runs == 1


def test_throttling_and_runs_that_are_not_readable_yet_are_outlasted(smith):
    def throttle(request):
        if request.method == "POST" and len(smith.requests("POST", request.path)) in (1, 3):
            raise Refused(404 if request.path == "/feedback" else 429, "later", {"Retry-After": "0"})

    smith.intercept = throttle
    eb.run(questions(3), echo, eb.scorers.exact()).to_langsmith()
    assert (len(smith.runs), len(smith.feedback)) == (3, 3)


def test_old_experiments_and_awkward_values(smith, monkeypatch):
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: 1_700_000_000)
        exp = scored(a=[math.nan, 1e9, 0.00004, 1 / 3], columns={"odd": [math.inf, "\ud83d", 2**70, {1: b"x"}]})
    exp.to_langsmith()
    sent = sorted((one.get("score") or 0, one.get("value") or 0) for one in smith.feedback.values())
    assert sent == [(0, 0.00004), (0, 1e9), (0.3333, 0)]
    assert [run["extra"]["metadata"]["started"][:10] for run in smith.roots] == ["2023-11-14"] * 4


def test_columns_limits_what_leaves(smith, server):
    server.respond = lambda request: "fine"
    data = [{"question": "q", "customer": "PRIVATE", "expected": "PRIVATE"}]
    eb.run(data, eb.Prompt("{{ customer }}", model=server.model()), eb.scorers.exact()).to_langsmith(
        columns=["question"]
    )
    assert "PRIVATE" not in str([seen.body for seen in smith.server.seen])
    assert smith.roots[0]["inputs"] == {"question": "q"}


def test_a_deleted_example_comes_back_under_another_id(smith):
    eb.run(questions(3), echo, name="a").to_langsmith()
    smith.deleted_examples.add(smith.examples.popitem()[0])
    for _ in range(2):
        eb.run(questions(4), echo, name="a").to_langsmith()
    assert sorted(one["inputs"]["question"] for one in smith.examples.values()) == ["q0", "q1", "q2", "q3"]


def test_a_dataset_survives_the_round_trip_and_is_exported_onto(smith):
    rows = [{"question": "007", "tags": [n // 2, {"a": None}], "answer": f"é{n // 2}"} for n in range(250)]
    eb.run(rows, lambda: "x", expected="answer").to_langsmith(dataset="golden set")
    data = eb.load("langsmith://datasets/golden set")
    assert data.drop(columns="langsmith.example_id").to_dict("records") == rows
    exp = eb.run(data.tail(3), lambda inputs: sorted(inputs), expected="answer", name="again")
    exp.to_langsmith()
    assert exp.df["output"][0] == ["question", "tags"]
    assert (len(smith.datasets), len(smith.examples)) == (1, 250)
    assert [run["reference_example_id"] for run in smith.roots[-3:]] == list(smith.examples)[-3:]


def test_a_split_and_a_version(smith):
    dataset = smith.add(smith.datasets, name="d")["id"]
    for text, split, versions in (("a", "test", ["v1"]), ("b", "test", []), ("c", "train", ["v1"])):
        fields = {"inputs": {"text": text}, "outputs": {"text": "out"}, "metadata": {"topic": "t"}}
        smith.add(smith.examples, dataset_id=dataset, split=split, versions=versions, **fields)
    data = eb.load("langsmith://datasets/d", split="test", version="v1")
    assert data.iloc[:, :3].to_dict("records") == [{"text": "a", "outputs.text": "out", "topic": "t"}]


def test_production_traffic_is_scored_and_written_back_once(smith):
    project = smith.add(smith.projects, name="live", reference_dataset_id=None)["id"]
    for n in range(260):
        traffic = {"inputs": {"question": f"q{n}"}, "outputs": {"answer": f"a{n}"}, "start_time": now()}
        smith.add(
            smith.runs,
            session_id=project,
            name=["chat", "other"][n % 2],
            status="SUCCESS" if n else "PENDING",
            **traffic,
        )
    data = eb.load("langsmith://projects/live", filter="name:chat", limit=120)
    assert data[["question", "output"]].values.tolist()[::119] == [["q2", "a2"], ["q240", "a240"]]
    smith.add(smith.feedback, run_id=data["langsmith.run_id"][0], trace_id=None, key="short", score=0)
    for sent in (119, 0):
        assert (
            eb.run(data, eb.recorded("output"), {"short": lambda output: len(output) < 4}).to_langsmith().scores == sent
        )
    assert (len(smith.feedback), smith.datasets) == (120, {})
    assert len(eb.load("langsmith://projects/live", filter="name:chat", unscored="short")) == 9


def test_the_span_tree_arrives_with_its_times_messages_and_tokens(smith, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}}
    usage["completion_tokens_details"] = {"reasoning_tokens": 3}
    asking = completion(None, tool_calls=[tool_call("search", {"q": 1})], reasoning_content="Hm.", usage=usage)
    server.respond = lambda request: asking if len(request.body["messages"]) == 1 else "done"

    def agent(question):
        messages = [{"role": "user", "content": question}]
        with eb.step("plan"):
            messages.append(eb.chat(messages, model=server.model()).message)
        return eb.chat(
            [*messages, {"role": "tool", "tool_call_id": "call_1", "content": "found"}], model=server.model()
        )

    eb.run(questions(1), agent)
    exp = eb.run(questions(1), agent)
    exp.to_langsmith()
    root, plan, first, tool, second = sorted(smith.runs.values(), key=lambda run: run["dotted_order"])
    assert [run["parent_run_id"] for run in (plan, first, tool, second)] == [root["id"], *[plan["id"]] * 2, root["id"]]
    for run, span in zip((plan, first, second), exp.spans.query("kind != 'tool'").itertuples(), strict=True):
        for sent, real in ((run["start_time"], span.start), (run["end_time"], span.end)):
            assert abs(datetime.fromisoformat(sent) - real) < timedelta(microseconds=2)
    reply = {"role": "assistant", "content": [{"type": "reasoning", "reasoning": "Hm."}]}
    reply["tool_calls"] = [tool_call("search", {"q": 1})]
    assert first["outputs"]["choices"][0]["message"] == reply
    assert second["inputs"]["messages"][1]["tool_calls"] == reply["tool_calls"]
    assert second["inputs"]["messages"][2] == {"role": "tool", "tool_call_id": "call_1", "content": "found"}
    metadata = first["extra"]["metadata"]
    assert (metadata["cached"], "times_recorded" in metadata) == (True, False)
    assert metadata["usage_metadata"]["input_token_details"]["cache_read"] == 4
    assert metadata["usage_metadata"]["output_token_details"] == {"reasoning": 3}


def test_spans_with_no_times_are_marked_and_keep_their_order(smith, server):
    names = [f"tool {n}" for n in range(12)]
    server.respond = lambda request: {"response": "ok", "steps": [{"tool": name} for name in names]}
    eb.run(questions(1), eb.agents.http(server.url)).to_langsmith()
    _root, _turn, *tools = sorted(smith.runs.values(), key=lambda run: run["dotted_order"])
    assert [(run["name"], run["extra"]["metadata"]["times_recorded"]) for run in tools] == [(n, False) for n in names]


def scores_on_show(smith):
    """Each scored run's output, with its example's expected answer and its score."""
    runs = {run["id"]: run for run in smith.visible}
    return sorted(
        (run["outputs"]["output"], smith.examples[run["reference_example_id"]]["outputs"]["expected"], one["score"])
        for one in feedback_of(smith, "exact")
        for run in [runs[one["run_id"]]]
    )


def test_scores_stay_on_their_runs_as_an_experiment_grows(smith):
    def export(*rows):
        data = [dict(zip(("id", "question", "expected"), row, strict=True)) for row in rows]
        return eb.run(data, echo, eb.scorers.exact(), id="id", name="grown", resume=True).to_langsmith().runs

    assert export("1aa", "2bx", "3cc", "4dx", "5ee") == 5
    assert export("6ff", "5ee", "4dd", "3gc", "2bx") == 3  # One added, one corrected and one edited.
    expected = [("b", "x", False), ("d", "d", True), ("e", "e", True), ("f", "f", True), ("g", "c", False)]
    assert scores_on_show(smith) == expected
    assert export("1aa", "6ff", "5ee", "4dd", "3gc", "2bx") == 0
    assert scores_on_show(smith) == [("a", "a", True), *expected]


def test_what_the_released_version_exported_is_not_sent_again(smith):
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1.larger.db.gz"
    Path("store").mkdir()
    Path("store/evalbench.db").write_bytes(gzip.decompress(fixture.read_bytes()))
    dataset = smith.add(smith.datasets, name="finished")["id"]
    with closing(sqlite3.connect("store/evalbench.db")) as store, store:
        [(key, id)] = store.execute("SELECT key, id FROM experiments WHERE name = 'finished'")
        names = [f"finished: {variant} ({uuid5(UUID(dataset), id).hex[:8]})" for variant in ("prompt", "agent")]
        projects = [smith.add(smith.projects, name=name, reference_dataset_id=dataset)["id"] for name in names]
        for number, started in store.execute("SELECT id, started FROM trials WHERE experiment = ?", [key]).fetchall():
            case, variant, repeat = number % 2**32 // 4, number % 4 // 2, number % 2
            run = str(uuid5(UUID(projects[variant]), f"{case} {repeat}"))
            start = datetime.fromtimestamp(started, UTC) + timedelta(hours=12 * (case % 3))
            store.execute("INSERT INTO exports VALUES (?, ?, ?)", [projects[variant], run, start.isoformat()])
            smith.add(smith.runs, id=run, session_id=projects[variant], question=f"q{case} é")

    data = eb.load_experiment("finished").cases().to_dict("records")
    grown = eb.run(
        [{"question": "new", "topic": "a", "expected": "new"}, *data[::-1]],
        {"echo": echo},
        name="finished",
        repeats=2,
        resume=True,
    )
    assert grown.score(asked=lambda question: question).to_langsmith().runs == 62  # Only the new variant's.
    labels = [(smith.runs[one["run_id"]].get("question"), one["value"]) for one in feedback_of(smith, "asked")]
    assert Counter(question == label for question, label in labels if question) == {True: 118}


def test_production_runs_that_failed_are_failed_trials_and_have_their_childrens_usage(smith):
    project = smith.add(smith.projects, name="live", reference_dataset_id=None)["id"]
    for status, error in (("SUCCESS", None), ("ERROR", "Boom"), ("CANCELLED", None)):
        fields = {"inputs": {"question": status}, "outputs": {"answer": "partial"}, "status": status, "error": error}
        root = smith.add(smith.runs, session_id=project, name="chat", start_time=now(), **fields)["id"]
        smith.add(smith.runs, parent_run_id=root, trace_id=root, total_cost=0.5, total_tokens=7)
    data = eb.load("langsmith://projects/live", since=datetime.now() - timedelta(minutes=5))
    assert data[["langsmith.cost", "langsmith.tokens"]].values.tolist() == [[0.5, 7]] * 3
    exp = eb.run(data, eb.recorded("output"), {"fine": lambda output: True})
    assert exp.df["status"].tolist() == ["ok", "failed", "failed"]
    assert "Boom" in exp.df["error"][1]
    exp.to_langsmith()
    assert [(one["score"], one["extend_trace_retention"]) for one in smith.feedback.values()] == [(True, False)]
