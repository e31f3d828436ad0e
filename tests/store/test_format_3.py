"""The files of format 3 keep opening. `write_fixtures` made them with 0.3.0, and is not to be run again."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

import evalbench as eb
from evalbench.store.database import default_path

FIXTURES = Path(__file__).parents[1] / "fixtures"


def solve(n, image, skill):
    with eb.step("measure", input=image.size):
        eb.agents.log_tool_call("ruler", {"unit": "px"}, result=image.width)
    eb.agents.log_usage(10, 2, model="m", cost=0.25)
    eb.log_output("confidence", n / 20)
    if n == 7:
        raise KeyError(n)
    return f"<think>Hm.</think>{n if n % skill else 'no é'}"


def run(**options):
    rows = [{"n": n, "image": Image.new("RGB", (n + 1, 1), "red"), "expected": str(n)} for n in range(20)]
    return eb.run(rows, eb.grid(solve, skill=[2, 5]), [eb.scorers.exact()], name="format 3", **options)


def tables(exp):
    """The summary and the comparison need the two kinds of draw."""
    frames = {
        "df": exp.df.drop(columns=["image", "error.traceback"], errors="ignore"),
        "spans": exp.spans[["case", "variant", "kind", "name"]],
        "usage": exp.usage()[["name", "calls", "spent"]],
        "summary": exp.summary()[["variant", "score", "mean"]],
        "comparison": exp.compare().df[["score", "difference"]],
    }
    return {name: json.loads(frame.to_json(double_precision=6)) for name, frame in frames.items()}


def write_fixtures():
    exp = run()
    pairs = exp.compare().to_label(12, judge="exact")
    exp.add_labels(pairs.assign(label=pairs["exact"]))
    exp.to_excel("sample.xlsx", sample=10, name="sampled")
    eb.load("sample.xlsx", sheet="Cases").assign(label="pass", note="Fine.").to_csv("sample.csv", index=False)
    exp.add_labels("sample.csv", name="sampled")
    exp.to_parquet("format-3.parquet")
    with closing(sqlite3.connect(default_path())) as store:
        store.execute("VACUUM INTO 'copy.db'")
    Path("format-3.db.gz").write_bytes(gzip.compress(Path("copy.db").read_bytes()))
    Path("format-3.json.gz").write_bytes(gzip.compress(json.dumps(tables(exp)).encode()))


@pytest.mark.parametrize("source", ["store", "file"])
def test_trials_spans_media_labels_and_draws_open(source):
    Path("store").mkdir(exist_ok=True)
    Path("store/evalbench.db").write_bytes(gzip.decompress((FIXTURES / "format-3.db.gz").read_bytes()))
    exp = eb.last() if source == "store" else eb.read_parquet(FIXTURES / "format-3.parquet")
    found = tables(exp)
    for name, table in json.loads(gzip.decompress((FIXTURES / "format-3.json.gz").read_bytes())).items():
        assert {column: found[name][column] for column in table} == table
    assert [image.width for image in exp.cases()["image"]] == list(range(1, 21))
