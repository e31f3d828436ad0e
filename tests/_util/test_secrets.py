import base64
import os
import random
import sqlite3
import string
import uuid
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pyarrow.parquet as pq
import pytest

import evalbench as eb
from evalbench.errors import ResumeError, SetupError
from tests.support.cases import echo, questions
from tests.support.server import refusal

KEY = "0a1b2c3d4e5f6a7b8c9d"


def saved_outputs(texts):
    eb.run([{"question": text} for text in texts], echo)
    return eb.last().df["output"].tolist()


def saved_error(message):
    def task():
        raise ValueError(message)

    eb.run(questions(1), task)
    return eb.last().df["error"][0].removeprefix("ValueError: ")


@pytest.mark.parametrize("field", ["author", "assignee", "design", "language_code", "sort_key", "eos_token"])
def test_a_field_of_a_request_that_is_no_credential_stays_in_outputs(server, field):
    server.respond = lambda request: "Jane Austen"
    extras = {"extra_body": {"metadata": {field: "Jane Austen"}}, "extra_headers": {"X-Author": "Jane Austen"}}
    eb.run(
        [{"question": "Who?", "expected": "Jane Austen"}], eb.Prompt("{{ question }}", model=server.model(), **extras)
    )
    assert eb.last().score(eb.scorers.exact()).df[["output", "exact"]].values.tolist() == [["Jane Austen", True]]


SETTINGS = {
    "JIRA_PROJECT_KEY": "PLATFORM",
    "PRIMARY_KEY": "CustomerID",
    "S3_KEY": "reports/2024/q1",
    "OBJECT_KEY": "exports/3f2a9c1d/part-0.parquet",
    "SORT_KEY": "CustomerAddressLine1",
    "CACHE_KEY": "user-profile-v2-2024",
    "PARTITION_KEY": "2024-01-01T00:00",
    "SSH_KEY": "/home/jo/.ssh/id_ed25519",
    "EOS_TOKEN": "<|reserved_special_token_0|>",
    "STOP_TOKEN": "END_OF_CONVERSATION",
    "DB_PASSWORD": "postgres",
    "LOCAL_API_KEY": "not-needed",
    "MONKEY": "Curious George",
}


def test_variables_that_hold_settings_change_no_output_or_error(monkeypatch):
    for name, value in SETTINGS.items():
        monkeypatch.setenv(name, value)
    assert saved_outputs(SETTINGS.values()) == list(SETTINGS.values())
    message = f"The bearer certificate has {' and '.join(SETTINGS.values())}"
    assert saved_error(message) == message


def test_generated_keys_are_found_under_any_name_that_ends_like_one(monkeypatch):
    draw = random.Random(0)
    shapes = [
        lambda: draw.randbytes(16).hex(),
        lambda: str(uuid.UUID(bytes=draw.randbytes(16))),
        lambda: base64.b64encode(draw.randbytes(30)).decode(),
        lambda: base64.urlsafe_b64encode(draw.randbytes(24)).decode(),
        lambda: "pk_live_" + "".join(draw.choices(string.ascii_letters + string.digits, k=24)),
    ]
    keys = [shape() for shape in shapes for _ in range(40)]
    for number, key in enumerate(keys):
        monkeypatch.setenv(f"SERVICE{number}_{draw.choice(['KEY', 'TOKEN', 'SECRET', 'PASSWORD'])}", key)
    assert set(saved_outputs(keys)) == {"[redacted]"}


