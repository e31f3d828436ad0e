"""A job's output, in a real JupyterLab."""

import asyncio
import json
import re
import threading
from pathlib import Path

import nbclient
import nbformat
import pytest
from playwright.sync_api import expect

import evalbench as eb
from evalbench.cli.report import report
from tests.support.browser import write_notebook
from tests.support.cases import wait_until

SETUP = """
import pathlib, time, warnings
from concurrent.futures import ThreadPoolExecutor
import evalbench as eb

data = [{"question": f"<b>q{n}</b> for $5 or $6", "expected": f"q{n}"} for n in range(100)]
model = eb.Model("m", base_url="URL", api_key="my-own-key", price=(1, 2))

def new(question):
    answer = eb.chat(f"Only {question}", model=model)
    if pathlib.Path("speak").exists():
        print("a task's print")
        warnings.warn("a task's warning")
        ThreadPoolExecutor().submit(print, "a thread's print").result()
    return answer

variants = {"old": eb.Prompt("Say {{ question }}", model=model), "new": new}
"""
START = "job = eb.start(data, variants, [eb.scorers.exact()], name='support', concurrency=4)"
BLOCK = "pathlib.Path('speak').touch()\nwhile not pathlib.Path('go on').exists(): time.sleep(0.01)\nprint('mine')"


def test_start_work_meanwhile_stop_restart_and_resume(page, lab, server):
    allowed = threading.Semaphore(60)

    async def respond(request):
        while not allowed.acquire(blocking=False):
            await asyncio.sleep(0.01)
        answer = re.search(r"q\d+", request.prompt)[0]
        return answer if request.prompt.startswith("Only") else f"The answer is {answer}."

    def output(index):
        return page.locator(".jp-Cell").nth(index).locator(".jp-OutputArea")

    server.respond = respond
    resume = START.replace("concurrency=4", "resume=True") + "\njob.wait().df['exact'].sum()"
    lab.open(SETUP.replace("URL", server.url), START, "len(job.experiment.df.query('status == \"ok\"'))", BLOCK, resume)
    lab.run_cell(0)
    lab.run_cell(1)
    panel = output(1).locator(".job")
    expect(panel.get_by_role("status")).to_contain_text(re.compile(r"60/200 trials · 60 new model calls · .* spent"))
    expect(panel.locator("strong").first).to_contain_text("So far: new is better than old on exact.")
    expect(panel.locator(".causes")).to_contain_text("Why trials fail")
    expect(output(1).get_by_text("as it was last seen")).to_be_hidden()
    lab.run_cell(2)
    expect(output(2)).to_contain_text("60")

    failure = panel.locator("details:not(.causes)").first
    failure.locator("summary").click()
    expect(failure.locator("dl")).to_contain_text(re.compile(r"<b>q\d+</b> for \$5 or \$6.*The answer is q\d+"))
    opened = failure.inner_text()
    lab.start_cell(3)
    wait_until(Path("speak").exists)
    allowed.release(20)
    expect(panel.get_by_role("status")).to_contain_text("80/200")
    assert failure.inner_text() == opened

    panel.get_by_role("button", name="Stop").click()
    expect(panel).to_contain_text("Stops after the running cell")
    Path("go on").touch()
    expect(panel).to_contain_text("To go on, run it again with resume=True")
    allowed.release(1000)
    wait_until(lambda: sum(usage.calls for usage in eb.last()._results.spent.values()) == len(server.seen))
    expect(output(3)).to_have_text("mine\n")
    for text in ("a task's print", "a task's warning", "a thread's print"):
        expect(output(1)).to_contain_text(text)

    lab.restart_kernel()
    lab.command("docmanager:save")
    for is_reopened in (False, True):
        if is_reopened:
            lab.open()
        for text in ("80/200 trials", "new is better than old", "resume=True", eb.last().id):
            expect(output(1).get_by_text(text).locator("visible=true")).to_have_count(1)
        expect(output(1).get_by_role("button", name="Stop")).to_be_hidden()

    Path("speak").unlink()
    lab.run_cell(0)
    lab.run_cell(4)
    expect(output(4).locator(".job")).to_contain_text("120/120 trials")
    expect(output(4).locator(".jp-OutputArea-executeResult")).to_contain_text("100")
    expect(output(4).locator(".job")).not_to_contain_text("So far")
    bodies = [json.dumps(request.body) for request in server.seen]
    assert len(bodies) == len(set(bodies)) == 200


def test_running_the_cell_again_keeps_the_earlier_job_in_sight_and_a_restart_says_how_to_go_on(page, lab):
    lab.open("import evalbench as eb, time\neb.start([{'n': 0}, {'n': 600}], lambda n: time.sleep(n))")
    for jobs in (1, 2):
        lab.run_cell(0)
        expect(page.locator(".job").get_by_text("1/2 trials")).to_have_count(jobs)
    page.get_by_role("button", name="Stop", exact=True).last.click()
    expect(page.locator(".job").last).to_contain_text("stopped after")
    lab.restart_kernel()
    expect(page.get_by_text("A job ends with its kernel").locator("visible=true")).to_have_count(1)
    expect(page.locator(".job:visible")).to_have_count(0)


SHAPES = """
import threading
import evalbench as eb

errors = []
threading.excepthook = errors.append
data = [{"n": n, "expected": "ab"[n % 2], "topic": n % 3} for n in range(30)]
go = threading.Event()

def task(n):
    n % 2 or go.wait()
    return "ab"[n % 3 > 0]

def crash(n):
    return task(n) if n % 5 else 1 / 0

exact = [eb.scorers.exact()]
shapes = [
    (task, []),
    (task, exact),
    ({"a": task, "b": crash}, []),
    ({"a": task, "b": crash}, [eb.metrics.f1()]),
    ({"a": task, "b": crash}, {"label": lambda output: output}),
    ({"a": task, "b": crash}, {"broken": lambda output: 1 / 0}),
    ({"a": task, "b": crash}, {"unbounded": lambda n: n * 100}),
    ({name: task for name in "abcde"}, exact),
]
jobs = [eb.start(data, *shape, concurrency=100) for shape in shapes]
threading.Timer(3, go.set).start()
[job.wait() for job in jobs]
assert not errors, [error.exc_value for error in errors]
print(sum("finished" in job._view._widget.page["status"] for job in jobs), "drawn")
"""


def test_a_job_of_any_shape_is_drawn(kernel):
    assert "8 drawn" in kernel.run(SHAPES).text


@pytest.mark.slow
def test_a_report_has_a_jobs_verdict_unless_it_hides_a_column():
    data = "[{'n': n, 'expected': 'PRIVATE'} for n in range(20)]"
    tasks = "{'old': lambda: 'It is PRIVATE.', 'new': lambda: 'PRIVATE'}"
    write_notebook("a.ipynb", f"import evalbench as eb\nexp = eb.start({data}, {tasks}, [eb.scorers.exact()]).wait()")
    notebook = nbformat.read("a.ipynb", 4)
    nbformat.write(nbclient.execute(notebook), "a.ipynb")
    report("a.ipynb")
    assert "new is better than old" in Path("a.html").read_text("utf-8")
    report("a.ipynb", column=["n"])
    html = Path("a.html").read_text("utf-8")
    assert ("40/40 trials" in html, "PRIVATE" in html) == (True, False)
