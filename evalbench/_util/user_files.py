"""Running users' Python files in this process, each as if Python had been started on it."""

import runpy
import sys
from pathlib import Path
from typing import Any

_folders_used: set[Path] = set()


def run_file(path: Path, name: str | None = None) -> dict[str, Any]:
    """What it defined. It can import from its own folder and the working folder, also later on."""
    folder = path.resolve().parent
    for other in _folders_used - {folder}:
        _forget(other)
    _folders_used.add(folder)
    sys.path[:] = dict.fromkeys([str(folder), *sys.path, str(Path.cwd())])
    arguments = sys.argv
    sys.argv = [str(path)]
    try:
        return runpy.run_path(str(path), run_name=name)
    finally:
        sys.argv = arguments


def _forget(folder: Path) -> None:
    """Two suites may each have an `agent.py`, and Python would give the second one the first's."""
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        file = getattr(module, "__dict__", {}).get("__file__")
        is_from_there = file and (Path(file) == folder / f"{top}.py" or Path(file).is_relative_to(folder / top))
        if is_from_there and top != "evalbench":
            del sys.modules[name]
