"""Writing YAML suites, and running the command line in this process."""

import contextlib
import io
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import yaml

from evalbench.cli.main import main

REPLY = {"response": "The sum is 5.", "steps": [{"tool": "parse"}, {"tool": "add", "output": 5}], "cost": 0.01}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else yaml.safe_dump(content), "utf-8")


def write_test(name="sum", expected=None, thresholds=None, query="2 + 3?", **more):
    limits = {"min_score": 90} | (thresholds or {})
    write(
        f"suite/{name}.yaml",
        {"name": name, "input": {"query": query}, "expected": expected or {}, "thresholds": limits} | more,
    )


def evalbench(*arguments, typed=""):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):  # noqa: SIM117
        with patch.multiple(sys, argv=["evalbench", *map(str, arguments)], stdin=io.StringIO(typed)):
            try:
                main()
            except SystemExit as exit:
                return SimpleNamespace(code=exit.code, text=output.getvalue())
