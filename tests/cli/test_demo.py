import re
import subprocess
import sys

import pandas as pd
import pytest

import evalbench as eb
from evalbench.cli.demo import DELIVERIES
from tests.support.cases import SMALL_MODEL
from tests.support.server import completion
from tests.support.suites import evalbench

DATES = pd.read_csv(DELIVERIES).set_index("message")["date"]


@pytest.fixture
def hosted(server, monkeypatch):
    """Runs the demo on a model that knows every date, and words its reply with `reply(date, messages)`."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")

    def demo(reply, *options):
        def respond(request):
            messages = request.body["messages"]
            return completion(reply(DATES[re.search("Message: (.*)", messages[-1]["content"])[1]], messages))

        server.respond = respond
        result = evalbench("demo", "--model", "openai/gpt-6-luna", *options)
        assert result.code == 0, result.text
        lines = [line for line in result.text.splitlines() if not line.startswith("demo: ")]  # That is progress.
        assert max(map(len, lines)) <= 80
        return " ".join(" ".join(lines).split())

    return demo


def wordy_without_examples(date, messages):
    return date if len(messages) > 1 else f"The date is {date}."


@pytest.mark.slow
def test_the_demo_runs_prints_and_saves_on_a_real_model():
    command = [sys.executable, "-m", "evalbench.cli", "demo", "--model", SMALL_MODEL, "--limit", "2"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert "It is unclear whether strict is better" in result.stdout
    assert "Skipped: it needs 30 cases" in result.stdout
    assert "evalbench notebooks" in result.stdout
    assert result.stderr.splitlines()[-1].startswith("demo: 4/4 trials")
    assert eb.read_parquet("evalbench-demo.parquet").df["status"].tolist() == ["ok"] * 4


def test_it_shows_the_whole_loop_and_a_second_run_is_free_and_says_the_same(hosted, server):
    first = hosted(wordy_without_examples, "--output", "my results.parquet")
    assert "plain: All 20 failures hold the right answer inside a longer text" in first
    assert re.search(r"The new prompt is better: exact goes from 0.0% to 100.0% on \d+ held-out cases", first)
    assert "in order: - 3 examples" in first
    assert "report 'my results.parquet'" in first
    assert len(eb.read_parquet("my results.parquet").df) == 40

    calls = len(server.seen)
    second = hosted(wordy_without_examples, "--output", "my results.parquet")
    assert len(server.seen) == calls
    assert second == re.sub(r" This call spent \S+", "", first)


def test_the_fewest_cases_that_it_searches_on_can_show_a_gain(hosted):
    assert "The new prompt is better" in hosted(wordy_without_examples, "--limit", "30")


def test_it_claims_no_gain_for_a_model_that_is_always_right(hosted):
    shown = hosted(lambda date, messages: date)
    assert "plain: 100% exactly right" in shown
    assert "No case failed." in shown
    assert "No better prompt was found" in shown


def test_a_failure_with_no_finding_is_shown(hosted):
    shown = hosted(lambda date, messages: date.replace("20", "19", 1), "--limit", "1")
    assert "No finding covers 2 failures, such as “1928-01-30” for “2028-01-30”." in shown


def test_a_mistake_is_one_message_and_no_traceback():
    result = evalbench("demo", "--model", "openai/gpt-6-luna")
    assert result.code == 2
    assert re.fullmatch("Error: .*Set OPENAI_API_KEY.*", result.text.splitlines()[-1])
