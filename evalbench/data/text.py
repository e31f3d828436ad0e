"""A text file, compressed or not, as a string."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import filetype

from evalbench.errors import DataError

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def _unzip(path: Path) -> bytes:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise DataError(f"{path.name} holds {len(names)} files. Unpack it, and name one of them.")
        return archive.read(names[0])


def _unzstd(path: Path) -> bytes:
    import pyarrow as pa

    with pa.input_stream(path, "zstd") as stream:
        return bytes(stream.read())


DECOMPRESSORS: dict[str, Callable[[Path], bytes]] = {
    ".gz": lambda path: gzip.decompress(path.read_bytes()),
    ".bz2": lambda path: bz2.decompress(path.read_bytes()),
    ".xz": lambda path: lzma.decompress(path.read_bytes()),
    ".zst": _unzstd,
    ".zip": _unzip,
}


def ending(path: Path) -> str:
    """The one that names the format: `.csv` for `cases.csv.gz`."""
    return (Path(path.stem) if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


def refuse_lfs_pointer(path: Path) -> None:
    """For a folder, this looks at the files that hold a dataset's rows."""
    for file in [*path.rglob("*.arrow"), *path.rglob("*.parquet")] if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    raise DataError(f"{file} is a Git LFS pointer, not the file itself. Fetch that with: git lfs pull")


def read_text(path: Path, encoding: str | None) -> str:
    try:
        text = DECOMPRESSORS.get(path.suffix.lower(), Path.read_bytes)(path).decode(encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        kind = filetype.guess(error.object)
        if kind is not None and b"\0" in error.object:
            raise DataError(f"{path.name} is a .{kind.extension} file, not text.") from None
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path.name} is not {encoding or 'UTF-8'} text (line {line}). Save it as UTF-8, or name its "
            "encoding, as in encoding='cp1252' or encoding='utf-16'."
        ) from None
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. Usual ones are 'cp1252' and 'utf-16'.") from None
    except DataError:
        raise
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        raise DataError(f"Cannot read {path.name}: {error}") from None
    if text.lstrip().startswith("```"):
        raise DataError(f"{path.name} starts with a Markdown code fence (```). Delete the fence's two lines.")
    if text.lstrip()[:14].lower() == "<!doctype html":
        raise DataError(f"{path.name} is a web page, not data. A download may have saved a sign-in page in its place.")
    return text
