import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import echo, questions
from tests.support.suites import evalbench, write, write_test


@pytest.mark.parametrize(
    "command",
    [
        "report a.ipynb -o a.ipynb",
        "report a.parquet -o ./a.parquet",
        "report a.parquet -o store/evalbench.db",
        "compare a.parquet a.parquet --html-report a.parquet",
        "run suite --junit suite/sum.yaml",
        "run suite --json cases.json",
        "run suite --baseline a.parquet --html-report a.parquet",
        "run suite --json out --junit out",
    ],
)
def test_no_command_overwrites_an_input(command, agent):
    nbformat.write(nbformat.v4.new_notebook(), "a.ipynb")
    write("cases.json", '{"question": ["q"]}')
    write_test()
    eb.run(questions(1), echo, eb.scorers.exact()).to_parquet("a.parquet")
    before = {file: file.read_bytes() for file in Path().rglob("*.*") if "store" not in file.parts}
    result = evalbench(*command.split())
    assert (result.code, "Choose another name" in result.text or "of its own" in result.text) == (2, True)
    assert {file: file.read_bytes() for file in before} == before
    assert (len(eb.history()), agent.seen) == (1, [])


def test_an_export_replaces_an_earlier_one_but_not_the_data_or_the_store():
    pd.DataFrame(questions(2)).to_parquet("cases.parquet")
    exp = eb.run("cases.parquet", echo)
    for export in (exp.to_parquet, exp.to_html):
        for path in ("cases.parquet", "store/evalbench.db", "store/evalbench.db-wal"):
            with pytest.raises(UsageError, match="Will not"):
                export(path)
    for _ in range(2):
        exp.to_parquet("a.parquet"), exp.to_html("a.html")
    assert (eb.load("cases.parquet").to_dict("records"), eb.last()) == (questions(2), eb.read_parquet("a.parquet"))


def test_the_next_export_removes_the_draft_of_one_that_was_killed():
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    abandoned, in_use = (Path(f".a[1].parquet.{pid}.part") for pid in (ended.pid, os.getppid()))
    abandoned.touch()
    in_use.touch()
    eb.run([{"n": 1}], lambda n: n).to_parquet("a[1].parquet")
    assert (abandoned.exists(), in_use.exists()) == (False, True)


def test_errors_in_the_frame_have_no_control_characters_for_a_spreadsheet_to_refuse():
    def fails():
        raise ValueError("\x1b[31mred\x1b[0m\x00")

    df = eb.run([{"n": 1}], {"task": fails, "scorer": lambda: 1}, {"grade": fails}).df
    assert [df["error"][0], df["grade.error"][1]] == ["ValueError: red\ufffd"] * 2
    assert "\x1b" not in df["error.traceback"][0]
