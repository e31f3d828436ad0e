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
