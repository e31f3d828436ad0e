"""From a model's name to one GGUF file: choosing among a repository's files, and keeping what was converted."""

import glob
import hashlib
import json
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock

from evalbench._util.files import replacing, write_text
from evalbench._util.names import listing
from evalbench.errors import SetupError
from evalbench.models.downloads import downloaded, find_model, list_repository, revision_of
from evalbench.models.local.llama_config import read_llama

_DEFAULT_QUANTISATIONS = ("Q4_K_M", "Q8_0")
_SETTINGS = ["*.json", "*.jinja"]
_SAFETENSORS = "*.safetensors"
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")  # llama.cpp is given the first part, and finds the others.
_CONVERTER_VERSION = 1  # Raise it when the converter would write something else.


class Weights(NamedTuple):
    """`path` is a GGUF file or a folder of safetensors. `source` is the same for all revisions of a model."""

    source: str
    path: Path
    revision: str


def find_weights(name: str) -> Weights:
    """`name` is a GGUF file, or a folder or repository with an optional `:quantisation`."""
    path = Path(name).expanduser()
    if path.is_file():
        if path.suffix != ".gguf":
            raise SetupError(f"{name!r} is not a .gguf file. For a model in safetensors format, name its folder.")
        return _gguf_on_disk(path)
    if path.suffix == ".gguf" and ":" not in path.name and not path.exists():
        raise SetupError(f"There is no file {name!r}. For one in a repository, write 'local/owner/model:file.gguf'.")
    tagged = None if path.is_dir() else re.fullmatch(r"(.+):([^:/\\]+)", name)
    place, tag = tagged.groups() if tagged else (name, None)
    folder = Path(place).expanduser()
    if not folder.is_dir():
        return _from_hub(place, tag)
    if tag is None and any(folder.glob(_SAFETENSORS)):
        return _safetensors(str(folder.resolve()))
    return _gguf_on_disk(folder / _choose(place, [file.name for file in folder.iterdir()], tag)[0])


def as_gguf(weights: Weights) -> Path:
    """Converts safetensors, unless this or another process has done so."""
    if weights.path.is_file():
        return weights.path
    folder = _own_folder(weights.source)
    target = folder / f"{weights.revision}.gguf"
    if target.exists():
        return target
    from evalbench.models.local.convert import convert

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not target.exists():
            for outdated in [*folder.glob("*.gguf"), *folder.glob("*.part")]:
                outdated.unlink()
            with replacing(target) as draft:
                convert(weights.path, draft)
    return target


def _gguf_on_disk(file: Path) -> Weights:
    parts = [other for other in file.parent.glob("*.gguf") if _PART.sub("", other.name) == _PART.sub("", file.name)]
    return Weights(str(file), file.absolute(), revision_of(parts))


def _safetensors(source: str) -> Weights:
    files = find_model(source, [*_SETTINGS, _SAFETENSORS], _SAFETENSORS)
    return Weights(source, files.folder, f"{files.revision}-{_CONVERTER_VERSION}")


def _from_hub(repository: str, tag: str | None) -> Weights:
    if tag is None and downloaded(repository, [*_SETTINGS, _SAFETENSORS], _SAFETENSORS):
        return _safetensors(repository)
    # The choice is kept, so that the name works offline and means the same whatever else has been downloaded.
    choice = _own_folder(f"{repository}:{tag or ''}") / "choice.json"
    if choice.exists():
        parts = json.loads(choice.read_bytes())
    else:
        names = list_repository(repository)
        if tag is None and any("/" not in name and name.endswith(".safetensors") for name in names):
            read_llama(find_model(repository, _SETTINGS, "config.json").folder)  # Refuses before the large download.
            return _safetensors(repository)
        parts = _choose(repository, names, tag)
    patterns = [glob.escape(part) for part in parts]
    files = find_model(repository, patterns, *patterns)
    if not choice.exists():
        write_text(choice, json.dumps(parts))
    return Weights(repository, files.folder / parts[0], f"{files.revision}/{parts[0]}")


def _choose(place: str, names: list[str], tag: str | None) -> list[str]:
    """The files of one GGUF model, in order."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        if name.endswith(".gguf") and "mmproj" not in name.lower():  # Those only add sight to a model.
            models.setdefault(PurePosixPath(_PART.sub("", name)).name, []).append(name)
    if not models:
        raise SetupError(f"The model {place!r} has no {'*.gguf' if tag else '*.gguf or *.safetensors'} file.")
    if tag is None and len(models) == 1:
        return next(iter(models.values()))
    for wanted in [tag] if tag else _DEFAULT_QUANTISATIONS:
        ending = re.compile(rf"(^|[-._]){re.escape(wanted.removesuffix('.gguf'))}\.gguf$", re.IGNORECASE)
        matches = [parts for model, parts in models.items() if ending.search(model)]
        if len(matches) == 1:
            return matches[0]
    problem = f"has no single GGUF file for {tag!r}" if tag else "has several GGUF files"
    raise SetupError(
        f"{place!r} {problem}. Choose one by the end of its name, as in 'local/{place}:Q4_K_M'. "
        f"It has {listing(models, limit=50)}."
    )


def _own_folder(source: str) -> Path:
    """Beside the Hugging Face cache, so that all of a user's projects share it."""
    from huggingface_hub import constants

    label = re.sub(r"[^\w.-]", "-", Path(source).name)[:60]
    digest = hashlib.sha256(source.encode()).hexdigest()[:12]
    return Path(constants.HF_ASSETS_CACHE, "evalbench", f"{label}-{digest}")
