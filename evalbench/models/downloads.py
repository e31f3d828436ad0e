"""Finding a model's files: in a folder, in the Hugging Face cache, or by downloading them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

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
        return Path(str(snapshot_download(name, allow_patterns=patterns)))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"{name!r} is not a folder, and downloading it from Hugging Face failed: {cause}") from error
