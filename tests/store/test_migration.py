"""Larger stores that 0.1.0 and 0.2.0 wrote, with tool calls, labels, repeats and a half-finished run."""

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
from tests.fixtures import format_2_job, larger_job
from tests.support.widgets import press

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORE = Path("store/evalbench.db")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and file modes")


only_format_2 = pytest.mark.parametrize("old", [2], indirect=True)


class OldStore:
    """`tables` has what that version showed of each experiment, by its name or id."""

    def __init__(self, format):
        self.format = format
        self.content = self._read("db")
        # What a gap says is not stored.
        self.tables = json.loads(self._read("json").decode().replace("Not scored: the run stopped first.", NOT_SCORED))
        self.copy = f"store/evalbench.format-{format}.db"

    def _read(self, ending):
        return gzip.decompress((FIXTURES / f"format-{self.format}.larger.{ending}.gz").read_bytes())

    def tables_of(self, exp):
        return self.tables.get(exp.id) or self.tables[exp.name]

    def assert_whole(self, exp, without=None):
        tables = larger_job.tables(exp)
        if self.format == 1:  # Not stored: today a failed trial counts as the worst on any score.
            for row in exp.df.query("status == 'failed'").index:
                tables["df"]["steps"][str(row)] = None
        for name, table in self.tables_of(exp).items():
            for column in table.keys() - {without}:
                assert tables[name][column] == table[column], column

    def assert_all_whole(self):
        for name in self.tables:
            self.assert_whole(eb.load_experiment(name))


@pytest.fixture(params=[1, 2])
def old(request, isolated):
    store = OldStore(request.param)
    STORE.parent.mkdir()
    STORE.write_bytes(store.content)
    return store


@pytest.fixture
def model():
    server = larger_job.start_server()
    yield server
    server.close()


def dump(path):
    with closing(sqlite3.connect(path)) as store:
        return store.execute("PRAGMA user_version").fetchone(), list(store.iterdump())


def test_every_value_opens_and_the_old_store_is_kept_aside(old):
    before = dump(STORE)
    old.assert_all_whole()
    from_file = eb.read_parquet(FIXTURES / f"format-{old.format}.larger.parquet")
    old.assert_whole(from_file, without="error.traceback" if old.format == 2 else None)  # Its export left that out.
    assert from_file.spans.equals(eb.load_experiment("finished").spans)
    requests = from_file.spans.query("kind == 'model' and variant == 'agent'")["input"]
    assert [message.role for message in requests.iloc[1]] == ["user", "assistant", "tool"]
    assert from_file.spans["start"].isna().all() == (old.format == 1)
    assert (dump(old.copy), dump(STORE)[0]) == (before, (3,))


def test_its_replies_are_not_paid_for_again_and_its_labels_follow(old, model):
    notes = old.tables_of(eb.load_experiment("finished"))["df"]["human.reason"].values()
    again = larger_job.run("finished")
    assert model.seen == []
    assert set(again.df["human.reason"].dropna()) <= set(notes)
    assert again.df["human"].count() >= 12


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a function's fingerprint is of its bytecode")
def test_its_unfinished_run_is_resumed(old, model):
    before = eb.load_experiment("unfinished")
    done, paid = before.df.query("status != 'not_run'"), before.usage()["spent"].sum()
    exp = larger_job.run("unfinished", resume=True)
    assert exp.id == before.id
    assert exp.df.loc[done.index, ["output", "latency"]].equals(done[["output", "latency"]])
    assert exp.df["status"].value_counts().to_dict() == {"ok": 118, "failed": 2}
    assert len(model.seen) + round(paid / 0.015) == 60 + 118  # The agent's calls are those of the finished run.
    assert exp.usage()["spent"].sum() == pytest.approx(178 * 0.015)


@only_format_2
def test_its_playground_has_its_attempts_and_pays_for_none_again(old, model):
    panel = format_2_job.playground()
    attempts = {name: texts["user"] for name, texts in panel._controls.history["entries"].items()}
    assert attempts == {"attempt 1": "Say {{ question }}", "attempt 2": "{{ question }}"}
    assert (panel.prompt.template, panel._controls.history["looks"]) == ("half typed", 1)
    old.assert_whole(panel.experiment)
    old.assert_whole(panel.final_check)
    for action in ("sample", "check"):
        assert press(panel, action, user="{{ question }}") is None
    assert (model.seen, panel._controls.history["looks"]) == ([], 1)


@only_format_2
def test_its_grown_experiment_keeps_its_labels_and_says_which_outputs_had_no_answer(old, model):
    from_file = eb.read_parquet(FIXTURES / "format-2.grown.parquet")
    old.assert_whole(from_file)
    for exp in (from_file, eb.load_experiment("grown")):
        assert "no answer that the scorer can read" in str(exp.diagnose())
    exp = format_2_job.grown([{"id": n, "n": n, "expected": n} for n in range(13)], resume=True)
    assert (exp.df["number"].sum(), exp.df["human"].count(), len(model.seen)) == (13, 16, 2)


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
def test_a_kill_during_the_migration_loses_nothing(old, statement):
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
    old.assert_all_whole()
    assert eb.clear_cache() == sum('INSERT INTO "replies"' in line for line in dump(old.copy)[1]) > 0


@posix_only
@pytest.mark.slow
def test_a_read_only_store_opens_and_stays_as_it_is(old):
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
        (store := Path(folder, "evalbench.db")).write_bytes(old.content)
        store.chmod(0o444)
        store.parent.chmod(0o555)
        result = subprocess.run(
            [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | {"EVALBENCH_HOME": folder}
        )
        assert store.read_bytes() == old.content
    assert result.stdout == f"q0 é {len(old.tables)}\n", result.stderr
    assert "It is read-only" in result.stderr


def test_one_damaged_experiment_does_not_hold_up_the_others(old):
    with closing(sqlite3.connect(STORE)) as store, store:
        store.execute("UPDATE cases SET data = '{' WHERE experiment = 2")
    old.assert_whole(eb.load_experiment("finished"))
    assert eb.history()["state"].tolist()[-2:] == ["damaged", "finished"]
    with pytest.raises(StoreError, match="damaged"):
        eb.load_experiment("unfinished")
