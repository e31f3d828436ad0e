import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest
from aiohttp import web

import evalbench as eb
from evalbench.errors import StoreError
from evalbench.store.database import _address
from tests.support.cases import echo, questions

STORE = Path("store/evalbench.db")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs resource limits and file modes")


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)


def execute(sql):
    with closing(sqlite3.connect(STORE)) as connection, connection:
        connection.execute(sql)


@posix_only
@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_loses_nothing_saved():
    earlier = eb.run(questions(2), echo)
    run = "eb.run([{'n': n} for n in range(200)], lambda n: 'x' * 50_000, name='big', resume=True)"
    result = python(
        f"import evalbench as eb, resource; eb.run; resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000,) * 2); {run}"
    )
    assert "StoreError" in result.stderr
    assert "disk may be full" in result.stderr
    saved = (eb.last().df["status"] == "ok").sum()
    assert 0 < saved < 200
    assert f"{saved} of 200 trials of 'big' are saved" in result.stderr
    assert eb.load_experiment(earlier.id) == earlier
    assert f"{saved} outputs reused" in python(f"import evalbench as eb; {run}").stderr


@posix_only
@pytest.mark.slow
def test_a_read_only_store_can_be_read_and_refuses_a_run_before_any_call():
    code = """
import gc, os, evalbench as eb
eb.run([{"n": 1}], abs).summary(); eb.last(); gc.collect()
for path in (os.environ["EVALBENCH_HOME"] + "/evalbench.db", os.environ["EVALBENCH_HOME"]):
    os.chmod(path, 0o555)
if os.geteuid() == 0:
    os.setuid(65534)  # Root may write anywhere.
print(len(eb.last().df), len(eb.history()))
eb.run([{"n": 1}], lambda n: print("called"))
"""
    with tempfile.TemporaryDirectory() as folder:
        result = python(code, EVALBENCH_HOME=folder)
    assert result.stdout == "1 1\n"
    assert "It is read-only" in result.stderr


def test_a_damaged_or_newer_store_is_named_and_left_alone():
    eb.run(questions(1), echo)
    execute("UPDATE trials SET output = '{'")
    with pytest.raises(StoreError, match="is damaged"):
        eb.last().df.head()
    execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="format 99.*Upgrade"):
        eb.run(questions(1), echo)


def test_a_file_that_is_no_store_is_left_alone():
    STORE.parent.mkdir()
    STORE.write_bytes(b"my notes" * 1000)
    with pytest.raises(StoreError, match="damaged or is another kind of file"):
        eb.run(questions(1), echo)
    assert STORE.read_bytes() == b"my notes" * 1000


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("output", "error"),
    [
        (lambda: "x" * 40 * 2**20, "40 MiB.*the limit is 32"),
        (lambda: nested(5000), "nested more than 100"),
        (lambda: 10**5000, "cannot be saved"),
        (lambda: int("\ud83d"), r"\\ud83d"),
    ],
)
def test_an_output_past_a_limit_fails_only_its_trial(output, error):
    df = eb.run(questions(1), [output, echo]).df
    assert df["status"].tolist() == ["failed", "ok"]
    assert df["error"].str.contains(error)[0]
    assert eb.last().df["error"][0] == df["error"][0]


def test_lone_surrogates_go_through_a_prompt_the_cache_and_every_view(server):
    data = [{"question": "half \ud83d", "expected": "half \ud83d"}]
    for _ in range(2):
        exp = eb.run(data, [eb.Prompt("{{ question }}", model=server.model()), lambda: "\udc00"], eb.scorers.exact())
    assert (exp.df["exact"].tolist(), len(server.seen)) == ([True, False], 1)
    assert eb.read_parquet(exp.to_parquet("a.parquet")) == exp
    assert "\\ud83d" in exp._repr_html_()
    assert len(exp.compare().regressions()) == 1


def test_dropped_connections_are_retried_and_a_stalled_reply_times_out(server):
    async def respond(request):
        if request.prompt == "q0" and sum(seen.prompt == "q0" for seen in server.seen) > 2:
            return "q0"
        response = web.StreamResponse(headers={"Content-Length": "1000", "Content-Type": "application/json"})
        await response.prepare(request.raw)
        await response.write(b'{"choices": [')
        await asyncio.sleep(600 if request.prompt == "q2" else 0.01)
        request.raw.transport.close()
        return response

    server.respond = respond
    df = eb.run(questions(3), eb.Prompt("{{ question }}", model=server.model()), timeout=1).df
    assert df["status"].tolist() == ["ok", "unavailable", "unavailable"]


def test_an_output_whose_repr_raises_fails_only_its_trial():
    class Odd:
        def __repr__(self):
            raise RuntimeError("no repr")

    df = eb.run(questions(1), [lambda: Odd(), lambda: eb.log_output("odd", Odd()), echo]).df
    assert df["status"].tolist() == ["failed", "failed", "ok"]
    assert "no repr" in df["error"][0]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_generator_that_never_ends_is_closed(is_async):
    closed = threading.Event()

    def endless():
        try:
            yield from itertools.repeat("more")
        finally:
            closed.set()

    async def endless_async():
        with closing(endless()) as pieces:
            for piece in pieces:
                yield piece

    assert eb.run(questions(1), endless_async if is_async else endless, timeout=0.1).df["status"][0] == "failed"
    assert closed.wait(60)


def test_a_paid_reply_is_flushed_to_disk_while_the_run_goes_on(server, monkeypatch):
    flushed, fsync = threading.Event(), os.fsync

    def watch(descriptor):
        fsync(descriptor)
        with closing(sqlite3.connect(STORE)) as store:
            is_log = os.path.samestat(os.fstat(descriptor), os.stat(f"{STORE}-wal"))  # noqa: PTH116
            if is_log and store.execute("SELECT * FROM replies").fetchall():
                flushed.set()

    monkeypatch.setattr(os, "fsync", watch)
    exp = eb.run(questions(1), lambda: eb.chat("hi", model=server.model()) and flushed.wait(60))
    assert exp.df["output"][0]


def test_sqlite_opens_a_store_on_a_windows_network_path(tmp_path):
    class NetworkPath(PureWindowsPath):
        def exists(self):
            return False

    # Its server and share are the first two folders of tmp_path, so that SQLite finds it on POSIX too.
    address = _address(NetworkPath(f"/{tmp_path}/50% #1?.db"))
    sqlite3.connect(address, uri=True).close()
    assert [file.name for file in tmp_path.iterdir()] == ["50% #1?.db"]
    assert _address(NetworkPath("C:/my evals/a.db")) == "file:///C:/my%20evals/a.db"
