"""Secrets of many kinds are planted, and then looked for in everything that evalbench writes or prints."""

import json
import re
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from openai import OpenAI

import evalbench as eb
from evalbench.errors import ResumeError
from tests.support.cases import echo, questions
from tests.support.server import completion, refusal, tool_call
from tests.support.suites import evalbench, write, write_test

# What is planted says where it may be: KEY nowhere, PRESET nowhere, and LOCAL only on this machine.
NOWHERE = r"KEY_\w+|PRESET_\w+"
NOT_EXPORTED = rf"{NOWHERE}|LOCAL_\w+|127\.0\.0\.1|gpu-box|10\.1\.2\.3"


def planted(pattern, *texts):
    return {found for text in texts for found in re.findall(pattern, str(text))}


def contents(path):
    if Path(path).suffix == ".parquet":
        table = pq.read_table(path)
        return str([table.to_pylist(), table.schema.metadata])
    return Path(path).read_bytes().decode(errors="replace")


def stored():
    files = [file for file in Path("store").iterdir() if file.name.startswith("evalbench.db")]
    assert files
    return [*map(contents, files)]


def sent(smith):
    assert smith.roots
    return [seen.body for seen in smith.server.seen]


def request_as_text(request):
    names = ("Authorization", "Helicone-Auth", "X-Service")
    secrets = [request.headers.get(name, "").rpartition(" ")[2] for name in names]
    return " ".join([*secrets, *request.raw.query.values(), request.body.get("api_key", "")])


def with_presets(question, key=None, lookup=None):
    token = "LOCAL_in_source"  # LOCAL_in_comment
    return question if token else None


def crashes(question):
    with eb.step("connect"):
        raise OSError("No route to http://gpu-box:8000/v1 (gpu-box, 10.1.2.3) for KEY_variable_1")  # LOCAL_in_traceback


def leaks(question):
    eb.agents.log_tool_call("get", {"url": "https://example.test/KEY_variable_1"}, result={"KEY_variable_1": 1})
    eb.log_output("seen", ["KEY_variable_1"])
    eb.log_score("logged", eb.Score(1, "KEY_variable_1"))
    return "<think>KEY_variable_1</think>KEY_variable_1"


def finds_keys(output, limit=None):
    return eb.Score("KEY" + "_" in str(output), f"It says {output}.")  # LOCAL_in_scorer


@pytest.fixture
def run_planted(server, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "KEY_variable_1")

    def respond(request):
        said = request_as_text(request)
        if "query" in request.body:
            return {"response": said, "steps": [{"tool": "get", "output": said}]}
        if "response_format" in request.body:
            return json.dumps({"answer": "yes", "reason": said})
        if request.prompt == "q1":
            return refusal(400, f"This case is too long: {said} {request.headers.get('X-Key')}")
        return completion(said, reasoning_content=said, tool_calls=[tool_call("get", {"url": said})])

    server.respond = respond
    model = server.model(api_key="KEY_model_1", headers={"X-Service": "Token KEY_scheme_1", "X-Key": "KEY_plain_1"})
    extras = {
        "extra_headers": {"Helicone-Auth": "Bearer KEY_header_1"},
        "extra_query": {"code": "KEY_query_1"},
        "extra_body": {"api_key": "KEY_body_1"},
    }
    client = eb.wrap(OpenAI(base_url=server.url, api_key="KEY_client_1", default_query={"sig": "KEY_signature_1"}))

    def wrapped(question):
        messages = [{"role": "user", "content": question}]
        return client.chat.completions.create(model="http://gpu-box:8000", messages=messages)

    variants = {
        "prompt": eb.Prompt("{{ question }}", system="Be brief.", model=model, temperature=0.25, **extras),
        "agent": eb.agents.http(f"{server.url}?code=KEY_agent_1", headers={"Authorization": "Token KEY_agent_2"}),
        "presets": partial(with_presets, key="PRESET_value", lookup={"PRESET_name": "PRESET_mail"}),
    } | {task.__name__: task for task in (wrapped, crashes, leaks)}
    scorers = {
        "leaked": partial(finds_keys, limit="PRESET_of_scorer"),
        "judge": eb.scorers.judge("Good?", model=model, extra_headers={"X-Route": "PRESET_of_judge"}),
    }
    return lambda: eb.run(questions(2), variants, scorers)


