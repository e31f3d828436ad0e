import subprocess
import sys

import pytest

import evalbench as eb
from tests.support.cases import SMALL_MODEL

pytestmark = pytest.mark.slow


def evalbench(*arguments):
    return subprocess.run([sys.executable, "-m", "evalbench.cli", *arguments], capture_output=True, text=True)


def test_the_demo_runs_prints_and_saves():
    result = evalbench("demo", "--model", SMALL_MODEL, "--limit", "2")
    assert result.returncode == 0, result.stderr
    assert "2 cases × 2 variants" in result.stdout
    assert "jupyterlab" in result.stdout
    assert result.stderr.splitlines()[-1].startswith("demo: 4/4 trials")
    assert eb.read_parquet("evalbench-demo.parquet").df["contains"].any()


def test_a_mistake_is_one_message_and_no_traceback():
    result = evalbench("demo", "--model", "openai/gpt-6-luna")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Set OPENAI_API_KEY" in result.stderr
