"""Finding a suite's files, and reading them into one row for each test."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench.connectors.evalview.files import files_under, is_test_file
from evalbench.connectors.evalview.schema import Config, Expected, Output, Test, Weights
from evalbench.connectors.evalview.validation import located, read_checked
from evalbench.data.records import records_frame
from evalbench.data.text import read_text
from evalbench.errors import DataError, UsageError
from evalbench.models.schemas import Schema

DEFAULT_WEIGHTS = {"tool_accuracy": 0.3, "output_quality": 0.5, "sequence_correctness": 0.2}
_CONFIG_NAMES = ("config.yaml", "config.yml", ".evalview/config.yaml", ".evalview/config.yml")


def read(source: str, limit: int | None, options: dict[str, Any]) -> pd.DataFrame | None:
    """What `load` gives for a folder of tests or a file with a test's top-level keys, and `None` for the rest."""
    path = Path(source).expanduser()
    files = [file for file in files_under(path) if is_test_file(file)] if path.exists() and not options else []
    if files and path.is_file():
        keys = {line.partition(":")[0].rstrip().strip("\"'") for line in read_text(path, None).splitlines()}
        files = files if {"name", "input", "thresholds"} <= keys else []
    return read_suite(files) if files else None


def config_file(test_file: Path) -> Path | None:
    """The nearest one above the test, as far up as the working folder; or else that folder's."""
    here = Path.cwd()
    folders = [test_file.resolve().parent, *(up for up in test_file.resolve().parents[1:] if up.is_relative_to(here))]
    # A bare config.yaml in the working folder is usually some other program's, unless the tests are there too.
    candidates = (
        folder / name
        for position, folder in enumerate([*folders, here])
        for name in _CONFIG_NAMES
        if position == 0 or folder != here or name.startswith(".")
    )
    return next((path for path in candidates if path.is_file()), None)


def read_config(test_file: Path, given: Path | None = None) -> tuple[Config, Path]:
    """With the folder that the paths in it start from."""
    if (path := given or config_file(test_file)) is None:
        return Config(), Path.cwd()
    return read_checked(path, Config), path.parent.parent if path.parent.name == ".evalview" else path.parent


def read_suite(files: Sequence[Path], config: Path | None = None) -> pd.DataFrame:
    """How to reach the agent stays in the files, since headers can hold keys."""
    rows = [_row(read_checked(file, Test), file, read_config(file, config)[0]) for file in files]
    seen: dict[str, str] = {}
    for row in rows:
        if (other := seen.setdefault(row["name"], row["file"])) != row["file"]:
            raise DataError(f"{other} and {row['file']} are both named {row['name']!r}. Rename one.")
    used = [name for name in rows[0] if any(row[name] is not None for row in rows)] if rows else []
    return records_frame([{name: row[name] for name in used} for row in rows], "The suite")


def _row(test: Test, file: Path, config: Config) -> dict[str, Any]:
    expected = test.expected or Expected()
    output = expected.output or Output()
    limits = test.thresholds
    if output.json_schema is not None:
        try:
            Schema(output.json_schema)
        except UsageError as error:
            raise located(file, ["expected", "output", "json_schema"], str(error)) from None
    if 0 < limits.min_score < 1:
        raise located(file, ["thresholds", "min_score"], f"min_score is out of 100: write {limits.min_score * 100:g}.")
    sequences = [given for given in (expected.tool_sequence, expected.sequence) if given is not None]
    if len(sequences) == 2 and sequences[0] != sequences[1]:
        raise located(
            file, ["expected", "sequence"], "sequence is another name for tool_sequence, but differs from it."
        )
    return {
        "name": test.name,
        "description": test.description,
        "query": test.input.query,
        "context": test.input.context,
        "expected_tools": expected.tools,
        "tool_sequence": next(iter(sequences), None),
        "forbidden_tools": expected.forbidden_tools,
        **output.model_dump(),
        "metrics": expected.model_dump()["metrics"],
        "hallucination": _judged(file, "hallucination", test),
        "safety": _judged(file, "safety", test),
        "min_score": limits.min_score,
        "max_cost": limits.max_cost,
        "max_latency": limits.max_latency,
        "weights": _weights(file, config.scoring.weights if config.scoring else None, limits.weights),
        "generated": test.generated or None,
        "file": Path(os.path.relpath(file)).as_posix(),
    }


def _judged(file: Path, name: str, test: Test) -> Any:
    """`None` runs the check if there is a judge. Otherwise the settings say whether it must run."""
    block = getattr(test.expected, name, None)
    switch = getattr(test.checks, name, None)
    if block is None:
        return None if switch is None else {"check": switch}
    if switch not in (None, block.check):
        raise located(file, ["checks", name], f"checks.{name} contradicts expected.{name}. Remove one of them.")
    return block.model_dump()


def _weights(file: Path, *overrides: Weights | None) -> dict[str, float] | None:
    weights = dict(DEFAULT_WEIGHTS)
    for override in filter(None, overrides):
        weights |= override.model_dump(exclude_none=True)
    if abs(sum(weights.values()) - 1) > 0.001:
        raise located(file, ["thresholds", "weights"], f"the weights must add up to 1, and they are {weights}.")
    return None if weights == DEFAULT_WEIGHTS else weights
