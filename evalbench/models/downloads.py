"""Finding a model's files: in a folder, in the Hugging Face cache, or by downloading them."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from evalbench._util.notebook import in_notebook
from evalbench.errors import SetupError


class ModelFiles(NamedTuple):
    folder: Path
    revision: str


def find_model(name: str, patterns: Sequence[str], *required: str) -> ModelFiles:
    """Fetches the files that match `patterns`, unless there is a file on disk for each pattern in `required`."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        files = ModelFiles(folder.resolve(), revision_of(file for pattern in patterns for file in folder.glob(pattern)))
    else:
        folder = downloaded(name, patterns, *required) or _download(name, patterns)
        files = ModelFiles(folder, folder.name)
    for pattern in required:
        if not any(folder.glob(pattern)):
            raise SetupError(f"The model {name!r} has no {pattern} file.")
    return files


def revision_of(files: Iterable[Path]) -> str:
    """Changes whenever one of the files is written."""
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def downloaded(name: str, patterns: Sequence[str], *required: str) -> Path | None:
    """The repository's folder in the Hugging Face cache, if it has the required files."""
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        folder = Path(str(snapshot_download(name, allow_patterns=list(patterns), local_files_only=True)))
        if all(any(folder.glob(pattern)) for pattern in required):
            return folder
    return None


def list_repository(name: str) -> list[str]:
    from huggingface_hub import list_repo_files

    with _explaining_failure(name):
        return list_repo_files(name)


def _download(name: str, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download

    with _explaining_failure(name), _progress_bars(name) as bars:
        return Path(str(snapshot_download(name, allow_patterns=list(patterns), tqdm_class=bars)))


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"{name!r} is not a path on this machine, and downloading it from Hugging Face failed: {cause}"
        ) from error


@contextmanager
def _progress_bars(name: str) -> Iterator[Any]:
    """A tqdm class, or `None` for the usual one. In a notebook, the usual bars are widgets that stay in the saved file.

    There, one line is redrawn in place and emptied at the end.
    """
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled

    if not in_notebook() or are_progress_bars_disabled():
        yield None
        return
    from IPython.display import DisplayHandle
    from tqdm import tqdm

    line = DisplayHandle()
    most = 0
    is_over = False

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, name: str | None = None, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False, "mininterval": 0.25})

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            nonlocal most
            if self.unit == "B" and self.n > most and not is_over:  # Several bars count the same bytes.
                most = self.n
                line.update(
                    {"text/plain": f"Downloading {name}: {most / 1e6:,.0f} of {self.total / 1e6:,.0f} MB"}, raw=True
                )

    line.display({"text/plain": f"Downloading {name}…"}, raw=True)
    try:
        yield Bar
    finally:
        is_over = True
        line.update({"text/plain": ""}, raw=True)
