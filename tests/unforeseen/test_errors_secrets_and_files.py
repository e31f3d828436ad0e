"""Errors, keys and files in forms that the rules were not written for."""

import asyncio
import contextlib
import os
import pathlib
import zipfile

import openpyxl
import pandas as pd
import pytest
from aiohttp import web

import evalbench as eb
from evalbench import scorers
from tests.support.cases import echo, questions
from tests.support.server import completion, refusal


def run(server, n=6, model=None, **kw):
    return eb.run(questions(n), eb.Prompt("{{ question }}", model=model or server.model()), [scorers.exact()], **kw)


@pytest.mark.parametrize(
    ("status", "msg"),
    [
        (400, "Cannot process: 'my invalid api key, quota exceeded'"),
        (422, "input 'rate limit, try again' invalid"),
        (403, "blocked: insufficient_quota"),
    ],
)
def test_a_rejections_words_do_not_stop_the_run(server, status, msg):
    server.respond = lambda r: refusal(status, msg) if r.prompt == "q3" else r.prompt
    assert list(run(server).df.status) == ["ok"] * 3 + ["failed"] + ["ok"] * 2


@pytest.mark.parametrize(
    ("status", "msg"),
    [(503, "content policy service: context length exceeded"), (429, "You exceeded your billing quota per minute")],
)
def test_an_outages_words_do_not_prevent_a_retry(server, status, msg):
    server.respond = lambda r: refusal(status, msg) if len(server.seen) == 2 else r.prompt
    assert run(server).df.exact.all()


def test_credit_that_runs_out_stops_the_run_though_the_messages_differ(server):
    server.respond = lambda r: (
        r.prompt if len(server.seen) <= 3 else refusal(400, f"No credit (request {len(server.seen)})")
    )
    with pytest.raises(eb.errors.SetupError):
        run(server, 40, concurrency=4)
    assert "failed" not in set(eb.last().df.status)


@pytest.mark.parametrize("body", [{"choices": []}, {"error": {"message": "upstream", "code": 502}}, "html"])
def test_a_success_with_no_answer_is_a_gap(server, body):
    server.respond = lambda r: (
        r.prompt
        if r.prompt != "q3"
        else web.Response(text="<html>wait</html>", content_type="text/html")
        if body == "html"
        else body
    )
    assert run(server).df.status[3] == "unavailable"


def test_an_agents_error_is_no_outage_for_its_words(server):
    server.respond = lambda r: (
        {"error": "KeyError: 'rate limit' quota"} if r.body["query"] == "q3" else {"response": "x"}
    )
    assert eb.run(questions(6), eb.agents.http(server.url)).df.status[3] == "failed"


U = {"prompt_tokens": 1000, "completion_tokens": 1000, "total_tokens": 2000}


@pytest.mark.parametrize("kind", ["judge_garbage", "no_choices", "own_loop", "tool_loop", "wrap"])
def test_every_attempt_is_inside_the_budget(server, kind):
    m = server.model(price=(1, 1))
    task, scorer = eb.Prompt("{{ question }}", model=m), []
    server.respond = lambda r: completion("hmm", usage=U)
    if kind == "judge_garbage":
        task, scorer = echo, [scorers.judge("ok?", model=m, state=["output"])]
    if kind == "no_choices":
        server.respond = lambda r: {"choices": [], "usage": U}
    if kind == "own_loop":

        def task(question):
            for i in range(20):
                with contextlib.suppress(Exception):
                    eb.chat(f"{question}{i}", model=m)
            return "x"

    if kind == "tool_loop":
        from tests.support.server import tool_call

        def f(a: int):
            "F."
            return 1

        task = eb.Prompt("{{ question }}", model=m, tools=[f], max_steps=20)
        server.respond = lambda r: completion(
            None, usage=U, finish_reason="tool_calls", tool_calls=[tool_call("f", {"a": 1})]
        )
    cost = 0.002
    if kind == "wrap":
        from openai import OpenAI

        c = eb.wrap(OpenAI(base_url=server.url, api_key="x", max_retries=3))
        cost = 0.0125
        server.respond = lambda r: completion("", finish_reason="error", usage=U) | {"model": "gpt-4o"}

        def task(question):
            return c.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": question}])

    with contextlib.suppress(eb.EvalbenchError):
        eb.run(questions(30), task, scorer, budget=5 * cost)
    assert len(server.seen) <= 7
    assert eb.last().usage().spent.sum() == pytest.approx(cost * len(server.seen), rel=0.05)


