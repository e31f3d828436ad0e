"""Against a real `langgraph dev`, which runs the graphs in `tests/support/langgraph_app.py`."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import evalbench as eb
from evalbench.errors import SetupError
from tests.support.kernel import wait_until
from tests.support.suites import evalbench, write_test

pytestmark = pytest.mark.slow

OFFLINE = {"LANGSMITH_TRACING": "false", "LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}


def post(url, body):
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
        return json.load(response)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if "EVALBENCH_LANGGRAPH" not in os.environ:
        pytest.skip("EVALBENCH_LANGGRAPH does not name the langgraph command, which .ci/run installs")
    folder = tmp_path_factory.mktemp("langgraph")
    shutil.copy(Path(__file__).parents[1] / "support/langgraph_app.py", folder / "app.py")
    graphs = {name: f"./app.py:{name}" for name in ("agent", "careful")}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"dev --no-browser --no-reload --allow-blocking --n-jobs-per-worker 10 --host 127.0.0.1 --port {port}"
    command, url = [os.environ["EVALBENCH_LANGGRAPH"], *options.split()], f"http://127.0.0.1:{port}"
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=OFFLINE | {"HOME": str(folder)}, stdout=log, stderr=log)

    def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError):
            return len(post(f"{url}/assistants/search", {})) == len(graphs)

    try:
        wait_until(is_up, 120)
        yield url
    finally:
        process.kill()
        process.wait()


def run(url, *questions, assistant="agent", **options):
    data = [{"question": question, "state": {"customer": "Ada", "basket": ["bag"]}} for question in questions]
    return eb.run(data, eb.agents.langgraph(url, assistant=assistant, context="state"), **options).df


def calls(df):
    return [[(call["arguments"]["item"], call["result"]) for call in made] for made in df["tool_calls"]]


def test_the_answer_tools_and_usage_of_cases_that_cannot_meet(url):
    threads = post(f"{url}/threads/count", {})
    df = run(url, "buy tea", "buy jam")
    assert df["output"].tolist() == ["Ada: bag, tea", "Ada: bag, jam"]
    assert calls(df) == [[("tea", "bought tea")], [("jam", "bought jam")]]
    assert df.loc[0, ["input_tokens", "output_tokens", "output.basket"]].tolist() == [20, 10, ["bag", "tea"]]
    assert df["cost"][0] == pytest.approx(20 * 0.15e-6 + 10 * 0.6e-6)
    assert post(f"{url}/threads/count", {}) == threads


def test_state_lasts_between_turns_and_each_call_counts_once(url):
    df = run(url, ["buy tea", "buy jam"], ["buy ham", "buy cake"])
    assert df["output"].tolist() == ["Ada: bag, tea, jam", "Ada: bag, ham, cake, candles"]
    assert [[item for item, _ in made] for made in calls(df)] == [["tea", "jam"], ["ham", "cake", "candles"]]
    assert df["input_tokens"].tolist() == [40, 50]


def test_a_simulated_user_stays_in_one_thread(url, server):
    server.respond = lambda request: ["buy tea", "buy jam", "[DONE]"][len(server.seen) - 1]
    talk = eb.agents.simulate(eb.agents.langgraph(url, context="state"), user="You shop.", model=server.model())
    df = eb.run([{"state": {"customer": "Ada", "basket": ["bag"]}}], talk).df
    assert df.loc[0, ["output", "output.ended_by", "input_tokens"]].tolist() == ["Ada: bag, tea, jam", "user", 40]


def test_an_error_has_its_cause_and_what_was_done_before_it(url):
    df = run(url, "buy unicorn", "loop", ["buy tea", "ignore"])
    assert df["status"].tolist() == ["failed"] * 3
    assert "OutOfStock('no unicorns are left') in 'tools'" in df["error"][0]
    assert (calls(df)[0], df["input_tokens"][0]) == ([("unicorn", None)], 10)
    assert "GraphRecursionError: Recursion limit" in df["error"][1]
    assert "no new message" in df["error"][2]


@pytest.mark.parametrize(("assistant", "cause"), [("agent", "May I buy a yacht?"), ("careful", "next node is 'tools'")])
def test_an_interrupt_is_no_answer(url, assistant, cause):
    df = run(url, "buy yacht", assistant=assistant)
    assert (df["status"][0], calls(df), df["input_tokens"][0]) == ("failed", [[("yacht", None)]], 10)
    assert cause in df["error"][0]


@pytest.mark.parametrize("server_misses_the_disconnect", [False, True])
def test_a_trial_that_times_out_cancels_its_run(url, tmp_path, monkeypatch, server_misses_the_disconnect):
    send = eb.agents.langgraph.send

    def send_ignoring_disconnects(self, method, url, body=None):
        return send(self, method, url, body and body | {"on_disconnect": "continue"})

    if server_misses_the_disconnect:
        monkeypatch.setattr(eb.agents.langgraph, "send", send_ignoring_disconnects)
    for seconds in (5, 30):  # On a busy machine, the first may pass before the server has started the run.
        assert "Timeout" in run(url, f"wait {tmp_path / 'cancelled'}", timeout=seconds)["error"][0]
        if (tmp_path / "started").exists():
            break
    wait_until((tmp_path / "cancelled").exists, 30)


@pytest.mark.parametrize(
    ("assistant", "message"),
    [("agnet", "registered graphs: agent, careful"), ("7a0c1f0e-0000-4000-8000-000000000000", "assistant not found")],
)
def test_an_unknown_assistant_stops_the_run(url, assistant, message):
    with pytest.raises(SetupError, match=message):
        run(url, "buy tea", "buy jam", assistant=assistant)


def test_the_command_line_finds_the_server_and_runs_a_suite_on_it(url):
    assert "(langgraph)" in evalbench("connect", url).text
    write_test(query="buy tea", expected={"tools": ["buy"], "output": {"contains": ["You: tea"]}})
    assert evalbench("run", "suite").text.endswith("1 passed, 0 failed\n")
