"""A larger store that evalbench 0.1.0 wrote, with tool calls, labels, repeats and a half-finished run."""

import gzip
import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import evalbench as eb
from evalbench.analysis.columns import NOT_SCORED
from evalbench.errors import StoreError
from tests.fixtures import larger_job

FIXTURES = Path(__file__).parents[1] / "fixtures"
ORIGINAL = gzip.decompress((FIXTURES / "format-1.larger.db.gz").read_bytes())
TABLES = json.loads(
    gzip.decompress((FIXTURES / "format-1.larger.json.gz").read_bytes())
    .decode()
    .replace("Not scored: the run stopped first.", NOT_SCORED)  # What a gap says is not stored.
)
STORE = Path("store/evalbench.db")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and file modes")


@pytest.fixture(autouse=True)
def _old_store(isolated):
    STORE.parent.mkdir()
    STORE.write_bytes(ORIGINAL)


@pytest.fixture
def model():
    server = larger_job.start_server()
    yield server
    server.close()


def dump(path):
    with closing(sqlite3.connect(path)) as store:
        return store.execute("PRAGMA user_version").fetchone(), list(store.iterdump())


def assert_whole(exp):
    tables = larger_job.tables(exp)
    for row in exp.df.query("status == 'failed'").index:
        tables["df"]["steps"][str(row)] = None  # Not stored: today a failed trial counts as the worst on any score.
    for name, table in tables.items():
        assert {column: table[column] for column in TABLES[exp.name][name]} == TABLES[exp.name][name]


def test_every_value_opens_and_the_old_store_is_kept_aside():
    before = dump(STORE)
    for name in TABLES:
        assert_whole(eb.load_experiment(name))
    assert_whole(from_file := eb.read_parquet(FIXTURES / "format-1.larger.parquet"))
    assert from_file.spans.equals(eb.load_experiment("finished").spans)
    assert [message.role for message in from_file.spans["input"][3]] == ["user", "assistant", "tool"]
    assert from_file.spans["start"].isna().all()
    assert (dump("store/evalbench.format-1.db"), dump(STORE)[0]) == (before, (3,))


def test_its_replies_are_not_paid_for_again_and_its_labels_follow(model):
    again = larger_job.run("finished")
    assert model.seen == []
    assert set(again.df["human.reason"].dropna()) <= set(TABLES["finished"]["df"]["human.reason"].values())
    assert again.df["human"].count() >= 12


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a function's fingerprint is of its bytecode")
def test_its_unfinished_run_is_resumed(model):
    old = eb.load_experiment("unfinished")
    done, paid = old.df.query("status != 'not_run'"), old.usage()["spent"].sum()
    exp = larger_job.run("unfinished", resume=True)
    assert exp.id == old.id
    assert exp.df.loc[done.index, ["output", "latency"]].equals(done[["output", "latency"]])
    assert exp.df["status"].value_counts().to_dict() == {"ok": 118, "failed": 2}
    assert len(model.seen) + round(paid / 0.015) == 60 + 118  # The agent's calls are those of the finished run.
    assert exp.usage()["spent"].sum() == pytest.approx(178 * 0.015)


@posix_only
@pytest.mark.parametrize(
    "statement",
    [
        "VACUUM INTO",
        "ALTER TABLE trials",
        "INSERT INTO scores",
        "INSERT INTO replies",
        "DROP TABLE old_trials",
        "COMMIT",
    ],
)
@pytest.mark.slow
def test_a_kill_during_the_migration_loses_nothing(statement):
    code = f"""
import os, signal, sqlite3, evalbench as eb
connect = sqlite3.connect
def watched(*args, **options):
    connection = connect(*args, **options)
    connection.execute("PRAGMA cache_size = 5")  # So that unfinished work reaches the disk.
    connection.set_trace_callback(
        lambda sql: sql.replace(" OR REPLACE", "").startswith({statement!r}) and os.kill(os.getpid(), signal.SIGKILL)
    )
    return connection
sqlite3.connect = watched
eb.history()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    for name in TABLES:
        assert_whole(eb.load_experiment(name))
    assert (
        eb.clear_cache() == sum('INSERT INTO "replies"' in line for line in dump("store/evalbench.format-1.db")[1]) > 0
    )


@posix_only
@pytest.mark.slow
def test_a_read_only_store_opens_and_stays_as_it_is():
    code = """
import os, evalbench as eb
home = os.environ["EVALBENCH_HOME"]
os.environ["EVALBENCH_HOME"] = "store"
eb.last().df, eb.history()  # Imports all that is needed, while the files can still be read.
os.environ["EVALBENCH_HOME"] = home
if os.geteuid() == 0:
    os.setuid(65534)  # Root may write anywhere.
print(eb.load_experiment("finished").df["output"][0], len(eb.history()))
eb.last().score(more=lambda: 1)
"""
    with tempfile.TemporaryDirectory() as folder:
        (store := Path(folder, "evalbench.db")).write_bytes(ORIGINAL)
        store.chmod(0o444)
        store.parent.chmod(0o555)
        result = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | {"EVALBENCH_HOME": folder}
        )
        assert store.read_bytes() == ORIGINAL
    assert result.stdout == "q0 é 2\n", result.stderr
    assert "It is read-only" in result.stderr


def test_one_damaged_experiment_does_not_hold_up_the_others():
    with closing(sqlite3.connect(STORE)) as store, store:
        store.execute("UPDATE trials SET output = '{' WHERE experiment = 2")
    assert_whole(eb.load_experiment("finished"))
    assert eb.history()["state"].tolist() == ["damaged", "finished"]
    with pytest.raises(StoreError, match="damaged"):
        eb.load_experiment("unfinished")