@pytest.mark.parametrize(
    ("env", "val"),
    [
        ("CACHE_KEY", "user_profile_v2"),
        ("SORT_KEY", "created_at_2024"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("PARTITION_KEY", "tenant-0042-eu-west-1"),
        ("OBJECT_KEY", "exports/Q3Report2024Final.csv"),
        ("IDEMPOTENCY_KEY", "order-2024-000123"),
    ],
)
def test_a_setting_in_the_environment_is_no_secret(monkeypatch, env, val):
    monkeypatch.setenv(env, val)
    eb.run([{"question": val, "expected": val}], echo, [scorers.exact()])
    assert eb.last().df.output[0] == val


@pytest.mark.parametrize(
    ("kw", "val"),
    [
        ({"extra_headers": {"X-Session-Key": "checkout-flow"}}, "checkout-flow"),
        ({"extra_body": {"prompt_cache_key": "support-bot-v2"}}, "support-bot-v2"),
        ({"extra_body": {"stop_token": "END_OF_ANSWER"}}, "END_OF_ANSWER"),
    ],
)
def test_a_setting_in_a_request_is_no_secret(server, kw, val):
    eb.run([{"question": val}], eb.Prompt("{{ question }}", model=server.model(), **kw))
    assert eb.last().df.output[0] == val


def test_an_output_that_only_looks_like_a_key_is_kept():
    val = {
        "token": "Paris",
        "password": "reset link",
        "code": 'api_key="YOUR_KEY_HERE"; Bearer bonds; sk-learn-tutorial-for-beginners',
    }
    eb.run([{"question": "x"}], lambda question: val)
    assert eb.last().df.output[0] == val


KEY = "Zx81kQp0Lm3vTy7Rb2Nc5Hd9Wf4Gs6Ja"


def blob(p):
    p = pathlib.Path(p)
    if p.suffix == ".xlsx":
        z = zipfile.ZipFile(p)
        return b"".join(z.read(n) for n in z.namelist()).decode("latin1")
    if p.suffix == ".parquet":
        import pyarrow.parquet as pq

        t = pq.read_table(p)
        return str(t.to_pydict()) + str(t.schema.metadata)
    if p.suffix == ".html":
        import base64
        import re
        import zlib

        s = p.read_text()
        for m in re.findall(r"[A-Za-z0-9+/=]{200,}", s):
            with contextlib.suppress(Exception):
                s += zlib.decompress(base64.b64decode(m), 47).decode()
        return s
    return p.read_bytes().decode("latin1")


@pytest.mark.parametrize("where", ["dict_key", "label", "reason", "tool", "metadata", "column", "note"])
def test_a_key_reaches_no_file(monkeypatch, tmp_path, where):
    monkeypatch.setenv("SEARCH_API_KEY", KEY)

    def k(w):
        return os.environ["SEARCH_API_KEY"] if w == where else "x"

    def t(question):
        eb.agents.log_tool_call("get", {"url": "u?k=" + k("tool")})
        return {k("dict_key"): 1}

    e = eb.run(
        [q | {k("column"): 1} for q in questions(3)],
        t,
        {"a": lambda output: eb.Score(False, k("reason")), "b": lambda output: k("label")},
        metadata={"cmd": "run " + k("metadata")},
    )
    e.add_labels(e.df[["case", "variant", "repeat"]].assign(label="pass", note=k("note")))
    e.to_html("r.html")
    e.to_parquet("r.parquet")
    e.to_excel("r.xlsx")
    assert [p.name for p in tmp_path.rglob("*") if p.is_file() and KEY in blob(p)] == []


def test_a_key_in_a_variants_name_is_refused(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", KEY)
    with pytest.raises(eb.errors.UsageError, match="key in its name"):
        eb.run(questions(2), {f"with {KEY}": echo})


@pytest.mark.parametrize("how", ["slice", "reason", "error", "step", "tool", "expected", "id", "cluster"])
@pytest.mark.parametrize("fmt", ["html", "xlsx"])
def test_a_hidden_value_reaches_no_file(how, fmt):
    d = [
        {
            "question": f"q{i}",
            "client": ("Zorblax" if i < 15 else "Other") + (str(i) if how in ("id", "cluster") else ""),
            "expected": "Zorblax" if how == "expected" else "y",
        }
        for i in range(40)
    ]

    def new(question, client):
        if how == "error" and "Z" in client:
            raise KeyError(client)
        if how == "step":
            with eb.step("lookup " + client):
                pass
        if how == "tool":
            eb.agents.log_tool_call("crm", {"c": client})
        return "n" if "Z" in client else "y"

    scorer = {"s": (lambda output, client: eb.Score(output == "y", client)) if how == "reason" else scorers.exact()}
    e = eb.run(
        d,
        {"old": lambda question: "y", "new": new},
        scorer,
        **({"id": "client"} if how == "id" else {"cluster_by": "client"} if how == "cluster" else {}),
    )
    e.to_html("r.html", columns=["question"]) if fmt == "html" else e.to_excel("r.xlsx", "ok?", columns=["question"])
    assert "Zorblax" not in blob("r." + fmt)


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("a.json", '{"q": {"0": "a", "1": "b"}, "e": {"0": "x", "1": "y"}}', 2),
        ("a.json", '{"id1": {"q": "a"}, "id2": {"q": "b"}}', 2),
        ("a.json", '{"q": "a"}\n{"q": "b"}\n', 2),
        ("a.json", '{"columns": ["q","e"], "data": [["a","x"],["b","y"],["c","z"]]}', 3),
        ("a.json", '{"authors": [{"name": "me"}], "data": {"test": [{"q": "a"}, {"q": "b"}]}}', 2),
        ("a.jsonl", '[{"q": "a"}, {"q": "b"}]', 2),
        ("a.csv", "sep=;\nq;e\na;b\nc;d\n", 2),
        ("a.csv", "question\nHi, you\nBye, now\n", 2),
        ("a.csv", "input,output\noutput,input\nx,y\n", 2),
        ("a.csv", "q,e\n#1 hit,a\nb,c\n", 2),
        ("a.csv", "id,2023,2024\na,1,2\nb,3,4\n", 2),
        ("a.yaml", "q: a\n---\nq: b\n", 2),
        ("a.csv", "<!DOCTYPE html>\n<html>\n<body>Sign in</body>\n</html>\n", None),
        ("a.xlsx", "q,e\na,b\n", 1),
    ],
)
def test_a_file_is_read_rightly_or_refused(name, text, rows):
    pathlib.Path(name).write_text(text)
    try:
        d = eb.load(name)
    except eb.EvalbenchError:
        return
    assert len(d) == rows, d