def test_text_that_holds_no_key_is_never_changed(server, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", KEY)
    server.model(api_key="n0t-a-placeholder")
    pieces = [
        *(KEY[:-1], KEY[1:], "\n0t-a-placeholder", "Bearer of-bad-news-2", "sk-" + "a1" * 12, "[redacted]", "é", "\\"),
        *('api_key="your-api-key"', "https://jo:pw@example.test/?key=0123456789", "password=hunter22", '"', " "),
        *SETTINGS.values(),
    ]
    draw = random.Random(1)
    texts = [f"{number} {' '.join(draw.choices(pieces, k=6))}" for number in range(300)]
    assert saved_outputs(texts) == texts
    assert eb.read_parquet(eb.last().to_parquet("a.parquet")).df["output"].tolist() == texts


class Reply:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return f"Reply({self.text})"


class Spoken(Reply):
    def __repr__(self):
        return "Spoken()"

    def __str__(self):
        return self.text


def wrapped(draw, key):
    """The key inside a few layers of what a task can return."""
    value = draw.choice(
        [
            f"It is {key}.",
            f"{'x' * 20_000}{key}",
            key.encode(),
            Reply(key),
            Spoken(key),
            eb.Media(f"https://example.test/a.png?token={key}"),
            {key: 1},
            {f"{key}!"},
        ]
    )
    for _ in range(draw.randrange(3)):
        value = draw.choice([[value], {"inner": value}, (1, value), [{"role": "user", "content": str(value)}]])
    return value


def written(path):
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        return str([table.to_pylist(), table.schema.metadata])
    if path.suffix == ".xlsx":
        with ZipFile(path) as archive:
            return str([archive.read(name) for name in archive.namelist()])
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as store:
            return "".join(store.iterdump())
    return path.read_text("utf-8")


@pytest.mark.parametrize("is_known_early", [True, False])
def test_a_key_reaches_no_file_in_any_kind_of_value(monkeypatch, smith, is_known_early):
    draw = random.Random(2)
    values = [wrapped(draw, KEY) for _ in range(60)]
    if is_known_early:
        monkeypatch.setenv("ACME_TOKEN", KEY)

    def task(n):
        with eb.step(f"use {KEY}", input=values[n]):
            eb.agents.log_tool_call("get", {"value": values[n]}, result=values[n])
            eb.log_output("seen", values[n])
        return values[n]

    data = [{"n": n, "note": KEY, "image": eb.Media(f"https://example.test/{KEY}.png")} for n in range(len(values))]
    exp = eb.run(
        data, task, {"fine": lambda output: eb.Score(True, str(output), {"seen": output})}, metadata={"a": KEY}
    )
    monkeypatch.setenv("ACME_TOKEN", KEY)
    files = [exp.to_html("a.html"), exp.to_excel("a.xlsx"), exp.to_parquet("a.parquet")]
    if is_known_early:
        files.append(Path("store/evalbench.db"))
    exp.to_langsmith()
    texts = {path.name: written(path) for path in files}
    texts |= {"LangSmith": str([seen.body for seen in smith.server.seen]), "notebook": exp._repr_html_()}
    for name, text in texts.items():
        assert (name, "[redacted]" in text, KEY in text) == (name, True, False)
        assert base64.b64encode(KEY.encode()).decode() not in text


def test_a_run_whose_data_holds_a_key_resumes(server, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", KEY)
    data = [{"id": n, "question": f"https://example.test/{n}?token={KEY}"} for n in range(3)]
    prompt = eb.Prompt("{{ question }}", model=server.model())
    for size in (2, 3):
        eb.run(data[:size], prompt, id="id", name="a", resume=True, cache=False)
    assert sorted(seen.prompt for seen in server.seen) == [row["question"] for row in data]


@pytest.mark.parametrize(
    "text",
    [
        'OpenAI(api_key="unknown7unknown7")',
        "os.environ['MY_API_KEY'] = 'unknown7unknown7'",
        "Incorrect key: sk-proj-unknown7unknown7unknown7",
        "https://user:unknown7unknown7@example.test/v1",
        "https://example.test/v1?key=unknown7unknown7&x=1",
        '{"Authorization": "Bearer unknown7unknown7"}',
    ],
)
def test_an_error_loses_what_is_written_like_a_key(text):
    assert "unknown7" not in saved_error(text)


def test_an_error_loses_a_key_that_a_library_cut_short(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", KEY)
    assert saved_error("'0a1b2c3d4e5f...ok', 'no…4e5f6a7b8c9d'") == "'[redacted]ok', 'no[redacted]'"


def test_an_error_that_stops_the_run_shows_no_key_even_if_it_is_a_word(server):
    server.respond = lambda request: refusal(401, f"Wrong key: {request.headers['Authorization'][7:]}")
    with pytest.raises(SetupError, match=r"Wrong key: \[redacted\]"):
        eb.run(questions(1), eb.Prompt("{{ question }}", model=server.model(api_key="opensesame")))


def test_a_header_in_a_tasks_code_does_not_hide_an_edit_from_a_resume(server):
    def before(question):
        return eb.chat(question, model=server.model(), extra_headers={"X-Route": "first-route-1"})

    def after(question):
        return eb.chat(question, model=server.model(), extra_headers={"X-Route": "other-route-2"})

    eb.run(questions(1), {"task": before}, name="a")
    with pytest.raises(ResumeError, match="has changed"):
        eb.run(questions(2), {"task": after}, name="a", resume=True)


def test_a_task_that_holds_a_rotated_key_resumes(monkeypatch):
    def run(key, size):
        monkeypatch.setenv("SEARCH_KEY", key)
        return eb.run(questions(size), {"task": lambda: len(key + os.environ["SEARCH_KEY"])}, name="a", resume=True)

    assert run(KEY, 1).id == run(KEY[::-1], 2).id


@pytest.mark.parametrize("key", ["Zq8x7Lm3Vt9Rw2Yb6Nc4Hd1Pk5Js0Ue8", "Zq8x7L\\m3'Vt\"9Rw2Ybé6Nc4Hd1"])
def test_no_part_of_a_key_is_left_where_text_is_shortened_or_escaped(monkeypatch, key):
    monkeypatch.setenv("SEARCH_API_KEY", key)
    scorers = [eb.scorers.exact(), eb.scorers.json_match(), eb.scorers.precision_recall()]
    data = [{"n": n, "expected": {"a": "no"}} for n in range(0, 80, 8)]
    exp = eb.run(data, lambda n: {"a": f"{'x' * n} {os.environ['SEARCH_API_KEY']} {'y' * 99}"}, scorers)
    assert "[redacted]" in exp.df["exact.reason"][0]
    assert "zq8x" not in str(eb.last().df.to_numpy().tolist()).lower()


def test_a_key_in_bytes_is_not_saved(monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", KEY)
    eb.run(questions(1), eb.step("fetch")(lambda: b"\xff " + os.environb[b"ACME_TOKEN"]))
    assert eb.last().df["output"][0] == eb.last().spans["output"][0] == b"\xff [redacted]"
