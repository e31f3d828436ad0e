"""Telling which tool wrote a log."""

from pathlib import Path
from typing import Any

from evalbench._util import fast_json
from evalbench._util.names import listing
from evalbench.connectors.logs import harness, inspect_ai, promptfoo
from evalbench.connectors.logs.log import Log
from evalbench.core.results import Results
from evalbench.data.text import refuse_lfs_pointer
from evalbench.errors import DataError, EvalbenchError

_KNOWN = "Inspect's .eval and .json logs, promptfoo's .json results, and lm-evaluation-harness's results or samples"


def read_log(path: Path) -> Results:
    if path.is_dir():
        files = sorted(str(file) for suffix in ("eval", "json") for file in path.rglob(f"*.{suffix}"))
        if len(files) != 1:
            raise DataError(
                f"{path} does not hold exactly one log. Name the file: {listing(files, 5) or 'it has none'}."
            )
        path = Path(files[0])
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    refuse_lfs_pointer(path)
    try:
        return _read(path).results()
    except EvalbenchError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"It lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(
            f"{path.name} is damaged, or in a form that evalbench does not know. {problem}. It reads {_KNOWN}."
        ) from error


def _read(path: Path) -> Log:
    suffix = path.suffix.lower()
    if suffix == ".eval":
        return inspect_ai.read_archive(path)
    if suffix == ".jsonl":
        return harness.read_samples(path)
    document: Any = fast_json.loads(path.read_bytes()) if suffix == ".json" else None
    match document:
        case {"version": _, "eval": dict()}:
            return inspect_ai.read(document, document.get("samples") or ())
        case {"results": {"version": _, "results": list()}}:
            return promptfoo.read(document)
        case {"results": dict(), "configs": dict()}:
            return harness.read_results(path, document)
    raise DataError(f"{path.name} is none of {_KNOWN}. To score the rows of another file, use eb.load and eb.recorded.")