def test_nothing_planted_is_saved_shown_or_exported(run_planted, smith, server, capfd):
    exp = run_planted()
    assert exp.df.query("question == 'q0' and leaked == True")["variant"].tolist() == [
        "prompt",
        "agent",
        "wrapped",
        "leaks",
    ]
    shown = [exp._repr_html_(), repr(exp), exp.explore().table, exp.df.to_csv(), exp.spans.to_csv(), capfd.readouterr()]
    assert planted(NOWHERE, *shown, *stored()) == set()

    exp.to_langsmith()
    files = [exp.to_html("a.html"), exp.compare().to_html("b.html"), exp.to_parquet("a.parquet")]
    assert planted(NOT_EXPORTED, *map(contents, files), *sent(smith)) == set()
    for text in (*map(contents, files), str(sent(smith))):
        assert ("Be brief." in text, "0.25" in text, "No route to" in text) == (True, True, True)
    assert eb.read_parquet("a.parquet") == exp == eb.last()

    smith.server.seen.clear()
    exp.to_langsmith(dataset="with code", code=True)
    with_code = [contents(exp.to_html("a.html", code=True)), contents(exp.to_parquet("a.parquet", code=True))]
    for text in (*with_code, sent(smith)):
        assert {"LOCAL_in_source", "LOCAL_in_traceback"} <= planted(NOT_EXPORTED, text)
        assert planted(NOWHERE, text) == set()
    assert eb.read_parquet("a.parquet") == exp


def test_a_reply_from_the_cache_still_shows_its_leak_to_scorers(run_planted):
    first, again = run_planted().df, run_planted().df
    assert again["cached"][0]
    assert again["leaked"].equals(first["leaked"])


def test_ordinary_data_is_left_as_it_is(server, monkeypatch):
    words = ["postgres", "created_at", "not-needed", "2024-10-21", "data/train.csv", "application/json", "12345678"]
    for name, word in zip(["DB_PASSWORD", "SORT_KEY", "A_KEY", "B_KEY", "S3_KEY"], words, strict=False):
        monkeypatch.setenv(name, word)
    server.model(api_key="12345678", headers={"Accept": "application/json"})
    data = [
        {"question": text} for text in (*words, 12345678, "sk-" + "a1" * 12, "Bearer of-bad-news", "http://10.1.2.3/")
    ]
    back = eb.read_parquet(eb.run(data, echo).to_parquet("a.parquet"))
    assert back.df["output"].tolist() == eb.last().df["output"].tolist() == [row["question"] for row in data]


def test_a_key_that_json_escapes_is_hidden_too(server):
    server.respond = lambda request: request.headers["Authorization"]
    exp = eb.run(questions(1), eb.Prompt("{{ question }}", model=server.model(api_key='KEY_with_1"\\<&')))
    assert eb.last().df["output"][0] == "Bearer [redacted]"
    assert planted(NOWHERE, exp._repr_html_(), *stored()) == set()


def test_hidden_columns_are_quoted_by_no_span(server, smith):
    server.respond = lambda request: completion("fine", reasoning_content=request.prompt)

    def task(mail):
        with eb.step(f"look up {mail}", input=mail) as step:
            step.output = mail
            eb.agents.log_tool_call(mail, {"to": mail})
            eb.log_output(mail, mail)
            return f"<think>{mail}</think>{eb.chat(mail, model=server.model())}"

    exp = eb.run([{"question": "q", "mail": "LOCAL_mail"}], task)
    exp.to_langsmith(columns=["question"])
    assert planted(NOT_EXPORTED, contents(exp.to_html("a.html", columns=["question"])), *sent(smith)) == set()
    assert [run["name"] for run in smith.runs.values()] == ["task", "step", "test-model"]


