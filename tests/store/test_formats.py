"""What users saved must open for good. These fixtures are never rewritten."""

import datetime as dt
import shutil
from pathlib import Path

import pytest

import evalbench as eb

FIXTURES = Path(__file__).parents[1] / "fixtures"


def from_store():
    Path("store").mkdir()
    shutil.copyfile(FIXTURES / "format-1.db", "store/evalbench.db")
    return eb.load_experiment("format 1")


def from_parquet():
    return eb.read_parquet(FIXTURES / "format-1.parquet")


@pytest.mark.parametrize("open_it", [from_store, from_parquet])
def test_format_1_opens_whole(open_it):
    exp = open_it()
    df = exp.df
    assert df["status"].tolist() == ["ok"] * 4 + ["unavailable"] * 2 + ["failed"] * 2
    assert df.loc[0, ["output", "tags", "data.cost", "exact", "tone", "tone.reason"]].tolist() == [
        "Paris",
        ["a", 1],
        "007",
        True,
        "polite",
        "says please",
    ]
    assert (df["tone.metadata"][0], df["tool_calls"][0][0]["arguments"]) == ({"p": 0.9}, {"q": "capital"})
    assert df["output"][2] == {"city": ("Paris", b"\xff"), 1: dt.date(2026, 1, 2)}
    assert (df["steps"][2], df["output.context"][7]) == (2, ["Capital of Peru?"])
    assert "KeyError" in df["error.traceback"][7]
    assert df["human.metadata"].dropna().tolist() == [{"correction": "Paris."}]
    assert exp.usage()["spent"][0] == pytest.approx(40e-6)
    assert exp.variants["parameters"][0]["temperature"] == 0
    assert exp.score(more=lambda: 1) == eb.last()


def test_both_formats_hold_the_same_experiment_and_the_store_its_cache():
    assert from_store() == from_parquet()
    assert eb.clear_cache() == 2
