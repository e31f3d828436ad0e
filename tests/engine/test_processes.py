"""Real kernels and real processes: interrupts, kills and a shared store."""

import asyncio
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import evalbench as eb
from tests.support.kernel import wait_until

pytestmark = pytest.mark.slow

SETUP = """
import evalbench as eb, openai
data = [{{"question": f"q{{n}}", "expected": f"q{{n}}"}} for n in range(200)]
client = openai.AsyncOpenAI(base_url="{url}", api_key="none")

async def ask(question):
    reply = await client.chat.completions.create(model="m", messages=[{{"role": "user", "content": question}}])
    return reply.choices[0].message.content
"""
RUN = "exp = eb.run(data, ask, [eb.scorers.exact()], name='long', concurrency=4, resume={resume})"


def stall_after(server, count):
    async def respond(request):
        if len(server.seen) > count:
            await asyncio.sleep(600)
        return request.prompt

    server.respond = respond


def python(code, **options):
    return subprocess.Popen([sys.executable, "-c", code], **options)


BACKGROUND_RUN = """
import atexit, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import evalbench as eb

waiting, closed = threading.Semaphore(0), threading.Event()

def client(n):
    waiting.release()
    closed.wait()
    raise OSError("closed")

def task(n):
    if n == 0:
        raise ValueError("its own fault")
    if n == 2:
        client(n)
    if n == 3:
        try:
            client(n)
        except OSError:
            return "fallback"
    return "ok"

def judge(n):
    return n != 4 or client(n)

data = [{"n": n} for n in range(5)]
run = threading.Thread(target=lambda: eb.run(data, task, [judge], name="cut", concurrency=3), daemon=True)
"""


def assert_only_gaps_were_left():
    df = eb.load_experiment("cut").df
    assert df["status"].tolist() == ["failed", "ok", "not_run", "not_run", "ok"]
    assert df["judge.error"][4].startswith("Not scored: the run stopped first")


def test_what_an_exit_cuts_off_is_a_gap():
    ending = """
run.start()
for _ in range(3):
    waiting.acquire()
atexit.register(lambda: (closed.set(), run.join()))
"""
    process = python(BACKGROUND_RUN + ending, stderr=subprocess.PIPE, text=True)
    assert "Traceback" not in process.communicate()[1]
    assert_only_gaps_were_left()


def test_what_a_kernels_restart_cuts_off_is_a_gap(kernel):
    ending = """
def client(n):
    # The first child dies of the restart's interrupt, and the others are ended later.
    script = "touch ready$0; exec sleep 60" if n == 2 else "trap '' INT; touch ready$0; exec sleep 60"
    subprocess.run(["sh", "-c", script, str(n)], check=True)

atexit.register(run.join)
run.start()
"""
    kernel.run(BACKGROUND_RUN + ending)
    wait_until(lambda: len([*Path().glob("ready?")]) == 3)
    kernel.restart(now=False)
    assert_only_gaps_were_left()


def test_a_run_that_outlives_the_main_thread_goes_on_until_a_pool_refuses_it():
    ending = """
def task(n):
    threading.main_thread().join()
    return 1 / n if n < 2 else ThreadPoolExecutor().submit(str, n).result()

threading.Thread(target=lambda: eb.run(data, task, name="cut", concurrency=1)).start()
"""
    process = python(BACKGROUND_RUN + ending, stderr=subprocess.PIPE, text=True)
    assert "2 of 5 trials of 'cut' are saved" in process.communicate()[1]
    assert eb.load_experiment("cut").df["status"].tolist() == ["failed", "ok", *["not_run"] * 3]


def test_a_kernel_runs_twice_with_one_async_client(kernel, server):
    kernel.run(SETUP.format(url=server.url) + "import asyncio; before = asyncio.run, asyncio.Task")
    for _ in range(2):
        cell = kernel.run(RUN.format(resume=False) + "\nprint(exp.df['exact'].sum())")
        assert cell.text == "200\n"
        assert "200/200 trials" in cell.displays[-1]["text/plain"]
    assert kernel.run("print(before == (asyncio.run, asyncio.Task))").text == "True\n"
    assert kernel.run("print(len((await eb.arun(data, str.upper)).df))").text == "200\n"


def test_interrupt_restart_and_resume_in_a_kernel(kernel, server):
    stall_after(server, 100)
    kernel.run(SETUP.format(url=server.url))
    request = kernel.start(RUN.format(resume=False) + "\nprint('went on')")
    wait_until(lambda: len(server.seen) == 104)
    kernel.interrupt()
    cell = kernel.finish(request)
    assert cell.error == "KeyboardInterrupt"
    assert cell.text.endswith("resume=True.\n")  # No traceback follows the notice.
    assert "100 of 200 trials" in cell.text
    assert "resume=True" in cell.text
    assert any("1.000" in display["text/html"] for display in cell.displays)
    assert len(server.seen) == 104
    assert eb.last().df["exact"].sum() == 100

    server.respond = lambda request: request.prompt
    kernel.restart()
    kernel.run(SETUP.format(url=server.url))
    assert "100 outputs reused" in kernel.run(RUN.format(resume=True)).text
    assert len(server.seen) == 204
    assert eb.last().df["exact"].sum() == 200


def test_after_a_kill_only_the_calls_in_flight_are_repeated(server):
    stall_after(server, 100)
    with python(SETUP.format(url=server.url) + RUN.format(resume=False)) as process:
        wait_until(lambda: len(server.seen) == 104)
        process.kill()
    server.respond = lambda request: request.prompt
    assert python(SETUP.format(url=server.url) + RUN.format(resume=True)).wait() == 0
    assert Counter(Counter(request.prompt for request in server.seen).values()) == {1: 196, 2: 4}
    assert eb.last().df["exact"].sum() == 200


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_an_interrupt_lets_calls_under_way_finish_and_starts_no_more(server):
    async def respond(request):
        await asyncio.sleep(1)
        return request.prompt

    server.respond = respond
    code = f"""
import evalbench as eb
def two_steps(question):
    try:
        return eb.chat(eb.chat(question, model=model) + "!", model=model)
    except Exception:
        return "a fallback that must not be saved"
model = eb.Model("m", base_url="{server.url}")
eb.run([{{"question": str(n)}} for n in range(4)], two_steps, resume=True)
"""
    with python(code, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(server.seen) == 4)
        process.send_signal(signal.SIGINT)
    assert len(server.seen) == 4
    assert set(eb.last().df["status"]) == {"not_run"}
    assert python(code).wait() == 0
    assert len(server.seen) == 8


def test_a_hung_task_does_not_block_exit():
    code = "import evalbench as eb, time; eb.run([{'q': 1}], lambda q: time.sleep(3600), timeout=0.1)"
    assert python(code).wait(timeout=60) == 0


def test_processes_share_one_store():
    code = "import evalbench as eb; eb.run([{'q': n} for n in range(2000)], abs, {'same': lambda output: True})"
    processes = [python(code) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert [eb.load_experiment(id).df["same"].sum() for id in eb.history()["id"]] == [2000] * 3
