"""Compressed files, and files that Git LFS has not fetched."""

from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

import evalbench as eb
from evalbench.errors import DataError

ROWS = [{"question": "Zürich?", "answer": "007"}, {"question": "b", "answer": "NA"}]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst", "zip"])
def test_compressed_files_are_read_and_damaged_ones_refused(compression):
    pd.DataFrame(ROWS).to_csv(table := Path(f"a.tsv.{compression}"), sep="\t")
    pd.DataFrame(ROWS).to_json(lines := Path(f"a.jsonl.{compression}"), orient="records", lines=True)
    assert [eb.load(file).to_dict("records") for file in (table, lines)] == [ROWS, ROWS]
    for damaged in (table.read_bytes()[:-10], b"not compressed"):
        table.write_bytes(damaged)
        with pytest.raises(DataError, match="Cannot read a.tsv"):
            eb.load(table)


def test_an_archive_of_several_files_is_refused():
    with ZipFile("a.csv.zip", "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, "q\na\n")
    with pytest.raises(DataError, match="^a.csv.zip holds 2 files"):
        eb.load("a.csv.zip")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl.gz", "a.xlsx", "a.parquet", "a.yaml", "a.bin", "a"])
def test_a_git_lfs_pointer_is_named(name):
    Path(name).write_text(POINTER)
    for read in (eb.load, eb.read_parquet):
        with pytest.raises(DataError, match="Git LFS.*git lfs pull"):
            read(name)


@pytest.mark.parametrize("name", ["data-00000.arrow", "test.yaml"])
def test_a_git_lfs_pointer_in_a_folder_is_named(name):
    Path("cases").mkdir()
    Path("cases", name).write_text(POINTER)
    with pytest.raises(DataError, match=f"{name} is a Git LFS pointer"):
        eb.load("cases")
