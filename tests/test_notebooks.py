"""The tutorials, run on the smaller model."""

from pathlib import Path

import nbformat
import pytest
from nbconvert.preprocessors import ExecutePreprocessor

import evalbench as eb
from tests.support.cases import SMALL_MODEL
from tests.support.suites import evalbench

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_copied_notebook_runs(path):
    assert evalbench("notebooks", "--no-lab").code == 0
    notebook = nbformat.read(Path("evalbench-notebooks", path.name), as_version=4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert first.source.startswith('MODEL = "local"')
    first.source = first.source.replace('"local"', repr(SMALL_MODEL), 1)
    ExecutePreprocessor(timeout=600).preprocess(notebook, {"metadata": {"path": "evalbench-notebooks"}})
    ran = eb.history()
    assert len(ran) > 0
    assert ran.loc[ran["errors"] > 0, "name"].tolist() == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_committed_notebook_is_small_and_has_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert "widgets" not in notebook.metadata
    assert path.stat().st_size < 400_000


def test_copying_again_keeps_edits():
    evalbench("notebooks", "--no-lab")
    (edited := Path("evalbench-notebooks", NOTEBOOKS[0].name)).write_text("mine")
    evalbench("notebooks", "--no-lab")
    assert edited.read_text() == "mine"
