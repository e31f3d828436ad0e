"""Runs the tutorials with an empty store, and saves their outputs.

./dev python -m docs.tutorials                  # all of them
./dev python -m docs.tutorials 5-judges.ipynb   # one
"""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
WIDGET = "application/vnd.jupyter.widget-view+json"


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(FOLDER / "data", Path(folder, "data"))
        client = NotebookClient(notebook, store_widget_state=False, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # A widget needs its kernel, and is followed by a plain view that does not.
            cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in [FOLDER / name for name in sys.argv[1:]] or sorted(FOLDER.glob("*.ipynb")):
        refresh(path)
        print(path.name, flush=True)
