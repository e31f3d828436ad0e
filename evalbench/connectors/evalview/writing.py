"""Writing YAML tests: from what an agent did, and as variations of another test."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from evalbench._util.codec import redacted
from evalbench._util.names import require_column, unique
from evalbench._util.values import as_text, jsonable, printable, shorten
from evalbench.connectors.evalview.files import files_under, is_test_file
from evalbench.connectors.evalview.schema import Test
from evalbench.connectors.evalview.validation import read_checked
from evalbench.data.cases import cell_values
from evalbench.errors import UsageError
from evalbench.testsets.variations import expand

_MIN_SCORE = 80
_LEAST_LATENCY_MS = 2000
_MOST_PHRASES = 3


def save(
    trials: pd.DataFrame,
    folder: str | os.PathLike[str],
    *,
    input: str = "query",
    expected: str | None = None,
    headroom: float | None = None,
) -> list[Path]:
    """Write trials as YAML tests that expect the agent to do the same again. No file is overwritten.

        eb.suites.save(table.selection, "tests/test-cases", input="question", expected="answer")

    Each test expects the same tools in the same order, or none if the trial called none.

    Args:
        trials: Rows of `exp.df`, such as `explore().selection`, all of one variant.
        input: The column with the user's message.
        expected: A column whose value the answer must contain. By default it must contain the numbers that
            it took from its tools' results.
        headroom: Also limit each test's cost and latency, to this many times the trial's.
    """
    columns = {str(name): cell_values(values) for name, values in trials.items()}
    query, answer = (
        name and require_column(name, columns, argument)
        for name, argument in ((input, "input="), (expected, "expected="))
    )
    if not {"case", "variant", "status", "tool_calls"} <= set(columns):
        raise UsageError("save takes rows of exp.df.")
    if len(set(columns["variant"])) > 1:
        raise UsageError("Choose one variant's trials first, as in trials.query(\"variant == 'new'\").")
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    if failed := [row for row in rows if row["status"] != "ok"]:
        raise UsageError(f"A trial that ended with an error makes no test: {failed[0]['error'] or 'it did not run'}")
    one_per_case = {row["case"]: row for row in reversed(rows)}
    return _write(
        Path(folder), [_from_trial(row, str(query), answer, headroom) for row in reversed(one_per_case.values())]
    )


def save_variations(file: Path, folder: Path, **options: Any) -> list[Path]:
    """`options` are those of `expand`. What the answer must say is not carried over, since the question changed."""
    test = read_checked(file, Test)
    if not isinstance(test.input.query, str):
        raise UsageError(f"{file} has several turns, and only a single query can be varied.")
    kept = test.model_dump(exclude_none=True, exclude_unset=True)
    expected = kept.setdefault("expected", {})
    expected.pop("metrics", None)
    expected["output"] = {key: value for key, value in expected.get("output", {}).items() if key != "contains"}
    queries = expand([{"query": test.input.query}], **options)["query"]
    changes = {
        "description": f"A model-written variation of {test.name!r}. Add what its answer must contain.",
        "generated": True,
    }
    return _write(
        folder,
        [
            kept | changes | {"name": f"{test.name}, variation", "input": kept["input"] | {"query": query}}
            for query in queries
        ],
    )


def _from_trial(row: dict[str, Any], query: str, answer: str | None, headroom: float | None) -> dict[str, Any]:
    tools = [call["name"] for call in row["tool_calls"]]
    phrases = _grounded_numbers(row) if answer is None else _accepted_phrase(row[answer], row["output"])
    limits: dict[str, float] = {"min_score": _MIN_SCORE + 5 if tools else _MIN_SCORE}  # Above 80, a wrong order fails.
    if headroom and row["cost"]:
        limits["max_cost"] = float(f"{row['cost'] * headroom:.2g}")
    if headroom and row["latency"]:
        limits["max_latency"] = max(_LEAST_LATENCY_MS, math.ceil(row["latency"] * headroom) * 1000)
    context = {"context": row["context"]} if isinstance(row.get("context"), dict) else {}
    return {
        "name": shorten(" ".join(as_text(row[query]).split()), 60),
        "input": {"query": row[query] if isinstance(row[query], list) else as_text(row[query])} | context,
        "expected": ({"tools": tools, "tool_sequence": list(tools)} if tools else {"tools": []})
        | ({"output": {"contains": phrases}} if phrases else {}),
        "thresholds": limits,
    }


def _accepted_phrase(expected: Any, output: Any) -> list[str]:
    """A list means any of these, while a test demands all of its phrases."""
    options = [
        as_text(option) for option in (expected if isinstance(expected, list) else [expected]) if option is not None
    ]
    return sorted(options, key=lambda option: option.lower() not in as_text(output).lower())[:1]


def _grounded_numbers(row: dict[str, Any]) -> list[str]:
    def numbers(value: Any) -> list[str]:
        return re.findall(r"\d+(?:[.,]\d+)*", as_text(value))

    returned = set(numbers([call["result"] for call in row["tool_calls"]]))
    return [number for number in dict.fromkeys(numbers(row["output"])) if number in returned][:_MOST_PHRASES]


def _write(folder: Path, tests: Iterable[dict[str, Any]]) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    existing = list(files_under(folder))
    names = {read_checked(file, Test).name for file in existing if is_test_file(file)}
    stems = {file.stem for file in existing}
    written = []
    for test in map(redacted, tests):
        names.add(name := unique(printable(test["name"]) or "test", names))
        stems.add(stem := unique(re.sub(r"\W+", "-", name.lower()).strip("-")[:50] or "test", {"config", *stems}))
        written.append(folder / f"{stem}.yaml")
        written[-1].write_text(
            yaml.safe_dump(jsonable(test | {"name": name}), sort_keys=False, allow_unicode=True), "utf-8"
        )
    return written