@pytest.mark.slow
def test_the_command_line_prints_and_writes_no_key(agent, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "KEY_variable_1")
    write(
        "suite/config.yaml",
        {"endpoint": f"{agent.url}?code=KEY_agent_1", "headers": {"Authorization": "Token KEY_agent_2"}},
    )
    agent.respond = lambda request: {"response": request_as_text(request), "steps": [{"tool": "KEY_agent_2"}]}
    write_test(expected={"output": {"contains": ["five"]}})
    script = (
        "import os, evalbench as eb\nkey = os.environ['ACME_TOKEN']\nprint(key)\neb.run([{'q': 1}], lambda q: key)\n"
    )
    write("suite/eval_asserts.py", f"{script}assert False, f'{{key}} at http://gpu-box:8000'")
    write("suite/eval_broken.py", "token = 'LOCAL_in_source' +")
    files = {
        "--json": "out/a.json",
        "--junit": "out/a.xml",
        "--html-report": "out/a.html",
        "--parquet": "out/a.parquet",
    }
    ran = evalbench("run", "suite", "--verbose", "--coverage", *(word for pair in files.items() for word in pair))
    recorded = evalbench("record", "--query", "hello", "--output", "out", "--config", "suite/config.yaml")
    assert (ran.code, recorded.code, len(list(Path("out").iterdir()))) == (1, 0, 7)
    assert planted(NOWHERE, ran.text, recorded.text, *stored()) == set()
    assert planted(NOT_EXPORTED, *map(contents, Path("out").iterdir())) == set()


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_pytest_prints_and_writes_no_key(pytester, monkeypatch, tmp_path, workers):
    monkeypatch.setenv("ACME_TOKEN", "KEY_variable_1")
    monkeypatch.setenv("ACME_SETTING", "KEY_known_to_the_worker_1")
    pytester.makepyfile("""
        import os, pytest, evalbench as eb

        @pytest.mark.evalbench(inputs={"question": "q"})
        def test_it():
            key = os.environ["ACME_TOKEN"]
            print(key)
            model = eb.Model("openai/any", api_key=os.environ["ACME_SETTING"])
            eb.log_output([key, model.api_key])
            assert key == "other"
    """)
    result = pytester.runpytest_subprocess(workers, "--junitxml", tmp_path / "a.xml", "-o", "junit_logging=all")
    result.assert_outcomes(failed=1)
    monkeypatch.chdir(tmp_path)
    assert planted(NOWHERE, result.stdout.str(), result.stderr.str(), contents("a.xml"), *stored()) == set()


def test_a_file_without_code_still_tells_a_changed_scorer_from_the_same_one():
    def longer(output, than):
        return len(output) > than

    def run(scorer):
        return eb.run(questions(3), echo, {"grade": scorer})

    edits = [(partial(longer, than=0), partial(longer, than=1)), (eb.scorers.exact(), eb.scorers.contains())]
    for scorer, edited in edits:
        baseline = eb.read_parquet(run(scorer).to_parquet("a.parquet"))
        assert eb.compare(baseline, run(scorer)).notes == []
        assert "scorer behind 'grade' is not the same" in eb.compare(baseline, run(edited)).notes[0]


def test_an_experiment_from_a_file_is_resumed_only_with_the_same_task(monkeypatch):
    def run(mail, size, **options):
        return eb.run(questions(size), partial(with_presets, lookup={"a": mail}), name="moved", **options)

    exp = run("x", 2)
    with pytest.raises(ResumeError, match=r"lookup\['a'\] has changed"):
        run("y", 3, resume=True)
    exp.to_parquet("a.parquet")
    monkeypatch.setenv("EVALBENCH_HOME", "elsewhere")
    eb.read_parquet("a.parquet").score(eb.scorers.exact())
    with pytest.raises(ResumeError, match="has changed"):
        run("y", 3, resume=True)
    assert run("x", 3, resume=True).id == exp.id


def test_what_format_1_saved_of_headers_queries_and_presets_is_dropped():
    Path("store").mkdir()
    Path("store/evalbench.db").write_bytes((Path(__file__).parents[1] / "fixtures" / "format-1.db").read_bytes())
    sources = [
        ("[user]\nHi", {"model": "m", "extra_headers": {"Helicone-Auth": "KEY_old"}}, {"its code": "0"}),
        ("http('http://gpu-box/chat?code=KEY_old')", {}, {"its code": "0"}),
        ("def f():\n    LOCAL_old\n# with key='PRESET_old'", {}, {"lookup['PRESET_name']": "0"}),
    ]
    with closing(sqlite3.connect("store/evalbench.db")) as store, store:
        key, id, header = store.execute("SELECT key, id, header FROM experiments").fetchone()
        header = json.loads(header)
        for table in ("trials", "gradings"):
            store.execute(f"DELETE FROM {table}")
        parts = ("source", "parameters", "fingerprint")
        header["variants"] = [{"name": str(n)} | dict(zip(parts, one, strict=True)) for n, one in enumerate(sources)]
        store.execute("UPDATE experiments SET header = ? WHERE key = ?", [json.dumps(header), key])
    exp = eb.load_experiment(id)
    assert planted(NOT_EXPORTED, contents(exp.to_parquet("a.parquet"))) == set()
    assert planted(NOT_EXPORTED, contents(exp.to_parquet("a.parquet", code=True))) == {"LOCAL_old"}
