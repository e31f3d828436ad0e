import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import evalbench as eb
from evalbench.ci.baselines import find_baselines
from evalbench.cli.main import app
from evalbench.errors import NotFound, UsageError
from tests.support.cases import echo, questions, run_at, scored


def listed():
    result = CliRunner().invoke(app, ["history"])
    assert result.exit_code == 0
    return [" ".join(line.split()) for line in result.output.splitlines()[1:]]


def test_a_judges_failures_are_counted():
    eb.run(questions(40), echo, {"judge": lambda output: 1 / (output == "q0")})
    for _ in ("computed", "from the saved overview"):
        assert eb.history()[["cases", "errors", "mean", "mean_at_best"]].values.tolist() == [[40, 39, 0.025, 1]]
    assert listed()[0].endswith("40 1 39 judge 0.025 to 1.000 (echo), on 1 of 40 cases")


@pytest.mark.parametrize(("higher_is_better", "easy", "hard"), [(True, 5, 2), (False, 2, 9)])
def test_a_run_that_crashes_on_the_hard_cases_is_never_listed_as_better(higher_is_better, easy, hard):
    scorer = eb.scorer(lambda output: output, higher_is_better=higher_is_better)
    scored(a=[easy, hard] * 5, scorer=scorer)
    scored(a=[easy, KeyError()] * 5, scorer=scorer)
    for table in (eb.history(), eb.history(scores=True)):
        assert table["mean"].fillna(-1).tolist() == ([2.5, 3.5] if higher_is_better else [-1, 5.5])


def test_a_damaged_experiment_is_listed_with_the_rest():
    for name in ("first", "second", "third"):
        eb.run(questions(2), echo, eb.scorers.exact(), name=name)
    with closing(sqlite3.connect("store/evalbench.db")) as store, store:
        store.execute("UPDATE experiments SET header = '{' WHERE name = 'second'")
        store.execute("UPDATE experiments SET overview = '{' WHERE name = 'first'")
    assert eb.history()["state"].tolist() == ["finished", "damaged", "finished"]
    assert eb.history(scores=True)["name"].tolist() == ["third", "first"]
    assert listed()[1].endswith("second damaged")
    assert len(eb.history("second")) == 1


def test_metadata_and_the_commit_are_saved_with_a_run(tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    def run(**options):
        return eb.run([{"n": 1}], lambda n: n, name="noted", **options)

    assert (run().commit, eb.history()["metadata"][0]) == (None, {})
    git("init", "-q")
    assert run().commit is None
    Path("prompt.txt").write_text("one")
    git("add", "prompt.txt")
    git("commit", "-qm", "Start")
    run(metadata={"ticket": "ML-42", "rate": np.float64(0.5), "file": Path("a.csv")})
    wanted = {"ticket": "ML-42", "rate": 0.5, "file": "a.csv"}
    assert eb.history().loc[0, ["commit", "metadata"]].tolist() == [git("rev-parse", "HEAD"), wanted]

    Path("prompt.txt").write_text("two")
    copy = eb.read_parquet(run(resume=True, metadata={"rate": 1}).to_parquet(tmp_path / "noted.parquet"))
    assert (copy.commit, copy.metadata) == (git("rev-parse", "HEAD") + "-dirty", wanted | {"rate": 1})
    with pytest.raises(eb.EvalbenchError, match="metadata is a dict"):
        run(metadata="a note")


def test_credentials_in_metadata_are_not_saved():
    metadata = {"db": {"urls": ["postgres://u:hunter2pass@127.0.0.1/x"]}, "password": "swordfish", "max_tokens": 5}
    saved = eb.run([{"n": 1}], lambda n: n, metadata=metadata).metadata
    assert saved == {"db": {"urls": ["postgres://[redacted]@127.0.0.1/x"]}, "password": "[redacted]", "max_tokens": 5}
    addresses = ["redis://:hunter2@127.0.0.1/0", "host=db Password=hunter2;", "postgres://u:a@hunter2@127.0.0.1/x"]
    assert "hunter2" not in str(eb.run([{"n": 1}], lambda n: n, metadata={"db": addresses}).metadata)


def test_runs_are_named_and_loaded_by_their_commit():
    first, second = "b30f51c" + "0" * 33, "b30f999" + "1" * 33
    clean = run_at(first, [True])
    edited = run_at(first + "-dirty", [True])
    later = run_at(second + "-dirty", [False])
    for wanted, run in {"b30f51c": clean, f"help@{first}": clean, "B30F51C-dirty": edited, "help@b30f9": later}.items():
        assert eb.load_experiment(wanted).id == run.id
    assert eb.compare(clean, later).df.loc[0, ["baseline", "variant"]].tolist() == [
        "help@b30f51c",
        "help@b30f999-dirty",
    ]
    assert [one.id for one in find_baselines("help@b30f51c")] == [clean.id]

    again = run_at(first, [True])
    assert eb.compare(clean, again).df["variant"][0] == f"help {again.id[:6]}"
    run_at(first, [True], name="other")
    assert eb.load_experiment("help@b30f51c").id == again.id
    for ambiguous in ("b30f51c", "help@b30f"):
        with pytest.raises(UsageError, match="could mean any of .*'help@b30f51c00000'"):
            eb.load_experiment(ambiguous)
    with pytest.raises(NotFound):
        eb.load_experiment("other@b30f999")
