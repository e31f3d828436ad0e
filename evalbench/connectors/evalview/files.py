"""Which files under a path are tests."""

from collections.abc import Iterator
from pathlib import Path

_NOT_TESTS = ("node_modules", "__pycache__", "site-packages")


def files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not (child.name.startswith(".") or child.name in _NOT_TESTS or (child.is_dir() and child.is_symlink())):
            yield from files_under(child)


def is_test_file(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and path.name.partition(".")[0] != "config"


def is_eval_file(path: Path) -> bool:
    return path.name.endswith((".eval.py", "_eval.py")) or (path.name.startswith("eval_") and path.suffix == ".py")
