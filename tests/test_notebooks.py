"""The tutorials: run on the smaller model, and as they are committed."""

import re
from pathlib import Path

import nbformat
import pytest
from nbconvert.preprocessors import ExecutePreprocessor

import evalbench as eb
from evalbench.cli.demo import DELIVERIES
from tests.support.cases import SMALL_MODEL
from tests.support.suites import evalbench

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
FEWER_TRIALS = {
    "data.head(20)": "data.head(3)",
    "max_trials=100": "max_trials=24",
    "limit=48": "limit=8",
    'questions.csv"': 'questions.csv", limit=4',
    "data.head(5)": "data.head(1)",
    "limit=12": "limit=2",
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_copied_notebook_runs(path):
    assert evalbench("notebooks", "--no-lab").code == 0
    notebook = nbformat.read(Path("evalbench-notebooks", path.name), as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert cells[0].source.startswith('MODEL = "local"')
    for cell in cells:
        for old, new in {'"local"': repr(SMALL_MODEL), **FEWER_TRIALS}.items():
            cell.source = cell.source.replace(old, new)
    ExecutePreprocessor(timeout=200).preprocess(notebook, {"metadata": {"path": "evalbench-notebooks"}})
    ran = eb.history()
    assert len(ran) > 0
    assert ran.loc[ran["errors"] > 0, "name"].tolist() == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_committed_notebook_is_small_and_has_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert [one for cell in cells for one in cell.outputs if "ename" in one or one.get("name") == "stderr"] == []
    assert "widgets" not in notebook.metadata
    assert re.findall(r"widget-view|/(?:tmp|home|root|Users)/", path.read_text("utf-8")) == []
    assert path.stat().st_size < 400_000


def test_every_link_leads_to_a_tutorial_and_every_tutorial_is_linked():
    links = {link for path in NOTEBOOKS for link in re.findall(r"\]\((\S+\.ipynb)\)", path.read_text("utf-8"))}
    assert links == {path.name for path in NOTEBOOKS[1:]}


def test_the_first_tutorial_has_the_demos_cases():
    assert (FOLDER / "data/deliveries.csv").read_bytes() == DELIVERIES.read_bytes()


def test_copying_again_keeps_edits():
    evalbench("notebooks", "--no-lab")
    (edited := Path("evalbench-notebooks", NOTEBOOKS[0].name)).write_text("mine")
    evalbench("notebooks", "--no-lab")
    assert edited.read_text() == "mine"
