import sqlite3
from pathlib import Path

import pytest

import evalbench as eb

DATA = [{"n": n, "expected": n} for n in range(30)]


def task(n):
    with Path("calls").open("a") as calls:
        calls.write(f"{n}\n")
    if n in map(int, Path("broken").read_text().split()):
        if Path("outage").exists():
            raise eb.errors.Unavailable("down")
        raise ConnectionError(f"the database is down for private-{n}")
    return n


def run(broken, **options):
    Path("broken").write_text(" ".join(map(str, broken)))
    Path("calls").write_text("")
    exp = eb.run(DATA, task, [eb.scorers.exact()], name="flaky", resume=True, **options)
    return exp, sorted(map(int, Path("calls").read_text().split()))


def test_only_failed_trials_run_again_and_their_first_attempts_stay_on_record(tmp_path):
    run([3, 4, 5])
    assert run([])[1] == []
    exp, calls = run([5], retry="failed")
    assert calls == [3, 4, 5]
    for again in (exp, eb.last(), eb.read_parquet(exp.to_parquet(tmp_path / "exp.parquet"))):
        assert again.df["exact"].sum() == 29
        assert again.df["error.earlier"].dropna().to_dict() == {
            n: [f"ConnectionError: the database is down for private-{n}"] for n in (3, 4, 5)
        }
        assert "3 trials failed at first and got a second try; 2 then gave an output" in repr(again)
    rows = sqlite3.connect(exp._store).execute("SELECT count(*) FROM trials WHERE status = 'failed'")
    assert rows.fetchone() == (4,)
    assert "private-" not in exp.to_html(tmp_path / "report.html", columns=["n"]).read_text()
    assert "up to 3 tries" in repr(run([], retry="failed")[0])


def test_a_retry_that_does_not_end_leaves_the_failure_standing():
    run([3])
    Path("outage").touch()
    for exp in (run([3], retry="failed")[0], eb.last()):
        assert exp.df.loc[3, ["status", "exact"]].tolist() == ["failed", False]
        assert "second try" not in repr(exp)


def test_retry_needs_resume():
    with pytest.raises(eb.EvalbenchError, match="resume=True, retry='failed'"):
        eb.run(DATA, task, retry="failed")


def test_a_file_from_before_the_retry_does_not_undo_it():
    before = run([3])[0].to_parquet("before.parquet")
    run([], retry="failed")
    assert eb.read_parquet(before).save().df["exact"].all()
    assert len(eb.history()) == 1
