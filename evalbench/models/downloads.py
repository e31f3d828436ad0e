"""Finding a model's files: in a folder, in the Hugging Face cache, or by downloading them."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from evalbench._util.notebook import in_notebook
from evalbench.errors import SetupError


class ModelFiles(NamedTuple):
    folder: Path
    revision: str


def find_model(name: str, patterns: Sequence[str], weights: str) -> ModelFiles:
    """Fetches the files that match `patterns` unless they are on disk. One of them must match `weights`."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(folder.iterdir())]
        files = ModelFiles(folder.resolve(), hashlib.sha256(repr(stamps).encode()).hexdigest())
    else:
        folder = _snapshot(name, list(patterns), weights)
        files = ModelFiles(folder, folder.name)
    if not any(folder.glob(weights)):
        raise SetupError(f"The model {name!r} has no {weights} file.")
    return files


def _snapshot(name: str, patterns: list[str], weights: str) -> Path:
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        folder = Path(str(snapshot_download(name, allow_patterns=patterns, local_files_only=True)))
        if any(folder.glob(weights)):
            return folder
    try:
        with _progress_bars(name) as bars:
            return Path(str(snapshot_download(name, allow_patterns=patterns, tqdm_class=bars)))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"{name!r} is not a folder, and downloading it from Hugging Face failed: {cause}") from error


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