@pytest.mark.parametrize(
    "h",
    [
        [
            {"role": "user", "parts": [{"text": "a"}]},
            {"role": "model", "parts": [{"text": "b"}]},
            {"role": "user", "parts": [{"text": "c"}]},
        ],
        [{"type": "human", "content": "a"}, {"type": "ai", "content": "b"}, {"type": "human", "content": "c"}],
        '[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]',
    ],
    ids=["gemini", "langchain", "csvtext"],
)
def test_a_conversation_is_sent_rightly_or_refused(server, h):
    server.respond = lambda r: "x"
    try:
        e = eb.run(
            [{"history": h}], eb.Prompt([{"role": "system", "content": "s"}, "{{ history }}"], model=server.model())
        )
    except eb.EvalbenchError:
        return
    assert e.df.status[0] != "ok" or [m.get("content") for m in server.seen[0].body["messages"]] == list("sabc"), (
        server.seen[0].body
    )


def test_examples_from_other_cases_do_not_leak_a_hidden_column(server):
    server.respond = lambda request: "yes" if len(request.body["messages"]) > 1 else "no"
    data = [{"q": f"Is customer {n} eligible?", "mail": f"ann{n}@private.test", "expected": "yes"} for n in range(60)]
    better = eb.improve(data, eb.Prompt("{{ q }} {{ mail }}", model=server.model()), [scorers.exact()])
    assert "private.test" in repr(better.prompt)
    for exp in (better.final_check, better.experiment):
        assert "private.test" not in blob(exp.to_html("r.html", columns=["q", "expected"]))


def test_a_rejection_is_not_blamed_on_its_case_for_an_earlier_request_that_was_accepted(server):
    async def respond(request):
        while len(server.seen) < 4:  # A busy machine may be slow to send the other first requests.
            await asyncio.sleep(0.01)
        if request.prompt == "q0" or int(request.prompt[1:]) > 3:
            return refusal(400, "No credit")
        await asyncio.sleep(0.2)
        server.respond = lambda request: refusal(400, "No credit")
        return request.prompt

    server.respond = respond
    with pytest.raises(eb.errors.SetupError):
        run(server, 20, concurrency=4)
    assert eb.last().df["status"].value_counts().to_dict() == {"not_run": 17, "ok": 3}


def test_a_conversation_from_a_csv_file_is_sent_as_messages(server):
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]
    pd.DataFrame({"history": [turns], "n": 1}).to_csv("a.csv", index=False)
    eb.run("a.csv", eb.Prompt("{{ history }}", model=server.model()))
    assert server.seen[0].body["messages"] == turns


def test_a_number_that_is_negative_only_by_its_colour_keeps_its_sign():
    book = openpyxl.Workbook()
    for row in (["q", "expected"], ["a", -5]):
        book.active.append(row)
    book.active["B2"].number_format = "0;[Red]0"
    book.save("a.xlsx")
    assert str(eb.load("a.xlsx")["expected"][0]) == "-5"
