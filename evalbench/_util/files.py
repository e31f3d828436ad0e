"""Writing a file without ever leaving half of one, or destroying an input."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from evalbench.errors import UsageError

_INPUTS = (
    *(".ipynb", ".py", ".yaml", ".yml", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".gz"),
    *(".xlsx", ".parquet", ".db", ".db-wal", ".db-shm"),
)


def require_replaceable(path: Path, is_earlier_export: Callable[[Path], bool] = lambda path: False) -> None:
    """An export never takes the place of a notebook, code, data or a store."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file in it.")
    if path.is_file() and path.stat().st_size and path.suffix.lower() in _INPUTS and not is_earlier_export(path):
        raise UsageError(
            f"Will not overwrite {path}, which is not an earlier export of this kind. Choose another name."
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` if the block succeeds."""
    if path.name.startswith("evalbench.db"):
        raise UsageError(f"Will not write to {path}: that name is the store's.")
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(path: Path) -> None:
    """A process that is killed cannot remove its own."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
        writer = draft.suffixes[-2][1:]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> Path:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")
    return path
