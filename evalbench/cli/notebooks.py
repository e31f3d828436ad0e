"""`evalbench notebooks`: the tutorials, copied out and opened."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

_PACKAGE = Path(__file__).parents[1]
_FIRST = "1-quick-start.ipynb"


def notebooks(
    context: typer.Context,
    folder: Annotated[Path, typer.Option(help="Where to copy them.")] = Path("evalbench-notebooks"),
    lab: Annotated[bool, typer.Option(help="Open JupyterLab on them. Other options are passed on to it.")] = True,
) -> None:
    """Copy the tutorial notebooks to a folder, and open JupyterLab there. Files that exist are left as they are."""
    # A wheel carries them inside the package, and a checkout beside it.
    source = next(path for path in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks") if path.is_dir())
    for file in (*source.glob("*.ipynb"), *source.glob("data/*")):
        if not (target := folder / file.relative_to(source)).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
            if target.suffix == ".ipynb":
                _trust(target)
    print(f"The notebooks are in {folder}.", flush=True)
    if lab:
        raise typer.Exit(subprocess.call([sys.executable, "-m", "jupyterlab", _FIRST, *context.args], cwd=folder))


def _trust(path: Path) -> None:
    """As `jupyter trust` does, so that the saved tables are interactive. Only our own fresh copies come here."""
    import nbformat
    from nbformat.sign import NotebookNotary

    with suppress(OSError):  # Jupyter's folder may be read-only, and running a cell trusts its output anyway.
        NotebookNotary().sign(nbformat.read(path, as_version=4))
